"""What the adapters for agent frameworks share."""

import inspect
import logging
from collections.abc import Iterable
from typing import Any

from jepa_memory.errors import InputError
from jepa_memory.memory import Memory
from jepa_memory.records import Hit
from jepa_memory.terminal import printable

_SEARCH_OPTIONS = [
    name for name in inspect.signature(Memory.search).parameters if name not in ("self", "query", "user")
]

logger = logging.getLogger("jepa_memory")


def log_notices(notices: Iterable[str]) -> None:
    """Logs notices, since another program's reply has no place for them."""
    for notice in dict.fromkeys(notices):
        logger.warning(printable(notice))


def require_memory(memory: object) -> Memory:
    if not isinstance(memory, Memory):
        raise InputError(f"memory must be a jepa_memory.Memory, not {type(memory).__name__}.")
    return memory


def search_options(options: dict[str, Any]) -> dict[str, Any]:
    """Checks the options' names at once, since each framework has its own word for k."""
    for name in options:
        if name not in _SEARCH_OPTIONS:
            raise InputError(f"There is no search option {name}. Choose among {', '.join(_SEARCH_OPTIONS)}.")
    return options


def metadata(hit: Hit) -> dict[str, Any]:
    known = {"kind": hit.kind, "category": hit.category, "role": hit.role, "at": hit.at and hit.at.isoformat()}
    return {name: value for name, value in known.items() if value}
