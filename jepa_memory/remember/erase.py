"""Erasure: the one thing that destroys. It follows the links, to the sources and to all that was derived."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from jepa_memory import checks
from jepa_memory.errors import StoreError
from jepa_memory.messages import session_digest, stored_digest, text_digest, timed_digest
from jepa_memory.recall.browse import get, latest
from jepa_memory.records import Record
from jepa_memory.remember import summaries
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored
from jepa_memory.store.rows import Span
from jepa_memory.text.redaction import ERASED, Traces, cut, id_digest, moved, topic_words
from jepa_memory.workspace.external import attempt
from jepa_memory.workspace.state import CONDENSED, Scope, View, scope_of
from jepa_memory.workspace.workspace import Edit, Workspace


@dataclass(frozen=True, kw_only=True)
class Erased:
    ids: tuple[str, ...] = ()  # the records that `forget` destroyed
    redacted: tuple[str, ...] = ()  # the messages that lost a part
    notices: tuple[str, ...] = ()


def forget(workspace: Workspace, id: str, user: str) -> Erased:
    if _erased_before(workspace, checks.name(id, "id"), checks.name(user, "user")):
        _scrub(workspace)  # a retry finishes an erasure that was cut short, and is then told that the id is gone
    get(workspace, id, user)  # a wrong id is refused without taking the write lock
    with workspace.edit(user) as edit:
        view = edit.view
        target = view[id]
        facts = _facts_that_go(view, target)
        gone = facts | {id} | {f.id for f in view.index.records("fact") if f.role == CONDENSED and facts & {*f.sources}}
        cuts, traces = _cuts(view, target, facts)
        stale = _stale_summaries(view, gone | cuts.keys(), traces)
        gone |= {summary.id for chain in stale.values() for summary in chain}
        _bury(edit, view, gone, cuts.keys())
        _unlink(edit, view, gone, cuts)
        _redact(edit, view, cuts)
        edit.tables.delete(gone)
        edit.tables.clear_log()  # its queries have no links to follow, and nothing is learned from it unlabelled
        edit.tables.delete_pairs(
            [p for p in edit.tables.pairs() if p.id in gone or any(text in traces for text in (p.query, *p.history))]
        )
        edit.removed += sorted(facts)
        edit.warm = None
    _scrub(workspace)
    for scope, chain in stale.items() if target.kind != "summary" else ():
        # Without the LLM: erasing sends nothing anywhere.
        sources = [source for summary in chain for source in summary.sources]
        summaries.roll(workspace, user, scope, sources, None)
    return Erased(ids=tuple(sorted(gone)), redacted=tuple(cuts), notices=tuple(edit.notices))


def forget_user(workspace: Workspace, user: str) -> Erased:
    with workspace.edit(user) as edit:
        edit.tables.delete_user()
        edit.warm = None
    workspace.checkpoints.clear()
    workspace.background.notices(user)
    consequence = "it may still hold this user's facts: erase the user again when it is back"
    notices = attempt(workspace.external, consequence, lambda tier: tier.delete_user(user))
    _scrub(workspace)
    return Erased(notices=tuple(notices))


def _erased_before(workspace: Workspace, id: str, user: str) -> bool:
    with workspace.store.reading(user) as tables:
        return tables.buried(id_digest(id)) is not None


def _scrub(workspace: Workspace) -> None:
    workspace.store.log.flush()  # which drops the entries that were waiting from before the erasure
    try:
        workspace.store.database.scrub()
    except StoreError as error:
        raise StoreError(f"Erased, but traces may stay in the file until it is repeated, because {error}") from error


def _facts_that_go(view: View, target: Record) -> set[str]:
    """A message takes the facts that only it stated. A fact takes those it was made from, and its earlier versions."""
    if target.kind == "message":
        return {id for id in view.stated.get(target.id, ()) if view[id].sources == (target.id,)}
    if target.kind == "summary":
        return set()
    subject, last = topic_words(target.text), latest(view, target.id)
    versions = {id: topic_words(view[id].text) for id in view.successors if latest(view, id) == last}
    # "I moved back to Oslo" takes "I live in Oslo", and leaves the years in Rome.
    alike = [id for id, words in versions.items() if words and subject and (subject <= words or words <= subject)]
    waiting = [target.id, *alike]
    facts: set[str] = set()
    while waiting:
        if (id := waiting.pop()) not in facts and view[id].kind == "fact":
            facts.add(id)
            waiting += view[id].sources
    return facts


def _cuts(view: View, target: Record, facts: set[str]) -> tuple[dict[str, list[Span]], Traces]:
    """What to cut from each message that stays, and the traces to look for in everything derived."""
    cuts: dict[str, list[Span]] = {}
    for id in facts:
        for source, span in view.spans.get(id, {}).items():
            cuts.setdefault(source, []).append(span)
    statements = [view[id].text for id in facts]
    messages = [message for message in view.index.records("message") if message.id != target.id]
    surviving = [message.text for message in messages if message.role == "user" and message.id not in cuts] + [
        fact.text for fact in view.index.records("fact") if fact.id not in facts and fact.role != CONDENSED
    ]
    own = Traces(statements, surviving)
    said = [view[id].text[start:end] for id, spans in cuts.items() for start, end in spans]
    cuts.pop(target.id, None)
    first = min((at for id in facts if (at := view[id].at)), default=None)
    for message in messages:
        if message.id in cuts:
            cuts[message.id] += own.words(message.text)
        # A reply, a prompt or a tool's output that came later may have had the fact from us.
        elif message.role != "user" and first and message.at and message.at >= first:
            cuts[message.id] = own.echoes(message.text)
    whole = [target.text] if target.kind == "message" else []
    return {id: spans for id, spans in cuts.items() if spans}, Traces(statements + said + whole, surviving)


def _stale_summaries(view: View, touched: set[str], traces: Traces) -> dict[Scope, list[Record]]:
    """Each summary was written from the one before, so a chain goes whole."""
    chains: dict[Scope, list[Record]] = {}
    for summary in view.index.records("summary"):
        chains.setdefault(scope_of(summary), []).append(summary)
    return {
        scope: chain
        for scope, chain in chains.items()
        if any(each.id in touched or not touched.isdisjoint(each.sources) or each.text in traces for each in chain)
    }


def _bury(edit: Edit, view: View, gone: set[str], redacted: Iterable[str]) -> None:
    user = edit.tables.owner
    for record in (view[id] for id in (*gone, *redacted)):
        if record.kind == "message":
            edit.tables.bury([(timed_digest(user, record), record.id), (session_digest(user, record), record.id)])
        elif record.kind == "fact":
            edit.tables.bury([(timed_digest(user, record), record.id), (text_digest(user, record), record.id)])
    edit.tables.bury((id_digest(id), id) for id in gone)


def _unlink(edit: Edit, view: View, gone: set[str], cuts: dict[str, list[Span]]) -> None:
    """Facts that stay lose their links to what goes, and their spans move with the text."""
    for fact in view.index.records("fact"):
        successor = view.successors.get(fact.id)
        if fact.id in gone or not (successor in gone or any(id in gone or id in cuts for id in fact.sources)):
            continue
        while successor in gone:
            successor = view.successors.get(successor)
        spans = {
            id: moved(span, cuts.get(id, ()), ERASED)
            for id, span in view.spans.get(fact.id, {}).items()
            if id not in gone
        }
        sources = tuple(id for id in fact.sources if id not in gone)
        edit.tables.update(Stored(replace(fact, sources=sources), spans, successor))


def _redact(edit: Edit, view: View, cuts: dict[str, list[Span]]) -> None:
    messages = [replace(view[id], text=cut(view[id].text, spans, ERASED)) for id, spans in cuts.items()]
    for message, vectors in zip(messages, embed(edit.encoder, messages), strict=True):
        edit.tables.reword(Stored(message), vectors, stored_digest(edit.tables.owner, message))
