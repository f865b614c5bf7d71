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
    """Without a judge only links are followed. They do not reach the `spared` facts."""
    messages = {target.id for target in targets if target.kind == "message"}
    facts = _facts_that_go(state, targets, messages) - spared
    telling = Mentions(state, judge, facts).facts() if judge else set()
    hearsay = _hearsay(state, facts, telling)
    facts |= telling
    cuts = _cuts(state, tables, judge, facts, messages, hearsay)
    condensed = {fact.id for fact in state.index.records("fact") if fact.role == CONDENSED and facts & {*fact.sources}}
    gone = {*(target.id for target in targets), *facts, *condensed}
    redactor = _redactor(state, facts, messages, gone | cuts.keys())
    stale = _stale_summaries(state, gone | cuts.keys(), redactor)
    gone |= {summary.id for chain in stale.values() for summary in chain}
    # An erased message was never said. Erasing a fact alone does not undo its change, but for a pinned or spared fact.
    undone = [id for id in state.successors if id not in gone and (messages or state[id].pinned or id in spared)]
    return Plan(
        version=state.version,
        gone={id: state[id] for id in sorted(gone, key=lambda id: (state[id].kind, state.index.row(id)))},
        cuts=cuts,
        redacted=[replace(state[id], text=cut(state[id].text, spans, ERASED)) for id, spans in cuts.items()],
        restored=[state[id] for id in undone if _can_return(state, id, gone)],
        summaries={} if any(target.kind == "summary" for target in targets) else stale,
        redactor=redactor,
    )


def _hearsay(state: UserState, facts: set[str], telling: set[str]) -> set[str]:
    """What other named speakers said of the facts. The judge would confuse it with what they say of themselves."""
    speakers = {state[id].speaker for id in facts}
    return {id for id in telling if all(speakers) and state[id].speaker not in {None, *speakers}}


def _cuts(
    state: UserState, tables: Tables, judge: Judge | None, facts: set[str], messages: set[str], hearsay: set[str]
) -> dict[str, list[Span]]:
    """What to cut from each message that stays."""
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
    """Finds the erased words in summaries and pairs, where nothing is lost by taking too much."""
    stated = [(source, id) for id in facts for source in state.spans.get(id, ())]
    said = [state[source].text[start:end] for source, id in stated for start, end in state.spans_in(source, [id])]
    own = [*state.index.records("fact"), *(each for each in state.index.records("message") if each.role == "user")]
    surviving = [each.text for each in own if each.id not in touched]
    return Redactor([*said, *(state[id].text for id in facts | messages)], surviving)


def _facts_that_go(state: UserState, targets: Sequence[Record], messages: set[str]) -> set[str]:
    """Messages take the facts that only they stated. A fact takes those it was made from, and its earlier versions."""
    waiting = [target.id for target in targets if target.kind == "fact"]
    for target in [state[id] for id in waiting]:
        subject, last = topic_words(target.text), state.latest(target.id)
        versions = {id: topic_words(state[id].text) for id in state.successors if state.latest(id) == last}
        # "I moved back to Oslo" takes "I live in Oslo", and leaves the years in Rome. A denial leaves an allergy.
        alike = [id for id, words in versions.items() if words and subject and (subject <= words or words <= subject)]
        waiting += [id for id in alike if target.pinned or not state[id].pinned]
        # So does an earlier reading of the same words, which `reread` has replaced.
        waiting += [
            id for id in versions if id not in state.spans and not set(state[id].sources).isdisjoint(target.sources)
        ]
    facts = set()
    for fact in state.index.records("fact") if messages else ():
        stated = {id for id in fact.sources if state[id].kind == "message"}
        # A short answer holds the question that it answers.
        questions = {before.id for id in stated if ASKED in fact.text and (before := state.message_before(state[id]))}
        if (stated and stated <= messages and not state.by_hand(fact.id)) or questions & messages:
            facts.add(fact.id)
    while waiting:
        id = waiting.pop()
        if id not in facts and state[id].kind == "fact":
            facts.add(id)
            waiting += state[id].sources
    return facts


def _related(state: UserState, tables: Tables, facts: set[str], sources: list[Record]) -> set[str]:
    """The messages that stated the facts, their replies, and the replies to the prompts that held the facts."""
    held = facts | {source.id for source in sources}
    queries = {entry.query for entry in tables.retrievals() if not held.isdisjoint(entry.candidates)}
    queries |= {pair.query for pair in tables.pairs() if pair.origin == "used" and pair.id in held}
    asked = set(map(query_digest, queries))
    prompts = [each for each in state.index.records("message") if asked and query_digest(each.text) in asked]
    return set(state.with_replies(sources)) | {id for id in state.with_replies(prompts) if state[id].role != "user"}


def heir(state: UserState, id: str, gone: Mapping[str, Record] | set[str]) -> str | None:
    """The first of a fact's successors that stays."""
    successor = state.successors.get(id)
    while successor is not None and successor in gone:
        successor = state.successors.get(successor)
    return successor


def _can_return(state: UserState, id: str, gone: set[str]) -> bool:
    """Whether nothing that stays has replaced a fact, and the user has not asked to forget it."""
    return heir(state, id, gone) is None and FORGOTTEN not in state[id].tags + state[state.latest(id)].tags


def _stale_summaries(state: UserState, touched: set[str], redactor: Redactor) -> dict[Scope, list[Record]]:
    """Each summary was written from the one before, so a chain goes whole."""
    chains: dict[Scope, list[Record]] = {}
    for summary in state.index.records("summary"):
        chains.setdefault(scope_of(summary), []).append(summary)
    return {
        scope: chain
        for scope, chain in chains.items()
        if any(each.id in touched or not touched.isdisjoint(each.sources) or each.text in redactor for each in chain)
    }
