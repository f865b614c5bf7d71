"""The states of recently active users, within a budget of bytes."""

import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from jepa_memory.workspace.state import UserState


class Cache:
    def __init__(self, max_bytes: int) -> None:
        budget = max(max_bytes, 1)
        # A size is capped, so that the latest user stays even when they alone exceed the budget.
        self._states: LRUCache[str, UserState] = LRUCache(budget, lambda state: min(state.nbytes, budget))
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()

    @property
    def nbytes(self) -> int:
        return int(self._states.currsize)

    def sibling(self) -> "Cache":
        """An empty cache under the same locks."""
        other = Cache(int(self._states.maxsize))
        other._locks, other._guard = self._locks, self._guard
        return other

    def lock(self, user: str) -> AbstractContextManager[object]:
        """Return the user's lock. Hold it while using their state, and take it before any transaction."""
        with self._guard:
            lock: AbstractContextManager[object] = self._locks.setdefault(user, threading.RLock())
            return lock

    def take(self, user: str) -> UserState | None:
        """Remove and return the user's state, so that one that an error leaves half changed is never seen again."""
        with self._guard:
            return self._states.pop(user, None)

    def put(self, user: str, state: UserState) -> None:
        if state.version.revision:
            with self._guard:
                self._states[user] = state

    def clear(self) -> None:
        with self._guard:
            self._states.clear()
