"""Storing other systems' messages and facts in bulk, each of them once, however often it comes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from typing import NamedTuple

from jepa_memory.extraction import Extractor
from jepa_memory.records import Record
from jepa_memory.remember.facts import Given, keep_facts
from jepa_memory.remember.observe import keep_messages
from jepa_memory.store import Tables
from jepa_memory.store.digests import digest, id_digest, said, text_digest, timed_digest
from jepa_memory.text.redaction import ERASED
from jepa_memory.workspace.users import Users

KNOWN, GONE = "already stored", "erased earlier"

_NOTICES = 20


@dataclass
class Tally:
    added: Counter[str] = field(default_factory=Counter)  # by kind: fact, message, summary, pair, value
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    notices: list[str] = field(default_factory=list)

    def notice(self, *notices: str) -> None:
        self.notices = list(dict.fromkeys([*self.notices, *notices]))[:_NOTICES]


class Former(NamedTuple):
    """The fields with which a format 1 store hashed an item. Its tombstones match no others."""

    role: str | None
    speaker: str | None
    session: str | None
    fact: bool = False  # whether it may have taken the item for a fact


@dataclass(frozen=True)
class Entry:
    """A message or a fact from a file, once checked."""

    item: Record | Given
    occurrence: int  # counts its twins before it in the file
    id: str | None = None  # the one that it had here, if the file came from here
    scoped: bool = True  # whether metadata tells it from a twin; that of a mem0 memory can change between exports
    former: Former | None = None

    @property
    def record(self) -> Record:
        return self.item.draft if isinstance(self.item, Given) else self.item

    def digest(self, user: str) -> str:
        """Hash the entry as the file has it, so that it is known again even if the import gave it a time."""
        return _import_digest(user, self.record if self.scoped else replace(self.record, metadata={}), self.occurrence)

    def former_digests(self, user: str) -> Iterator[str]:
        """Yield its possible digests in a format 1 store, which read no metadata, and some messages as facts."""
        if not self.former:
            return
        record = replace(self.record, metadata={})
        forms = []
        if record.kind == "fact" or self.former.fact:
            forms.append(replace(record, kind="fact", role=None, speaker=None, session=None))
        readings = zip((record.role, record.speaker, record.session), self.former[:3], strict=True)
        fields = product(*map(set, readings))
        forms += [replace(record, role=role, speaker=speaker, session=session) for role, speaker, session in fields]
        for form, occurrence in product(forms, {0, self.occurrence}):
            yield _import_digest(user, form, occurrence)


def _import_digest(user: str, record: Record, occurrence: int) -> str:
    return digest(user, "import", *said(record), record.at, None if record.at else record.session, occurrence)


def store_entries(
    users: Users, extractor: Extractor, entries: Sequence[Entry], user: str, extract: bool, tally: Tally
) -> None:
    fresh: dict[str, Entry] = {}
    with users.store.reading(user) as tables:
        for entry in entries:
            key = entry.digest(user)
            reason = KNOWN if key in fresh else _reason_to_skip(tables, entry, key)
            if reason:
                tally.skipped[reason] += 1
            else:
                fresh[key] = entry
        erased = _erased_formerly(tables, fresh)
    tally.skipped += Counter({GONE: len(erased)})
    fresh = {key: entry for key, entry in fresh.items() if key not in erased}
    if erased:
        with users.store.writing(user) as tables:
            tables.add_tombstones(erased.items())
            tables.touch()
    for _, run in groupby(fresh.items(), lambda pair: type(pair[1].item)):
        keyed = [(entry.item, key) for key, entry in run]
        if facts := [replace(item, digest=key) for item, key in keyed if isinstance(item, Given)]:
            records, new = keep_facts(users, extractor, facts, user)
            tally.added += Counter(fact=new)
        else:
            messages = [item for item, _ in keyed if isinstance(item, Record)]
            digests = {message.id: key for message, (_, key) in zip(messages, keyed, strict=True)}
            twins = _stored_twins(users, [fresh[key] for _, key in keyed], user)
            seen = keep_messages(users, extractor if extract else None, twins + messages, user, digests=digests)
            records, new = seen.messages[len(twins) :], seen.added
            tally.added += Counter(message=new, fact=len(seen.facts))
            tally.notice(*seen.notices)
        gone = min(sum(record.text == ERASED for record in records), len(records) - new)
        tally.skipped += Counter({GONE: gone, KNOWN: len(records) - new - gone})


def _erased_formerly(tables: Tables, entries: dict[str, Entry]) -> dict[str, str]:
    """For each entry that was imported under another digest and then erased, the id that it had."""
    erased = {}
    for key, entry in entries.items():
        for id in filter(None, map(tables.tombstone, entry.former_digests(tables.owner))):
            stored = tables.record(id)
            if not stored or ERASED in stored.record.text:
                erased[key] = id
    return erased


def _stored_twins(users: Users, entries: Sequence[Entry], user: str) -> list[Record]:
    """The earlier messages of the file with the text and time of one of these.

    A batch's twins are matched in order with the store's, so without them a repeat would pass for the first.
    """
    firsts = {timed_digest(user, each.record): each for each in reversed(entries) if each.record.at}
    twins = []
    with users.store.reading(user) as tables:
        for key, entry in firsts.items():
            ids = tables.with_digest(key)[: entry.occurrence] if entry.occurrence else []
            twins += [replace(entry.record, id=id, session=id) for id in ids]  # outside the batch's conversations
    return twins


def _reason_to_skip(tables: Tables, entry: Entry, key: str) -> str | None:
    """Say why an entry is not stored, if it is not. This runs before any encoding, so a second import is quick."""
    id = tables.tombstone(key)
    if not id and entry.id:
        id = entry.id if tables.record(entry.id) else tables.tombstone(id_digest(entry.id))
    if not id and isinstance(entry.item, Given):
        id = tables.tombstone(text_digest(tables.owner, entry.item.draft))
    return id and (KNOWN if tables.record(id) else GONE)
