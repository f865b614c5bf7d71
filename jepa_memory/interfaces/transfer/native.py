"""Our own export: a header, then each user's items, then a line that shows the file to be whole."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, NonNegativeInt, TypeAdapter, ValidationError

from jepa_memory import checks
from jepa_memory.errors import InputError, first_problem
from jepa_memory.interfaces.transfer.restore import Item, Tombstone, Value
from jepa_memory.records import NO_METADATA, Attributes, Kind, Record
from jepa_memory.remember import key_values
from jepa_memory.store import Pair, Stored
from jepa_memory.tabular import Row

FORMAT, VERSION = "jepa-memory", 2  # version 1 is the same without metadata

_Name = Annotated[str, BeforeValidator(lambda value: checks.name(value, "it"))]
_Text = Annotated[str, BeforeValidator(lambda value: checks.text(value, "it"))]
_Time = Annotated[datetime, BeforeValidator(lambda value: checks.moment(value, "it"))]
_Share = Annotated[float, Field(ge=0, le=1)]


def _paired(offsets: tuple[int, ...]) -> tuple[int, ...]:
    if not offsets or len(offsets) % 2:
        raise ValueError("each span needs a start and an end")
    return offsets


_Offsets = Annotated[tuple[NonNegativeInt, ...], AfterValidator(_paired)]


class _Line(BaseModel):
    user: _Name


class _Record(_Line):
    type: Literal["record"]
    id: _Name
    text: _Text
    kind: Kind
    at: _Time
    category: _Name | None = None
    session: _Name | None = None
    role: _Name | None = None
    speaker: _Name | None = None
    tags: tuple[_Name, ...] = ()
    importance: _Share = 0.5
    pinned: bool = False
    sources: tuple[_Name, ...] = ()
    confirmed: _Time | None = None
    expires: _Time | None = None
    until: _Time | None = None
    metadata: Annotated[Any, AfterValidator(checks.metadata)] = NO_METADATA
    spans: dict[_Name, _Offsets] | None = None
    successor: _Name | None = None
    attributes: Attributes | None = None


class _Pair(_Line):
    type: Literal["pair"]
    query: _Text
    history: tuple[_Text, ...] = ()
    id: _Name
    relevant: bool
    origin: _Name
    weight: _Share
    at: _Time


class _Value(_Line):
    type: Literal["value"]
    key: _Name
    value: Annotated[Any, AfterValidator(lambda value: key_values.encode(value) and value)] = None
    expires: _Time | None = None


class _Tombstone(_Line):
    type: Literal["tombstone"]
    digest: _Name
    id: _Name


_LINE: TypeAdapter[_Line] = TypeAdapter(Annotated[_Record | _Pair | _Value | _Tombstone, Field(discriminator="type")])
_ORDER = ("message", "fact", "summary", "pair", "value", "tombstone")


def section(item: Item) -> str:
    return item.record.kind if isinstance(item, Stored) else type(item).__name__.lower()


def to_objects(items: Iterable[tuple[str, Item]]) -> Iterator[dict[str, Any]]:
    yield {"format": FORMAT, "version": VERSION}
    for user, item in items:
        if isinstance(item, Stored):
            fields = {"type": "record", **asdict(item.record), "spans": item.spans, "successor": item.successor}
            fields["metadata"] = item.record.metadata or None
            fields["attributes"] = item.attributes and item.attributes._asdict()
        else:
            fields = {"type": section(item), **(asdict(item) if isinstance(item, Pair) else item._asdict())}
        yield {"user": user} | {name: value for name, value in fields.items() if value not in (None, ())}
    yield {"type": "end"}


def from_objects(header: Row, rows: Iterable[Row]) -> Iterator[tuple[str, Item]]:
    """Reads an export's items. Any fault stops it: with a record left out, the links of the rest would be wrong."""
    where, ended = header[0], False
    version = str(header[1].get("version"))
    if version not in ("1", str(VERSION)):
        raise InputError(
            f"{where}: the export has version {version[:20]}, and this one reads up to {VERSION}. Upgrade jepa-memory."
        )
    reached: dict[str, int] = {}
    for where, row in rows:
        if row.get("format") == FORMAT or ended:
            raise InputError(f"{where}: something follows the export's end. Import each export on its own.")
        ended = row.get("type") == "end"
        if not ended:
            user, item = _item(where, row)
            place = _ORDER.index(section(item))
            if place < reached.get(user, 0):
                raise InputError(f"{where}: the export's lines are out of order. Export it again.")
            reached[user] = place
            yield user, item
    if not ended:
        raise InputError(f"{where}: the export is cut short after this. Export it again.")


def _item(where: str, row: dict[str, Any]) -> tuple[str, Item]:
    try:
        line = _LINE.validate_python(row)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error).rstrip('.')}. Correct it, or export again.") from error
    fields = {name: value for name, value in line if name not in ("user", "type", "spans", "successor", "attributes")}
    if isinstance(line, _Record):
        return line.user, Stored(Record(**fields), line.spans, line.successor, line.attributes)
    if isinstance(line, _Pair):
        return line.user, Pair(**fields)
    return line.user, Value(**fields) if isinstance(line, _Value) else Tombstone(**fields)
