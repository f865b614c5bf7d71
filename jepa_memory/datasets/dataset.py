"""A labelled data set: users, each with memories and the queries that need them."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from random import Random

from jepa_memory.records import Record


@dataclass(frozen=True, kw_only=True)
class Query:
    text: str
    relevant: tuple[str, ...]  # empty when the query needs no memory
    history: tuple[str, ...] = ()  # the user's earlier turns, oldest first
    at: datetime | None = None
    category: str | None = None  # for reports only
    answer: str | None = None  # the reference, where answers are marked
    weight: float = 1.0
    origin: str | None = None  # of a logged query: feedback, used, judged, generated or source


@dataclass(frozen=True, kw_only=True)
class User:
    """The unit that is split and resampled: a person, a conversation or a topic."""

    name: str
    source: str  # the data set it came from
    memories: tuple[Record, ...]
    queries: tuple[Query, ...]
    distractors: tuple[Record, ...] = ()  # searched with the memories, relevant to nothing
    pool: str | None = None  # users with one pool name search their memories together
    weight: float = 1.0
    partial: bool = False  # their other queries are in another part of the split

    @property
    def labelled(self) -> list[Query]:
        return [query for query in self.queries if query.relevant]

    @property
    def fingerprints(self) -> tuple[str, str]:
        """Two hashes that identify the user without their words, even with other queries or under another name."""
        memories = sorted(memory.text for memory in self.memories)
        return _digest([self.name, *memories])[:12], _digest(memories + sorted(q.text for q in self.queries))[:12]


def crowded(users: Sequence[User], most: int) -> list[User]:
    """Each store of facts with some of the other users' as distractors: a few for most, up to `most` for some.

    Written users have few facts, nearly all on the subject at hand. Real stores are large and mostly beside the point.
    """
    facts = sorted({memory.text for user in users for memory in user.memories if memory.kind == "fact"})
    random, padded = Random(0), []
    for user in users:
        if most and not user.pool and all(memory.kind == "fact" for memory in user.memories):
            own = {memory.text for memory in user.memories}
            drawn = random.sample(facts, min(round(most ** random.uniform(0.3, 1)), len(facts)))
            strangers = [Record(id=f"stranger-{n}", text=text) for n, text in enumerate(drawn) if text not in own]
            user = replace(user, distractors=(*user.distractors, *strangers))
        padded.append(user)
    return padded


def seen_in(users: Sequence[User]) -> list[str]:
    """What a checkpoint remembers of its training users, so that evaluation can leave them out."""
    whole = {each for user in users if not user.partial for each in user.fingerprints}
    return sorted(whole | {_asked(user, query) for user in users if user.partial for query in user.queries})


def unseen(users: Sequence[User], seen: Collection[str]) -> list[User]:
    """The users that training never saw, and of a user who was split by query, the queries that it never saw."""
    seen = set(seen)
    new = [user for user in users if seen.isdisjoint(user.fingerprints)]
    return [replace(user, queries=tuple(q for q in user.queries if _asked(user, q) not in seen)) for user in new]


def _asked(user: User, query: Query) -> str:
    return _digest([user.name, query.text.casefold()])[:12]


def data_fingerprint(users: Sequence[User]) -> str:
    return _digest([repr((user.memories, user.queries)) for user in users])


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
