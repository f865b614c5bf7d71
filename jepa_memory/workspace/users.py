"""The two ways to reach a user's records: `read`, which changes nothing, and `edit`, which is one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from jepa_memory import checks
from jepa_memory.encoders import Array, Embedding, Encoder
from jepa_memory.records import CONDENSED, Record
from jepa_memory.retrieval import Checkpoint
from jepa_memory.store import Store, Stored, Tables
from jepa_memory.workspace.cache import Cache
from jepa_memory.workspace.checkpoints import Checkpoints
from jepa_memory.workspace.external import External, mirror
from jepa_memory.workspace.state import UserState


@dataclass(frozen=True)
class Reading:
    """What is needed to rank for one query."""

    state: UserState
    checkpoint: Checkpoint | None
    corrections: dict[str, bool]  # what the user said of each record for this very query


@dataclass
class Edit:
    """One transaction. It writes only to the store, and the state follows by reading what was written."""

    tables: Tables
    refresh: Callable[[UserState | None], UserState]
    cached: UserState | None
    notices: list[str] = field(default_factory=list)
    added: dict[str, tuple[Record, Array]] = field(default_factory=dict)  # facts, for the external tier
    removed: list[str] = field(default_factory=list)

    @property
    def state(self) -> UserState:
        """The user's state, with this transaction's writes so far."""
        self.cached = self.refresh(self.cached)
        return self.cached

    def add_fact(self, stored: Stored, embedding: Embedding, digest: str | None = None) -> None:
        self.tables.insert([(stored, embedding, digest)])
        if stored.record.until is None and stored.record.role != CONDENSED:
            self.added[stored.record.id] = stored.record, embedding.vector

    def change(self, record: Record) -> Record:
        self.tables.update(self.state.stored(record))
        return record

    def retire(self, fact: Record, until: datetime, successor: str | None = None) -> Record:
        """Retire a fact, and any condensed fact that covers it, whose other sources are then listed again."""
        state = self.state
        retired = replace(fact, until=until)
        self.tables.update(state.stored(retired)._replace(successor=successor))
        for condensed in state.condensed.values():
            if fact.id in condensed.sources:
                self.tables.update(Stored(replace(condensed, until=until)))
        if self.added.pop(fact.id, None) is None:
            self.removed.append(fact.id)
        return retired

    def expire(self, now: datetime) -> None:
        """Treat the plans that have passed as retired, and queue their removal from the external tier."""
        state = self.state
        state.expire(now)
        self.removed += sorted(state.expired - state.withdrawn)
        state.withdrawn = set(state.expired)


@dataclass(frozen=True)
class Users:
    """Every user's records, kept in step with the store."""

    store: Store
    checkpoints: Checkpoints
    cache: Cache
    external: External | None
    now: Callable[[], datetime]
    facts_only: bool = False

    @property
    def encoder(self) -> Encoder:
        return self.checkpoints.encoder

    def for_import(self) -> "Users":
        """Return a copy that caches only facts, since a whole state would hold every imported message."""
        return replace(self, cache=self.cache.sibling(), facts_only=True)

    @contextmanager
    def read(self, user: str) -> Iterator[UserState]:
        """Yield the user's current state, holding their lock."""
        with self.cache.lock(checks.name(user, "user")):
            with self.store.reading(user) as tables:
                state = self._load(tables)
            yield state

    @contextmanager
    def read_for(self, user: str, query: str) -> Iterator[Reading]:
        """`read`, with what is needed to rank for a query."""
        with self.cache.lock(checks.name(user, "user")):
            with self.store.reading(user) as tables:
                reading = Reading(self._load(tables), self.checkpoints.serving(tables), tables.corrections(query))
            yield reading

    @contextmanager
    def edit(self, user: str) -> Iterator[Edit]:
        """Yield a write transaction, and mirror its changes to the external tier once it has committed."""
        with self.cache.lock(checks.name(user, "user")):
            with self.store.writing(user) as tables:
                self.store.require(tables, self.encoder.spec)
                edit = Edit(tables, partial(self._refresh, tables), self.cache.take(user))
                yield edit
            if edit.cached:
                self.cache.put(user, edit.cached)
            # Still under the lock, so that an erasure cannot be overtaken by the fact that it erases.
            edit.notices += mirror(self.external, self.encoder.spec, user, list(edit.added.values()), edit.removed)

    def _load(self, tables: Tables) -> UserState:
        state = self._refresh(tables, self.cache.take(tables.owner))
        if state.plans:
            state.expire(self.now())
        self.cache.put(tables.owner, state)
        return state

    def _refresh(self, tables: Tables, state: UserState | None) -> UserState:
        version = tables.version()
        if version is None:
            return UserState(self.encoder)
        # A revision that went back means that the file was restored from a backup.
        if state is None or state.version.epoch != version.epoch or state.version.revision > version.revision:
            self.store.require(tables, self.encoder.spec)
            state = UserState(self.encoder, version.epoch, facts_only=self.facts_only)
        if state.version != version:
            state.catch_up(tables, version)
        return state
