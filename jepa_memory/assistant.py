"""One chat turn: recall, ask the LLM, observe. The proxy and the adapters recall in the same way."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jepa_memory.errors import LLMError, NotFoundError
from jepa_memory.llm import LLM
from jepa_memory.llm.client import Messages
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.messages import Message
from jepa_memory.prompt import Context
from jepa_memory.prompt.citations import INSTRUCTION, Citations
from jepa_memory.prompt.layers import CORRECTS
from jepa_memory.recall.context import context
from jepa_memory.records import Hit, Where
from jepa_memory.remember.observe import Observed, extract_later, left_waiting
from jepa_memory.remember.summaries import Archived, archive_where
from jepa_memory.remember.turn import PendingTurn

SYSTEM = (
    "You are a helpful assistant with a long-term memory of the user. Use what you remember where it helps, "
    "prefer the newer of two memories that disagree, and never invent one. Reply in the user's language."
)
_INTRODUCTION = "What you remember of the user, who is the 'I' in it. Use it where it helps."
_SESSION = "chat-"


class Recall:
    """What is remembered for one request. With `citations`, the LLM is asked to name what it uses.

    With `log=False` it leaves no trace, and so asks for no citations.
    """

    def __init__(
        self,
        memory: Memory,
        query: str,
        *,
        user: str,
        max_tokens: int,
        citations: bool,
        session: str | None = None,
        history: Sequence[Message | str] | None = None,
        retriever: str = "full",
        where: Where | None = None,
        log: bool = True,
    ) -> None:
        self._memory, self._user, self._history, self.query = memory, user, history, query
        self.context = context(
            workspace_of(memory), query, user, session, max_tokens, history, retriever, where, log=log
        )
        self.cites = citations and log and bool(self.context.numbered)

    @property
    def prompt(self) -> str:
        """For the system prompt. It is empty when nothing is remembered."""
        return self.introduced(self.context.text)

    def introduced(self, text: str) -> str:
        return "\n\n".join(filter(None, [INSTRUCTION if self.cites else "", text and f"{_INTRODUCTION} {text}"]))

    def log_used(self, citations: Citations) -> list[Hit]:
        """The memories that a reply's citations name, which become pairs."""
        used = [hit for number in citations.numbers for hit in self.context.numbered.get(number, ())]
        if used and self.context.query.strip():
            with suppress(NotFoundError):  # erased while the LLM wrote
                query, ids = self.context.query, [hit.id for hit in used]
                self._memory.feedback(query, user=self._user, relevant=ids, history=self._history, origin="used")
        return used

    def finish(self, reply: str) -> str:
        """`log_used` for a whole reply, which is returned without its citations."""
        if not self.cites:
            return reply
        citations = Citations()
        visible = "".join(citations.strip([reply]))
        self.log_used(citations)
        return reply if visible == reply.strip() else visible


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
    recall: Recall
    pending: PendingTurn
    reply: str = ""
    failure: LLMError | None = None
    used: list[Hit] = field(default_factory=list)  # by the LLM's own account

    @property
    def context(self) -> Context:
        return self.recall.context

    @property
    def found(self) -> list[Hit]:
        """The hits that the message called for, without those that are there only to correct the buffer."""
        return [hit for hit in self.context.hits if hit.signals.keys() != {CORRECTS}]


@dataclass(kw_only=True)
class Assistant:
    """A turn is `begin`, then `answer` if there is an LLM, then `finish`."""

    memory: Memory
    user: str
    system: str = SYSTEM
    max_tokens: int = 800
    retriever: str = "full"
    session: str = field(default_factory=lambda: _SESSION + secrets.token_hex(4))

    def recover(self) -> list[Observed]:
        """Extract from the messages of chats that were killed in mid-turn. Call it before they are archived."""
        workspace = workspace_of(self.memory)
        waiting = [
            each for each in left_waiting(workspace.users, self.user) if (each.session or "").startswith(_SESSION)
        ]
        recovered = [extract_later(workspace.users, workspace.extractor, [message], self.user) for message in waiting]
        return [seen for seen in recovered if seen.facts or seen.reinforced]

    def archive(self) -> Archived:
        """Summarise the chats that were left open, and no other session: an import can bring thousands."""
        return archive_where(workspace_of(self.memory), self.user, lambda name: (name or "").startswith(_SESSION))

    def begin(self, text: str) -> Turn:
        """The message is stored at once, to outlive a kill. Extraction may take an LLM call, so it waits."""
        at = workspace_of(self.memory).now()
        pending = PendingTurn(workspace_of(self.memory), self.user)
        try:  # first, or it would recall the message itself
            recall = Recall(
                self.memory,
                text,
                user=self.user,
                session=self.session,
                max_tokens=self.max_tokens,
                retriever=self.retriever,
                citations=True,
            )
        finally:
            pending.begin([{"role": "user", "content": text, "at": at}], self.session)
        return Turn(text=text, at=at, recall=recall, pending=pending)

    def answer(self, turn: Turn, llm: LLM, show: Callable[[str], object]) -> None:
        citations = Citations()
        try:
            for piece in citations.strip(llm.stream(self._prompt(turn))):
                turn.reply += piece
                show(piece)
        except LLMError as error:
            turn.failure = error
        turn.used = turn.recall.log_used(citations)

    def finish(self, turn: Turn) -> Observed:
        reply = {"role": "assistant", "content": turn.reply, "at": workspace_of(self.memory).now()}
        return turn.pending.finish(reply if turn.reply else None)

    def _prompt(self, turn: Turn) -> list[dict[str, str]]:
        context = turn.context
        parts = [self.system, f"Today is {turn.at:%A %Y-%m-%d} (UTC).", turn.recall.introduced(context.background)]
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
