"""Whether a store's facts are mirrored to an external tier, and the deletions that have yet to reach it."""

import json
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from jepa_memory.store.database import PATIENCE
from jepa_memory.store.digests import digest
from jepa_memory.store.store import Store
from jepa_memory.store.tables import EVERYONE

# They are among the store's settings, since they must outlive their user's own rows.
_MIRRORED, _DELETION = "mirrored", "deletion"


class Deletion(NamedTuple):
    user: str
    id: str | None  # None for all of the user's facts
    token: str  # tells it from a later one of the same thing


def is_mirrored(store: Store) -> bool:
    with store.reading(EVERYONE) as tables:
        return tables.setting(_MIRRORED) is not None


def mark_mirrored(store: Store) -> None:
    if not is_mirrored(store):
        with store.database.writing(PATIENCE) as connection:
            connection.execute("INSERT INTO jepa_memory VALUES (?, 'yes') ON CONFLICT DO NOTHING", (_MIRRORED,))


def unmark_mirrored(store: Store) -> None:
    with store.database.writing(PATIENCE) as connection:
        connection.execute("DELETE FROM jepa_memory WHERE name = ? OR name LIKE ?", (_MIRRORED, f"{_DELETION} %"))
        store.database.note_erasure(connection)


def queue(store: Store, user: str, ids: Sequence[str | None]) -> None:
    deletions = [Deletion(user, id, secrets.token_hex(8)) for id in ids]
    with store.database.writing(PATIENCE) as connection:
        connection.executemany(
            "INSERT INTO jepa_memory VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            map(_row, deletions),
        )


def queued(store: Store, user: str | None = None) -> list[Deletion]:
    prefix = _DELETION if user is None else f"{_DELETION} {digest(user)}"
    with store.database.reading() as connection:
        rows = connection.execute("SELECT value FROM jepa_memory WHERE name LIKE ?", (f"{prefix} %",))
        return [Deletion(*json.loads(value)) for (value,) in rows]


def dequeue(store: Store, deletions: Sequence[Deletion]) -> None:
    with store.database.writing(PATIENCE) as connection:
        connection.executemany("DELETE FROM jepa_memory WHERE name = ? AND value = ?", map(_row, deletions))
        if any(each.id is None for each in deletions):  # the last place that held the user's name
            store.database.note_erasure(connection)


def _row(deletion: Deletion) -> tuple[str, str]:
    return f"{_DELETION} {digest(deletion.user)} {deletion.id or ''}", json.dumps(deletion)
