"""Puts back the subject that chat leaves out: "love Thai food", "just got back from Rome", "as a nurse"."""

from jepa_memory.extraction.lexicon import CAPITAL
from jepa_memory.extraction.rules.clauses import EVENTS, PROGRESSIVE, STATIVE
from jepa_memory.text.patterns import any_of, pattern

OTHER = "other"  # a subject that is not the writer

_SELF = pattern(r"(?:I|we|my|our)\b")
_NO_NAME = any_of("back, at, on, when, if, later, tomorrow, tonight, now, an?, in, after, before, crazy, old, maybe")
_CALL_ME = pattern(
    r"(?:(?:you can|you may|everyone|people|friends|my friends) )?(?:just )?calls? me "
    rf"(?!{_NO_NAME}\b)([\w'-]+(?: {CAPITAL}[\w'-]+)?)"
)
_ROLE = pattern(r"(?:as|being) (an? (?!kid|child|teen|result|rule|joke|matter|test|start|bonus|example)[\w -]{3,30})$")
_KIN = pattern(r"(mom|mum|dad|grandma|grandpa|wife|husband)(?:('s)(?= \w+ing )|(?= (?:is|has|was|can|\w+s)\b))")
# "I'm colourblind, don't use red" ends on a command.
_COMMAND = pattern(r"(?:don't|never) (?:use|give|suggest|include|add|tell|make|show|put|say|mention|recommend|worry)\b")

# A clause that starts with one of these is about the writer, where "play some music" is a command.
_BARE_VERB = pattern(
    r"(?:(?:really|absolutely|recently|finally) )?"
    + any_of("""love, hate, adore, prefer, can't (?:stand|eat), lived? in, works? (?:at|as|for), moved, grew up, used to
        got (?:an?|married|engaged), (?:bought|adopted|started|quit)(?= )""")
    + r"\b"
)
_BARE_STATE = pattern(
    r"(?:(?:not|really|very|severely|currently) ){0,2}"
    + any_of(r"""allergic to, (?:going|flying|moving|heading|travell?ing) to (?!be\b), living in, working (?:at|as)
        planning (?:a|to), into(?= ), a (?:big |huge )?fan of, vegan$, vegetarian$, lactose intolerant""")
)

# These are about the writer only while the message has not turned to somebody else.
_PAST = any_of(r"""got(?! it| to\b| you), went, had (?:an?|my|some|to), took, made(?! me), bought, sold, spent, met, saw
    ran, won, lost, found, came, drove, flew, built, broke, finished, signed, decided, ended, picked, joined, booked
    watched, visited, tried, passed, ordered, planted, learned, played, applied, turned, started, graduated
    can(?:no|')t wait""")
_ONGOING = any_of("""working on, thinking (?:of|about), planning on, trying to, hoping to, training for, studying
    looking (?:into|forward to), saving (?:up|for), learning, getting ready (?:for|to), more of an?""")
_REPORTS = (
    ("I'm a", pattern(r"(?:big|huge) fan of ")),
    ("I've", pattern(r"(?:never |always )?been (?!there|a (?:while|long)|an age|ages)\w+ ")),
    ("I'm", pattern(rf"(?:still |currently |now )?{_ONGOING} (?!.*\b(?:is|are|was|can|will|would)\b)")),
    ("I", pattern(rf"(?:(?:recently|finally|already|never|even|almost|only) )*{_PAST} ")),
)

_PLAINER = (
    (pattern(r"^(I|I'm|I am)(?: (?:actually|definitely|honestly|totally|literally))+(?= )"), r"\1"),
    (pattern(r"^I do (?=(?:have|like|love|enjoy)\b)"), "I "),
    (pattern(r"^I(?:'ve|'ve got| have got) (?=(?:an?|no|two|three|four|five|\d+) )"), "I have "),
    (pattern(r"^(I'm|I am)(?: so| too| pretty| really)? busy (?=\w+ing\b)"), r"\1 "),
    (pattern(r"^(I'm|I am)(?: only| already| just)? ([1-9]\d)$"), r"\1 \2 years old"),
)


def subject_of(clause: str) -> str:
    """ "I", "We" or OTHER."""
    found = _SELF.match(clause)
    return found[0].title() if found and found[0].lower() in ("i", "we") else OTHER


def with_subject(said: str, previous: str) -> str:
    """`previous` is the subject of the clause that this one is joined to, or empty."""
    if name := _CALL_ME.match(said):
        return f"I go by {name[1]}"
    if role := _ROLE.match(said):
        return f"I'm {role[1]}"
    lowered, verb = uncapitalised(said), said.split()[0].lower()
    if previous != OTHER and not _SELF.match(said) and not _COMMAND.match(said):
        if verb == "born":
            return f"I was {lowered}"
        if _BARE_STATE.match(said) or (previous and verb in PROGRESSIVE):
            return f"We're {lowered}" if previous == "We" else f"I'm {lowered}"
        if _BARE_VERB.match(said) or (previous and (verb in STATIVE or verb in EVENTS)):
            return f"{previous or 'I'} {lowered}"
    if kin := _KIN.match(lowered):
        return f"My {kin[1]}{' is' if kin[2] else ''}{lowered[kin.end() :]}"
    said = said[0].upper() + said[1:]
    for wordy, plain in _PLAINER:
        said = wordy.sub(plain, said)
    return said


def as_report(said: str) -> str:
    """News with no subject, told as the writer's: "been learning Welsh lately"."""
    if len(said.split()) >= 4:
        for subject, form in _REPORTS:
            if form.match(said):
                return f"{subject} {uncapitalised(said)}"
    return said


def uncapitalised(text: str) -> str:
    return text[0].lower() + text[1:]
