"""What follows from a fact's kind: its importance, its tag, its category and its place in the profile."""

from typing import NamedTuple

INSTRUCTION = "instruction"  # a kind, and the tag of a standing instruction


class Traits(NamedTuple):
    importance: float
    tag: str
    category: str  # unless the fact is about food or travel
    field: str = ""  # of the profile


TRAITS = {
    "allergy": Traits(1.0, "allergy", "personal", "allergies"),
    "name": Traits(0.9, "name", "personal", "name"),
    "nickname": Traits(0.9, "name", "personal", "nickname"),
    INSTRUCTION: Traits(0.9, INSTRUCTION, "misc"),
    "health": Traits(0.8, "health", "personal", "health"),
    "diet": Traits(0.8, "diet", "food", "diet"),
    "home": Traits(0.7, "home", "personal", "home"),
    "origin": Traits(0.7, "home", "personal"),
    "job": Traits(0.7, "work", "personal", "work"),
    "family": Traits(0.6, "relationship", "personal"),
    "pet": Traits(0.6, "relationship", "personal"),
    "like": Traits(0.6, "preference", "misc", "likes"),
    "dislike": Traits(0.6, "preference", "misc", "dislikes"),
    "habit": Traits(0.6, "habit", "misc", "habits"),
    "age": Traits(0.5, "age", "personal"),
    "study": Traits(0.5, "study", "personal"),
    "own": Traits(0.5, "possession", "misc"),
    "skill": Traits(0.5, "skill", "misc"),
    "plan": Traits(0.5, "plan", "personal"),
    "event": Traits(0.5, "event", "personal"),
    "trait": Traits(0.5, "", "personal"),
}
