"""Train, validation and test parts that share no user."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from jepa_memory.datasets.dataset import User, with_real_queries
from jepa_memory.errors import InputError

PARTS = 5
_TEST_ONLY = {"ikat"}


@dataclass(frozen=True)
class Split:
    train: list[User] = field(default_factory=list)
    validation: list[User] = field(default_factory=list)
    test: list[User] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def split_users(users: Sequence[User], fold: int | None = None, folds: int = PARTS) -> Split:
    """Split each data set as its file says, or by position mod `folds`: `fold` is test, and the next validation."""
    split = Split()
    for source, group in by_source(users).items():
        if source in _TEST_ONLY:
            split.test.extend(group)
            continue
        if presplit(group):
            if fold is None:
                _add_as_given(split, group)
                continue
            split.notices.append(f"folds= makes its own parts, so the split that {source} gives is not used.")
        split.train.extend(user for user in group if not testable(user))
        if tested := list(filter(testable, group)):
            _add_by_position(split, tested, fold or 0, folds)
    _refuse_leaks(split)
    return replace(split, validation=with_real_queries(split.validation), test=with_real_queries(split.test))


def presplit(users: Sequence[User]) -> bool:
    """Whether their file says which part each query is in."""
    return any(query.split for user in users for query in user.queries)


def testable(user: User) -> bool:
    """Whether the user can fill a place in the test or validation part. That takes a real query."""
    return not user.queries or any(query.is_real for query in user.queries)


def _add_as_given(split: Split, group: list[User]) -> None:
    parts: dict[str, list[User]] = {"train": [], "validation": [], "test": []}
    for user in group:
        for name, part in parts.items():
            if queries := tuple(query for query in user.queries if query.split == name):
                part.append(replace(user, queries=queries, partial=len(queries) < len(user.queries)))
    if any(user.partial for user in parts["test"]):
        split.notices.append(f"{group[0].source} splits users by query. Its figures hold for those users only.")
    if parts["train"] and not parts["validation"]:
        parts["train"], parts["validation"] = hold_out(parts["train"], 0, PARTS)
    for name, part in parts.items():
        getattr(split, name).extend(part)


def _add_by_position(split: Split, group: list[User], fold: int, folds: int) -> None:
    source = group[0].source
    rest, test = hold_out(group, fold, folds)
    validation = group[(fold + 1) % folds :: folds]
    train = [user for user in rest if not any(user is other for other in validation)]
    if len(group) == 1:
        train, validation = hold_out(rest, 0, PARTS - 1)
        split.notices.append(f"{source} has one user, so it is split by query. Its figures hold for that user only.")
    elif not train or not validation:  # too few users to spare one
        train, validation = hold_out(rest, 0, PARTS)
        if len(rest) == 1:
            split.notices.append(f"{source} has two users: one is for testing, and one is split by query.")
    split.train.extend(train)
    split.validation.extend(validation)
    split.test.extend(test)


def by_source(users: Sequence[User]) -> dict[str, list[User]]:
    groups: dict[str, list[User]] = {}
    for user in users:
        groups.setdefault(user.source, []).append(user)
    return groups


def hold_out(users: Sequence[User], fold: int, folds: int) -> tuple[list[User], list[User]]:
    """Split the users, or a lone user's queries, into the rest and one held-out fold."""
    if len(users) == 1:
        rest, held = hold_out_queries(users[0], fold, folds)
        return [rest], [held]
    return [user for position, user in enumerate(users) if position % folds != fold], list(users[fold::folds])


def hold_out_queries(user: User, fold: int, folds: int) -> tuple[User, User]:
    """Split one user's queries. A query that was asked twice stays on one side, and only real ones are held out."""
    texts = list(dict.fromkeys(query.text.casefold() for query in user.queries if query.is_real))
    held = set(texts[fold::folds])
    return (
        replace(user, queries=tuple(q for q in user.queries if q.text.casefold() not in held), partial=True),
        replace(user, queries=tuple(q for q in user.queries if q.text.casefold() in held), partial=True),
    )


def _refuse_leaks(split: Split) -> None:
    parts = {"train": split.train, "validation": split.validation, "test": split.test}
    for (name, users), (other_name, others) in combinations(parts.items(), 2):
        seen = {key: user for user in users for key in _identities(user)}
        for other in others:
            for key in _identities(other) & seen.keys():
                if not (other.partial and seen[key].partial and other.source == seen[key].source):
                    raise InputError(
                        f"The split leaks: {seen[key].name!r} of {seen[key].source} is in the {name} part, and again, "
                        f"as {other.name!r} of {other.source}, in the {other_name} part. Remove one of the two."
                    )


def _identities(user: User) -> set[tuple[str, str]]:
    """Keys that identify a user: their name with a memory, or a hash of all their data. Repeated text is no leak."""
    named = {(user.name, memory.text) for memory in user.memories}
    return named | {("", user.fingerprints[1])} if len(user.queries) >= PARTS else named
