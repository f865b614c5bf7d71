"""Storing a conversation's messages, and the facts that they state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from types import MappingProxyType

from jepa_memory import checks
from jepa_memory.extraction import Extractor
from jepa_memory.extraction.extractor import commands_privacy
from jepa_memory.messages import Message, read_messages, read_metadata
from jepa_memory.records import SESSION, Record, Where
from jepa_memory.remember import compression, screening, summaries
from jepa_memory.remember.drafts import Drafts, Embeddings, draft_facts
from jepa_memory.remember.keeping import Keeper
from jepa_memory.remember.reconcile import Draft
from jepa_memory.text.markup import own_words
from jepa_memory.text.redaction import ERASED
from jepa_memory.workspace.users import Edit, Users
from jepa_memory.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What `observe` stored, and how the facts changed."""

    messages: list[Record]  # one for each message given, in order
    facts: list[Record] = field(default_factory=list)  # the new ones
    reinforced: list[Record] = field(default_factory=list)  # known facts that were said again
    superseded: list[Record] = field(default_factory=list)  # those that no longer hold
    forgotten: list[Record] = field(default_factory=list)  # those that the user asked to forget; `forget` erases them
    notices: tuple[str, ...] = ()
    added: int = 0  # how many of the messages were new


def observe(
    workspace: Workspace,
    messages: Message | Iterable[Message],
    user: str,
    session: str | None,
    extract: bool,
    metadata: Where | None,
) -> Observed:
    extractor = workspace.extractor if checks.flag(extract, "extract") else None
    given = read_messages(messages, checks.optional_name(session, "session"))
    if labels := read_metadata(metadata):
        given = [replace(message, metadata=labels) for message in given]
    observed = keep_messages(workspace.users, extractor, given, user)
    notices = workspace.background.notices(user)
    if extract and observed.added:
        schedule(workspace, user, session, observed)
    return replace(observed, notices=(*observed.notices, *notices))


def keep_messages(
    users: Users,
    extractor: Extractor | None,
    given: Sequence[Record],
    user: str,
    *,
    digests: Mapping[str, str] = MappingProxyType({}),
    facts_later: bool = False,
    epoch: str | None = None,
) -> Observed:
    """Screen, embed and store messages and their facts. The slow steps run before the write lock is taken.

    With `facts_later`, the caller will call `extract_later`. `Batch` explains `digests` and `epoch`.
    """
    now, embeddings = users.now(), Embeddings()
    with users.store.reading(checks.name(user, "user")) as tables:
        batch = screening.Batch(tables, given, now, digests)
    local = extractor and extractor.without_llm()
    if local:
        drafts = draft_facts(users, local, user, batch.fresh, batch.questions, embeddings)
    else:
        said = [each for each in batch.fresh if each.role == "user"]
        drafts = Drafts(private={each.id for each in said if commands_privacy(own_words(each.text))})
    batch.hide(drafts.private)
    embeddings.add(users.encoder, batch.kept)
    if facts_later or local is not extractor:  # `extract_later` will read the rest, but cannot see private messages
        drafts = Drafts([draft for draft in drafts.facts if _source_id(draft) in drafts.private])
    keeper = Keeper(users, local, user, drafts.facts) if local else None
    with users.edit(user) as edit:
        batch.store(edit.tables, embeddings, epoch)
        new = [draft for draft in drafts.facts if _source_id(draft) not in batch.known]
        observed = _store_facts(edit, keeper, new, now)
    if extractor and extractor.llm and not facts_later:  # only now, so that an erasure meanwhile finds the messages
        later = extract_later(users, extractor, batch.kept, user)
        observed = replace(later, forgotten=observed.forgotten + later.forgotten)
    notices = dict.fromkeys([*drafts.notices, *edit.notices, *batch.notices(), *observed.notices])
    return replace(observed, messages=batch.records(), notices=tuple(notices), added=len(batch.kept))


def extract_later(users: Users, extractor: Extractor, messages: Sequence[Record], user: str) -> Observed:
    """Extract and store the facts of messages that are already stored and have given none yet."""
    while True:
        with users.store.reading(user) as tables:
            epoch = tables.epoch()
            stored = [(each, tables.record(each.id)) for each in messages]
            due = [replace(each, text=row.record.text) for each, row in stored if row and row.record.text != ERASED]
            asked = screening.questions(due, screening.messages_before(tables, due))
        drafts = draft_facts(users, extractor, user, due, asked, Embeddings())
        keeper = Keeper(users, extractor, user, drafts.facts)
        if not drafts.facts:
            return Observed(messages=[], notices=tuple(drafts.notices))
        with users.edit(user) as edit:
            if edit.tables.epoch() != epoch:
                continue  # something was erased meanwhile, so read what is left
            done = {each.id for each in due if each.id in edit.state.stated}  # another process may have been quicker
            new = [draft for draft in drafts.facts if _source_id(draft) not in done]
            observed = _store_facts(edit, keeper, new, users.now())
        return replace(observed, notices=(*drafts.notices, *edit.notices))


def left_waiting(users: Users, user: str) -> list[Record]:
    """Return the last message of each open session, where it is the user's and has given no fact."""
    with users.read(user) as state:
        last = [state[ids[-1]] for ids in state.sessions.values() if ids[-1] not in state.summarized[SESSION]]
        return [message for message in last if message.role == "user" and message.id not in state.stated]


def _source_id(draft: Draft) -> str:
    return draft.stored.record.sources[0]


def _store_facts(edit: Edit, keeper: Keeper | None, drafts: Sequence[Draft], now: datetime) -> Observed:
    if not (keeper and drafts):
        return Observed(messages=[])
    edit.expire(now)
    for draft in drafts:
        keeper.take(edit, draft)
    state, changes = edit.state, (keeper.new, keeper.reinforced, keeper.superseded, keeper.forgotten)
    facts, reinforced, superseded, forgotten = ([state[id] for id in dict.fromkeys(ids)] for ids in changes)
    return Observed(messages=[], facts=facts, reinforced=reinforced, superseded=superseded, forgotten=forgotten)


def schedule(workspace: Workspace, user: str, session: str | None, observed: Observed) -> None:
    """Start the summary and the compression that may now be due."""
    if session is not None:
        summaries.schedule(workspace, user, session)
    if observed.facts:
        compression.schedule(workspace, user)
