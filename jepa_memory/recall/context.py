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
from jepa_memory.recall.search import LOGGED_TEXT, encode_query, log, rank, read_query
from jepa_memory.records import Hit, Record
from jepa_memory.retrieval import RETRIEVERS, Checkpoint, Query, floor, predicted
from jepa_memory.text.redaction import id_digest
from jepa_memory.workspace.external import attempt, comparable
from jepa_memory.workspace.state import DAY, SESSION, View
from jepa_memory.workspace.workspace import Reading, Workspace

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
    checks.optional_name(session, "session")
    max_tokens, retriever = checks.count(max_tokens, "max_tokens"), checks.choice(retriever, "retriever", RETRIEVERS)
    text, now, policy = read_query(text), workspace.now(), workspace.policy
    earlier = _earlier_turns(workspace, user, session, text) if history is None else read_history(history)
    query = encode_query(workspace, user, text, earlier)
    k = min(max(max_tokens // _TOKENS_A_HIT, _FEWEST_HITS), _MOST_HITS)
    with workspace.read(user, text[:LOGGED_TEXT]) as reading:
        view, state = reading.view, reading.view.state
        summary, buffer = view.summaries.get((SESSION, session)), _buffer(view, session, policy, now)
        layers = Layers(
            buffer=[corrected(view, message) for message in buffer],
            session_summary=as_of_now(view, summary).text if summary else "",
            daily=[as_of_now(view, day) for day in _recent_days(view, policy, now)],
            profile=_newest(view.profile()),
            recalled=_recalled(reading, query, buffer, k, retriever),
        )
        order = sorted((hit.id for hit in layers.recalled if hit.kind == "message"), key=view.index.row)
    outside, notices = _external(workspace, user, query, reading.checkpoint)
    packed = pack(replace(layers, external=outside), max_tokens=max_tokens, policy=policy, query=text, order=order)
    recalled = {hit.id for hit in layers.recalled}
    log(workspace, user, state, query, [hit for hit in packed.hits if hit.id in recalled])
    return replace(packed, notices=(*packed.notices, *notices))


def _buffer(view: View, session: str | None, policy: ContextPolicy, now: datetime) -> list[Record]:
    ids = [] if session is None else view.sessions.get(session, [])
    last = list(islice(filter(spoken, (view[id] for id in reversed(ids))), policy.buffer_size))
    return [message for message in reversed(last) if message.at and now - message.at <= policy.buffer_expiry]


def _earlier_turns(workspace: Workspace, user: str, session: str | None, text: str) -> list[str]:
    with workspace.read(user) as reading:
        buffer = _buffer(reading.view, session, workspace.policy, workspace.now())
    turns = [message.text for message in buffer if message.role == "user"]
    return turns[:-1] if turns[-1:] == [text] else turns  # it may have been observed before its context was asked for


def _recalled(reading: Reading, query: Query, buffer: list[Record], k: int, retriever: str) -> list[Hit]:
    view, marks = reading.view, {} if retriever == "raw" else reading.corrections
    # An earlier copy of the query and its answer tell nothing new, yet match so well that all would pass the floor.
    repeated = frozenset(id for id in view.exchanges(query.text) if not marks.get(id))
    wanted = Filter(kinds=("fact", "message"), without=repeated)
    hits = rank(reading, query, wanted, k, retriever, lowest := floor(reading.checkpoint, retriever))
    if lowest is not None:  # a short history fits the budget whole, with every "thanks" in it
        best = max((hit.score for hit in hits if hit.kind == "message"), default=0.0)
        near = [hit for hit in hits if hit.kind == "message" and hit.score >= _SHARE_OF_BEST * best]
        kept = set(view.with_replies(near))  # a question matches a query far better than its answer does
        hits = [hit for hit in hits if hit.kind == "fact" or hit.id in kept]
    rejected = {id for id, relevant in marks.items() if not relevant}
    return with_corrections(view, buffer, list(still_true(view, hits, rejected)), rejected)


def _newest(profile: dict[str, Any]) -> dict[str, Any]:
    """No budget holds a thousand tastes, and packing would weigh each one. No allergy is left out."""
    long = {name for name, values in profile.items() if isinstance(values, list) and name != "allergies"}
    return {name: values[-_PROFILE_VALUES:] if name in long else values for name, values in profile.items()}


def _recent_days(view: View, policy: ContextPolicy, now: datetime) -> list[Record]:
    """Today's, and those of the days before it."""
    days = [(now - timedelta(days=ago)).date().isoformat() for ago in range(policy.days + bool(policy.days))]
    return [view.summaries[DAY, day] for day in days if (DAY, day) in view.summaries][: policy.days]


def _external(
    workspace: Workspace, user: str, query: Query, checkpoint: Checkpoint | None
) -> tuple[list[Hit], list[str]]:
    """Our own records are ranked here, where it is known which are current, so their mirror images are left out."""
    if workspace.external is None or not workspace.policy.weights["external"]:
        return [], []
    found: list[Hit] = []
    vector = comparable(workspace.external, workspace.encoder.spec, predicted(query, checkpoint))
    notices = attempt(
        workspace.external,
        "only local memories were recalled",
        lambda tier: found.extend(tier.search(query.text, vector, user=user, k=4 * _EXTERNAL_HITS)),
    )
    with workspace.store.reading(user) as tables:
        erased = [hit.id for hit in found if tables.buried(id_digest(hit.id))]
        foreign = [hit for hit in found if hit.id not in erased and tables.record(hit.id) is None]
    if erased:  # it was down when they were erased
        notices += attempt(
            workspace.external, "it still holds erased facts", lambda tier: tier.delete(erased, user=user)
        )
    return foreign[:_EXTERNAL_HITS], notices
