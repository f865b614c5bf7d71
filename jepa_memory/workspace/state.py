"""One user's records in memory. Everything here is read from the store, so every process sees the same."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from jepa_memory.encoders import Embedding, Encoder
from jepa_memory.errors import NotFoundError
from jepa_memory.extraction.kinds import INSTRUCTION
from jepa_memory.prompt import build_profile
from jepa_memory.records import CONDENSED, DAY, FORGOTTEN, SESSION, Attributes, Record, Span, Where, matches, timestamp
from jepa_memory.retrieval import Index
from jepa_memory.store import Stored, Tables, Version
from jepa_memory.store.digests import query_digest
from jepa_memory.store.rows import Offsets, to_spans

Scope = tuple[str, str | None, str]  # what a summary is of: its role, the session's name or the day, and `Record.scope`

_LARGE_LOAD = 10_000  # writes to catch up with; from here on it pays to count first, and make room once
_LINK_BYTES = 300  # about what an entry of the mappings below takes
_LEEWAY = 4  # characters by which two spellings of one message may differ in length


def day_of(record: Record) -> str:
    return record.at.date().isoformat() if record.at else ""


def scope_of(summary: Record) -> Scope:
    return (DAY, day_of(summary), summary.scope) if summary.role == DAY else (SESSION, summary.session, summary.scope)


class UserState:
    def __init__(self, encoder: Encoder, epoch: str = "", *, facts_only: bool = False) -> None:
        self.version = Version(epoch, 0)
        self.index = Index(encoder)
        self.nbytes = 0
        self.spans: dict[str, Mapping[str, Offsets]] = {}  # fact -> message -> where the fact is stated
        self.stated: dict[str, list[str]] = {}  # message -> facts
        self.successors: dict[str, str] = {}
        self._predecessors: dict[str, list[str]] = {}
        self._versions: dict[str, list[str]] = {}  # what `versions` returned, under the id of each fact in that history
        self.sessions: dict[str | None, list[str]] = {}  # the messages of each, in order
        self._summaries: dict[tuple[str, str | None], dict[str, Record]] = {}  # the latest of each `Scope`
        self.summarized: dict[str, set[str]] = {SESSION: set(), DAY: set()}
        self.condensed: dict[str, Record] = {}  # the current ones
        self.plans: dict[str, datetime] = {}  # when each expires
        self.expired: set[str] = set()  # the plans that had passed when `expire` was last called
        self.withdrawn: set[str] = set()  # those of them that the external tier was told of
        self._facts_only = facts_only
        self.attributes: dict[str, Attributes] = {}  # of facts
        self.forgotten: set[str] = set()  # the facts that the user asked to forget
        self.speakers: set[str | None] = set()  # the names that facts stand under
        self._without_attributes: dict[str, None] = {}  # current facts that were stored in format 1
        self._standing: dict[str, None] = {}  # current facts that are pinned, or are instructions
        self._with_fields: dict[str, None] = {}  # current facts that give the profile something

    def catch_up(self, tables: Tables, version: Version) -> None:
        """Read the records that were written since this state's revision."""
        if version.revision - self.version.revision > _LARGE_LOAD and not self._facts_only:
            for kind, count in tables.vector_counts().items():
                self.index.kinds[kind].expect(count)
        changed = []
        for rows, embeddings in self._new_writes(tables):
            known = [self.index.get(row.record.id) is not None for row in rows]
            changed += [row.record for row, old in zip(rows, known, strict=True) if old]
            new = [position for position, old in enumerate(known) if not old]
            self.index.add([rows[position].record for position in new], [embeddings[position] for position in new])
            for row, old in zip(rows, known, strict=True):
                if row.record.kind == "fact":
                    self._note_fact(row)
                    if not old and row.record.sources and row.record.confirmed:
                        changed.append(row.record)
                elif not old:
                    self._note_new(row.record)
        for record in changed:  # last, since a repeated fact has sources that were stored after it
            self.index.replace(record)
        links = len(self.spans) + len(self.attributes) + len(self.stated) + len(self.successors)
        links += len(self.sessions) + len(self._summaries)
        self.nbytes = self.index.nbytes + _LINK_BYTES * links
        self.version = version

    def _new_writes(self, tables: Tables) -> Iterator[tuple[list[Stored], list[Embedding]]]:
        for rows, embeddings in tables.records(after=self.version.revision):
            kept = [place for place, row in enumerate(rows) if row.record.kind == "fact" or not self._facts_only]
            yield [rows[place] for place in kept], [embeddings[place] for place in kept]

    def _note_new(self, record: Record) -> None:
        if record.kind == "message":
            self.sessions.setdefault(record.session, []).append(record.id)
        elif record.kind == "summary":
            role, name, scope = scope_of(record)
            self._summaries.setdefault((role, name), {})[scope] = record
            self.summarized[role].update(record.sources)

    def _note_fact(self, row: Stored) -> None:
        fact = row.record
        if row.spans:
            for message in row.spans.keys() - self.spans.get(fact.id, {}).keys():
                self.stated.setdefault(message, []).append(fact.id)
            self.spans[fact.id] = row.spans
        if row.successor and row.successor != self.successors.get(fact.id):
            self._note_successor(fact.id, row.successor)
        if fact.until and FORGOTTEN in fact.tags:
            self.forgotten.add(fact.id)
        if fact.speaker:
            self.speakers.add(fact.speaker)
        self._note_attributes(fact, row.attributes or self.attributes.get(fact.id))
        self.plans.pop(fact.id, None)
        self.expired.discard(fact.id)
        if fact.until is not None:
            self.condensed.pop(fact.id, None)
        elif fact.role == CONDENSED:
            self.condensed[fact.id] = fact
        elif fact.expires and not fact.pinned:
            self.plans[fact.id] = fact.expires

    def _note_successor(self, id: str, successor: str) -> None:
        linked = id in self.successors or id in self._predecessors or id in self._versions
        if id in self.successors:
            self._predecessors[self.successors[id]].remove(id)
        self.successors[id] = successor
        self._predecessors.setdefault(successor, []).append(id)
        if linked:
            self._versions.clear()
        elif successor in self._versions:  # a history that is imported newest first is not walked for each fact
            self._versions[id] = self._versions[successor]
            insort(self._versions[id], id, key=self._version_order)

    def _version_order(self, id: str) -> tuple[float, int]:
        return timestamp(self[id]), self.index.row(id)

    def _note_attributes(self, fact: Record, attributes: Attributes | None) -> None:
        current = fact.until is None and fact.role != CONDENSED
        if attributes:
            self.attributes[fact.id] = attributes
        standing = fact.pinned or self.kind_of(fact.id) == INSTRUCTION
        has_fields = bool(attributes and attributes.fields)
        groups = (self._without_attributes, not attributes), (self._standing, standing), (self._with_fields, has_fields)
        for group, belongs in groups:
            if current and belongs:
                group[fact.id] = None
            else:
                group.pop(fact.id, None)

    def spans_in(self, message: str, facts: Iterable[str]) -> list[Span]:
        """Return the spans in which a message states these facts. Each must have it as a source."""
        return [span for id in facts for span in to_spans(self.spans[id][message])]

    def by_hand(self, id: str) -> bool:
        return id in self.attributes and self.attributes[id].by_hand

    def kind_of(self, id: str) -> str:
        return self.attributes[id].kind if id in self.attributes else ""

    def __getitem__(self, id: str) -> Record:
        if (record := self.index.get(id)) is None:
            raise NotFoundError(f"This user has no memory with the id {id!r}. List their memories to see the ids.")
        return record

    def stored(self, record: Record) -> Stored:
        """Return the record, or a changed copy of it, with the links that it has now."""
        if record.id in self.expired and record.until == self.plans[record.id]:
            record = replace(record, until=None)  # expiry follows the clock, and is never stored
        return Stored(record, self.spans.get(record.id), self.successors.get(record.id), self.attributes.get(record.id))

    def facts(self) -> Iterator[Record]:
        """Current facts as they were stated, whether or not they have been condensed."""
        return (fact for fact in self.index.records("fact") if fact.until is None and fact.role != CONDENSED)

    def folded(self) -> set[str]:
        """Return the ids of facts that a condensed one stands for. They are current and searchable, but not listed."""
        return {source for fact in self.condensed.values() for source in fact.sources}

    def exchanges(self, text: str) -> Iterator[str]:
        """Yield the ids of the user's messages with this text, ignoring case and closing mark, and of the replies."""
        wanted = query_digest(text)
        lengths = range(len(text) - _LEEWAY, len(text) + _LEEWAY + 1)
        near = (message for message in self.index.records("message") if len(message.text) in lengths)
        return self.with_replies([each for each in near if each.role == "user" and query_digest(each.text) == wanted])

    def message_before(self, message: Record) -> Record | None:
        """Return the previous message in the same session and scope."""
        ids = self.sessions[message.session]
        place = bisect_left(ids, self.index.row(message.id), key=self.index.row)
        earlier = (self[ids[before]] for before in reversed(range(place)))
        return next((each for each in earlier if each.scope == message.scope), None)

    def with_replies(self, messages: Sequence[Record]) -> Iterator[str]:
        """Yield the id of each message and what followed until the user spoke again: in its scope, or right after."""
        ids = {message.id for message in messages}
        for session in {message.session for message in messages}:
            directly, scopes = False, set()
            for id in self.sessions[session]:
                if id in ids:
                    directly = True
                    scopes.add(self[id].scope)
                    yield id
                elif scopes and self[id].role == "user":
                    directly = False
                    scopes.discard(self[id].scope)
                elif scopes and (directly or self[id].scope in scopes):
                    yield id

    def summary(self, scope: Scope) -> Record | None:
        """Return the latest summary of a scope."""
        return self._summaries.get(scope[:2], {}).get(scope[2])

    def summaries_of(self, role: str, name: str | None, where: Where) -> list[Record]:
        """The latest summaries of a session or a day, one for each scope that matches."""
        return [each for each in self._summaries.get((role, name), {}).values() if matches(each, where)]

    def standing(self, where: Where) -> list[Record]:
        """The pinned facts and the standing instructions."""
        return [self[id] for id in self._standing if matches(self[id], where)]

    def profile(self, describe: Callable[[Record], Attributes], where: Where) -> dict[str, Any]:
        """Build the profile. `describe` reads the facts that have no attributes, once in each process."""
        for fact in [self[id] for id in self._without_attributes]:
            self._note_attributes(fact, describe(fact))
        return build_profile([(fact, self.attributes[fact.id]) for fact in self.profile_facts(where)])

    def profile_facts(self, where: Where) -> list[Record]:
        facts = (self[id] for id in sorted(self._with_fields, key=self.index.row))
        return [fact for fact in facts if matches(fact, where)]

    def expire(self, now: datetime) -> None:
        """Show the plans that have passed as retired. Nothing is stored, so a wrong clock does no lasting harm."""
        passed = {id for id, expires in self.plans.items() if expires <= now}
        for id in passed ^ self.expired:
            self.index.replace(replace(self[id], until=self.plans[id] if id in passed else None))
        self.expired = passed

    def versions(self, last: str) -> Sequence[str]:
        """Return the ids of the facts that led to `last`, which has no successor, oldest first."""
        if last not in self._versions:
            found = list(self._predecessors.get(last, ()))
            for id in found:
                found += self._predecessors.get(id, ())
            found.sort(key=self._version_order)
            self._versions.update(dict.fromkeys([last, *found], found))
        return self._versions[last]

    def latest(self, id: str) -> str:
        """Return the id at the end of a fact's chain of successors."""
        while id in self.successors:
            id = self.successors[id]
        return id
