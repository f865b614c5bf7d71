"""Moving a store that may be in use to another encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from jepa_memory.encoders import Encoder
from jepa_memory.retrieval import embed
from jepa_memory.store import Store
from jepa_memory.store.backfill import backfill, records_without_codes
from jepa_memory.store.reindex import Reindex, cancel_reindex


@dataclass(frozen=True)
class Reindexed:
    records: int  # embedded by this run
    checkpoints: int  # promoted ones that were dropped, since they fit only the old encoder


def reindex_store(store: Store, encoder: Encoder, progress: Callable[[int, int], None]) -> Reindexed | None:
    """Re-embed the store, calling `progress(done, total)`. Returns None if it has this encoder already."""
    if store.encoder() == encoder.spec and store.weights() in ("", encoder.fingerprint):
        cancel_reindex(store.database)
        _backfill(store, encoder, progress)
        return None
    encoder.encode(["test"])  # a misspelt name must fail before it replaces an unfinished move
    job = Reindex(store.database, encoder, partial(embed, encoder))
    done, left = 0, job.start()
    for user in store.users():
        for count in job.prepare(user):
            done += count
            progress(done, max(done, left))
    return Reindexed(done, job.finish())


def _backfill(store: Store, encoder: Encoder, progress: Callable[[int, int], None]) -> None:
    left = records_without_codes(store)
    for done in accumulate(backfill(store, encoder.spec, partial(embed, encoder))):
        progress(done, max(done, left))
