"""The user's profile. It is derived from the current facts on demand, so it cannot go stale."""

import re
from collections.abc import Sequence
from typing import Any

from jepa_memory.records import Attributes, Record

Told = tuple[Record, Attributes]

SPEAKERS = "speakers"  # the field that holds a profile for each named speaker, where there are several

_SINGLE = ("name", "nickname", "home", "work")
_DESCRIBED = re.compile(r"(?:an?|the|my|our) [a-z]")  # "a small flat" does not displace "Leeds"


def build_profile(facts: Sequence[Told]) -> dict[str, Any]:
    """The newest name, nickname, home and work; every other field is a list, oldest first."""
    current = sorted((told for told in facts if told[0].until is None), key=_time)
    speakers = sorted({fact.speaker for fact, _ in current if fact.speaker})
    if len(speakers) < 2:
        return _fields(current)
    each = {name: _fields([told for told in current if told[0].speaker == name]) for name in speakers}
    return _fields([told for told in current if not told[0].speaker]) | {SPEAKERS: each}


def _time(told: Told) -> float:
    return told[0].at.timestamp() if told[0].at else 0


def _fields(facts: Sequence[Told]) -> dict[str, Any]:
    single: dict[str, str] = {}
    listed: dict[str, dict[str, str]] = {}
    for _, attributes in facts:
        for name in _SINGLE:
            value = ", ".join(value for field, value in attributes.fields if field == name)
            if value and (name not in single or not _DESCRIBED.match(value) or _DESCRIBED.match(single[name])):
                single[name] = value
        for name, value in attributes.fields:
            if name not in _SINGLE:
                values = listed.setdefault(name, {})
                values.pop(value.casefold(), None)
                values[value.casefold()] = value
    if "name" not in single and "nickname" in single:  # it is then the only name that is known
        single["name"] = single.pop("nickname")
    return single | {name: list(values.values()) for name, values in listed.items()}
