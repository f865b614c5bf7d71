"""The word classes that the rules share."""

import re

from jepa_memory.text.patterns import any_of, lower, pattern


def words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


LONGEST_FACT = 400  # characters. Patterns read no more than this at once, which bounds their backtracking
JAPANESE = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")
CAPITAL = "(?-i:[A-ZÀ-Þ])"  # for use inside a pattern that ignores case

FIRST_PERSON = words("i i'm im i've ive i'll i'd we we're we've we'll weve")
AUXILIARIES = words("""am is are was were has have had do does did can could will would should shall may might must
    isn't aren't wasn't doesn't don't didn't can't won't hasn't haven't isnt doesnt dont didnt cant wont""")
IRREGULAR_PAST = words("""went got had made took came saw met bought sold lost won grew gave left quit ran found began
    became broke built ate drank flew drove wrote read taught spent paid fell kept did was were put threw caught""")
FILLERS = words("""oh ah aw um uh hmm well yes yeah yep yup no nope nah ok okay hi hello hey wow cool nice great awesome
    sure thanks lol haha hahaha btw fyi actually anyway also and but so plus honestly personally really sorry please
    though although because since cause cuz unfortunately sadly luckily true right man too then just tbh ugh""")

RELATIVE = any_of("""wife, husband, partner, spouse, girlfriend, boyfriend, fianc[eé]e?, mother, mom, mum, father, dad
    parent, sister, brother, son, daughter, kid, child, children, baby, twin, grandma, grandmother, grandpa, grandfather
    grandson, granddaughter, aunt, uncle, cousin, niece, nephew, friend, roommate, flatmate, boss, manager, colleague
    coworker, neighbou?r, family, dog, puppy, cat, kitten, pet, bird, parrot, horse, rabbit, hamster""")
MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_UP_TO_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty"""
NUMBERS = {word: value for value, word in enumerate(_UP_TO_TWENTY.split())}
MONTH, WEEKDAY, NUMBER = any_of(MONTHS), any_of(WEEKDAYS), any_of(NUMBERS)

_MISSPELT = pattern(
    r"(?<![\w'./@-])(?:i(?:m|ve)?|(?:do|does|did|ca|wo|is|are|was|have|has)nt|gonna|wanna)(?![\w/@-]|\.\w)"
)
_SPELLING = {"i": "I", "im": "I'm", "ive": "I've", "gonna": "going to", "wanna": "want to"}


def tidy(text: str) -> str:
    """Single spaces, a capital I and the apostrophes that people leave out."""
    text = " ".join(text.replace("’", "'").split())
    return _MISSPELT.sub(lambda found: _SPELLING.get(lower(found[0])) or f"{found[0][:-1]}'t", text)
