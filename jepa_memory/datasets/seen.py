"""The leak guard: hashes of the users that a checkpoint saw, so that evaluation can leave them out."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from jepa_memory.datasets.dataset import Query, User, digest

_MAX_ADDED = 500  # memories of one user, when looking for the data as it once was
_BY_CHANCE = 2  # pairs that two people may have in common, word for word


def seen_in(users: Sequence[User]) -> list[str]:
    """Hash what training saw, so that it is recognised later.

    A user's name is hashed in case their data changes, their data in case the name does, and their pairs in case
    the users are divided anew. Of a user who was split by query, the queries stand in for the name and the data.
    """
    whole = {each for user in users if not user.partial for each in (name_hash(user), *user.fingerprints)}
    queries = {_query_hash(user, query) for user in users if user.partial for query in user.queries}
    pairs = {each for user in users if not user.fixed for each in _pair_hashes(user).values()}
    return sorted(whole | queries | pairs)


def unseen(users: Sequence[User], seen: Collection[str]) -> list[User]:
    """The users that training never saw, and of a user who was split by query, the queries that it never saw."""
    seen = set(seen)
    new = [user for user in users if seen.isdisjoint((name_hash(user), *user.fingerprints))]
    return [replace(user, queries=_unseen_queries(user, seen)) for user in new]


def _unseen_queries(user: User, seen: set[str]) -> tuple[Query, ...]:
    known = {query for query, each in _pair_hashes(user).items() if each in seen}
    if len(known) <= _BY_CHANCE:
        known = set()
    return tuple(query for query in user.queries if query not in known and _query_hash(user, query) not in seen)


def _pair_hashes(user: User) -> dict[Query, str]:
    texts = {memory.id: memory.text for memory in user.memories}
    answers = {query: sorted(texts.get(id, id) for id in query.relevant) for query in user.labelled}
    return {query: digest([query.text, *own])[:12] for query, own in answers.items()}


def recover_names(users: Sequence[User], seen: Collection[str]) -> tuple[list[str], bool]:
    """For a checkpoint that hashed no names, hash those of the users who have only gained memories since.

    Also says whether that accounts for every hash: two for each whole user, and one for each lone query.
    """
    seen = set(seen)
    names = [name_hash(user) for user in users if _has_grown_from(user, seen)]
    queries = seen & {_query_hash(user, query) for user in users for query in user.queries}
    return names, 0 < len(seen) <= 2 * len(names) + len(queries)


def name_hash(user: User) -> str:
    return digest(["name", user.name.casefold()])[:12]


def _has_grown_from(user: User, seen: set[str]) -> bool:
    texts = [memory.text for memory in user.memories]
    for added in range(min(len(texts), _MAX_ADDED) + 1):
        for earlier in (texts[: len(texts) - added], texts[added:]):  # new rows go at the bottom, or at the top
            if digest([user.name, *sorted(earlier)])[:12] in seen:
                return True
    return False


def _query_hash(user: User, query: Query) -> str:
    return digest([user.name, query.text.casefold()])[:12]
