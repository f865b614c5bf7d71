"""Storing a conversation's messages, and the facts that they state."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from jepa_memory import checks
from jepa_memory.encoders import Array
from jepa_memory.messages import Message, new_id, read_messages, session_digest, stored_digest, timed_digest
from jepa_memory.records import Record, in_utc
from jepa_memory.remember import compression, summaries
from jepa_memory.remember.facts import Changes, settle
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored, Tables
from jepa_memory.text.redaction import ERASED
from jepa_memory.workspace.state import SESSION
from jepa_memory.workspace.workspace import Edit, Workspace


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What `observe` stored, and how the facts changed."""

    messages: list[Record]  # one for each message given, in order
    facts: list[Record] = field(default_factory=list)  # the new ones
    reinforced: list[Record] = field(default_factory=list)  # known facts that were said again
    superseded: list[Record] = field(default_factory=list)  # those that no longer hold
    notices: tuple[str, ...] = ()
    added: int = 0  # how many of the messages were new


def observe(
    workspace: Workspace, messages: Message | Iterable[Message], user: str, session: str | None, extract: bool
) -> Observed:
    checks.flag(extract, "extract")
    given = read_messages(messages, checks.optional_name(session, "session"))
    seen = keep_messages(workspace, given, user, extract, {})
    if extract and seen.added:
        _schedule(workspace, user, session, seen)
    return seen


def extract_later(workspace: Workspace, message: Record, user: str) -> Observed:
    """The rest of `observe`, for a message that was stored without extraction."""
    with workspace.encoder.reusing({}):
        drafts, notices = _extract(workspace, [message])
        vectors = _embedded(workspace, [draft.record for draft in drafts])
    with workspace.edit(user) as edit:
        # Meanwhile it may have been erased, or another process may have been quicker.
        due = edit.view.index.get(message.id) == message and message.id not in edit.view.stated
        seen = _keep_drafts(edit, drafts if due else [], vectors, workspace.now())
    _schedule(workspace, user, message.session, seen)
    return replace(seen, messages=[message], notices=(*notices, *edit.notices))


def left_waiting(workspace: Workspace, user: str) -> list[Record]:
    """The last message of each open session, where it is the user's and has given no fact."""
    with workspace.read(user) as reading:
        view = reading.view
        last = [view[ids[-1]] for ids in view.sessions.values() if ids[-1] not in view.summarized[SESSION]]
        return [message for message in last if message.role == "user" and message.id not in view.stated]


def keep_messages(
    workspace: Workspace, given: Sequence[Record], user: str, extract: bool, marks: Mapping[str, str]
) -> Observed:
    """`marks` holds, by provisional id, a further digest by which a message is known from now on."""
    now = workspace.now()
    with workspace.store.reading(checks.name(user, "user")) as tables:
        known = _known(tables, given, now, marks)
    # The slow steps come before the transaction, so that they keep no other writer waiting.
    fresh = [replace(message, at=message.at or now) for message in given if message.id not in known]
    with workspace.encoder.reusing({}):  # extraction encodes a fact too, to find its category
        drafts, notices = _extract(workspace, fresh) if extract else ([], [])
        vectors = _embedded(workspace, fresh + [draft.record for draft in drafts])
    with workspace.edit(user) as edit:
        known |= _known(edit.tables, given, now, marks)  # another writer may have had the same messages
        fresh = [message for message in fresh if message.id not in known]
        edit.tables.insert([(Stored(message), vectors[message.id], stored_digest(user, message)) for message in fresh])
        edit.tables.bury((mark, known[id].id if id in known else id) for id, mark in marks.items())
        seen = _keep_drafts(edit, [draft for draft in drafts if draft.record.sources[0] not in known], vectors, now)
    if any(ERASED in known[m.id].text and known[m.id].text != m.text for m in given if m.id in known):
        notices.append("A message that was erased came again, and was not stored.")
    notices += edit.notices + workspace.background.notices(user)
    return replace(
        seen,
        messages=[known.get(message.id) or _dated(message, now) for message in given],
        notices=tuple(dict.fromkeys(notices)),
        added=len(fresh),
    )


def _dated(message: Record, now: datetime) -> Record:
    return replace(message, at=in_utc(message.at or now))


def _embedded(workspace: Workspace, records: Sequence[Record]) -> dict[str, Array]:
    return dict(zip((record.id for record in records), embed(workspace.encoder, records), strict=True))


def _keep_drafts(edit: Edit, drafts: Sequence[Stored], vectors: Mapping[str, Array], now: datetime) -> Observed:
    changes = Changes()
    if drafts:
        edit.retire_expired(now)
    for draft in drafts:
        settle(edit, draft, vectors[draft.record.id], changes, draft.record.at or now)
    facts, reinforced, superseded = (
        [edit.view[id] for id in dict.fromkeys(ids)] for ids in (changes.new, changes.reinforced, changes.superseded)
    )
    return Observed(messages=[], facts=facts, reinforced=reinforced, superseded=superseded)


def _schedule(workspace: Workspace, user: str, session: str | None, seen: Observed) -> None:
    if session is not None:
        summaries.schedule(workspace, user, session)
    if seen.facts:
        compression.schedule(workspace, user)


def _known(tables: Tables, messages: Sequence[Record], now: datetime, marks: Mapping[str, str]) -> dict[str, Record]:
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
        if message.id in marks:
            id = tables.buried(marks[message.id]) or id
        id = id or tables.buried((timed_digest if message.at else session_digest)(tables.owner, message))
        if id and (stored := tables.record(id)):
            known[message.id] = stored.record
        elif id or not message.text:
            known[message.id] = replace(_dated(message, now), id=id or message.id, text=ERASED if id else "")
    return known


def _extract(workspace: Workspace, messages: Sequence[Record]) -> tuple[list[Stored], list[str]]:
    drafts: list[Stored] = []
    notices: list[str] = []
    for message in messages:
        if message.role != "user":
            continue
        extraction = workspace.extractor.extract(message)
        notices += extraction.notices
        for candidate in extraction.candidates:
            fact = Record(
                id=new_id(),
                text=checks.text(candidate.text, "A fact"),
                category=candidate.category,
                at=message.at and in_utc(message.at),
                session=message.session,
                speaker=message.speaker,
                tags=tuple(candidate.tags),
                importance=candidate.importance,
                pinned=candidate.pinned,
                sources=(message.id,),
                expires=candidate.expires,
            )
            drafts.append(Stored(fact, {message.id: candidate.span or (0, len(message.text))}))
    return drafts, notices
