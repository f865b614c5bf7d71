"""Long-term memory for `create_agent`: recall before each model call, and store when the run ends."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langgraph.config import get_config
from langgraph.runtime import Runtime

from jepa_memory import checks
from jepa_memory.assistant import Recall
from jepa_memory.interfaces.adapters import require_memory, store_turns
from jepa_memory.memory import Memory


class MemoryMiddleware(AgentMiddleware):
    """Gives an agent long-term memory.

    `user` is a name, or a function from the run's `Runtime` to one. The thread's id is the session.
    What is recalled stays out of the agent's state, where a checkpointer would keep it past an erasure.
    """

    def __init__(
        self, memory: Memory, *, user: str | Callable[[Runtime[Any]], str], max_tokens: int = 800, marks: bool = True
    ) -> None:
        self._memory = require_memory(memory)
        self._user = user if callable(user) else checks.name(user, "user")
        self._max_tokens = checks.count(max_tokens, "max_tokens")
        self._citations = checks.flag(marks, "marks")

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        recall = self._recall(request)
        if recall is None:
            return handler(request)
        return _finished(recall, handler(_informed(request, recall)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        recall = await asyncio.to_thread(self._recall, request)
        if recall is None:
            return await handler(request)
        return await asyncio.to_thread(_finished, recall, await handler(_informed(request, recall)))

    def after_agent(self, state: AgentState, runtime: Runtime[Any]) -> None:
        thread = get_config().get("configurable", {}).get("thread_id")
        session = None if thread is None else str(thread)
        store_turns(self._memory, _last_exchange(state["messages"]), user=self._user_of(runtime), session=session)

    async def aafter_agent(self, state: AgentState, runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _user_of(self, runtime: Runtime[Any]) -> str:
        return checks.name(self._user(runtime), "user") if callable(self._user) else self._user

    def _recall(self, request: ModelRequest) -> Recall | None:
        asked = [str(message.text) for message in request.messages if _from_user(message)]
        if not asked:
            return None
        citations = self._citations and request.response_format is None and not _streaming()
        user = self._user_of(request.runtime)
        recall = Recall(
            self._memory, asked[-1], user=user, history=asked[:-1], max_tokens=self._max_tokens, citations=citations
        )
        return recall if recall.prompt else None


def _streaming() -> bool:
    """Whether the run streams. Streamed tokens bypass middleware, so citations would reach the reader."""
    handlers = getattr(get_config().get("callbacks"), "handlers", ())
    return any(hasattr(handler, "tap_output_iter") for handler in handlers)


def _from_user(message: BaseMessage) -> bool:
    """Whether the user wrote it. Other middleware writes in the user's role too, and says so."""
    return isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs


def _is_reply(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls


def _last_exchange(messages: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    """Finds what this run added to the thread: the user's last messages, and the reply."""
    turns: list[tuple[str, str]] = []
    for message in reversed(messages[:-1] if messages and _is_reply(messages[-1]) else messages):
        if _from_user(message):
            turns.insert(0, ("user", str(message.text)))
        elif _is_reply(message) or (turns and not isinstance(message, SystemMessage)):
            break
    return turns + [("assistant", str(last.text)) for last in messages[-1:] if _is_reply(last)]


def _informed(request: ModelRequest, recall: Recall) -> ModelRequest:
    """Adds what was recalled to the agent's own system prompt, as some models take only one."""
    system = request.system_message or SystemMessage("")
    if isinstance(system.content, str):
        content: Any = "\n\n".join(filter(None, [system.content, recall.prompt]))
    else:
        content = [*system.content, {"type": "text", "text": recall.prompt}]
    return request.override(system_message=system.model_copy(update={"content": content}))


def _finished(recall: Recall, response: ModelResponse) -> ModelResponse:
    def without_citations(part: Any) -> Any:
        if isinstance(part, list):
            return [without_citations(each) for each in part]
        if isinstance(part, dict):
            return part | {"text": recall.finish(part["text"])} if part.get("type") == "text" else part
        return recall.finish(part)

    result = [
        message.model_copy(update={"content": without_citations(message.content)})
        if isinstance(message, AIMessage)
        else message
        for message in response.result
    ]
    return replace(response, result=result)
