"""The judge: whether a new statement repeats a known fact, replaces or ends it, or is another fact.

For erasure, it also says whether a sentence gives a fact away.
"""

import math
import re
import textwrap
from difflib import SequenceMatcher
from typing import NamedTuple

from jepa_memory.encoders import EncoderSpec
from jepa_memory.extraction import japanese, network
from jepa_memory.extraction.network import CHANGE, REPEAT, TELLS, Network, softmax
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.text.dates import NUMBERS
from jepa_memory.text.words import words

LONGEST_FACT = 400  # characters; a longer text is a document, which only its exact twin repeats

# Numbers with their signs, and one-letter names: vitamin A, blood type O-, C++. The network hardly tells them apart.
_CODE = re.compile(
    r"(?<![\w-])-?\d+(?:[.,:/-]\d+)*|(?<=\S )(?!I\b)[A-Z]{1,2}(?:[+#]+|-(?!\w))|(?<=\w )[A-HJ-Z]\d*\b(?!['-])"
)
_NUMBERED = re.compile(  # a noun and its number, as a sentence's subject
    r"(?i)(?:the |my |our )?(?!(?:the|my|our) )(?P<thing>[a-z]+[a-rt-z]|bus)"
    r"(?: number)? #?(?P<id>[a-z-]{0,6}\d+)(?::| \w+(?:s|ed)\b| are\b)"
)
_CHECK_BOTH_WAYS = 0.3
_SYNONYM = 0.95  # the probability that a repeat needs where one content word differs
_CHUNK = 220  # characters
_SAME_SPELLING = 0.8  # the similarity from which two words count as spellings of one
_DIGITS = {word: str(value) for value, word in enumerate(NUMBERS)}


class Verdict(NamedTuple):
    """The probabilities that a new statement repeats a known fact, and that it changes it."""

    repeat: float = 0.0
    change: float = 0.0


class Judge:
    """Compares statements, and caches its verdicts. Make one for each batch of facts: erasure cannot reach a cache."""

    def __init__(self, model: Network) -> None:
        self._model = model
        self._verdicts: dict[tuple[str, str], Verdict] = {}
        self._told: dict[tuple[str, str], float] = {}

    def __call__(self, known: str, new: str) -> Verdict:
        if (known, new) not in self._verdicts:
            self._verdicts[known, new] = self._judge(known, new)
        return self._verdicts[known, new]

    def tells(self, fact: str, sentence: str) -> float:
        """The probability that a sentence gives this fact about the user away."""
        if (fact, sentence) not in self._told:
            # The network reads a long sentence a chunk at a time.
            chunks = textwrap.wrap(sentence, _CHUNK) if _comparable(fact, sentence) else []
            probabilities = [self._run(fact, chunk) for chunk in chunks]
            self._told[fact, sentence] = max((max(each[TELLS], each[REPEAT]) for each in probabilities), default=0.0)
        return self._told[fact, sentence]

    def _judge(self, known: str, new: str) -> Verdict:
        if plain(known) == plain(new):
            return Verdict(repeat=1.0)
        if max(len(known), len(new)) > LONGEST_FACT:
            return Verdict()
        if _other_subject(known, new):
            return Verdict()
        if japanese.is_japanese(known) and japanese.is_japanese(new):
            relation = japanese.relation(known, new)
            return Verdict(repeat=float(relation == "repeat"), change=float(relation == "change"))
        if not (readable(known) and readable(new)):
            return Verdict()
        probabilities = self._run(known, new)
        repeat = 0.0 if _codes_differ(known, new) else probabilities[REPEAT]
        if repeat >= _CHECK_BOTH_WAYS:  # a merge loses the new wording, so it must hold both ways
            repeat = min(repeat, self._run(new, known)[REPEAT])
        if repeat < _SYNONYM and _one_word_differs(known, new):
            repeat = 0.0
        return Verdict(repeat, probabilities[CHANGE])

    def _run(self, known: str, new: str) -> list[float]:
        """The probability of each of a pair's outputs."""
        _, logits = self._model.run(network.pair_input(self._model.tokenizer, known, new))
        return [*softmax(logits[:TELLS]).tolist(), 1 / (1 + math.exp(-logits[TELLS]))]


def plain(text: str) -> str:
    """The text without what a repeat may differ in: case, spacing and the closing mark."""
    return " ".join(text.casefold().replace("’", "'").split()).rstrip(".!。")


def readable(text: str) -> bool:
    """Whether the network knows the text's script."""
    return EncoderSpec().reads(text) and not japanese.is_japanese(text)


def _comparable(fact: str, sentence: str) -> bool:
    return readable(fact) and readable(sentence) and not _other_subject(fact, sentence)


def _other_subject(known: str, new: str) -> bool:
    """Whether they open with two things that differ by number: ticket 14 and ticket 15."""
    first, second = _NUMBERED.match(known), _NUMBERED.match(new)
    return bool(first and second and first["thing"].lower() == second["thing"].lower() and first["id"] != second["id"])


def _codes_differ(known: str, new: str) -> bool:
    """Whether both have codes, and the new text has one that the known lacks."""
    first, second = (_codes(text) for text in (known, new))
    return bool(first and second and not set(second) <= set(first))


def _one_word_differs(known: str, new: str) -> bool:
    """Whether the texts differ in just one content word. The network takes "older" and "younger" for synonyms."""
    first, second = ([_DIGITS.get(word, word) for word in words(text)] for text in (known, new))
    swaps = [(old, word) for old, word in zip(first, second, strict=False) if old != word]
    if len(first) != len(second) or len(swaps) != 1 or not all(map(terms, swaps[0])):
        return False
    old, word = swaps[0]
    return old[0] != word[0] or SequenceMatcher(None, old, word).ratio() < _SAME_SPELLING


def _codes(text: str) -> list[str]:
    spelt = re.sub(r"(?<!-)\b[a-z]+\b", lambda word: _DIGITS.get(word[0], word[0]), text)
    return [code.replace(",", "") for code in _CODE.findall(spelt)]
