"""Gives an older store its token codes while it is open."""

import threading
from functools import partial

from jepa_memory.encoders import Encoder
from jepa_memory.errors import JepaMemoryError
from jepa_memory.retrieval import embed
from jepa_memory.store import Store
from jepa_memory.store.backfill import backfill, records_without_codes
from jepa_memory.workspace.background import logger


class Backfill:
    def __init__(self, store: Store, encoder: Encoder) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._work, args=(store, encoder), name="jepa-memory-codes")
        if records_without_codes(store):
            self._thread.start()

    def stop(self) -> None:
        """Finish the batch that is under way. The next process to open the store goes on from there."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _work(self, store: Store, encoder: Encoder) -> None:
        try:
            for _ in backfill(store, encoder.spec, partial(embed, encoder)):
                if self._stopped.is_set() or not threading.main_thread().is_alive():
                    return
        except JepaMemoryError as error:
            logger.warning("Older records still lack their token codes, which makes first searches slower: %s", error)
