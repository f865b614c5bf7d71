"""Cuts a very long message down to the blocks that a prompt could show, so that the rest costs next to nothing."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from jepa_memory.records import Record, Span
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.text.redaction import merged
from jepa_memory.text.secrets import mask, shows_secret
from jepa_memory.text.tokens import LONGEST_TOKEN

_BLOCK = 500  # characters, at most
_SHORTEST = 4000  # characters; a text is never cut to fewer
_MOST_TERMS = 32  # with more, it is quicker to list each block's terms than to look for each term


@dataclass(frozen=True)
class Abridger:
    """Abridges and masks long messages, for one query and one budget."""

    query: str
    max_tokens: int

    @property
    def _size(self) -> int:
        """The number of characters to keep, which is more than the budget can hold."""
        return max(LONGEST_TOKEN * self.max_tokens, _SHORTEST)

    def applies(self, record: Record) -> bool:
        return record.kind == "message" and len(record.text) > self._size

    def __call__(self, text: str) -> str:
        """Return the blocks with the query's words and those that follow them, or else the opening. It is masked."""
        spans = self._choose(text)
        if any(shows_secret(text, span) for span in spans):  # rare, since messages are masked when they are stored
            text = mask(text)
            spans = self._choose(text)
        opening = ["…"] if spans[0][0] > 0 else []
        close = ["…"] if spans[-1][1] < len(text) else []
        return "\n".join([*opening, "\n…\n".join(text[start:end] for start, end in spans), *close])

    def _choose(self, text: str) -> list[Span]:
        blocks = list(_blocks(text))
        best = _best([text[start:end] for start, end in blocks], set(terms(self.query))) or [0]
        onward = (blocks[(first + step) % len(blocks)] for step in range(len(blocks)) for first in best)
        chosen, size = set(), 0
        for start, end in onward:
            if (start, end) not in chosen:
                chosen.add((start, end))
                size += end - start
            if size > self._size:
                break
        return merged(list(chosen))


def _blocks(text: str) -> Iterator[Span]:
    """Split a text into blocks, each ending at a line break if it can, or else at a space."""
    start = 0
    while start + _BLOCK < len(text):
        within = start + _BLOCK // 2, start + _BLOCK
        end = text.rfind("\n", *within) + 1 or text.rfind(" ", *within) + 1 or start + _BLOCK
        yield start, end
        start = end
    yield start, len(text)


def _best(blocks: list[str], wanted: set[str]) -> list[int]:
    """Choose the positions of blocks greedily, each for the wanted terms that those before it lack."""
    if len(wanted) > _MOST_TERMS:
        matched = [wanted.intersection(terms(block)) for block in blocks]
    else:
        matched = _likely_terms(blocks, wanted)
    best: list[int] = []
    checked: set[int] = set()
    while any(matched) and len(best) < _MOST_TERMS:
        counts = list(map(len, matched))
        place = counts.index(max(counts))
        if place not in checked:  # "log" may have been found in "login"
            checked.add(place)
            matched[place] &= set(terms(blocks[place]))
        else:
            best.append(place)
            matched = [each - matched[place] for each in matched]
    return best


def _likely_terms(blocks: list[str], wanted: set[str]) -> list[set[str]]:
    """Look for the stems as substrings, without the last letter that stemming may have put there: city, citi."""
    needles = {term: term[:-1] if len(term) > 2 and term[-1] in "ie" else term for term in wanted}
    folded = (unicodedata.normalize("NFKC", block).casefold() for block in blocks)
    return [{term for term, needle in needles.items() if needle in block} for block in folded]
