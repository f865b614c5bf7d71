"""What the tables hold, and how it turns into columns and back."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from jepa_memory.encoders import Embedding
from jepa_memory.records import NO_METADATA, Attributes, Metadata, Record, Span, in_utc
from jepa_memory.store.database import Database

RECORD_COLUMNS = (
    "id, kind, text, category, at, session, role, speaker, tags, importance, pinned, sources, confirmed, expires, "
    "until, spans, successor, attributes, metadata"
)

Offsets = tuple[int, ...]  # the start and end of one span, then those of the next


class Version(NamedTuple):
    """Says whether a copy of a user's records is up to date."""

    epoch: str  # random, and new whenever records were destroyed or reworded: a copy must then start again
    revision: int  # counts the user's writes: a copy can catch up from its own count


class Stored(NamedTuple):
    """A record, with the links that callers of `Memory` never see."""

    record: Record
    spans: Mapping[str, Offsets] | None = None  # where each source message states this fact, once or more
    successor: str | None = None  # the fact that superseded it
    attributes: Attributes | None = None  # of a fact, unless it was stored in format 1


@dataclass(frozen=True, kw_only=True, slots=True)
class Retrieval:
    query: str
    history: tuple[str, ...]
    candidates: tuple[str, ...]  # the ids that were shown, best first
    at: datetime


@dataclass(frozen=True, kw_only=True, slots=True)
class Pair:
    query: str
    history: tuple[str, ...] = ()
    id: str  # of the record
    relevant: bool
    origin: str
    weight: float
    at: datetime


def to_spans(offsets: Offsets) -> list[Span]:
    return list(zip(offsets[::2], offsets[1::2], strict=True))


def to_offsets(spans: Iterable[Span]) -> Offsets:
    return tuple(offset for span in spans for offset in span)


def time_column(moment: datetime | None) -> str | None:
    return None if moment is None else in_utc(moment).isoformat(timespec="microseconds")


def json_column(items: Collection[Any] | None) -> str | None:
    return json.dumps(items) if items else None


def embedding_columns(database: Database, embedding: Embedding) -> tuple[int, Any, bytes | None]:
    """Return the values of the columns `passages`, `vectors` and `codes`."""
    return len(embedding.vectors), database.pack(embedding.vectors), codes_column(embedding.codes)


def codes_column(codes: Sequence[bytes]) -> bytes | None:
    """Join the passages' codes, each after its length in four bytes."""
    return b"".join(len(each).to_bytes(4) + each for each in codes) or None


def read_codes(column: bytes | None) -> tuple[bytes, ...]:
    codes, start = [], 0
    while column and start < len(column):
        end = start + 4 + int.from_bytes(column[start : start + 4])
        codes.append(bytes(column[start + 4 : end]))
        start = end
    return tuple(codes)


def strings(column: str | None) -> tuple[str, ...]:
    return tuple(json.loads(column)) if column else ()


def to_columns(stored: Stored) -> tuple[Any, ...]:
    record = stored.record
    return (
        record.id,
        record.kind,
        record.text,
        record.category,
        time_column(record.at),
        record.session,
        record.role,
        record.speaker,
        json_column(record.tags),
        record.importance,
        int(record.pinned),
        json_column(record.sources),
        time_column(record.confirmed),
        time_column(record.expires),
        time_column(record.until),
        json_column(stored.spans),
        stored.successor,
        json_column(stored.attributes),
        record.scope or None,
    )


def from_columns(row: Sequence[Any]) -> Stored:
    record = Record(
        id=row[0],
        kind=row[1],
        text=row[2],
        category=row[3],
        at=row[4] and datetime.fromisoformat(row[4]),
        session=row[5],
        role=row[6],
        speaker=row[7],
        tags=strings(row[8]),
        importance=row[9],
        pinned=bool(row[10]),
        sources=strings(row[11]),
        confirmed=row[12] and datetime.fromisoformat(row[12]),
        expires=row[13] and datetime.fromisoformat(row[13]),
        until=row[14] and datetime.fromisoformat(row[14]),
        metadata=Metadata(json.loads(row[18])) if row[18] else NO_METADATA,
    )
    spans = row[15] and {source: tuple(offsets) for source, offsets in json.loads(row[15]).items()}
    return Stored(record, spans, row[16], _attributes(row[17]) if row[17] else None)


def _attributes(column: str) -> Attributes:
    kind, fields, by_hand = json.loads(column)
    return Attributes(kind, tuple((name, value) for name, value in fields), by_hand)
