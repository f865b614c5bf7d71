"""PostgreSQL with pgvector, through a pool of connections. The tables live in a schema of their own."""

import os
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import numpy as np

from jepa_memory.encoders import Array
from jepa_memory.errors import InputError, StoreError, first_line
from jepa_memory.extras import needs
from jepa_memory.store.database import PATIENCE, Connection, Database

with needs("postgres"):
    import psycopg
    from pgvector import Vector
    from pgvector.psycopg import register_vector
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool, PoolTimeout

_SCHEMA = "jepa_memory"
_LOCK = 0x6A657061  # the advisory lock that writers share, and that a migration holds alone
_CONNECTIONS = 10
_CONNECT_SECONDS = 5
# Without keep-alives, a call to a server that has vanished would wait for hours.
_DEFAULTS = {"connect_timeout": _CONNECT_SECONDS, "keepalives_idle": 30, "application_name": "jepa-memory"}

_BUSY = "is kept locked by another writer. Try again when it has finished."
_DAMAGED = "is damaged. Restore it from a backup."
_PROBLEMS = {  # by SQLSTATE
    "25006": "is read-only. Connect to the primary server.",
    "40P01": _BUSY,
    "42501": f"refused this role. Grant it CREATE on the database, or all rights in the schema {_SCHEMA}.",
    "53100": "cannot grow, as the disk is full. Free some space and try again.",
    "55P03": _BUSY,
    "XX001": _DAMAGED,
    "XX002": _DAMAGED,
}


class _Connection:
    def __init__(self, raw: psycopg.Connection[Any]) -> None:
        self._raw = raw

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._raw.execute(_in_dialect(sql), parameters, binary=True)

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        if rows := list(parameters):
            self._raw.cursor().executemany(_in_dialect(sql), rows)


def _in_dialect(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class Postgres(Database):
    def __init__(self, url: str) -> None:
        self.types = {"blob": "BYTEA", "vectors": "vector[]"}
        options = _DEFAULTS | _parse(url) | {"autocommit": True, "client_encoding": "UTF8"}
        options["prepare_threshold"] = None  # behind PgBouncer, the next transaction may run in another session
        self.name = _name(options)
        self._require_server(options)
        self._process = os.getpid()
        self._vector_schema = "public"
        # Threads queue here, so a wait in the pool can only mean that the server is away.
        self._slots = threading.Semaphore(_CONNECTIONS)
        self._pool = ConnectionPool(
            kwargs=options,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_CONNECT_SECONDS,
            reconnect_timeout=1,  # a longer one backs off, and would be slow to notice the server's return
            open=True,
        )
        self._close = weakref.finalize(self, _close, self._pool, self._process)

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction("REPEATABLE READ READ ONLY", PATIENCE)

    def writing(self, wait: float, *, durable: bool = True) -> AbstractContextManager[Connection]:
        commit = "" if durable else "SET LOCAL synchronous_commit = off; "
        return self._transaction("READ COMMITTED", wait, f"{commit}SELECT pg_advisory_xact_lock_shared({_LOCK})")

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self._transaction("READ COMMITTED", PATIENCE, f"SELECT pg_advisory_xact_lock({_LOCK})") as connection:
            try:
                connection.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
            except (psycopg.errors.InsufficientPrivilege, psycopg.NotSupportedError, psycopg.errors.UndefinedFile):
                raise StoreError(
                    f"{self.name} lacks pgvector. Install it, and run CREATE EXTENSION vector there as a superuser."
                ) from None
            # IF NOT EXISTS would ask for the right to create it even when it exists.
            if not list(connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (_SCHEMA,))):
                connection.execute(f"CREATE SCHEMA {_SCHEMA}")
            yield connection

    def table_names(self, connection: Connection) -> set[str]:
        rows = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = ?", (_SCHEMA,))
        return {name for (name,) in rows}

    def pack(self, vectors: Array) -> list[Vector]:
        return [Vector(row) for row in vectors]

    def unpack(self, value: list[Vector], passages: int) -> Array:
        return np.array([row.to_numpy() for row in value], np.float32)

    def note_erasure(self, connection: Connection) -> None:
        """Nothing is scrubbed, so nothing is noted."""

    def scrub(self) -> None:
        """Only the server can rewrite its files, and that would lock every user out."""

    def damage(self) -> list[str]:
        return []  # the server reports a damaged page when it is read

    def close(self) -> None:
        self._close()

    def _require_server(self, options: dict[str, Any]) -> None:
        """Connect once directly, to report a failure's cause. The pool would hide it, and keep trying."""
        try:
            with psycopg.connect(**options) as raw:
                encoding = raw.info.parameter_status("server_encoding")
        except (psycopg.Error, ValueError) as error:
            cause = first_line(error).rpartition("failed: ")[2].removeprefix("FATAL:").strip()
            raise StoreError(
                f"Cannot connect to {self.name} ({cause}). Check the URL, and that the server runs."
            ) from None
        if encoding != "UTF8":
            raise StoreError(f"{self.name} has the encoding {encoding}. Create a database with ENCODING 'UTF8'.")

    @contextmanager
    def _transaction(self, isolation: str, wait: float, first: str = "") -> Iterator[Connection]:
        if self._process != os.getpid():
            raise StoreError(f"{self.name} was opened before this process forked. Open a Memory in each process.")
        if self._pool.closed:
            raise StoreError(f"{self.name} has been closed. Open a new Memory.")
        if not self._slots.acquire(timeout=wait):
            raise StoreError(f"{self.name} has all its connections in use. Try again with fewer threads.")
        outcome = "Nothing was changed"
        try:
            raw = self._begin(isolation, wait, first)
            try:
                yield _Connection(raw)
                outcome = "A write may or may not have been stored, but never in part"
                raw.commit()
            finally:
                self._give_back(raw)
        except psycopg.Error as error:
            # Without its cause, whose details can quote a row.
            raise StoreError(f"{self.name} {_explain(error, outcome)}") from None
        finally:
            self._slots.release()

    def _begin(self, isolation: str, wait: float, first: str) -> psycopg.Connection[Any]:
        """Begin a transaction on a pooled connection, skipping idle ones that died in a restart of the server."""
        dead = 0
        while True:
            raw = self._pool.getconn()
            try:
                found = None
                if raw.adapters.types.get("vector") is None:
                    sql = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
                    if found := raw.execute(sql).fetchone():
                        self._vector_schema = found[0]
                raw.execute(
                    f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL lock_timeout = {wait * 1000:.0f}; "
                    f"SET LOCAL search_path = {_SCHEMA}, {self._vector_schema}; {first}"
                )
                if found:
                    register_vector(raw)
                return raw
            except BaseException as error:
                dead += 1
                again = isinstance(error, psycopg.Error) and raw.broken and dead <= _CONNECTIONS
                self._give_back(raw)
                if not again:
                    raise

    def _give_back(self, raw: psycopg.Connection[Any]) -> None:
        with suppress(psycopg.Error):
            raw.rollback()
        self._pool.putconn(raw)


def _close(pool: ConnectionPool[Any], process: int) -> None:
    if process == os.getpid():  # a forked child would end its parent's sessions
        pool.close()


def _parse(url: str) -> dict[str, Any]:
    """Parse the URL, refusing one whose password would spill into the host or database name, and so be shown."""
    with suppress(psycopg.Error, ValueError):
        options = conninfo_to_dict(url)
        if re.fullmatch(r"\w+://([^@/]*@)?[^@\0]*", url) and re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
            return options
    raise InputError(
        "The PostgreSQL URL cannot be read. Write it like postgresql://user:password@host:5432/database, "
        "with @, /, % and spaces in the password as %40, %2F, %25 and %20."
    )


def _name(options: dict[str, Any]) -> str:
    port = f":{options['port']}" if "port" in options else ""
    return f"postgresql://{options.get('host', '')}{port}/{options.get('dbname', '')}"


def _explain(error: psycopg.Error, outcome: str) -> str:
    if isinstance(error, PoolTimeout):
        return "cannot be reached. Check that the server runs and has connections to spare, and try again."
    if error.sqlstate in _PROBLEMS:
        return _PROBLEMS[error.sqlstate]
    if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P")):
        return f"dropped the connection. {outcome}. Try again."
    return f"failed ({first_line(error)}). See the server's log."
