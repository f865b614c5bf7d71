"""Numbered migrations. A store's format is the number that it has had; a released one is never edited.

A migration is a function, so it can rewrite rows in Python. It must do its own SQL, since `Tables` speaks only the
latest format. A new table needs an `owner` column and a place in `TABLES`, or erasing a user would miss it.
"""

from collections.abc import Callable

from jepa_memory.errors import StoreError
from jepa_memory.store.database import Connection, Database

# Times are ISO 8601 in UTC with microseconds, so they sort as text. Lists and mappings are JSON.
# A record's `next_vectors` are those of the encoder that the store is being moved to.
_FIRST_TABLES = """
CREATE TABLE jepa_memory (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE users (owner TEXT PRIMARY KEY, epoch TEXT NOT NULL, revision BIGINT NOT NULL, logged BIGINT NOT NULL);
CREATE TABLE records (
    owner TEXT NOT NULL, created BIGINT NOT NULL, revision BIGINT NOT NULL, digest TEXT, id TEXT NOT NULL,
    kind TEXT NOT NULL, text TEXT NOT NULL, category TEXT, at TEXT, session TEXT, role TEXT, speaker TEXT, tags TEXT,
    importance DOUBLE PRECISION NOT NULL, pinned INTEGER NOT NULL, sources TEXT, confirmed TEXT, expires TEXT,
    until TEXT, spans TEXT, successor TEXT, passages INTEGER NOT NULL, vectors {vectors} NOT NULL,
    next_passages INTEGER, next_vectors {vectors}, PRIMARY KEY (owner, id)
);
CREATE INDEX records_in_order ON records (owner, created);
CREATE INDEX records_by_revision ON records (owner, revision);
CREATE INDEX records_by_digest ON records (owner, digest);
CREATE TABLE tombstones (owner TEXT NOT NULL, digest TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (owner, digest));
CREATE TABLE key_values (
    owner TEXT NOT NULL, name TEXT NOT NULL, expires TEXT, value TEXT NOT NULL, PRIMARY KEY (owner, name)
);
CREATE TABLE retrievals (
    owner TEXT NOT NULL, slot INTEGER NOT NULL, number BIGINT NOT NULL, at TEXT NOT NULL, query TEXT NOT NULL,
    history TEXT, candidates TEXT, PRIMARY KEY (owner, slot)
);
CREATE TABLE pairs (
    owner TEXT NOT NULL, digest TEXT NOT NULL, id TEXT NOT NULL, origin TEXT NOT NULL, number BIGINT NOT NULL,
    at TEXT NOT NULL, query TEXT NOT NULL, history TEXT, weight DOUBLE PRECISION NOT NULL, relevant INTEGER NOT NULL,
    PRIMARY KEY (owner, digest, origin, id)
);
CREATE INDEX pairs_in_order ON pairs (owner, number);
CREATE TABLE checkpoints (
    owner TEXT NOT NULL, number BIGINT NOT NULL, id TEXT NOT NULL UNIQUE, at TEXT NOT NULL, data {blob} NOT NULL,
    PRIMARY KEY (owner, number)
)
"""


def _first(database: Database, connection: Connection) -> None:
    for statement in _FIRST_TABLES.format(**database.types).split(";"):
        connection.execute(statement)


def _second(database: Database, connection: Connection) -> None:
    connection.execute("ALTER TABLE records ADD COLUMN attributes TEXT")
    connection.execute("CREATE INDEX records_by_session ON records (owner, session, created)")


def _third(database: Database, connection: Connection) -> None:
    """Add metadata and token codes. `store/backfill.py` fills in the codes later, so that the store opens at once."""
    for column in ("codes", "next_codes"):
        connection.execute(f"ALTER TABLE records ADD COLUMN {column} {database.types['blob']}")
    connection.execute("ALTER TABLE records ADD COLUMN metadata TEXT")
    connection.execute("CREATE INDEX records_without_codes ON records (owner) WHERE codes IS NULL")
    # An unfinished move to another encoder has vectors without codes, so it starts again.
    connection.execute("UPDATE records SET next_passages = NULL, next_vectors = NULL WHERE next_passages IS NOT NULL")


MIGRATIONS: list[Callable[[Database, Connection], object]] = [_first, _second, _third]


def migrate(database: Database) -> None:
    with database.reading() as connection:
        if _format(database, connection) == len(MIGRATIONS):
            return
    with database.migrating() as connection:
        for migration in MIGRATIONS[_format(database, connection) :]:  # another process may have been quicker
            migration(database, connection)
        connection.execute(
            "INSERT INTO jepa_memory VALUES ('format', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            (str(len(MIGRATIONS)),),
        )


def require_known(database: Database, connection: Connection) -> int:
    """Return the store's format, or refuse it. Call it in each transaction: a newer release may have migrated it."""
    found = [value for (value,) in connection.execute("SELECT value FROM jepa_memory WHERE name = 'format'")]
    if not found or not found[0].isdecimal():
        raise _foreign(database)
    if int(found[0]) > len(MIGRATIONS):
        raise StoreError(
            f"{database.name} has format {found[0]}, and this version reads up to {len(MIGRATIONS)}. "
            "Upgrade jepa-memory."
        )
    return int(found[0])


def _format(database: Database, connection: Connection) -> int:
    if not (tables := database.table_names(connection)):
        return 0
    if "jepa_memory" not in tables:
        raise _foreign(database)
    return require_known(database, connection)


def _foreign(database: Database) -> StoreError:
    return StoreError(f"{database.name} is not a jepa-memory store. Choose another path.")
