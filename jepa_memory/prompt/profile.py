"""The user's profile. It is derived from the current facts on demand, so it cannot go stale."""

from collections.abc import Sequence
from typing import Any

from jepa_memory.extraction import profile_fields
from jepa_memory.records import Record
from jepa_memory.text.secrets import mask

_SINGLE = ("name", "nickname", "home", "work")


def build_profile(facts: Sequence[Record]) -> dict[str, Any]:
    """The newest name, nickname, home and work; every other field is a list, oldest first."""
    fields: dict[str, dict[str, str]] = {}
    for fact in sorted(facts, key=lambda fact: fact.at.timestamp() if fact.at else 0):
        if fact.until is None:
            for name, value in profile_fields(mask(fact.text)):
                values = fields.setdefault(name, {})
                values.pop(value.casefold(), None)
                values[value.casefold()] = value
    if "name" not in fields and "nickname" in fields:  # it is then the only name that is known
        fields["name"] = fields.pop("nickname")
    return {name: [*values.values()][-1] if name in _SINGLE else [*values.values()] for name, values in fields.items()}
