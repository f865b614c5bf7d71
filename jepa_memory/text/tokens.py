"""A token count that needs no vocabulary and leans high."""

import re

LONGEST_TOKEN = 8  # characters

# Each match is one token. None spans a line break, so the count of lines is the sum of their counts.
_TOKEN = re.compile(
    r"""
      [A-Z]?[a-z]{1,6}(?![a-z]) | [A-Z]?[a-z]{1,4} | [A-Z]{1,2}   # a short word is one token, a long one more
    | '(?:s|t|m|d|re|ve|ll)\b
    | [ ](?=[0-9]) | [ ]{2,8}
    | [^ ]   # digits too: many models take them one by one
    """,
    re.VERBOSE,
)
_COSTLY = re.compile("[\u0900-\u1fff\u3400-\u9fff\uac00-\ud7af]")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def count_tokens(text: str) -> int:
    tokens = len(_TOKEN.findall(text))
    if text.isascii():
        return tokens
    return tokens + (len(_COSTLY.findall(text)) + 1) // 2 + 2 * len(_ASTRAL.findall(text))


def clip(text: str, max_tokens: int) -> str:
    """The text, or as much of its start as fits with an ellipsis."""
    if len(text) <= max_tokens and text.isascii():
        return text
    if len(text) <= LONGEST_TOKEN * max_tokens and count_tokens(text) <= max_tokens:
        return text
    low, high = 0, min(len(text), LONGEST_TOKEN * max_tokens)
    while low < high:
        middle = (low + high + 1) // 2
        if count_tokens(text[:middle]) < max_tokens:
            low = middle
        else:
            high = middle - 1
    space = text.rfind(" ", max(0, low - 20), low + 1)
    return text[: space if space > 0 else low] + "…"
