"""What every browser tab shares, and what one page is drawn from."""

import threading
from dataclasses import dataclass

from jepa_memory.assistant import ChatLLM
from jepa_memory.interfaces.cli.options import checkpoint_named
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.workspace.users import Users


class Dashboard:
    """One store, opened once for each checkpoint that is chosen. `user` and `checkpoint` are what a tab starts with."""

    def __init__(self, db: str | None, *, user: str, checkpoint: str) -> None:
        self.db, self.user, self.checkpoint = db, user, checkpoint
        self._llm = ChatLLM.from_environment()
        self._opened: dict[str, Memory] = {}
        self._lock = threading.Lock()

    def memory(self, checkpoint: str) -> Memory:
        with self._lock:
            if checkpoint not in self._opened:
                self._opened[checkpoint] = Memory(self.db, checkpoint=checkpoint_named(checkpoint), llm=self._llm)
            return self._opened[checkpoint]

    def close(self) -> None:
        with self._lock:
            for memory in self._opened.values():
                memory.close()


@dataclass(frozen=True, kw_only=True)
class Chosen:
    """The sidebar's choices."""

    memory: Memory
    user: str
    checkpoint: str

    @property
    def users(self) -> Users:
        """For `inspection`, which is no part of Memory's public surface."""
        return workspace_of(self.memory).users
