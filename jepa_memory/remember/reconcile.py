"""Decides what a new fact does to the stored ones. Nothing here writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

import numpy as np

from jepa_memory.encoders import Embedding
from jepa_memory.extraction import Candidate, Extractor
from jepa_memory.extraction.judge import plain
from jepa_memory.extraction.kinds import INSTRUCTION
from jepa_memory.records import CONDENSED, Attributes, Record
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.retrieval.index import best
from jepa_memory.store import Stored, Tables
from jepa_memory.text.dates import find_periods
from jepa_memory.workspace.state import UserState

# Thresholds on the judge's probabilities. Retiring a true fact is worse than keeping a stale one, so the weaker
# the other evidence that a statement is about a fact, the higher the threshold.
_REPEAT = 0.7
_SHARED_WORD, _SAME_KIND = 0.7, 0.75  # it shares a word with the fact, or only its kind
_RELATED_ONLY = 0.96  # it shares neither, but is on a related subject
_NEW_HOME = 0.6  # a person has one home, and a move seldom names the old one
_PINNED = 0.85
_SIMILAR_COSINE = 0.3  # the cosine from which a shared word counts, and a repeat is believed
_NEIGHBOURS = 50  # by cosine. The judge reads the nearest few, and a few more of the new fact's kind
_NEAREST, _MORE_OF_ITS_KIND = 4, 3
_RELATED_COSINE = 0.2  # the cosine from which two subjects are related
_UNRELATED_COSINE = 0.15  # the cosine under which only a fact of the same kind is read
_KIND_GROUPS = {"study": "job", "dislike": "like", "nickname": "name"}  # kinds that replace each other
_LONG_AGO = timedelta(days=365)


@dataclass(frozen=True)
class Draft:
    """A fact on its way into the store."""

    stored: Stored
    embedding: Embedding
    found: Candidate
    at: datetime
    now: datetime

    def precedes(self, moment: datetime | None) -> bool:
        """Whether this draft is older than `moment`. A future `moment` is a clock's fault, and does not count."""
        return moment is not None and self.at < moment <= self.now


@dataclass(frozen=True)
class Decision:
    repeats: Record | None = None
    retires: tuple[Record, ...] = ()
    successor: tuple[datetime, str] | None = None  # the time and id of a later statement that already replaces it


class Reconciler:
    """Compares one batch of drafts with the stored facts. Its judge caches verdicts across the batch."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        self._judge = extractor.judge()

    def prefetch_verdicts(self, state: UserState, drafts: Sequence[Draft]) -> None:
        """Run the judge on the likely pairs before the transaction, so that it keeps no other writer waiting."""
        vectors = np.stack([draft.embedding.vector for draft in drafts])
        kinds = {draft.stored.record.id: draft.found.kind for draft in drafts}
        facts = [draft.stored.record for draft in drafts]
        scopes = np.array([hash(fact.scope) for fact in facts])
        rows = {fact.id: row for row, fact in enumerate(facts)}
        current = np.ones(len(facts), np.bool_)  # a fact that the batch itself replaces is not compared again
        for place, draft in enumerate(drafts):
            cosines = vectors[:place] @ vectors[place]
            eligible = current[:place] & (scopes[:place] == scopes[place])
            nearest = best(cosines, eligible, _NEIGHBOURS)
            earlier = [(facts[row], float(cosines[row])) for row in nearest]
            neighbours = sorted([*_neighbours(state, draft), *earlier], key=lambda pair: -pair[1])
            for other in _shortlist(state, draft, neighbours[:_NEIGHBOURS], kinds):
                verdict, older = self._judge(other.text, draft.found.text), rows.get(other.id)
                if draft.precedes(other.at):
                    verdict, older = self._judge(draft.found.text, other.text), place
                if older is not None and verdict.change >= _SAME_KIND:
                    current[older] = False

    def reconcile(self, state: UserState, tables: Tables, draft: Draft) -> Decision:
        """Decide which fact the draft repeats, which it retires, and whether a later one already replaces it."""
        neighbours = _neighbours(state, draft)
        shortlist = _shortlist(state, draft, neighbours, {})
        near = [other for other, _ in neighbours]
        known = self._repeated(state, draft, near, shortlist)
        shown = [state.index.get(id) for id in draft.found.replaces]
        current = {other.id: other for other in (*shortlist, *shown) if other and other.until is None}
        # An old conversation, imported late, adds to the history and leaves the present alone.
        candidates = [*current.values(), *_adjacent_versions(state, near, draft)]
        changes = {other: self._change_probability(state, draft, other) for other in candidates if other != known}
        conflicting = _conflicting(state, draft, changes)
        statements = [(at, other.id) for other in conflicting for at in _times_stated(state, tables, other)]
        later = [(at, id) for at, id in statements if draft.precedes(at)]
        stated_later = {id for _, id in later}
        retires = tuple(other for other in conflicting if other.id not in stated_later)
        return Decision(repeats=None if later else known, retires=retires, successor=min(later, default=None))

    def to_forget(self, state: UserState, request: Draft) -> list[Record]:
        """Return the facts that a request to forget refers to."""
        near = [other for other, _ in _neighbours(state, request)[: _NEAREST + _MORE_OF_ITS_KIND]]
        earlier = [other for other in near if not request.precedes(other.at)]
        changes = {old: self._judge(old.text, request.found.text).change for old in earlier}
        likeliest = max([*changes.values(), _SAME_KIND])
        needed = {old: _SHARED_WORD if _shares_word(state, request, old) else likeliest for old in earlier}
        return [old for old in earlier if changes[old] >= max(needed[old], _PINNED * old.pinned)]

    def survivors(self, old: Record, new: str) -> list[Candidate]:
        """Return the parts of a retired fact that stay true: a new home leaves what it said of the family."""
        parts = self._extractor.parts(old.text)
        if len(parts) < 2:
            return []
        changes = [self._judge(part.text, new).change for part in parts]
        return [part for part, change in zip(parts, changes, strict=True) if change < min(_SHARED_WORD, max(changes))]

    def _repeated(self, state: UserState, draft: Draft, near: list[Record], shortlist: list[Record]) -> Record | None:
        text = draft.found.text
        identical = [other for other in near if plain(other.text) == plain(text)]
        close = (other for other in shortlist if _cosine(state, draft, other) >= _SIMILAR_COSINE)
        alike = identical or [other for other in close if self._judge(other.text, text).repeat >= _REPEAT]
        if draft.found.kind == INSTRUCTION:  # or the user's order would vanish into a plain fact
            alike = [other for other in alike if state.kind_of(other.id) == INSTRUCTION]
        return next((other for other in alike if not draft.found.replaces.get(other.id)), None)

    def _change_probability(self, state: UserState, draft: Draft, other: Record) -> float:
        """The probability that the later of the two makes the earlier untrue."""
        new = draft.found
        if not set(other.sources).isdisjoint(draft.stored.spans or ()):
            return 0.0  # what one message says is all true together
        if draft.precedes(other.at):
            return self._judge(new.text, other.text).change
        if other.id in new.replaces and not (other.pinned and new.replaces[other.id]):
            return float(new.replaces[other.id])
        change = self._judge(other.text, new.text).change
        if change < _NEW_HOME or _is_history(draft, other):
            return 0.0
        if other.pinned:
            attributes = state.attributes.get(other.id) or self._extractor.attributes(other)
            return change if change >= _PINNED and _denies_all(attributes, new) else 0.0
        return change


def _conflicting(state: UserState, draft: Draft, changes: Mapping[Record, float]) -> list[Record]:
    """Return the facts that conflict with the draft. One that shares no word counts only if none is likelier."""
    likeliest = max(changes.values(), default=0.0)
    conflicting = []
    for other, change in changes.items():
        kind = state.kind_of(other.id)
        if change == 1 or _shares_word(state, draft, other):
            needed = _SHARED_WORD
        elif kind == draft.found.kind == "home":
            needed = _NEW_HOME
        # A condition does not end because another is mentioned.
        elif kind == "health" or _cosine(state, draft, other) < _RELATED_COSINE:
            continue
        else:
            same_kind = not kind or _kind_group(kind) == _kind_group(draft.found.kind)  # a fact of format 1 has no kind
            needed = _SAME_KIND if same_kind else _RELATED_ONLY
            if not other.until and not draft.precedes(other.at):
                needed = max(needed, likeliest)
        if change >= needed:
            conflicting.append(other)
    return conflicting


def _shares_word(state: UserState, draft: Draft, other: Record) -> bool:
    similar = _cosine(state, draft, other) >= _SIMILAR_COSINE
    return similar and not set(terms(other.text)).isdisjoint(terms(draft.found.text))


def _cosine(state: UserState, draft: Draft, other: Record) -> float:
    return float(state.index.vector(other.id) @ draft.embedding.vector)


def _kind_group(kind: str) -> str:
    return _KIND_GROUPS.get(kind, kind)


def _denies_all(old: Attributes, new: Candidate) -> bool:
    """Whether a statement may end a pinned fact. For an allergy, it must be one that names each allergen."""
    allergens = [set(terms(value)) for field, value in old.fields if field == "allergies"]
    said = set(terms(new.text))
    return old.kind != "allergy" or (new.kind == "allergy" and all(words & said for words in allergens))


def _is_history(draft: Draft, other: Record) -> bool:
    """Whether the draft tells of a date long before `other` was stated: a move in 1998 leaves today's home alone."""
    if other.at is None or draft.found.kind == "plan":
        return False
    periods = [each for each in find_periods(draft.found.text, draft.at.date()) if each.form == "dated"]
    dates = [each.last for each in periods if draft.found.text.endswith((" in ", " on "), 0, each.span[0])]
    return bool(dates) and max(dates) + _LONG_AGO < other.at.date()


def _neighbours(state: UserState, draft: Draft) -> list[tuple[Record, float]]:
    """Return the speaker's current facts in the draft's scope, nearest first."""
    speaker = draft.stored.record.speaker
    alone = len(state.speakers | ({speaker} - {None})) <= 1  # a fact without a name is then the only speaker's
    nearest = state.index.nearest(draft.embedding.vector, "fact", _NEIGHBOURS, draft.stored.record.scope)
    return [(fact, cosine) for fact, cosine in nearest if fact.role != CONDENSED and (alone or fact.speaker == speaker)]


def _shortlist(
    state: UserState, draft: Draft, neighbours: Sequence[tuple[Record, float]], kinds: dict[str, str]
) -> list[Record]:
    """Choose the neighbours that the judge reads: the nearest few, and a few more of the draft's kind."""
    nearest = [other for other, cosine in neighbours[:_NEAREST] if cosine >= _UNRELATED_COSINE]
    rest = [other for other, _ in neighbours[len(nearest) :]]
    group = _kind_group(draft.found.kind)
    same_kind = [other for other in rest if _kind_group(kinds.get(other.id, state.kind_of(other.id))) == group]
    return nearest + same_kind[:_MORE_OF_ITS_KIND]


def _adjacent_versions(state: UserState, facts: Sequence[Record], draft: Draft) -> Iterator[Record]:
    """For each fact newer than the draft, yield the retired version that held at the draft's time, and the next."""
    for fact in facts:
        if draft.precedes(fact.at) and fact.id not in state.successors:
            versions = (state[id] for id in state.versions(fact.id))
            yield from islice((old for old in versions if draft.precedes(old.until)), 2)


def _times_stated(state: UserState, tables: Tables, fact: Record) -> list[datetime]:
    rows = (tables.record(id) for id in state.spans.get(fact.id, ()))
    sources = [row.record for row in rows if row]
    return [record.at for record in (fact, *sources) if record.at]
