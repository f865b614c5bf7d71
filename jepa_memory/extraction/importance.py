"""How much a fact matters, and its tags, from its wording."""

from jepa_memory.extraction.lexicon import LONGEST_FACT, RELATIVE
from jepa_memory.text.patterns import pattern

ASKED_FOR = 0.9  # what the user said to remember
_ORDINARY = 0.5
_NO_ALLERGY = pattern(
    r"(?:\bnot|n't|\bno|no longer|never|outgr\w+)(?: \w+){0,3} (?:allerg|intoleran)"
    r"|アレルギー[はがで]{1,2}(?:ない|ありません)"
)
_KINDS = [
    (tag, importance, pattern(rf"\b(?:{english})\b|{japanese}"))
    for tag, importance, english, japanese in (
        ("allergy", 1.0, r"allerg(?:y|ies|ic)|anaphyla\w+|epipen|intoleran(?:t|ce)|co?eliac", "アレルギー"),
        ("name", 0.9, r"^(?:my (?:\w+ )?(?:nick)?name|I go by|I'm called)", "名前は|ニックネーム|あだ名"),
        (
            "health",
            0.8,
            r"diabet\w+|asthma\w*|pregnant|medication|diagnosed|epilep\w+|migraines?|surgery",
            "持病|喘息|糖尿|妊娠",
        ),
        (
            "diet",
            0.8,
            r"vegan|vegetarian|pescatarian|halal|kosher|gluten|(?:\w+n't|never|not) (?:eat|drink)",
            "ベジタリアン|ーガン",
        ),
        ("home", 0.7, r"liv(?:e|ing) in|moved (?:back )?to|I'm from", "住んで|引っ?越|出身"),
        ("work", 0.7, r"work(?:ing)? (?:at|as|for|in)|job|career", "働いて|勤めて|仕事|転職"),
        ("relationship", 0.6, rf"{RELATIVE}s?|married", "[妻夫母父姉妹兄弟娘]|息子|家族|飼って"),
        ("preference", 0.6, r"love|like|enjoy|prefer|hate|dislike|favou?rite|can't stand", "好き|好物|嫌い|苦手"),
        ("habit", 0.6, r"every|usually|always|daily|weekly", "毎[日朝晩週]"),
    )
]


def weigh(text: str) -> tuple[float, tuple[str, ...]]:
    """The importance of the weightiest kind of fact that the text is, and all its kinds as tags."""
    head = text[:LONGEST_FACT].replace("’", "'")
    kinds = {tag: importance for tag, importance, cue in _KINDS if cue.search(head)}
    if "allergy" in kinds and _NO_ALLERGY.search(head):
        del kinds["allergy"]
    return max(kinds.values(), default=_ORDINARY), tuple(kinds)
