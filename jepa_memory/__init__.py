"""Long-term memory for chat assistants that learns what to recall."""

from importlib import import_module
from typing import TYPE_CHECKING

from jepa_memory.errors import (
    CheckpointError,
    DownloadError,
    InputError,
    JepaMemoryError,
    LLMError,
    NotFoundError,
    StoreError,
    TrainingError,
)
from jepa_memory.records import Hit, Record

if TYPE_CHECKING:
    from jepa_memory.asynchronous import AsyncMemory
    from jepa_memory.extraction import ExtractionSettings
    from jepa_memory.interfaces.tools import MemoryTools
    from jepa_memory.learning.promotion import LearnReport
    from jepa_memory.llm import LLM
    from jepa_memory.memory import Memory
    from jepa_memory.prompt import Context, ContextPolicy, Layers
    from jepa_memory.remember.erase import Erased, Erasure
    from jepa_memory.remember.observe import Observed
    from jepa_memory.remember.reread import Reread
    from jepa_memory.remember.summaries import Archived
    from jepa_memory.retrieval import Checkpoint
    from jepa_memory.workspace.external import External

__all__ = [
    "LLM",
    "Archived",
    "AsyncMemory",
    "Checkpoint",
    "CheckpointError",
    "Context",
    "ContextPolicy",
    "DownloadError",
    "Erased",
    "Erasure",
    "External",
    "ExtractionSettings",
    "Hit",
    "InputError",
    "JepaMemoryError",
    "LLMError",
    "Layers",
    "LearnReport",
    "Memory",
    "MemoryTools",
    "NotFoundError",
    "Observed",
    "Record",
    "Reread",
    "StoreError",
    "TrainingError",
]

# Imported on first use, so that `import jepa_memory` and `--help` load nothing heavy.
_LAZY = {
    "Archived": "remember.summaries",
    "AsyncMemory": "asynchronous",
    "Checkpoint": "retrieval",
    "Context": "prompt",
    "ContextPolicy": "prompt",
    "Erased": "remember.erase",
    "Erasure": "remember.erase",
    "External": "workspace.external",
    "ExtractionSettings": "extraction",
    "LLM": "llm",
    "Layers": "prompt",
    "LearnReport": "learning.promotion",
    "Memory": "memory",
    "MemoryTools": "interfaces.tools",
    "Observed": "remember.observe",
    "Reread": "remember.reread",
}


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
