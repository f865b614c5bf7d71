"""Two facts that cannot both hold: one denies the other, or differs from it by one word that matters."""

import re

from jepa_memory.extraction.lexicon import RELATIVE
from jepa_memory.extraction.relations.meaning import Meaning, stem_set
from jepa_memory.extraction.relations.repeats import LIGHT, difference, swaps_a_word
from jepa_memory.text.patterns import pattern

_PEOPLE = pattern(rf"\b{RELATIVE}s?\b")
_ATTITUDES = frozenset(("like", "want", "fear", "allergy"))  # one can have these towards any number of things
_POSSESSING = "have drive ride use keep subscribe"
_COUNTED = "have keep earn weigh take pay work"  # "I have two cats" corrects "I have one cat"
_ONE_AT_A_TIME = "drive ride use bank study work prefer date shop commute wake sleep rent support run live"
_RIVALS = 0.45  # the least cosine at which "I use Emacs now" replaces "I use Vim", as "I use Docker now" must not
# A person has one of each, so another number or kind replaces the old one without a "now".
_GRADED = pattern(r"\b(?:size|in (?:my )?(?:\w+ )?(?:year|grade)|wake|bed|level|floor)\b")
_KINDS = pattern(
    r"\b(?:m|am|is|live) (?:on )?(?:an? |the )(\w+) (?:floor|belt|visa|contract|tariff)|\bonly \w+ (\w+)$|dating (\w+)$"
)
# The states in a group exclude each other.
_STATES = re.split(
    r",\s+",
    """broken fixed healed working, hurts sore painful injured sprained better healed fine, open closed shut,
    sick better recovered healthy, pending approved rejected refused denied granted accepted, valid expired renewed,
    long short, full part, high low normal, together married divorced separated engaged single, rent own,
    lost missing found, beginner intermediate advanced fluent, junior senior, temporary permanent, sale sold,
    blocked leaking cleared fixed, slow fast, empty full, noisy quiet, indoor outdoor, early late, cheap expensive,
    easy hard, good bad""",
)


def contradicts(old: Meaning, new: Meaning, cosine: float) -> bool:
    if old.past or not old.sequence or not new.sequence:
        return False
    if old.negative != new.negative:
        return not new.past and (_denies(old, new) if old.negative else _denies(new, old))
    if old.negative or new.added:
        return False
    return _in_an_opposite_state(old, new) or (not new.past and (_regrades(old, new) or _swaps(old, new, cosine)))


def _denies(denial: Meaning, claim: Meaning) -> bool:
    denied, claimed = denial.topic - stem_set(LIGHT), claim.topic - stem_set(LIGHT)
    same_verb = denial.sequence[0] == claim.sequence[0]
    if not denied:  # "I can't", "I quit my job"
        return denial.topic == claim.topic or (denial.ended and same_verb and denial.sequence == ("work",))
    if same_verb or denial.topic <= claim.topic or claim.topic <= denial.topic:
        if denied == claimed:
            return True
    elif not denial.ended:
        return False  # "I can't play chess" says nothing about "I have a chess set"
    # A general denial covers its cases, but not the rest of a list, a taste in detail, or an allergy.
    if not denied <= claimed or "and" in claim.tokens or _ATTITUDES & claimed:
        return False
    if _PEOPLE.search(" ".join(claimed - denied)):
        return False
    if denial.ended:
        return same_verb or claim.sequence[0] in stem_set(_POSSESSING)
    return same_verb and len(denial.topic) > 1


def _in_an_opposite_state(old: Meaning, new: Meaning) -> bool:
    """ "Open" and "closed", "happy" and "unhappy"."""
    gone, come, shared = old.topic - new.topic, new.topic - old.topic, old.topic & new.topic
    if len(come) > 1:
        come -= {"have"}
    if len(gone) != 1 or len(come) != 1 or not shared or old.tokens[0] != new.tokens[0] or _ATTITUDES & shared:
        return False
    if any(word[0].isdigit() for word in shared):  # "opens at nine", "closes at nine"
        return False
    if any(f"{prefix}{word}" in new.tokens for word in old.tokens[-2:] for prefix in ("un", "dis")):
        return True
    if not any(gone | come <= stem_set(group) for group in _STATES):
        return False
    # "A long coat" and "a short coat" may be two coats, but "I rent my flat" and "I own my flat" are one flat.
    if new.tokens[0] == "i" and new.sequence[-1] not in come and not (new.changed or shared & {"hair", "work"}):
        return new.sequence[0] in come and not {"my", "our"}.isdisjoint(new.tokens)
    return True


def _regrades(old: Meaning, new: Meaning) -> bool:
    """ "I wear a size 12" and "I wear a size 10"."""
    if len(old.tokens) != len(new.tokens) or _ATTITUDES & new.topic:
        return False
    swapped = [pair for pair in zip(old.tokens, new.tokens, strict=True) if pair[0] != pair[1]]
    if len(swapped) != 1 or len(old.topic ^ new.topic) != 2 or _PEOPLE.search(" ".join(swapped[0])):
        return False
    said = " ".join(new.tokens)
    if all(word[0].isdigit() for word in old.topic ^ new.topic):
        return bool(_GRADED.search(said))
    return any(swapped[0][1] in found.groups() for found in _KINDS.finditer(said))


def _swaps(old: Meaning, new: Meaning, cosine: float) -> bool:
    """The same sentence with another number, another order of preference or, after "now", another object."""
    if old.sequence[0] != new.sequence[0]:
        return False
    verb, (gone, come) = new.sequence[0], difference(old, new)
    if not gone and not come:
        return verb in stem_set("prefer") and old.sequence != new.sequence
    if not swaps_a_word(old, new):
        return False
    if all(word[0].isdigit() for word in gone | come):
        counts = len(come) == 1 and re.search(r"(?<! at)(?<! on)(?<! in) \d+ [a-z$€£]", " ".join(new.tokens))
        return new.changed or bool(counts and verb in stem_set(_COUNTED) and new.sequence[1] in come)
    if not new.changed or _PEOPLE.search(" ".join(gone | come)):
        return False
    if "instead" in new.tokens:
        return True
    if new.tokens[0] in ("my", "our"):  # "my laptop runs Linux now"
        verb = new.sequence[1] if len(new.sequence) > 2 and new.sequence[1] not in come else ""
    return verb in stem_set(_ONE_AT_A_TIME) and cosine >= _RIVALS
