"""The parts of a user's message that a program put there, and code."""

import re
from collections.abc import Iterator

from jepa_memory.records import Span

# The tags in which chat clients and agents attach documents, search results and reminders.
_OPENING = re.compile(
    r"<(context|system[-_]reminder|documents?|attachments?|attached[-_]files?|sources?|search[-_]results?"
    r"|file[-_]contents?|environment[-_]details|additional[-_]data|ide[-_]\w{1,30})(?:\s[^<>]{0,500})?>",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\[(?:image|audio|file)\]\n?")  # what stands for a part that is not text
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def attachments(text: str) -> Iterator[Span]:
    """Find each closed element that a client attached."""
    end, unclosed = 0, set()
    for opening in _OPENING.finditer(text):
        closing = f"</{opening[1]}>"
        if opening.start() < end or closing in unclosed:
            continue
        start = text.find(closing, opening.end())
        if start < 0:
            unclosed.add(closing)
        else:
            end = start + len(closing)
            yield opening.start(), end


def without_attachments(text: str) -> str:
    """The text without what a client attached, if anything else is left."""
    if "</" not in text:
        return text
    return _replaced(text, attachments(text), keep_length=False).strip() or text


def own_words(text: str) -> str:
    """The text with attachments and fenced code turned into spaces, so that offsets still hold."""
    text = _replaced(text, attachments(text), keep_length=True)
    text = _replaced(text, (found.span() for found in _FENCED.finditer(text)), keep_length=True)
    text = _PLACEHOLDER.sub(lambda found: " " * len(found[0]), text)
    return text.lstrip().rjust(len(text))


def _replaced(text: str, spans: Iterator[Span], *, keep_length: bool) -> str:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], "\n".ljust(end - start if keep_length else 1)]
        done = end
    return "".join(pieces) + text[done:]
