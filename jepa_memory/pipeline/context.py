"""Gathering the layers of a prompt, with what is no longer true taken out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from jepa_memory.conversation import Context, ContextPolicy, Layers, pack
from jepa_memory.conversation.layers import CORRECTS
from jepa_memory.pipeline import checks
from jepa_memory.pipeline.browse import Filter, latest
from jepa_memory.pipeline.external import attempt, comparable
from jepa_memory.pipeline.messages import Message, read_history, spoken
from jepa_memory.pipeline.search import LOGGED_TEXT, log, rank, read_query
from jepa_memory.pipeline.traces import ERASED, Traces, cut, id_digest, topic_words
from jepa_memory.pipeline.view import CONDENSED, DAY, SESSION, View
from jepa_memory.pipeline.workspace import Workspace
from jepa_memory.records import Hit, Record
from jepa_memory.retrieval import RETRIEVERS, Checkpoint, Query, floor, predicted
from jepa_memory.store.rows import Span

_OUTDATED = "[outdated]"
_RECALLABLE = Filter(kinds=("fact", "message"))
_TOKENS_A_HIT = 16  # few enough that the hits can always fill the budget
_FEWEST_HITS, _MOST_HITS = 20, 200
_EXTERNAL_HITS = 5
_PROFILE_VALUES = 20
_REMAINDER = 3  # telling words that make a message worth recalling without its outdated part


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
    with workspace.read(user) as reading:
        earlier = [m.text for m in _buffer(reading.view, session, policy, now) if m.role == "user"]
    if earlier[-1:] == [text]:  # the message was observed before its context was asked for
        earlier.pop()
    query = Query.encode(workspace.encoder, text, earlier if history is None else read_history(history), now)
    k = min(max(max_tokens // _TOKENS_A_HIT, _FEWEST_HITS), _MOST_HITS)
    with workspace.read(user, text[:LOGGED_TEXT]) as reading:
        view, state = reading.view, reading.view.state
        hits = rank(reading, query, _RECALLABLE, k, retriever, floor(reading.checkpoint, retriever))
        rejected = {id for id, relevant in reading.corrections.items() if not relevant and retriever != "raw"}
        summary, buffer = view.summaries.get((SESSION, session)), _buffer(view, session, policy, now)
        layers = Layers(
            buffer=[_corrected(view, message) for message in buffer],
            session_summary=_as_of_now(view, summary).text if summary else "",
            daily=[_as_of_now(view, day) for day in _recent_days(view, policy, now)],
            profile=_newest(view.profile()),
            recalled=_with_corrections(view, buffer, list(_still_true(view, hits, rejected)), rejected),
        )
    outside, notices = _external(workspace, user, query, reading.checkpoint)
    packed = pack(replace(layers, external=outside), max_tokens=max_tokens, policy=policy)
    recalled = {hit.id for hit in layers.recalled}
    log(workspace, user, state, query, [hit for hit in packed.hits if hit.id in recalled])
    return replace(packed, notices=(*packed.notices, *notices))


def _buffer(view: View, session: str | None, policy: ContextPolicy, now: datetime) -> list[Record]:
    ids = [] if session is None else view.sessions.get(session, [])
    last = list(islice(filter(spoken, (view[id] for id in reversed(ids))), policy.buffer_size))
    return [message for message in reversed(last) if message.at and now - message.at <= policy.buffer_expiry]


def _corrected(view: View, message: Record) -> Record:
    """A dialogue shows its own corrections, but not those that were made elsewhere."""
    spans = [
        view.spans[id][message.id]
        for id in view.stated.get(message.id, ())
        if id in view.successors
        and not any(view[source].session == message.session for source in view.spans.get(view.successors[id], ()))
    ]
    return replace(message, text=cut(message.text, spans, _OUTDATED)) if spans else message


def _with_corrections(view: View, buffer: Sequence[Record], hits: list[Hit], rejected: set[str]) -> list[Hit]:
    """Where the buffer states what no longer holds, what does is recalled: last, unless it was ranked."""
    stale = (id for message in buffer for id in view.stated.get(message.id, ()) if id in view.successors)
    found, least = {hit.id: hit for hit in hits}, min((hit.score for hit in hits), default=0.0)
    for fact in (view[latest(view, id)] for id in stale):
        if fact.until is None and fact.id not in rejected:
            hit = found.get(fact.id) or Hit(**asdict(fact), score=least)
            found[fact.id] = replace(hit, signals={**hit.signals, CORRECTS: 1.0})
    return list(found.values())


def _newest(profile: dict[str, Any]) -> dict[str, Any]:
    """No budget holds a thousand tastes, and packing would weigh each one. No allergy is left out."""
    long = {name for name, values in profile.items() if isinstance(values, list) and name != "allergies"}
    return {name: values[-_PROFILE_VALUES:] if name in long else values for name, values in profile.items()}


def _recent_days(view: View, policy: ContextPolicy, now: datetime) -> list[Record]:
    """Today's, and those of the days before it."""
    days = [(now - timedelta(days=ago)).date().isoformat() for ago in range(policy.days + bool(policy.days))]
    return [view.summaries[DAY, day] for day in days if (DAY, day) in view.summaries][: policy.days]


def _still_true(view: View, hits: Sequence[Hit], rejected: set[str]) -> Iterator[Hit]:
    ids = {hit.id for hit in hits}
    for hit in hits:
        if hit.role == CONDENSED and not ids.isdisjoint(hit.sources):
            continue  # the original is more exact, and has its own date
        stated = view.stated.get(hit.id, ())
        if not spoken(hit) or hit.text == ERASED or (stated and rejected.issuperset(stated)):
            continue
        if not (spans := _outdated(view, hit.id) if hit.role == "user" else _echoed(view, hit)):
            yield hit
        elif any(view[id].until is None for id in stated) or len(topic_words(cut(hit.text, spans, " "))) >= _REMAINDER:
            yield replace(hit, text=cut(hit.text, spans, _OUTDATED))


def _outdated(view: View, message: str) -> list[Span]:
    """Where a message states what has been superseded. A plan that merely passed is still what was said that day."""
    return [
        view.spans[id][message]
        for id in view.stated.get(message, ())
        if (fact := view[id]).until is not None and fact.until != fact.expires
    ]


def _echoed(view: View, reply: Record) -> list[Span]:
    """Where a reply repeats a fact that held when it was written, and has been superseded since."""
    if reply.role != "assistant" or reply.at is None:
        return []
    replaced = (view[id] for id in view.successors)
    held = [fact.text for fact in replaced if fact.at and fact.until and fact.at <= reply.at <= fact.until]
    return Traces(held, ()).sentences(reply.text)


def _as_of_now(view: View, summary: Record) -> Record:
    """A summary loses the lines that quote or reword a statement that has since been superseded."""
    stale, sources = [], list(summary.sources)
    while sources:
        source = view[sources.pop()]
        sources += source.sources
        stale += [source.text[start:end] for start, end in _outdated(view, source.id)]
    topics = [words for statement in stale if (words := topic_words(statement))]
    lines = [
        line
        for line in summary.text.splitlines()
        if not any(statement in line for statement in stale) and not any(each <= topic_words(line) for each in topics)
    ]
    return replace(summary, text="\n".join(lines))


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
