"""Helpers that build regular expressions."""

import re
from collections.abc import Iterable


def any_of(listed: str | Iterable[str]) -> str:
    """A pattern for any of the phrases. In a string, ", " or a new line parts them, even inside brackets."""
    phrases = re.split(r",?\n\s*|, ", listed.strip()) if isinstance(listed, str) else listed
    return f"(?:{'|'.join(phrases)})"


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


def lower(found: str) -> str:
    """Lower-case a match as the word lists spell it. `re.IGNORECASE` also matches Turkish İ and ı for i."""
    return found.translate(str.maketrans("İıſ", "iis")).lower()
