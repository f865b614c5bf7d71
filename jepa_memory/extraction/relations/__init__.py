"""How a new fact bears on the stored ones: it repeats one, replaces some, or stands beside them.

`meaning` reduces each text to its content words. `repeats` asks whether two say the same. If not, `replacements`,
`contradictions` and `endings` each ask whether the new one makes the old untrue. In doubt, both stay.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from jepa_memory.extraction.lexicon import LONGEST_FACT
from jepa_memory.extraction.relations.claims import Claim, Claims
from jepa_memory.extraction.relations.contradictions import contradicts
from jepa_memory.extraction.relations.endings import ends
from jepa_memory.extraction.relations.repeats import says_the_same
from jepa_memory.extraction.relations.replacements import is_history, refills_a_slot, updates_an_attribute
from jepa_memory.records import Record

__all__ = ["Claims", "Relation", "relate"]

_CLOSEST = 6  # neighbours that are read word by word; slots are looked for in all of them
_RELATED = 0.5  # below this cosine, facts that share no word have no bearing on each other


@dataclass(frozen=True, slots=True)
class Relation:
    repeats: Record | None = None
    supersedes: tuple[Record, ...] = ()


def relate(text: str, neighbours: Sequence[tuple[Record, float]], claims: Claims | None = None) -> Relation:
    """`neighbours` are one speaker's current facts with their cosines to the text, nearest first.

    Give the same `claims` to every call for a batch of facts, and each text is read once.
    """
    claims = Claims() if claims is None else claims
    new = claims[text]
    for record, _ in neighbours:
        if claims[record.text].plain == new.plain:
            return Relation(repeats=record)
    if len(text) > LONGEST_FACT or not neighbours:  # only its exact twin repeats a document
        return Relation()

    repeated, superseded = [], []
    short = [(record, cosine) for record, cosine in neighbours if len(record.text) <= LONGEST_FACT]
    for rank, (record, cosine) in enumerate(short):
        old = claims[record.text]
        close = rank < _CLOSEST and (cosine >= _RELATED or not old.meaning.topic.isdisjoint(new.meaning.topic))
        if refills_a_slot(old, new, cosine) and not is_history(new, record.at):
            superseded.append(record)
        elif close and says_the_same(old.meaning, new.meaning, cosine):
            repeated.append(record)
        elif close and _outdates(old, new, cosine):
            superseded.append(record)
    if repeated:
        return Relation(repeats=repeated[0])
    # An allergy that shares its sentence with something else must outlive a change to that other thing.
    about_allergy = "allergy" in new.meaning.topic or "アレルギー" in text
    return Relation(supersedes=tuple(old for old in superseded if about_allergy or "allergy" not in old.tags))


def _outdates(old: Claim, new: Claim, cosine: float) -> bool:
    return any(
        contradicts(old.meaning, part.meaning, cosine) or updates_an_attribute(old, part) or ends(old, part)
        for part in (new, *new.parts)
    )
