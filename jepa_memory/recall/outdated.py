"""Keeping what is no longer true out of a prompt: out of its messages, its hits and its summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from jepa_memory.messages import spoken
from jepa_memory.prompt.layers import CORRECTS
from jepa_memory.records import CONDENSED, Hit, Record, Span, matches
from jepa_memory.text.redaction import ERASED, OUTDATED, Redactor, cut, topic_words
from jepa_memory.workspace.state import UserState

_REMAINDER = 3  # telling words that make a message worth recalling without its outdated part


def corrected(state: UserState, message: Record) -> Record:
    """A dialogue shows its own corrections, but not those that were made elsewhere."""
    stated = state.stated.get(message.id, ())
    stale = [
        id
        for id in stated
        if id in state.successors
        and not any(state[source].session == message.session for source in state.spans.get(state.successors[id], ()))
    ]
    spans = state.spans_in(message.id, [*stale, *state.forgotten.intersection(stated)])
    if state.forgotten and message.role == "assistant":
        spans += Redactor(_forgotten(state, message), ()).sentences(message.text)
    return replace(message, text=cut(message.text, spans, OUTDATED)) if spans else message


def with_corrections(state: UserState, buffer: Sequence[Record], hits: list[Hit], rejected: set[str]) -> list[Hit]:
    """Where the buffer states what no longer holds, what does is recalled: last, unless it was ranked."""
    stale = (id for message in buffer for id in state.stated.get(message.id, ()) if id in state.successors)
    found, least = {hit.id: hit for hit in hits}, min((hit.score for hit in hits), default=0.0)
    for fact in (state[state.latest(id)] for id in stale):
        if fact.until is None and fact.id not in rejected:
            hit = found.get(fact.id) or Hit(**asdict(fact), score=least)
            found[fact.id] = replace(hit, signals={**hit.signals, CORRECTS: 1.0})
    return list(found.values())


def still_true(state: UserState, hits: Sequence[Hit], rejected: set[str]) -> Iterator[Hit]:
    ids = {hit.id for hit in hits}
    for hit in hits:
        if hit.role == CONDENSED and not ids.isdisjoint(hit.sources):
            continue  # the original is more exact, and has its own date
        stated = state.stated.get(hit.id, ())
        if not spoken(hit) or hit.text == ERASED or (stated and rejected.issuperset(stated)):
            continue
        spans = _outdated(state, hit.id) if hit.role == "user" else _echoed(state, hit)
        if not spans:
            yield hit
            continue
        enough = 1 if any(state[id].until is None for id in stated) else _REMAINDER
        if len(topic_words(cut(hit.text, spans, " "))) >= enough:
            yield replace(hit, text=cut(hit.text, spans, OUTDATED))


def _outdated(state: UserState, message: str) -> list[Span]:
    """Where a message states what has been superseded. A plan that merely passed is still what was said that day."""
    facts = (state[id] for id in state.stated.get(message, ()))
    return state.spans_in(message, (fact.id for fact in facts if fact.until not in (None, fact.expires)))


def _echoed(state: UserState, reply: Record) -> list[Span]:
    """Where a reply repeats a fact that held when it was written, and has been superseded since."""
    if reply.role != "assistant" or reply.at is None:
        return []
    replaced = (state[id] for id in state.successors if state[id].scope == reply.scope)
    held = [fact.text for fact in replaced if fact.at and fact.until and fact.at <= reply.at <= fact.until]
    return Redactor(held + _forgotten(state, reply), ()).sentences(reply.text)


def _forgotten(state: UserState, reply: Record) -> list[str]:
    """What the user asked to forget, in any scope that the reply's own includes."""
    return [state[id].text for id in state.forgotten if matches(reply, state[id].metadata)]


def as_of_now(state: UserState, summary: Record) -> Record:
    """A summary loses the lines that quote or reword a statement that has since been superseded."""
    stale, sources = [], list(summary.sources)
    while sources:
        source = state[sources.pop()]
        sources += source.sources
        stale += [source.text[start:end] for start, end in _outdated(state, source.id)]
    topics = [words for statement in stale if (words := topic_words(statement))]
    lines = [
        line
        for line in summary.text.splitlines()
        if not any(statement in line for statement in stale) and not any(each <= topic_words(line) for each in topics)
    ]
    return replace(summary, text="\n".join(lines))
