"""The chat's input: a line editor on a terminal, and plain lines from a pipe."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.shortcuts import CompleteStyle

_HISTORY = 1000  # messages


class _Commands(Completer):
    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if (typed := document.text_before_cursor).startswith("/"):
            yield from (Completion(name, -len(typed)) for name in self._names if name.startswith(typed))


class Keyboard:
    def __init__(self) -> None:
        self.interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._history = InMemoryHistory()

    def set_history(self, messages: Sequence[str]) -> None:
        self._history = InMemoryHistory(messages[-_HISTORY:])

    def lines(self, commands: Iterable[str]) -> Iterator[str]:
        """Yields lines until Ctrl+D, or the end of the pipe."""
        if not self.interactive:
            yield from (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer)
            return
        completer = _Commands(commands)
        while True:
            editor = PromptSession[str](history=self._history, completer=completer, reserve_space_for_menu=0)
            try:
                yield editor.prompt([("bold", "you> ")], complete_style=CompleteStyle.READLINE_LIKE)
            except EOFError:
                return

    def confirm(self, question: str) -> bool:
        """Asks on a terminal. A script is not asked, since its next line is no answer."""
        try:
            return not self.interactive or typer.confirm(question)
        except typer.Abort:
            return False
