"""What the adapters for agent frameworks share: recall for one request, and the pairs that its reply yields."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from jepa_memory.conversation.marks import INSTRUCTION, Marks
from jepa_memory.errors import InputError, NotFoundError
from jepa_memory.interfaces.terminal import printable
from jepa_memory.memory import Memory
from jepa_memory.records import Hit

_INTRODUCTION = "What you remember of the user, who is the 'I' in it. Use it where it helps."

logger = logging.getLogger("jepa_memory")


class Recall:
    """The framework sends the conversation itself, so only what lies outside it is asked for."""

    def __init__(self, memory: Memory, asked: Sequence[str], *, user: str, max_tokens: int, marks: bool) -> None:
        self._memory, self._user = memory, user
        *self._history, self.query = asked
        context = memory.context(self.query, user=user, history=self._history, max_tokens=max_tokens)
        self._numbered = context.numbered if marks else {}
        parts = [INSTRUCTION if self._numbered else "", context.text and f"{_INTRODUCTION} {context.text}"]
        self.prompt = "\n\n".join(filter(None, parts))

    def settle(self, reply: str) -> str:
        """The reply without its mark. The memories that the mark names are logged as pairs."""
        if not self._numbered:
            return reply
        marks = Marks()
        visible = "".join(marks.strip([reply]))
        used = [hit.id for number in marks.numbers for hit in self._numbered.get(number, ())]
        if used and self.query.strip():
            with suppress(NotFoundError):  # erased while the LLM wrote
                self._memory.feedback(self.query, user=self._user, relevant=used, history=self._history, origin="used")
        return reply if visible == reply.strip() else visible


def store_turns(memory: Memory, turns: Iterable[tuple[str, str]], *, user: str, session: str | None) -> None:
    """Roles and texts. A framework has no place for notices, so they go to the log."""
    if messages := [{"role": role, "content": text} for role, text in turns if text.strip()]:
        for notice in memory.observe(messages, user=user, session=session).notices:
            logger.warning(printable(notice))


def require_memory(memory: object) -> Memory:
    if not isinstance(memory, Memory):
        raise InputError(f"memory must be a jepa_memory.Memory, not {type(memory).__name__}.")
    return memory


def metadata(hit: Hit) -> dict[str, Any]:
    known = {"kind": hit.kind, "category": hit.category, "role": hit.role, "at": hit.at and hit.at.isoformat()}
    return {name: value for name, value in known.items() if value}
