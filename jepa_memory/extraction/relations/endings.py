"""Facts that say what has come to an end: "I paid off my loan", "my bike was stolen", "I had my baby"."""

import re

from jepa_memory.extraction.lexicon import CAPITAL, MONTHS
from jepa_memory.extraction.relations.claims import Claim
from jepa_memory.extraction.relations.meaning import read, stem_set
from jepa_memory.text.patterns import any_of, pattern

_I_AM = r"I(?:'m| am)"
_I_HAVE = r"I(?:'ve| have)?(?: just| finally| now)?"

_LEAVES = any_of(rf"""(?:switched|changed|moved|retired|resigned|recovered|graduated) from, got(?:ten)? over, quit
    (?:(?:came|come|paid|shaved) )?off, (?:(?:dropped|moved|pulled|grew|grown) )?out of, back from(?=.* leave)
    left(?= {CAPITAL}| (?:my|our|the) (?:\w+ )?(?:job|band|club|team|choir|company|army))
    left(?= nursery| school| uni| college)
    cancell?ed, (?:closed|deleted|sold|returned|scrapped)(?= (?:my|our|the) ), had(?= my .*(?:operation|surgery))""")
_IS_OVER = any_of("stolen, sold, cancell?ed, called off, written off, ended, over$, expired, lapsed")
_DIES = any_of("died, dead, passed away, put down")
_WHO_HAS = r"(?P<who>I|my \w+)(?:'ve|'m| have| has| am| is)?(?: just| finally| recently| now)?"
_THING = r"(?!(?:to|for|at|in|on)\b)(?P<thing>.+?)(?:$| (?:to|for|last|on \d|in \d|now)\b)"
_HAS_BEEN = r"(?: has| have| was| were| is| got| been| just)*"
# Each names the thing that ended.
_ENDINGS = (
    pattern(rf"{_WHO_HAS} {_LEAVES} {_THING}"),
    pattern(rf"{_I_HAVE} (?:had|got|let) (?P<thing>.+) (?:removed|taken (?:out|off)|off|lapse|expire)\b"),
    pattern(rf"(?P<thing>(?:my|our) .+?){_HAS_BEEN} {_IS_OVER}\b"),
    pattern(r"I\b.* (?:instead of|rather than) (?P<thing>.+)"),
)
_FINISHED = pattern(rf"{_WHO_HAS} (?:finished|completed|submitted|handed in) {_THING}")
_UNDER_WAY = pattern(r"(?:I|we|my \w+)(?:'m|'re| am| are| is) (?:\w+ly |still )?(?:\w+ing|on|in)\b")
# What one can be doing with a thing, such that its end is the end of the fact.
_HOLDING = """have use take wear read write study live member sing play drive ride work go house wait list subscribe pay
    trip"""

_DIED = pattern(rf"(?P<thing>(?:my|our) [\w ]+?){_HAS_BEEN} {_DIES}\b")
_MACHINE = pattern(r"\b(?:car|van|truck|phone|iphone|laptop|computer|pc|tablet|watch|battery|wifi|internet)$")
_ONLY_ONE = pattern(rf"\b(?:mom|mum|mother|dad|father|wife|husband|partner|grand\w+|dog|cat|{CAPITAL}\w+)$")
_ALIVE = pattern(r" (?:still )?(?:lives|works|is (?:\d|\w+ing\b|in\b|ill|sick|unwell|alive|well|\w+ (?:years|and)))")
_GAINED = pattern(rf"{_I_HAVE} (?:bought|adopted|learn(?:ed|t)(?: how)? to) (.+)")
_PARTED = pattern(r"(?:broke|broken|split) up with (\w+)|(\w+) and I (?:have )?(?:broke|broken|split) up")

_ALONE = r"live (?:alone|by myself|on my own)"
_WITH_PEOPLE = r"with my (?!.*\b(?:cat|dog)s?\b)"
_COMMUTE = r"I (?:cycle|walk|drive|take the \w+) to work"
# A state, and the news that ends it without naming it.
_SEQUELS = [
    (pattern(state), pattern(news))
    for state, news in (
        (rf"{_I_AM} (?:\w+ \w+ )?(?:pregnant|expecting)", rf"{_I_HAVE} (?:had (?:my|the|our) baby|g\w+ birth)"),
        (
            rf"{_I_AM} (?:unemployed|out of work|between jobs|job.hunting|looking for (?:a (?:new )?job|work))$",
            rf"{_I_HAVE} (?:(?:found|got|have|started|landed) a (?:new )?job|work (?:at|as|for) )",
        ),
        (
            r"I (?:work (?:at|as|for) (?!night|home)|have a job)",
            r"I(?:'ve|'m| have| am| was| got)?(?: been| just| now)? "
            r"(?:(?:retired(?: now)?|fired|laid off|made redundant)$|unemployed|lost my job)",
        ),
        (rf"{_I_AM} single$", rf"I have a (?:girlfriend|boyfriend|partner)|{_I_AM} (?:dating|seeing someone)"),
        (rf"{_I_AM} (?:a )?(?:vegan|vegetarian)$", rf"{_I_HAVE} (?:eat|started eating) (?:meat|chicken)\b"),
        (rf"{_I_AM} learning to drive|I can't drive$", rf"{_I_HAVE} (?:passed|got) my driv\S+ (?:test|licen)"),
        (r"I (?:have no|don't have(?: any)?) (?:kids|children)$", r"I have an? (?:son|daughter|baby)\b"),
        (rf"{_I_AM} an? (?:\w+ )?student$", rf"{_I_HAVE} graduated(?: now)?$"),
        (rf"I {_ALONE}$", rf"{_I_HAVE} (?:live|moved in) {_WITH_PEOPLE}"),
        (rf"I live {_WITH_PEOPLE}", rf"I(?: now)? {_ALONE}\b"),
        (
            r"I work (?:from home|remotely)$",
            r"I(?:'m back| now work| work) (?:in|from) (?:the|an) office(?: now| again)?$",
        ),
        (rf"{_COMMUTE}$", rf"{_COMMUTE} (?:now|instead)"),
    )
]


def ends(old: Claim, new: Claim) -> bool:
    if any(state.match(old.said) and news.match(new.said) for state, news in _SEQUELS):
        return True
    meaning = old.meaning
    if meaning.negative:  # "I don't have a car", "I bought a car"
        gained = _GAINED.match(new.said)
        return bool(gained and meaning.sequence in ((verb, *read(gained[1]).sequence) for verb in ("have", "can")))
    if meaning.past or {"like", "allergy", "want"} & meaning.topic:
        return False
    if died := _DIED.match(new.said):
        return _dies(old, died)
    if parted := _PARTED.search(new.said):
        partners = stem_set("dating boyfriend girlfriend partner")
        return read(parted[1] or parted[2]).topic <= meaning.topic and not meaning.topic.isdisjoint(partners)
    forms = (*_ENDINGS, _FINISHED) if _UNDER_WAY.match(old.said) else _ENDINGS
    return any(_is_about(old, ending) for form in forms if (ending := form.match(new.said)))


def _dies(old: Claim, died: re.Match[str]) -> bool:
    who = died["thing"]
    if _ONLY_ONE.search(who) and old.said.lower().startswith(who.lower()):
        return bool(_ALIVE.match(old.said, len(who)))
    return not _MACHINE.search(who) and _is_about(old, died)  # a dead phone is charged again


def _is_about(old: Claim, ending: re.Match[str]) -> bool:
    """Whether the old fact says no more than that its subject has, or does, the thing that ended."""
    who = ending.groupdict().get("who", "I")
    if "and" in old.meaning.tokens or not pattern(r"(?:I|we)\b" if who == "I" else re.escape(who)).match(old.said):
        return False
    thing = read(ending["thing"]).topic - stem_set(_HOLDING)
    held = old.meaning.topic - stem_set(_HOLDING) - read(who).topic
    return bool(thing) and thing in (held, held - stem_set(" ".join(MONTHS)))
