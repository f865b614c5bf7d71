"""The parts of a long text that bear on a query. An answer's opening seldom holds what was asked for."""

import textwrap
from collections.abc import Iterator

from jepa_memory.retrieval.bm25 import terms
from jepa_memory.text.sentences import sentences

_PIECE = 80  # characters; a passage starts with a sentence, or with such a piece of a long one
_PASSAGE = 100  # characters, at the least
_WORD = 20  # characters by which a passage is shortened, to end with a whole word
_GAP = " … "


def excerpt(text: str, query: str, width: int) -> str:
    """One line of at most `width` characters: the passages with most of the query's words, or else the opening."""
    line = " ".join(text.split())
    if len(line) <= width:
        return line
    starts = _starts(text, line, query, max(width // _PASSAGE, 1)) or [0]
    shown, end = "", 0
    for place, start in enumerate(starts):
        shown += _GAP if start > end else ""
        share = (width - 1 - len(shown)) // (len(starts) - place)
        start = max(start, end)
        end = start + share
        if end < len(line) and (space := line.rfind(" ", max(start, end - _WORD), end + 1)) > start:
            end = space
        shown += line[start:end]
    return shown.lstrip() + ("…" if end < len(line) else "")


def _starts(text: str, line: str, query: str, most: int) -> list[int]:
    """Choose up to `most` offsets in `line` at which passages start, each for query words that the others lack."""
    if not (wanted := set(terms(query))):
        return []
    matched = {start: wanted.intersection(terms(piece)) for start, piece in _pieces(text, line)}
    starts: list[int] = []
    while len(starts) < most and any(matched.values()):
        best = max(matched, key=lambda start: len(matched[start]))
        starts.append(best)
        matched = {start: words - matched[best] for start, words in matched.items()}
    return sorted(starts)


def _pieces(text: str, line: str) -> Iterator[tuple[int, str]]:
    end = 0
    for sentence in sentences(text):
        for piece in textwrap.wrap(" ".join(sentence.split()), _PIECE):
            start = line.index(piece, end)
            end = start + len(piece)
            yield start, piece
