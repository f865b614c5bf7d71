"""The JSON of requests, answers and errors.

A request's fields are `Memory`'s arguments, and `Memory` checks their values. Errors take OpenAI's form, so that its
clients show the message.
"""

import json
import re
from http import HTTPStatus
from typing import Any, Generic, Self, TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from jepa_memory import checks
from jepa_memory.errors import InputError, JepaMemoryError, LLMError, NotFoundError, StoreError
from jepa_memory.interfaces.adapters import logger
from jepa_memory.llm.replies import TOO_LONG
from jepa_memory.records import Hit, Kind

T = TypeVar("T")

History = list[dict[str, Any] | str] | None
Flat = dict[str, Any] | None  # metadata, or a filter on it
_STATUSES = {InputError: 400, NotFoundError: 404, LLMError: 502, StoreError: 503}
_CLIENTS_OWN = (400, 413, 422, 429)  # the LLM's other refusals are about the server's key or model
_ROUTING = {
    404: "There is no such route. See /docs. An OpenAI client's base URL ends in /v1, and an MCP client's in /mcp.",
    405: "This route does not take that method. See /docs.",
}
_MCP_PATH = re.compile(r"(/v1/users/[^/]+)?/mcp/?")


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self) -> dict[str, Any]:
        """The arguments that are not null. The others take the library's defaults."""
        return {name: value for name, value in self if value is not None}


class Labels(Arguments):
    category: str | None = None
    tags: list[str] | None = None
    importance: float | None = None
    pinned: bool | None = None


class Change(Labels):
    text: str | None = None


class Dated(Labels):
    session: str | None = None
    at: str | None = None
    expires: str | None = None
    metadata: Flat = None


class Fact(Dated):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "I'm allergic to peanuts"}]})
    text: str


class Facts(Dated):
    texts: list[str]


class Messages(Arguments):
    messages: list[dict[str, Any]] = Field(examples=[[{"role": "user", "content": "I love Thai food"}]])
    session: str | None = None
    extract: bool | None = None
    metadata: Flat = None


class Filters(Arguments):
    category: str | None = None
    tag: str | None = None
    session: str | None = None
    since: str | None = None
    until: str | None = None
    retired: bool | None = None


class Search(Filters):
    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "suggest a snack", "k": 5}]})
    query: str
    k: int | None = None
    kind: str | list[str] | None = None
    history: History = None
    retriever: str | None = None
    min_score: float | None = None
    where: Flat = None


class Paging(Arguments):
    model_config = ConfigDict(strict=False)  # a query string holds only text
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)


class Scoped(Arguments):
    where: str | None = Field(None, description='A JSON object, such as {"project": "shop"}.')

    def given(self) -> dict[str, Any]:
        return super().given() | ({} if self.where is None else {"where": checks.json_object(self.where, "where")})


class Listing(Filters, Scoped, Paging):
    model_config = ConfigDict(strict=False)


class KindListing(Listing):
    kind: list[Kind] = Field(["fact"])


class ContextQuery(Arguments):
    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "suggest a snack", "max_tokens": 800}]})
    query: str
    session: str | None = None
    max_tokens: int | None = None
    history: History = None
    retriever: str | None = None
    where: Flat = None


class Feedback(Arguments):
    query: str
    relevant: list[str] | None = None
    irrelevant: list[str] | None = None
    history: History = None
    origin: str | None = None


class Archive(Arguments):
    session: str | None = None


class Learn(Arguments):
    label: bool | None = None


class Value(Arguments):
    value: Any
    ttl: float | None = None


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None

    @classmethod
    def of(cls, items: list[T], paging: Paging) -> Self:
        end = paging.offset + paging.limit
        return cls(items=items[paging.offset : end], total=len(items), next_offset=end if end < len(items) else None)


class Items(BaseModel, Generic[T]):
    items: list[T]


class Found(BaseModel):
    hits: list[Hit]


class ContextAnswer(BaseModel):
    text: str
    hits: list[Hit]
    tokens: int
    notices: tuple[str, ...]


class Problem(BaseModel):
    code: int | str = Field(description="The status, or the LLM's own code, such as context_length_exceeded.")
    type: str
    message: str


class Failure(BaseModel):
    error: Problem


def json_response(body: Any, status: int = 200, headers: Any = None) -> Response:
    """Respond in ASCII JSON: what is passed on may hold half a surrogate pair, which UTF-8 cannot encode."""
    return Response(json.dumps(body), status, headers, "application/json")


def error_body(error: Exception) -> dict[str, Any]:
    return _error_body(error, *_explained(error))


def error_response(error: Exception, path: str) -> Response:
    status, message = _explained(error)
    headers = getattr(error, "headers", None)
    if isinstance(error, LLMError) and error.retry_after:
        headers = {"Retry-After": error.retry_after}
    body = _error_body(error, status, message)
    if _MCP_PATH.fullmatch(path):  # MCP clients show the message only of a JSON-RPC error
        body |= {"jsonrpc": "2.0", "id": None}
    return json_response(body, status, headers)


def _error_body(error: Exception, status: int, message: str) -> dict[str, Any]:
    # With a 502 the LLM's code is about the server's key or model, and a client would take it for its own.
    code = error.code if isinstance(error, LLMError) and status != 502 else None
    kind = "too_large" if status == 413 else HTTPStatus(status).name.lower()  # Python 3.13 renamed that one
    return {"error": {"code": code or status, "type": kind, "message": message}}


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        by_router = error.detail == HTTPStatus(error.status_code).phrase
        message = _ROUTING.get(error.status_code, error.detail) if by_router else error.detail
        return error.status_code, message
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]  # without its value, which may be private
        if problem["type"] == "json_invalid" or len(problem["loc"]) < 2:
            return 400, "The body must be a JSON object, sent with Content-Type: application/json."
        why = "There is no such argument" if problem["type"] == "extra_forbidden" else problem["msg"]
        return 400, f"{str(problem['loc'][1])[:100]}: {why}. See /docs."
    if isinstance(error, LLMError) and (error.status in _CLIENTS_OWN or error.code == TOO_LONG):
        return (429 if error.status == 429 else 400), str(error)
    if isinstance(error, JepaMemoryError):
        return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500), str(error)
    logger.error("A request failed", exc_info=error)
    return 500, "The server failed. Its log has the cause."
