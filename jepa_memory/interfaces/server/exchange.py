"""One request through the proxy: recall, ask the LLM, store the new turns. It blocks, and knows nothing of HTTP."""

import re
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, dropwhile, pairwise, takewhile
from typing import Any

from jepa_memory import checks
from jepa_memory.assistant import Recall
from jepa_memory.errors import LLMError
from jepa_memory.interfaces.adapters import log_notices
from jepa_memory.llm import LLM
from jepa_memory.llm.replies import failure, without_reasoning
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.messages import read_messages
from jepa_memory.prompt.citations import Citations
from jepa_memory.records import Record, Where
from jepa_memory.remember.mentions import repeats_erased
from jepa_memory.remember.turn import PendingTurn
from jepa_memory.retrieval.query import TURNS
from jepa_memory.store import Tables
from jepa_memory.store.digests import digest, session_digest
from jepa_memory.text.markup import attachments, without_attachments
from jepa_memory.text.redaction import ERASED

_EXACT = ("response_format", "logprobs", "prediction", "audio")  # citations would spoil these replies
_PREFIX = "proxy-"  # of the sessions that no client named
_NAMES = ("user", "safety_identifier")  # the fields that name the user, whom the LLM's provider need not know
# Open WebUI puts this before the user's words, and leaves it out when it resends them.
_RAG_TEMPLATE = re.compile(r"\A### Task:.*</context>(?:\s*<user_query>.*?</user_query>(?=\s*\S))?", re.DOTALL)
# Its requests for a title, tags or follow-ups, which quote the chat.
_TASK_TEMPLATE = re.compile(r"### Task:.*</chat_history>", re.DOTALL)

Key = tuple[str | None, str]  # a turn's role and text


class Exchange:
    def __init__(
        self, memory: Memory, request: dict[str, Any], *, user: str, session: str | None, scope: Where
    ) -> None:
        self._memory = memory
        self._request = {key: value for key, value in request.items() if key not in _NAMES}
        self._user = user
        self._session = session
        self._scope = scope
        self._metadata = checks.metadata(scope)
        self._transcript = Transcript.of(request["messages"])
        self._pending = PendingTurn(workspace_of(memory), user, self._metadata)
        self._known_replies: Counter[Key] | None = None  # None while no reply is to be stored
        self._erased: list[str] = []  # the erased messages that the client still sends
        self._recall: Recall | None = None
        self._citations = Citations()
        self._reply: list[str] = []
        self._finished = False

    @property
    def is_conversation(self) -> bool:
        return not any(_TASK_TEMPLATE.match(turn.text) for turn in self._transcript.latest)

    def recall(self, max_tokens: int, *, citations: bool, log: bool) -> None:
        """Add what is remembered to the system prompt."""
        asked = self._transcript.asked
        if not asked:
            return
        # The session's last messages are for a client that does not send them itself.
        session, history = (None, asked[:-1]) if asked[:-1] else (self._session, None)
        exact = self._request.get("n") not in (None, 1) or any(map(self._request.get, _EXACT))
        self._recall = Recall(
            self._memory,
            asked[-1],
            user=self._user,
            session=session,
            history=history,
            max_tokens=max_tokens,
            citations=citations and not exact,
            where=self._scope,
            log=log and self._is_stored(asked[:-1][-TURNS:]),  # as the log and the pairs would keep them
        )
        if self._recall.prompt:
            self._request["messages"] = _with_system(self._request["messages"], self._recall.prompt)

    def answer(self, llm: LLM) -> Generator[dict[str, Any], None, None]:
        """Yields the completion or its chunks, without the citations."""
        with closing(llm.relay(self._request)) as bodies:
            for body in bodies:
                if not isinstance(body.get("choices"), list):
                    body["choices"] = []  # as in OpenAI's own chunk of usage
                for choice in body["choices"]:
                    if not isinstance(choice, dict):
                        continue
                    if choice.get("error"):
                        bodies.throw(failure(choice["error"]))  # the relay takes the API key out of the message
                    self._read(choice)
                if self._request.get("stream"):
                    yield body | {"object": "chat.completion.chunk"}
                elif self._finished:
                    yield body
        if not self._finished:
            raise LLMError("The LLM stopped before its answer was finished. Try again.")

    def store_turns(self) -> None:
        """Stores what the user now says. It runs while the LLM writes, so that an erasure finds it.

        History is never stored: what the session lacks of it was erased, kept out, or said elsewhere.
        """
        turns = self._transcript.turns
        if not turns:
            return
        everything = self._memory.list(user=self._user, kind="message", session=self._session, where=self._scope)
        session = self._session or self._find_session(everything)
        new, spare = _new_turns(self._transcript, session, everything)
        # A client that trims its history starts another session, in which an erased turn would look new.
        erased = [turn for turn in new if turn is not turns[-1] and self._pending.was_erased(turn.text)]
        self._erased = [turn.text for turn in erased if turn.role == "user"]
        new = [turn for turn in new if turn in self._transcript.latest and turn not in erased]
        stored = self._pending.begin([_message(turn) for turn in new], session)
        if new and new[-1] is turns[-1]:
            kept = stored.messages[-1].text if stored.messages else ERASED
            if ERASED in kept and kept != turns[-1].text:
                return  # the reply to an erased turn would tell it again
            spare.clear()
        self._known_replies = spare

    def store_reply(self) -> None:
        """Stores the facts and the reply. An unfinished reply is left out."""
        known = self._known_replies
        replies = _spoken([{"role": "assistant", "content": "".join(self._reply) if self._finished else ""}])
        reply = next((reply for reply in replies if known is None or not _take(known, reply)), None)
        hidden = known is None or (reply is not None and self._repeats_erased(reply))
        log_notices(self._pending.finish(_message(reply) if reply else None, hidden=hidden).notices)
        if self._recall and self._finished:
            self._recall.log_used(self._citations)

    def _is_stored(self, history: Sequence[str]) -> bool:
        earlier = {*history} - {turn.text for turn in self._transcript.latest}
        messages = self._memory.list(user=self._user, kind="message", session=self._session) if earlier else []
        return earlier <= {message.text for message in messages}

    def _find_session(self, everything: Sequence[Record]) -> str:
        """A new session for an opening, unless it is a retry. Otherwise the one that holds most of the turns."""
        turns, held = self._transcript.turns, _proxied_sessions(everything)
        opening = (self._transcript.latest or turns)[0]  # the first turn that a new session would hold
        with workspace_of(self._memory).store.reading(self._user) as tables:
            gone = [turn for turn in turns if tables.was_erased(turn.text)]
            own = self._sessions_opened_by(tables, opening, gone, held)
            erased = dict(own)
            asked = [turn for turn in turns if turn.role == "user"]
            for turn in asked[:1] + [turn for turn in asked[1:] if turn in gone]:
                erased |= self._sessions_opened_by(tables, turn, gone, held)
        sent = set(map(_key, turns))
        shared = {name: (held.get(name, set()) & sent) | erased.get(name, set()) for name in (*held, *erased)}
        # A client that has dropped the first turn is known by the replies.
        answered = {name for name, keys in held.items() if any(role == "assistant" for role, _ in keys & sent)}
        if len(asked) == 1 and self._transcript.ends_with_user and not answered:
            free = (name for name in own if _key(opening) not in held.get(name, ()))
            unused = next(name for name in free if name not in held or _key(opening) in own[name])
            return _retried(opening, everything) or unused
        known = [name for name in shared if shared[name] and (name in erased or name in answered)]

        def fit(name: str) -> tuple[int, int]:
            unsent = sum(role == "user" for role, _ in held.get(name, set()) - sent)
            return len(shared[name]), -unsent

        return max(known, key=fit, default=[*own][-1])

    def _sessions_opened_by(
        self, tables: Tables, first: Record, erased: Sequence[Record], held: Mapping[str, set[Key]]
    ) -> dict[str, set[Key]]:
        """The sessions that are named for a turn, up to an unused one, with the turns that were erased from each."""
        stem = _PREFIX + digest(self._user, self._metadata.scope + first.text)[:12]
        found: dict[str, set[Key]] = {}
        for number in count(1):
            name = stem if number == 1 else f"{stem}-{number}"
            placed = (replace(turn, session=name, metadata=self._metadata) for turn in erased)
            found[name] = {_key(turn) for turn in placed if tables.tombstone(session_digest(tables.owner, turn))}
            if name not in held and _key(first) not in found[name]:
                break
        return found

    def _repeats_erased(self, turn: Record) -> bool:
        extractor = workspace_of(self._memory).extractor
        return bool(self._erased) and turn.role == "assistant" and repeats_erased(extractor, turn.text, self._erased)

    def _read(self, choice: dict[str, Any]) -> None:
        whole = "message" in choice and "delta" not in choice
        if not (whole or self._request.get("stream")):
            raise LLMError("The LLM streamed an answer that was asked for whole. Ask with stream=true.")
        if whole and self._request.get("stream"):
            choice["delta"] = choice.pop("message")
        if choice.get("index"):
            return  # of several choices, the first is the one to store
        self._finished |= whole or bool(choice.get("finish_reason"))
        name = "message" if "message" in choice and "delta" not in choice else "delta"
        message = choice[name] if isinstance(choice.get(name), dict) else {}
        given = text = message["content"] if isinstance(message.get("content"), str) else ""
        if self._recall and self._recall.cites:
            text = self._citations.feed(text) + (self._citations.finish() if self._finished else "")
        if text != given:
            choice[name] = message | {"content": text}
        self._reply.append(text)


def _with_system(messages: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    """Adds text to the client's own system prompt, as some models' templates take only one."""
    first, *rest = messages
    if first.get("role") in ("system", "developer"):
        content = first.get("content")
        if isinstance(content, str):
            return [first | {"content": f"{content}\n\n{text}"}, *rest]
        if isinstance(content, list):
            return [first | {"content": [*content, {"type": "text", "text": text}]}, *rest]
    return [{"role": "system", "content": text}, *messages]


@dataclass(frozen=True)
class Transcript:
    """What the user and the assistant said. System prompts and tool traffic are the client's own business."""

    turns: list[Record]
    ends_with_user: bool  # not so when the request brings a tool's result
    latest: list[Record]  # the user's last turns, with no reply between them

    @classmethod
    def of(cls, messages: Sequence[Mapping[str, Any]]) -> "Transcript":
        turns = _spoken(messages)
        roles = [message.get("role") for message in messages if message.get("role") not in ("system", "developer")]
        ends_with_user = roles[-1:] == [turn.role for turn in turns[-1:]] == ["user"]
        # From the messages as sent, since a reply without text also ends a run.
        backwards = dropwhile(lambda message: message.get("role") != "user", reversed(messages))
        run = _spoken([*takewhile(lambda message: message.get("role") != "assistant", backwards)])
        asked = [turn for turn in turns if turn.role == "user"]
        return cls(turns, ends_with_user, asked[len(asked) - len(run) :])

    @property
    def asked(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "user"]


def _proxied_sessions(everything: Sequence[Record]) -> dict[str, set[Key]]:
    """The turns of each, the latest session first. A greeting that opens one is left out: many chats have it."""
    first = {message.session: message.id for message in reversed(everything)}
    held: dict[str, set[Key]] = {}
    for message in reversed(everything):
        if message.session and message.session.startswith(_PREFIX):
            turns = held.setdefault(message.session, set())
            if message.role == "user" or message.id != first[message.session]:
                turns.add(_key(message))
    return held


def _new_turns(transcript: Transcript, session: str, everything: Sequence[Record]) -> tuple[list[Record], Counter[Key]]:
    """The turns that the session lacks, and the stored ones that were not sent.

    Clients send no ids, so the stored messages themselves show which turns are new.
    """
    stored = [_key(message) for message in everything if message.session == session]
    # The reply to a turn that was not stored is not the session's, even if it has the same words as one.
    lacking = {_key(turn) for turn in transcript.turns if turn.role == "user"} - {*stored}
    foreign = {
        turn.id for before, turn in pairwise(transcript.turns) if turn.role != "user" and _key(before) in lacking
    }
    turns = [turn for turn in transcript.turns if turn.id not in foreign]
    # By count and not by position, as clients drop, edit and branch their histories.
    spare = Counter(stored)
    new = [turn for turn in turns if not _take(spare, turn)]
    if transcript.ends_with_user and turns[-1] not in new and not _is_repeat(turns, stored, everything):
        new.append(turns[-1])
    return new, spare


def _retried(opening: Record, everything: Sequence[Record]) -> str | None:
    """The session of the user's latest message, if that is this opening and the only one there."""
    asked = [message for message in everything if message.role == "user"]
    session = asked[-1].session if asked else None
    alone = [_key(message) for message in asked if message.session == session] == [_key(opening)]
    return session if alone and session and session.startswith(_PREFIX) else None


def _is_repeat(turns: Sequence[Record], stored: list[Key], everything: Sequence[Record]) -> bool:
    """Whether a last turn that the session holds is a retry: the user's latest words, at the same place."""
    last = _key(turns[-1])
    latest = next((_key(message) for message in reversed(everything) if message.role == "user"), None)
    if last != latest:
        return False
    if len(turns) > 1 and _key(turns[-2]) in stored:
        return last in stored[stored.index(_key(turns[-2])) + 1 :]
    return True


def _spoken(messages: Sequence[Mapping[str, Any]]) -> list[Record]:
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


def _take(spare: Counter[Key], turn: Record) -> bool:
    spare[_key(turn)] -= 1
    return spare[_key(turn)] >= 0


def _key(turn: Record) -> Key:
    return turn.role, turn.text


def _message(turn: Record) -> dict[str, Any]:
    return {"role": turn.role, "content": turn.text, "name": turn.speaker}
