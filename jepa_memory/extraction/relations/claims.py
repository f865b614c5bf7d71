"""A fact's text with what has been read from it. Reading is slow, so each part waits until it is needed."""

from functools import cached_property

from jepa_memory.extraction.lexicon import CAPITAL, tidy
from jepa_memory.extraction.relations.meaning import Meaning, read
from jepa_memory.extraction.slots import Slot, slots
from jepa_memory.text.patterns import any_of, pattern

_OPENS_A_CLAUSE = any_of(rf"""I, my, we, am, have, has, don't, no longer, now, drive, work, live, use, take
    \w{{3,}}ed, {CAPITAL}\w+ (?:\w+ )?\w+ed""")
_SECOND_CLAUSE = pattern(rf"(?:,? (?:and|but|so|since|because|after)|[,;]) (?={_OPENS_A_CLAUSE}\b)")
_SUBJECT = pattern(r"(?:I|we|(?:my|our) \w+)\b")


class Claim:
    def __init__(self, text: str) -> None:
        self._text = text
        self.plain = text.casefold().strip().rstrip(".!。")

    @cached_property
    def said(self) -> str:
        return tidy(self._text).rstrip(".!")

    @cached_property
    def meaning(self) -> Meaning:
        return read(self._text)

    @cached_property
    def slots(self) -> list[Slot]:
        return slots(self._text)

    @cached_property
    def parts(self) -> list["Claim"]:
        """Its clauses, each with a subject, if it has several: "I sold the van and drive a Kia now"."""
        first, *others = _SECOND_CLAUSE.split(self.said)
        if not others or not (subject := _SUBJECT.match(first)):
            return []
        return [Claim(part if _SUBJECT.match(part) else f"{subject[0]} {part}") for part in (first, *others)]


class Claims(dict[str, Claim]):
    """By text. It holds users' words, so it should last no longer than one batch."""

    def __missing__(self, text: str) -> Claim:
        self[text] = claim = Claim(text)
        return claim
