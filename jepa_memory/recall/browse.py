"""Looking records up, without ranking."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import compress
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.extraction import Extractor
from jepa_memory.records import Kind, Record, Where, timestamp
from jepa_memory.retrieval import Index
from jepa_memory.workspace.users import Users

_KINDS = get_args(Kind)


@dataclass(frozen=True, kw_only=True)
class Filter:
    kinds: tuple[Kind, ...]
    category: str | None = None
    tag: str | None = None
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    retired: bool = False  # whether retired records pass too
    where: Where = field(default_factory=dict)
    without: frozenset[str] = frozenset()  # ids

    @classmethod
    def of(
        cls,
        kind: str | Iterable[str],
        category: str | None,
        tag: str | None,
        session: str | None,
        since: checks.Moment | None,
        until: checks.Moment | None,
        retired: bool,
        where: Where | None = None,
    ) -> "Filter":
        kinds = tuple(checks.choice(name, "kind", _KINDS) for name in checks.names(kind, "kind"))
        if not kinds:
            raise InputError(f"kind must name at least one of {', '.join(_KINDS)}.")
        return cls(
            kinds=cast(tuple[Kind, ...], kinds),
            category=checks.optional_name(category, "category"),
            tag=checks.optional_name(tag, "tag"),
            session=checks.optional_name(session, "session"),
            since=None if since is None else checks.moment(since, "since"),
            until=None if until is None else checks.moment(until, "until", time.max),
            retired=checks.flag(retired, "retired"),
            where=checks.where(where),
        )

    def mask(self, index: Index, kind: Kind) -> NDArray[np.bool_]:
        """Return an [N] mask of the records of a kind that pass."""
        part = index.kinds[kind]
        passing = ~index.among(kind, self.without)
        if not part:
            return passing
        if not self.retired:
            passing &= part["current"]
        for name, value in (("category", self.category), ("session", self.session), ("tag", self.tag)):
            if value is not None:
                passing &= part.labelled(name, value)
        if self.since:
            passing &= part["at"] >= self.since.timestamp()
        if self.until:
            passing &= part["at"] <= self.until.timestamp()
        if self.where:
            passing &= part.matching(self.where)
        return passing

    def records(self, index: Index, kind: Kind) -> Iterable[Record]:
        return compress(index.records(kind), self.mask(index, kind).tolist())


def get(users: Users, id: str, user: str) -> Record:
    with users.read(user) as state:
        return state[checks.name(id, "id")]


def select(users: Users, user: str, wanted: Filter, limit: int | None, offset: int) -> list[Record]:
    """List the records that pass, oldest first. Records of one time stay in the order stored."""
    start = checks.count(offset, "offset")
    stop = None if limit is None else start + checks.count(limit, "limit")
    with users.read(user) as state:
        hidden = set() if wanted.retired else state.folded()
        records = [each for kind in wanted.kinds for each in wanted.records(state.index, kind)]
    return sorted((record for record in records if record.id not in hidden), key=timestamp)[start:stop]


def history(users: Users, id: str, user: str) -> list[Record]:
    """Every fact that led to this one or followed from it, oldest first."""
    with users.read(user) as state:
        record = state[checks.name(id, "id")]
        if record.kind != "fact":
            return [record]
        last = state.latest(id)
        related = {last, *state.versions(last)}
        return sorted((fact for fact in state.index.records("fact") if fact.id in related), key=timestamp)


def profile(users: Users, extractor: Extractor, user: str, where: Where | None) -> dict[str, Any]:
    with users.read(user) as state:
        return state.profile(extractor.attributes, checks.where(where))
