"""Cuts English into clauses, each with its place in the message. One pass over the tokens, with no parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from jepa_memory.extraction.lexicon import AUXILIARIES, FILLERS, FIRST_PERSON, IRREGULAR_PAST, LONGEST_FACT, words

# Verbs that can go on from an earlier subject: "I live in Oslo and work at Acme".
STATIVE = words("""love like hate enjoy prefer adore dislike live work have am speak own play study teach drive eat
    drink don't dont can't cant never moved grew allergic born""")
PROGRESSIVE = words("""going moving flying travelling traveling heading visiting planning living working studying
    learning training hoping""")
EVENTS = words("""bought got went saw made took won lost found met sold started finished joined adopted booked ordered
    visited watched decided signed picked""")
TIMELY = words("now sometimes usually lately recently currently nowadays yesterday today tomorrow")

_TOKEN = re.compile(r"\w+(?:(?:['/:@&+-]|\.(?![\u3040-\u9fff])|,(?=\d{3}))\w+)*[+#%]{0,2}|\n|[^\w\s]")
_STOPS = frozenset(".!?;\n…。！？")
_ABBREVIATIONS = words("mr mrs ms dr st mt prof vs e.g i.e u.s u.k jr sr approx")
_PAUSES = frozenset(",-–—:(")
_JOINERS = _PAUSES | words("and but so because since though although plus cause cuz & also")
_POSSESSIVES = words("my our")
_CONTRACTED_SUBJECTS = words("it's they they're he's she's that's")
_OTHER_SUBJECTS = _CONTRACTED_SUBJECTS | words("he she it you its you're hes shes thats there's his her their which")
_NEW_TOPIC = words("the this that there maybe hopefully")
_WH_WORDS = words("what how where why")
_ASKING = _WH_WORDS | words("""what's whats who any can could would should do does did is are will please suggest
    recommend tell give help show find thanks thank let's call remember""")
_COMMANDS = words("don't dont use avoid keep make no")
# After these, "I" goes on with the same clause: "when I was young", "should I", "he thinks I".
_EMBEDDING = AUXILIARIES | words("""when whenever if unless that what where wherever why how who which whether
    before after until till while than like once think thinks thought know knows knew say says said saying wish hope
    reckon reckons
    guess bet mean believe believes feel sure glad suppose imagine pretend assume everything anything something
    all time or me mention mentioned""")
_RELATIVE_HEADS = words("the every only all any how things stuff people")
_PREPOSITIONS = words("at in on with to for from of visiting")
_DETERMINERS = words("a an my our some two three")
_ANOTHER_CLAUSE = AUXILIARIES | words("who that which he she they and")
_BEFORE_INFINITIVE = words("to would could might should will i'd i'll can")
_BEHIND, _AHEAD = 30, 7  # words that are looked at on each side of a possible cut


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    start: int
    joiner: str  # the word or mark before it; empty at the start of a sentence or in a run-on
    asks: bool  # a question mark closes it


def sentences(text: str) -> Iterator[list[Clause]]:
    """Each sentence's clauses, but for those too long to be a fact."""
    tokens: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] not in _STOPS:
            tokens.append(token)
        elif tokens and not (token[0] == "." and tokens[-1][0].lower() in _ABBREVIATIONS):
            yield list(_clauses(text, tokens, asks=token[0] in "?？"))
            tokens = []
    if tokens:
        yield list(_clauses(text, tokens, asks=False))


def is_verb(word: str) -> bool:
    """Whether the word has the form of a finite verb after a third-person subject."""
    return word in AUXILIARIES or word in IRREGULAR_PAST or (word.endswith(("s", "ed")) and not word.endswith("'s"))


def _clauses(text: str, tokens: list[re.Match[str]], *, asks: bool) -> Iterator[Clause]:
    lowered = [token[0].lower() for token in tokens]
    first = 0
    for cut in range(1, len(tokens) + 1):
        last = cut == len(tokens)
        if not last and not _opens(lowered[max(first, cut - _BEHIND) : cut], lowered[cut : cut + _AHEAD]):
            continue
        end = cut
        while end > first and lowered[end - 1] in _JOINERS:
            end -= 1
        start = tokens[first].start()
        if end > first and len(said := text[start : tokens[end - 1].end()]) <= LONGEST_FACT:
            joiner = lowered[first - 1] if first and lowered[first - 1] in _JOINERS else ""
            yield Clause(said, start, joiner, asks and last)
        first = cut


def _opens(before: list[str], ahead: list[str]) -> bool:
    """Whether a new clause starts between the two runs of words."""
    word, previous, following = ahead[0], before[-1], "".join(ahead[1:2])
    if word in TIMELY and following in FIRST_PERSON:
        return previous in _JOINERS
    if len(before) == 1 and previous in TIMELY:
        return False
    if word in FIRST_PERSON:
        return _opens_with_i(before, ahead)
    if word in _POSSESSIVES:
        return _opens_with_my(before, ahead)
    if word in _CONTRACTED_SUBJECTS and len(before) > 2 and previous not in _EMBEDDING:
        return True
    if _opens_a_question(ahead) and previous not in AUXILIARIES and previous not in _WH_WORDS:
        return True
    return previous in _JOINERS and _opens_after_a_joiner(before, ahead)


def _opens_with_i(before: list[str], ahead: list[str]) -> bool:
    previous, following = before[-1], "".join(ahead[1:2])
    if previous == "and":  # "my wife and I" is one subject
        return not (before[0] in _POSSESSIVES and len(before) <= 4 and not any(map(is_verb, before[2:])))
    if previous == "since" and (following in ("was", "were", "last") or following.endswith("ed")):
        return False
    if previous in _JOINERS or before[-2:] in (["spare", "time"], ["free", "time"]):
        return True
    if previous == "as" and "as" in before[-6:-1]:  # "as soon as I can"
        return False
    if previous in _EMBEDDING or before[-2:] in (["tell", "you"], ["told", "you"]) or len(ahead) < 3:
        return False
    # A run-on, as in "love the beach I live in Nice", and no relative clause, as in "the job I have is dull".
    states = ahead[0] in ("i'm", "im") or following in STATIVE
    stands_alone = states and ahead[2] not in AUXILIARIES and ahead[2] not in _JOINERS
    return stands_alone or _RELATIVE_HEADS.isdisjoint(before[-3:])


def _opens_with_my(before: list[str], ahead: list[str]) -> bool:
    previous = before[-1]
    if all(earlier in FILLERS or not earlier[0].isalnum() for earlier in before):
        return True
    if not _has_predicate(ahead):
        return False
    if previous == "and" and before[0] in _POSSESSIVES and len(before) <= 3:  # "my mum and my dad are"
        return False
    if before[:3] == ["when", "i", "was"] and 3 < len(before) < 7:
        return previous not in _PREPOSITIONS
    return previous in _JOINERS or (previous not in _EMBEDDING and ahead[1] in ("name", "favorite", "favourite"))


def _has_predicate(ahead: list[str]) -> bool:
    for index, word in enumerate(ahead[2:6], 2):
        following = "".join(ahead[index + 1 : index + 2])
        if word in _JOINERS or word in FIRST_PERSON or word in ("who", "that"):
            return word == "and" and following in FIRST_PERSON
        if word in AUXILIARIES or (is_verb(word) and following and following not in _JOINERS):
            return True
    return False


def _opens_a_question(ahead: list[str]) -> bool:
    """Even with no mark before it: "do you", "what do you", "how about"."""
    if ahead[0] in _WH_WORDS:
        return ahead[1:2] == ["about"] or (len(ahead) > 2 and ahead[1] in AUXILIARIES)
    if ahead[0] in ("do", "can", "should") and ahead[1:2] == ["i"]:
        return len(ahead) > 3  # not "so do I"
    return ahead[0] in AUXILIARIES and ahead[1:2] in (["you"], ["u"])


def _opens_after_a_joiner(before: list[str], ahead: list[str]) -> bool:
    word, joiner = ahead[0], before[-1]
    if word in _NEW_TOPIC and joiner in ("but", "so", "though", "although"):
        return joiner != "but" or not AUXILIARIES.isdisjoint(ahead)
    if joiner == "and" and before[0] in _POSSESSIVES and len(before) <= 3:  # "my son and his wife are"
        return False
    if word in _OTHER_SUBJECTS or (joiner, word) == ("and", "if"):
        return len(ahead) > 1
    if (word in ("if", "when") and joiner in ("but", "so")) or (word in _COMMANDS and joiner == "so"):
        return True
    if joiner in _PAUSES and word not in ("who", "and", "but"):
        phrase = list(takewhile(lambda each: each not in _JOINERS, ahead))
        if not AUXILIARIES.isdisjoint(phrase[1:4]):  # a subject and its verb
            return True
    if word in _ASKING:
        return joiner != "and" or word not in ("do", "help", "give", "can", "will")
    return _drops_subject(before, ahead)


def _drops_subject(before: list[str], ahead: list[str]) -> bool:
    """True for "I live in Oslo and work at Acme", but not for "I want to move and live abroad"."""
    word, joiner = ahead[0], before[-1]
    if len(ahead) < 2 or ahead[1] in _JOINERS or joiner not in (",", "and", "but", "also", "&"):
        return False
    if word in PROGRESSIVE:
        listed = any(earlier.endswith("ing") and earlier not in PROGRESSIVE for earlier in before)
        return not listed and (joiner == "," or before[0] in ("i'm", "im"))
    if word in EVENTS:  # "I went to town and bought a hat", but not "I have been there and got a hat"
        if len(before) <= 4 or before[0] not in ("i", "we") or joiner != "and" or ahead[1] not in _DETERMINERS:
            return False
        return (before[1] in IRREGULAR_PAST or before[1].endswith("ed")) and _ANOTHER_CLAUSE.isdisjoint(before[2:-1])
    if word not in STATIVE or (word == "like" and joiner == ","):
        return False
    infinitive = any(
        earlier in _BEFORE_INFINITIVE and before[index - 1] not in ("allergic", "moved", "married", "going")
        for index, earlier in enumerate(before)
    )
    return not infinitive or word in ("am", "don't", "dont", "love", "hate", "allergic")
