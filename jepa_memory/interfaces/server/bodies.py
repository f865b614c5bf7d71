"""The JSON that comes and goes. A request's fields are `Memory`'s arguments, and `Memory` checks their values."""

from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from jepa_memory.records import Hit, Kind

T = TypeVar("T")

History = list[dict[str, Any] | str] | None


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self) -> dict[str, Any]:
        """What is null or left out takes the library's default."""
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


class Fact(Dated):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "I'm allergic to peanuts"}]})
    text: str


class Facts(Dated):
    texts: list[str]


class Messages(Arguments):
    messages: list[dict[str, Any]] = Field(examples=[[{"role": "user", "content": "I love Thai food"}]])
    session: str | None = None
    extract: bool | None = None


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


class Paging(Arguments):
    model_config = ConfigDict(strict=False)  # a query string holds only text
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)


class Listing(Filters, Paging):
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
    code: int
    type: str
    message: str


class Failure(BaseModel):
    error: Problem
