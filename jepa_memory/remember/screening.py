"""Which messages are kept out of the store: those that it has, those that were erased, and those off the record."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from jepa_memory.encoders import Embedding
from jepa_memory.extraction import question_in
from jepa_memory.messages import spoken
from jepa_memory.records import Record, in_utc
from jepa_memory.store import Stored, Tables
from jepa_memory.store.digests import erased_digests, session_digest, stored_digest, timed_digest
from jepa_memory.text.redaction import ERASED
from jepa_memory.text.secrets import mask_answer


class Batch:
    """The messages of one call, on their way into the store."""

    def __init__(self, tables: Tables, given: Sequence[Record], now: datetime, digests: Mapping[str, str]) -> None:
        """`digests` holds, by provisional id, a further digest by which a message is known from now on."""
        self._now, self._digests = now, digests
        self._before = messages_before(tables, given)
        self.questions = questions(given, self._before)
        # A secret stays one even if the caller gives a message and its reply different metadata.
        self._adjacent = messages_before(tables, given, any_scope=True)
        for asked in (self.questions, questions(given, self._adjacent)):
            given = [_without_secret_answer(message, asked.get(message.id)) for message in given]
        self._given = given
        self.known = _known(tables, self._given, now, digests)
        self.fresh = [replace(each, at=each.at or now) for each in self._given if each.id not in self.known]
        self.kept = self.fresh
        self._private: set[str] = set()
        self._hidden: set[str] = set()

    def hide(self, private: set[str]) -> None:
        """Put a placeholder for each message that is off the record, and drop the replies that would tell it."""
        erased = {id for id, each in self.known.items() if (each.role, each.text) == ("user", ERASED)}
        replies = _replies_to(private | erased, self._given, self._before)
        replies |= _replies_to(private | erased, self._given, self._adjacent)
        self._private, self._hidden = private, private | replies
        kept = (each for each in self.fresh if each.id not in replies)
        self.kept = [replace(each, text=ERASED) if each.id in private else each for each in kept]

    def store(self, tables: Tables, embeddings: Mapping[str, Embedding], epoch: str | None) -> None:
        """Write what is new, and hashes of what is hidden. An erasure since `epoch` hides everything."""
        user, known = tables.owner, self.known
        known |= _known(tables, self._given, self._now, self._digests)  # another writer may have had them too
        if epoch is not None and epoch != tables.epoch():
            self.kept, self._hidden = [], {each.id for each in self.fresh}
        self.kept = [each for each in self.kept if each.id not in known]
        self._hidden -= known.keys()
        hidden = [each for each in self.fresh if each.id in self._hidden]
        tables.insert([(Stored(each), embeddings[each.document], stored_digest(user, each)) for each in self.kept])
        tables.add_tombstones((digest, known[id].id if id in known else id) for id, digest in self._digests.items())
        tables.add_tombstones((digest, each.id) for each in hidden for digest in erased_digests(user, each))

    def records(self) -> list[Record]:
        """The record that stands for each message given."""
        own = (replace(each, text=ERASED) if each.id in self._hidden else each for each in self._given)
        return [self.known.get(each.id) or _dated(each, self._now) for each in own]

    def notices(self) -> Iterator[str]:
        again = ((each, self.known[each.id]) for each in self._given if each.id in self.known)
        if any(ERASED in stored.text and stored.text != sent.text for sent, stored in again):
            yield "A message that was erased came again, and was not stored."
        if self._private:
            yield "A message asked not to be remembered, so it and its reply are not stored."


def _without_secret_answer(message: Record, question: str | None) -> Record:
    return replace(message, text=mask_answer(message.text, question)) if question else message


def messages_before(tables: Tables | None, messages: Sequence[Record], *, any_scope: bool = False) -> dict[str, Record]:
    """For each message, the last thing said before it in its session and scope. `tables` has the earlier messages."""
    before, last = {}, dict[tuple[str | None, str], Record | None]()
    for message in messages:
        conversation = message.session, "" if any_scope else message.scope
        if conversation not in last:
            last[conversation] = tables.message_before(message, any_scope=any_scope) if tables else None
        if previous := last[conversation]:
            before[message.id] = previous
        if spoken(message) and message.text:
            last[conversation] = message
    return before


def questions(messages: Sequence[Record], before: Mapping[str, Record]) -> dict[str, str]:
    """For each of the user's messages, what somebody else asked just before it."""
    answers = (message for message in messages if message.role == "user" and message.id in before)
    return {
        message.id: question_in(before[message.id].text)
        for message in answers
        if (before[message.id].role, before[message.id].speaker) != (message.role, message.speaker)
    }


def _replies_to(hidden: Collection[str], messages: Sequence[Record], before: Mapping[str, Record]) -> set[str]:
    """What answers a message that is off the record, or was erased, would tell it again."""
    replies: set[str] = set()
    given = {message.id for message in messages}  # an export's placeholder comes with a reply that its erasure left
    for message in messages:
        previous = before.get(message.id)
        if previous and message.role in ("assistant", "tool"):
            erased = previous.role == "user" and previous.text == ERASED and previous.id not in given
            if erased or previous.id in hidden or previous.id in replies:
                replies.add(message.id)
    return replies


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


def _dated(message: Record, now: datetime) -> Record:
    return replace(message, at=in_utc(message.at or now))
