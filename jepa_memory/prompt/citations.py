"""The mark by which an LLM names the memories that it used, and its removal from a streamed reply."""

import re
from collections.abc import Iterable, Iterator

INSTRUCTION = "If numbered memories shaped your reply, end it with their numbers in this form: [[used: N, N]]"

# A single bracket counts too, but not straight after a name: `rows[used:]` is code.
_OPEN = r"(?:[*`]{0,2}\[\[|[*`]{0,2}(?<![A-Za-z0-9_\])])\[) ?"
_BODY = r"used ?[:：](?P<numbers>[^\]\n]{0,80})"
_MARK = re.compile(rf"[ \n]{{0,4}}{_OPEN}{_BODY}(?:\]\]?[*`]{{0,2}}|$)", re.IGNORECASE | re.MULTILINE)
_CUT = re.compile(r"\[\[ ?(?:u|us|use|used ?)?\Z", re.IGNORECASE)
_UNDECIDED = re.compile(rf"[\s*`]*(?:{_OPEN}(?:u|us|use|used ?)?)?\Z", re.IGNORECASE)
_SETTLED = 100  # characters; no mark is this long


class Citations:
    def __init__(self) -> None:
        self.numbers: list[int] = []
        self._text, self._sent = "", 0

    def strip(self, pieces: Iterable[str]) -> Iterator[str]:
        """The reply without its marks, each part as soon as it cannot be the start of one."""
        yield from filter(None, map(self.feed, pieces))
        if rest := self.finish():
            yield rest

    def feed(self, piece: str) -> str:
        """What can be shown, now that this piece has come."""
        self._text += piece
        visible = _MARK.sub("", self._text).lstrip()
        held = _UNDECIDED.search(visible, max(self._sent, len(visible) - 40))
        shown = visible[self._sent : held.start() if held else len(visible)]
        self._sent += len(shown)
        if self._sent == len(visible) > _SETTLED and "[" not in self._text[-_SETTLED:]:
            self._note(self._text)
            self._text, self._sent = self._text[-1], 1  # or a long reply would be read again for every piece
        return shown

    def finish(self) -> str:
        """What was held back, and is no mark after all."""
        self._note(self._text)
        rest = _CUT.sub("", _MARK.sub("", self._text)).strip()[self._sent :]
        self._sent += len(rest)
        return rest

    def _note(self, text: str) -> None:
        cited = " ".join(mark["numbers"] for mark in _MARK.finditer(text))
        self.numbers = list(dict.fromkeys([*self.numbers, *map(int, re.findall(r"\d+", cited))]))
