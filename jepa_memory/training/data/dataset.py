"""A labelled data set: users, each with memories and the queries that need them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jepa_memory.records import Record


@dataclass(frozen=True, kw_only=True)
class Query:
    text: str
    relevant: tuple[str, ...]  # empty when the query needs no memory
    history: tuple[str, ...] = ()  # the user's earlier turns, oldest first
    at: datetime | None = None
    category: str | None = None  # for reports only
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class User:
    """The unit that is split and resampled: a person, a conversation or a topic."""

    name: str
    source: str  # the data set it came from
    memories: tuple[Record, ...]
    queries: tuple[Query, ...]
    pool: str | None = None  # users with one pool name search their memories together
    weight: float = 1.0

    @property
    def labelled(self) -> list[Query]:
        return [query for query in self.queries if query.relevant]

    @property
    def fingerprint(self) -> str:
        """Knows a user again under another name or file, without keeping their words."""
        return _digest(sorted(memory.text for memory in self.memories))[:12]


def query_fingerprint(user: User, query: Query) -> str:
    return _digest([user.name, query.text, *query.history])[:12]


def data_fingerprint(users: Sequence[User]) -> str:
    return _digest([repr((user.memories, user.queries)) for user in users])


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
