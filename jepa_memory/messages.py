"""Converts messages in OpenAI's forms to records."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Protocol

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.extraction import question_in
from jepa_memory.llm.replies import without_reasoning
from jepa_memory.prompt.packing import ORDERS, PREFACE
from jepa_memory.records import Metadata, Record, new_id
from jepa_memory.retrieval.query import TURNS
from jepa_memory.text.secrets import mask, mask_answer


class Model(Protocol):
    """An object of the openai SDK."""

    def model_dump(self) -> dict[str, Any]: ...


Message = Mapping[str, Any] | Model

_ROLES = {"developer": "system", "function": "tool"} | {role: role for role in ("user", "assistant", "system", "tool")}
_ATTACHMENTS = {"image_url": "[image]", "input_image": "[image]", "input_audio": "[audio]", "file": "[file]"}
_LONG_NUMBER = re.compile(r"\d{13,}")
# What `context()` writes: the preface, then headings, dates, the profile and quoted lines.
_RECALLED = re.compile(
    f"(?:{re.escape(PREFACE)}|{re.escape(ORDERS)})"
    + r"""(?:\r?\n(?: [A-Z][a-z ]{1,30}: | \d{4}-\d\d-\d\d | undated | \{".*\}
                    | (?:\d+\.[ ])? (?:\w+:[ ])? ".*" (?:[ ]\(until[ ][\d-]+\))? )(?=\r?\n|$))+""",
    re.VERBOSE,
)


def without_recall(text: str) -> str:
    """Strip what `context()` wrote from a text. A second copy would be learned from, and would outlive an erasure."""
    return _RECALLED.sub("", text).strip() if PREFACE in text or ORDERS in text else text


def read_messages(messages: Message | Iterable[Message], session: str | None) -> list[Record]:
    """Convert messages to records. `at` is in the caller's zone, or None. `text` is empty with nothing to store."""
    if isinstance(messages, str):
        raise InputError('messages must be like [{"role": "user", "content": "Hello"}]. To store a fact, use add.')
    given = [messages] if isinstance(_dumped(messages), Mapping) else checks.items(messages, "messages")
    records = [read_message(message, f"messages[{position}]", session) for position, message in enumerate(given)]
    return _mask_answers(records)


def _mask_answers(messages: Sequence[Record]) -> list[Record]:
    return [*messages[:1], *(as_answer(message, before) for before, message in pairwise(messages))]


def question_for(message: Record, before: Record | None) -> str:
    """Return the question that somebody else asked just before a message of the user's, or ""."""
    if message.role != "user" or not before or (before.role, before.speaker) == (message.role, message.speaker):
        return ""
    return question_in(before.text)


def as_answer(message: Record, before: Record | None) -> Record:
    """Mask a password that comes bare, in answer to a question."""
    question = question_for(message, before)
    return replace(message, text=mask_answer(message.text, question)) if question else message


def mask_query(text: str, earlier: Sequence[Record]) -> str:
    """Mask a bare password in a query. The query may itself be the last of `earlier`, so the last two are checked."""
    query = _from_user(text)
    for before in earlier[-2:]:
        query = as_answer(query, before)
    return query.text


def read_metadata(given: object) -> Metadata:
    """Validate metadata, and refuse a secret in it: masking would put what has different secrets in one scope."""
    metadata = checks.metadata(given)
    for key, value in metadata.items():
        line = f"{key}: {value}"
        # One long id in ten passes for a card number.
        is_id = _LONG_NUMBER.fullmatch(str(value)) and "card" not in key.lower()
        if not is_id and not isinstance(value, bool) and mask(line) != line:
            raise InputError(
                f"metadata[{mask(key)!r}] looks like a password, key or card number, and metadata is stored unmasked. "
                "Give a name or an id instead."
            )
    return metadata


def read_history(history: Iterable[Message | str] | None) -> list[Record]:
    """Return the end of a conversation, from messages of any role, or from strings that are the user's turns."""
    messages: list[Record] = []
    turns = 0
    for given in reversed([] if history is None else checks.items(history, "history")):
        message = _read_turn(given)
        if spoken(message) and message.text:
            messages.append(message)
            turns += message.role == "user"
        if turns > TURNS:  # one more, so that what the oldest answers is read too
            break
    return _mask_answers(messages[::-1])


def user_turns(messages: Sequence[Record]) -> list[str]:
    return [message.text for message in messages if message.role == "user"][-TURNS:]


def _read_turn(turn: object) -> Record:
    if isinstance(turn, str):
        return _from_user(mask(checks.text(turn, "Each turn of history")))
    return turn if isinstance(turn, Record) else read_message(turn, "history", None)


def _from_user(text: str) -> Record:
    return Record(id="", text=text, kind="message", role="user")


def spoken(record: Record) -> bool:
    """Whether a record is part of the conversation. System prompts and tool output are stored, but are not."""
    return record.role not in ("system", "tool")


def read_message(message: Any, what: str, session: str | None) -> Record:
    if not isinstance(message := _dumped(message), Mapping):
        raise InputError(f'{what} must be a message such as {{"role": "user", "content": "Hello"}}.')
    if not {"content", "tool_calls", "function_call", "refusal"} & message.keys():
        raise InputError(f'{what} has no "content". Put its text under that key.')
    role = _ROLES[checks.choice(message.get("role"), f"The role of {what}", _ROLES)]
    parts = [*_content(message.get("content"), what), *_content(message.get("refusal"), what), *_calls(message, what)]
    if role == "assistant":
        parts = [without_reasoning(part) for part in parts]
    text = checks.text("\n".join(filter(None, parts)), what)
    return Record(
        id=new_id(),
        text=mask(without_recall(text)).strip(),
        kind="message",
        role=role,
        speaker=checks.optional_name(message.get("name") or None, f"The name of {what}"),
        session=session,
        at=None if message.get("at") is None else checks.local_moment(message["at"], f'"at" of {what}'),
    )


def _dumped(value: Any) -> Any:
    """Turn an object of the openai SDK into a dict. They come as whole messages, as parts and as tool calls."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _content(content: object, what: str) -> list[str]:
    if content is None or isinstance(content, str):
        return [content or ""]
    if not isinstance(content, list | tuple):
        raise InputError(f"The content of {what} must be a string, a list of parts or None.")
    return [_part(part, f"Each part of {what}") for part in checks.items(content, f"The content of {what}")]


def _part(part: object, what: str) -> str:
    if isinstance(part := _dumped(part), Mapping):
        part = part.get("text") or part.get("refusal") or _ATTACHMENTS.get(str(part.get("type")), "")
    return checks.text(part, what)


def _calls(message: Mapping[str, Any], what: str) -> list[str]:
    calls = checks.items(message.get("tool_calls") or (), f"The tool calls of {what}")
    lines = []
    for call in map(_dumped, filter(None, [*calls, message.get("function_call")])):
        function = (call.get("function") or call.get("custom") or call) if isinstance(call, Mapping) else None
        if not isinstance(function, Mapping):
            raise InputError(
                f'Each tool call of {what} must be like {{"function": {{"name": ..., "arguments": ...}}}}.'
            )
        lines.append(f"[calls {function.get('name', 'a tool')}({function.get('arguments') or ''})]")
    return lines
