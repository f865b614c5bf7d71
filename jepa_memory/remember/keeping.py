"""Writes what `reconcile` decides: a repeat reinforces, a change supersedes, and the rest is new."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from jepa_memory.extraction import Extractor
from jepa_memory.records import FORGOTTEN, Record, faded, new_id
from jepa_memory.remember.drafts import Embeddings, to_drafts
from jepa_memory.remember.reconcile import Draft, Reconciler
from jepa_memory.settings import MAX_TAGS
from jepa_memory.store import Stored
from jepa_memory.store.digests import timed_digest
from jepa_memory.store.rows import to_offsets, to_spans
from jepa_memory.text.redaction import merged
from jepa_memory.workspace.users import Edit, Users

_GAIN = 0.2  # the share of the way to 1 that importance rises by when a fact is confirmed


def confirmed(fact: Record, at: datetime) -> Record:
    """Return the fact as confirmed at this time, with its importance raised."""
    importance = faded(fact, at)
    last = max(moment for moment in (at, fact.confirmed, fact.at) if moment)
    return replace(fact, importance=importance + _GAIN * (1 - importance), confirmed=last)


class Keeper:
    """Stores one batch of drafts. Its lists hold ids, in the order in which things happened."""

    def __init__(self, users: Users, extractor: Extractor, user: str, drafts: Sequence[Draft]) -> None:
        self._encoder, self._extractor = users.encoder, extractor
        self._reconciler = Reconciler(extractor)
        self.new: list[str] = []
        self.reinforced: list[str] = []
        self.superseded: list[str] = []
        self.forgotten: list[str] = []
        if drafts:
            with users.read(user) as state:
                self._reconciler.prefetch_verdicts(state, drafts)

    def take(self, edit: Edit, draft: Draft) -> None:
        """Act on what a message says: a fact, or a request to forget one."""
        if draft.found.kind == "forget":
            self._forget(edit, draft)
        else:
            self.keep(edit, draft)

    def keep(self, edit: Edit, draft: Draft) -> str:
        """Reconcile a draft and write the result. Returns the id of the fact that now states it."""
        decision = self._reconciler.reconcile(edit.state, edit.tables, draft)
        id = (decision.repeats or draft.stored.record).id
        for old in decision.retires:
            edit.retire(old, max(draft.at, old.at or draft.at), id)
        if decision.repeats:
            self._reinforce(edit, decision.repeats, draft)
        elif decision.successor:
            until, successor = decision.successor
            ended = draft.stored._replace(record=replace(draft.stored.record, until=until), successor=successor)
            self._add(edit, replace(draft, stored=ended))
        else:
            self._add(edit, draft)
        for old in decision.retires:
            if old.until is None:  # or its period has only been shortened
                self.superseded.append(old.id)
                self._keep_survivors(edit, old, draft)
        return id

    def _forget(self, edit: Edit, request: Draft) -> None:
        """Retire the facts that a request names. The request becomes their source, since it states them too."""
        named = self._reconciler.to_forget(edit.state, request)
        for old in named:
            edit.retire(old, request.at)
            retired = replace(old, until=request.at, tags=(*old.tags[: MAX_TAGS - 1], FORGOTTEN))
            edit.tables.update(_with_source(edit.state.stored(retired), request.stored))
            self.forgotten.append(old.id)
            self._keep_survivors(edit, old, request)
        if not named:
            edit.notices.append("A message asked to forget something, and no stored fact matches it.")

    def _add(self, edit: Edit, draft: Draft) -> None:
        edit.add_fact(draft.stored, draft.embedding, timed_digest(edit.tables.owner, draft.stored.record))
        self.new.append(draft.stored.record.id)

    def _reinforce(self, edit: Edit, known: Record, draft: Draft) -> None:
        fact, raised = draft.stored.record, confirmed(known, draft.at)
        both = replace(
            raised,
            importance=max(raised.importance, fact.importance),
            pinned=known.pinned or fact.pinned,
            tags=tuple(dict.fromkeys(known.tags + fact.tags))[:MAX_TAGS],
            expires=known.expires and max(known.expires, fact.expires or known.expires),
        )
        edit.tables.update(_with_source(edit.state.stored(both), draft.stored))
        self.reinforced.append(known.id)

    def _keep_survivors(self, edit: Edit, old: Record, change: Draft) -> None:
        """Store anew the parts of a retired fact that are still true."""
        spans = {id: span for id, span in edit.state.spans.get(old.id, {}).items() if id in old.sources}
        stated = []
        for part in self._reconciler.survivors(old, change.found.text):
            fact = replace(old, id=new_id(), text=part.text, sources=(*old.sources, old.id), confirmed=None)
            stated.append((Stored(fact, spans), self._extractor.describe(part.text, old.at)))
        for draft in to_drafts(self._encoder, self._extractor, stated, Embeddings(), change.now):
            self._add(edit, draft)


def _with_source(known: Stored, again: Stored) -> Stored:
    sources = tuple(dict.fromkeys(known.record.sources + again.record.sources))
    spans = dict(known.spans or {})
    for id, offsets in (again.spans or {}).items():
        both = to_spans(spans.get(id, ()) + offsets)
        spans[id] = to_offsets(merged(both))
    return known._replace(record=replace(known.record, sources=sources), spans=spans)
