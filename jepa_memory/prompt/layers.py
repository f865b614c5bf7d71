"""What may enter a prompt, and the policy that decides."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from jepa_memory.errors import InputError
from jepa_memory.records import Hit, Record

# In the prompt's order.
WEIGHTS = {
    "instructions": 1.0,
    "buffer": 3.0,
    "session_summary": 1.0,
    "recalled": 5.0,
    "pinned": 1.0,
    "profile": 1.0,
    "daily": 0.5,
    "external": 1.0,
}
_MAX_COUNT = 36_500  # messages in the buffer, or days: a century still lies on the calendar
CORRECTS = "corrects"  # the signal of a hit that replaced what a message in the buffer states


@dataclass(frozen=True, kw_only=True)
class Layers:
    """All that may enter a prompt, before the budget is applied. A rule of `ContextPolicy` rewrites it."""

    instructions: Sequence[Record] = ()  # standing orders on how to answer, newest first
    pinned: Sequence[Record] = ()  # newest first
    buffer: Sequence[Record] = ()  # the session's last messages, oldest first
    session_summary: str = ""
    daily: Sequence[Record] = ()  # summaries of recent days
    profile: Mapping[str, Any] = field(default_factory=dict)
    recalled: Sequence[Hit] = ()  # best first
    external: Sequence[Hit] = ()  # best first


def daily_from_second_turn(layers: Layers) -> Layers:
    """Leave out the daily summaries on a session's first turn, whose reply should not bring up last week."""
    return layers if layers.buffer or layers.session_summary else replace(layers, daily=())


@dataclass(frozen=True, kw_only=True)
class ContextPolicy:
    """Layers share the budget by `weights`: one left out keeps its default, and 0 removes it.

    Each of `rules` rewrites the layers before they are packed.
    """

    weights: Mapping[str, float] = field(default_factory=dict)
    rules: Sequence[Callable[[Layers], Layers]] = (daily_from_second_turn,)
    buffer_size: int = 10
    buffer_expiry: timedelta = timedelta(hours=6)
    days: int = 5

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping):
            raise InputError('weights must be a dict, such as {"daily": 0}.')
        if not (isinstance(self.rules, Sequence) and all(map(callable, self.rules))):
            raise InputError("rules must be a list of functions, each from Layers to Layers.")
        for layer, weight in self.weights.items():
            if layer not in WEIGHTS:
                raise InputError(f"There is no layer called {layer!r}. Choose from {', '.join(WEIGHTS)}.")
            if not (isinstance(weight, int | float) and 0 <= weight < math.inf):
                raise InputError(f"The weight of {layer} must be a number, 0 or more.")
        if not isinstance(self.buffer_expiry, timedelta):
            raise InputError("buffer_expiry must be a timedelta, such as timedelta(hours=6).")
        if not all(isinstance(count, int) and 0 <= count <= _MAX_COUNT for count in (self.buffer_size, self.days)):
            raise InputError(f"buffer_size and days must be whole numbers from 0 to {_MAX_COUNT}.")
        object.__setattr__(self, "weights", WEIGHTS | dict(self.weights))
