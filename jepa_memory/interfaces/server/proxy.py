"""OpenAI's chat route, with a memory. Nothing of the client's request goes on to the LLM but its body."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.types import Receive, Scope, Send

from jepa_memory import checks
from jepa_memory.errors import InputError, JepaMemoryError, LLMError
from jepa_memory.interfaces.adapters import logger
from jepa_memory.interfaces.server.access import ProxyUser, Scoped, Served, admitted
from jepa_memory.interfaces.server.bodies import error_body, json_response
from jepa_memory.interfaces.server.exchange import Exchange
from jepa_memory.llm import LLM

_STORE_WAIT = 1.0  # seconds for which the end of a reply waits for its turn to be stored; extraction can take longer
_NO_USER = (
    'The request names no user. Send "user" or "safety_identifier" in its body, end the base URL in /v1/users/NAME, '
    "or use a key from JEPA_MEMORY_USER_KEYS. If only one person uses this server, start it with --user NAME."
)
_NO_RESPONSES = (
    "This server has no Responses API. Switch the client to chat completions: "
    'set_default_openai_api("chat_completions") in the OpenAI Agents SDK, or use_responses_api=False in LangChain.'
)

Session = Annotated[str | None, Header(alias="X-Session", description="Names the conversation.")]
Store = Annotated[bool, Header(alias="X-Store", description="With false, it recalls, but stores and logs no text.")]

router = APIRouter(tags=["proxy"])


@dataclass(frozen=True, kw_only=True)
class ProxySettings:
    user: str | None  # for requests that name none
    models: tuple[str, ...]  # that clients may ask for, besides the LLM's own
    max_tokens: int
    citations: bool
    threads: anyio.CapacityLimiter  # its own, so that slow replies leave threads for the other routes


class Chat(BaseModel):
    """Any other field goes to the LLM as it is."""

    model_config = ConfigDict(extra="allow", strict=True)
    messages: list[dict[str, Any]] = Field(min_length=1, examples=[[{"role": "user", "content": "Suggest a snack"}]])
    model: str | None = Field(None, description="One of /v1/models. Left out, the first.")
    models: list[str] | None = Field(None, description="OpenRouter's fallbacks, each one of /v1/models.")
    stream: bool | None = None
    user: str | None = Field(None, description="Whose memory to use.")
    safety_identifier: str | None = Field(None, description="Whose memory to use, if there is no `user`.")


@router.post("/v1/chat/completions")
async def chat(
    request: Request, memory: Served, body: Chat, scope: Scoped, session: Session = None, store: Store = True
) -> Response:
    _llm(memory.sync.llm)  # naming a user would not help a server that has none
    # A one-user key comes first, as some clients put an id of their own in the body.
    names = (request.state.limited_to, body.user, body.safety_identifier, request.app.state.proxy.user)
    user = next((name for name in names if name and name.strip()), None)
    if user is None:
        raise InputError(_NO_USER)
    return await chat_as(request, memory, await admitted(request, user), body, scope, session, store)


@router.post("/v1/users/{user}/chat/completions")
async def chat_as(
    request: Request,
    memory: Served,
    user: ProxyUser,
    body: Chat,
    scope: Scoped,
    session: Session = None,
    store: Store = True,
) -> Response:
    """For a client that can set nothing but its base URL."""
    llm, settings = _llm(memory.sync.llm), request.app.state.proxy
    checks.optional_name(session, "X-Session")
    allowed = _allowed_models(request)
    model = body.model or llm.model
    for name in (model, *(body.models or ())):
        if name not in allowed:
            return _no_such_model(name, allowed)
    sendable = await asyncio.to_thread(_sendable, await request.json() | {"model": model})
    exchange = await asyncio.to_thread(Exchange, memory.sync, sendable, user=user, session=session, scope=scope)
    if not store:
        await asyncio.to_thread(exchange.withhold)
    store = store and exchange.is_conversation
    await asyncio.to_thread(exchange.recall, settings.max_tokens, citations=settings.citations, log=store)
    if store:
        request.app.state.backlog.add(user, exchange.store_turns)
    parts = exchange.answer(llm)
    storing: list[asyncio.Task[None]] = []

    async def read() -> dict[str, Any] | None:
        return await anyio.to_thread.run_sync(next, parts, None, limiter=settings.threads)

    async def finish() -> None:
        if not store:
            parts.close()
        elif not storing:
            storing.append(request.app.state.backlog.add(user, exchange.store_reply))
            parts.close()
            await asyncio.wait(storing, timeout=_STORE_WAIT)

    try:
        first = await read()  # before the status line, so that the LLM's refusal has a status of its own
    except LLMError:
        await finish()
        raise
    if body.stream:
        return _Stream(_events(first, read, finish), finish)
    await finish()
    return json_response(first)


@router.post("/v1/responses", include_in_schema=False)
@router.post("/v1/users/{user}/responses", include_in_schema=False)
async def responses() -> Response:
    raise HTTPException(404, _NO_RESPONSES)


@router.get("/v1/models")
async def models(request: Request) -> dict[str, Any]:
    """The models that a client may ask for. The first is the default."""
    data = [
        {"id": name, "object": "model", "created": 0, "owned_by": "jepa-memory"} for name in _allowed_models(request)
    ]
    return {"object": "list", "data": data}


@router.get("/v1/users/{user}/models")
async def models_as(request: Request, user: ProxyUser) -> dict[str, Any]:
    return await models(request)


class _Stream(StreamingResponse):
    """A stream that calls `finish` even when the client hangs up, which leaves a generator suspended."""

    def __init__(self, events: AsyncIterator[str], finish: Callable[[], Awaitable[None]]) -> None:
        unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(events, headers=unbuffered, media_type="text/event-stream")
        self._finish = finish

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._finish()


async def _events(
    part: dict[str, Any] | None,
    read: Callable[[], Awaitable[dict[str, Any] | None]],
    finish: Callable[[], Awaitable[None]],
) -> AsyncIterator[str]:
    last = "[DONE]"
    try:
        while part is not None:
            yield f"data: {json.dumps(part)}\n\n"
            part = await read()
    except LLMError as error:
        last = json.dumps(error_body(error))
    await finish()
    yield f"data: {last}\n\n"


def _llm(llm: LLM | None) -> LLM:
    if llm is None:
        remedy = "Start it with OPENROUTER_API_KEY, or with JEPA_MEMORY_LLM_BASE_URL and JEPA_MEMORY_LLM_MODEL."
        raise HTTPException(503, f"This server has no LLM. {remedy}", {"X-Should-Retry": "false"})
    return llm


def _allowed_models(request: Request) -> list[str]:
    own = _llm(request.app.state.memory.sync.llm).model
    return list(dict.fromkeys([own, *request.app.state.proxy.models]))


def _no_such_model(name: str, allowed: list[str]) -> Response:
    """OpenAI's status and code for this, which its clients know."""
    remedy = f"Ask for {' or '.join(allowed)}, or start the server with --allow-model NAME."
    body = error_body(HTTPException(404, f"This server does not allow the model {name[:100]!r}. {remedy}"))
    body["error"]["code"] = "model_not_found"
    return json_response(body, 404)


def _sendable(body: dict[str, Any]) -> dict[str, Any]:
    """Replace lone surrogates, which a client leaves when it cuts a text in mid-emoji, with question marks."""
    try:
        return dict(json.loads(json.dumps(body, ensure_ascii=False, allow_nan=False).encode(errors="replace")))
    except (ValueError, RecursionError):
        raise InputError("The body holds NaN or Infinity, or is nested too deeply. Send plain JSON.") from None


class Backlog:
    """Runs writes that may outlast their response. A user's next request waits for them, and so sees them."""

    def __init__(self) -> None:
        self._last: dict[str, asyncio.Task[None]] = {}

    def add(self, user: str, write: Callable[[], None]) -> asyncio.Task[None]:
        """Queue a write. One user's run in order, so a retry cannot race the request that it repeats."""
        self._last[user] = task = asyncio.create_task(self._run(user, write, self._last.get(user)))
        return task

    async def wait(self, user: str) -> None:
        if task := self._last.get(user):
            await asyncio.wait([task])

    async def drain(self) -> None:
        while self._last:
            await asyncio.wait(list(self._last.values()))

    async def _run(self, user: str, write: Callable[[], None], before: asyncio.Task[None] | None) -> None:
        try:
            if before:
                await asyncio.wait([before])
            await asyncio.to_thread(write)
        except Exception as error:  # the client has its reply, and will send these turns again with the next
            logger.error("A turn was not stored: %s", error, exc_info=not isinstance(error, JepaMemoryError))
        finally:
            if self._last[user] is asyncio.current_task():
                del self._last[user]
