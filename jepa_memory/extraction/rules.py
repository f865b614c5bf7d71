"""The facts that rules find in a message, in English and Japanese."""

import re
from bisect import bisect_left
from itertools import accumulate

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.english import english_facts
from jepa_memory.extraction.japanese import japanese_facts
from jepa_memory.extraction.lexicon import JAPANESE
from jepa_memory.extraction.masking import secret_spans

# Code, quoted lines and transcripts are someone else's words, or memories that were recalled and sent back.
_BLOCK = re.compile(r"```(?:[^`]|`(?!``))*+(?:```)?|^[ \t]{0,8}(?:>|(?i:assistant|system|ai):).*", re.MULTILINE)
_QUOTE = re.compile(r'"(?:[^"\\\n]|\\.){0,4000}+"|“[^“”]{0,4000}+”|「[^「」]{0,4000}+」')
_TITLE = re.compile(r"[^.!?。]{0,60}")
_SPEECH = re.compile(r"\b(?:i|im|my|we)\b|私|僕|です|ます|好き", re.IGNORECASE)
_KANA = re.compile(r"[\u3041-\u3096]")


def rule_facts(message: str) -> list[Candidate]:
    """In the message's order, with dates as written. A clause that touches a secret is left out."""
    text = _QUOTE.sub(_unless_title, _BLOCK.sub(_blank, message.replace("’", "'")))
    found = list(english_facts(text))
    if JAPANESE.search(text):
        found = [fact for fact in found if fact.text[0].isascii() and len(_KANA.findall(fact.text)) < 6]
        found += [fact for fact in japanese_facts(text) if _KANA.search(text, *fact.span)]
    secrets = secret_spans(message)
    reach = [0, *accumulate((end for _, end in secrets), max)]
    safe = [fact for fact in found if reach[bisect_left(secrets, (fact.span[1] + 1, 0))] <= fact.span[0]]
    return sorted(safe, key=lambda fact: fact.span)


def _blank(found: re.Match[str]) -> str:
    return "\n" * len(found[0])  # the same length, so that spans still point into the message


def _unless_title(found: re.Match[str]) -> str:
    """A short quotation inside a sentence names something: I love "Dune"."""
    inside = found[0][1:-1]
    return found[0] if _TITLE.fullmatch(inside) and not _SPEECH.search(inside) else _blank(found)
