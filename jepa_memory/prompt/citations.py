"""The mark by which an LLM names the memories that it used, and its removal from a streamed reply."""

import re
from collections.abc import Iterable, Iterator

INSTRUCTION = "If numbered memories shaped your reply, end it with their numbers in this form: [[used: N, N]]"

# A single bracket counts too, but not straight after a name: `rows[used:]` is code.
_OPEN = r"(?:[*`]{0,2}\[\[|[*`]{0,2}(?<![A-Za-z0-9_\])])\[) ?"
_BODY = r"used ?[:：](?P<numbers>[^\]\n]{0,80})"
_MARK = re.compile(rf"[ \n]{{0,4}}{_OPEN}{_BODY}(?:\]\]?[*`]{{0,2}}|$)", re.IGNORECASE | re.MULTILINE)
_CUT = re.compile(r"\[\[ ?(?:u|us|use|used ?)?\Z", re.IGNORECASE)
_UNDECIDED = re.compile(rf"[\s*`]*(?:{_OPEN}(?:u|us|use|used ?)?|\[)?\Z", re.IGNORECASE)
_HELD = 40  # characters, at most, that wait to see whether a mark follows


class Citations:
    """Strips the marks from a streamed reply, and collects their numbers.

    Only the undecided end of the reply is kept, so a piece costs the same however much came before it.
    """

    def __init__(self) -> None:
        self._numbers: dict[int, None] = {}
        self._last = ""  # the last character shown, which tells a mark from code
        self._held = ""

    @property
    def numbers(self) -> list[int]:
        return list(self._numbers)

    def strip(self, pieces: Iterable[str]) -> Iterator[str]:
        """Yield the reply without its marks, each part as soon as it cannot be the start of one."""
        yield from filter(None, map(self.feed, pieces))
        if rest := self.finish():
            yield rest

    def feed(self, piece: str) -> str:
        """Take the next piece, and return the text that can now be shown."""
        visible, unfinished = self._unmarked(self._held + piece)
        text, start = self._last + visible, len(self._last)
        undecided = _UNDECIDED.search(text, max(start, len(text) - _HELD))
        end = undecided.start() if undecided else len(text)
        self._last, self._held = text[:end][-1:], text[end:] + unfinished
        return text[start:end]

    def finish(self) -> str:
        """Return the text that was held back and turned out not to be a mark."""
        visible, _ = self._unmarked(self._held + "\n")  # which ends a mark that was cut short
        self._held = ""
        return _CUT.sub("", visible.removesuffix("\n")).rstrip()

    def _unmarked(self, new: str) -> tuple[str, str]:
        """Split text into what is no mark, and a mark at its end that may yet grow. Note the others' numbers."""
        text, position = self._last + new, len(self._last)
        parts, unfinished = [], ""
        for mark in _MARK.finditer(text, position):
            parts.append(text[position : mark.start()])
            position = mark.end()
            if position == len(text):
                unfinished = mark[0]
            else:
                self._numbers.update(dict.fromkeys(map(int, re.findall(r"\d+", mark["numbers"]))))
        visible = "".join(parts) + text[position:]
        return (visible if self._last else visible.lstrip()), unfinished
