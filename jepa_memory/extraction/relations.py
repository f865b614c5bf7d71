"""How a new fact bears on the stored ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from jepa_memory.encoders import Array
from jepa_memory.extraction.profile import profile_fields
from jepa_memory.records import Record


@dataclass(frozen=True, slots=True)
class Relation:
    repeats: Record | None = None
    supersedes: tuple[Record, ...] = ()


def relate(text: str, vector: Array, neighbours: Sequence[tuple[Record, float]]) -> Relation:
    for record, _ in neighbours:
        if record.text.casefold().rstrip(".") == text.casefold().rstrip("."):
            return Relation(repeats=record)
    opposite = {"name": "name", "home": "home", "work": "work", "likes": "dislikes", "dislikes": "likes"}
    fields = [(field, value) for field, value in profile_fields(text) if field in opposite]
    return Relation(
        supersedes=tuple(
            record
            for field, value in fields
            for record, _ in neighbours
            for other, old in profile_fields(record.text)
            if other == opposite[field] and (other == field) != (old == value)
        )
    )
