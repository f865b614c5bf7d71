"""Puts English into one plain wording, so that two ways of saying a thing come out alike."""

import re
import unicodedata

from jepa_memory.extraction.lexicon import NUMBER, NUMBERS
from jepa_memory.text.patterns import any_of

_OPENER = any_of(r"""ok(?:ay)?, oh, um+, uh, ugh, hey, yeah, yes, yep, so, well, anyway, honestly, again, also, and, but
    plus, note, please, basically, don't forget, (?:keep|bear) in mind, did i mention, to repeat, once more
    (?:just )?(?:a )?(?:quick |friendly )?(?:reminder|heads up), for (?:reference|context|what it's worth)
    (?:as|like) (?:i|you)(?:'ve)? (?:said|say|mentioned|told you|know)(?: before| earlier)?
    i (?:think i |may have |already )?(?:told you|mentioned), in case (?:i|it) \w+(?:'t)? \w+(?: it)?
    in case you forgot""")
_ANYWHERE = any_of("""lol, haha, btw, tbh, fyi, by the way, you know, remember, though, (?:as|like) i said, as you know
    these days, at the moment, right now, as well, any more, any longer, for a living, by (?:trade|profession)
    of course, if you recall, just so you (?:know|remember), if that (?:helps|matters), unfortunately, sadly
    for the record, back(?= in [12])""")
_ASIDE = re.compile(rf"^(?:(?:{_OPENER}|{_ANYWHERE})\b[,:! ]*)+|,? \b{_ANYWHERE}\b|, (?:right|ok|okay)$")

_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_NUMBER = re.compile(rf"\b({any_of(NUMBERS | _TENS)})(?:(?<=ty) ({NUMBER}))?\b")

# In order: each sees what the earlier ones made.
_IDIOMS = (
    (r"\b(?:can't|cannot) (?:stand|bear|abide)\b|\b(?:hat|dislik|loath|despis)(?:e|es|ed)\b|\bdetests?\b", "not like"),
    (r"n't care for\b", " not like"),
    (r"^(.+) (?:is|are)(n't| not)? (?:really )?(?:my (?:thing|cup of tea|passion)|(?<=t )for me)$", r"i do\2 like \1"),
    (r"\b(?:crazy|mad|passionate|wild) about\b|\b(?:obsessed with|partial to|hobby(?: of mine)?)\b", "like"),
    (r"\b(?:like|love)s? (.+) (?:(?:more|better) than\b|(?:best|most)$)", r"prefer \1 "),
    (r"\b(like|love|hate)s? me\b", r"\1 oneself"),
    (
        r"\b(?:(?:have|try|need) to )?(?:avoids?|(?:stay|keep) away from|steer clear of)\b",
        "not eat",
    ),  # mostly said of food
    (r"\bskips?\b(?= breakfast| lunch| dinner)", "not eat"),
    (r"\bteetotal\w*", "not drink"),
    (r"\bdrink(?:ing)?$", "drink alcohol"),
    (r"\bnon ?(?=smoker|drinker|swimmer|driver)", "not "),
    (r"\bex (?=\w+er\b)|\b(?:an? )?former (?=\w+$)", "no longer "),
    (r"(?:'d| would) rather(?: have)?\b", " prefer"),
    (r"\b(?:unemployed|jobless|out of work)\b", "not work"),
    (r"\ban only child\b", "not have sibling"),
    (r"\bchild ?(?:less|free)\b", "not have child"),
    (r"\b(?:bad|terrible|awful|hopeless|useless|rubbish) (?=at\b|with\b)", "not good "),
    (r"\b(?:badly|poorly)$", "not well"),
    (r"\bnever learn(?:ed|t)(?: how)? to\b", "not can"),
    (r"\bprone to\b|(?:\bwas|\bha(?:ve|s) been|'ve been|\bgot) diagnosed with\b", " have"),
    (r"(?:'m| am) (?:an?|the) (?:mum|mom|mother|dad|father|parent) (?:of|to) (\d+)$", r" have \1 child"),
    (r"(?:'m| am) (?:an?|the) (?:mum|mom|mother|dad|father|parent|owner) (?:of|to)\b", " have"),
    (r"^my (?:dog|cat|pet) is (?=an? )", "i have "),
    (r"\b(?:works?|working|employed) as\b", "is"),
    (r"\bcommute by\b", "go to work by"),
    (r"\bgot (?=married|engaged|divorced)", "was "),
    (r"\bborn on (?!.*\d{4})", "birthday "),
    (r"\b(?:is up|comes? to an end)(?= in| on)|\b(?:valid (?:until|till)|expires|runs out)\b", "ends"),
    (r"\b(?:a )?(?:big|huge|massive|avid|keen|great) (?=fan|lover|\w+er\b)|\bfalls? (?=on|in)|\ba member of", ""),
)
_CONTRACTIONS = (
    (r"\bcan't\b|\bcannot\b|\bunable to\b", "not can"),
    (r"\bwon't\b", "not will"),
    (r"n't\b", " not"),
    (r"'d like\b|'d love\b", " want"),
    (r"'ll\b", " will"),
    (r"\b(i|we)'ve (?=an? |no |\d)", r"\1 have "),
    (r"\b(?:have|has) (?=been\b|got\b|never\b|\w+ed\b|given\b|outgrown\b)", ""),
)
_QUANTITIES = (
    (r"\ba decade\b", "10 years"),
    (r"\ba fortnight\b", "2 weeks"),
    (r"\bhalf an hour\b", "30 minutes"),
    (r"\b(bed|pay|lunch|dinner)(?:time|day)\b", r"\1"),
    (r"\bonce (?:a|per|every) ", ""),
    (r"\b(\d+)k\b", r"\g<1>000"),
    (r"(?<=\d) in the morning", " am"),
    (r"(?<=\d) (?:in the (?:afternoon|evening)|at night)", " pm"),
    (r"\b(?:years?|yrs?) (?:old|of age)\b|\baged?\b(?= (?:is )?\d)|\bo'clock\b", ""),
    (r"(?<=\d)(?:st|nd|rd|th)\b|(?<=\d),(?=\d{3})|(?<=\b[a-z])\.(?=[a-z]\b)|(?<=\d):00", ""),
    (r"(?<=\d) ?([ap])m\b", r" \1.m"),
)
_REWRITES = [(re.compile(source), plain) for source, plain in (*_IDIOMS, *_CONTRACTIONS, *_QUANTITIES)]


def plainly(text: str) -> str:
    said = _ASIDE.sub("", re.sub(r"(?<=[a-z])-", " ", folded(text)))
    said = _NUMBER.sub(lambda found: str((NUMBERS | _TENS)[found[1]] + NUMBERS.get(found[2], 0)), said)
    for source, plain in _REWRITES:
        if source.search(said):  # most do not match, and a search costs less than a substitution
            said = source.sub(plain, said)
    return said


def folded(text: str) -> str:
    """In lower case, without accents."""
    text = text.lower()
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
