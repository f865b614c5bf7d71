"""Storing a conversation's messages, and the facts that they state."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from jepa_memory import checks
from jepa_memory.encoders import Array, Encoder
from jepa_memory.extraction import Extractor
from jepa_memory.messages import Message, read_messages
from jepa_memory.records import SESSION, Record, in_utc, new_id
from jepa_memory.remember import compression, summaries
from jepa_memory.remember.facts import Changes, keep_fact
from jepa_memory.retrieval import embed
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
    now = users.now()
    with users.store.reading(checks.name(user, "user")) as tables:
        known = _known(tables, given, now, digests)
    fresh = [replace(message, at=message.at or now) for message in given if message.id not in known]
    drafts, notices = _extract(extractor, fresh) if extractor else ([], [])
    vectors = _embedded(users.encoder, fresh + [draft.record for draft in drafts])
    drafts = _categorised(extractor, drafts, vectors) if extractor else []
    with users.edit(user) as edit:
        known |= _known(edit.tables, given, now, digests)  # another writer may have had the same messages
        fresh = [message for message in fresh if message.id not in known]
        edit.tables.insert([(Stored(message), vectors[message.id], stored_digest(user, message)) for message in fresh])
        edit.tables.add_tombstones((digest, known[id].id if id in known else id) for id, digest in digests.items())
        seen = _keep_drafts(edit, [draft for draft in drafts if draft.record.sources[0] not in known], vectors, now)
    if any(ERASED in known[m.id].text and known[m.id].text != m.text for m in given if m.id in known):
        notices.append("A message that was erased came again, and was not stored.")
    return replace(
        seen,
        messages=[known.get(message.id) or _dated(message, now) for message in given],
        notices=tuple(dict.fromkeys(notices + edit.notices)),
        added=len(fresh),
    )


def extract_later(workspace: Workspace, message: Record, user: str) -> Observed:
    """The rest of `observe`, for a message that was stored without extraction."""
    drafts, notices = _extract(workspace.extractor, [message])
    vectors = _embedded(workspace.encoder, [draft.record for draft in drafts])
    drafts = _categorised(workspace.extractor, drafts, vectors)
    with workspace.users.edit(user) as edit:
        # Meanwhile it may have been erased, or another process may have been quicker.
        due = edit.state.index.get(message.id) == message and message.id not in edit.state.stated
        seen = _keep_drafts(edit, drafts if due else [], vectors, workspace.now())
    _schedule(workspace, user, message.session, seen)
    return replace(seen, messages=[message], notices=(*notices, *edit.notices))


def left_waiting(users: Users, user: str) -> list[Record]:
    """The last message of each open session, where it is the user's and has given no fact."""
    with users.read(user) as state:
        last = [state[ids[-1]] for ids in state.sessions.values() if ids[-1] not in state.summarized[SESSION]]
        return [message for message in last if message.role == "user" and message.id not in state.stated]


def _categorised(extractor: Extractor, drafts: Sequence[Stored], vectors: Mapping[str, Array]) -> list[Stored]:
    if not drafts:
        return []
    facts = [draft.record for draft in drafts]
    names = extractor.categorizer.predict([f.text for f in facts], np.stack([vectors[f.id][0] for f in facts]))
    return [
        draft._replace(record=replace(draft.record, category=draft.record.category or name))
        for draft, name in zip(drafts, names, strict=True)
    ]


def _dated(message: Record, now: datetime) -> Record:
    return replace(message, at=in_utc(message.at or now))


def _embedded(encoder: Encoder, records: Sequence[Record]) -> dict[str, Array]:
    return dict(zip((record.id for record in records), embed(encoder, records), strict=True))


def _keep_drafts(edit: Edit, drafts: Sequence[Stored], vectors: Mapping[str, Array], now: datetime) -> Observed:
    changes = Changes()
    if drafts:
        edit.expire(now)
    for draft in drafts:
        keep_fact(edit, draft, vectors[draft.record.id], changes, draft.record.at or now)
    facts, reinforced, superseded = (
        [edit.state[id] for id in dict.fromkeys(ids)] for ids in (changes.new, changes.reinforced, changes.superseded)
    )
    return Observed(messages=[], facts=facts, reinforced=reinforced, superseded=superseded)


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


def _extract(extractor: Extractor, messages: Sequence[Record]) -> tuple[list[Stored], list[str]]:
    drafts: list[Stored] = []
    notices: list[str] = []
    for message in messages:
        if message.role != "user":
            continue
        extraction = extractor.extract(message)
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
