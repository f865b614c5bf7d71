"""Erasure, the only operation that destroys. It is planned first, for a preview, then applied in one transaction."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from jepa_memory import checks
from jepa_memory.errors import InputError, NotFoundError, StoreError
from jepa_memory.extraction import Extractor, Judge
from jepa_memory.records import CONDENSED, Record, new_id
from jepa_memory.remember import key_values, summaries
from jepa_memory.remember.drafts import Embeddings
from jepa_memory.remember.reach import Plan, plan_erasure, surviving_successor
from jepa_memory.store import Pair, Store, Stored, Tables
from jepa_memory.store.digests import digest, erased_digests, id_digest, query_digest, stored_digest
from jepa_memory.store.rows import to_offsets, to_spans
from jepa_memory.text.redaction import ERASED, Redactor, merged, moved
from jepa_memory.workspace.background import Background
from jepa_memory.workspace.external import attempt
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Edit, Users

_TRIES = 3  # plans that are made without the write lock, before one is brought up to date under it
_KEYS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Erased:
    ids: tuple[str, ...] = ()  # the records that were destroyed
    redacted: tuple[str, ...] = ()  # the messages that lost a part
    restored: tuple[str, ...] = ()  # the facts that only an erased one had replaced, which are current again
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """What an erasure would do."""

    records: list[Record]  # to be destroyed; summaries among them are written again
    passages: Mapping[str, list[str]]  # by the id of a message that stays, what is cut from it
    restored: list[Record]


@dataclass(frozen=True)
class Target:
    """A record, or a whole session."""

    id: str | None = None
    session: str | None = None
    spared: frozenset[str] = frozenset()  # facts that stay, even if they are earlier versions of it

    def __post_init__(self) -> None:
        if (self.id is None) == (self.session is None):
            raise InputError("Give the id of a record or the name of a session: one of them, as a string.")
        checks.optional_name(self.id, "id")
        checks.optional_name(self.session, "session")

    @property
    def digest(self) -> str:
        return id_digest(self.id) if self.id else digest("session", self.session)

    def records(self, state: UserState) -> list[Record]:
        """Return the record, or a session's messages and the facts added or edited in it that rest on no other."""
        if self.id:
            return [state[self.id]]
        messages = state.sessions.get(self.session, [])
        facts = [fact for fact in state.index.records("fact") if fact.session == self.session]
        if not messages and not facts:
            raise NotFoundError(f"This user has no session {self.session!r}. List their messages to see the names.")
        own = {*messages, *(fact.id for fact in facts)}
        while shared := {id for id in own if not own.issuperset(state[id].sources)}:
            own -= shared
        added = [fact for fact in facts if fact.id in own and not _is_extracted(state, fact)]
        return [state[id] for id in messages] + added


def _is_extracted(state: UserState, fact: Record) -> bool:
    return not state.by_hand(fact.id) and any(state[id].kind == "message" for id in fact.sources)


def preview(users: Users, extractor: Extractor, target: Target, user: str) -> Erasure:
    users.store.log.flush()
    with users.read(user) as state, users.store.reading(user) as tables:
        plan = plan_erasure(state, tables, extractor.judge(), target.records(state), target.spared)
        passages = {id: [state[id].text[start:end] for start, end in merged(spans)] for id, spans in plan.cuts.items()}
    return Erasure(records=list(plan.gone.values()), passages=passages, restored=plan.restored)


def forget(users: Users, extractor: Extractor | None, target: Target, user: str) -> Erased:
    """Erase the target. Without an extractor only links are followed, and no other mention is looked for."""
    judge = extractor.judge() if extractor else None
    users.store.log.flush()
    try:
        plan, notices = _erase(users, judge, target, user)
    except NotFoundError:
        with users.store.reading(user) as tables:
            retried = tables.tombstone(target.digest)
        if retried:  # finish an erasure that was cut short, and then say that its target is gone
            _scrub(users.store)
        raise
    _scrub(users.store)
    for scope, chain in plan.summaries.items():
        # Without the LLM: erasing sends nothing anywhere.
        sources = [source for summary in chain for source in summary.sources]
        summaries.roll(users, user, scope, sources, llm=None)
    users.checkpoints.clear()
    notices += _key_value_notices(users, user, plan.redactor)
    restored = tuple(fact.id for fact in plan.restored)
    return Erased(ids=tuple(sorted(plan.gone)), redacted=tuple(plan.cuts), restored=restored, notices=tuple(notices))


def forget_user(users: Users, background: Background, user: str) -> Erased:
    with users.store.reading(checks.name(user, "user")) as tables:
        stored = tables.version() is not None or tables.withholds_turns()
    notices = []
    if stored:
        with users.edit(user) as edit:
            since = edit.tables.earliest_time()
            edit.tables.delete_user()
            if since:  # their own checkpoints are gone, so only everyone's is named
                notices += _withdraw_checkpoints(edit.tables, since)
            edit.tables.withhold_history()
            edit.tables.note_erasure()
            edit.cached = None
    with users.cache.lock(user):
        users.cache.take(user)  # even if another process erased them first
    users.checkpoints.clear()
    background.notices(user)
    consequence = "this user's facts will be erased from it when it is back"
    notices += attempt(users.external, consequence, lambda tier: tier.delete_user(user))
    _scrub(users.store)
    return Erased(notices=tuple(notices))


def _erase(users: Users, judge: Judge | None, target: Target, user: str) -> tuple[Plan, list[str]]:
    """Plan and encode without the write lock, and start again if the user's records changed meanwhile."""
    embeddings, tries = Embeddings(), 0
    while True:
        tries += 1
        with users.read(user) as state, users.store.reading(user) as tables:
            plan = plan_erasure(state, tables, judge, target.records(state), target.spared)
        embeddings.add(users.encoder, plan.redacted)
        with users.edit(user) as edit:
            if edit.tables.version() != plan.version:
                if tries < _TRIES:
                    continue
                # Plan under the lock, or a steady writer would delay it for ever. The judge's verdicts are cached.
                plan = plan_erasure(edit.state, edit.tables, judge, target.records(edit.state), target.spared)
                if any(message.document not in embeddings for message in plan.redacted):
                    continue
            _apply(edit, plan, embeddings, target.session)
            key_values.delete_items(edit.tables, plan.gone, users.now())
            edit.tables.add_tombstones([(target.digest, target.id or next(iter(plan.gone), new_id()))])
            edit.tables.note_erasure()
        return plan, edit.notices


def _key_value_notices(users: Users, user: str, redactor: Redactor) -> list[str]:
    """Name the key-values that still hold erased words. They are the application's, so they are not changed."""
    values = key_values.all_values(users, user)
    own = (key for key in values if not key.startswith(key_values.ITEM_PREFIX))
    keys = [key for key in own if "\n".join(_texts({key: values[key]})) in redactor]
    if not keys:
        return []
    named = ", ".join(map(repr, keys[:_KEYS_NAMED]))
    more = f" and {len(keys) - _KEYS_NAMED} more" if len(keys) > _KEYS_NAMED else ""
    return [f"Words of the erased text are still in these key-values: {named}{more}. `delete_value` removes one."]


def _texts(value: object) -> Iterator[str]:
    """Yield the keys, strings and numbers in a JSON value."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif not isinstance(value, bool | None):
        yield str(value)


def _apply(edit: Edit, plan: Plan, embeddings: Embeddings, session: str | None) -> None:
    state, tables = edit.state, edit.tables
    erased = [*plan.gone.values(), *(state[id] for id in plan.cuts)]
    tables.add_tombstones((digest, each.id) for each in erased for digest in erased_digests(tables.owner, each))
    tables.add_tombstones((id_digest(id), id) for id in plan.gone)
    _unlink(edit, state, plan, session)
    for message in plan.redacted:
        tables.reword(Stored(message), embeddings[message.document], stored_digest(tables.owner, message))
    tables.delete(plan.gone)
    # A query that is stored anyway gives nothing away, and tells a later erasure what its reply had in view.
    touched = plan.gone.keys() | plan.cuts.keys()
    tables.prune_log({each.text.strip() for each in state.index.records("message") if each.id not in touched})
    digests = {query_digest(each.text) for each in erased}
    tables.delete_pairs([pair for pair in tables.pairs() if _pair_reveals(pair, plan, digests)])
    if since := min((each.at for each in erased if each.at), default=None):
        edit.notices += _withdraw_checkpoints(tables, since)
    edit.removed += [each.id for each in plan.gone.values() if each.kind == "fact" and each.role != CONDENSED]
    edit.cached = None


def _pair_reveals(pair: Pair, plan: Plan, erased: set[str]) -> bool:
    """Whether a training pair names an erased record, or its query or earlier turns give the erased text away."""
    texts = (pair.query, *pair.history)
    return pair.id in plan.gone or any(text in plan.redactor or query_digest(text) in erased for text in texts)


def _withdraw_checkpoints(tables: Tables, since: datetime) -> list[str]:
    notices = []
    if tables.withdraw_checkpoints(since):
        notices.append(
            "This user's own checkpoint had learned from it, and was withdrawn. Learn again to make another."
        )
    if tables.promoted_for_everyone(since):
        notices.append("The checkpoint for everyone may have learned from it. `jepa-memory rollback` withdraws that.")
    return notices


def _unlink(edit: Edit, state: UserState, plan: Plan, session: str | None) -> None:
    """Drop the links from surviving facts to erased records, and move their spans to fit the redacted text."""
    gone, cuts = plan.gone, plan.cuts
    restored = {fact.id for fact in plan.restored}
    for fact in state.index.records("fact"):
        linked = state.successors.get(fact.id) in gone or any(id in gone or id in cuts for id in fact.sources)
        own = state.spans.get(fact.id, {})
        in_session = session is not None and fact.session == session
        if fact.id in gone or not (linked or in_session):
            continue
        spans = {
            id: to_offsets(moved(span, cuts.get(id, ()), ERASED) for span in to_spans(offsets))
            for id, offsets in own.items()
            if id not in gone
        }
        fact = replace(fact, sources=tuple(id for id in fact.sources if id not in gone))
        if in_session:
            fact = replace(fact, session=next((state[id].session for id in spans), None))
        if fact.id in restored:
            fact = replace(fact, until=None)
            edit.added[fact.id] = fact, state.index.vector(fact.id)
        stored = state.stored(fact)._replace(spans=spans, successor=surviving_successor(state, fact.id, gone))
        # What was added in the erased session now rests on the messages of others, and will go with them.
        if in_session and own and state.by_hand(fact.id):
            stored = stored._replace(attributes=state.attributes[fact.id]._replace(by_hand=False))
        edit.tables.update(stored)


def _scrub(store: Store) -> None:
    """Remove the erased rows from the database's files."""
    store.log.flush()  # which drops the entries that were waiting from before the erasure
    try:
        store.database.scrub()
    except StoreError as error:
        raise StoreError(f"Erased, but traces may stay in the file until it is repeated, because {error}") from error
