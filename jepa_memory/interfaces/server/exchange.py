"""One request through the proxy: recall, ask the LLM, store. It blocks, and knows nothing of HTTP."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from jepa_memory.assistant import Recall
from jepa_memory.errors import LLMError
from jepa_memory.interfaces.adapters import log_notices
from jepa_memory.interfaces.server.turns import Transcript, store
from jepa_memory.llm import LLM
from jepa_memory.llm.replies import failure
from jepa_memory.memory import Memory
from jepa_memory.prompt.citations import Citations

_EXACT = ("response_format", "logprobs", "prediction", "audio")  # a mark would spoil the reply that these ask for


class Exchange:
    def __init__(self, memory: Memory, request: dict[str, Any], *, user: str, session: str | None) -> None:
        self._memory = memory
        self._request = {key: value for key, value in request.items() if key != "user"}
        self._user = user
        self._session = session
        self._transcript = Transcript.of(request["messages"])
        self._recall: Recall | None = None
        self._citations = Citations()
        self._reply: list[str] = []
        self._finished = False

    def recall(self, max_tokens: int, *, marks: bool) -> None:
        """Add what is remembered to the system prompt."""
        if not (asked := self._transcript.asked):
            return
        # The session's last messages are for a client that does not send them itself.
        session, history = (None, asked[:-1]) if asked[:-1] else (self._session, None)
        marks = marks and self._request.get("n") in (None, 1) and not any(map(self._request.get, _EXACT))
        self._recall = Recall(
            self._memory,
            asked[-1],
            user=self._user,
            session=session,
            history=history,
            max_tokens=max_tokens,
            marks=marks,
        )
        if prompt := self._recall.prompt:
            self._request["messages"] = _with_system(self._request["messages"], prompt)

    def answer(self, llm: LLM) -> Generator[dict[str, Any], None, None]:
        """The completion or its chunks, as they came but for the marks."""
        with closing(llm.relay(self._request)) as bodies:
            for body in bodies:
                if not isinstance(body.get("choices"), list):
                    body["choices"] = []  # as in OpenAI's own chunk of usage
                for choice in body["choices"]:
                    if isinstance(choice, dict):
                        self._read(choice)
                if self._request.get("stream"):
                    yield body | {"object": "chat.completion.chunk"}
                elif self._finished:
                    yield body
        if not self._finished:
            raise LLMError("The LLM stopped before its answer was finished. Try again.")

    def store(self) -> None:
        """An unfinished reply is left out. If the client keeps it, it comes with the next request."""
        reply = "".join(self._reply) if self._finished else ""
        log_notices(store(self._memory, self._transcript, reply, user=self._user, session=self._session))
        if self._recall and self._finished:
            self._recall.log_used(self._citations)

    def _read(self, choice: dict[str, Any]) -> None:
        if choice.get("error"):
            raise failure(None)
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
        if self._recall and self._recall.marks:
            text = self._citations.feed(text) + (self._citations.finish() if self._finished else "")
        if text != given:
            choice[name] = message | {"content": text}
        self._reply.append(text)


def _with_system(messages: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    """Joined to the client's own system prompt, as some models' templates take only one."""
    first, *rest = messages
    if first.get("role") in ("system", "developer"):
        if isinstance(content := first.get("content"), str):
            return [first | {"content": f"{content}\n\n{text}"}, *rest]
        if isinstance(content, list):
            return [first | {"content": [*content, {"type": "text", "text": text}]}, *rest]
    return [{"role": "system", "content": text}, *messages]
