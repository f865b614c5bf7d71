"""Long texts in parts. A text longer than the encoder's window is also embedded passage by passage."""

import re
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from jepa_memory.encoders import Embedding, Encoder
from jepa_memory.records import Record
from jepa_memory.text.sentences import sentences

_PASSAGE = 0.625  # a passage's greatest length, as a share of the encoder's window
_PIECE = 160  # characters of a long sentence
_END_LINE = 300  # characters; a first or last line up to this long is read whole
_END_SENTENCES = 3  # how far from each end a question is looked for
_END_WORDS = 12  # of an end that has no punctuation to set it apart


def embed(encoder: Encoder, records: Sequence[Record]) -> list[Embedding]:
    """Embed each record's text and passages. A text that occurs twice is encoded once."""
    groups = [texts_of(encoder, record) for record in records]
    texts = list(dict.fromkeys(text for group in groups for text in group))
    encoded = dict(zip(texts, encoder.document_codes(texts), strict=True))
    embeddings = []
    for group in groups:
        vectors, codes = zip(*(encoded[text] for text in group), strict=True)
        embeddings.append(Embedding(np.stack(vectors), codes))
    return embeddings


def texts_of(encoder: Encoder, record: Record) -> list[str]:
    """The whole text first, then its passages."""
    return [record.document, *_passages(encoder, record.text)]


def query_ends(encoder: Encoder, text: str) -> list[str]:
    """Find the opening and the close of a query that overflows the window: people ask before or after a paste."""
    if encoder.fill(text) <= 1:
        return []
    lines, parts = text.strip().splitlines(), sentences(text)
    if not parts:
        return []
    words = text.split()
    opening = [lines[0], parts[0], " ".join(words[:_END_WORDS])[:_END_LINE]]
    close = [lines[-1], parts[-1], " ".join(words[-_END_WORDS:])[-_END_LINE:]]
    ends = [next(each for each in choices if len(each) <= _END_LINE) for choices in (opening, close)]
    near = [*parts[:_END_SENTENCES], *parts[-_END_SENTENCES:]]
    questions = [part for part in near if part.endswith(("?", "？", "؟")) and len(part) <= _END_LINE]
    return list(dict.fromkeys([*ends, *questions]))


def _passages(encoder: Encoder, text: str) -> list[str]:
    if encoder.fill(text) <= 1:
        return []
    passages: list[str] = []
    for paragraph in re.split(r"\n\s*\n", text):
        passages.append("")
        for sentence in sentences(paragraph):
            for piece in _pieces(encoder, sentence):
                if encoder.fill(passages[-1] + piece) >= _PASSAGE:
                    passages.append("")
                passages[-1] += piece + " "
    return list(dict.fromkeys(passage.strip() for passage in passages if passage.strip()))


def _pieces(encoder: Encoder, sentence: str, width: int = _PIECE) -> Iterator[str]:
    """Cut a sentence into pieces that each fit the window."""
    for piece in textwrap.wrap(sentence, width, break_on_hyphens=False):
        if width > 1 and encoder.fill(piece) > 1:
            yield from _pieces(encoder, piece, width // 2)
        else:
            yield piece
