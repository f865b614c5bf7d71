"""Adapters for LlamaIndex."""

import asyncio
import secrets
from dataclasses import replace
from typing import Any, Self

from jepa_memory import checks
from jepa_memory.assistant import Recall
from jepa_memory.errors import InputError
from jepa_memory.extras import needs
from jepa_memory.interfaces.adapters import log_notices, metadata, require_memory, search_options
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.records import Record
from jepa_memory.remember.turn import PendingTurn
from jepa_memory.text.redaction import ERASED

with needs("llamaindex"):
    from llama_index.core.llms import ChatMessage, MessageRole, TextBlock
    from llama_index.core.memory import BaseMemory
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

__all__ = ["ChatMemory", "MemoryRetriever"]

_SPEAKING = (MessageRole.USER, MessageRole.ASSISTANT)


class MemoryRetriever(BaseRetriever):
    """One user's memories. Other keywords are those of `Memory.search`."""

    def __init__(self, memory: Memory, *, user: str, **options: Any) -> None:
        super().__init__()
        self._memory, self._user = require_memory(memory), checks.name(user, "user")
        self._options = search_options(options)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return [
            NodeWithScore(node=TextNode(id_=hit.id, text=hit.document, metadata=metadata(hit)), score=hit.score)
            for hit in self._memory.search(query_bundle.query_str, user=self._user, **self._options)
        ]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


class ChatMemory(BaseMemory):
    """One conversation's memory: its last `turns` exchanges, after a system message with what is recalled.

    It is no memory block, because those see a message only once the short-term history overflows.
    """

    _memory: Memory
    _user: str
    _session: str
    _max_tokens: int
    _turns: int
    _citations: bool
    _messages: list[ChatMessage]
    _stored: list[tuple[ChatMessage, Record]]  # each turn with the record that it became
    _recall: Recall | None  # for the message that awaits its reply
    _pending: PendingTurn | None  # likewise
    _epoch: str | None  # of the user's records when the tool traffic began; an erasure changes it

    def __init__(
        self,
        memory: Memory,
        *,
        user: str,
        session: str | None = None,
        max_tokens: int = 800,
        turns: int = 10,
        marks: bool = False,
    ) -> None:
        super().__init__()
        self._memory, self._user = require_memory(memory), checks.name(user, "user")
        self._session = checks.optional_name(session, "session") or f"llamaindex-{secrets.token_hex(4)}"
        self._max_tokens, self._turns = checks.count(max_tokens, "max_tokens"), checks.count(turns, "turns")
        self._citations = checks.flag(marks, "marks")
        self._recall = self._pending = self._epoch = None
        stored = memory.list(user=user, kind="message", session=self._session)
        self._stored = [(ChatMessage(m.text, role=m.role), m) for m in stored if m.role in ("user", "assistant")]
        self._messages = [message for message, _ in self._stored]

    @classmethod
    def class_name(cls) -> str:
        return "JepaChatMemory"

    @classmethod
    def from_defaults(cls, **options: Any) -> Self:
        return cls(**options)

    def to_dict(self, **_: Any) -> dict[str, Any]:
        """Refuses, so that a workflow saves its context without the memory. An empty copy would fail to load."""
        raise InputError("A ChatMemory cannot be serialised. Make a new one with the same user and session.")

    def get(self, input: str | None = None, **_: Any) -> list[ChatMessage]:
        self._follow_erasures()
        system = [message for message in self._messages if message.role == MessageRole.SYSTEM]
        dialogue = [message for message in self._messages if message.role != MessageRole.SYSTEM]
        # Cut at a message of the user's, so that no tool's result loses its call.
        starts = [place for place, message in enumerate(dialogue) if message.role == MessageRole.USER]
        if len(starts) > self._turns + 1:
            dialogue = dialogue[starts[-self._turns - 1] :]
        recall = self._recall
        if input and not (recall and recall.query == input):
            recall = self._recalled(input)
        parts = [*(message.content for message in system), recall and recall.prompt]
        prompt = "\n\n".join(part for part in parts if part)
        return [ChatMessage(prompt, role=MessageRole.SYSTEM), *dialogue] if prompt else dialogue

    def get_all(self) -> list[ChatMessage]:
        self._follow_erasures()
        return list(self._messages)

    def put(self, message: ChatMessage) -> None:
        if message.role == MessageRole.USER:
            self._pending = None  # the turn before is over, even without a reply
            pending = PendingTurn(workspace_of(self._memory), self._user)
            self._recall = self._recalled(message.content or "")  # first, or it would recall the message itself
            self._store(message)  # with its facts, as no reply may come
            pending.begin([], self._session)
            self._pending = pending
            self._epoch = self._epoch or self._current_epoch()
        elif message.role == MessageRole.ASSISTANT:
            for block in message.blocks:
                if self._recall and isinstance(block, TextBlock):
                    block.text = self._recall.finish(block.text)  # in place: the caller returns this very message
            if not _calls_tools(message):
                self._store(message, self._pending)
                self._recall = self._pending = None
        self._messages.append(message)

    def set(self, messages: list[ChatMessage]) -> None:
        """Replaces the history. Callers resend all of it, so only a last message that awaits its reply is stored."""
        if messages == self._messages:
            return
        waiting = messages[-1:] if messages and messages[-1].role == MessageRole.USER else []
        self._recall = self._pending = None  # the epoch stays, as the tool traffic may
        self._messages = messages[: len(messages) - len(waiting)]
        self.put_messages(waiting)

    def reset(self) -> None:
        """Start afresh. What is stored stays: only `Memory.forget` erases."""
        self._messages = []
        self._recall = self._pending = self._epoch = None

    def _recalled(self, query: str) -> Recall:
        self._follow_erasures()
        said = [_plain(each) for each in self._messages if each.role in _SPEAKING]
        return Recall(
            self._memory, query, user=self._user, history=said, max_tokens=self._max_tokens, citations=self._citations
        )

    def _store(self, message: ChatMessage, answered: PendingTurn | None = None) -> None:
        text = (message.content or "").strip()
        if not text:
            return
        if answered:
            seen = answered.finish(_plain(message))
        else:
            seen = self._memory.observe(_plain(message), user=self._user, session=self._session)
        log_notices(seen.notices)
        record = seen.messages[-1]
        off_the_record = any(asked.text == ERASED for _, asked in self._stored[-1:])
        if answered and record.text == ERASED and not off_the_record:
            record = replace(record, text=text)  # an erasure kept it out, so it is cut from the conversation too
        self._stored.append((message, record))

    def _follow_erasures(self) -> None:
        """Cut from the conversation what has been erased from the store."""
        records = self._memory.list(user=self._user, kind="message", session=self._session)
        texts = {record.id: record.text for record in records}
        for message, record in self._stored:
            text = texts.get(record.id, ERASED)
            if text != record.text:
                message.blocks = [TextBlock(text=text)]
        # Tool traffic is not stored, so nothing says what to cut from it. A turn under way still needs its own.
        if not self._pending and self._epoch not in (None, self._current_epoch()):
            self._messages = [
                each for each in self._messages if each.role != MessageRole.TOOL and not _calls_tools(each)
            ]
            self._epoch = None

    def _current_epoch(self) -> str | None:
        with workspace_of(self._memory).store.reading(self._user) as tables:
            return tables.epoch()


def _plain(message: ChatMessage) -> dict[str, str]:
    return {"role": message.role.value, "content": message.content or ""}


def _calls_tools(message: ChatMessage) -> bool:
    blocks = {block.block_type for block in message.blocks}
    return "tool_call" in blocks or bool(message.additional_kwargs.get("tool_calls"))
