"""One request through the proxy: recall, ask the LLM, store the new turns. It blocks, and knows nothing of HTTP."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from typing import Any

from jepa_memory import checks
from jepa_memory.assistant import Recall
from jepa_memory.errors import LLMError
from jepa_memory.interfaces.adapters import log_notices
from jepa_memory.interfaces.server.sessions import find_session, new_turns
from jepa_memory.interfaces.server.transcript import Key, Transcript, asked_digests, spoken, take
from jepa_memory.llm import LLM
from jepa_memory.llm.replies import failure
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.prompt.citations import Citations
from jepa_memory.records import Record, Where
from jepa_memory.remember.mentions import repeats_erased
from jepa_memory.remember.screening import says_little
from jepa_memory.remember.turn import PendingTurn
from jepa_memory.retrieval.query import TURNS
from jepa_memory.text.redaction import ERASED

_EXACT = ("response_format", "logprobs", "prediction", "audio")  # citations would spoil these replies
_NAMES = ("user", "safety_identifier")  # the fields that name the user, whom the LLM's provider need not know


class Exchange:
    def __init__(
        self, memory: Memory, request: dict[str, Any], *, user: str, session: str | None, scope: Where
    ) -> None:
        self._memory = memory
        self._store = workspace_of(memory).store
        self._request = {name: value for name, value in request.items() if name not in _NAMES}
        self._user = user
        self._session = session
        self._scope = scope
        self._metadata = checks.metadata(scope)
        self._transcript = Transcript.of(request["messages"])
        self._pending = PendingTurn(workspace_of(memory), user, self._metadata)
        self._known_replies: Counter[Key] | None = None  # None while no reply is to be stored
        self._erased: list[str] = []  # the erased or withheld messages that the client still sends
        self._recall: Recall | None = None
        self._citations = Citations()
        self._reply: list[str] = []
        self._finished = False

    @property
    def is_conversation(self) -> bool:
        return self._transcript.is_conversation

    def withhold(self) -> None:
        """Keeps these turns out of the store when they come again as history."""
        sent = asked_digests(self._user, self._transcript.turns)
        stored = asked_digests(self._user, self._messages())
        self._store.withhold(self._user, set(sent.values()) - set(stored.values()))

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
            log=log and self._may_log(),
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
        """Stores the turns that the session lacks. It runs while the LLM writes, so that an erasure finds them."""
        everything = self._messages()
        with self._store.reading(self._user) as tables:
            withheld = self._transcript.withheld(tables)
            transcript = self._transcript.without_unseen(withheld, tables, everything)
            turns = transcript.turns
            seen = {turn.id for turn in turns}
            asked = [turn for turn in self._transcript.turns if turn.role == "user"]
            if not turns or (asked and asked[-1].id not in seen):
                return  # the reply to a withheld turn would tell it
            session = self._session or find_session(tables, transcript, everything, self._metadata)
        new, spare = new_turns(transcript, session, everything)
        # A client that trims its history starts another session, in which an erased turn would look new.
        resent = [turn for turn in new if turn is not turns[-1] or turn.id in withheld]
        erased = [turn for turn in resent if self._pending.was_erased(turn.text)]
        kept_out = [turn for turn in asked if turn in erased or turn.id not in seen]
        self._erased = [turn.text for turn in kept_out if not says_little(turn)]
        new = [turn for turn in new if turn.id not in withheld and turn not in erased]
        new = [turn for turn in new if not self._repeats_erased(turn)]
        stored = self._pending.begin([_message(turn) for turn in new], session)
        if new and new[-1] is turns[-1]:
            kept = stored.messages[-1].text if stored.messages else ERASED
            if ERASED in kept and kept != turns[-1].text:
                return  # the reply to an erased turn would tell it again
            spare.clear()
        self._known_replies = spare

    def store_reply(self) -> None:
        """Stores the facts and the reply. An unfinished reply is left out: if the client keeps it, it comes again."""
        known = self._known_replies
        replies = spoken([{"role": "assistant", "content": "".join(self._reply) if self._finished else ""}])
        reply = next((reply for reply in replies if known is None or not take(known, reply)), None)
        hidden = known is None or (reply is not None and self._repeats_erased(reply))
        log_notices(self._pending.finish(_message(reply) if reply else None, hidden=hidden).notices)
        if self._recall and self._finished:
            self._recall.log_used(self._citations)

    def _messages(self) -> list[Record]:
        return self._memory.list(user=self._user, kind="message", session=self._session, where=self._scope)

    def _may_log(self) -> bool:
        """Whether the query may be logged. It may not if any of the turns that are logged with it is withheld."""
        with self._store.reading(self._user) as tables:
            withheld = self._transcript.withheld(tables)
        if not withheld:
            return True
        messages = self._messages()
        with self._store.reading(self._user) as tables:
            seen = self._transcript.without_unseen(withheld, tables, messages)
        return seen.asked[-TURNS - 1 :] == self._transcript.asked[-TURNS - 1 :]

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


def _message(turn: Record) -> dict[str, Any]:
    return {"role": turn.role, "content": turn.text, "name": turn.speaker}
