"""Reads a user's stored messages again, and brings the facts that were extracted from them up to date."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from inspect import iscoroutinefunction
from itertools import product

from jepa_memory.encoders import Embedding
from jepa_memory.errors import InputError, StoreError
from jepa_memory.extraction import Candidate, Extractor
from jepa_memory.extraction.judge import plain
from jepa_memory.records import CONDENSED, FORGOTTEN, Record
from jepa_memory.remember import screening
from jepa_memory.remember.drafts import Embeddings, draft_facts
from jepa_memory.remember.keeping import Keeper
from jepa_memory.remember.reconcile import Draft
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored, Version, open_store
from jepa_memory.store.digests import text_digest, timed_digest
from jepa_memory.store.rows import to_spans
from jepa_memory.text.redaction import ERASED
from jepa_memory.workspace.cache import Cache
from jepa_memory.workspace.checkpoints import Checkpoints
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Users


@dataclass(frozen=True, kw_only=True)
class Reread:
    """What reading the messages again changes. Facts that were added or edited by hand are never touched."""

    added: list[Record]
    retired: list[Record]  # they stay in the history
    unchanged: int
    _version: Version = field(repr=False)
    _writes: list[Stored] = field(repr=False)


def reread(users: Users, extractor: Extractor, user: str, confirm: Callable[[Reread], bool] | None) -> Reread:
    # A coroutine that is never awaited would count as a yes.
    if confirm is not None and (not callable(confirm) or iscoroutinefunction(confirm)):
        raise InputError("confirm is not a plain function. To accept any changes, give `lambda changes: True`.")
    changes = plan(users, extractor, user)
    if confirm and confirm(changes):
        apply(users, user, changes)
    return changes


def plan(users: Users, extractor: Extractor, user: str) -> Reread:
    """Replay the user's history in a scratch store, and compare the facts. Nothing is written."""
    with users.read(user) as state:
        version, messages = state.version, list(state.index.records("message"))
        facts = [state.stored(fact) for fact in state.index.records("fact") if fact.role != CONDENSED]
        by_hand = [
            _as_draft(state, extractor, fact, users.now()) for fact in facts if not fact.spans and not fact.record.until
        ]
        settled = [fact for fact in facts if fact.spans and _settled_by_hand(state, fact)]
    questions = screening.questions(messages, screening.messages_before(None, messages))
    read = draft_facts(users, extractor, user, messages, questions, Embeddings()).facts
    current_keys = {_key(fact) for fact in facts if not fact.record.until}
    with users.store.reading(user) as tables:
        # The words of an erased fact may still be those of a current one, such as another speaker's.
        read = [
            draft
            for draft in read
            if _key(draft.stored) in current_keys or not tables.tombstone(text_digest(user, draft.stored.record))
        ]
    read = [draft for draft in read if ERASED not in draft.found.text and not _overlapping(draft.stored, settled)]
    replayed = _replayed(users, extractor, user, sorted(by_hand + read, key=lambda draft: draft.at))

    extracted = [fact for fact in facts if fact.spans and not fact.record.until and fact not in settled]
    wanted = {_key(fact): fact for fact in replayed if fact.spans and not fact.record.until}
    added = [fact for key, fact in wanted.items() if key not in current_keys]
    stale = [fact for fact in extracted if _key(fact) not in wanted]
    # An allergy that is merely not found again stays. The user can erase it if it is wrong.
    stale = [fact for fact in stale if not fact.record.pinned or _is_reworded(fact, replayed)]
    outdated = [fact for fact in replayed if fact.record.until]
    kept = [fact._replace(attributes=wanted[_key(fact)].attributes) for fact in extracted if _key(fact) in wanted]
    return Reread(
        added=[fact.record for fact in added],
        retired=[fact.record for fact in stale],
        unchanged=len(extracted) - len(stale),
        _version=version,
        _writes=[
            *added,
            *kept,
            *(draft.stored for draft in by_hand),
            *(_retirement(fact, added + kept, outdated) for fact in stale),
        ],
    )


def apply(users: Users, user: str, changes: Reread) -> None:
    new = dict(zip((fact.id for fact in changes.added), embed(users.encoder, changes.added), strict=True))
    retired, now = {fact.id for fact in changes.retired}, users.now()
    with users.edit(user) as edit:
        if edit.state.version != changes._version:
            raise StoreError("The memories changed while they were being read, so nothing was done. Run it again.")
        for fact in changes._writes:
            if fact.record.id in new:
                edit.add_fact(fact, new[fact.record.id], timed_digest(user, fact.record))
            elif fact.record.id in retired:
                edit.tables.update(fact._replace(record=edit.retire(fact.record, now)))
            else:
                edit.tables.update(fact)
        edit.tables.renew()  # links were dropped, so every copy must start again


def _key(fact: Stored) -> tuple[str, str | None, str]:
    return fact.record.scope, fact.record.speaker, plain(fact.record.text)


def _as_draft(state: UserState, extractor: Extractor, fact: Stored, now: datetime) -> Draft:
    attributes = fact.attributes or extractor.attributes(fact.record)
    found = Candidate(text=fact.record.text, kind=attributes.kind)
    embedding = Embedding(state.index.vector(fact.record.id)[None])
    return Draft(fact._replace(attributes=attributes), embedding, found, fact.record.at or now, now)


def _settled_by_hand(state: UserState, fact: Stored) -> bool:
    """Whether the user edited, pinned or forgot it, or added it before any message said it."""
    record = fact.record
    edited = fact.successor is not None and record.id in state[fact.successor].sources
    pinned = record.pinned and "allergy" not in record.tags
    later = fact.attributes is None and all(state[id].at != record.at for id in fact.spans or ())  # in format 1
    return edited or pinned or FORGOTTEN in record.tags or later or state.by_hand(record.id)


def _is_reworded(allergy: Stored, replayed: Sequence[Stored]) -> bool:
    """Whether the replay found a pinned fact in the same words."""
    return any(other.record.pinned for other in _overlapping(allergy, replayed))


def _overlapping(fact: Stored, others: Sequence[Stored]) -> list[Stored]:
    """Return those of `others` that were extracted from some of the same words as `fact`."""
    found = []
    for id, offsets in (fact.spans or {}).items():
        for other in others:
            if other.spans and id in other.spans:
                pairs = product(to_spans(offsets), to_spans(other.spans[id]))
                found += [other for (start, end), (first, last) in pairs if start < last and first < end]
    return found


def _replayed(users: Users, extractor: Extractor, user: str, drafts: Sequence[Draft]) -> list[Stored]:
    """Return the facts that the drafts leave in an empty scratch store."""
    with closing(open_store(":memory:")) as store:
        scratch = Users(store, Checkpoints(store, None, users.encoder), Cache(2**30), None, users.now)
        keeper = Keeper(scratch, extractor, user, [])
        with scratch.edit(user) as edit:
            for draft in drafts:
                keeper.take(edit, draft)
            facts = list(edit.tables.of_kind("fact"))
    return [fact._replace(record=replace(fact.record, sources=tuple(fact.spans or ()))) for fact in facts]


def _retirement(fact: Stored, current: Sequence[Stored], outdated: Sequence[Stored]) -> Stored:
    """Return a stale fact with its links for retiring.

    A misread fact loses its spans, or its message would be taken for outdated and kept from prompts.
    """
    rewordings = _overlapping(fact, current)
    spans = fact.spans if _overlapping(fact, outdated) and not rewordings else None
    return fact._replace(spans=spans, successor=rewordings[0].record.id if rewordings else None)
