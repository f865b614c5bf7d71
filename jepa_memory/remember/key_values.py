"""A user's key-value space: JSON values, with optional expiry."""

import json
from collections.abc import Container
from datetime import datetime, timedelta
from typing import Any

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.settings import MAX_NESTING, MAX_TEXT
from jepa_memory.store import Tables
from jepa_memory.workspace.users import Users

ITEM_PREFIX = "langgraph."  # of the keys of a `MemoryStore`, whose values name their fact under "fact"


def set_value(users: Users, key: str, value: Any, user: str, ttl: float | timedelta | None) -> None:
    checks.name(key, "key")
    encoded, now = encode(value), users.now()
    expires = None if ttl is None else _expiry(now, ttl)
    with users.store.writing(checks.name(user, "user")) as tables:
        tables.delete_value(key, now)
        tables.set_value(key, encoded, expires)


def get_value(users: Users, key: str, user: str, default: Any) -> Any:
    with users.store.reading(checks.name(user, "user")) as tables:
        value = tables.value(checks.name(key, "key"), users.now())
    return default if value is None else json.loads(value)


def all_values(users: Users, user: str) -> dict[str, Any]:
    with users.store.reading(checks.name(user, "user")) as tables:
        return {key: json.loads(value) for key, value, _ in tables.values(users.now())}


def delete_value(users: Users, key: str, user: str) -> bool:
    now = users.now()
    with users.store.writing(checks.name(user, "user")) as tables:
        found = tables.value(checks.name(key, "key"), now) is not None
        tables.delete_value(key, now)
    return found


def delete_items(tables: Tables, facts: Container[str], now: datetime) -> None:
    """Delete the `MemoryStore` items that state these facts."""
    for key, value, _ in tables.values(now):
        item = json.loads(value) if key.startswith(ITEM_PREFIX) else None
        if isinstance(item, dict) and str(item.get("fact")) in facts:
            tables.delete_value(key, now)


def _expiry(now: datetime, ttl: float | timedelta) -> datetime:
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else checks.number(ttl, "ttl")
    if not 0 < seconds <= 1e10:
        raise InputError("ttl must be a positive number of seconds or a timedelta, under 300 years. None keeps it.")
    return now + timedelta(seconds=seconds)


def encode(value: Any) -> str:
    """Return the value as JSON. One that is too deep, too long or not JSON is refused."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = {id(item): item for item in level if isinstance(item, dict | list | tuple)}.values()
        if not nested:
            break
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    else:
        raise InputError(f"The value is nested more than {MAX_NESTING} levels deep. Flatten it.")
    try:
        encoded = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            "The value is not JSON. Use dicts, lists, strings, finite numbers, booleans or None."
        ) from error
    if len(encoded) > MAX_TEXT:
        raise InputError(f"The value has {len(encoded):,} characters as JSON, and the limit is {MAX_TEXT:,}. Split it.")
    return encoded
