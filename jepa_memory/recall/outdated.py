"""Keeping what is no longer true out of a prompt: out of its messages, its hits and its summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from jepa_memory.messages import spoken
from jepa_memory.prompt.layers import CORRECTS
from jepa_memory.records import CONDENSED, Hit, Record, Span, matches
from jepa_memory.text.redaction import ERASED, OUTDATED, Redactor, cut, topic_words
from jepa_memory.workspace.state import UserState

_MIN_TOPIC_WORDS = 3  # that make a message worth recalling without its outdated part


def corrected(state: UserState, message: Record) -> Record:
    """Cut from a buffered message what the user asked to forget, or corrected in another session.

    A correction in the same session needs no cut, since the dialogue shows it.
    """
    stated = state.stated.get(message.id, ())
    stale = []
    for id in stated:
        if id in state.successors:
            corrections = state.spans.get(state.successors[id], ())
            if not any(state[source].session == message.session for source in corrections):
                stale.append(id)
    spans = state.spans_in(message.id, [*stale, *state.forgotten.intersection(stated)])
    if state.forgotten and message.role == "assistant":
        spans += Redactor(_forgotten_texts(state, message), ()).sentences(message.text)
    return replace(message, text=cut(message.text, spans, OUTDATED)) if spans else message


def with_corrections(state: UserState, buffer: Sequence[Record], hits: list[Hit], rejected: set[str]) -> list[Hit]:
    """Add the current version of each outdated fact that the buffer states: last, unless it was ranked."""
    stale = (id for message in buffer for id in state.stated.get(message.id, ()) if id in state.successors)
    found = {hit.id: hit for hit in hits}
    least = min((hit.score for hit in hits), default=0.0)
    for fact in (state[state.latest(id)] for id in stale):
        if fact.until is None and fact.id not in rejected:
            hit = found.get(fact.id) or Hit(**asdict(fact), score=least)
            found[fact.id] = replace(hit, signals={**hit.signals, CORRECTS: 1.0})
    return list(found.values())


def still_true(state: UserState, hits: Sequence[Hit], rejected: set[str]) -> Iterator[Hit]:
    """Yield the hits with their outdated parts cut, leaving out those that are rejected or have little left."""
    ids = {hit.id for hit in hits}
    for hit in hits:
        if hit.role == CONDENSED and not ids.isdisjoint(hit.sources):
            continue  # the original is more exact, and has its own date
        stated = state.stated.get(hit.id, ())
        if not spoken(hit) or hit.text == ERASED or (stated and rejected.issuperset(stated)):
            continue
        spans = _outdated_spans(state, hit.id) if hit.role == "user" else _echoed_spans(state, hit)
        if not spans:
            yield hit
            continue
        enough = 1 if any(state[id].until is None for id in stated) else _MIN_TOPIC_WORDS
        if len(topic_words(cut(hit.text, spans, " "))) >= enough:
            yield replace(hit, text=cut(hit.text, spans, OUTDATED))


def _outdated_spans(state: UserState, message: str) -> list[Span]:
    """Return where a message states superseded facts. A plan that merely passed does not count."""
    facts = (state[id] for id in state.stated.get(message, ()))
    return state.spans_in(message, (fact.id for fact in facts if fact.until not in (None, fact.expires)))


def _echoed_spans(state: UserState, reply: Record) -> list[Span]:
    """Return where a reply repeats a fact that held when it was written, and has been superseded since."""
    if reply.role != "assistant" or reply.at is None:
        return []
    replaced = (state[id] for id in state.successors if state[id].scope == reply.scope)
    held = [fact.text for fact in replaced if fact.at and fact.until and fact.at <= reply.at <= fact.until]
    return Redactor(held + _forgotten_texts(state, reply), ()).sentences(reply.text)


def _forgotten_texts(state: UserState, reply: Record) -> list[str]:
    """Return what the user asked to forget, in any scope that the reply's own includes."""
    return [state[id].text for id in state.forgotten if matches(reply, state[id].metadata)]


def without_outdated_lines(state: UserState, summary: Record) -> Record:
    """Drop the lines of a summary that quote or reword a statement that has since been superseded."""
    stale, sources = [], list(summary.sources)
    while sources:
        source = state[sources.pop()]
        sources += source.sources
        stale += [source.text[start:end] for start, end in _outdated_spans(state, source.id)]
    topics = [words for statement in stale if (words := topic_words(statement))]
    lines = [
        line
        for line in summary.text.splitlines()
        if not any(statement in line for statement in stale) and not any(each <= topic_words(line) for each in topics)
    ]
    return replace(summary, text="\n".join(lines))
