"""The fields of a profile that a fact fills."""

import re

from jepa_memory.extraction.lexicon import LONGEST_FACT, WEEKDAY, tidy
from jepa_memory.extraction.slots import slots
from jepa_memory.text.patterns import any_of, pattern

_I = r"^I(?: (?:really|also|now|still|just|absolutely|currently|actually|recently|do))*"
_AM = r"^I(?:'m| am)(?: (?:really|also|now|still|very|severely|highly|deathly|currently))*"
_WATASHI = r"^(?:(?:私|僕|俺|わたし)[はの]、?)?(?:今は)?"
_DESU = r"(?:です|だ)?$"
_FROM_SLOTS = {"name": "name", "nickname": "nickname", "home": "home", "employer": "work", "job": "work"}
_NO_NAME = any_of(r"""\w{3,}(?:ian|can|ish|ese), french, dutch, german, greek, irish, swiss, welsh, czech, thai, asian
    muslim, hindu, sikh, buddhist, catholic, vegan, deaf, black, white""")
_FIELDS = [
    ("name", rf"^I'm (?!{_NO_NAME}$)((?-i:[A-Z][a-z]+))$"),
    (
        "allergies",
        rf"{_AM} allergic to (.+)|{_I} have an? (?:severe |mild |bad )?(.+) allergy|{_AM} (\w+)[ -]intolerant",
    ),
    ("allergies", rf"{_WATASHI}([^は]+?)[のに]?アレルギー(?:です|だ|があ|持ち|$)"),
    (
        "dislikes",
        rf"{_I} (?:hate|dislike|detest|can't stand|(?:don't|do not|no longer) (?:really )?(?:like|enjoy)) (.+)",
    ),
    ("dislikes", rf"{_AM} not (?:really )?(?:into|a (?:big )?fan of) (.+)"),
    ("dislikes", rf"{_WATASHI}([^は]+?)[がは](?:大?嫌い|苦手|好き(?:じゃ|では))"),
    ("likes", rf"{_I} (?:love|like|enjoy|adore|prefer) (.+)|{_AM} (?:into|a (?:big |huge )?fan of) (.+)"),
    ("likes", r"^my favou?rite [\w ]{0,30}?(?:is|are) (.+)|^(.+) (?:is|are) my favou?rite"),
    ("likes", rf"{_WATASHI}(?:([^は]+?)[がも]大?好き{_DESU}|(?:一番)?(?:好きな[^は]+|大?好物|趣味)は(.+?){_DESU})"),
    ("diet", rf"{_AM} (?:an? )?(vegan|vegetarian|pescatarian)\b|{_I} ((?:don't|do not|never|can't) (?:eat|drink) .+)"),
    (
        "habits",
        rf"^I ((?:usually|always|often) .+|.+ (?:every \w+|daily|weekly|on (?:{WEEKDAY}|weekend)s)\b.*)",
    ),
    ("habits", rf"{_WATASHI}(毎[日朝晩週月].+)"),
]
_PATTERNS = [(field, pattern(source)) for field, source in _FIELDS]
_WHEN = pattern(r" (?:now|anymore|these days|a lot|very much|so much|(?:on|in|in the week of) (?:\w+ )?\d{4}[\d-]*)$")


def profile_fields(text: str) -> list[tuple[str, str]]:
    """Only what the user says of themselves: a sister's home is not theirs."""
    said = tidy(text[:LONGEST_FACT]).rstrip(".!。")
    own = [slot for slot in slots(said, _FROM_SLOTS) if not slot.owner]
    fields = [(_FROM_SLOTS[slot.name], slot.value) for slot in own]
    for field, form in _PATTERNS:
        if found := form.search(said):
            value = _WHEN.sub("", next(group for group in found.groups() if group))
            values = re.split(r",? and |, |、", value) if field == "allergies" else [value]
            fields += [(field, value) for value in values if value]
    return fields
