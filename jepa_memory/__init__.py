"""Long-term memory for chat assistants that learns what to recall."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jepa_memory.errors import CheckpointError, InputError, JepaMemoryError, LLMError, NotFoundError, StoreError
from jepa_memory.records import Hit, Record

if TYPE_CHECKING:
    from jepa_memory.asynchronous import AsyncMemory
    from jepa_memory.conversation import ContextPolicy
    from jepa_memory.extraction import ExtractionSettings
    from jepa_memory.interfaces.tools import MemoryTools
    from jepa_memory.llm import LLM
    from jepa_memory.memory import Memory

__all__ = [
    "LLM",
    "AsyncMemory",
    "CheckpointError",
    "ContextPolicy",
    "ExtractionSettings",
    "Hit",
    "InputError",
    "JepaMemoryError",
    "LLMError",
    "Memory",
    "MemoryTools",
    "NotFoundError",
    "Record",
    "StoreError",
]

# Imported on first use, so that `import jepa_memory` and `--help` load nothing heavy.
_LAZY = {
    "AsyncMemory": "asynchronous",
    "ContextPolicy": "conversation",
    "ExtractionSettings": "extraction",
    "LLM": "llm",
    "Memory": "memory",
    "MemoryTools": "interfaces.tools",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
