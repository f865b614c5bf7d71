"""Work that must not delay a reply, on one thread that exists only while there is work."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable

from jepa_memory.errors import JepaMemoryError

_NOTICES = 1000

logger = logging.getLogger("jepa_memory")


class Background:
    def __init__(self) -> None:
        self._jobs: dict[tuple[str, Hashable], Callable[[], Iterable[str]]] = {}
        self._notices: deque[tuple[str, str]] = deque(maxlen=_NOTICES)
        self._running = False
        self._working_for: str | None = None
        self._guard = threading.Condition()

    def submit(self, user: str, name: Hashable, job: Callable[[], Iterable[str]]) -> None:
        """Queue a job, which returns notices. It replaces one that is already waiting under this name."""
        with self._guard:
            self._jobs[user, name] = job
            if not self._running:
                threading.Thread(target=self._work, name="jepa-memory").start()
                self._running = True

    def notices(self, user: str) -> list[str]:
        """Return and clear the notices of this user's finished jobs."""
        with self._guard:
            mine = [entry for entry in self._notices if entry[0] == user]
            for entry in mine:
                self._notices.remove(entry)
        return [notice for _, notice in mine]

    def wait(self, user: str | None = None) -> None:
        """Block until this user's jobs are done, or everyone's."""

        def done() -> bool:
            busy = {name for name, _ in self._jobs} | {self._working_for}
            return not self._running if user is None else user not in busy

        with self._guard:
            self._guard.wait_for(done)

    def _work(self) -> None:
        while True:
            with self._guard:
                key = next(iter(self._jobs), None)
                self._running = key is not None
                self._working_for = key[0] if key else None
                self._guard.notify_all()
                if key is None:
                    return
                job = self._jobs.pop(key)
            try:
                notices = list(job())
            except JepaMemoryError as error:
                notices = [f"Background work failed: {error}"]
            except Exception:  # nobody is there to catch it, and other users' jobs are waiting
                logger.exception("Background work failed")
                continue
            with self._guard:
                self._notices.extend((key[0], notice) for notice in notices)
