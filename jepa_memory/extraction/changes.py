"""Whether a new fact makes an old one untrue."""

import re

from jepa_memory.extraction.claims import Claim, Claims
from jepa_memory.extraction.endings import ends, turns
from jepa_memory.extraction.lexicon import RELATIVES, any_of, pattern, words
from jepa_memory.extraction.meaning import Meaning, read, stems
from jepa_memory.extraction.repeats import difference, light, swaps_a_word
from jepa_memory.extraction.slots import Slot

_COUNTED = "have keep earn weigh take pay work"  # "I have two cats" corrects "I have one cat"
_ONE_AT_A_TIME = "drive ride use bank study work prefer date shop commute wake go sleep take drink rent support"
# A person has one of each, so another number or kind replaces the old one without a "now".
_GRADED = pattern(r"\b(?:size|in (?:my )?(?:\w+ )?(?:year|grade)|wake|bed|level|floor)\b")
_KINDS = pattern(
    r"\b(?:m|am|is|live) (?:on )?(?:an? |the )(\w+) (?:floor|belt|visa|contract|tariff)|\bonly \w+ (\w+)$|dating (\w+)$"
)
_POSSESSING = "have drive ride use keep subscribe"
_COLOURS = words("red orange yellow green blue purple pink brown black white gray grey blond blonde")
_PEOPLE = pattern(rf"\b{any_of(RELATIVES)}s?\b")
_ATTRIBUTE = pattern(
    r"(?:my|our) (?:new |current )?(?P<subject>[\w' -]+?) (?:is|are|(?:has "
    r"|was )?(?:been )?(?:changed|moved|postponed|rescheduled|(?:gone|went) (?:up|down)|risen|rose|dropped|increased"
    r"|decreased) to)(?: now)? (?P<value>.+)"
    r"|I(?:'ve| have)? changed my (?P<changed>[\w' -]+?) to (?P<to>.+)"
)
_SINGLE = pattern(
    r"\b(?:address|e-?mail|number|surname|contact|provider|title|major|pronouns|zone|boss|manager|best friend|name)$"
)


def replaces(old: Slot, new: Slot, claims: Claims, *, moved: bool) -> bool:
    if (old.name, old.owner) != (new.name, new.owner):
        return False
    if (
        old.scope != new.scope
        and claims[old.scope].meaning.topic != claims[new.scope].meaning.topic
        and not (moved and new.scope != "kind" != old.scope)
    ):
        return False
    before, after = claims[old.value].meaning.topic, claims[new.value].meaning.topic
    return not (before <= after or after <= before)


def outdates(old: Claim, new: Claim) -> bool:
    return any(
        contradicts(old.meaning, part.meaning)
        or turns(old.meaning, part.meaning)
        or updates(old.said, part.said)
        or ends(old.said, old.meaning, part.said)
        for part in (new, *new.parts)
    )


def contradicts(old: Meaning, new: Meaning) -> bool:
    """One denies what the other says, or the same sentence now has another number or object."""
    if old.past or new.past or not old.sequence or not new.sequence:
        return False
    if old.negative != new.negative:
        return _denies(old, new) if old.negative else _denies(new, old)
    if old.negative or new.added:
        return False
    if _regrades(old, new):
        return True
    if old.sequence[0] != new.sequence[0]:
        return False
    verb, (gone, come) = new.sequence[0], difference(old, new)
    if not gone and not come:
        return [verb] == stems(["prefer"]) and old.sequence != new.sequence
    if not swaps_a_word(old, new):
        return False
    if all(word[0].isdigit() for word in gone | come):
        counts = re.search(r"(?<! at)(?<! on)(?<! in) \d+ [a-z$€£]", " ".join(new.tokens)) and len(come) == 1
        return new.changed or bool(counts and verb in stems(_COUNTED.split()) and new.sequence[1] in come)
    if not new.changed or _PEOPLE.search(" ".join(gone | come)):
        return False
    if new.tokens[0] in ("my", "our"):  # "my laptop runs Linux now"
        verb = new.sequence[1] if len(new.sequence) > 2 and new.sequence[1] not in come else ""
        return verb in stems([*_ONE_AT_A_TIME.split(), "run", "live"])
    return verb in stems(_ONE_AT_A_TIME.split())


def _regrades(old: Meaning, new: Meaning) -> bool:
    if len(old.tokens) != len(new.tokens) or {"like", "want"} & new.topic:
        return False
    swapped = [pair for pair in zip(old.tokens, new.tokens, strict=True) if pair[0] != pair[1]]
    if len(swapped) != 1 or len(old.topic ^ new.topic) != 2 or _PEOPLE.search(" ".join(swapped[0])):
        return False
    said = " ".join(new.tokens)
    if all(word[0].isdigit() for word in old.topic ^ new.topic):
        return bool(_GRADED.search(said))
    return any(swapped[0][1] in found.groups() for found in _KINDS.finditer(said))


def _denies(denial: Meaning, claim: Meaning) -> bool:
    denied, claimed = denial.topic - light(), claim.topic - light()
    if not denied:
        return denial.topic == claim.topic or (denial.ended and denial.sequence == claim.sequence[:1] == ("work",))
    if denial.sequence[0] == claim.sequence[0] or not (denial.topic - claim.topic and claim.topic - denial.topic):
        if denied == claimed:
            return True
    elif not denial.ended:
        return False  # "I can't play chess" says nothing about "I have a chess set"
    # A general denial covers its cases, but not the rest of a list, a taste in detail, or an allergy.
    if not denied <= claimed or "and" in claim.tokens or {"like", "allergy", "want", "fear"} & claimed:
        return False
    if _PEOPLE.search(" ".join(claimed - denied)):
        return False
    disposed = denial.ended and claim.sequence[0] in stems(_POSSESSING.split())
    return disposed or (denial.sequence[0] == claim.sequence[0] and (denial.ended or len(denial.topic) > 1))


def updates(old: str, new: str) -> bool:
    """ "My X is A" and then "My X is B", where A and B are of one kind or the writer says that X changed."""
    after = _ATTRIBUTE.match(new)
    before = after and _ATTRIBUTE.match(old)
    if not after or not before:
        return False
    (old_subject, old_value), (subject, value) = (tuple(filter(None, found.groups())) for found in (before, after))
    was, now = read(old_value), read(value)
    if read(old_subject).sequence != read(subject).sequence or was.topic <= now.topic or now.topic <= was.topic:
        return False
    if was.negative or now.negative or now.added or "allergy" in was.topic:
        return False
    if _SINGLE.search(subject):
        return _kind(old_value, was) == _kind(value, now)
    kind = _kind(value, now)
    if kind[1] and new[: after.start("value")].endswith(" to "):  # "has moved to" drops the "in" or "on"
        return not _PEOPLE.search(subject) and kind[1] == _kind(old_value, was)[1]
    return not _PEOPLE.search(subject) and kind == _kind(old_value, was) and (kind[1] != "" or read(new).changed)


def _kind(text: str, value: Meaning) -> tuple[str, str]:
    """The small word that leads a value, and whether the value is a number, a name or a colour."""
    first = text.split()[0].lower()
    lead = first[0] if first in ("a", "an") else first if first in ("at", "on", "in", "from", "with") else ""
    if re.search(r"\b[a-z]?[A-Z]", text):
        return lead, "name"
    if any(word[0].isdigit() for word in value.sequence):
        return lead, "number" + "".join(word for word in value.sequence if word.isalpha())
    return lead, "colour" if first in _COLOURS else ""
