"""Things of which a person has one at a time: a home town, an employer, an age."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from jepa_memory.extraction.lexicon import CAPITAL, NUMBER, RELATIVE, WEEKDAY, tidy
from jepa_memory.text.patterns import any_of, pattern

_OWNER = pattern(
    r"(?:(?:now|actually|these days),? )?"
    rf"(?:(?:I|we|my \w+ and I)\b|(?:my|our) (?!favou?rite)(?P<who>(?:[\w-]+ )?{RELATIVE}s?\b(?: {CAPITAL}\w+)?))"
)
_ADVERBS = r"(?: (?:now|currently|just|recently|actually|still|finally|already|officially))*"
_DOES = rf"(?:'ve| have| has)?{_ADVERBS}"
_IS = rf"{_ADVERBS}(?:'m|'re| am| are| is|'ve been| have been){_ADVERBS}"
_MY = r"(?:my|our) (?:new |current )?"
_NEW_JOB = r"(?:got|started|took) a (?:new )?job"
_VALUE = r"(?P<value>.+)"
_END = r"(?=$|,| (?:now|again|these days|since|and|but|on \d|in (?:\w+ )?\d))"
_PROFESSION = any_of("""nurse, doctor, teacher, student, engineer, developer, programmer, designer, lawyer, accountant
    manager, chef, architect, analyst, scientist, consultant, dentist, pharmacist, electrician, plumber, mechanic, pilot
    professor, journalist, therapist, librarian, cashier, barista, waiter, waitress, paramedic, firefighter, officer
    intern, carpenter""")
_JUDGEMENT = any_of("good, great, decent, bad, terrible, awful, hopeless, keen, amateur, aspiring, former, retired, ex")
_TRADE = rf"(?!{_JUDGEMENT}\b)(?:[\w-]+ ){{0,2}}{_PROFESSION}\b(?!')"
_TRANSPORT = any_of("bus, train, car, bike, bicycle, plane, air, boat, ferry, taxi, tram, foot, the, what, feel")
# One also moves to software, and no encoder tells Ubuntu from a small town.
_SOFTWARE = any_of(r"""linux, ubuntu, debian, fedora, arch, windows, mac(?:os|book)?, android, ios, iphone, firefox
    chrome, python, rust, typescript, react, vue, \w*sql\w*, postgres, aws, azure, gcp, docker, kubernetes, git\w*
    \w*vim, emacs, vs ?code, slack, teams, notion, obsidian, spotify""")
_AGE = rf"(?!one$)(?:\d{{1,3}}|{NUMBER}|\w+ty(?:[ -]{NUMBER})?)"
_NO_FAVOURITE = r"(?!(?:\w+ing (?:in|at|on|up|down|\w+ive)|closed|broken|gone|on|in|at|too|not)\b)"

_WATASHI = (
    r"(?:今は|現在は?|最近|(?:私|僕|俺|わたし)[はの]|、|\d+年[^に]{0,12}に)*+"
    r"(?:(?P<who>[妻夫母父姉妹兄弟娘]|息子|両親|友達|彼女|彼氏)[はが])?"
)
_IRU = "(?:います|いる|る|ます)"
_SHITA = "し(?:まし)?た"
_DESU = r"(?P<value>.+?)(?:です|だ|になりました|に変わりました)?$"

# Each form is matched against what follows the owner, or against the whole fact if it starts with none.
_FORMS = {
    "home": (
        rf"(?:{_DOES} lives?|{_IS} (?:living|based)) in {_VALUE}",
        rf"{_DOES} (?:moved|relocated)(?: back)?(?: from [\w ]+?)? to (?!{_SOFTWARE}\b){_VALUE}",
        rf"{_WATASHI}(?:[^は]+から)?(?P<value>[^は]+?)[にへ](?:住んで{_IRU}|(?:引っ?越|移住){_SHITA})",
    ),
    "employer": (
        rf"(?:{_DOES} (?:works?|started(?: working)?|{_NEW_JOB})|{_IS} working)(?: as [\w -]+?)? (?:at|for) {_VALUE}",
        rf"{_IS} (?:an? {_TRADE} at|employed (?:at|by)) {_VALUE}",
        rf"{_MY}(?:employer is|job is at) {_VALUE}",
        rf"{_WATASHI}(?P<value>[^は]+?)(?:(?:で働いて|に勤めて){_IRU}|に(?:転職|就職|入社){_SHITA})",
    ),
    "job": (
        rf"(?:{_DOES} (?:works?|{_NEW_JOB})|{_IS} working)(?: at [\w -]+?)? as (?!\w+ as |a team\b)(?:an? )?{_VALUE}",
        rf"(?:{_IS} an?|{_DOES} (?:became an?|(?:got|been|was) promoted to)) (?P<value>{_TRADE})",
        rf"{_WATASHI}(?:仕事|職業)は{_DESU}",
    ),
    "name": (
        rf"(?:my (?:first |full |real )?name(?:'s| is){_ADVERBS}|(?:'m| am) called| changed my name to) {_VALUE}",
        rf"{_WATASHI}名前は{_DESU}",
    ),
    "nickname": (
        rf"(?:{_DOES} go by(?! {_TRANSPORT}\b)|(?:please )?call me|{_MY}nickname is) {_VALUE}",
        rf"{_WATASHI}(?:ニックネーム|あだ名)は{_DESU}",
    ),
    "age": (
        rf"(?:{_IS}|{_DOES} turned) (?P<value>{_AGE})(?: years old)?(?: now| on [\d-]+)?$",
        rf"{_WATASHI}(?=\d+[歳才](?:です|だ|になりました)?$)(?P<value>\d+)",
    ),
    "status": (
        rf"(?:{_IS}|{_DOES} got) (?P<value>single|engaged|married|divorced|separated|widowed)(?:{_END}| to {CAPITAL})",
    ),
    "diet": (rf"(?:{_IS}|{_DOES} (?:went|became|gone|become)) (?:an? )?(?P<value>vegan|vegetarian|pescatarian){_END}",),
    "car": (rf"{_DOES} drives? an? (?={CAPITAL}){_VALUE}",),
    "favourite": (
        rf"{_MY}favou?rite (?P<of>[\w ]+?) is{_ADVERBS} {_NO_FAVOURITE}{_VALUE}",
        r"(?P<value>\w.*) is (?:now )?my (?:new )?favou?rite (?P<of>\w+)",
        rf"{_WATASHI}(?:一番)?好きな(?P<of>[^は]+)は(?:今は)?{_DESU}",
    ),
}
_PATTERNS = {name: [pattern(form) for form in forms] for name, forms in _FORMS.items()}

_VALUE_END = pattern(
    r" (?:now|these days|since|with|for|as|and|but|because|on|in|at|from|last|this|near|when|again)\b|[,(]"
)
# What held long ago, or holds part of the time, does not fill the slot.
_NOT_THE_MAIN_ONE = pattern(
    r"\b"
    + any_of(rf"""when I was, as a (?:kid|child|teen\w*|student), years ago, on the side, in my (?:spare|free) time
        (?:on|at) (?:the )?(?:weekend|{WEEKDAY})s, in (?:the )?(?:summer|winter)s?, at heart""")
    + r"\b"
)
# "I work at night" names no employer, and "I live in fear" no place.
_NO_VALUE = pattern(
    any_of(r"""night, home, least, times, (?:the )?weekends?, fun, free, money, a living, fear, hope, denial, the moment
        (?:about |\w+ )?hours\b.*, \d+(?::\d+)? ?(?:[ap]m)?(?: \w+day)?""")
    + "$"
)
_NAME = re.compile(
    r"(?:Dr\.? |[^\Wa-z]\S* |van |von |de ){0,3}[^\Wa-z]\S*$|(?!\w+ed |(?:on|in|not|too|very) )\S+(?: \S+)?$"
)
_REGION = pattern(
    "(?:the )?"
    + any_of(r"""us, usa, uk, united \w+, america, canada, mexico, brazil, argentina, chile, peru, colombia, england
        scotland, wales, ireland, france, spain, portugal, italy, germany, austria, switzerland, belgium, netherlands
        denmark, norway, sweden, finland, iceland, poland, greece, turkey, ukraine, russia, india, pakistan, china
        japan, korea, south \w+, taiwan, thailand, vietnam, indonesia, philippines, australia, new zealand, egypt
        nigeria, kenya, israel, europe, asia, africa, california, texas, florida, ohio, oregon, colorado, illinois
        michigan, georgia, virginia, arizona, massachusetts, ontario, \w+shire, 日本, アメリカ""")
    + "$"
)
_DESCRIBED = re.compile(r"(?i:an?|my|our|the) (?![A-Z]\w+$)|.*(?:マンション|アパート|一軒家|実家|会社$|病院$)")

KIND = "kind"  # the scope of a value that describes and does not name: "a small flat"


@dataclass(frozen=True, slots=True)
class Slot:
    name: str
    owner: str  # empty for the user
    scope: str  # values compete only within a scope: a town does not replace "a small flat", or its country
    value: str


def slots(text: str, names: Collection[str] = _PATTERNS.keys()) -> list[Slot]:
    """The slots with these names that a fact fills."""
    said, filled = tidy(text).rstrip(".!。"), []
    owner = _OWNER.match(said)
    predicate, who = (said[owner.end() :], owner["who"] or "") if owner else (said, "")
    for name in names:
        for form in _PATTERNS[name]:
            if (found := form.match(predicate)) and (value := _value(name, found["value"])):
                parts = {"who": who, "of": ""} | found.groupdict("")
                filled.append(Slot(name, parts["who"].lower(), parts["of"] or _scope(name, value), value))
    return [] if filled and _NOT_THE_MAIN_ONE.search(said) else filled


def _value(name: str, said: str) -> str | None:
    if name in ("age", "favourite"):
        return said
    value = _VALUE_END.split(said)[0]
    return None if _NO_VALUE.match(value) or (name in ("name", "nickname") and not _NAME.match(value)) else value


def _scope(name: str, value: str) -> str:
    if name in ("home", "employer"):
        return "region" if _REGION.match(value) else KIND if _DESCRIBED.match(value) else ""
    return KIND if name == "job" and value.endswith("student") else ""  # many students have a job too
