"""The views of recently active users, within a budget of bytes."""

import threading
from collections import OrderedDict
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakValueDictionary

from jepa_memory.workspace.state import View


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._views: OrderedDict[str, View] = OrderedDict()
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()
        self.nbytes = 0

    def lock(self, user: str) -> AbstractContextManager[object]:
        """Hold it while using the user's view, and take it before any transaction."""
        with self._guard:
            lock: AbstractContextManager[object] = self._locks.setdefault(user, threading.RLock())
            return lock

    def take(self, user: str) -> View | None:
        """The view leaves the cache, so one that an error leaves half changed is never seen again."""
        with self._guard:
            view = self._views.pop(user, None)
            self.nbytes -= view.nbytes if view else 0
            return view

    def put(self, user: str, view: View) -> None:
        """The latest user stays even when they alone exceed the budget."""
        self.take(user)
        with self._guard:
            self._views[user] = view
            self.nbytes += view.nbytes
            while self.nbytes > self._max_bytes and len(self._views) > 1:
                self.nbytes -= self._views.popitem(last=False)[1].nbytes

    def clear(self) -> None:
        with self._guard:
            self._views.clear()
            self.nbytes = 0
