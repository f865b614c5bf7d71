"""Sentence splitting and quoting."""

import json
import re

from sentencex import get_sentence_boundaries

from jepa_memory.records import Span

# sentencex reads on past line breaks, "!!" and "May.", and is quadratic outside ASCII, so it gets short blocks.
_BLOCK = re.compile(r"(?m)(?=\S)(?:.{1,2000}?(?:(?:[!?]|May\.)\s|[。！？]+[」』）]*|$)|.{1,2000}\.\s|.{1,2000})")


def sentence_spans(text: str) -> list[Span]:
    """Find each sentence's character offsets, without the space around it. A line break always ends a sentence."""
    spans = []
    for block in _BLOCK.finditer(text):
        encodable = block[0].encode(errors="replace").decode()  # sentencex refuses a lone surrogate
        for found in get_sentence_boundaries("en", encodable):
            start = block.start() + found["end_index"] - len(found["text"].lstrip())
            spans.append((start, start + len(found["text"].strip())))
    return [(start, end) for start, end in spans if start < end]


def sentences(text: str) -> list[str]:
    """Split a text into sentences."""
    return [text[start:end] for start, end in sentence_spans(text)]


def quote(text: str, *, keep_layout: bool = False) -> str:
    """Quote a text as one line that nothing inside can end, so a memory cannot pose as a heading or a speaker.

    With `keep_layout`, line breaks and indentation stay, as JSON's escapes.
    """
    quoted = json.dumps(text if keep_layout else " ".join(text.split()), ensure_ascii=False)
    return re.sub("[\x85\u2028\u2029]", r"\\n", quoted)  # line breaks that JSON leaves as they are
