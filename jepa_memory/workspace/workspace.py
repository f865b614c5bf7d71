"""The parts that every step of the pipeline works with, and the two ways to reach a user's records."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from jepa_memory import checks
from jepa_memory.encoders import Array, Encoder
from jepa_memory.encoders.reuse import ReusingEncoder
from jepa_memory.errors import InputError
from jepa_memory.extraction import ExtractionSettings, Extractor
from jepa_memory.llm import LLM
from jepa_memory.prompt import ContextPolicy
from jepa_memory.records import Record, in_utc
from jepa_memory.retrieval import Checkpoint
from jepa_memory.settings import cache_bytes, default_db
from jepa_memory.store import Store, Stored, Tables, open_store
from jepa_memory.workspace.background import Background, logger
from jepa_memory.workspace.cache import Cache
from jepa_memory.workspace.checkpoints import CheckpointChoice, Checkpoints, EncoderChoice
from jepa_memory.workspace.external import External, attempt, comparable
from jepa_memory.workspace.state import CONDENSED, View


@dataclass(frozen=True)
class Reading:
    view: View
    checkpoint: Checkpoint | None
    corrections: dict[str, bool]


@dataclass
class Edit:
    """One transaction. It writes only to the store, and the view follows by reading what was written."""

    store: Store
    tables: Tables
    encoder: Encoder
    warm: View | None
    notices: list[str] = field(default_factory=list)
    added: dict[str, tuple[Record, Array]] = field(default_factory=dict)  # facts, for the external tier
    removed: list[str] = field(default_factory=list)

    @property
    def view(self) -> View:
        """Up to date with this transaction's writes so far."""
        self.warm = _current(self.store, self.tables, self.encoder, self.warm)
        return self.warm

    def add_fact(self, stored: Stored, vectors: Array, digest: str | None = None) -> None:
        self.tables.insert([(stored, vectors, digest)])
        if stored.record.until is None and stored.record.role != CONDENSED:
            self.added[stored.record.id] = stored.record, vectors[0]

    def change(self, record: Record) -> Record:
        self.tables.update(self.view.stored(record))
        return record

    def retire(self, fact: Record, until: datetime, successor: str | None = None) -> Record:
        """A condensed fact that speaks for it retires too, which lists its other sources again."""
        view, retired = self.view, replace(fact, until=until)
        self.tables.update(view.stored(retired)._replace(successor=successor))
        for condensed in view.condensed.values():
            if fact.id in condensed.sources:
                self.tables.update(Stored(replace(condensed, until=until)))
        if self.added.pop(fact.id, None) is None:
            self.removed.append(fact.id)
        return retired

    def retire_expired(self, now: datetime) -> None:
        for plan in self.view.expired(now):
            self.retire(plan, plan.expires or now)


class Workspace:
    def __init__(
        self,
        db: str | os.PathLike[str] | None,
        *,
        checkpoint: CheckpointChoice,
        encoder: EncoderChoice,
        llm: LLM | None,
        clock: Callable[[], datetime] | None,
        extraction: ExtractionSettings | None,
        policy: ContextPolicy | None,
        log: bool,
        external: External | None,
    ) -> None:
        _require(isinstance(llm, LLM | None), "llm must be None, or jepa_memory.LLM(base_url=..., model=...).")
        _require(clock is None or callable(clock), "clock must be a function that returns a datetime.")
        _require(isinstance(extraction, ExtractionSettings | None), "extraction must be an ExtractionSettings.")
        _require(isinstance(policy, ContextPolicy | None), "policy must be a ContextPolicy.")
        _require(external is None or isinstance(external, External), "external needs search, add, delete, delete_user.")
        self.llm = llm
        self.policy = policy or ContextPolicy()
        self.log = checks.flag(log, "log")
        self.external = external
        self.background = Background()
        self.cache = Cache(cache_bytes())
        self._clock = clock
        self.store = open_store(default_db() if db is None else db)
        try:
            self.checkpoints = Checkpoints(self.store, checkpoint, encoder)
            self.encoder = ReusingEncoder(self.checkpoints.encoder)
            self.extractor = Extractor(self.encoder, extraction or ExtractionSettings(), llm)
        except BaseException:
            self.store.close()
            raise
        for notice in self.checkpoints.notices:
            logger.warning(notice)

    def now(self) -> datetime:
        moment = self._clock() if self._clock else datetime.now(UTC)
        _require(isinstance(moment, datetime), "clock must be a function that returns a datetime.")
        return in_utc(moment)

    @contextmanager
    def read(self, user: str, query: str | None = None) -> Iterator[Reading]:
        """The user's records as of now, for this thread alone. With a query, also what is needed to rank for it."""
        with self.cache.lock(checks.name(user, "user")):
            with self.store.reading(user) as tables:
                view = _current(self.store, tables, self.encoder, self.cache.take(user))
                self._keep(user, view)
                checkpoint = None if query is None else self.checkpoints.serving(tables)
                corrections = {} if query is None else tables.corrections(query)
            if view.expiring and view.expired(now := self.now()):
                with self.edit(user) as edit:
                    edit.retire_expired(now)
                    view = edit.view
            yield Reading(view, checkpoint, corrections)

    @contextmanager
    def edit(self, user: str) -> Iterator[Edit]:
        with self.cache.lock(checks.name(user, "user")):
            with self.store.writing(user) as tables:
                self.store.require(tables, self.encoder.spec)
                edit = Edit(self.store, tables, self.encoder, self.cache.take(user))
                yield edit
            if edit.warm:
                self._keep(user, edit.warm)
            # Still under the lock, so that an erasure cannot be overtaken by the fact that it erases.
            edit.notices += self._mirror(user, list(edit.added.values()), edit.removed)

    def close(self) -> None:
        try:
            self.background.wait()
        finally:
            self.store.close()
            self.cache.clear()

    def _keep(self, user: str, view: View) -> None:
        if view.state.revision:
            self.cache.put(user, view)

    def _mirror(self, user: str, added: Sequence[tuple[Record, Array]], removed: Sequence[str]) -> list[str]:
        notices = []
        if removed:
            consequence = f"it may still hold {', '.join(removed[:5])}{' and others' * (len(removed) > 5)}"
            notices += attempt(self.external, consequence, lambda tier: tier.delete(removed, user=user))
        if added and self.external is not None:
            facts = [fact for fact, _ in added]
            vectors = comparable(self.external, self.encoder.spec, np.stack([vector for _, vector in added]))
            consequence = "new facts were stored here only"
            notices += attempt(self.external, consequence, lambda tier: tier.add(facts, vectors, user=user))
        return notices


def _current(store: Store, tables: Tables, encoder: Encoder, view: View | None) -> View:
    if (state := tables.state()) is None:
        return View()
    # A revision that went back means that the file was restored from a backup.
    if view is None or view.state.epoch != state.epoch or view.state.revision > state.revision:
        store.require(tables, encoder.spec)
        view = (View if view is None else type(view))(state.epoch)
    if view.state != state:
        view.catch_up(tables, state)
    return view


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise InputError(problem)
