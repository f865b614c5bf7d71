"""Every statement about one user, inside one transaction. Each names the owner, so nothing crosses users.

The SQL must run on PostgreSQL and on SQLite 3.24. RETURNING came in 3.35, which Red Hat's version 9 still lacks.
"""

import json
import secrets
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from typing import Any

from jepa_memory.encoders import Embedding, EncoderSpec
from jepa_memory.records import Record
from jepa_memory.store.database import Connection, Database
from jepa_memory.store.digests import query_digest, text_digest, withheld_setting
from jepa_memory.store.rows import (
    RECORD_COLUMNS,
    Pair,
    Retrieval,
    Stored,
    Version,
    embedding_columns,
    from_columns,
    json_column,
    read_codes,
    strings,
    time_column,
    to_columns,
)

EVERYONE = ""  # the owner of checkpoints that serve all users; no user has an empty name

_LOG_LENGTH = 1000  # retrievals per user
_PAIRS_KEPT = 50_000  # per user
_CHECKPOINTS_KEPT = 10  # per owner
_CHUNK = 2048  # records read at a time, which bounds the memory of a cold load
TABLES = ("records", "tombstones", "key_values", "retrievals", "pairs", "checkpoints", "users")
_PLACEHOLDERS = ", ".join("?" for _ in RECORD_COLUMNS.split(","))


class Tables:
    def __init__(self, database: Database, connection: Connection, owner: str) -> None:
        self.owner = owner
        self._database = database
        self._connection = connection

    def _run(self, sql: str, *parameters: Any) -> Any:
        """Execute a statement with the owner as its first parameter."""
        return self._connection.execute(sql, (self.owner, *parameters))

    def _one(self, sql: str, *parameters: Any) -> Any:
        rows = list(self._run(sql, *parameters))
        return rows[0] if rows else None

    def _each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, ((self.owner, *row) for row in rows))

    def _last_number(self, table: str) -> int:
        return int(self._one(f"SELECT MAX(number) FROM {table} WHERE owner = ?")[0] or 0)

    # The user

    def version(self) -> Version | None:
        row = self._one("SELECT epoch, revision FROM users WHERE owner = ?")
        return None if row is None else Version(*row)

    def epoch(self) -> str | None:
        """Return the user's epoch, which changes with every erasure, or None if nothing of theirs is stored."""
        version = self.version()
        return version.epoch if version and version.revision else None

    def claim(self) -> None:
        """Create the user if need be, and keep their other writers out until the transaction ends."""
        self._run(
            "INSERT INTO users (owner, epoch, revision, logged) VALUES (?, ?, 0, 0) "
            "ON CONFLICT (owner) DO UPDATE SET revision = users.revision",
            secrets.token_hex(8),
        )

    def touch(self) -> None:
        """Count a write that changes no record, so that a user who has only tombstones is kept."""
        self._next_revisions(1)

    def renew(self) -> None:
        """Start a new epoch, so that every cached copy of the user's records is read again."""
        self._connection.execute("UPDATE users SET epoch = ? WHERE owner = ?", (secrets.token_hex(8), self.owner))

    def delete_user(self) -> None:
        for table in TABLES:
            self._run(f"DELETE FROM {table} WHERE owner = ?")

    def note_erasure(self) -> None:
        """Note that the files need scrubbing. The note commits with the erasure, so a retry finds it."""
        self._database.note_erasure(self._connection)

    def withhold_history(self) -> None:
        """Mark the user for good, so that no history that a client resends is stored. It replaces per-turn marks."""
        self._connection.execute("DELETE FROM jepa_memory WHERE name LIKE ?", (f"{withheld_setting(self.owner)} %",))
        sql = "INSERT INTO jepa_memory VALUES (?, 'yes') ON CONFLICT DO NOTHING"
        self._connection.execute(sql, (withheld_setting(self.owner),))

    def withholds_history(self) -> bool:
        return self.setting(withheld_setting(self.owner)) is not None

    def withhold(self, digests: Iterable[str]) -> None:
        """Note turns not to store when a client resends them. As settings, they need no row with the user's name."""
        names = ((f"{withheld_setting(self.owner)} {digest}",) for digest in digests)
        self._connection.executemany("INSERT INTO jepa_memory VALUES (?, 'yes') ON CONFLICT DO NOTHING", names)

    def withholds(self, digest: str) -> bool:
        return self.setting(f"{withheld_setting(self.owner)} {digest}") is not None

    def withholds_turns(self) -> bool:
        sql = "SELECT 1 FROM jepa_memory WHERE name LIKE ? LIMIT 1"
        return bool(list(self._connection.execute(sql, (f"{withheld_setting(self.owner)} %",))))

    def _next_revisions(self, count: int) -> range:
        self._connection.execute("UPDATE users SET revision = revision + ? WHERE owner = ?", (count, self.owner))
        (last,) = self._one("SELECT revision FROM users WHERE owner = ?")
        return range(last - count + 1, last + 1)

    # Records

    def records(self, after: int) -> Iterator[tuple[list[Stored], list[Embedding]]]:
        """Chunks of the records written since a revision, in the order first stored, with their embeddings."""
        select = f"SELECT {RECORD_COLUMNS}, passages, vectors, codes FROM records WHERE owner = ?"
        # `+ 0` keeps the planner on the index of revisions, or it would walk all records to save a sort.
        rows = iter(
            self._run(f"{select} AND revision > ? ORDER BY created + 0", after)
            if after
            else self._run(f"{select} ORDER BY created")
        )
        while chunk := list(islice(rows, _CHUNK)):
            embeddings = [Embedding(self._database.unpack(row[-2], row[-3]), read_codes(row[-1])) for row in chunk]
            yield [from_columns(row) for row in chunk], embeddings

    def vector_counts(self) -> dict[str, int]:
        """Return the number of stored vectors of each kind of record."""
        rows = self._run("SELECT kind, SUM(passages) FROM records WHERE owner = ? GROUP BY kind")
        return {kind: int(count) for kind, count in rows}

    def earliest_time(self) -> datetime | None:
        (at,) = self._one("SELECT MIN(at) FROM records WHERE owner = ?")
        return datetime.fromisoformat(at) if at else None

    def of_kind(self, kind: str) -> Iterator[Stored]:
        """Return the records of a kind in the order first stored, without their vectors."""
        sql = f"SELECT {RECORD_COLUMNS} FROM records WHERE owner = ? AND kind = ? ORDER BY created"
        return map(from_columns, self._run(sql, kind))

    def record(self, id: str) -> Stored | None:
        row = self._one(f"SELECT {RECORD_COLUMNS} FROM records WHERE owner = ? AND id = ?", id)
        return None if row is None else from_columns(row)

    def message_before(self, message: Record, *, any_scope: bool = False) -> Record | None:
        """Return the previous message in a message's session and scope. If it is not stored, that is the latest."""
        place = self._one("SELECT created FROM records WHERE owner = ? AND id = ?", message.id)
        session = "session IS NULL" if message.session is None else "session = ?"
        session_args = () if message.session is None else (message.session,)
        scope, scope_args = ("", ()) if any_scope else ("AND COALESCE(metadata, '') = ?", (message.scope,))
        row = self._one(
            f"SELECT {RECORD_COLUMNS} FROM records WHERE owner = ? AND {session} {scope} AND created < ? "
            "AND kind = 'message' AND role IN ('user', 'assistant') ORDER BY created DESC LIMIT 1",
            *session_args,
            *scope_args,
            place[0] if place else 2**62,
        )
        return None if row is None else from_columns(row).record

    def with_digest(self, digest: str) -> list[str]:
        rows = self._run("SELECT created, id FROM records WHERE owner = ? AND digest = ?", digest)
        return [id for _, id in sorted(rows)]

    def insert(self, items: Sequence[tuple[Stored, Embedding, str | None]]) -> None:
        """Insert records, each with its embedding and the digest by which it is known if it is sent again."""
        self._each(
            f"INSERT INTO records (owner, created, revision, digest, passages, vectors, codes, {RECORD_COLUMNS}) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, {_PLACEHOLDERS})",
            (
                (revision, revision, digest, *embedding_columns(self._database, embedding), *to_columns(stored))
                for revision, (stored, embedding, digest) in zip(self._next_revisions(len(items)), items, strict=True)
            ),
        )

    def update(self, stored: Stored) -> None:
        self._connection.execute(
            f"UPDATE records SET (revision, {RECORD_COLUMNS}) = (?, {_PLACEHOLDERS}) WHERE owner = ? AND id = ?",
            (self._next_revisions(1)[0], *to_columns(stored), self.owner, stored.record.id),
        )

    def reword(self, stored: Stored, embedding: Embedding, digest: str | None) -> None:
        self.update(stored)
        self._connection.execute(
            "UPDATE records SET passages = ?, vectors = ?, codes = ?, digest = ?, "
            "next_passages = NULL, next_vectors = NULL, next_codes = NULL WHERE owner = ? AND id = ?",
            (*embedding_columns(self._database, embedding), digest, self.owner, stored.record.id),
        )
        self.renew()

    def delete(self, ids: Iterable[str]) -> None:
        self._each("DELETE FROM records WHERE owner = ? AND id = ?", ((id,) for id in ids))
        self.renew()

    def add_tombstones(self, tombstones: Iterable[tuple[str, str]]) -> None:
        """Store pairs of a digest and the id of the record that had it."""
        self._each(
            "INSERT INTO tombstones (owner, digest, id) VALUES (?, ?, ?) "
            "ON CONFLICT (owner, digest) DO UPDATE SET id = excluded.id",
            tombstones,
        )

    def tombstones(self) -> Iterator[tuple[str, str]]:
        return iter(self._run("SELECT digest, id FROM tombstones WHERE owner = ? ORDER BY digest"))

    def tombstone(self, digest: str) -> str | None:
        row = self._one("SELECT id FROM tombstones WHERE owner = ? AND digest = ?", digest)
        return None if row is None else str(row[0])

    def was_erased(self, text: str) -> bool:
        """Whether a message with this text was erased, or kept off the record."""
        return self.tombstone(text_digest(self.owner, Record(id="", text=text, kind="message"))) is not None

    # Key-values

    def value(self, key: str, now: datetime) -> str | None:
        sql = "SELECT value FROM key_values WHERE owner = ? AND name = ? AND (expires IS NULL OR expires > ?)"
        row = self._one(sql, key, time_column(now))
        return None if row is None else str(row[0])

    def values(self, now: datetime) -> list[tuple[str, str, datetime | None]]:
        sql = "SELECT name, value, expires FROM key_values WHERE owner = ? AND (expires IS NULL OR expires > ?)"
        rows = self._run(sql, time_column(now))
        return sorted((key, value, expires and datetime.fromisoformat(expires)) for key, value, expires in rows)

    def set_value(self, key: str, value: str, expires: datetime | None) -> None:
        self._next_revisions(1)
        sql = "INSERT INTO key_values (owner, name, expires, value) VALUES (?, ?, ?, ?)"
        self._run(sql, key, time_column(expires), value)

    def delete_value(self, key: str, now: datetime) -> None:
        """Delete a value, and all of the user's expired ones."""
        self._run("DELETE FROM key_values WHERE owner = ? AND (name = ? OR expires <= ?)", key, time_column(now))

    # The retrieval log, and pairs

    def log(self, retrieval: Retrieval, epoch: str) -> None:
        """Add to the log's ring buffer, unless something was erased since the retrieval. It locks the user itself."""
        if self.was_erased(retrieval.query):
            return
        if self._run("UPDATE users SET logged = logged + 1 WHERE owner = ? AND epoch = ?", epoch).rowcount:
            (number,) = self._one("SELECT logged FROM users WHERE owner = ?")
            self._run(
                "INSERT INTO retrievals (owner, slot, number, at, query, history, candidates) "
                "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (owner, slot) DO UPDATE SET number = excluded.number, "
                "at = excluded.at, query = excluded.query, history = excluded.history, "
                "candidates = excluded.candidates",
                number % _LOG_LENGTH,
                number,
                time_column(retrieval.at),
                retrieval.query,
                json_column([turn for turn in retrieval.history if not self.was_erased(turn)]),
                json_column(retrieval.candidates),
            )

    def retrievals(self) -> list[Retrieval]:
        rows = self._run("SELECT query, history, candidates, at FROM retrievals WHERE owner = ? ORDER BY number")
        return [
            Retrieval(query=query, history=strings(history), candidates=strings(ids), at=datetime.fromisoformat(at))
            for query, history, ids, at in rows
        ]

    def logged_history(self, query: str) -> tuple[str, ...]:
        """The turns that came before this query when it was last asked."""
        row = self._one(
            "SELECT history FROM retrievals WHERE owner = ? AND query = ? ORDER BY number DESC LIMIT 1", query
        )
        return () if row is None else strings(row[0])

    def prune_log(self, queries: Container[str]) -> None:
        """Keep only the entries of these queries, without their earlier turns."""
        rows = self._run("SELECT slot, query FROM retrievals WHERE owner = ?")
        dropped = [(slot,) for slot, query in rows if query.strip() not in queries]
        self._each("DELETE FROM retrievals WHERE owner = ? AND slot = ?", dropped)
        self._run("UPDATE retrievals SET history = NULL WHERE owner = ?")

    def add_pairs(self, pairs: Sequence[Pair]) -> None:
        """Store pairs. One replaces an earlier pair with the same query, record and origin."""
        last = self._last_number("pairs")
        self._each(
            "INSERT INTO pairs (owner, digest, id, origin, number, at, query, history, weight, relevant) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (owner, digest, origin, id) DO UPDATE "
            "SET number = excluded.number, at = excluded.at, history = excluded.history, weight = excluded.weight, "
            "relevant = excluded.relevant",
            (
                (*_pair_key(p), number, time_column(p.at), p.query, json_column(p.history), p.weight, int(p.relevant))
                for number, p in enumerate(pairs, last + 1)
            ),
        )
        self._run("DELETE FROM pairs WHERE owner = ? AND number <= ?", last + len(pairs) - _PAIRS_KEPT)

    def pairs(self) -> list[Pair]:
        sql = "SELECT query, history, id, relevant, origin, weight, at FROM pairs WHERE owner = ? ORDER BY number"
        return [
            Pair(
                query=query,
                history=strings(history),
                id=id,
                relevant=bool(relevant),
                origin=origin,
                weight=weight,
                at=datetime.fromisoformat(at),
            )
            for query, history, id, relevant, origin, weight, at in self._run(sql)
        ]

    def corrections(self, query: str) -> dict[str, bool]:
        """Return the user's feedback on this exact query: whether each record was relevant."""
        sql = "SELECT id, relevant FROM pairs WHERE owner = ? AND digest = ? AND origin = 'feedback'"
        return {id: bool(relevant) for id, relevant in self._run(sql, query_digest(query))}

    def move_pairs(self, old: str, new: str) -> None:
        """Point the pairs of record `old` at `new`. Where both have a verdict on one query, that of `new` stays."""
        self._run(
            "DELETE FROM pairs WHERE owner = ? AND id = ? "
            "AND (digest, origin) IN (SELECT digest, origin FROM pairs WHERE owner = ? AND id = ?)",
            old,
            self.owner,
            new,
        )
        self._connection.execute("UPDATE pairs SET id = ? WHERE owner = ? AND id = ?", (new, self.owner, old))

    def delete_pairs(self, pairs: Iterable[Pair]) -> None:
        self._each("DELETE FROM pairs WHERE owner = ? AND digest = ? AND id = ? AND origin = ?", map(_pair_key, pairs))

    # Promoted checkpoints: a stack for each owner

    def promote(self, data: bytes, at: datetime) -> str:
        """Push a checkpoint. It is dated no earlier than any record of its owner, so that erasing one withdraws it."""
        id, number = secrets.token_hex(8), self._last_number("checkpoints") + 1
        (latest,) = self._one("SELECT MAX(at) FROM records WHERE owner = ?")
        dated = max(filter(None, (time_column(at), latest)))
        sql = "INSERT INTO checkpoints (owner, number, id, at, data) VALUES (?, ?, ?, ?, ?)"
        self._run(sql, number, id, dated, data)
        self._run("DELETE FROM checkpoints WHERE owner = ? AND number <= ?", number - _CHECKPOINTS_KEPT)
        return id

    def roll_back(self) -> bool:
        number = self._last_number("checkpoints")
        self._run("DELETE FROM checkpoints WHERE owner = ? AND number = ?", number)
        return number > 0

    def withdraw_checkpoints(self, since: datetime) -> bool:
        """Delete the user's own checkpoints that were promoted from this time on. Returns whether there were any."""
        return bool(self._run("DELETE FROM checkpoints WHERE owner = ? AND at >= ?", time_column(since)).rowcount)

    def promoted_for_everyone(self, since: datetime) -> bool:
        sql = "SELECT 1 FROM checkpoints WHERE owner = '' AND at >= ?"
        return bool(list(self._connection.execute(sql, (time_column(since),))))

    def active_checkpoint(self) -> str | None:
        """The id of the user's own latest checkpoint, or else of everyone's."""
        row = self._one("SELECT id FROM checkpoints WHERE owner IN (?, '') ORDER BY owner DESC, number DESC LIMIT 1")
        return None if row is None else str(row[0])

    def checkpoint(self, id: str) -> bytes:
        return bytes(self._one("SELECT data FROM checkpoints WHERE owner IN (?, '') AND id = ?", id)[0])

    # The whole store

    def setting(self, name: str) -> str | None:
        rows = list(self._connection.execute("SELECT value FROM jepa_memory WHERE name = ?", (name,)))
        return str(rows[0][0]) if rows else None

    def set_encoder(self, spec: EncoderSpec, weights: str) -> None:
        """Record the encoder and `weights`, the hash of a local model, each unless the store has it already."""
        for name, value in {"encoder": json.dumps(asdict(spec)), "weights": weights}.items():
            if value:
                self._connection.execute("INSERT INTO jepa_memory VALUES (?, ?) ON CONFLICT DO NOTHING", (name, value))

    def users(self) -> list[str]:
        return sorted(owner for (owner,) in self._connection.execute("SELECT owner FROM users WHERE revision > 0"))


def _pair_key(pair: Pair) -> tuple[str, str, str]:
    return query_digest(pair.query), pair.id, pair.origin
