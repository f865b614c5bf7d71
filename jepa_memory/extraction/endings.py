"""Facts that say what has come to an end: "I paid off my loan", "my bike was stolen", "the boiler is fixed"."""

import re
from functools import cache

from jepa_memory.extraction.lexicon import any_of, pattern
from jepa_memory.extraction.meaning import Meaning, read, stems

_ENDED = pattern(
    r"(?P<who>I|my \w+)(?:'ve|'m| have| has| am| is)?(?: just| finally| recently| now)? (?:"
    + any_of("""(?:switched|changed|moved|retired|resigned|recovered|graduated)_from (?:came|come|paid|shaved)_off off
        (?:(?:dropped|moved|pulled|grew|grown)_)?out_of got(?:ten)?_over quit cancell?ed back_from(?=.*_leave)
        left(?!_(?:my|our)_(?!job|band|club|team)) (?:closed|deleted|sold|returned|scrapped)(?=_(?:my|our|the)_)
        passed(?=_my_probation) had(?=_my_.*(?:operation|surgery))""")
    + r"|(?P<done>finished|completed|submitted|handed in)) (?!(?:to|for|at|in|on)\b)"
    r"(?P<a>.+?)(?:$| (?:to|for|last|on \d|in \d|now)\b)"
    r"|I(?:'ve| have)? (?:had|got|let) (?P<b>.+) (?:removed|taken (?:out|off)|off|lapse|expire)\b"
    r"|(?P<c>(?:my|our) .+?)(?: has| have| was| were| is| got| been| just)* "
    + any_of("died dead passed_away put_down stolen sold cancell?ed called_off written_off ended over$ expired lapsed")
    + r"\b|I\b.* (?:instead of|rather than) (?P<d>.+)"
)
_UNDER_WAY = pattern(r"(?:I|we|my \w+)(?:'m|'re| am| are| is) (?:\w+ly |still )?(?:\w+ing|on|in)\b")
_GAINED = pattern(r"(?:I|we)(?:'ve| have)?(?: just| finally)? (?:bought|adopted|learn(?:ed|t)(?: how)? to) (.+)")
_DIED = pattern(r"((?:my|our) [\w ]+?) (?:has |just )?(?:died|passed away|is dead|was put down)\b")
_ONLY_ONE = pattern(r"\b(?:mom|mum|mother|dad|father|wife|husband|partner|grand\w+|dog|cat|(?-i:[A-Z])\w+)$")
_ALIVE = pattern(r" (?:still )?(?:lives|works|is (?:\d|\w+ing\b|in\b|ill|sick|unwell|alive|well|\w+ (?:years|and)))")
_PARTED = pattern(r"(?:broke|broken|split) up with (\w+)|(\w+) and I (?:have )?(?:broke|broken|split) up")
# What one can be doing with a thing, such that its end is the end of the fact.
_HOLDING = "have use take wear read write study live member sing play drive ride work go house wait list subscribe pay"

# The states in a group exclude each other.
_STATES = """broken fixed healed working|hurts sore painful injured sprained better healed fine|open closed shut
    sick better recovered healthy|pending approved rejected refused denied granted accepted|valid expired renewed
    long short|full part|high low normal|together married divorced separated engaged single|rent own|lost missing found
    beginner intermediate advanced fluent|junior senior|temporary permanent|blocked leaking cleared fixed|sale sold
    slow fast|empty full|noisy quiet|indoor outdoor|early late|cheap expensive|easy hard|good bad"""
_SEQUELS = [
    (pattern(before), pattern(after))
    for before, after in (
        (r"I(?:'m| am) (?:\w+ \w+ )?(?:pregnant|expecting)", r"I(?:'ve| have)? (?:had (?:my|the|our) baby|g\w+ birth)"),
        (
            r"I(?:'m| am) (?:unemployed|out of work|between jobs|job.hunting|looking for (?:a (?:new )?job|work))$",
            r"I(?:'ve| have)? (?:(?:found|got|have|started|landed) a (?:new )?job|(?:now )?work (?:at|as|for) )",
        ),
        (
            r"I (?:work (?:at|as|for) (?!night|home)|have a job)",
            r"I(?:'ve|'m| have| am| was| got)?(?: been| just| now)? (?:retired(?: now)?$|unemployed|fired$|laid off$"
            r"|made redundant$|lost my job)",
        ),
        (r"I(?:'m| am) single$", r"I(?: have a (?:girlfriend|boyfriend|partner)|(?:'m| am) (?:dating|seeing someone))"),
        (r"I(?:'m| am) (?:a )?(?:vegan|vegetarian)$", r"I(?:'ve)?(?: now)? (?:eat|started eating) (?:meat|chicken)\b"),
        (r"I(?:'m| am) learning to drive|I can't drive", r"I(?:'ve| have)? (?:passed|got) my driv\S+ (?:test|licen)"),
        (r"I (?:have no|don't have(?: any)?) (?:kids|children)$", r"I have an? (?:son|daughter|baby)\b"),
        (r"I(?:'m| am) an? (?:\w+ )?student$", r"I(?:'ve| have)?(?: just)? graduated(?: now)?$"),
        (
            r"I live (?:alone|by myself|on my own)$",
            r"I(?:'ve)?(?: now)? (?:live|moved in) with (?!.*\b(?:cat|dog)s?\b)my",
        ),
        (r"I live with my (?!.*\b(?:cat|dog)s?\b)", r"I(?: now)? live (?:alone|by myself|on my own)\b"),
        (
            r"I work (?:from home|remotely)$",
            r"I(?:'m back| now work| work) (?:in|from) (?:the|an) office(?: now| again)?$",
        ),
        (
            r"I (?:cycle|walk|drive|take the \w+) to work$",
            r"I (?:cycle|walk|drive|take the \w+) to work (?:now|instead)",
        ),
    )
]


@cache
def _holding() -> frozenset[str]:
    return frozenset(stems(_HOLDING.split()))


@cache
def _states() -> list[frozenset[str]]:
    return [frozenset(stems(group.split())) for group in re.split(r"[|\n]", _STATES)]


def ends(old: str, meaning: Meaning, new: str) -> bool:
    """Whether `new` names the end of what `old`, which has that meaning, says."""
    if any(before.match(old) and after.match(new) for before, after in _SEQUELS):
        return True
    if meaning.negative and (gained := _GAINED.match(new)):
        return meaning.sequence[:1] in (("have",), ("can",)) and meaning.sequence[1:] == read(gained[1]).sequence
    if meaning.negative or meaning.past or {"like", "allergy", "want"} & meaning.topic:
        return False
    if (died := _DIED.match(new)) and _ONLY_ONE.search(died[1]) and old.lower().startswith(died[1].lower()):
        return bool(_ALIVE.match(old, len(died[1])))
    if "and" in meaning.tokens:
        return False
    if parted := _PARTED.search(new):
        partners = stems(["dating", "boyfriend", "girlfriend", "partner"])
        return read(parted[1] or parted[2]).topic <= meaning.topic and not meaning.topic.isdisjoint(partners)
    if not (ended := _ENDED.match(new)) or (ended["done"] and not _UNDER_WAY.match(old)):
        return False
    who = ended["who"] or "I"
    if not re.match(r"(?:I|we)\b" if who == "I" else re.escape(who), old, re.IGNORECASE):
        return False
    thing = read(ended["a"] or ended["b"] or ended["c"] or ended["d"]).topic - _holding()
    return bool(thing) and thing == meaning.topic - _holding() - read(who).topic


def turns(old: Meaning, new: Meaning) -> bool:
    """The same thing in a state that excludes the old one: "open" and "closed", "happy" and "unhappy"."""
    gone, come = old.topic - new.topic, new.topic - old.topic
    if len(come) > 1:
        come -= {"have"}
    if len(gone) != 1 or len(come) != 1 or old.negative or new.negative or old.past or new.added:
        return False
    shared = old.topic & new.topic
    if not shared or old.tokens[0] != new.tokens[0] or {"like", "want", "fear", "allergy"} & shared:
        return False
    if any(word[0].isdigit() for word in shared):  # "opens at nine", "closes at nine"
        return False
    if any(f"{prefix}{word}" in new.tokens for word in old.tokens[-2:] for prefix in ("un", "dis")):
        return True
    # "A long coat" and "a short coat" may be two coats.
    if new.tokens[0] == "i" and new.sequence[-1] not in come and not (new.changed or shared & {"hair", "work"}):
        return new.sequence[0] in come and bool({"my", "our"} & set(new.tokens)) and _exclusive(*gone, *come)
    return _exclusive(*gone, *come)


def _exclusive(first: str, second: str) -> bool:
    negated = any(prefix + first == second or prefix + second == first for prefix in ("un", "dis"))
    return negated or any({first, second} <= group for group in _states())
