"""What an erasure reaches: the facts, passages and summaries that go with its target. Nothing here writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from jepa_memory.extraction import Judge
from jepa_memory.extraction.reader import ASKED
from jepa_memory.records import CONDENSED, FORGOTTEN, Record, Span
from jepa_memory.remember.mentions import Mentions
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.store import Tables, Version
from jepa_memory.store.digests import query_digest
from jepa_memory.text.redaction import ERASED, Redactor, cut, topic_words
from jepa_memory.workspace.state import Scope, UserState, scope_of


@dataclass(frozen=True, kw_only=True)
class Plan:
    version: Version
    gone: dict[str, Record]
    cuts: dict[str, list[Span]]
    redacted: list[Record]
    restored: list[Record]
    summaries: dict[Scope, list[Record]]  # the chains to write again
    redactor: Redactor


def plan_erasure(
    state: UserState, tables: Tables, judge: Judge | None, targets: Sequence[Record], spared: frozenset[str]
) -> Plan:
    """Work out all that goes with the targets. Without a judge only links are followed, never to `spared` facts."""
    messages = {target.id for target in targets if target.kind == "message"}
    facts = _erased_facts(state, targets, messages) - spared
    revealing = Mentions(state, judge, facts).facts() if judge else set()
    hearsay = _hearsay(state, facts, revealing)
    facts |= revealing
    cuts = _cuts(state, tables, judge, facts, messages, hearsay)
    condensed = {fact.id for fact in state.index.records("fact") if fact.role == CONDENSED and facts & {*fact.sources}}
    gone = {*(target.id for target in targets), *facts, *condensed}
    touched = gone | cuts.keys()
    redactor = _redactor(state, facts, messages, touched)
    stale = _stale_summaries(state, touched, redactor)
    gone |= {summary.id for chain in stale.values() for summary in chain}
    # Erasing a message restores the facts that it replaced. Erasing a fact alone restores only pinned or spared ones.
    undone = [id for id in state.successors if id not in gone and (messages or state[id].pinned or id in spared)]
    return Plan(
        version=state.version,
        gone={id: state[id] for id in sorted(gone, key=lambda id: (state[id].kind, state.index.row(id)))},
        cuts=cuts,
        redacted=[replace(state[id], text=cut(state[id].text, spans, ERASED)) for id, spans in cuts.items()],
        restored=[state[id] for id in undone if _can_restore(state, id, gone)],
        summaries={} if any(target.kind == "summary" for target in targets) else stale,
        redactor=redactor,
    )


def _hearsay(state: UserState, facts: set[str], revealing: set[str]) -> set[str]:
    """Return the ids of the revealing facts that other named speakers stated.

    Their mentions are not looked for: the judge would confuse them with what those speakers say of themselves.
    """
    speakers = {state[id].speaker for id in facts}
    return {id for id in revealing if all(speakers) and state[id].speaker not in {None, *speakers}}


def _cuts(
    state: UserState, tables: Tables, judge: Judge | None, facts: set[str], messages: set[str], hearsay: set[str]
) -> dict[str, list[Span]]:
    """Return the spans to cut from each message that stays."""
    cuts: dict[str, list[Span]] = {}
    for id in facts:
        for source in state.spans.get(id, ()):
            cuts.setdefault(source, []).extend(state.spans_in(source, [id]))
    if judge:
        related = _related(state, tables, facts, [state[id] for id in (*cuts, *messages)])
        for id, spans in Mentions(state, judge, facts - hearsay).passages(related, messages):
            cuts.setdefault(id, []).extend(spans)
    emptied = {id for id, spans in cuts.items() if not terms(cut(state[id].text, spans, " ").replace(ERASED, ""))}
    for id in state.with_replies([state[id] for id in messages | emptied if state[id].role == "user"]):
        if state[id].role == "assistant":  # it answers nothing but what goes
            cuts[id] = [(0, len(state[id].text))]
    return {id: spans for id, spans in cuts.items() if id not in messages and state[id].text != ERASED}


def _redactor(state: UserState, facts: set[str], messages: set[str], touched: set[str]) -> Redactor:
    """Build the redactor for summaries and pairs, where nothing is lost by matching too much."""
    stated = [(source, id) for id in facts for source in state.spans.get(id, ())]
    said = [state[source].text[start:end] for source, id in stated for start, end in state.spans_in(source, [id])]
    from_user = [each for each in state.index.records("message") if each.role == "user"]
    surviving = [each.text for each in (*state.index.records("fact"), *from_user) if each.id not in touched]
    return Redactor([*said, *(state[id].text for id in facts | messages)], surviving)


def _erased_facts(state: UserState, targets: Sequence[Record], messages: set[str]) -> set[str]:
    """Return the ids of the facts that go with the targets.

    Messages take the facts that only they stated. A fact takes those it was made from, and its earlier versions.
    """
    pending = [target.id for target in targets if target.kind == "fact"]
    for target in [state[id] for id in pending]:
        subject, last = topic_words(target.text), state.latest(target.id)
        versions = {id: topic_words(state[id].text) for id in state.successors if state.latest(id) == last}
        # "I moved back to Oslo" takes "I live in Oslo", and leaves the years in Rome. A denial leaves an allergy.
        alike = [id for id, words in versions.items() if words and subject and (subject <= words or words <= subject)]
        pending += [id for id in alike if target.pinned or not state[id].pinned]
        # An earlier reading of the same words, which `reread` has replaced, goes too.
        pending += [
            id for id in versions if id not in state.spans and not set(state[id].sources).isdisjoint(target.sources)
        ]
    facts = set()
    for fact in state.index.records("fact") if messages else ():
        stated = {id for id in fact.sources if state[id].kind == "message"}
        # A short answer holds the question that it answers.
        questions = {before.id for id in stated if ASKED in fact.text and (before := state.message_before(state[id]))}
        unsupported = stated and stated <= messages and not state.by_hand(fact.id)
        if unsupported or questions & messages:
            facts.add(fact.id)
    while pending:
        id = pending.pop()
        if id not in facts and state[id].kind == "fact":
            facts.add(id)
            pending += state[id].sources
    return facts


def _related(state: UserState, tables: Tables, facts: set[str], sources: list[Record]) -> set[str]:
    """Return the ids of the messages that stated the facts, their replies, and replies to prompts that held them."""
    held = facts | {source.id for source in sources}
    queries = {entry.query for entry in tables.retrievals() if not held.isdisjoint(entry.candidates)}
    queries |= {pair.query for pair in tables.pairs() if pair.origin == "used" and pair.id in held}
    asked = set(map(query_digest, queries))
    prompts = [each for each in state.index.records("message") if asked and query_digest(each.text) in asked]
    replies = {id for id in state.with_replies(prompts) if state[id].role != "user"}
    return set(state.with_replies(sources)) | replies


def surviving_successor(state: UserState, id: str, gone: Mapping[str, Record] | set[str]) -> str | None:
    """Return the first of a fact's successors that is not erased."""
    successor = state.successors.get(id)
    while successor is not None and successor in gone:
        successor = state.successors.get(successor)
    return successor


def _can_restore(state: UserState, id: str, gone: set[str]) -> bool:
    """Whether nothing that stays has replaced a fact, and the user has not asked to forget it."""
    if surviving_successor(state, id, gone) is not None:
        return False
    return FORGOTTEN not in state[id].tags + state[state.latest(id)].tags


def _stale_summaries(state: UserState, touched: set[str], redactor: Redactor) -> dict[Scope, list[Record]]:
    """Return the chains of summaries that the erasure touches. Each builds on the last, so a chain goes whole."""
    chains: dict[Scope, list[Record]] = {}
    for summary in state.index.records("summary"):
        chains.setdefault(scope_of(summary), []).append(summary)
    return {
        scope: chain
        for scope, chain in chains.items()
        if any(each.id in touched or not touched.isdisjoint(each.sources) or each.text in redactor for each in chain)
    }
