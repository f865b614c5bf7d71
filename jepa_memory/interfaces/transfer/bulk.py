"""Storing other systems' messages and facts in bulk, each of them once, however often it comes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from jepa_memory.extraction import Extractor
from jepa_memory.records import Record
from jepa_memory.remember.facts import Given, keep_facts
from jepa_memory.remember.observe import keep_messages
from jepa_memory.store import Tables
from jepa_memory.store.digests import digest, id_digest, said, text_digest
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


@dataclass(frozen=True)
class Entry:
    """A message or a fact from a file, once checked."""

    item: Record | Given
    occurrence: int  # counts its twins before it in the file
    id: str | None = None  # the one that it had here, if the file came from here
    scoped: bool = True  # whether metadata tells it from a twin; that of a mem0 memory can change between exports

    def digest(self, user: str) -> str:
        """Depends on the file alone, so it holds where the file has no times and the stored record has the import's."""
        record = self.item.draft if isinstance(self.item, Given) else self.item
        parts = said(record if self.scoped else replace(record, metadata={}))
        return digest(user, "import", *parts, record.at, None if record.at else record.session, self.occurrence)


def store_entries(
    users: Users, extractor: Extractor, entries: Sequence[Entry], user: str, extract: bool, tally: Tally
) -> None:
    fresh: dict[str, Record | Given] = {}
    with users.store.reading(user) as tables:
        for entry in entries:
            key = entry.digest(user)
            if reason := KNOWN if key in fresh else _reason_to_skip(tables, entry, key):
                tally.skipped[reason] += 1
            else:
                fresh[key] = entry.item
    for _, run in groupby(fresh.items(), lambda pair: type(pair[1])):
        keyed = [(item, key) for key, item in run]
        if facts := [replace(item, digest=key) for item, key in keyed if isinstance(item, Given)]:
            records, new = keep_facts(users, extractor, facts, user)
            tally.added += Counter(fact=new)
        else:
            messages = [item for item, _ in keyed if isinstance(item, Record)]
            digests = {message.id: key for message, (_, key) in zip(messages, keyed, strict=True)}
            seen = keep_messages(users, extractor if extract else None, messages, user, digests=digests)
            records, new = seen.messages, seen.added
            tally.added += Counter(message=new, fact=len(seen.facts))
            tally.notice(*seen.notices)
        gone = min(sum(record.text == ERASED for record in records), len(records) - new)
        tally.skipped += Counter({GONE: gone, KNOWN: len(records) - new - gone})


def _reason_to_skip(tables: Tables, entry: Entry, key: str) -> str | None:
    """Asked before anything is encoded, so a second import is quick."""
    id = tables.tombstone(key)
    if not id and entry.id:
        id = entry.id if tables.record(entry.id) else tables.tombstone(id_digest(entry.id))
    if not id and isinstance(entry.item, Given):
        id = tables.tombstone(text_digest(tables.owner, entry.item.draft))
    return id and (KNOWN if tables.record(id) else GONE)
