"""A conversation as ChatGPT, Claude or OpenAI's JSON Lines keep it.

Each reader yields, for every message, a function that returns it or says why it is left out, so that one bad message
costs no other.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from jepa_memory.errors import InputError
from jepa_memory.interfaces.transfer.rows import EMPTY, SETUP, TOOLS, message, name_of, role_of, time_of
from jepa_memory.records import Record
from jepa_memory.store.digests import digest

Turn = Callable[[], Record | str] | str

ABANDONED, REASONING = "on abandoned branches", "the assistant's reasoning"

_UNSAID = {"thoughts": REASONING, "reasoning_recap": REASONING, "user_editable_context": SETUP}
_IMAGE = "[image]"
# ChatGPT writes its widgets into the text, between private-use characters. Names and links are words of the sentence.
_ENTITY = re.compile(r'\ue200\w*entity\ue202\["[^"\ue201]*", ?"((?:[^"\\\ue201]|\\.)*)"[^\ue200\ue201]*\ue201')
_LINK = re.compile(r"\ue200(?:entity|url|link_title|video)\ue202([^\ue200-\ue202]*+)[^\ue200\ue201]*\ue201")
_CITATION = re.compile(r" ?\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]| ?【[\d:]+†[^【】]*】")


def chatgpt(conversation: dict[str, Any]) -> Iterator[Turn]:
    nodes = {id: _object(node) for id, node in _object(conversation["mapping"]).items()}
    session = name_of(conversation.get("conversation_id") or conversation.get("id"), "id")
    messages = {id: _object(node["message"]) for id, node in nodes.items() if node.get("message")}
    kept = _branch({id: node.get("parent") for id, node in nodes.items()}, conversation.get("current_node"))
    yield from [ABANDONED] * len(messages.keys() - {*kept})
    at = conversation.get("create_time")
    session = session or digest(at, next(iter(nodes), None))[:12]
    for turn in (messages[id] for id in kept if id in messages):
        at = turn.get("create_time") or at
        yield partial(_chatgpt_message, turn, at, session)


def _chatgpt_message(turn: dict[str, Any], at: Any, session: str) -> Record | str:
    role, content = _object(turn.get("author")).get("role"), _object(turn.get("content"))
    kind = str(content.get("content_type", "text"))
    if role == "tool" or (turn.get("recipient") or "all") != "all":
        return TOOLS
    if _object(turn.get("metadata")).get("is_visually_hidden_from_conversation"):
        return SETUP
    if kind not in ("text", "multimodal_text", "code"):
        return _UNSAID.get(kind, SETUP)
    parts = [_chatgpt_part(part) for part in _list(content.get("parts") or [content.get("text")])]
    if set(parts) <= {_IMAGE, ""}:
        return EMPTY
    text = _LINK.sub(r"\1", _ENTITY.sub(r"\1", "\n".join(filter(None, parts))))
    return message(role, _CITATION.sub("", text), time_of(at), session)


def _chatgpt_part(part: Any) -> str:
    if isinstance(part, dict):  # a spoken message has its transcript under "text"
        part = part.get("text") or (_IMAGE if part.get("content_type") == "image_asset_pointer" else "")
    return part if isinstance(part, str) else ""


def claude(conversation: dict[str, Any]) -> Iterator[Turn]:
    turns = [_object(turn) for turn in _list(conversation["chat_messages"])]
    by_id = {str(turn.get("uuid") or position): turn for position, turn in enumerate(turns)}
    parents = {id: turn.get("parent_message_uuid") for id, turn in by_id.items()}
    kept = _branch(parents, conversation.get("current_leaf_message_uuid"))
    yield from [ABANDONED] * (len(turns) - len(kept))
    at = conversation.get("created_at")
    session = name_of(conversation.get("uuid"), "uuid") or digest(at, next(iter(by_id), None))[:12]
    for turn in (by_id[id] for id in kept):
        at = turn.get("created_at") or at
        yield partial(_claude_message, turn, at, session)


def _claude_message(turn: dict[str, Any], at: Any, session: str) -> Record | str:
    # Beside the blocks, "text" also holds the reasoning, and placeholders for tools.
    blocks = [_object(block) for block in _list(turn.get("content"))]
    said = [block.get("text") for block in blocks if block.get("type") == "text"] if blocks else [turn.get("text")]
    if not said:
        return REASONING if all(block.get("type") == "thinking" for block in blocks) else TOOLS
    text = "\n".join(part for part in said if isinstance(part, str))
    return message(turn.get("sender"), text, time_of(at), session)


def openai(conversation: dict[str, Any]) -> Iterator[Turn]:
    session = openai_session(conversation, role_of)
    for turn in map(_object, _list(conversation["messages"])):
        yield partial(_openai_message, turn, turn.get("at") or conversation.get("at"), session)


def openai_session(conversation: dict[str, Any], read_role: Callable[[Any], str]) -> str:
    """Name a conversation's session. One without a name is named by its opening, as a log repeats it as it grows."""
    turns = [_object(turn) for turn in _list(conversation["messages"])]
    opening = next((turn.get("content") for turn in turns if read_role(turn.get("role")) == "user"), None)
    reply = next((turn.get("content") for turn in turns if read_role(turn.get("role")) == "assistant"), None)
    session = name_of(conversation.get("session") or conversation.get("conversation_id"), "session")
    return session or digest(opening, reply)[:12]


def _openai_message(turn: dict[str, Any], at: Any, session: str) -> Record | str:
    if not turn.get("content") and (turn.get("tool_calls") or turn.get("function_call")):
        return TOOLS
    return message(turn.get("role"), turn.get("content"), time_of(at), session, turn.get("name"))


def _branch(parents: Mapping[str, Any], leaf: Any) -> list[str]:
    """The ids from the root to the leaf that the user last saw, or else to the newest leaf."""
    links = {id: parent for id, parent in parents.items() if isinstance(parent, str) and parent in parents}
    if not links:
        return list(parents)
    if not isinstance(leaf, str) or leaf not in parents:
        inner = {*links.values()}
        leaf = next((id for id in reversed(list(parents)) if id not in inner), None)
    branch: dict[str, None] = {}
    while leaf is not None and leaf not in branch:
        branch[leaf] = None
        leaf = links.get(leaf)
    return list(reversed(branch))


def _object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError("the conversation has a value where an object belongs. Export it again.")
    return value or {}


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list | None):
        raise InputError("the conversation has a value where a list belongs. Export it again.")
    return value or []


READERS = {"mapping": ("ChatGPT", chatgpt), "chat_messages": ("Claude", claude), "messages": ("OpenAI", openai)}
