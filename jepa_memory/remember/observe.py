"""Storing a conversation's messages, and the facts that they state."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from jepa_memory import checks
from jepa_memory.extraction import Extractor
from jepa_memory.messages import Message, read_messages
from jepa_memory.records import SESSION, Record, in_utc
from jepa_memory.remember import compression, summaries
from jepa_memory.remember.drafts import Drafts, Vectors, draft_facts, questions_before
from jepa_memory.remember.keeping import Keeper
from jepa_memory.remember.reconcile import Draft
from jepa_memory.store import Stored, Tables
from jepa_memory.store.digests import session_digest, stored_digest, timed_digest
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
    workspace: Workspace, messages: Message | Iterable[Message], user: str, session: str | None, extract: bool
) -> Observed:
    extractor = workspace.extractor if checks.flag(extract, "extract") else None
    given = read_messages(messages, checks.optional_name(session, "session"))
    seen = keep_messages(workspace.users, extractor, given, user, {})
    notices = workspace.background.notices(user)
    if extract and seen.added:
        _schedule(workspace, user, session, seen)
    return replace(seen, notices=(*seen.notices, *notices))


def keep_messages(
    users: Users, extractor: Extractor | None, given: Sequence[Record], user: str, digests: Mapping[str, str]
) -> Observed:
    """The steps that a message goes through. The slow ones come first, so that they keep no other writer waiting.

    `digests` holds, by provisional id, a further digest by which a message is known from now on.
    """
    now, vectors = users.now(), Vectors()
    with users.store.reading(checks.name(user, "user")) as tables:
        known = _known(tables, given, now, digests)
        questions = questions_before(tables, given) if extractor else {}
    fresh = [replace(message, at=message.at or now) for message in given if message.id not in known]
    vectors.add(users.encoder, fresh)
    drafts = draft_facts(users, extractor, user, fresh, questions, vectors) if extractor else Drafts()
    keeper = Keeper(users, extractor, user, drafts.facts) if extractor else None
    with users.edit(user) as edit:
        known |= _known(edit.tables, given, now, digests)  # another writer may have had the same messages
        fresh = [message for message in fresh if message.id not in known]
        edit.tables.insert([(Stored(each), vectors[each.document], stored_digest(user, each)) for each in fresh])
        edit.tables.add_tombstones((digest, known[id].id if id in known else id) for id, digest in digests.items())
        seen = _keep(edit, keeper, [each for each in drafts.facts if each.stored.record.sources[0] not in known], now)
    if any(ERASED in known[m.id].text and known[m.id].text != m.text for m in given if m.id in known):
        drafts.notices.append("A message that was erased came again, and was not stored.")
    return replace(
        seen,
        messages=[known.get(message.id) or _dated(message, now) for message in given],
        notices=tuple(dict.fromkeys(drafts.notices + edit.notices)),
        added=len(fresh),
    )


def extract_later(workspace: Workspace, message: Record, user: str) -> Observed:
    """The rest of `observe`, for a message that was stored without extraction."""
    users, extractor = workspace.users, workspace.extractor
    with users.store.reading(user) as tables:
        questions = questions_before(tables, [message])
    drafts = draft_facts(users, extractor, user, [message], questions, Vectors())
    keeper = Keeper(users, extractor, user, drafts.facts)
    with users.edit(user) as edit:
        # Meanwhile it may have been erased, or another process may have been quicker.
        due = edit.state.index.get(message.id) == message and message.id not in edit.state.stated
        seen = _keep(edit, keeper, drafts.facts if due else [], users.now())
    _schedule(workspace, user, message.session, seen)
    return replace(seen, messages=[message], notices=(*drafts.notices, *edit.notices))


def left_waiting(users: Users, user: str) -> list[Record]:
    """The last message of each open session, where it is the user's and has given no fact."""
    with users.read(user) as state:
        last = [state[ids[-1]] for ids in state.sessions.values() if ids[-1] not in state.summarized[SESSION]]
        return [message for message in last if message.role == "user" and message.id not in state.stated]


def _dated(message: Record, now: datetime) -> Record:
    return replace(message, at=in_utc(message.at or now))


def _keep(edit: Edit, keeper: Keeper | None, drafts: Sequence[Draft], now: datetime) -> Observed:
    if not (keeper and drafts):
        return Observed(messages=[])
    edit.expire(now)
    for draft in drafts:
        keeper.take(edit, draft)
    state, changes = edit.state, (keeper.new, keeper.reinforced, keeper.superseded, keeper.forgotten)
    facts, reinforced, superseded, forgotten = ([state[id] for id in dict.fromkeys(ids)] for ids in changes)
    return Observed(messages=[], facts=facts, reinforced=reinforced, superseded=superseded, forgotten=forgotten)


def _schedule(workspace: Workspace, user: str, session: str | None, seen: Observed) -> None:
    if session is not None:
        summaries.schedule(workspace, user, session)
    if seen.facts:
        compression.schedule(workspace, user)


def _known(tables: Tables, messages: Sequence[Record], now: datetime, digests: Mapping[str, str]) -> dict[str, Record]:
    """The messages that need no storing, by their provisional ids, each with the record that stands for it."""
    known, seen = {}, Counter[str]()
    twins: dict[str, list[str]] = {}
    for message in messages:
        id = None
        if message.text and (message.at or message.role == "system"):
            # Where a whole session has one time, a second "yes" in the batch is the second that is stored.
            digest = stored_digest(tables.owner, message)
            if digest not in twins:
                twins[digest] = tables.with_digest(digest)
            id = twins[digest][seen[digest]] if seen[digest] < len(twins[digest]) else None
            seen[digest] += 1
        if message.id in digests:
            id = tables.tombstone(digests[message.id]) or id
        id = id or tables.tombstone((timed_digest if message.at else session_digest)(tables.owner, message))
        if id and (stored := tables.record(id)):
            known[message.id] = stored.record
        elif id or not message.text:
            known[message.id] = replace(_dated(message, now), id=id or message.id, text=ERASED if id else "")
    return known
