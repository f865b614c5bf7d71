"""The user's profile. It is derived from the current facts on demand, so it cannot go stale."""

import re
from collections.abc import Sequence
from typing import Any

from jepa_memory.records import Attributes, Record, timestamp

DescribedFact = tuple[Record, Attributes]

SPEAKERS = "speakers"  # the field that holds a profile for each named speaker, where there are several

_SINGLE = ("name", "nickname", "home", "work")
_VAGUE = re.compile(r"(?:an?|the|my|our) [a-z]")  # "a small flat" does not displace "Leeds"


def build_profile(facts: Sequence[DescribedFact]) -> dict[str, Any]:
    """Return the newest name, nickname, home and work, and every other field as a list, oldest first."""
    current = [(fact, attributes) for fact, attributes in facts if fact.until is None]
    current.sort(key=lambda pair: timestamp(pair[0]))
    speakers = sorted({fact.speaker for fact, _ in current if fact.speaker})
    if len(speakers) < 2:
        return _fields(current)
    by_speaker = {name: _fields([pair for pair in current if pair[0].speaker == name]) for name in speakers}
    unnamed = [(fact, attributes) for fact, attributes in current if not fact.speaker]
    return _fields(unnamed) | {SPEAKERS: by_speaker}


def _fields(facts: Sequence[DescribedFact]) -> dict[str, Any]:
    single: dict[str, str] = {}
    listed: dict[str, dict[str, str]] = {}
    for _, attributes in facts:
        for name in _SINGLE:
            value = ", ".join(value for field, value in attributes.fields if field == name)
            if value and (name not in single or not _VAGUE.match(value) or _VAGUE.match(single[name])):
                single[name] = value
        for name, value in attributes.fields:
            if name not in _SINGLE:
                values = listed.setdefault(name, {})
                values.pop(value.casefold(), None)
                values[value.casefold()] = value
    if "name" not in single and "nickname" in single:  # it is then the only name that is known
        single["name"] = single.pop("nickname")
    return single | {name: list(values.values()) for name, values in listed.items()}
