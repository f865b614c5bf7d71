"""What the user and the assistant said in a proxied request. Clients send no ids, so a turn is known by its words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jepa_memory.llm.replies import without_reasoning
from jepa_memory.messages import read_messages
from jepa_memory.records import Record
from jepa_memory.remember.screening import messages_before, says_little
from jepa_memory.store import Tables
from jepa_memory.store.digests import digest, text_digest
from jepa_memory.text.markup import attachments, without_attachments

# Open WebUI puts this before the user's words, and leaves it out when it resends them.
_RAG_TEMPLATE = re.compile(r"\A### Task:.*</context>(?:\s*<user_query>.*?</user_query>(?=\s*\S))?", re.DOTALL)
# Its requests for a title, tags or follow-ups, which quote the chat.
_TASK_TEMPLATE = re.compile(r"### Task:.*</chat_history>", re.DOTALL)

Key = tuple[str | None, str]  # a turn's role and text


@dataclass(frozen=True)
class Transcript:
    """A request's user and assistant turns, without system prompts and tool traffic."""

    turns: list[Record]
    last: Record | None  # the user's turn that ends the request, if one does

    @classmethod
    def of(cls, messages: Sequence[Mapping[str, Any]]) -> "Transcript":
        turns = spoken(messages)
        dialogue = [message for message in messages if message.get("role") not in ("system", "developer")]
        ends_with_user = [turn.role for turn in spoken(dialogue[-1:])] == ["user"]
        return cls(turns, turns[-1] if ends_with_user else None)

    @property
    def ends_with_user(self) -> bool:
        """Whether the request ends with a turn of the user's, and not with a tool's result."""
        return self.last is not None

    @property
    def asked(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "user"]

    @property
    def is_conversation(self) -> bool:
        return not any(map(_TASK_TEMPLATE.match, self.asked[-1:]))

    def withheld(self, tables: Tables) -> set[str]:
        """The ids of the turns not to store: those kept out earlier and their replies, or all withheld history."""
        history = [turn for turn in self.turns if turn is not self.last]
        if tables.withholds_history():
            return {turn.id for turn in history}
        digests = asked_digests(tables.owner, history)
        ids, kept_out = set(), False
        for turn in history:
            if turn.role == "user":
                kept_out = tables.withholds(digests[turn.id])
            if kept_out:
                ids.add(turn.id)
        return ids

    def without_unseen(self, withheld: set[str], tables: Tables, messages: Sequence[Record]) -> "Transcript":
        """Leaves out the withheld turns that are neither among these messages nor erased from them."""
        stored = set(map(key, messages))
        turns, answers_unseen = [], False
        for turn in self.turns:
            seen = turn.id not in withheld or key(turn) in stored or tables.was_erased(turn.text)
            if turn.role == "user":
                answers_unseen = not seen  # then its reply is no stored one, even if it has the same words
            if seen and not answers_unseen:
                turns.append(turn)
        return replace(self, turns=turns)


def asked_digests(user: str, turns: Sequence[Record]) -> dict[str, str]:
    """A hash of each turn of the user's, by its id. One that says little is hashed with the turn before it."""
    before = messages_before(None, turns)
    digests = {}
    for turn in turns:
        if turn.role == "user":
            question = before[turn.id].text if turn.id in before and says_little(turn) else ""
            digests[turn.id] = digest(text_digest(user, turn), question)
    return digests


def spoken(messages: Sequence[Mapping[str, Any]]) -> list[Record]:
    bare = [
        {
            "role": message["role"],
            "content": _said(message.get("content"), message["role"]),
            "name": message.get("name"),
        }
        if message.get("role") in ("user", "assistant")
        else {"role": "system", "content": None}  # keeps its place, so that an error names the right message
        for message in messages
    ]
    return [turn for turn in read_messages(bare, None) if turn.text]


def _said(content: Any, role: str) -> Any:
    """A message's content without the user's attachments or the assistant's reasoning."""
    if isinstance(content, list):
        return [_said(part, role) for part in content]
    if isinstance(content, dict) and "text" in content:
        return content | {"text": _said(content["text"], role)}
    if not isinstance(content, str):
        return content
    if role == "assistant":
        return without_reasoning(content)
    text = without_attachments(_RAG_TEMPLATE.sub("", content))
    return "" if any(attachments(text)) else text  # a text that is all attachment comes back whole


def take(spare: Counter[Key], turn: Record) -> bool:
    """Use up one stored copy of a turn, and return whether there was one."""
    spare[key(turn)] -= 1
    return spare[key(turn)] >= 0


def key(turn: Record) -> Key:
    return turn.role, turn.text
