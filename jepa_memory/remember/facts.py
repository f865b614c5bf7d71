"""Keeping facts true: a repeat reinforces, a change supersedes, and the rest is new."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from jepa_memory import checks
from jepa_memory.encoders import Array
from jepa_memory.errors import InputError
from jepa_memory.extraction import Claims, Extractor, expiry, relate
from jepa_memory.messages import without_recall
from jepa_memory.records import CONDENSED, Record, faded, new_id
from jepa_memory.remember import compression
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored, Tables
from jepa_memory.store.digests import timed_digest
from jepa_memory.text.redaction import ERASED
from jepa_memory.text.secrets import mask
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Edit, Users
from jepa_memory.workspace.workspace import Workspace

_NEIGHBOURS = 50
_GAIN = 0.2  # the share of the way to 1 that importance rises by when a fact is confirmed


@dataclass
class Changes:
    """Ids, in the order in which things happened."""

    new: list[str] = field(default_factory=list)
    reinforced: list[str] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    claims: Claims = field(default_factory=Claims, repr=False)  # what has been read on the way


def confirmed(fact: Record, at: datetime) -> Record:
    importance = faded(fact, at)
    last = max(moment for moment in (at, fact.confirmed, fact.at) if moment)
    return replace(fact, importance=importance + _GAIN * (1 - importance), confirmed=last)


@dataclass(frozen=True)
class Decision:
    """What a new fact does to the stored ones."""

    repeats: Record | None = None
    retires: tuple[Record, ...] = ()
    successor: tuple[datetime, str] | None = None  # the time and id of a later statement that already replaces it


def reconcile(state: UserState, tables: Tables, fact: Record, vector: Array, at: datetime, claims: Claims) -> Decision:
    """Decide where a fact stated at this time stands among the others. It writes nothing."""
    neighbours = [
        (other, score)
        for other, score in state.index.nearest(vector, "fact", _NEIGHBOURS)
        if other.role != CONDENSED and (other.speaker == fact.speaker or None in (other.speaker, fact.speaker))
    ]
    relation = relate(fact.text, neighbours, claims)
    known = next((other for other, _ in neighbours if other.text == fact.text), relation.repeats)
    # An old conversation, imported late, adds to the history and leaves the present alone.
    retired = [
        old
        for old in _versions_since(state, [other for other, _ in neighbours], at)
        if relate(fact.text, [(old, float(state.index.vector(old.id) @ vector))], claims).supersedes
    ]
    rivals = (*relation.supersedes, *retired)
    later = [(said, other.id) for other in rivals for said in _times_stated(state, tables, other) if said > at]
    if known and not later:
        return Decision(repeats=known)
    standing = {id for _, id in later}
    retires = tuple(other for other in rivals if other.id not in standing)
    return Decision(retires=retires, successor=min(later, default=None))


def keep_fact(edit: Edit, draft: Stored, vectors: Array, changes: Changes, at: datetime) -> str:
    """Write what `reconcile` decides. Returns the id of the fact that now says it."""
    fact = draft.record
    decision = reconcile(edit.state, edit.tables, fact, vectors[0], at, changes.claims)
    if decision.repeats:
        _reinforce(edit, decision.repeats, draft, at)
        changes.reinforced.append(decision.repeats.id)
        return decision.repeats.id
    if decision.successor:
        until, successor = decision.successor
        draft = draft._replace(record=replace(fact, until=until), successor=successor)
    for other in decision.retires:
        edit.retire(other, at, fact.id)
        if other.until is None:  # or its period has only been shortened
            changes.superseded.append(other.id)
    edit.add_fact(draft, vectors, timed_digest(edit.tables.owner, fact))
    changes.new.append(fact.id)
    return fact.id


def _versions_since(state: UserState, facts: Sequence[Record], at: datetime) -> list[Record]:
    """The retired facts that held between that time and one of these."""
    newer = {fact.id for fact in facts if fact.at and fact.at > at}
    if not newer:
        return []
    versions = (state.index.get(id) for id in state.successors if state.latest(id) in newer)
    return [old for old in versions if old and old.until and old.until > at]


def _times_stated(state: UserState, tables: Tables, fact: Record) -> list[datetime]:
    sources = (tables.record(id) for id in state.spans.get(fact.id, ()))
    return [record.at for record in (fact, *(source.record for source in sources if source)) if record.at]


def _reinforce(edit: Edit, known: Record, draft: Stored, at: datetime) -> None:
    fact = draft.record
    raised = confirmed(known, at)
    merged = replace(
        raised,
        importance=max(raised.importance, fact.importance),
        pinned=known.pinned or fact.pinned,
        tags=tuple(dict.fromkeys(known.tags + fact.tags)),
        sources=tuple(dict.fromkeys(known.sources + fact.sources)),
        expires=known.expires and max(known.expires, fact.expires or known.expires),
    )
    edit.tables.update(Stored(merged, {**edit.state.spans.get(known.id, {}), **(draft.spans or {})}))


@dataclass(frozen=True)
class Given:
    """A fact as given, once checked. Its `at` is None where it came without a time."""

    draft: Record
    overrides: dict[str, Any]  # of its description: category, tags, importance and so on
    digest: str | None = None  # a further digest by which it is known from now on

    @classmethod
    def of(cls, text: str, at: checks.Moment | None, **given: Any) -> "Given":
        moment = None if at is None else checks.moment(at, "at")
        return cls(Record(id=new_id(), text=_statement(text), at=moment), _overrides(given))


def add(workspace: Workspace, texts: Iterable[str], user: str, at: checks.Moment | None, **given: Any) -> list[Record]:
    checks.name(user, "user")
    overrides, moment = _overrides(given), None if at is None else checks.moment(at, "at")
    drafts = [Record(id=new_id(), text=_statement(text), at=moment) for text in checks.items(texts, "texts")]
    records, changes = keep_facts(
        workspace.users, workspace.extractor, [Given(draft, overrides) for draft in drafts], user
    )
    if changes.new:
        compression.schedule(workspace, user)
    return records


def keep_facts(users: Users, extractor: Extractor, given: Sequence[Given], user: str) -> tuple[list[Record], Changes]:
    """In one transaction. Returns the record that stands for each."""
    changes, now = Changes(), users.now()
    if not (drafts := [replace(each.draft, at=each.draft.at or now) for each in given]):
        return [], changes
    vectors = embed(users.encoder, drafts)
    described = extractor.describe([draft.text for draft in drafts], np.stack([each[0] for each in vectors]))
    results = []
    with users.edit(user) as edit:
        edit.expire(now)
        for each, draft, own, about in zip(given, drafts, vectors, described, strict=True):
            fact = replace(draft, category=about.category, importance=about.importance, pinned=about.pinned)
            fact = replace(fact, expires=None if about.pinned else expiry(draft.text, draft.at or now))
            fact, at, overrides = replace(fact, **each.overrides), each.draft.at, each.overrides
            known = (each.digest and edit.tables.tombstone(each.digest)) or (at and _imported_before(edit, fact))
            results.append(id := known or keep_fact(edit, Stored(fact), own, changes, at or now))
            if each.digest:
                edit.tables.add_tombstones([(each.digest, id)])
            if id not in (known, fact.id):
                if at is not None:  # a repeat has no row to be known by
                    edit.tables.add_tombstones([(timed_digest(user, fact), id)])
                if corrected := {k: overrides[k] for k in overrides.keys() & {"category", "importance", "pinned"}}:
                    edit.change(replace(edit.state[id], **corrected))
        state = edit.state
        records = [state.index.get(id) or replace(d, id=id, text=ERASED) for id, d in zip(results, drafts, strict=True)]
    return records, changes


def _imported_before(edit: Edit, fact: Record) -> str | None:
    """The id of the fact with this text and time, even if it has since been retired or erased."""
    digest = timed_digest(edit.tables.owner, fact)
    return next(iter(edit.tables.with_digest(digest)), None) or edit.tables.tombstone(digest)


def update(users: Users, id: str, user: str, text: str | None, **given: Any) -> Record:
    """A new text makes a new fact and retires the old one; anything else changes in place."""
    overrides, now = _overrides(given), users.now()
    wording = None if text is None else _statement(text)
    with users.read(user) as state:
        speaker = state[checks.name(id, "id")].speaker
    vectors = None if wording is None else embed(users.encoder, [Record(id=id, text=wording, speaker=speaker)])[0]
    with users.edit(user) as edit:
        old = edit.state[id]
        if old.kind != "fact" or old.until is not None:
            raise InputError(f"{id} is not a current fact, so it cannot be updated. Add a new fact, or forget this.")
        new = replace(old, **overrides)
        if "importance" in overrides:
            new = replace(new, confirmed=now)  # or it would count as having faded since the fact was stated
        if wording is None or vectors is None or wording == old.text:
            return edit.change(new)
        new = replace(new, id=new_id(), text=wording, at=now, role=None, sources=(old.id,), confirmed=None)
        if old.role == CONDENSED:  # the facts that it stood for would contradict the correction
            for source in old.sources:
                edit.retire(edit.state[source], now, new.id)
        edit.retire(old, now, new.id)
        edit.add_fact(Stored(new), vectors, timed_digest(user, new))
        return new


def _statement(text: object) -> str:
    if not (own := without_recall(checks.statement(text, "text"))):
        raise InputError("text is recalled context, which is already stored. Give a new fact.")
    return mask(own)


def _overrides(given: dict[str, Any]) -> dict[str, Any]:
    check: dict[str, Any] = {
        "category": lambda value: checks.name(value, "category"),
        "session": lambda value: checks.name(value, "session"),
        "pinned": lambda value: checks.flag(value, "pinned"),
        "expires": lambda value: checks.moment(value, "expires"),
        "tags": checks.tags,
        "importance": checks.importance,
    }
    return {key: check[key](value) for key, value in given.items() if value is not None}
