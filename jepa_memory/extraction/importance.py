"""How much a fact matters, and its tags, from its wording."""

from jepa_memory.extraction.lexicon import RELATIVES, any_of, pattern

_READ = 400
_NO_ALLERGY = pattern(
    r"(?:\bnot|n't|\bno|no longer|never|outgr\w+)(?: \w+){0,3} (?:allerg|intoleran)"
    r"|アレルギー[はがで]{1,2}(?:ない|ありません)"
)
_KINDS = {
    "allergy": (1.0, pattern(r"\b(?:allerg(?:y|ies|ic)|anaphyla\w+|epipen|intoleran(?:t|ce)|co?eliac)\b|アレルギー")),
    "name": (0.9, pattern(r"^(?:my (?:\w+ )?(?:nick)?name\b|I go by\b|I'm called\b)|名前は|ニックネーム|あだ名")),
    "health": (
        0.8,
        pattern(
            r"\b(?:diabet\w+|asthma\w*|pregnant|medication|diagnosed|epilep\w+|migraines?"
            r"|surgery)\b|持病|喘息|糖尿|妊娠"
        ),
    ),
    "diet": (
        0.8,
        pattern(
            r"\b(?:vegan|vegetarian|pescatarian|halal|kosher|gluten|(?:n't|never|not)"
            r" (?:eat|drink))\b|ベジタリアン|ーガン"
        ),
    ),
    "home": (0.7, pattern(r"\b(?:liv(?:e|ing) in|moved (?:back )?to|I'm from)\b|住んで|引っ?越|出身")),
    "work": (0.7, pattern(r"\b(?:work(?:ing)? (?:at|as|for|in)|job|career)\b|働いて|勤めて|仕事|転職")),
    "relationship": (0.6, pattern(rf"\b(?:{any_of(RELATIVES)}s?|married)\b|[妻夫母父姉妹兄弟娘]|息子|家族|飼って")),
    "preference": (
        0.6,
        pattern(r"\b(?:love|like|enjoy|prefer|hate|dislike|favou?rite" r"|can't stand)\b|好き|好物|嫌い|苦手"),
    ),
    "habit": (0.6, pattern(r"\b(?:every|usually|always|daily|weekly)\b|毎[日朝晩週]")),
}


def weigh(text: str) -> tuple[float, tuple[str, ...]]:
    """The importance of the weightiest kind of fact that the text is, and all its kinds as tags."""
    head = text[:_READ].replace("’", "'")
    tags = [tag for tag, (_, cue) in _KINDS.items() if cue.search(head)]
    if "allergy" in tags and _NO_ALLERGY.search(head):
        tags.remove("allergy")
    return max((_KINDS[tag][0] for tag in tags), default=0.5), tuple(tags)
