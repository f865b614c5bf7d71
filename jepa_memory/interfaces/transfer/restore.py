"""All that is kept of a user, read out of one store and put into another with its ids and links."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from jepa_memory.extraction import Extractor
from jepa_memory.extraction.kinds import INSTRUCTION
from jepa_memory.interfaces.transfer.bulk import GONE, KNOWN, Tally
from jepa_memory.records import CONDENSED, Attributes, Record
from jepa_memory.retrieval import embed
from jepa_memory.store import Pair, Stored, Tables
from jepa_memory.store.digests import id_digest, query_digest, stored_digest, text_digest, timed_digest
from jepa_memory.text.redaction import Redactor
from jepa_memory.workspace.users import Edit, Users


class Value(NamedTuple):
    key: str
    value: object
    expires: datetime | None


class Tombstone(NamedTuple):
    digest: str
    id: str


Item = Stored | Pair | Value | Tombstone


def contents(users: Users, user: str) -> Iterator[Item]:
    """Yields all of a user's items from one snapshot, in the order that `Restorer` needs."""
    with users.store.reading(user) as tables:
        for kind in ("message", "fact", "summary"):
            yield from tables.of_kind(kind)
        yield from tables.pairs()
        yield from (Value(key, json.loads(value), expires) for key, value, expires in tables.values(users.now()))
        yield from (Tombstone(*row) for row in tables.tombstones())


class Restorer:
    """Adds one user's items to what the store has. Give each kind in turn, and all the facts in one call."""

    def __init__(self, users: Users, extractor: Extractor, user: str, tally: Tally) -> None:
        self._users, self._user, self._tally = users, user, tally
        self._extractor = extractor
        with users.store.reading(user) as tables:
            version = tables.version()
        self._merging = version is not None and version.revision > 0
        self._aliases: dict[str, str] = {}  # the store's id for what the export knows by another
        self._matched: set[str] = set()  # when merging, so that twins are not taken for each other
        self._reworded: set[str] = set()  # messages that differ here, since part of one was erased
        self._erased: list[str] = []
        self._surviving: list[str] = []

    def records(self, rows: Sequence[Stored]) -> None:
        redactor = self._redactor() if rows[0].record.kind == "summary" else Redactor((), ())
        with self._users.store.reading(self._user) as tables:
            verdicts = {row.record.id: self._reason_to_skip(tables, row.record, redactor) for row in rows}
        new = list({row.record.id: row for row in rows if not verdicts[row.record.id]}.values())
        vectors = embed(self._users.encoder, [row.record for row in new]) if new else []
        attributes = {
            row.record.id: row.attributes or self._attributes(row.record) for row in new if row.record.kind == "fact"
        }
        coming = {row.record.id for row in new}
        with self._users.edit(self._user) as edit:
            for row, own in zip(new, vectors, strict=True):
                if edit.tables.record(row.record.id):  # another import was quicker
                    continue
                linked = self._linked(edit.tables, row, coming)
                if row.record.kind == "fact":
                    edit.add_fact(linked._replace(attributes=attributes[row.record.id]), own, self._digest(row.record))
                else:
                    edit.tables.insert([(linked, own, self._digest(row.record))])
                self._tally.added[row.record.kind] += 1
            for row in rows:
                if verdicts[row.record.id] == KNOWN and row.record.kind != "message":
                    self._merge(edit, self._linked(edit.tables, row, coming))
        self._tally.skipped.update(filter(None, verdicts.values()))
        self._tally.notice(*edit.notices)

    def pairs(self, pairs: Sequence[Pair]) -> None:
        redactor, new = self._redactor(), []
        with self._users.store.writing(self._user) as tables:
            known = {(query_digest(pair.query), pair.id, pair.origin) for pair in tables.pairs()}
            for pair in (replace(pair, id=self._stored_id(pair.id)) for pair in pairs):
                if (query_digest(pair.query), pair.id, pair.origin) in known:
                    self._tally.skipped[KNOWN] += 1
                elif not tables.record(pair.id) or any(text in redactor for text in (pair.query, *pair.history)):
                    self._tally.skipped[GONE] += 1
                else:
                    new.append(pair)
                    self._tally.added["pair"] += 1
            tables.add_pairs(new)

    def values(self, values: Sequence[Value]) -> None:
        now = self._users.now()
        with self._users.store.writing(self._user) as tables:
            for key, value, expires in values:
                if expires and expires <= now:
                    self._tally.skipped["expired"] += 1
                elif tables.value(key, now) is not None:
                    self._tally.skipped[KNOWN] += 1
                else:
                    tables.delete_value(key, now)
                    tables.set_value(key, json.dumps(value), expires)
                    self._tally.added["value"] += 1

    def tombstones(self, tombstones: Sequence[Tombstone]) -> None:
        with self._users.store.writing(self._user) as tables:
            if new := [(digest, self._stored_id(id)) for digest, id in tombstones if not tables.tombstone(digest)]:
                tables.add_tombstones(new)
                tables.touch()
            self._tally.notice(
                *(
                    f"{id} was erased before the export, but this store still has it. Erase it here with `forget`."
                    for digest, id in tombstones
                    if digest == id_digest(id) and tables.record(id)
                )
            )

    def _attributes(self, fact: Record) -> Attributes:
        """Infer attributes that an export lacks. An instruction is known by its tag and by a source message."""
        if INSTRUCTION in fact.tags and fact.sources:
            return Attributes(INSTRUCTION)
        return self._extractor.attributes(fact)

    def _stored_id(self, id: str) -> str:
        return self._aliases.get(id, id)

    def _redactor(self) -> Redactor:
        return Redactor(self._erased, self._surviving if self._erased else ())

    def _digest(self, record: Record) -> str | None:
        return None if record.kind == "summary" or record.role == CONDENSED else stored_digest(self._user, record)

    def _reason_to_skip(self, tables: Tables, record: Record, redactor: Redactor) -> str | None:
        """Why the record is not to be added, if it is not."""
        id = record.id if tables.record(record.id) else self._merging and self._match(tables, record)
        if not self._merging:
            return KNOWN if id else None
        self._matched.add(id or record.id)
        stored = tables.record(id) if id else None
        if id and stored:
            if id != record.id:
                self._aliases[record.id] = id
            if record.kind == "message" and stored.record.text != record.text:
                self._reworded.add(id)
            verdict = KNOWN
        elif id or self._draws_on_erased(record) or record.text in redactor:
            self._aliases[record.id] = id or record.id
            if record.kind != "summary":
                self._erased.append(record.text)
            self._reworded.add(id or record.id)
            return GONE
        else:
            verdict = None
        if record.kind == "fact" and record.role != CONDENSED:
            self._surviving.append(record.text)
        return verdict

    def _match(self, tables: Tables, record: Record) -> str | None:
        """The id under which the store has it, or had it."""
        if erased := tables.tombstone(id_digest(record.id)):
            return erased
        if (digest := self._digest(record)) is None:
            return None
        twin = next((id for id in tables.with_digest(digest) if id not in self._matched), None)
        said = tables.tombstone(text_digest(self._user, record)) if record.kind == "fact" else None
        return twin or tables.tombstone(timed_digest(self._user, record)) or said

    def _draws_on_erased(self, record: Record) -> bool:
        derived = record.kind == "summary" or record.role == CONDENSED
        return derived and any(self._stored_id(id) in self._reworded for id in record.sources)

    def _linked(self, tables: Tables, row: Stored, coming: set[str]) -> Stored:
        """Rewrites a row with the store's ids, and drops its links to what the store lacks."""

        def here(id: str) -> bool:
            return id in coming or tables.record(id) is not None

        sources = tuple(dict.fromkeys(filter(here, map(self._stored_id, row.record.sources))))
        spans = {}
        for id, span in ((self._stored_id(id), span) for id, span in (row.spans or {}).items()):
            if message := tables.record(id):  # where the text has shifted, an erasure must take all of it
                spans[id] = (0, len(message.record.text)) if id in self._reworded else span
        own, successor = self._stored_id(row.record.id), row.successor and self._stored_id(row.successor)
        # Two stores that replaced facts in opposite orders must not make a history without an end.
        later = successor
        while later and later != own:
            stored = tables.record(later)
            later = stored.successor if stored else None
        follows = successor if successor and here(successor) and later != own else None
        return Stored(replace(row.record, id=own, sources=sources), spans or None, follows, row.attributes)

    def _merge(self, edit: Edit, theirs: Stored) -> None:
        """Adds the export's further sources to the stored record, and retires it if the export has."""
        if (ours := edit.tables.record(theirs.record.id)) is None:
            return
        sources = tuple(dict.fromkeys(ours.record.sources + theirs.record.sources))
        # A fact that was added by hand keeps that, and the session in which it was added.
        origin = next((row for row in (ours, theirs) if row.attributes and row.attributes.by_hand), ours)
        until = ours.record.until or theirs.record.until
        merged = Stored(
            replace(ours.record, sources=sources, until=until, session=origin.record.session),
            {**(theirs.spans or {}), **(ours.spans or {})} or None,
            ours.successor if ours.record.until else theirs.successor,
            origin.attributes,
        )
        if merged != ours:
            edit.tables.update(merged)
            if merged.record.kind == "fact" and merged.record.until != ours.record.until:
                edit.removed.append(ours.record.id)
