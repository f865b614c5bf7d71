"""Cuts English into clauses, each with its place in the message. One pass over the tokens, with no parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from jepa_memory.extraction.lexicon import AUXILIARIES, FILLERS, FIRST_PERSON, IRREGULAR_PAST, words

_TOKEN = re.compile(r"\w+(?:(?:['/:@&+-]|\.(?![\u3040-\u9fff])|,(?=\d{3}))\w+)*[+#%]{0,2}|\n|[^\w\s]")
_STOPS = frozenset(".!?;\n…。！？")
_ABBREVIATIONS = words("mr mrs ms dr st mt prof vs e.g i.e u.s u.k jr sr approx")
_PAUSES = frozenset(",-–—:(")
_JOINERS = _PAUSES | words("and but so because since though although plus cause cuz & also")
_OTHER_SUBJECTS = words("""he she it they you he's she's it's its they're you're hes shes that's thats there's his her
    their which""")
_ASKING = words("""what what's whats how where why who any can could would should do does did is are will please suggest
    recommend tell give help show find thanks thank let's call remember""")
_INVERTED = AUXILIARIES | words("what how where why")
# After these, "I" goes on with the same clause: "when I was young", "should I", "he thinks I".
_EMBEDDING = AUXILIARIES | words("""when whenever if unless that what where wherever why how who which whether
    before after until till while than like once think thinks thought know knows knew say says said wish hope
    guess bet mean believe believes feel sure glad suppose imagine pretend assume everything anything something
    all time or me mention mentioned""")
_RELATIVE_HEADS = words("the every only all any how things stuff people")
STATIVE = words("""love like hate enjoy prefer adore dislike live work have am speak own play study teach drive eat
    drink don't dont can't cant never moved grew allergic born""")
PROGRESSIVE = words("""going moving flying travelling traveling heading visiting planning living working studying
    learning training""")
EVENTS = words("""bought got went saw made took won lost found met sold started finished joined adopted booked ordered
    visited watched decided signed picked""")
TIMELY = words("now sometimes usually lately recently currently nowadays yesterday today tomorrow")
_PREPOSITIONS = words("at in on with to for from of visiting")
_DETERMINERS = words("a an my our some two three")
_ANOTHER_CLAUSE = AUXILIARIES | words("who that which he she they and")
_UNREAL = words("to would could might should will i'd i'll can")

Token = re.Match[str]


@dataclass(frozen=True, slots=True)
class Clause:
    start: int
    end: int
    joiner: str  # the word or mark before it; empty at the start of a sentence or in a run-on
    asks: bool  # a question mark closes it


def sentences(text: str) -> Iterator[list[Clause]]:
    tokens: list[Token] = []
    for token in _TOKEN.finditer(text):
        if token[0] not in _STOPS:
            tokens.append(token)
        elif tokens and not (token[0] == "." and tokens[-1][0].lower() in _ABBREVIATIONS):
            yield list(_clauses(tokens, asks=token[0] in "?？"))
            tokens = []
    if tokens:
        yield list(_clauses(tokens, asks=False))


def is_verb(word: str) -> bool:
    """Whether the word has the form of a finite verb after a third-person subject."""
    return word in AUXILIARIES or word in IRREGULAR_PAST or (word.endswith(("s", "ed")) and not word.endswith("'s"))


def _clauses(tokens: list[Token], *, asks: bool) -> Iterator[Clause]:
    lowered = [token[0].lower() for token in tokens]
    first = 0
    for index in range(1, len(tokens) + 1):
        last = index == len(tokens)
        if not last and not _opens(lowered[max(first, index - 30) : index], lowered[index : index + 7]):
            continue
        end = index
        while end > first and lowered[end - 1] in _JOINERS:
            end -= 1
        if end > first:
            joiner = lowered[first - 1] if first and lowered[first - 1] in _JOINERS else ""
            yield Clause(tokens[first].start(), tokens[end - 1].end(), joiner, asks and last)
        first = index


def _opens(before: list[str], ahead: list[str]) -> bool:
    """Whether a new clause starts between the two runs of words."""
    word, previous, following = ahead[0], before[-1], ahead[1] if len(ahead) > 1 else ""
    joined = previous in _JOINERS
    if word in TIMELY and following in FIRST_PERSON:
        return joined
    if len(before) == 1 and previous in TIMELY:
        return False
    if word in FIRST_PERSON:
        if previous == "and":  # "my wife and I" is one subject
            return not (before[0] in ("my", "our") and len(before) <= 4 and not any(map(is_verb, before[2:])))
        if previous == "since" and (following in ("was", "were", "last") or following.endswith("ed")):
            return False
        if previous == "as" and "as" in before[-6:-1]:  # "as soon as I can"
            return False
        relative = not _RELATIVE_HEADS.isdisjoint(before[-3:]) and not _stands_alone(ahead)
        return joined or not (previous in _EMBEDDING or relative or len(ahead) < 3)
    if word in ("my", "our"):
        if all(earlier in FILLERS or not earlier.isalnum() for earlier in before):
            return True
        if before[:3] == ["when", "i", "was"] and 3 < len(before) < 7 and previous not in _PREPOSITIONS:
            return _has_predicate(ahead)
        subject = _has_predicate(ahead) and not (previous == "and" and before[0] in ("my", "our") and len(before) <= 3)
        return subject and (joined or (previous not in _EMBEDDING and following in ("name", "favorite", "favourite")))
    if (
        word in ("it's", "they", "they're", "he's", "she's", "that's")
        and len(before) > 3
        and previous not in _EMBEDDING
    ):
        return True
    if word in _INVERTED and following in ("you", "u", "about") and previous not in _INVERTED:
        return True
    if not joined:
        return False
    if previous in ("but", "so", "though", "although") and word in (
        "the",
        "this",
        "that",
        "there",
        "maybe",
        "hopefully",
    ):
        return previous != "but" or not AUXILIARIES.isdisjoint(ahead)
    if (
        word in _OTHER_SUBJECTS
        or (word in ("if", "when") and previous in ("but", "so"))
        or (previous, word) == ("and", "if")
    ):
        return bool(following)
    if (
        previous in _PAUSES
        and word not in ("who", "and", "but")
        and not AUXILIARIES.isdisjoint(_until_joiner(ahead)[1:4])
    ):
        return True
    if word in _ASKING:
        return previous != "and" or word not in ("do", "help", "give", "can", "will")
    return _drops_subject(before, word, following)


def _stands_alone(ahead: list[str]) -> bool:
    """A run-on, as in "love the beach I live in Nice", and no relative clause, as in "the job I have is dull"."""
    if len(ahead) < 3 or ahead[2] in AUXILIARIES or ahead[2] in _JOINERS:
        return False
    return ahead[0] in ("i'm", "im") or ahead[1] in STATIVE


def _until_joiner(ahead: list[str]) -> list[str]:
    return list(takewhile(lambda word: word not in _JOINERS, ahead))


def _has_predicate(ahead: list[str]) -> bool:
    for index, word in enumerate(ahead[2:6], 2):
        if word in _JOINERS or word in FIRST_PERSON or word in ("who", "that"):
            return word == "and" and ahead[index + 1 : index + 2] == ["i"]
        if word in AUXILIARIES or (is_verb(word) and len(ahead) > index + 1 and ahead[index + 1] not in _JOINERS):
            return True
    return False


def _drops_subject(before: list[str], word: str, following: str) -> bool:
    """ "I live in Oslo and work at Acme", but not "I want to move and live abroad"."""
    if not following or following in _JOINERS or before[-1] not in (",", "and", "but", "also", "&"):
        return False
    if word in PROGRESSIVE:
        listed = any(earlier.endswith("ing") and earlier not in PROGRESSIVE for earlier in before)
        return not listed and (before[-1] == "," or before[0] in ("i'm", "im"))
    if word in EVENTS:  # "I went to town and bought a hat", but not "I have been there and got a hat"
        simple = (
            len(before) > 4 and before[0] in ("i", "we") and (before[1] in IRREGULAR_PAST or before[1].endswith("ed"))
        )
        return simple and before[-1] == "and" and following in _DETERMINERS and _ANOTHER_CLAUSE.isdisjoint(before[2:-1])
    if word not in STATIVE or (word == "like" and before[-1] == ","):
        return False
    infinitive = any(
        earlier in _UNREAL and before[index - 1] not in ("allergic", "moved", "married", "going")
        for index, earlier in enumerate(before)
    )
    return not infinitive or word in ("am", "don't", "dont", "love", "hate", "allergic")
