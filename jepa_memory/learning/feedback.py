"""Labelled (query, record) pairs: how they are logged, and how they become training data."""

from collections.abc import Iterable, Sequence

from jepa_memory import checks
from jepa_memory.datasets.dataset import Query, User
from jepa_memory.errors import InputError
from jepa_memory.messages import Message, read_history, user_turns
from jepa_memory.recall.search import loggable, read_query
from jepa_memory.records import CONDENSED, Record
from jepa_memory.remember.keeping import confirmed
from jepa_memory.store import Pair, Store
from jepa_memory.store.digests import as_logged, query_digest
from jepa_memory.workspace.workspace import Workspace

# How far each origin is trusted, the user's own word most.
WEIGHTS = {"feedback": 1.0, "used": 0.5, "judged": 0.5, "generated": 0.3, "source": 0.2}

SAMPLE_USER = "Maya (fictional)"  # the dashboard's, whose made-up pairs must teach nobody else

_CALLER_ORIGINS = ("feedback", "used", "judged", "generated")  # "source" is for the store's own links
_CONFIRMING_ORIGINS = ("feedback", "used")  # origins that show a fact to have been useful


def feedback(
    workspace: Workspace,
    text: str,
    user: str,
    relevant: Iterable[str],
    irrelevant: Iterable[str],
    history: Iterable[Message | str] | None,
    origin: str,
) -> None:
    earlier = read_history(history)
    asked = checks.statement(read_query(text, earlier), "query")
    good, bad = checks.names(relevant, "relevant"), checks.names(irrelevant, "irrelevant")
    if not set(good).isdisjoint(bad):
        raise InputError("An id is both relevant and irrelevant. Give it once.")
    weight, now = WEIGHTS[checks.choice(origin, "origin", _CALLER_ORIGINS)], workspace.now()
    with workspace.users.read(user) as state:
        for id in good + bad:
            state[id]  # a wrong id is refused without taking the write lock
    allowed = loggable([asked], workspace.extractor)
    if not allowed:
        return
    (query,) = allowed
    workspace.store.log.flush()
    turns = loggable(user_turns(earlier), workspace.extractor)
    with workspace.users.edit(user) as edit:
        records = [edit.state[id] for id in good + bad]
        if history is None:  # read in the transaction, so that no erasure comes between
            turns = loggable(edit.tables.logged_history(query), workspace.extractor)
        turns = tuple(turn for turn in turns if not edit.tables.was_erased(turn))
        # The user's own feedback is stored even when logging is off.
        if origin == "feedback" or (workspace.log and not edit.tables.was_erased(query)):
            edit.tables.add_pairs(
                [
                    Pair(query=query, history=turns, id=id, relevant=id in good, origin=origin, weight=weight, at=now)
                    for id in good + bad
                ]
            )
        for record in records[: len(good)]:
            if origin in _CONFIRMING_ORIGINS and record.kind == "fact" and record.until is None:
                edit.change(confirmed(record, now))


def withdraw(workspace: Workspace, text: str, user: str, id: str) -> None:
    """Take back what the user said of one record for this query. Pairs of other origins stay."""
    digest = query_digest(as_logged(read_query(text)))
    with workspace.users.edit(user) as edit:
        said = [pair for pair in edit.tables.pairs() if pair.id == id and pair.origin == "feedback"]
        edit.tables.delete_pairs(pair for pair in said if query_digest(pair.query) == digest)


def learned_from(store: Store, user: str | None) -> list[str]:
    """The users whose pairs count when learning for this one, or with None for everyone."""
    if user is None:
        return [name for name in store.users() if name != SAMPLE_USER]
    return [checks.name(user, "user")]


def logged_users(store: Store, user: str | None = None) -> list[User]:
    """Each user's records as memories and their pairs as weighted queries. Users without a query are left out."""
    users = []
    for name in learned_from(store, user):
        with store.reading(name) as tables:
            records = [row.record for rows, _ in tables.records(after=0) for row in rows]
            pairs = tables.pairs()
        labelled = {pair.id for pair in pairs if pair.relevant}
        memories = {record.id: record for record in records if record.until is None or record.id in labelled}
        queries = _labelled([pair for pair in pairs if pair.id in memories], memories) + _link_queries(memories)
        if queries:
            users.append(User(name=name, source="logs", memories=tuple(memories.values()), queries=tuple(queries)))
    return users


def verdicts(pairs: Iterable[Pair]) -> dict[str, Pair]:
    """Of one query's pairs, return the one with the most trusted origin for each record."""
    return {pair.id: pair for pair in sorted(pairs, key=lambda pair: pair.weight)}


def _labelled(pairs: Sequence[Pair], memories: dict[str, Record]) -> list[Query]:
    """Group pairs into one query for each text, so that no split can part two labels of it."""
    links = [(fact.id, source) for fact in memories.values() for source in _sources(fact, memories)]
    echoes = _echoes(memories)
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(query_digest(pair.query), []).append(pair)
    queries = []
    for digest, group in groups.items():
        decided = verdicts(group)
        # A query with only negative labels is skipped: it may still need a record that nobody marked.
        if good := [pair for pair in decided.values() if pair.relevant]:
            best = max(reversed(good), key=lambda pair: pair.weight)
            stand_ins = _stand_ins({id: pair.relevant for id, pair in decided.items()}, links)
            answers = {pair.id for pair in good} | {id for id, _ in stand_ins}
            queries.append(
                Query(
                    text=best.query,
                    relevant=tuple(pair.id for pair in good),
                    negatives=tuple(pair.id for pair in decided.values() if not pair.relevant),
                    history=best.history,
                    at=best.at,
                    weight=best.weight,
                    origin=best.origin,
                    stand_ins=stand_ins,
                    echoes=tuple(id for id in echoes.get(digest, ()) if id not in answers),
                )
            )
    return queries


def _echoes(memories: dict[str, Record]) -> dict[str, list[str]]:
    """Map the digest of each user's message to the ids of its copies, their replies, and what was drawn from those."""
    turn_of: dict[str, str] = {}  # by message
    open_turns: dict[str | None, str] = {}  # by session
    for message in (record for record in memories.values() if record.kind == "message"):
        if message.role == "user":
            open_turns[message.session] = query_digest(as_logged(message.text))
        turn_of[message.id] = open_turns.get(message.session, "")
    echoes: dict[str, list[str]] = {}
    for record in memories.values():
        turns = {turn_of.get(id, "") for id in record.sources or (record.id,)}
        if record.kind == "summary" or len(turns) == 1:
            for turn in turns:
                echoes.setdefault(turn, []).append(record.id)
    return echoes


def _stand_ins(needed: dict[str, bool], links: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Let a message answer for a relevant fact that it stated, and the reverse, unless it was marked irrelevant."""
    messages = {(source, fact) for fact, source in links if needed.get(fact) and needed.get(source, True)}
    counted = {source for source, _ in messages}
    facts = {(fact, source) for fact, source in links if needed.get(source) and fact not in needed}
    return tuple(sorted(messages | {(fact, source) for fact, source in facts if source not in counted}))


def _sources(fact: Record, memories: dict[str, Record]) -> tuple[str, ...]:
    if fact.kind != "fact" or fact.role == CONDENSED:
        return ()
    return tuple(id for id in fact.sources if id in memories and memories[id].kind == "message")


def _link_queries(memories: dict[str, Record]) -> list[Query]:
    """Make each fact a query for the messages that stated it. The store has these links, so they are not logged."""
    return [
        Query(text=fact.text, relevant=sources, at=fact.at, weight=WEIGHTS["source"], origin="source")
        for fact in memories.values()
        if (sources := _sources(fact, memories))
    ]
