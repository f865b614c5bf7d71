"""Which encoder and checkpoint serve a user, and the promoted checkpoints in the store."""

import os
import threading
from datetime import datetime
from pathlib import Path

from cachetools import LRUCache

from jepa_memory import checks
from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.errors import CheckpointError, InputError, StoreError
from jepa_memory.files import bundled
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.checkpoint import DESCRIPTION, SHIPPED
from jepa_memory.store import EVERYONE, Store, Tables

CheckpointChoice = str | os.PathLike[str] | Checkpoint | None
EncoderChoice = str | EncoderSpec | Encoder | None

_CACHE_SIZE = 32  # promoted checkpoints kept ready


class Checkpoints:
    """Chooses the encoder, and the checkpoint for each user.

    In `promote`, `rollback` and `active`, the user None means everyone.
    """

    def __init__(self, store: Store, checkpoint: CheckpointChoice, encoder: EncoderChoice) -> None:
        self._store = store
        self.follows = isinstance(checkpoint, str) and checkpoint == "default"
        self._parsed: LRUCache[str, Checkpoint] = LRUCache(_CACHE_SIZE)
        self._guard = threading.Lock()
        stored_spec = store.encoder()
        self.base = None if self.follows else _named(checkpoint)
        self.notices: tuple[str, ...] = ()
        spec = _spec(encoder) or stored_spec or (self.base.encoder if self.base else EncoderSpec())
        if self.follows:
            self.base = shipped(spec)
        if self.follows and not self.base:
            self.notices = (f"There is no default checkpoint for {spec}, so no predictor ranks until one is trained.",)
        if stored_spec:
            with store.reading(EVERYONE) as tables:
                store.require(tables, spec)
        if self.base:
            self.base.require(spec)
        self.encoder = encoder if isinstance(encoder, Encoder) else load_encoder(spec)
        if stored_spec is None and spec != EncoderSpec():
            self.encoder.encode(["test"])  # a misspelt name must not be tied to the store
        if stored_spec is None or self.encoder.fingerprint not in ("", store.weights()):
            store.adopt(spec, self.encoder.fingerprint)

    def serving(self, tables: Tables) -> Checkpoint | None:
        if not self.follows or (id := tables.active_checkpoint()) is None:
            return self.base
        with self._guard:
            if id not in self._parsed:
                checkpoint = Checkpoint.from_bytes(tables.checkpoint(id))
                checkpoint.require(self.encoder.spec)
                self._parsed[id] = checkpoint
            return self._parsed[id]

    def active(self, user: str | None) -> Checkpoint | None:
        with self._store.reading(_owner(user)) as tables:
            return self.serving(tables)

    def promote(self, checkpoint: Checkpoint, user: str | None, at: datetime, epoch: str | None = None) -> str:
        """Store a checkpoint, which every process that follows promotions uses from its next search. Returns its id.

        `epoch` is the user's when training began: what was erased since must not come back in the weights.
        """
        checkpoint.require(self.encoder.spec)
        data = checkpoint.to_bytes()
        with self._store.writing(_owner(user)) as tables:
            if epoch is not None and ((version := tables.version()) is None or version.epoch != epoch):
                raise StoreError("Memories were erased while learning, so nothing was promoted. Learn again.")
            self._store.require(tables, checkpoint.encoder)  # it may have been reindexed during training
            return tables.promote(data, at)

    def rollback(self, user: str | None) -> bool:
        """Undo the latest promotion, if there is one."""
        with self._store.writing(_owner(user)) as tables:
            return tables.roll_back()

    def clear(self) -> None:
        with self._guard:
            self._parsed.clear()


def _owner(user: str | None) -> str:
    return EVERYONE if user is None else checks.name(user, "user")


def shipped(encoder: EncoderSpec) -> Checkpoint | None:
    """The shipped checkpoint for this encoder, if there is one."""
    if encoder not in SHIPPED:
        return None
    folder = bundled("checkpoints") / SHIPPED[encoder]
    if not (folder / DESCRIPTION).is_file():
        raise CheckpointError(
            f"The shipped checkpoint is missing from {folder}. Install jepa-memory again, or choose no checkpoint."
        )
    return Checkpoint.load(folder)


def _named(checkpoint: CheckpointChoice) -> Checkpoint | None:
    if checkpoint is None or isinstance(checkpoint, Checkpoint):
        return checkpoint
    if not isinstance(checkpoint, str | os.PathLike):
        raise InputError('checkpoint must be "default", the path of a checkpoint folder, or None.')
    return Checkpoint.load(checkpoint if isinstance(checkpoint, str) else Path(checkpoint))


def _spec(encoder: EncoderChoice) -> EncoderSpec | None:
    if encoder is None or isinstance(encoder, EncoderSpec):
        return encoder
    return encoder.spec if isinstance(encoder, Encoder) else EncoderSpec.named(checks.name(encoder, "encoder"))
