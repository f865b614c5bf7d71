"""The retrieval log's writer. A lone search is logged at once; a burst of them shares a transaction."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence

from jepa_memory.errors import StoreError
from jepa_memory.store.database import Database
from jepa_memory.store.migrations import require_known
from jepa_memory.store.rows import Retrieval
from jepa_memory.store.tables import Tables

_INTERVAL = 0.25  # seconds between transactions
_WAIT = 0.05  # seconds: a search does not wait behind an import for the sake of its log
_BACKLOG = 1000  # entries held while the store cannot be written

logger = logging.getLogger("jepa_memory")


class Log:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[tuple[str, Retrieval, str]] = deque(maxlen=_BACKLOG)
        self._due = 0.0
        self._writer = threading.Lock()

    def add(self, user: str, retrievals: Sequence[Retrieval], epoch: str) -> None:
        self._waiting.extend([(user, retrieval, epoch) for retrieval in retrievals])
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        """Write the waiting entries; call it before reading the log. It never fails, so that no search does."""
        self._due = time.monotonic() + _INTERVAL
        with self._writer:
            if not self._waiting:
                return
            entries = [self._waiting.popleft() for _ in range(len(self._waiting))]
            try:
                with self._database.writing(_WAIT, durable=False) as connection:
                    require_known(self._database, connection)
                    # In order of user, so that two processes cannot each hold a row that the other wants.
                    for user, retrieval, epoch in sorted(entries, key=lambda entry: entry[0]):
                        Tables(self._database, connection, user).log(retrieval, epoch)
            except StoreError as error:
                self._waiting.extendleft(reversed(entries))
                logger.info("The retrieval log could not be written: %s", error)
