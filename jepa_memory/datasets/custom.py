"""A data set that a researcher's own Python file loads, held to the rules of the file formats."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.errors import InputError
from jepa_memory.plugins import defined_in, located
from jepa_memory.records import Record, in_utc


def load_custom(name: str, path: str | None) -> list[User]:
    load = defined_in(name, "load")
    with located(name, "Correct that file, or data.path." if path else "Correct that file, or add data.path=PATH."):
        loaded = load(path)
        users = list(loaded) if isinstance(loaded, Iterable) else [loaded]
        if not all(isinstance(user, User) for user in users):
            raise InputError(f"{name}: `load` must return a list of jepa_memory.bench.User. Correct that file.")
        if problem := next(_problems(users), None):
            raise InputError(f"{name}: {problem}")
        return [_normalised(user) for user in users]


def _problems(users: list[User]) -> Iterator[str]:
    for name in _repeated(user.name for user in users):
        yield f"user {name!r} is there twice, which would leak across a split. Merge them."
    splits = {query.split for user in users for query in user.queries}
    if not (splits <= {None} or splits <= {"train", "validation", "test"}):
        yield "give every query the split train, validation or test, or give none a split."
    for user in users:
        owners = [each for each in users if each.pool == user.pool] if user.pool else [user]
        ids = [record.id for owner in owners for record in (*owner.memories, *owner.distractors)]
        if not all(isinstance(each, str) for each in (user.name, *ids)):
            yield f"the name and the memory ids of user {user.name!r} must be strings. Convert them with str()."
        for id in _repeated(ids):
            yield f"two memories of user {user.name!r} have the id {id!r}. Give each its own."
        known = set(ids)
        for query in user.queries:
            if any(isinstance(each, str) for each in (query.relevant, query.negatives, query.history)):
                yield "a query's `relevant`, `negatives` and `history` are tuples, not strings. Write one as (x,)."
            for id in {*query.relevant, *query.negatives} - known:
                yield f"a query of user {user.name!r} names the unknown memory id {id!r}. Add or correct it."


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _normalised(user: User) -> User:
    """Convert the user's lists to tuples, and their times to UTC."""
    return replace(
        user,
        memories=tuple(map(_record, user.memories)),
        distractors=tuple(map(_record, user.distractors)),
        queries=tuple(map(_query, user.queries)),
    )


def _record(record: Record) -> Record:
    return replace(record, at=record.at and in_utc(record.at))


def _query(query: Query) -> Query:
    return replace(
        query,
        relevant=tuple(query.relevant),
        negatives=tuple(query.negatives),
        history=tuple(query.history),
        grades=tuple(dict(query.grades).items()),
        at=query.at and in_utc(query.at),
    )
