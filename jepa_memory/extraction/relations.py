"""How a new fact bears on the stored ones: it repeats one, replaces some, or stands beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jepa_memory.encoders import Array
from jepa_memory.extraction.changes import abandons, contradicts, replaces, updates
from jepa_memory.extraction.lexicon import tidy
from jepa_memory.extraction.meaning import read
from jepa_memory.extraction.repeats import says_the_same
from jepa_memory.extraction.slots import slots
from jepa_memory.records import Record

_LONGEST = 400  # a longer text is a document, not a claim: only its exact twin repeats it
_CLOSEST = 6  # neighbours that are read word by word; slots are looked for in all of them


@dataclass(frozen=True, slots=True)
class Relation:
    repeats: Record | None = None
    supersedes: tuple[Record, ...] = ()


def relate(text: str, vector: Array, neighbours: Sequence[tuple[Record, float]]) -> Relation:
    """`neighbours` are one speaker's current facts with their cosines to `vector`, nearest first."""
    plain = _plain(text)
    for record, _ in neighbours:
        if _plain(record.text) == plain:
            return Relation(repeats=record)
    if len(text) > _LONGEST or not neighbours:
        return Relation()
    claims = [(record, cosine) for record, cosine in neighbours if len(record.text) <= _LONGEST]
    text, new, repeated, superseded = tidy(text).rstrip(".!"), read(text), None, {}
    for record, cosine in claims[:_CLOSEST]:
        old = read(record.text)
        if says_the_same(old, new, cosine):
            repeated = repeated or record
        elif contradicts(old, new) or updates(tidy(record.text).rstrip(".!"), text) or abandons(old, text):
            superseded[record.id] = record
    if not new.added and (filled := slots(text)):
        names = frozenset(slot.name for slot in filled)
        moved = new.changed or bool(re.search(r"\b(?:moved|relocated)\b|引っ?越|転職", text))
        for record, _ in claims:
            if any(replaces(old, slot, moved=moved) for old in slots(record.text, names) for slot in filled):
                superseded[record.id] = record
    if repeated and repeated.id not in superseded:
        return Relation(repeats=repeated)
    # An allergy that shares its sentence with something else must outlive a change to that other thing.
    allergic = "allergy" in new.topic or "アレルギー" in text
    return Relation(supersedes=tuple(old for old in superseded.values() if allergic or "allergy" not in old.tags))


def _plain(text: str) -> str:
    return text.casefold().strip().rstrip(".!。")
