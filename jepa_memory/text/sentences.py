"""Sentences, words and quoting."""

import json
import re

from jepa_memory.text.words import word_pattern

_JSON = json.JSONEncoder(ensure_ascii=False)
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DMS][rst]\.)(?<!\bMrs\.)\s+|(?<=[。！？])|\n")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|" + word_pattern(r"\u3040-\u30ff\u3400-\u9fff"))


def sentences(text: str) -> list[str]:
    return [sentence for part in _BREAK.split(text) if (sentence := part.strip())]


def words(text: str) -> list[str]:
    """In lower case and without apostrophes; in Chinese and Japanese, each character."""
    return _WORD.findall(text.casefold().replace("'", "").replace("’", ""))


def quote(text: str) -> str:
    """One line that nothing inside it can end, so a memory cannot pose as a heading or a speaker."""
    return _JSON.encode(" ".join(text.split()))
