"""Validates callers' arguments. Each function returns a value that can be stored, or raises InputError."""

import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, time
from itertools import islice
from numbers import Integral, Real
from typing import Any

from jepa_memory.errors import InputError
from jepa_memory.records import Metadata, Record, Scalar, Where, in_utc, zoned
from jepa_memory.settings import MAX_BATCH, MAX_NAME, MAX_TAGS, MAX_TEXT

Moment = datetime | date | str

_MAX_KEYS = 32  # of metadata
_MAX_VALUE = 1024  # characters in a value of metadata
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # no database, and no tokenizer, takes these


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    if len(value) > MAX_TEXT:
        raise InputError(f"{what} has {len(value):,} characters, and the limit is {MAX_TEXT:,}. Split it.")
    return _UNSTORABLE.sub("\ufffd", value)


def statement(value: object, what: str) -> str:
    if not (stripped := text(value, what).strip()):
        raise InputError(f"{what} is empty. Give some text.")
    return stripped


def name(value: object, what: str) -> str:
    if not isinstance(value, str):
        remedy = " Give its .id." if isinstance(value, Record) else ""
        raise InputError(f"{what} must be a string, not {type(value).__name__}.{remedy}")
    if not value.strip() or len(value) > MAX_NAME or _UNSTORABLE.search(value):
        raise InputError(f"{what} must be a string of 1 to {MAX_NAME} valid characters.")
    return value


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else name(value, what)


def items(value: object, what: str, limit: int = MAX_BATCH) -> list[Any]:
    if isinstance(value, str | bytes | Mapping | os.PathLike) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {type(value).__name__}.")
    if len(taken := list(islice(value, limit + 1))) > limit:
        raise InputError(f"{what} has more than {limit:,} items. Give fewer at a time.")
    return taken


def names(value: object, what: str, limit: int = MAX_BATCH) -> tuple[str, ...]:
    """Return distinct names, in order. A lone string counts as a list of one, never as its letters."""
    if isinstance(value, str | Record):
        return (name(value, what),)
    given = items(() if value is None else value, what, limit)
    return tuple(dict.fromkeys(name(item, f"Each of {what}") for item in given))


def tags(value: object) -> tuple[str, ...]:
    return names(value, "tags", MAX_TAGS)


def metadata(value: object) -> Metadata:
    """Return validated metadata, without the keys whose value is None."""
    return Metadata((key, each) for key, each in where(value, "metadata").items() if each is not None)


def where(value: object, what: str = "where") -> Where:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f'{what} must be an object such as {{"project": "shop"}}, not {type(value).__name__}.')
    if len(value) > _MAX_KEYS:
        raise InputError(f"{what} has {len(value):,} keys, and the limit is {_MAX_KEYS}. Give fewer.")
    return {name(key, f"Each key of {what}"): _scalar(each, f"{what}[{key!r}]") for key, each in value.items()}


def json_object(written: str, what: str) -> dict[str, Any]:
    """Parse metadata or a filter that came as text: in a URL, a cell or a command line."""
    try:
        if isinstance(value := json.loads(written), dict):
            return value
    except (ValueError, RecursionError):
        pass
    raise InputError(f'{what} is not a JSON object. Write it like {{"project": "shop"}}.')


def _scalar(value: object, what: str) -> Scalar | None:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        if len(value) > _MAX_VALUE or _UNSTORABLE.search(value):
            raise InputError(f"{what} must have at most {_MAX_VALUE:,} valid characters. Keep long texts in a fact.")
        return str.__str__(value)  # an enum's plain value
    if not isinstance(value, Real):
        raise InputError(f"{what} must be a string, a number or a boolean, not {type(value).__name__}.")
    real = number(value, what)
    if isinstance(value, Integral):
        return int(value)
    return int(real) if real.is_integer() else real  # JSON has one kind of number, so 1.0 is 1


def choice(value: object, what: str, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{what} must be one of {', '.join(allowed)}.")
    return value


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{what} must be True or False.")
    return value


def count(value: object, what: str, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) <= most:
        allowed = "0 or more" if most == math.inf else f"0 to {most:,}"
        raise InputError(f"{what} must be a whole number, {allowed}.")
    return int(value)


def number(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or value < -1e300 or not value < 1e300:
        raise InputError(f"{what} must be a finite number.")
    return float(value)


def importance(value: object) -> float:
    if not 0 <= (share := number(value, "importance")) <= 1:
        raise InputError("importance must be a number from 0 to 1.")
    return share


def moment(value: object, what: str, day_means: time = time.min) -> datetime:
    """Return a time in UTC. A date without a time of day is that day at `day_means`."""
    return in_utc(local_moment(value, what, day_means))


def local_moment(value: object, what: str, day_means: time = time.min) -> datetime:
    """Like `moment`, but keep the zone that was given, which says what day it was for the writer."""
    try:
        if isinstance(value, str):
            written = value.strip()
            value = date.fromisoformat(written) if len(written) <= 10 else datetime.fromisoformat(written)
        if isinstance(value, date):
            given = zoned(value if isinstance(value, datetime) else datetime.combine(value, day_means))
            if 1 < in_utc(given).year < 9000:  # leaves room to count days from it
                return given
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a datetime, or ISO 8601 such as 2024-05-07T14:30:00Z, in the years 2 to 8999.")
