"""What every vector database needs to serve as the external tier: ownership, mirroring and a time limit."""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jepa_memory import checks
from jepa_memory.encoders import Array, EncoderSpec, load_encoder, unit
from jepa_memory.errors import InputError, StoreError
from jepa_memory.interfaces.adapters import require_memory
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.records import CONDENSED, Hit, Metadata, Record
from jepa_memory.store import deletions
from jepa_memory.store.digests import digest
from jepa_memory.workspace.external import MIRRORED
from jepa_memory.workspace.mirror import Mirror

# Mirrored facts have a key of their own, so that they neither crowd out the other documents nor take them along
# when a user is erased.
OWNER, RECORD = "jepa_memory_user", "jepa_memory_id"
BATCH = 100
_RESERVED = ("$", "#", "chroma:")  # databases refuse keys that start so
_SAME_ENCODER = 0.9  # cosine; leaves room for quantised weights, and unrelated models come nowhere near

T = TypeVar("T")


class Document(NamedTuple):
    id: str | None
    text: str
    metadata: Mapping[str, Any]


class VectorDatabase(ABC):
    def __init__(
        self, *, encoder: str | EncoderSpec | None, user_key: str | None, mirror: bool, timeout: float
    ) -> None:
        if not isinstance(encoder, EncoderSpec | None):
            encoder = EncoderSpec.named(checks.name(encoder, "encoder"))
        self.encoder = encoder
        self._user_key = checks.optional_name(user_key, "user_key")
        self.mirrors = checks.flag(mirror, "mirror")
        self._timeout = checks.number(timeout, "timeout")
        self._late: list[threading.Thread] = []
        self._verified = False
        if not 0 < self._timeout <= 86400:
            raise InputError("timeout must be a positive number of seconds, at most a day.")
        if mirror and user_key is None:
            raise InputError("Private facts cannot be mirrored to an index that all users share. Set user_key.")

    def search(self, query: str, vector: Array | None, *, user: str, k: int) -> list[Hit]:
        """Up to k documents and k mirrored facts. Databases score in their own ways, so the score is 1 / rank."""
        if vector is not None:
            self._verify()
        hits = []
        for key in dict.fromkeys([self._user_key, OWNER] if self.mirrors else [self._user_key]):
            found = self._call(self._search, query, vector, key, user, k)
            # Checked again here, as a database may ignore a filter that it does not understand.
            own = [each for each in found if each.metadata.get(OWNER, user) == user and each.text]
            own = [each for each in own if key is None or each.metadata.get(key) == user]
            for rank, each in enumerate(own, 1):
                id = str(each.metadata.get(RECORD) or each.id or digest(each.text))
                signals = {MIRRORED: 1.0} if RECORD in each.metadata else {}
                hits.append(Hit(id=id, text=each.text, score=1 / rank, signals=signals, metadata=_flat(each)))
        return sorted(hits, key=lambda hit: -hit.score)

    def add(self, records: Sequence[Record], vectors: Array | None, *, user: str) -> None:
        if not self.mirrors:
            return
        self._verify()
        for part in _batches(records):
            documents = [self._mirrored(record, user) for record in records[part]]
            self._call(self._add, documents, None if vectors is None else vectors[part])

    def delete(self, ids: Sequence[str], *, user: str) -> None:
        if not self.mirrors:
            return
        for part in _batches(ids):
            self._call(self._delete, [mirror_id(user, id) for id in ids[part]])

    def delete_user(self, user: str) -> None:
        if self.mirrors:
            self._call(self._delete_user, user)

    def copy(self, memory: Memory, *, user: str) -> int:
        """Mirror the facts that were stored before the tier was attached, or while it was down. Returns how many."""
        if not self.mirrors:
            raise InputError("This tier only reads. Open it with mirror=True.")
        workspace = workspace_of(require_memory(memory))
        mirror = Mirror(workspace.store, self, workspace.encoder.spec)
        facts = [fact for fact in memory.list(user=user, retired=True) if fact.role != CONDENSED]
        self.delete([fact.id for fact in facts if fact.until], user=user)
        current = [fact for fact in facts if not fact.until]
        mirror.add(current, None, user=user)
        return len(current)

    def _mirrored(self, fact: Record, user: str) -> Document:
        """Make a fact's document, with its metadata except reserved keys and the key of users' own documents."""
        keys = [key for key in fact.metadata if key != self._user_key and not key.startswith(_RESERVED)]
        metadata = {key: fact.metadata[key] for key in keys} | {OWNER: user, RECORD: fact.id}
        return Document(mirror_id(user, fact.id), fact.document, metadata)

    def _verify(self) -> None:
        """Checks that the vectors are from the named encoder. Another of equal width would rank at random."""
        if self._verified or self.encoder is None:
            return
        sample = self._call(self._sample)
        if sample is None:
            return
        text, vector = sample
        theirs = unit(np.asarray(vector, np.float32))
        ours = load_encoder(self.encoder).documents([text])[0]
        if ours.shape != theirs.shape or ours @ theirs < _SAME_ENCODER:
            raise InputError(f"its vectors are not from {self.encoder}: name their model in encoder=, or pass None")
        self._verified = True

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls the database with a timeout. No call starts beside a late one, which it could overtake."""
        if any(thread.is_alive() for thread in self._late):
            raise StoreError("it has still not answered an earlier call")
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=run, daemon=True)  # an executor's threads would keep the process from ending
        thread.start()
        thread.join(self._timeout)
        if not outcome.done():
            self._late.append(thread)
            raise StoreError(f"no answer in {self._timeout:g} s")
        return outcome.result()

    @abstractmethod
    def _search(self, query: str, vector: Array | None, key: str | None, user: str, k: int) -> list[Document]:
        """Best first, among the documents whose metadata has `user` under `key`, or among all."""

    @abstractmethod
    def _sample(self) -> tuple[str, Any] | None:
        """A text with the database's vector for it."""

    @abstractmethod
    def _add(self, documents: list[Document], vectors: Array | None) -> None: ...

    @abstractmethod
    def _delete(self, ids: list[str]) -> None: ...

    @abstractmethod
    def _delete_user(self, user: str) -> None: ...


def drop_mirror(memory: Memory) -> None:
    """Tell a store that its mirror is gone for good, so that no deletion waits for it any more."""
    store = workspace_of(require_memory(memory)).store
    deletions.unmark_mirrored(store)
    store.database.scrub()


def mirror_id(user: str, id: str) -> str:
    """Makes a UUID, as some databases require. With the user in it, nobody can replace or delete another's."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, digest(user, id)))


def _flat(document: Document) -> Metadata:
    """The entries that `where` can match."""
    entries = ((str(key), value) for key, value in document.metadata.items() if key not in (OWNER, RECORD))
    return Metadata((key, value) for key, value in entries if isinstance(value, str | int | float))


def _batches(items: Sequence[object]) -> Iterator[slice]:
    return (slice(start, start + BATCH) for start in range(0, len(items), BATCH))
