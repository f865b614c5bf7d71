"""Vectors for records. A text longer than the encoder's window is also embedded passage by passage."""

import re
import textwrap
from collections.abc import Sequence

from jepa_memory.encoders import Array, Encoder
from jepa_memory.records import Record
from jepa_memory.text.sentences import sentences

# In UTF-8 bytes, which follow tokens more closely across scripts than characters do.
_WINDOW = 800
_PASSAGE = 500
_PIECES = textwrap.TextWrapper(160, break_on_hyphens=False)  # of a long sentence; one fits a passage in any script


def embed(encoder: Encoder, records: Sequence[Record]) -> list[Array]:
    """For each record [P, D]: the whole text first, then its passages."""
    texts = [[record.document, *_passages(record.text)] for record in records]
    rows = {text: row for row, text in enumerate(dict.fromkeys(text for group in texts for text in group))}
    vectors = encoder.documents(list(rows))
    return [vectors[[rows[text] for text in group]] for group in texts]


def _passages(text: str) -> list[str]:
    if len(text.encode()) <= _WINDOW:
        return []
    passages: list[str] = []
    for paragraph in re.split(r"\n\s*\n", text):
        passages.append("")
        for piece in (piece for sentence in sentences(paragraph) for piece in _PIECES.wrap(sentence)):
            if len((passages[-1] + piece).encode()) >= _PASSAGE:
                passages.append("")
            passages[-1] += piece + " "
    return list(dict.fromkeys(passage.strip() for passage in passages if passage.strip()))
