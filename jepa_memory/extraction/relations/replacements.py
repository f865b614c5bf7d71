"""A new value for something that a person has one of: "I live in Rome", "my rent is 950"."""

import re
from datetime import datetime

from jepa_memory.extraction.lexicon import MONTH, RELATIVE, WEEKDAY, words
from jepa_memory.extraction.relations.claims import Claim
from jepa_memory.extraction.relations.meaning import Meaning, read
from jepa_memory.extraction.slots import KIND, Slot
from jepa_memory.text.patterns import any_of, pattern

_MOVED = pattern(r"\b(?:moved|relocated|turned|promoted|got (?:married|engaged|divorced))\b|引っ?越|転職")
_YEAR = re.compile(r"\bin (?:\w+ )?((?:19|20)\d\d)\b")
# A capital letter shows that a value is a name. Without one ("oslo", but also "sweatpants") the encoder must vouch.
_NAMED_SLOTS = words("home employer name nickname")
_SAME_SORT = 0.3

_CHANGED_TO = any_of(
    "changed, moved, postponed, rescheduled, (?:gone|went) (?:up|down), risen, rose, dropped, increased, decreased"
)
_ATTRIBUTE = pattern(
    rf"(?:my|our) (?:new |current )?(?P<subject>[\w' -]+?) "
    rf"(?:is|are|(?P<moved>(?:has |was )?(?:been )?{_CHANGED_TO} to))(?: now)? (?P<value>.+)"
)
_I_CHANGED = pattern(r"^I(?:'ve| have)? changed my ([\w' -]+?) to ")
_ONE_THING = pattern(r"\b(?:address|e-?mail|number|surname|contact|provider|title|major|pronouns|zone)$")
_ONE_PERSON = pattern(r"\b(?:boss|manager|best friend|name)$")
_PEOPLE = pattern(rf"\b{RELATIVE}s?\b")
_DATE = pattern(rf"\b(?:{WEEKDAY}s?|{MONTH})\b")
_NAMED = re.compile(r"(?:(?:an?|the|at|on|in|from|with|called|named) ){0,2}[a-z]?[A-Z]")
_COLOURS = words("red orange yellow green blue purple pink brown black white gray grey blond blonde")


def refills_a_slot(old: Claim, new: Claim, cosine: float) -> bool:
    if new.meaning.added or not new.slots:
        return False
    announced = new.meaning.changed or bool(_MOVED.search(new.said))
    return any(_competes(before, after, cosine, announced=announced) for before in old.slots for after in new.slots)


def is_history(new: Claim, stated: datetime | None) -> bool:
    """ "I moved to London in 1998" says nothing against what was stated long after."""
    year = _YEAR.search(new.said)
    return bool(year and stated and int(year[1]) < stated.year - 1)


def _competes(old: Slot, new: Slot, cosine: float, *, announced: bool) -> bool:
    if (old.name, old.owner) != (new.name, new.owner):
        return False
    if new.owner and not announced:  # "my friend" may be another friend
        return False
    if new.name in _NAMED_SLOTS and new.value.isascii() and new.value.islower() and cosine < _SAME_SORT:
        return False
    # A move from a town to a country replaces the town, but one to "a flat" does not.
    crosses = announced and new.name != "favourite" and KIND not in (old.scope, new.scope)
    if old.scope != new.scope and not crosses and read(old.scope).topic != read(new.scope).topic:
        return False
    return old.value != new.value and _differ(read(old.value), read(new.value))


def updates_an_attribute(old: Claim, new: Claim) -> bool:
    """ "My X is A" and then "My X is B", where A and B are of one sort, or the writer says that X changed."""
    after = _ATTRIBUTE.match(_I_CHANGED.sub(r"My \1 changed to ", new.said))
    before = after and _ATTRIBUTE.match(_I_CHANGED.sub(r"My \1 changed to ", old.said))
    if not after or not before or read(before["subject"]).sequence != read(after["subject"]).sequence:
        return False
    was, now = read(before["value"]), read(after["value"])
    if not _differ(was, now) or was.negative or now.negative or now.added or "allergy" in was.topic:
        return False
    sort = _sort(after["value"], now)
    if sort != _sort(before["value"], was):
        return False
    if not after["moved"] and _lead(before["value"]) != _lead(after["value"]):  # "moved to" drops the "in" or "on"
        return False
    if _ONE_PERSON.search(after["subject"]):
        return sort == "name" or (after["subject"].endswith("name") and len(was.tokens) == len(now.tokens) == 1)
    if _ONE_THING.search(after["subject"]):
        return True
    return not _PEOPLE.search(after["subject"]) and bool(sort or new.meaning.changed)


def _differ(old: Meaning, new: Meaning) -> bool:
    """Neither is the other in more detail."""
    return not (old.topic <= new.topic or new.topic <= old.topic)


def _lead(value: str) -> str:
    first = value.split()[0].lower()
    return "a" if first in ("a", "an") else first if first in ("at", "on", "in", "from", "with") else ""


def _sort(value: str, meaning: Meaning) -> str:
    if "@" in value:
        return "address"
    if _DATE.search(value):
        return "date"
    if _NAMED.match(value):
        return "name"
    if any(word[0].isdigit() for word in meaning.sequence):
        return " ".join(["number", *filter(str.isalpha, meaning.sequence)])  # with its unit
    return "colour" if value.split()[0].lower() in _COLOURS else ""
