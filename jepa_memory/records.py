"""What a memory is, in a store and in a data set alike."""

import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, NoReturn

Kind = Literal["fact", "message", "summary"]

Span = tuple[int, int]  # the start and end of a part of a text

Scalar = str | bool | int | float
Where = Mapping[str, Scalar | None]  # the metadata that a record must have; None stands for a key that it must lack

CONDENSED = "condensed"  # the role of a fact that stands for several others
SESSION, DAY = "session", "daily"  # the roles of summaries
FORGOTTEN = "forgotten"  # the tag of a fact that the user asked, in a message, to be forgotten

_HALF_LIFE_DAYS = 180


class Metadata(dict[str, Scalar]):
    """A flat JSON object. It is read-only, since callers share records with the cache."""

    __slots__ = ("scope",)

    def __init__(self, entries: Mapping[str, Scalar] | Iterable[tuple[str, Scalar]] = ()) -> None:
        super().__init__(sorted(dict(entries).items()))
        self.scope = json.dumps(self) if self else ""

    def __reduce__(self) -> tuple[Any, ...]:
        return Metadata, (dict(self),)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A record's metadata is read-only. Change a copy: dict(record.metadata).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


NO_METADATA = Metadata()


@dataclass(frozen=True, kw_only=True, slots=True)
class Record:
    """A fact, a message or a summary. Its times are in UTC."""

    id: str
    text: str
    kind: Kind = "fact"
    category: str | None = None
    at: datetime | None = None
    session: str | None = None
    role: str | None = None
    speaker: str | None = None
    tags: tuple[str, ...] = ()
    importance: float = 0.5
    pinned: bool = False
    sources: tuple[str, ...] = ()  # ids of the records that this one was derived from
    confirmed: datetime | None = None  # when it was last repeated or found useful
    expires: datetime | None = None  # when a plan stops being news
    until: datetime | None = None  # when it was retired; None while it is current
    metadata: Mapping[str, Scalar] = field(default_factory=lambda: NO_METADATA, hash=False)

    @property
    def document(self) -> str:
        """The text that is embedded."""
        return f"{self.speaker}: {self.text}" if self.speaker else self.text

    @property
    def scope(self) -> str:
        """The metadata as JSON, or "" for none. Only records of one scope repeat, replace or summarise each other."""
        return (self.metadata if isinstance(self.metadata, Metadata) else Metadata(self.metadata)).scope


@dataclass(frozen=True, kw_only=True, slots=True)
class Hit(Record):
    """A record that a query found. A higher `score` is better, and `signals` says what lay behind it."""

    score: float
    signals: Mapping[str, float] = field(default_factory=dict, hash=False)


class Attributes(NamedTuple):
    """What the reader found out about a fact."""

    kind: str  # home, job, allergy, instruction and so on
    fields: tuple[tuple[str, str], ...] = ()  # what it gives the profile: ("home", "Porto")
    by_hand: bool = False  # whether the caller added or edited it, so that it does not rest on any message


def typed(value: object) -> tuple[bool, object]:
    """Return a metadata value in a form to compare, in which True does not equal 1."""
    return isinstance(value, bool), value


def matches(record: Record, where: Where) -> bool:
    return all(typed(record.metadata.get(key)) == typed(value) for key, value in where.items())


def new_id() -> str:
    return secrets.token_hex(6)


def zoned(moment: datetime) -> datetime:
    """Give a naive time the zone UTC, never the host's zone."""
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment


def in_utc(moment: datetime) -> datetime:
    return zoned(moment).astimezone(UTC)


def timestamp(record: Record) -> float:
    """Return a key that sorts records by time, with undated ones at 0."""
    return record.at.timestamp() if record.at else 0


def faded(record: Record, now: datetime) -> float:
    """Return the importance as of `now`. It halves for each half year without a confirmation, unless pinned."""
    since = record.confirmed or record.at
    if record.pinned or since is None or since >= now:
        return record.importance
    days = (now - since).total_seconds() / 86400
    return float(record.importance * 0.5 ** (days / _HALF_LIFE_DAYS))
