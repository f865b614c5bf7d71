"""The facts that rules find in a message, in English and Japanese.

`voices` blanks what the writer does not assert, `english` and `japanese` read the rest, and a clause that touches a
secret is dropped.
"""

import re
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.importance import weigh
from jepa_memory.extraction.lexicon import JAPANESE
from jepa_memory.extraction.rules.english import english_facts
from jepa_memory.extraction.rules.japanese import japanese_facts
from jepa_memory.extraction.rules.voices import own_words
from jepa_memory.text.secrets import secret_spans

_HIRAGANA = re.compile(r"[\u3041-\u3096]")
_BORROWED = 6  # an English fact may hold fewer hiragana than this, as a word or a title


def rule_facts(message: str) -> list[Candidate]:
    """In the message's order, with dates as written and no category."""
    text = own_words(message)
    found = list(english_facts(text))
    if JAPANESE.search(text):
        found = [fact for fact in found if fact.text[0].isascii() and len(_HIRAGANA.findall(fact.text)) < _BORROWED]
        found += japanese_facts(text)
    safe = sorted(_without_secrets(found, message), key=lambda fact: fact.span)
    return [replace(fact, importance=max(fact.importance, weigh(fact.text)[0])) for fact in safe]


def _without_secrets(facts: list[Candidate], message: str) -> list[Candidate]:
    secrets = secret_spans(message)
    starts = [start for start, _ in secrets]
    reach = [0, *accumulate((end for _, end in secrets), max)]  # how far the first n secrets extend
    return [fact for fact in facts if reach[bisect_right(starts, fact.span[1])] <= fact.span[0]]
