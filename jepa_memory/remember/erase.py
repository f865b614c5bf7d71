"""Erasure: the one thing that destroys. It follows the links, to the sources and to all that was derived."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from jepa_memory import checks
from jepa_memory.encoders import Encoder
from jepa_memory.errors import StoreError
from jepa_memory.recall.browse import get
from jepa_memory.records import CONDENSED, Record, Span
from jepa_memory.remember import summaries
from jepa_memory.retrieval import embed
from jepa_memory.store import Store, Stored
from jepa_memory.store.digests import id_digest, session_digest, stored_digest, text_digest, timed_digest
from jepa_memory.text.redaction import ERASED, Redactor, cut, moved, topic_words
from jepa_memory.workspace.background import Background
from jepa_memory.workspace.external import attempt
from jepa_memory.workspace.state import Scope, UserState, scope_of
from jepa_memory.workspace.users import Edit, Users


@dataclass(frozen=True, kw_only=True)
class Erased:
    ids: tuple[str, ...] = ()  # the records that `forget` destroyed
    redacted: tuple[str, ...] = ()  # the messages that lost a part
    notices: tuple[str, ...] = ()


def forget(users: Users, id: str, user: str) -> Erased:
    if _erased_before(users.store, checks.name(id, "id"), checks.name(user, "user")):
        _scrub(users.store)  # a retry finishes an erasure that was cut short, and is then told that the id is gone
    get(users, id, user)  # a wrong id is refused without taking the write lock
    with users.edit(user) as edit:
        state = edit.state
        target = state[id]
        facts = _facts_that_go(state, target)
        gone = (
            facts | {id} | {f.id for f in state.index.records("fact") if f.role == CONDENSED and facts & {*f.sources}}
        )
        cuts, redactor = _cuts(state, target, facts)
        stale = _stale_summaries(state, gone | cuts.keys(), redactor)
        gone |= {summary.id for chain in stale.values() for summary in chain}
        _add_tombstones(edit, state, gone, cuts.keys())
        _unlink(edit, state, gone, cuts)
        _redact(edit, users.encoder, state, cuts)
        edit.tables.delete(gone)
        edit.tables.clear_log()  # its queries have no links to follow, and nothing is learned from it unlabelled
        edit.tables.delete_pairs(
            [p for p in edit.tables.pairs() if p.id in gone or any(text in redactor for text in (p.query, *p.history))]
        )
        edit.removed += sorted(facts)
        edit.cached = None
    _scrub(users.store)
    for scope, chain in stale.items() if target.kind != "summary" else ():
        # Without the LLM: erasing sends nothing anywhere.
        sources = [source for summary in chain for source in summary.sources]
        summaries.roll(users, user, scope, sources, None)
    return Erased(ids=tuple(sorted(gone)), redacted=tuple(cuts), notices=tuple(edit.notices))


def forget_user(users: Users, background: Background, user: str) -> Erased:
    with users.edit(user) as edit:
        edit.tables.delete_user()
        edit.cached = None
    users.checkpoints.clear()
    background.notices(user)
    consequence = "it may still hold this user's facts: erase the user again when it is back"
    notices = attempt(users.external, consequence, lambda tier: tier.delete_user(user))
    _scrub(users.store)
    return Erased(notices=tuple(notices))


def _erased_before(store: Store, id: str, user: str) -> bool:
    with store.reading(user) as tables:
        return tables.tombstone(id_digest(id)) is not None


def _scrub(store: Store) -> None:
    store.log.flush()  # which drops the entries that were waiting from before the erasure
    try:
        store.database.scrub()
    except StoreError as error:
        raise StoreError(f"Erased, but traces may stay in the file until it is repeated, because {error}") from error


def _facts_that_go(state: UserState, target: Record) -> set[str]:
    """A message takes the facts that only it stated. A fact takes those it was made from, and its earlier versions."""
    if target.kind == "message":
        return {id for id in state.stated.get(target.id, ()) if state.spans[id].keys() == {target.id}}
    if target.kind == "summary":
        return set()
    subject, last = topic_words(target.text), state.latest(target.id)
    versions = {id: topic_words(state[id].text) for id in state.successors if state.latest(id) == last}
    # "I moved back to Oslo" takes "I live in Oslo", and leaves the years in Rome.
    alike = [id for id, words in versions.items() if words and subject and (subject <= words or words <= subject)]
    waiting = [target.id, *alike]
    facts: set[str] = set()
    while waiting:
        if (id := waiting.pop()) not in facts and state[id].kind == "fact":
            facts.add(id)
            waiting += state[id].sources
    return facts


def _cuts(state: UserState, target: Record, facts: set[str]) -> tuple[dict[str, list[Span]], Redactor]:
    """What to cut from each message that stays, and the traces to look for in everything derived."""
    cuts: dict[str, list[Span]] = {}
    for id in facts:
        for source, span in state.spans.get(id, {}).items():
            cuts.setdefault(source, []).append(span)
    statements = [state[id].text for id in facts]
    messages = [message for message in state.index.records("message") if message.id != target.id]
    surviving = [message.text for message in messages if message.role == "user" and message.id not in cuts] + [
        fact.text for fact in state.index.records("fact") if fact.id not in facts and fact.role != CONDENSED
    ]
    own = Redactor(statements, surviving)
    said = [state[id].text[start:end] for id, spans in cuts.items() for start, end in spans]
    cuts.pop(target.id, None)
    first = min((at for id in facts if (at := state[id].at)), default=None)
    for message in messages:
        if message.id in cuts:
            cuts[message.id] += own.words(message.text)
        # A reply, a prompt or a tool's output that came later may have had the fact from us.
        elif message.role != "user" and first and message.at and message.at >= first:
            cuts[message.id] = own.echoes(message.text)
    whole = [target.text] if target.kind == "message" else []
    return {id: spans for id, spans in cuts.items() if spans}, Redactor(statements + said + whole, surviving)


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


def _add_tombstones(edit: Edit, state: UserState, gone: set[str], redacted: Iterable[str]) -> None:
    user = edit.tables.owner
    for record in (state[id] for id in (*gone, *redacted)):
        if record.kind == "message":
            edit.tables.add_tombstones(
                [(timed_digest(user, record), record.id), (session_digest(user, record), record.id)]
            )
        elif record.kind == "fact":
            edit.tables.add_tombstones(
                [(timed_digest(user, record), record.id), (text_digest(user, record), record.id)]
            )
    edit.tables.add_tombstones((id_digest(id), id) for id in gone)


def _unlink(edit: Edit, state: UserState, gone: set[str], cuts: dict[str, list[Span]]) -> None:
    """Facts that stay lose their links to what goes, and their spans move with the text."""
    for fact in state.index.records("fact"):
        successor = state.successors.get(fact.id)
        if fact.id in gone or not (successor in gone or any(id in gone or id in cuts for id in fact.sources)):
            continue
        while successor in gone:
            successor = state.successors.get(successor)
        spans = {
            id: moved(span, cuts.get(id, ()), ERASED)
            for id, span in state.spans.get(fact.id, {}).items()
            if id not in gone
        }
        sources = tuple(id for id in fact.sources if id not in gone)
        edit.tables.update(state.stored(replace(fact, sources=sources))._replace(spans=spans, successor=successor))


def _redact(edit: Edit, encoder: Encoder, state: UserState, cuts: dict[str, list[Span]]) -> None:
    messages = [replace(state[id], text=cut(state[id].text, spans, ERASED)) for id, spans in cuts.items()]
    for message, vectors in zip(messages, embed(encoder, messages), strict=True):
        edit.tables.reword(Stored(message), vectors, stored_digest(edit.tables.owner, message))
