"""Adding and editing the facts that the caller gives directly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.extraction import Candidate, Extractor
from jepa_memory.extraction.kinds import INSTRUCTION
from jepa_memory.messages import read_metadata, without_recall
from jepa_memory.records import CONDENSED, Attributes, Record, new_id
from jepa_memory.remember import compression
from jepa_memory.remember.drafts import Embeddings, to_drafts
from jepa_memory.remember.keeping import Keeper
from jepa_memory.remember.reconcile import Draft
from jepa_memory.settings import MAX_TAGS
from jepa_memory.store import Stored
from jepa_memory.store.digests import timed_digest
from jepa_memory.text.redaction import ERASED
from jepa_memory.text.secrets import mask
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Edit, Users
from jepa_memory.workspace.workspace import Workspace

_DERIVED = ("category", "importance", "pinned", "expires")  # what a fact's text implies, unless the caller says


@dataclass(frozen=True)
class Given:
    """A fact from the caller, validated. Its draft's `at` is None where it came without a time."""

    draft: Record
    overrides: dict[str, Any]  # of its description: category, tags, importance and so on
    digest: str | None = None  # a further digest by which it is known from now on
    adopts: bool = True  # whether a known fact that it repeats becomes the caller's
    again: bool = False  # whether its file has already given this text and time

    @classmethod
    def of(cls, text: str, at: checks.Moment | None, **given: Any) -> "Given":
        moment = None if at is None else checks.moment(at, "at")
        metadata = read_metadata(given.pop("metadata", None))
        draft = Record(id=new_id(), text=_checked_text(text), at=moment, metadata=metadata)
        return cls(draft, _checked_overrides(given))


def add(
    workspace: Workspace,
    texts: Iterable[str],
    user: str,
    at: checks.Moment | None,
    *,
    adopts: bool = True,
    **given: Any,
) -> list[Record]:
    checks.name(user, "user")
    metadata = read_metadata(given.pop("metadata", None))
    overrides = _checked_overrides(given)
    moment = None if at is None else checks.moment(at, "at")
    statements = map(_checked_text, checks.items(texts, "texts"))
    drafts = [Record(id=new_id(), text=text, at=moment, metadata=metadata) for text in statements]
    facts = [Given(draft, overrides, adopts=adopts) for draft in drafts]
    records, new = keep_facts(workspace.users, workspace.extractor, facts, user)
    if new:
        compression.schedule(workspace, user)
    return records


def keep_facts(users: Users, extractor: Extractor, given: Sequence[Given], user: str) -> tuple[list[Record], int]:
    """Store facts in one transaction. Returns the record that stands for each, and how many are new."""
    if not given:
        return [], 0
    now = users.now()
    facts = [replace(each.draft, at=each.draft.at or now) for each in given]
    stated = [(Stored(fact), extractor.describe(fact.text, fact.at)) for fact in facts]
    described = to_drafts(users.encoder, extractor, stated, Embeddings(), now)
    drafts = list(map(_with_overrides, described, given))
    keeper = Keeper(users, extractor, user, drafts)
    with users.edit(user) as edit:
        edit.expire(now)
        ids = [_keep_given(edit, keeper, each, draft) for each, draft in zip(given, drafts, strict=True)]
        index = edit.state.index
        records = [index.get(id) or replace(fact, id=id, text=ERASED) for id, fact in zip(ids, facts, strict=True)]
    return records, len(keeper.new)


def _with_overrides(draft: Draft, given: Given) -> Draft:
    record = replace(draft.stored.record, **given.overrides)
    return replace(draft, stored=draft.stored._replace(record=record))


def _keep_given(edit: Edit, keeper: Keeper, given: Given, draft: Draft) -> str:
    """Store one fact unless it was imported before. Returns the id of the record that stands for it."""
    fact, timed = draft.stored.record, given.draft.at is not None
    known = given.digest and edit.tables.tombstone(given.digest)
    if timed and not known:
        known = _imported_before(edit, fact, given.again)
    id = known or keeper.keep(edit, draft)
    if given.digest:
        edit.tables.add_tombstones([(given.digest, id)])
    if id not in (known, fact.id):  # it repeats another fact
        if timed:  # a repeat gets no row, so a later import recognises it by this tombstone
            edit.tables.add_tombstones([(timed_digest(edit.tables.owner, fact), id)])
        if given.adopts:
            _adopt(edit, edit.state[id], draft, given.overrides)
    return id


def _adopt(edit: Edit, known: Record, repeat: Draft, overrides: dict[str, Any]) -> None:
    """Mark a known fact that the caller repeats as added by hand, and apply the caller's overrides to it."""
    state, session = edit.state, repeat.stored.record.session
    if session and (state.by_hand(known.id) or not known.sources):
        session = known.session  # that of its first adding
    corrected = replace(known, session=session, **{key: overrides[key] for key in _DERIVED if key in overrides})
    attributes = state.attributes.get(known.id) or Attributes(repeat.found.kind, repeat.found.fields)
    edit.tables.update(state.stored(corrected)._replace(attributes=attributes._replace(by_hand=True)))


def _imported_before(edit: Edit, fact: Record, again: bool) -> str | None:
    """Return the id of the fact with this text and time, even if it has since been retired or erased.

    What a file gives `again` is new if something of that same time has replaced it.
    """
    digest = timed_digest(edit.tables.owner, fact)
    ids = edit.tables.with_digest(digest)
    id = ids[-1] if ids else edit.tables.tombstone(digest)
    earlier = edit.state.index.get(id) if id and again else None
    return None if earlier and earlier.until == fact.at else id


def update(users: Users, extractor: Extractor, id: str, user: str, text: str | None, **given: Any) -> Record:
    """Edit a fact. A new text retires the old fact, and is reconciled as in `add`. Other fields change in place."""
    overrides, now = _checked_overrides(given), users.now()
    if "importance" in overrides:
        overrides["confirmed"] = now  # or it would count as having faded since the fact was stated
    wording = None if text is None else _checked_text(text)
    with users.read(user) as state:
        old = _current_fact(state, checks.name(id, "id"))
        kind = state.kind_of(id)
    if wording is None or wording == old.text:
        with users.edit(user) as edit:
            return edit.change(replace(_current_fact(edit.state, id), **overrides))
    new = _reworded(old, new_id(), wording, now)
    stated = [(Stored(fact), _described(extractor, fact, kind)) for fact in (old, new)]
    before, draft = to_drafts(users.encoder, extractor, stated, Embeddings(), now)
    keeper = Keeper(users, extractor, user, [draft])
    with users.edit(user) as edit:
        edit.expire(now)
        old = _current_fact(edit.state, id)  # its labels may have changed meanwhile
        labels = _relabelled(old, before, draft, edit.state.by_hand(id)) | overrides
        new = _reworded(replace(old, **labels), new.id, wording, now)
        stored = Stored(new, attributes=Attributes(draft.found.kind, draft.found.fields, by_hand=True))
        kept = _supersede(edit, keeper, old, replace(draft, stored=stored))
        if kept != new.id and overrides:  # it repeats another fact
            edit.change(replace(edit.state[kept], **overrides))
        return edit.state[kept]


def _current_fact(state: UserState, id: str) -> Record:
    fact = state[id]
    if fact.kind != "fact" or fact.until is not None:
        raise InputError(f"{id} is not a current fact, so it cannot be updated. Add a new fact, or forget this.")
    return fact


def _reworded(old: Record, id: str, text: str, now: datetime) -> Record:
    return replace(old, id=id, text=text, at=now, role=None, sources=(old.id,), confirmed=None)


def _described(extractor: Extractor, fact: Record, kind: str) -> Candidate:
    if kind == INSTRUCTION:  # it stays one, however it is worded
        return Candidate(text=fact.text, kind=INSTRUCTION)
    return extractor.describe(fact.text, fact.at)


def _relabelled(old: Record, before: Draft, after: Draft, by_hand: bool) -> dict[str, Any]:
    """Return the fields to derive again from the new text: those that still hold what the old text implied."""
    implied, new = before.stored.record, after.stored.record
    labels = {key: getattr(new, key) for key in _DERIVED if getattr(old, key) == getattr(implied, key)}
    if old.pinned:  # the reader may merely have missed a reworded allergy
        labels["pinned"] = True
    if old.expires is None or (old.sources and not by_hand):  # only `add` lets the caller set it
        labels["expires"] = new.expires
    own = [tag for tag in old.tags if tag not in before.found.tags]
    if old.sources and len(own) < len(old.tags):  # `add` derives no tags
        labels["tags"] = tuple(dict.fromkeys([*own, *after.found.tags]))[:MAX_TAGS]
    return labels


def _supersede(edit: Edit, keeper: Keeper, old: Record, draft: Draft) -> str:
    """Retire a fact and store its correction. Returns the id of the fact that now stands for the old one."""
    # The facts that a condensed one stood for would contradict the correction.
    replaced = [*old.sources, old.id] if old.role == CONDENSED else [old.id]
    for id in replaced:
        edit.retire(edit.state[id], draft.at)
    kept = keeper.keep(edit, draft)
    for id in replaced:
        edit.tables.update(edit.state.stored(edit.state[id])._replace(successor=kept))
    edit.tables.move_pairs(old.id, kept)
    return kept


def _checked_text(text: object) -> str:
    if not (own := without_recall(checks.statement(text, "text"))):
        raise InputError("text is recalled context, which is already stored. Give a new fact.")
    return mask(own)


def _checked_overrides(given: dict[str, Any]) -> dict[str, Any]:
    check: dict[str, Any] = {
        "category": lambda value: checks.name(value, "category"),
        "session": lambda value: checks.name(value, "session"),
        "pinned": lambda value: checks.flag(value, "pinned"),
        "expires": lambda value: checks.moment(value, "expires"),
        "tags": checks.tags,
        "importance": checks.importance,
    }
    return {key: check[key](value) for key, value in given.items() if value is not None}
