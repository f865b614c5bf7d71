"""What extraction finds, and the settings that decide what is kept."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from jepa_memory.errors import InputError
from jepa_memory.records import Span


@dataclass(frozen=True, kw_only=True, slots=True)
class Candidate:
    text: str
    kind: str = "trait"  # one of the reader's: home, job, allergy, plan and so on
    values: tuple[str, ...] = ()  # what a profile would list: the town, the allergens
    other: bool = False  # whether it is about someone else
    lasting: bool = False  # whether it is a plan that leaves a lasting change, such as a move
    category: str = ""  # empty until one is predicted
    confidence: float = 1.0
    span: Span = (0, 0)  # where the message states it
    by_llm: bool = False
    replaces: Mapping[str, bool] = field(default_factory=dict)  # by id, the LLM's verdict on each fact that it saw
    # The rest follows from the kind.
    tags: tuple[str, ...] = ()
    importance: float = 0.0
    pinned: bool = False
    expires: datetime | None = None
    fields: tuple[tuple[str, str], ...] = ()  # of the profile


@dataclass(frozen=True, kw_only=True, slots=True)
class Extraction:
    candidates: tuple[Candidate, ...] = ()
    forget: tuple[Candidate, ...] = ()  # requests to forget something
    private: bool = False  # whether the message asks not to be remembered
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExtractionSettings:
    min_confidence: float = 0.5
    min_importance: float = 0.3
    max_per_message: int = 10
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    reader: str | os.PathLike[str] | None = None  # a folder that `train experiment=reader` wrote

    def __post_init__(self) -> None:
        for name in ("min_confidence", "min_importance"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise InputError(f"{name} is {value!r}. Give a number from 0 to 1.")
        if not isinstance(self.max_per_message, int) or self.max_per_message < 0:
            raise InputError(f"max_per_message is {self.max_per_message!r}. Give a whole number, 0 or more.")
        if not isinstance(self.reader, str | os.PathLike | None):
            raise InputError("reader is not a path. Give a folder that `train experiment=reader` wrote, or None.")
        if not isinstance(self.categories, Mapping):
            raise InputError('categories is not a mapping. Give names with examples: {"pets": ["I have a dog"]}.')
        for name, examples in self.categories.items():
            listed = isinstance(examples, Sequence) and not isinstance(examples, str) and len(examples) > 0
            if not listed or not all(isinstance(text, str) and text.strip() for text in (name, *examples)):
                raise InputError(
                    f"The category {name!r} cannot be used. Give it a name and a list of example sentences."
                )
