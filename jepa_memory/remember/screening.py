"""Which messages are kept out of the store: those that it has, those that were erased, and those off the record."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from jepa_memory.extraction import question_in
from jepa_memory.messages import spoken
from jepa_memory.records import Record, in_utc
from jepa_memory.store import Tables
from jepa_memory.store.digests import session_digest, stored_digest, timed_digest
from jepa_memory.text.redaction import ERASED


def messages_before(tables: Tables | None, messages: Sequence[Record]) -> dict[str, Record]:
    """For each message, the last thing said before it in its session. `tables` has the earlier messages."""
    before, last = {}, dict[str | None, Record | None]()
    for message in messages:
        if message.session not in last:
            last[message.session] = tables.message_before(message) if tables else None
        if previous := last[message.session]:
            before[message.id] = previous
        if spoken(message) and message.text:
            last[message.session] = message
    return before


def questions(messages: Sequence[Record], before: Mapping[str, Record]) -> dict[str, str]:
    """For each of the user's messages, what somebody else asked just before it."""
    answers = (message for message in messages if message.role == "user" and message.id in before)
    return {
        message.id: question_in(before[message.id].text)
        for message in answers
        if (before[message.id].role, before[message.id].speaker) != (message.role, message.speaker)
    }


def replies_to_hidden(messages: Sequence[Record], before: Mapping[str, Record], hidden: Collection[str]) -> set[str]:
    """What answers a message that is off the record, or was erased, would tell it again."""
    replies: set[str] = set()
    for message in messages:
        previous = before.get(message.id)
        if previous and message.role in ("assistant", "tool"):
            erased = previous.role == "user" and previous.text == ERASED
            if erased or previous.id in hidden or previous.id in replies:
                replies.add(message.id)
    return replies


def known_messages(
    tables: Tables, messages: Sequence[Record], now: datetime, digests: Mapping[str, str]
) -> dict[str, Record]:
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
            known[message.id] = replace(dated(message, now), id=id or message.id, text=ERASED if id else "")
    return known


def dated(message: Record, now: datetime) -> Record:
    return replace(message, at=in_utc(message.at or now))
