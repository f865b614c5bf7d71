"""Long-term memory for `create_agent`: recall and store the user's words as a run begins, and the reply as it ends."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Annotated, Any, NotRequired

from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.runtime import Runtime

from jepa_memory import checks
from jepa_memory.assistant import Recall
from jepa_memory.interfaces.adapters import log_notices, require_memory
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.messages import read_messages
from jepa_memory.records import Record
from jepa_memory.remember.observe import extract_later
from jepa_memory.remember.turn import PendingTurn
from jepa_memory.retrieval.query import TURNS

_OPEN_TURNS = 1000  # that are kept at most; a run that fails never closes its turn

Key = tuple[str | None, ...]  # the user, the session, and the id and text of the user's last message


class _State(AgentState):
    # By middleware, the user's epoch as the run began. It is checkpointed, since any process may resume the run.
    memory_epochs: NotRequired[Annotated[dict[str, str | None], PrivateStateAttr]]
    memory_began_here: NotRequired[Annotated[bool, UntrackedValue, PrivateStateAttr]]  # a resumed run lacks it


@dataclass
class _Turn:
    pending: PendingTurn
    recall: Recall | None
    epoch: str | None  # of the user's records when they were recalled; an erasure changes it


class MemoryMiddleware(AgentMiddleware):
    """Gives an agent long-term memory.

    `user` is a name, or a function from the run's `Runtime` to one. The thread's id is the session.
    What is recalled stays out of the agent's state, where a checkpointer would keep it past an erasure.
    """

    state_schema = _State

    def __init__(
        self, memory: Memory, *, user: str | Callable[[Runtime[Any]], str], max_tokens: int = 800, marks: bool = True
    ) -> None:
        self._memory = require_memory(memory)
        self._user = user if callable(user) else checks.name(user, "user")
        self._max_tokens = checks.count(max_tokens, "max_tokens")
        self._citations = checks.flag(marks, "marks")
        self._workspace = workspace_of(memory)
        self._turns: LRUCache[Key, _Turn] = LRUCache(_OPEN_TURNS)
        self._lock = threading.Lock()

    def before_agent(self, state: AgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        user = self._user_of(runtime)
        epoch = self._epoch(user)
        if epoch is None:  # a new user needs one too, or their erasure would go unnoticed
            with self._workspace.store.writing(user) as tables:
                tables.touch()
                epoch = tables.epoch()
        return self._with_epoch(state, epoch) | {"memory_began_here": True}

    async def abefore_agent(self, state: AgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        recall = self._begin(request)
        if recall is None:
            return handler(request)
        return _finished(recall, handler(_with_memories(request, recall)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        recall = await asyncio.to_thread(self._begin, request)
        if recall is None:
            return await handler(request)
        return await asyncio.to_thread(_finished, recall, await handler(_with_memories(request, recall)))

    def after_agent(self, state: AgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        user, messages = self._user_of(runtime), list(state["messages"])
        reply = messages.pop() if messages and _is_reply(messages[-1]) else None
        with self._lock:
            turn = self._turns.pop(_key(user, messages), None)
        pending = turn.pending if turn else PendingTurn(self._workspace, user)
        erased = self._erased_since(state, self._epoch(user))
        if not turn:  # other middleware answered in the model's place, or another process began the run
            self._store_asked(pending, user, messages, erased and _resumed(state))
        log_notices(pending.finish(_plain(reply) if reply and reply.text.strip() else None, hidden=erased).notices)
        return self._with_epoch(state, None)

    async def aafter_agent(self, state: AgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await asyncio.to_thread(self.after_agent, state, runtime)

    def _user_of(self, runtime: Runtime[Any]) -> str:
        return checks.name(self._user(runtime), "user") if callable(self._user) else self._user

    def _begin(self, request: ModelRequest) -> Recall | None:
        """Opens the turn at a run's first model call. Later calls recall again only after an erasure."""
        user, messages = self._user_of(request.runtime), request.state["messages"]
        key, epoch = _key(user, messages), self._epoch(user)
        with self._lock:
            turn = self._turns.get(key)
        if turn is None:
            pending = PendingTurn(self._workspace, user)
            recall = self._recall(request, user)  # first, or it would recall the message itself
            stale = _resumed(request.state) and self._erased_since(request.state, epoch)
            self._store_asked(pending, user, messages, stale)
            turn = _Turn(pending, recall, epoch)
            with self._lock:
                self._turns[key] = turn
        elif turn.epoch != epoch:
            turn.recall, turn.epoch = self._recall(request, user), epoch
        return turn.recall

    def _epoch(self, user: str) -> str | None:
        with self._workspace.store.reading(user) as tables:
            return tables.epoch()

    def _withholds_history(self, user: str) -> bool:
        """Whether the thread may hold messages from before `forget_user`."""
        with self._workspace.store.reading(user) as tables:
            return tables.withholds_history()

    def _may_log(self, user: str, history: Sequence[Mapping[str, str]]) -> bool:
        """Whether the query may be logged. It may not if any of the turns that are logged with it is withheld."""
        if not self._withholds_history(user):
            return True
        stored = {each.text for each in self._memory.list(user=user, kind="message", session=_session())}
        asked = [each["content"].strip() for each in history if each["role"] == "user"]
        return stored.issuperset(asked[-TURNS:])

    def _with_epoch(self, state: Mapping[str, Any], epoch: str | None) -> dict[str, Any]:
        return {"memory_epochs": {**state.get("memory_epochs", {}), self.name: epoch}}

    def _erased_since(self, state: Mapping[str, Any], epoch: str | None) -> bool:
        """Whether anything of the user's was erased since the run began."""
        return state.get("memory_epochs", {}).get(self.name) not in (None, epoch)

    def _store_asked(self, pending: PendingTurn, user: str, messages: Sequence[BaseMessage], stale: bool) -> None:
        """Stores the user's last messages. Those that an unfinished run has stored only need their facts.

        The agent's copy is `stale` in a run that resumes after an erasure. Then only what the store has left counts.
        """
        workspace, session, asked = self._workspace, _session(), _unanswered(messages)
        with workspace.users.read(user) as state:
            latest = (state[id] for id in islice(reversed(state.sessions.get(session, [])), len(asked)))
            waiting = {each.text: each for each in takewhile(lambda each: each.role == "user", latest)}
        stored = [waiting[each.text] for each in asked if each.text in waiting]
        if stale:
            stored, asked = list(reversed(waiting.values())), []
        elif self._withholds_history(user):
            asked = asked[-1:]  # a run that failed before `forget_user` leaves its message unanswered
        log_notices(extract_later(workspace.users, workspace.extractor, stored, user).notices)
        pending.begin([{"role": "user", "content": each.text} for each in asked if each.text not in waiting], session)

    def _recall(self, request: ModelRequest, user: str) -> Recall | None:
        said = [_plain(each) for each in request.messages if _from_user(each) or _is_reply(each)]
        while said and said[-1]["role"] != "user":
            said.pop()
        if not said:
            return None
        query = said.pop()["content"]
        citations = self._citations and request.response_format is None and not _streaming(request)
        log = not self._erased_since(request.state, self._epoch(user)) and self._may_log(user, said)
        recall = Recall(
            self._memory, query, user=user, history=said, max_tokens=self._max_tokens, citations=citations, log=log
        )
        return recall if recall.prompt else None


def _resumed(state: Mapping[str, Any]) -> bool:
    return not state.get("memory_began_here")


def _session() -> str | None:
    thread = get_config().get("configurable", {}).get("thread_id")
    return None if thread is None else checks.name(str(thread), "session")


def _key(user: str, messages: Sequence[BaseMessage]) -> Key:
    last = next(filter(_from_user, reversed(messages)), HumanMessage(""))
    return user, _session(), last.id, str(last.text)


def _streaming(request: ModelRequest) -> bool:
    """Whether the run or its model streams. Streamed tokens bypass middleware, so citations would reach the reader."""
    handlers = getattr(get_config().get("callbacks"), "handlers", ())
    model_streams = bool(getattr(request.model, "streaming", False))
    return model_streams or any(hasattr(handler, "tap_output_iter") for handler in handlers)


def _from_user(message: BaseMessage) -> bool:
    """Whether the user wrote it. Other middleware writes in the user's role too, and says so."""
    return isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs


def _is_reply(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls


def _plain(message: BaseMessage) -> dict[str, str]:
    return {"role": "user" if _from_user(message) else "assistant", "content": str(message.text)}


def _unanswered(messages: Sequence[BaseMessage]) -> list[Record]:
    """The user's last messages, masked as they are stored."""
    asked: list[BaseMessage] = []
    before: list[BaseMessage] = []  # a reply that may have asked for a password
    for message in reversed(messages):
        if _from_user(message):
            asked.insert(0, message)
        elif _is_reply(message):
            before = [message]
            break
        elif asked and not isinstance(message, SystemMessage):
            break
    records = read_messages([_plain(message) for message in before + asked], None)
    return [record for record in records if record.role == "user" and record.text]


def _with_memories(request: ModelRequest, recall: Recall) -> ModelRequest:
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
