"""Learning in a thread of its own. It can take minutes, and a page's script ends at the next click or reload."""

import threading
import time

from jepa_memory.interfaces.dashboard import inspection
from jepa_memory.learning.promotion import LearnReport
from jepa_memory.memory import Memory, workspace_of


class Run(threading.Thread):
    """One call of `learn`, for a user or with None for everyone. It ends with a report or an error."""

    def __init__(self, memory: Memory, user: str | None) -> None:
        super().__init__(name="jepa-memory-learn", daemon=True)
        self.started = time.monotonic()
        self.report: LearnReport | None = None
        self.error: Exception | None = None
        self._memory, self._user = memory, user
        self._basis: object = None

    def run(self) -> None:
        try:
            self.report = self._memory.learn(user=self._user)
            self._basis = self._current_basis()
        except Exception as error:
            self.error = error

    def is_outdated(self) -> bool:
        """Whether a pair or a promotion has changed since it ended."""
        return self._basis != self._current_basis()

    def _current_basis(self) -> object:
        users = workspace_of(self._memory).users
        return inspection.labels(users, self._user), inspection.promotions(users, self._user)


class Runs:
    """The latest run for each user, shared by every tab."""

    def __init__(self) -> None:
        self._latest: dict[str | None, Run] = {}
        self._lock = threading.Lock()

    def start(self, memory: Memory, user: str | None) -> None:
        """Start a run, unless one for this user is under way."""
        with self._lock:
            latest = self._latest.get(user)
            if latest is None or not latest.is_alive():
                self._latest[user] = Run(memory, user)
                self._latest[user].start()

    def busy(self) -> bool:
        with self._lock:
            return any(run.is_alive() for run in self._latest.values())

    def latest(self, user: str | None) -> Run | None:
        with self._lock:
            return self._latest.get(user)

    def discard(self, user: str | None, run: Run) -> None:
        with self._lock:
            if self._latest.get(user) is run:
                del self._latest[user]
