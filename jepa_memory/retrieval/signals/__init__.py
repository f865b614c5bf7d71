"""The signals that the ranker scores candidates by. Every file in this folder registers its own, with `@group`."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from jepa_memory.retrieval.scan import Scan

Signals = dict[str, Any]  # a name to a value for each row, or to one number for all; a signal left out is zero
Compute = Callable[[Scan, Any], Signals]  # takes the candidates' rows, the likeliest first

GROUPS: dict[str, tuple[str, ...]] = {}  # the names of each group's signals; checkpoints store these names
FUNCTIONS: dict[str, Compute] = {}


def group(name: str, *signals: str) -> Callable[[Compute], Compute]:
    """Register a function that computes these signals, from nothing but what a live query has."""
    GROUPS[name] = signals
    return lambda function: FUNCTIONS.setdefault(name, function)


for module in iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")

NAMES = tuple(name for names in GROUPS.values() for name in names)
COLUMN = {name: column for column, name in enumerate(NAMES)}
