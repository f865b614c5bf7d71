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


class Marks:
    def __init__(self) -> None:
        self.numbers: list[int] = []

    def strip(self, pieces: Iterable[str]) -> Iterator[str]:
        """The reply without its marks, each part as soon as it cannot be the start of one."""
        text, sent = "", 0
        for piece in pieces:
            text += piece
            visible = _MARK.sub("", text).lstrip()
            held = _UNDECIDED.search(visible, max(sent, len(visible) - 40))
            if (end := held.start() if held else len(visible)) > sent:
                yield visible[sent:end]
                sent = end
            if sent == len(visible) > _SETTLED and "[" not in text[-_SETTLED:]:
                self._note(text)
                text, sent = text[-1], 1  # or a long reply would be read again for every piece
        self._note(text)
        if rest := _CUT.sub("", _MARK.sub("", text)).strip()[sent:]:
            yield rest

    def _note(self, text: str) -> None:
        cited = " ".join(mark["numbers"] for mark in _MARK.finditer(text))
        self.numbers = list(dict.fromkeys([*self.numbers, *map(int, re.findall(r"\d+", cited))]))
