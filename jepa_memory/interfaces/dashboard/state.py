"""What every browser tab shares, and what one page is drawn from."""

import threading
from dataclasses import dataclass
from pathlib import Path

from jepa_memory.assistant import ChatLLM
from jepa_memory.interfaces.dashboard.background import Runs
from jepa_memory.interfaces.names import checkpoint_named
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.workspace.users import Users


class Dashboard:
    """One store, opened once for each checkpoint that is chosen. `user` and `checkpoint` are what a tab starts with."""

    def __init__(self, db: str | None, *, user: str, checkpoint: str) -> None:
        self.db, self.user, self.checkpoint = db, user, checkpoint
        self.runs = Runs()
        self._llm = ChatLLM.from_environment()
        self._opened: dict[tuple[str, int], Memory] = {}
        self._lock = threading.Lock()

    def memory(self, checkpoint: str) -> Memory:
        key = checkpoint, _saved_at(checkpoint)
        with self._lock:
            if key not in self._opened:
                self._opened[key] = Memory(self.db, checkpoint=checkpoint_named(checkpoint), llm=self._llm)
            return self._opened[key]

    def close(self) -> None:
        with self._lock:
            for memory in self._opened.values():
                memory.close()


def _saved_at(checkpoint: str) -> int:
    """When a checkpoint's folder was last trained into, or 0 for any other name."""
    try:
        return (Path(checkpoint).expanduser() / "checkpoint.json").stat().st_mtime_ns
    except (OSError, RuntimeError, ValueError):
        return 0


@dataclass(frozen=True, kw_only=True)
class Chosen:
    """The sidebar's choices, and the runs of Learn."""

    memory: Memory
    user: str
    checkpoint: str
    runs: Runs

    @property
    def users(self) -> Users:
        """For `inspection`, which is no part of Memory's public surface."""
        return workspace_of(self.memory).users
