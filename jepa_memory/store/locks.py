"""A lock that spans several transactions, in every process. It is let go when its process dies."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

from jepa_memory.store.database import PATIENCE, Database
from jepa_memory.store.sqlite import SQLite

_SPACE = 0x6A657061  # sets PostgreSQL's advisory locks apart from an application's


class Locks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = threading.RLock()  # so that waiting threads cannot take all the connections
        self._held: set[str] = set()

    @contextmanager
    def holding(self, user: str) -> Iterator[None]:
        """Hold the user's advisory lock, which blocks only others who ask for it. A thread may take it again."""
        with self._threads:
            if user in self._held:
                yield
                return
            with self._across_processes(user):
                self._held.add(user)
                try:
                    yield
                finally:
                    self._held.remove(user)

    @contextmanager
    def _across_processes(self, user: str) -> Iterator[None]:
        if not isinstance(self._database, SQLite):
            with self._database.reading() as connection:
                connection.execute(f"SELECT pg_advisory_xact_lock({_SPACE}, {zlib.crc32(user.encode()) >> 1})")
                yield
        elif self._database.name == ":memory:":
            yield
        else:  # the write lock of an empty database, which works wherever the store's own does
            with closing(SQLite(f"{self._database.name}-lock")) as file, file.writing(PATIENCE, durable=False):
                yield
