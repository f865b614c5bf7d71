"""Keeps an external tier in step with the store, also when it is down or another process erases without it."""

import random
from collections.abc import Sequence

from jepa_memory.encoders import Array, EncoderSpec
from jepa_memory.records import Hit, Record
from jepa_memory.store import Store, deletions
from jepa_memory.store.digests import id_digest
from jepa_memory.workspace.external import External, NotAttachedError, attempt

_STALE_NOTICE = "it still holds erased or retired facts"


class Mirror:
    """Wraps the external tier, if one is attached. A deletion is queued in the store until the tier has taken it."""

    def __init__(self, store: Store, tier: External | None, spec: EncoderSpec) -> None:
        self.encoder = getattr(tier, "encoder", spec)
        self._store = store
        self._searched = tier
        self._written = tier if getattr(tier, "mirrors", True) else None
        if self._written is not None:
            deletions.mark_mirrored(store)
        attempt(self._written, _STALE_NOTICE, self._catch_up)

    def __bool__(self) -> bool:
        """Whether there is a tier to search."""
        return self._searched is not None

    def search(self, query: str, vector: Array | None, *, user: str, k: int) -> list[Hit]:
        attempt(self._written, _STALE_NOTICE, lambda tier: self._catch_up(tier, user))
        hits = [] if self._searched is None else self._searched.search(query, vector, user=user, k=k)
        attempt(self._written, _STALE_NOTICE, self._catch_up)
        return hits

    def add(self, records: Sequence[Record], vectors: Array | None, *, user: str) -> None:
        if self._written is not None:
            self._catch_up(self._written, user)  # first, or an earlier erasure of this user would take these too
            self._written.add(records, vectors, user=user)
            attempt(self._written, _STALE_NOTICE, self._catch_up)

    def delete(self, ids: Sequence[str], *, user: str) -> None:
        if self._written is not None:
            deletions.queue(self._store, user, ids)
            self._catch_up(self._written, user)
        elif deletions.is_mirrored(self._store):
            deletions.queue(self._store, user, ids)
            with self._store.reading(user) as tables:
                erased = any(tables.tombstone(id_digest(id)) for id in ids)
            if erased:  # a fact that merely retires is worth no notice
                raise NotAttachedError

    def delete_user(self, user: str) -> None:
        if self._written is not None:
            deletions.queue(self._store, user, [None])
            self._send(self._written, user)  # the erasure goes on to clear the file
        elif deletions.is_mirrored(self._store):
            deletions.queue(self._store, user, [None])
            raise NotAttachedError

    def _catch_up(self, tier: External, user: str | None = None) -> None:
        """Send one user's deletions, or everyone's."""
        users = [user] if user else list({each.user for each in deletions.queued(self._store)})
        random.shuffle(users)  # so that one whom the tier keeps refusing does not hold the rest up for good
        whole = [self._send(tier, each) for each in users]
        if any(whole):
            self._store.database.scrub()  # of the erased users' names

    def _send(self, tier: External, user: str) -> bool:
        """Send a user's deletions. Returns whether the whole user was among them."""
        waiting = deletions.queued(self._store, user)
        if not waiting:
            return False
        ids = [each.id for each in waiting if each.id is not None]
        whole = len(ids) < len(waiting)
        if whole:
            tier.delete_user(user)
        else:
            tier.delete(ids, user=user)
        deletions.dequeue(self._store, waiting)
        return whole
