"""How a new fact bears on the stored ones: it repeats one, replaces some, or stands beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jepa_memory.encoders import Array
from jepa_memory.extraction.changes import outdates, replaces
from jepa_memory.extraction.claims import Claims
from jepa_memory.extraction.repeats import says_the_same
from jepa_memory.records import Record

_LONGEST = 400  # a longer text is a document, not a claim: only its exact twin repeats it
_CLOSEST = 6  # neighbours that are read word by word; slots are looked for in all of them
_RELATED = 0.5  # below this cosine, facts that share no word have no bearing on each other
_MOVED = re.compile(r"\b(?:moved|relocated)\b|引っ?越|転職")


@dataclass(frozen=True, slots=True)
class Relation:
    repeats: Record | None = None
    supersedes: tuple[Record, ...] = ()


def relate(
    text: str, vector: Array, neighbours: Sequence[tuple[Record, float]], claims: Claims | None = None
) -> Relation:
    """`neighbours` are one speaker's current facts with their cosines to `vector`, nearest first.

    Give the same `claims` to every call for a batch of facts, and each text is read once.
    """
    claims = Claims() if claims is None else claims
    new = claims[text]
    for record, _ in neighbours:
        if claims[record.text].plain == new.plain:
            return Relation(repeats=record)
    if len(text) > _LONGEST or not neighbours:
        return Relation()
    short = [(record, cosine) for record, cosine in neighbours if len(record.text) <= _LONGEST]
    repeated, superseded = None, {}
    for record, cosine in short[:_CLOSEST]:
        old = claims[record.text]
        if old.meaning.topic.isdisjoint(new.meaning.topic) and cosine < _RELATED:
            continue
        if says_the_same(old.meaning, new.meaning, cosine):
            repeated = repeated or record
        elif outdates(old, new):
            superseded[record.id] = record
    if not new.meaning.added and new.slots:
        moved = new.meaning.changed or bool(_MOVED.search(text))
        for record, _ in short:
            if any(replaces(old, slot, claims, moved=moved) for old in claims[record.text].slots for slot in new.slots):
                superseded[record.id] = record
    if repeated and repeated.id not in superseded:
        return Relation(repeats=repeated)
    # An allergy that shares its sentence with something else must outlive a change to that other thing.
    allergic = "allergy" in new.meaning.topic or "アレルギー" in text
    return Relation(supersedes=tuple(old for old in superseded.values() if allergic or "allergy" not in old.tags))
