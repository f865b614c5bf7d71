"""Gathering the layers of a prompt."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from jepa_memory import checks
from jepa_memory.messages import Message, read_history, spoken
from jepa_memory.prompt import Context, ContextPolicy, Layers, pack
from jepa_memory.recall.browse import Filter
from jepa_memory.recall.outdated import as_of_now, corrected, still_true, with_corrections
from jepa_memory.recall.search import LOGGED_TEXT, log, rank, read_query, with_history
from jepa_memory.records import DAY, SESSION, Hit, Record
from jepa_memory.retrieval import RETRIEVERS, Checkpoint, Query, floor, predicted
from jepa_memory.store.digests import id_digest
from jepa_memory.workspace.external import attempt, comparable
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Reading, Users
from jepa_memory.workspace.workspace import Workspace

_TOKENS_A_HIT = 16  # few enough that the hits can always fill the budget
_FEWEST_HITS, _MOST_HITS = 20, 200
_SHARE_OF_BEST = 0.4  # of the best message's calibrated score: a hundredth as likely to be the one
_EXTERNAL_HITS = 5
_PROFILE_VALUES = 20


def context(
    workspace: Workspace,
    text: str,
    user: str,
    session: str | None,
    max_tokens: int,
    history: Iterable[Message | str] | None,
    retriever: str,
) -> Context:
    """The steps that a query goes through."""
    checks.optional_name(session, "session")
    max_tokens = checks.count(max_tokens, "max_tokens")
    retriever = checks.choice(retriever, "retriever", RETRIEVERS)
    given = None if history is None else read_history(history)
    policy, now = workspace.policy, workspace.now()

    query = Query.encode(workspace.encoder, read_query(text), now=now)
    with workspace.users.read_for(user, query.text[:LOGGED_TEXT]) as reading:
        state, version = reading.state, reading.state.version
        buffer = _buffer(state, session, policy, now)
        turns = _earlier_turns(buffer, query.text) if given is None else given
        query = with_history(query, turns, state, workspace.encoder)
        recalled = _recalled(reading, query, buffer, max_tokens, retriever)
        layers = _layers(state, session, buffer, recalled, policy, now)
        order = sorted((hit.id for hit in recalled if hit.kind == "message"), key=state.index.row)
    outside, notices = _external(workspace.users, user, query, reading.checkpoint, policy)
    layers = replace(layers, external=outside)
    packed = pack(layers, max_tokens=max_tokens, policy=policy, query=query.text, order=order)
    if workspace.log:
        own = {hit.id for hit in recalled}
        log(workspace.store, user, version, query, [hit for hit in packed.hits if hit.id in own])
    return replace(packed, notices=(*packed.notices, *notices))


def _layers(
    state: UserState, session: str | None, buffer: list[Record], hits: list[Hit], policy: ContextPolicy, now: datetime
) -> Layers:
    summary = state.summaries.get((SESSION, session))
    return Layers(
        buffer=[corrected(state, message) for message in buffer],
        session_summary=as_of_now(state, summary).text if summary else "",
        daily=[as_of_now(state, day) for day in _recent_days(state, policy, now)],
        profile=_newest(state.profile()),
        recalled=hits,
    )


def _buffer(state: UserState, session: str | None, policy: ContextPolicy, now: datetime) -> list[Record]:
    ids = [] if session is None else state.sessions.get(session, [])
    last = list(islice(filter(spoken, (state[id] for id in reversed(ids))), policy.buffer_size))
    return [message for message in reversed(last) if message.at and now - message.at <= policy.buffer_expiry]


def _earlier_turns(buffer: list[Record], text: str) -> list[str]:
    turns = [message.text for message in buffer if message.role == "user"]
    return turns[:-1] if turns[-1:] == [text] else turns  # it may have been observed before its context was asked for


def _recalled(reading: Reading, query: Query, buffer: list[Record], max_tokens: int, retriever: str) -> list[Hit]:
    k = min(max(max_tokens // _TOKENS_A_HIT, _FEWEST_HITS), _MOST_HITS)
    state, corrections = reading.state, {} if retriever == "raw" else reading.corrections
    # An earlier copy of the query and its answer tell nothing new, yet match so well that all would pass the floor.
    repeated = frozenset(id for id in state.exchanges(query.text) if not corrections.get(id))
    wanted = Filter(kinds=("fact", "message"), without=repeated)
    lowest = floor(reading.checkpoint, retriever)
    hits = rank(reading, query, wanted, k, retriever, lowest)
    if lowest is not None:  # a short history fits the budget whole, with every "thanks" in it
        best = max((hit.score for hit in hits if hit.kind == "message"), default=0.0)
        near = [hit for hit in hits if hit.kind == "message" and hit.score >= _SHARE_OF_BEST * best]
        kept = set(state.with_replies(near))  # a question matches a query far better than its answer does
        hits = [hit for hit in hits if hit.kind == "fact" or hit.id in kept]
    rejected = {id for id, relevant in corrections.items() if not relevant}
    return with_corrections(state, buffer, list(still_true(state, hits, rejected)), rejected)


def _newest(profile: dict[str, Any]) -> dict[str, Any]:
    """No budget holds a thousand tastes, and packing would weigh each one. No allergy is left out."""
    long = {name for name, values in profile.items() if isinstance(values, list) and name != "allergies"}
    return {name: values[-_PROFILE_VALUES:] if name in long else values for name, values in profile.items()}


def _recent_days(state: UserState, policy: ContextPolicy, now: datetime) -> list[Record]:
    """Today's, and those of the days before it."""
    days = [(now - timedelta(days=ago)).date().isoformat() for ago in range(policy.days + bool(policy.days))]
    return [state.summaries[DAY, day] for day in days if (DAY, day) in state.summaries][: policy.days]


def _external(
    users: Users, user: str, query: Query, checkpoint: Checkpoint | None, policy: ContextPolicy
) -> tuple[list[Hit], list[str]]:
    """Our own records are ranked here, where it is known which are current, so their mirror images are left out."""
    if users.external is None or not policy.weights["external"]:
        return [], []
    found: list[Hit] = []
    vector = comparable(users.external, users.encoder.spec, predicted(query, checkpoint))
    notices = attempt(
        users.external,
        "only local memories were recalled",
        lambda tier: found.extend(tier.search(query.text, vector, user=user, k=4 * _EXTERNAL_HITS)),
    )
    with users.store.reading(user) as tables:
        erased = [hit.id for hit in found if tables.tombstone(id_digest(hit.id))]
        foreign = [hit for hit in found if hit.id not in erased and tables.record(hit.id) is None]
    if erased:  # it was down when they were erased
        notices += attempt(users.external, "it still holds erased facts", lambda tier: tier.delete(erased, user=user))
    return foreign[:_EXTERNAL_HITS], notices
