"""SQLite in WAL mode, with a pool of connections that threads share."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np

from jepa_memory.encoders import Array
from jepa_memory.errors import StoreError, first_line
from jepa_memory.store.database import PATIENCE, Connection, Database

_IN_MEMORY = ":memory:"
_PAGE = 16384  # bytes; a fact's row is over 2 KB, so it would have one of the usual 4 KB to itself
_GRACE = 0.05  # seconds for which emptying the WAL may keep writers waiting for a reader
_DAMAGED = "is damaged. Restore it from a backup."
_PROBLEMS = {
    sqlite3.SQLITE_BUSY: "is kept locked by another writer. Try again when it has finished.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that it is a file, and that you may write to it and its folder.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "cannot grow, as the disk is full. Free some space and try again.",
    sqlite3.SQLITE_IOERR: "cannot be read or written. Check the disk and its free space, and try again.",
    sqlite3.SQLITE_NOTADB: "is not a jepa-memory store. Choose another path.",
    sqlite3.SQLITE_READONLY: "is read-only. Check its permissions and those of its folder.",
}

# Closing any descriptor of a file drops the process's locks on it, so no thread may connect while one creates it.
_creating = threading.Lock()


class _Connection(sqlite3.Connection):
    _wait = PATIENCE
    _durable = True

    def set_busy_timeout(self, seconds: float) -> None:
        if seconds != self._wait:
            self.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
            self._wait = seconds

    def set_durable(self, durable: bool) -> None:
        if durable != self._durable:
            self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable


class SQLite(Database):
    def __init__(self, path: str) -> None:
        self.types = {"blob": "BLOB", "vectors": "BLOB"}
        self.name = path if path == _IN_MEMORY else str(_create(path))
        self._idle: list[_Connection] = []
        self._process = os.getpid()
        self._closed = False
        self._writer = threading.Lock()  # threads queue here, which is quicker and fairer than SQLite's polling
        # A database in memory lives in its one connection, so threads take turns with it.
        self._turn: AbstractContextManager[object] = threading.Lock() if path == _IN_MEMORY else nullcontext()

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN", PATIENCE)

    @contextmanager
    def writing(self, wait: float, *, durable: bool = True) -> Iterator[Connection]:
        with self._queued(wait), self._transaction("BEGIN IMMEDIATE", wait, durable) as connection:
            yield connection

    def migrating(self) -> AbstractContextManager[Connection]:
        deadline = time.monotonic() + PATIENCE
        with self._connection() as connection:
            while True:  # a change of journal mode ignores the busy timeout
                try:
                    connection.execute("PRAGMA journal_mode = WAL").fetchall()
                    break
                except sqlite3.OperationalError as error:
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
        return self.writing(PATIENCE)

    def table_names(self, connection: Connection) -> set[str]:
        return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def pack(self, vectors: Array) -> bytes:
        return vectors.astype("<f4", copy=False).tobytes()

    def unpack(self, value: bytes, passages: int) -> Array:
        return np.frombuffer(value, "<f4").reshape(passages, -1)

    def note_erasure(self, connection: Connection) -> None:
        connection.execute(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")

    def scrub(self) -> None:
        with self.reading() as reader:
            erasure = _pending_erasure(reader)
        if not erasure:
            return
        with self._queued(PATIENCE), self._connection() as connection:
            connection.set_busy_timeout(PATIENCE)
            connection.set_durable(True)
            # secure_delete misses the copies that a row leaves behind when it moves between pages.
            connection.execute("VACUUM")
        self._empty_wal()
        # A note that stays costs only a needless rewrite.
        with suppress(StoreError), self.writing(1.0, durable=False) as writer:
            if _pending_erasure(writer) == erasure:
                writer.execute("PRAGMA user_version = 0")

    def damage(self) -> list[str]:
        with self.reading() as connection:
            return [line for (line,) in connection.execute("PRAGMA integrity_check(5)") if line != "ok"]

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _empty_wal(self) -> None:
        """Truncate the WAL once readers have moved on. A passive checkpoint shows that without taking a lock."""
        deadline, before = time.monotonic() + PATIENCE, None
        while True:
            with self._connection() as connection:
                connection.set_busy_timeout(_GRACE)
                connection.set_durable(True)
                [(_, frames, copied)] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
                if copied == frames or before not in (None, copied):
                    [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    if not busy:
                        return
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name} is kept busy by a reader. Close the program that holds it.")
            before = copied
            time.sleep(_GRACE)

    @contextmanager
    def _queued(self, wait: float) -> Iterator[None]:
        if not self._writer.acquire(timeout=wait):
            raise StoreError(f"{self.name} {_PROBLEMS[sqlite3.SQLITE_BUSY]}")
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def _transaction(self, begin: str, wait: float, durable: bool = True) -> Iterator[Connection]:
        with self._connection() as connection:
            connection.set_busy_timeout(wait)
            connection.set_durable(durable)
            try:
                connection.execute(begin)
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    @contextmanager
    def _connection(self) -> Iterator[_Connection]:
        if self._closed:
            raise StoreError(f"{self.name} has been closed. Open a new Memory.")
        if self._process != os.getpid():
            raise StoreError(f"{self.name} was opened before this process forked. Open a Memory in each process.")
        try:
            with self._turn:
                try:
                    connection = self._idle.pop()
                except IndexError:
                    connection = self._connect()
                try:
                    yield connection
                finally:
                    self._idle.append(connection)
                    if self._closed:
                        self.close()
        except sqlite3.Error as error:
            problem = _PROBLEMS.get(_code(error), f"failed ({first_line(error)}). Restore it from a backup.")
            raise StoreError(f"{self.name} {problem}") from error

    def _connect(self) -> _Connection:
        with _creating:
            connection = sqlite3.connect(
                self.name, timeout=PATIENCE, isolation_level=None, check_same_thread=False, factory=_Connection
            )
        try:
            connection.execute(f"PRAGMA page_size = {_PAGE}")  # a store that is already written keeps its own
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        except sqlite3.Error:
            connection.close()
            raise
        return connection


def _create(name: str) -> Path:
    """A new store is its owner's alone, and SQLite gives its other files the same permissions."""
    try:
        path = Path(name).expanduser().resolve()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _creating, suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise StoreError(f"Cannot create the store {name}: {cause}. Choose another path.") from error
    return path


def _pending_erasure(connection: Connection) -> int:
    """The number of the last erasure, or 0 once the files have been scrubbed of it."""
    return int(connection.execute("PRAGMA user_version").fetchall()[0][0])


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
