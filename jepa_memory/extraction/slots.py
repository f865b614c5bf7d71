"""Things of which a person has one at a time: a home town, an employer, an age. A new value replaces the old."""

import re
from dataclasses import dataclass

from jepa_memory.extraction.lexicon import NUMBERS, RELATIVES, any_of, pattern, tidy

_ADVERBS = r"(?: (?:now|currently|just|recently|actually|still|finally|already|officially))*"
_OWNER = pattern(
    rf"(?:(?:now|actually|these days),? )?(?:(?:I|we|my \w+ and I)\b"
    rf"|(?:my|our) (?!favou?rite)(?P<who>(?:[\w-]+ )?{any_of(RELATIVES)}s?\b(?: (?-i:[A-Z])\w+)?))"
)
# The forms below are matched against what follows the owner, if there is one.
_DOES = rf"(?:'ve| have| has)?{_ADVERBS}"
_IS = rf"{_ADVERBS}(?:'m|'re| am| are| is|'ve been| have been){_ADVERBS}"
_MY = r"^(?:my|our) (?:new |current )?"
_WATASHI = (
    r"^(?:今は|現在は?|最近|(?:私|僕|俺|わたし)[はの]|、"
    r"|\d+年[^に]{0,12}に)*+(?:(?P<who>[妻夫母父姉妹兄弟娘]|息子|両親|友達|彼女|彼氏)[はが])?"
)
_DESU = r"(?:です|だ|になりました|に変わりました)?$"
_TRADE = (
    r"(?:[\w-]+ ){0,2}(?:nurse|doctor|teacher|student|engineer|developer|programmer"
    r"|designer|lawyer|accountant|manager|chef"
    r"|architect|analyst|scientist|consultant|dentist|pharmacist|electrician|plumber"
    r"|mechanic|pilot|professor|journalist"
    r"|therapist|librarian|cashier|barista|waiter|waitress|paramedic|firefighter|officer|intern|carpenter)\b"
)
_COUNT = rf"(?:\d{{1,3}}|{any_of(NUMBERS)}|\w+ty(?:[ -]{any_of(NUMBERS)})?)"
_FORMS = [
    (
        "home",
        rf"(?:{_DOES} (?:lives?|(?:moved|relocated)(?: back)?(?: from [\w ]+?)?)"
        rf"|{_IS} (?:living|based)) (?:in|to) (?P<value>.+)",
    ),
    (
        "home",
        rf"{_WATASHI}(?:[^は]+から)?(?P<value>[^は]+?)[にへ](?:住んで(?:います|いる|る"
        r"|ます)|(?:引っ?越し|移住し)(?:まし)?た)",
    ),
    (
        "employer",
        rf"(?:{_DOES} (?:works?|started(?: working)?|(?:got|started|took)"
        rf" a (?:new )?job)|{_IS} (?:working|employed))"
        r"(?: as [\w -]+?)? (?:at|for|by) (?P<value>.+)",
    ),
    ("employer", rf"{_IS} an? {_TRADE} at (?P<value>.+)"),
    ("employer", rf"{_MY}(?:employer is|job is at) (?P<value>.+)"),
    (
        "employer",
        rf"{_WATASHI}(?P<value>[^は]+?)(?:(?:で働いて|に勤めて)(?:います|いる|る|ます)"
        r"|に(?:転職|就職|入社)し(?:まし)?た)",
    ),
    (
        "job",
        rf"(?:{_DOES} (?:works?|(?:got|started) a (?:new )?job)"
        rf"|{_IS} working)(?: at [\w -]+?)? as (?:an? )?(?P<value>.+)",
    ),
    ("job", rf"(?:{_IS} an?|{_DOES} (?:became an?|(?:got|been|was) promoted to)) (?P<value>{_TRADE})"),
    ("job", rf"{_WATASHI}(?:仕事|職業)は(?P<value>.+?){_DESU}"),
    (
        "name",
        r"^(?:my (?:first |full |real )?name(?:'s| is)(?: now| actually)?|(?:'m| am)"
        r" called| changed my name to) (?P<value>.+)",
    ),
    ("name", rf"{_WATASHI}名前は(?P<value>.+?){_DESU}"),
    ("nickname", rf"(?:{_DOES} go by|^(?:please )?call me|{_MY}nickname is) (?P<value>.+)"),
    ("nickname", rf"{_WATASHI}(?:ニックネーム|あだ名)は(?P<value>.+?){_DESU}"),
    ("age", rf"(?:{_IS}|{_DOES} turned) (?P<value>{_COUNT})(?: years old)?(?: now| on [\d-]+)?$"),
    ("age", rf"{_WATASHI}(?P<value>\d+)[歳才]{_DESU}"),
    (
        "status",
        rf"(?:{_IS}|{_DOES} got) (?P<value>single|engaged|married|divorced|separated"
        r"|widowed)\b(?! (?:mom|mum|dad|parent|in\b|with))",
    ),
    (
        "diet",
        rf"(?:{_IS}|{_DOES} (?:went|became|gone|become)) (?:an? )?(?P<value>vegan"
        r"|vegetarian|pescatarian)\b(?! [a-z]+(?<!now)$)",
    ),
    ("car", rf"{_DOES} drives? an? (?P<value>(?-i:[A-Z]).+)"),
    ("favourite", rf"{_MY}favou?rite (?P<of>[\w ]+?) is{_ADVERBS} (?P<value>.+)"),
    ("favourite", r"^(?P<value>\w.*) is (?:now )?my (?:new )?favou?rite (?P<of>\w+)"),
    ("favourite", rf"{_WATASHI}(?:一番)?好きな(?P<of>[^は]+)は(?:今は)?(?P<value>.+?){_DESU}"),
]
_PATTERNS = [(name, pattern(source)) for name, source in _FORMS]
_VALUE_END = pattern(
    r" (?:now|these days|since|with|for|as|and|but|because|on|in|at|from|last|this|near|when|again)\b|[,(]"
)
_LONG_AGO = pattern(r"\b(?:when I was|as a (?:kid|child|teen\w*|student)|years ago)\b")
# "I work at night" names no employer, and "I live in fear" no place.
_NO_VALUE = pattern(
    r"(?:night|home|least|times|weekends?|fun|free|money|a living|fear|hope|the moment|\d+(?::\d+)? ?(?:[ap]m|hours)?)$"
)
_COUNTRIES = pattern(
    "(?:the )?"
    + any_of("""us usa uk united_\\w+ america canada mexico brazil argentina chile peru colombia england scotland
        wales ireland france spain portugal italy germany austria switzerland belgium netherlands denmark norway
        sweden finland iceland poland greece turkey ukraine russia india pakistan china japan korea south_\\w+
        taiwan thailand vietnam indonesia philippines australia new_zealand egypt nigeria kenya israel europe
        asia africa california texas florida ohio oregon colorado illinois michigan georgia virginia arizona
        massachusetts ontario 日本 アメリカ""")
    + "$"
)


@dataclass(frozen=True, slots=True)
class Slot:
    name: str
    owner: str  # empty for the user
    scope: str  # values compete only within a scope: a town does not replace "a small flat", or its country
    value: str


def slots(text: str, names: frozenset[str] | None = None) -> list[Slot]:
    """The slots that a fact fills: all of them, or those with the given names."""
    said, found = tidy(text).rstrip(".!。"), []
    owner = _OWNER.match(said)
    predicate, who = (said[owner.end() :], owner["who"] or "") if owner else (said, "")
    for name, form in _PATTERNS:
        if (names is None or name in names) and (match := form.match(predicate)) and not _LONG_AGO.search(said):
            parts = {"who": who} | match.groupdict("")
            value = parts["value"] if name == "favourite" else _VALUE_END.split(parts["value"])[0]
            if value and (name in ("age", "favourite") or not _NO_VALUE.match(value)):
                found.append(Slot(name, parts["who"].lower(), parts.get("of") or _scope(name, value), value))
    return found


def _scope(name: str, value: str) -> str:
    if name not in ("home", "employer"):
        return "kind" if name == "job" and value.endswith("student") else ""  # many students have a job too
    if _COUNTRIES.match(value):
        return "country"
    described = re.match(r"(?i:an?|my|our|the) (?![A-Z]\w+$)", value) or re.search(
        "マンション|アパート|一軒家|実家|会社$|病院$", value
    )
    return "kind" if described else ""
