"""Looking records up, without ranking."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, cast, get_args

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.extraction import Extractor
from jepa_memory.records import Kind, Record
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
    ) -> "Filter":
        if not (kinds := tuple(checks.choice(name, "kind", _KINDS) for name in checks.names(kind, "kind"))):
            raise InputError(f"kind must name at least one of {', '.join(_KINDS)}.")
        return cls(
            kinds=cast(tuple[Kind, ...], kinds),
            category=checks.optional_name(category, "category"),
            tag=checks.optional_name(tag, "tag"),
            session=checks.optional_name(session, "session"),
            since=None if since is None else checks.moment(since, "since"),
            until=None if until is None else checks.moment(until, "until", time.max),
            retired=checks.flag(retired, "retired"),
        )

    def passes(self, record: Record) -> bool:
        return (
            (self.retired or record.until is None)
            and record.id not in self.without
            and self.category in (None, record.category)
            and self.session in (None, record.session)
            and (self.tag is None or self.tag in record.tags)
            and (self.since is None or (record.at is not None and record.at >= self.since))
            and (self.until is None or (record.at is not None and record.at <= self.until))
        )

    @property
    def keep(self) -> Callable[[Record], bool] | None:
        """None when only retired records are left out, which retrieval does without a call for each record."""
        if self.retired or self.category or self.tag or self.session or self.since or self.until:
            return self.passes
        return (lambda record: record.until is None and record.id not in self.without) if self.without else None


def get(users: Users, id: str, user: str) -> Record:
    with users.read(user) as state:
        return state[checks.name(id, "id")]


def select(users: Users, user: str, wanted: Filter, limit: int | None, offset: int) -> list[Record]:
    """Oldest first; records of one time stay in the order stored."""
    start = checks.count(offset, "offset")
    stop = None if limit is None else start + checks.count(limit, "limit")
    with users.read(user) as state:
        hidden = set() if wanted.retired else state.folded()
        records = [record for kind in wanted.kinds for record in state.index.records(kind)]
    return _by_time(record for record in records if wanted.passes(record) and record.id not in hidden)[start:stop]


def history(users: Users, id: str, user: str) -> list[Record]:
    """Every fact that led to this one or followed from it, oldest first."""
    with users.read(user) as state:
        record = state[checks.name(id, "id")]
        if record.kind != "fact":
            return [record]
        last = state.latest(id)
        related = {last} | {other for other in state.successors if state.latest(other) == last}
        return _by_time(fact for fact in state.index.records("fact") if fact.id in related)


def profile(users: Users, extractor: Extractor, user: str) -> dict[str, Any]:
    with users.read(user) as state:
        return state.profile(extractor.attributes)


def _by_time(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.at.timestamp() if record.at else 0)
