"""Which messages are kept out of the store: those that it has, those that were erased, and those off the record."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest

from jepa_memory.encoders import Embedding
from jepa_memory.messages import as_answer, question_for, spoken
from jepa_memory.records import Record, in_utc
from jepa_memory.store import Stored, Tables
from jepa_memory.store.digests import (
    answer_digest,
    erased_digests,
    mark_digest,
    session_digest,
    stored_digest,
    timed_digest,
)
from jepa_memory.text.redaction import ERASED, topic_words
from jepa_memory.text.words import words

_SHORT = 20  # characters, up to which a message may say little alone
_RUN = 5  # of the user's messages in a row, to all of which one reply is taken to answer
# Marks on a message. They are kept among the tombstones, so their wording must not change.
_ANSWER = "has an answer digest"
_PRIVATE = "is off the record"
_ANSWERED = "had a reply that was not stored"


class Batch:
    """The messages of one call, on their way into the store."""

    def __init__(self, tables: Tables, given: Sequence[Record], now: datetime, digests: Mapping[str, str]) -> None:
        """`digests` holds, by provisional id, a further digest by which a message is known from now on."""
        self._now, self._digests = now, digests
        self._before = messages_before(tables, given)
        self.questions = questions(given, self._before)
        # A secret stays one even if the caller gives a message and its reply different metadata.
        adjacent = messages_before(tables, given, any_scope=True)
        for before in (self._before, adjacent):
            given = [as_answer(message, before.get(message.id)) for message in given]
        self._given = given
        self._prompts = [
            *_prompts(tables, given, self._before, any_scope=False),
            *_prompts(tables, given, adjacent, any_scope=True),
        ]
        self.known = _known(tables, given, self._before, now, digests)
        self.fresh = [replace(each, at=each.at or now) for each in self._given if each.id not in self.known]
        self.kept = self.fresh
        self._private: set[str] = set()
        self._hidden: set[str] = set()

    def hide(self, private: set[str]) -> None:
        """Put a placeholder for each message that is off the record, and drop the replies that would reveal it."""
        erased = {id for id, each in self.known.items() if (each.role, each.text) == ("user", ERASED)}
        secret, ids = private | erased, {each.id for each in self._given}
        replies: set[str] = set()
        for place, prompt in sorted(self._prompts, key=lambda pair: pair[0]):
            # An export's placeholder comes with a reply that its erasure left.
            placeholders = (each for each in prompt if each.id not in ids and each.role == "user")
            if any(each.text == ERASED for each in placeholders) or any(each.id in secret for each in prompt):
                replies.add(self._given[place].id)
                secret |= replies
        self._private, self._hidden = private, private | replies
        kept = (each for each in self.fresh if each.id not in replies)
        self.kept = [replace(each, text=ERASED) if each.id in private else each for each in kept]

    def store(self, tables: Tables, embeddings: Mapping[str, Embedding], epoch: str | None) -> None:
        """Write what is new, and hashes of what is hidden. An erasure since `epoch` hides everything."""
        user, known = tables.owner, self.known
        known |= _known(tables, self._given, self._before, self._now, self._digests)  # another writer's too
        if epoch is not None and epoch != tables.epoch():
            self.kept, self._hidden = [], {each.id for each in self.fresh}
        self.kept = [each for each in self.kept if each.id not in known]
        self._hidden -= known.keys()
        hidden = [each for each in self.fresh if each.id in self._hidden]
        tables.insert([(Stored(each), embeddings[each.document], stored_digest(user, each)) for each in self.kept])
        tables.add_tombstones((digest, known[id].id if id in known else id) for id, digest in self._digests.items())
        tables.add_tombstones((digest, each.id) for each in hidden for digest in erased_digests(user, each))
        tables.add_tombstones(self._marks(user))
        if self._private:
            _drop_erased_from_log(tables)

    def _marks(self, user: str) -> Iterator[tuple[str, str]]:
        """Yield tombstones for what later calls must know of these messages, and cannot read from the records."""
        for message in self.fresh:
            if message.id in self.known:
                continue
            before = self._before.get(message.id)
            if says_little(message):
                yield answer_digest(user, message, before), message.id
                yield mark_digest(_ANSWER, message.id), message.id
            if message.id in self._private:
                yield mark_digest(_PRIVATE, message.id), message.id
            if message.id in self._hidden and message.role != "user" and before:
                answered = self.known.get(before.id, before)
                yield mark_digest(_ANSWERED, answered.id), answered.id

    def records(self) -> list[Record]:
        """Return the record that stands for each message given."""
        own = (replace(each, text=ERASED) if each.id in self._hidden else each for each in self._given)
        return [self.known.get(each.id) or _dated(each, self._now) for each in own]

    def notices(self) -> Iterator[str]:
        again = ((each, self.known[each.id]) for each in self._given if each.id in self.known)
        if any(ERASED in stored.text and stored.text != sent.text for sent, stored in again):
            yield "A message that was erased came again, and was not stored."
        if self._private:
            yield "A message asked not to be remembered, so it and its reply are not stored."


def _drop_erased_from_log(tables: Tables) -> None:
    """Rewrite the retrieval log without erased texts. A search's own check can miss a private one, and log it."""
    entries, epoch = tables.retrievals(), tables.epoch()
    texts = {text for entry in entries for text in (entry.query, *entry.history)}
    if epoch and any(map(tables.was_erased, texts)):
        tables.prune_log(())
        for entry in entries:
            tables.log(entry, epoch)  # which leaves out what was erased


def messages_before(tables: Tables | None, messages: Sequence[Record], *, any_scope: bool = False) -> dict[str, Record]:
    """For each message, the last thing said before it in its session and scope. `tables` has the earlier messages."""
    before = {}
    last: dict[tuple[str | None, str], Record | None] = {}
    for message in messages:
        conversation = (message.session, "" if any_scope else message.scope)
        if conversation not in last:
            last[conversation] = tables.message_before(message, any_scope=any_scope) if tables else None
        if previous := last[conversation]:
            before[message.id] = previous
        if spoken(message) and message.text:
            last[conversation] = message
    return before


def questions(messages: Sequence[Record], before: Mapping[str, Record]) -> dict[str, str]:
    """For each of the user's messages, what somebody else asked just before it."""
    asked = {message.id: question_for(message, before.get(message.id)) for message in messages}
    return {id: question for id, question in asked.items() if question}


def _prompts(
    tables: Tables, messages: Sequence[Record], before: Mapping[str, Record], *, any_scope: bool
) -> Iterator[tuple[int, list[Record]]]:
    """Yield each reply's position, with what it may repeat: the message before it, and the user's just before that."""
    given = {message.id for message in messages}
    for place, message in enumerate(messages):
        if message.role not in ("assistant", "tool") or message.id not in before:
            continue
        run = [before[message.id]]
        while run[-1].role == "user" and len(run) < _RUN:
            last = run[-1]
            earlier = before.get(last.id) if last.id in given else tables.message_before(last, any_scope=any_scope)
            if not earlier or earlier.role != "user" or tables.tombstone(mark_digest(_ANSWERED, earlier.id)):
                break
            run.append(earlier)
        # One that an erasure has since emptied says nothing of a later exchange.
        others = [each for each in run[1:] if each.id in given or tables.tombstone(mark_digest(_PRIVATE, each.id))]
        yield place, [run[0], *others]


def says_little(message: Record) -> bool:
    """Whether a message takes its meaning from the one before it, as "Yes" does."""
    text = message.text
    return spoken(message) and len(text) <= _SHORT and (len(words(text)) == 1 or not topic_words(text))


def _new_answers(tables: Tables, messages: Sequence[Record], before: Mapping[str, Record]) -> set[str]:
    """Return the ids of short messages that have the words of an erased one, but belong to another exchange."""
    user, given = tables.owner, {message.id for message in messages}
    new: set[str] = set()
    for message, after in zip_longest(messages, messages[1:]):
        erased_id = says_little(message) and tables.tombstone(session_digest(user, message))
        if not erased_id or not tables.tombstone(mark_digest(_ANSWER, erased_id)):
            continue
        previous = before.get(message.id)
        if previous and previous.id in new:
            resent = False
        elif _is_erased(tables, tables.tombstone(answer_digest(user, message, previous))):
            resent = True
        elif previous and previous.id in given:
            resent = False
        elif after:  # a trimmed history lacks the question, but has the reply
            resent = tables.tombstone(session_digest(user, after)) is not None
        else:
            resent = previous is None or ERASED in previous.text
        if not resent:
            new.add(message.id)
    return new


def _is_erased(tables: Tables, id: str | None) -> bool:
    if id is None:
        return False
    stored = tables.record(id)
    return stored is None or ERASED in stored.record.text


def _known(
    tables: Tables, messages: Sequence[Record], before: Mapping[str, Record], now: datetime, digests: Mapping[str, str]
) -> dict[str, Record]:
    """Map the provisional id of each message that needs no storing to the record that stands for it."""
    known, seen = {}, Counter[str]()
    stored_ids: dict[str, list[str]] = {}
    new_answers = _new_answers(tables, messages, before)
    for message in messages:
        id = None
        if message.text and (message.at or message.role == "system"):
            # Where a whole session has one time, a second "yes" in the batch is the second that is stored.
            digest = stored_digest(tables.owner, message)
            if digest not in stored_ids:
                stored_ids[digest] = tables.with_digest(digest)
            id = stored_ids[digest][seen[digest]] if seen[digest] < len(stored_ids[digest]) else None
            seen[digest] += 1
        if message.id in digests:
            id = tables.tombstone(digests[message.id]) or id
        if message.at:
            id = id or tables.tombstone(timed_digest(tables.owner, message))
        elif message.id not in new_answers:
            id = id or tables.tombstone(session_digest(tables.owner, message))
        if id and (stored := tables.record(id)):
            known[message.id] = stored.record
        elif id or not message.text:
            known[message.id] = replace(_dated(message, now), id=id or message.id, text=ERASED if id else "")
    return known


def _dated(message: Record, now: datetime) -> Record:
    return replace(message, at=in_utc(message.at or now))
