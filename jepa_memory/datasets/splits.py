"""Train, validation and test parts that share no user."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from jepa_memory.datasets.dataset import User
from jepa_memory.errors import InputError

PARTS = 5
_TEST_ONLY = {"ikat"}


@dataclass(frozen=True)
class Split:
    train: list[User] = field(default_factory=list)
    validation: list[User] = field(default_factory=list)
    test: list[User] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def split_users(users: Sequence[User], fold: int = 0, folds: int = PARTS) -> Split:
    """Split each data set by position mod `folds`: `fold` is the test part, the next validation, the rest train."""
    split = Split()
    for source, group in by_source(users).items():
        if source in _TEST_ONLY:
            split.test.extend(group)
            continue
        rest, test = hold_out(group, fold, folds)
        validation = group[(fold + 1) % folds :: folds]
        train = [user for user in rest if not any(user is other for other in validation)]
        if len(group) == 1:
            train, validation = hold_out(rest, 0, PARTS - 1)
            split.notices.append(
                f"{source} has one user, so it is split by query. Its figures hold for that user only."
            )
        elif not train or not validation:  # too few users to spare one
            train, validation = hold_out(rest, 0, PARTS)
            if len(rest) == 1:
                split.notices.append(f"{source} has two users: one is for testing, and one is split by query.")
        split.train.extend(train)
        split.validation.extend(validation)
        split.test.extend(test)
    _refuse_leaks(split)
    return split


def by_source(users: Sequence[User]) -> dict[str, list[User]]:
    groups: dict[str, list[User]] = {}
    for user in users:
        groups.setdefault(user.source, []).append(user)
    return groups


def hold_out(users: Sequence[User], fold: int, folds: int) -> tuple[list[User], list[User]]:
    """The rest, and one fold: of the users, or of a lone user's queries."""
    if len(users) == 1:
        rest, held = hold_out_queries(users[0], fold, folds)
        return [rest], [held]
    return [user for position, user in enumerate(users) if position % folds != fold], list(users[fold::folds])


def hold_out_queries(user: User, fold: int, folds: int) -> tuple[User, User]:
    """Split one user's queries. A query that was asked twice stays on one side."""
    held = set(list(dict.fromkeys(query.text.casefold() for query in user.queries))[fold::folds])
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
    """A user is known by name and a memory, or as a whole copy. Text that merely repeats is no leak."""
    named = {(user.name, memory.text) for memory in user.memories}
    return named | {("", user.fingerprints[1])} if len(user.queries) >= PARTS else named
