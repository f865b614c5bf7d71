"""One store into another, of either kind: one snapshot of the source, and one transaction in the target."""

from collections.abc import Iterable, Iterator
from typing import Any

from jepa_memory.errors import StoreError
from jepa_memory.store.database import Connection, Database
from jepa_memory.store.migrations import require_known
from jepa_memory.store.tables import EVERYONE, TABLES, Tables

_VECTORS = [("vectors", "passages"), ("next_vectors", "next_passages")]  # each column with the one that counts its rows


def copy(source: Database, target: Database) -> tuple[int, int]:
    """Copy into an empty store that has the source's format. Returns the numbers of users and records."""
    with source.reading() as old, target.migrating() as new:
        require_known(source, old)
        require_known(target, new)
        if Tables(target, new, EVERYONE).users() or list(new.execute("SELECT 1 FROM checkpoints LIMIT 1")):
            raise StoreError(f"{target.name} already holds memories or checkpoints. Copy into an empty store.")
        for table in ("users", "jepa_memory"):  # opening a store fills these
            new.execute(f"DELETE FROM {table}")
        new.executemany("INSERT INTO jepa_memory VALUES (?, ?)", old.execute("SELECT name, value FROM jepa_memory"))
        for table in TABLES:
            # A user at a time, since PostgreSQL's driver holds a whole result in memory.
            for (owner,) in list(old.execute(f"SELECT DISTINCT owner FROM {table}")):
                rows = old.execute(f"SELECT * FROM {table} WHERE owner = ?", (owner,))
                _insert(new, table, [column[0] for column in rows.description], rows, source, target)
        ((records,),) = new.execute("SELECT COUNT(*) FROM records")
        return len(Tables(target, new, EVERYONE).users()), records


def _insert(
    new: Connection, table: str, columns: list[str], rows: Iterable[Any], source: Database, target: Database
) -> None:
    vectors = [tuple(map(columns.index, pair)) for pair in _VECTORS if pair[0] in columns]

    def repacked() -> Iterator[list[Any]]:
        for row in map(list, rows):
            for at, passages in vectors:
                if row[at] is not None:
                    row[at] = target.pack(source.unpack(row[at], row[passages]))
            yield row

    new.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", repacked())
