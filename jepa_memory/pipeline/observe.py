"""Storing a conversation's messages, and the facts that they state."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from jepa_memory.pipeline import checks, compression, summaries
from jepa_memory.pipeline.facts import Changes, settle
from jepa_memory.pipeline.messages import Message, new_id, read_messages, session_digest, stored_digest, timed_digest
from jepa_memory.pipeline.traces import ERASED
from jepa_memory.pipeline.workspace import Workspace
from jepa_memory.records import Record
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored, Tables


@dataclass(frozen=True, kw_only=True)
class Observed:
    messages: list[Record]  # one for each message given, in order
    facts: list[Record] = field(default_factory=list)  # the new ones
    reinforced: list[Record] = field(default_factory=list)
    superseded: list[Record] = field(default_factory=list)
    notices: tuple[str, ...] = ()
    added: int = 0  # how many of the messages were new


def observe(
    workspace: Workspace, messages: Message | Iterable[Message], user: str, session: str | None, extract: bool
) -> Observed:
    checks.flag(extract, "extract")
    given = read_messages(messages, checks.optional_name(session, "session"))
    seen = keep_messages(workspace, given, user, extract, {})
    if extract and seen.added and session is not None:
        summaries.schedule(workspace, user, session)
    if seen.facts:
        compression.schedule(workspace, user)
    return seen


def keep_messages(
    workspace: Workspace, given: Sequence[Record], user: str, extract: bool, marks: Mapping[str, str]
) -> Observed:
    """`marks` holds, by provisional id, a further digest by which a message is known from now on."""
    now = workspace.now()
    with workspace.store.reading(checks.name(user, "user")) as tables:
        known = _known(tables, given, now, marks)
    # The slow steps come before the transaction, so that they keep no other writer waiting.
    fresh = [replace(message, at=message.at or now) for message in given if message.id not in known]
    drafts, notices = _extract(workspace, fresh) if extract else ([], [])
    records = fresh + [draft.record for draft in drafts]
    vectors = dict(zip((record.id for record in records), embed(workspace.encoder, records), strict=True))
    changes = Changes()
    with workspace.edit(user) as edit:
        known |= _known(edit.tables, given, now, marks)  # another writer may have had the same messages
        fresh = [message for message in fresh if message.id not in known]
        edit.tables.insert([(Stored(message), vectors[message.id], stored_digest(user, message)) for message in fresh])
        edit.tables.bury((mark, known[id].id if id in known else id) for id, mark in marks.items())
        if drafts := [draft for draft in drafts if draft.record.sources[0] not in known]:
            edit.retire_expired(now)
        for draft in drafts:
            settle(edit, draft, vectors[draft.record.id], changes, draft.record.at or now)
        facts, reinforced, superseded = (
            [edit.view[id] for id in dict.fromkeys(ids)]
            for ids in (changes.new, changes.reinforced, changes.superseded)
        )
    if any(ERASED in known[m.id].text and known[m.id].text != m.text for m in given if m.id in known):
        notices.append("A message that was erased came again, and was not stored.")
    notices += edit.notices + workspace.background.notices(user)
    return Observed(
        messages=[known.get(message.id) or replace(message, at=message.at or now) for message in given],
        facts=facts,
        reinforced=reinforced,
        superseded=superseded,
        notices=tuple(dict.fromkeys(notices)),
        added=len(fresh),
    )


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
            known[message.id] = replace(message, id=id or message.id, text=ERASED if id else "", at=message.at or now)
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
                at=message.at,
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
