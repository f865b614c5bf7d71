"""One chat turn: recall, ask the LLM, observe."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from jepa_memory.conversation import Context
from jepa_memory.conversation.marks import INSTRUCTION, Marks
from jepa_memory.errors import LLMError, NotFoundError
from jepa_memory.extraction import mask
from jepa_memory.llm import LLM
from jepa_memory.llm.client import Messages
from jepa_memory.memory import Memory
from jepa_memory.pipeline.observe import Observed
from jepa_memory.records import Hit

SYSTEM = (
    "You are a helpful assistant with a long-term memory of the user. Use what you remember where it helps, "
    "prefer the newer of two memories that disagree, and never invent one. Reply in the user's language."
)
_UNANSWERED = "chat.unanswered."  # the key under which a message waits while its reply is being written


class ChatLLM(LLM):
    """After a reply that did not finish, the steps that have a fallback take it without waiting in their turn."""

    _failed = False

    def stream(self, messages: Messages) -> Iterator[str]:
        try:
            yield from super().stream(messages)
        except BaseException:  # Ctrl+C too
            self._failed = True
            raise
        self._failed = False

    def complete(self, messages: Messages) -> str:
        self._require_working()
        return super().complete(messages)

    def json(self, messages: Messages, schema: dict[str, Any]) -> Any:
        self._require_working()
        return super().json(messages, schema)

    def _require_working(self) -> None:
        if self._failed:
            raise LLMError("Its last reply did not finish.")


@dataclass(kw_only=True)
class Turn:
    text: str
    at: datetime
    context: Context
    reply: str = ""
    failure: LLMError | None = None
    used: list[Hit] = field(default_factory=list)  # by the LLM's own account


@dataclass(kw_only=True)
class Assistant:
    """A turn is `begin`, then `answer` if there is an LLM, then `finish`."""

    memory: Memory
    user: str
    system: str = SYSTEM
    max_tokens: int = 800
    retriever: str = "full"
    session: str = field(default_factory=lambda: f"chat-{secrets.token_hex(4)}")
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    def recover(self) -> list[Observed]:
        """Store the messages of chats that were killed in mid-turn. Their times keep them from being stored twice."""
        recovered = []
        for key, message in self.memory.values(user=self.user).items():
            if key.startswith(_UNANSWERED):
                recovered.append(self.memory.observe(message, user=self.user, session=key.removeprefix(_UNANSWERED)))
                self.memory.delete_value(key, user=self.user)
        return [observed for observed in recovered if observed.added]

    def begin(self, text: str) -> Turn:
        # Extraction may take an LLM call, so it waits until after the reply. This note outlives a kill meanwhile.
        at = self.clock()
        note = {"role": "user", "content": mask(text), "at": at.isoformat()}
        self.memory.set_value(_UNANSWERED + self.session, note, user=self.user)
        context = self.memory.context(
            text, user=self.user, session=self.session, max_tokens=self.max_tokens, retriever=self.retriever
        )
        return Turn(text=text, at=at, context=context)

    def answer(self, turn: Turn, llm: LLM, show: Callable[[str], object]) -> None:
        marks = Marks()
        try:
            for piece in marks.strip(llm.stream(self._prompt(turn))):
                turn.reply += piece
                show(piece)
        except LLMError as error:
            turn.failure = error
        turn.used = [hit for number in marks.numbers for hit in turn.context.numbered.get(number, ())]

    def finish(self, turn: Turn) -> Observed:
        messages = [{"role": "user", "content": turn.text, "at": turn.at}]
        if turn.reply:
            messages.append({"role": "assistant", "content": turn.reply, "at": self.clock()})
        observed = self.memory.observe(messages, user=self.user, session=self.session)
        self.memory.delete_value(_UNANSWERED + self.session, user=self.user)
        if turn.used:
            with suppress(NotFoundError):  # erased from elsewhere while the LLM wrote
                self.memory.feedback(turn.text, user=self.user, relevant=[hit.id for hit in turn.used], origin="used")
        return observed

    def _prompt(self, turn: Turn) -> list[dict[str, str]]:
        context = turn.context
        parts = [
            self.system,
            f"Today is {turn.at:%A %Y-%m-%d} (UTC).",
            INSTRUCTION if context.numbered else "",
            context.background and f"What you remember of the user, who is the 'I' in it. {context.background}",
        ]
        messages = [{"role": "system", "content": "\n\n".join(filter(None, parts))}]
        # Some models' templates insist that the user begins, and that the roles alternate.
        for role, text in [*((each.role or "user", each.text) for each in context.turns), ("user", turn.text)]:
            if role == "assistant" and len(messages) == 1:
                messages.append({"role": "user", "content": "…"})
            if role == messages[-1]["role"]:
                messages[-1]["content"] += f"\n\n{text}"
            else:
                messages.append({"role": role, "content": text})
        return messages
