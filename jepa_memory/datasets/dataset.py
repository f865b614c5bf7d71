"""A labelled data set: users, each with memories and the queries that need them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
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
    # The rest are left out of the repr, which is hashed as the data's fingerprint.
    id: str | None = field(default=None, repr=False)  # the data's own, for TREC files
    split: str | None = field(default=None, repr=False)  # the part that its file puts it in
    # (id, answer): finding the first finds the second, as with a fact and the message that stated it
    stand_ins: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    # What the query itself left in the store, which is not ranked: its message, the reply, their facts and summaries
    echoes: tuple[str, ...] = field(default=(), repr=False)
    negatives: tuple[str, ...] = field(default=(), repr=False)  # the ids that are labelled as no answer
    grades: tuple[tuple[str, int], ...] = field(default=(), repr=False)  # of relevant ids; 1 where none is given

    @property
    def is_link(self) -> bool:
        """Whether it is a fact used as a query for its source message. `learn` never tests on these."""
        return self.origin == "source"

    @property
    def is_real(self) -> bool:
        """Whether someone asked it. Only such queries are evaluated on."""
        return self.origin not in ("source", "generated")

    @property
    def accepted(self) -> set[str]:
        """The relevant ids, and those that stand in for one."""
        return {*self.relevant, *(id for id, _ in self.stand_ins)}

    @property
    def answers(self) -> dict[str, int]:
        """The grade of each relevant id, with a fact and its source counted once."""
        stand_ins = {id for id, _ in self.stand_ins}
        grades = dict(self.grades)
        return {id: grades.get(id, 1) for id in self.relevant if id not in stand_ins}

    def credited(self, ranking: Iterable[str]) -> tuple[str, ...]:
        """Replace each stand-in in a ranking by the answers that it stands for, and drop repeats."""
        found = ([answer for id, answer in self.stand_ins if id == hit] or [hit] for hit in ranking)
        return tuple(dict.fromkeys(id for ids in found for id in ids))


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
    fixed: bool = False  # of a bundled or public set, which never changes

    @property
    def labelled(self) -> list[Query]:
        return [query for query in self.queries if query.relevant]

    @property
    def fingerprints(self) -> tuple[str, str]:
        """Two hashes that identify the user without their words, even with other queries or under another name."""
        memories = sorted(memory.text for memory in self.memories)
        named = digest([self.name, *memories])
        anonymous = digest(memories + sorted(query.text for query in self.queries))
        return named[:12], anonymous[:12]


def crowded(users: Sequence[User], most: int) -> list[User]:
    """Pad each store of facts with other users' facts as distractors: a few for most, up to `most` for some.

    Written users have few facts, nearly all on the subject at hand. Real stores are large and mostly beside the point.
    """
    facts = sorted({memory.text for user in users for memory in user.memories if memory.kind == "fact"})
    random = Random(0)
    padded = []
    for user in users:
        if most and not user.pool and all(memory.kind == "fact" for memory in user.memories):
            own = {memory.text for memory in user.memories}
            count = round(most ** random.uniform(0.3, 1))
            drawn = random.sample(facts, min(count, len(facts)))
            strangers = [Record(id=f"stranger-{n}", text=text) for n, text in enumerate(drawn) if text not in own]
            user = replace(user, distractors=(*user.distractors, *strangers))
        padded.append(user)
    return padded


def with_real_queries(users: Sequence[User]) -> list[User]:
    return [replace(user, queries=tuple(query for query in user.queries if query.is_real)) for user in users]


def data_fingerprint(users: Sequence[User]) -> str:
    return digest([repr((user.memories, user.queries)) for user in users])


def digest(texts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
