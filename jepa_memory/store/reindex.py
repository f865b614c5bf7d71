"""A store's move to another encoder. New vectors wait in each record's own row, so an erasure takes them too."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from jepa_memory.encoders import Embedding, Encoder
from jepa_memory.errors import StoreError
from jepa_memory.records import Record
from jepa_memory.store.database import PATIENCE, Connection, Database
from jepa_memory.store.migrations import require_known
from jepa_memory.store.rows import RECORD_COLUMNS, embedding_columns, from_columns
from jepa_memory.store.tables import EVERYONE, Tables

Embed = Callable[[Sequence[Record]], list[Embedding]]

NEXT_ENCODER = "next_encoder"  # the setting that names where an unfinished move is going

_BATCH = 256  # records: the most work that an interruption loses


class Reindex:
    def __init__(self, database: Database, encoder: Encoder, embed: Embed) -> None:
        self._database = database
        self._target = json.dumps(asdict(encoder.spec) | {"weights": encoder.fingerprint})
        self._encoder = encoder
        self._embed = embed

    def start(self) -> int:
        """Begin the move, or resume an earlier one to the same encoder. Returns how many records are left."""
        with self._database.migrating() as connection:
            if not self._is_current(connection):
                _drop_staged(connection)
                connection.execute("INSERT INTO jepa_memory VALUES (?, ?)", (NEXT_ENCODER, self._target))
            ((left,),) = connection.execute("SELECT COUNT(*) FROM records WHERE next_passages IS NULL")
            return int(left)

    def prepare(self, user: str) -> Iterator[int]:
        """Stage a user's new vectors, yielding the size of each batch. No lock is held while embedding."""
        after = 0
        while True:
            with self._database.reading() as connection:
                records, after = _next_batch(connection, user, after)
            if not records:
                return
            vectors = self._embed(records)
            with self._database.writing(PATIENCE) as connection:
                # Locks the user as `claim` does, but cannot bring back one who has been erased.
                connection.execute("UPDATE users SET revision = revision WHERE owner = ?", (user,))
                self._require_current(connection)
                self._stage(connection, user, records, vectors)
            yield len(records)

    def finish(self) -> int:
        """Embeds what was written meanwhile, and switches all at once. Returns how many checkpoints it dropped."""
        with self._database.migrating() as connection:
            self._require_current(connection)
            for user in Tables(self._database, connection, EVERYONE).users():
                records, after = _next_batch(connection, user, 0)
                while records:
                    self._stage(connection, user, records, self._embed(records))
                    records, after = _next_batch(connection, user, after)
                Tables(self._database, connection, user).renew()
            connection.execute(
                "UPDATE records SET passages = next_passages, vectors = next_vectors, codes = next_codes, "
                "next_passages = NULL, next_vectors = NULL, next_codes = NULL"
            )
            connection.execute("DELETE FROM jepa_memory WHERE name IN ('encoder', 'weights', ?)", (NEXT_ENCODER,))
            Tables(self._database, connection, EVERYONE).set_encoder(self._encoder.spec, self._encoder.fingerprint)
            return int(connection.execute("DELETE FROM checkpoints").rowcount)

    def _stage(self, connection: Connection, user: str, records: list[Record], vectors: list[Embedding]) -> None:
        """Store new vectors beside the old. A record that has been redacted since it was read is skipped."""
        connection.executemany(
            "UPDATE records SET next_passages = ?, next_vectors = ?, next_codes = ? "
            "WHERE owner = ? AND id = ? AND text = ?",
            (
                (*embedding_columns(self._database, own), user, record.id, record.text)
                for record, own in zip(records, vectors, strict=True)
            ),
        )

    def _is_current(self, connection: Connection) -> bool:
        require_known(self._database, connection)
        return Tables(self._database, connection, EVERYONE).setting(NEXT_ENCODER) == self._target

    def _require_current(self, connection: Connection) -> None:
        if not self._is_current(connection):
            raise StoreError(f"Another reindex of {self._database.name} has taken over. Run one at a time.")


def cancel_reindex(database: Database) -> None:
    with database.migrating() as connection:
        _drop_staged(connection)


def _drop_staged(connection: Connection) -> None:
    connection.execute(
        "UPDATE records SET next_passages = NULL, next_vectors = NULL, next_codes = NULL "
        "WHERE next_passages IS NOT NULL"
    )
    connection.execute("DELETE FROM jepa_memory WHERE name = ?", (NEXT_ENCODER,))


def _next_batch(connection: Connection, user: str, after: int) -> tuple[list[Record], int]:
    """The next batch without new vectors, and the place to go on from."""
    sql = f"SELECT {RECORD_COLUMNS}, created FROM records WHERE owner = ? AND created > ? AND next_passages IS NULL"
    rows = list(connection.execute(f"{sql} ORDER BY created LIMIT {_BATCH}", (user, after)))
    return [from_columns(row).record for row in rows], rows[-1][-1] if rows else after
