"""Storing other systems' messages and facts in bulk, each of them once, however often it comes."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import groupby

from jepa_memory.encoders import Array
from jepa_memory.messages import text_digest
from jepa_memory.records import Record
from jepa_memory.remember.facts import Given, keep_facts
from jepa_memory.remember.observe import keep_messages
from jepa_memory.settings import cache_bytes
from jepa_memory.store import Stored, Tables
from jepa_memory.store.rows import digest
from jepa_memory.text.redaction import ERASED, id_digest
from jepa_memory.workspace.cache import Cache
from jepa_memory.workspace.state import View
from jepa_memory.workspace.workspace import Workspace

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

    def mark(self, user: str) -> str:
        """Depends on the file alone, so it holds where the file has no times and the stored record has the import's."""
        record = self.item.draft if isinstance(self.item, Given) else self.item
        said = (record.kind, record.role, record.speaker, record.text)
        return digest(user, "import", *said, record.at, None if record.at else record.session, self.occurrence)


class _FactsView(View):
    """Enough to settle a fact among the others. A whole view would hold every message of the import."""

    def __init__(self, epoch: str = "") -> None:
        super().__init__(epoch)
        self._sources: dict[str, Record] = {}  # the messages that state facts, without their text

    def _written(self, tables: Tables) -> Iterator[tuple[list[Stored], list[Array]]]:
        for rows, vectors in super()._written(tables):
            facts = [position for position, row in enumerate(rows) if row.record.kind == "fact"]
            for id in (id for position in facts for id in rows[position].spans or () if id not in self._sources):
                if source := tables.record(id):
                    self._sources[id] = Record(id=id, text="", kind="message", at=source.record.at)
            yield [rows[position] for position in facts], [vectors[position] for position in facts]

    def __getitem__(self, id: str) -> Record:
        return self._sources.get(id) or super().__getitem__(id)


class _FactsCache(Cache):
    def __init__(self, whole: Cache) -> None:
        super().__init__(cache_bytes())
        self._whole = whole

    def lock(self, user: str) -> AbstractContextManager[object]:
        return self._whole.lock(user)

    def take(self, user: str) -> View:
        return super().take(user) or _FactsView()


def for_import(workspace: Workspace) -> Workspace:
    """The same store and parts, with a cache that keeps no messages."""
    lean = copy.copy(workspace)
    lean.cache = _FactsCache(workspace.cache)
    return lean


def store_entries(workspace: Workspace, entries: Sequence[Entry], user: str, extract: bool, tally: Tally) -> None:
    fresh: dict[str, Record | Given] = {}
    with workspace.store.reading(user) as tables:
        for entry in entries:
            mark = entry.mark(user)
            if reason := KNOWN if mark in fresh else _reason_to_skip(tables, entry, mark):
                tally.skipped[reason] += 1
            else:
                fresh[mark] = entry.item
    for _, run in groupby(fresh.items(), lambda pair: type(pair[1])):
        marked = [(item, mark) for mark, item in run]
        if facts := [replace(item, mark=mark) for item, mark in marked if isinstance(item, Given)]:
            records, changes = keep_facts(workspace, facts, user)
            new = len(changes.new)
            tally.added += Counter(fact=new)
        else:
            messages = [item for item, _ in marked if isinstance(item, Record)]
            marks = {message.id: mark for message, (_, mark) in zip(messages, marked, strict=True)}
            seen = keep_messages(workspace, messages, user, extract, marks)
            records, new = seen.messages, seen.added
            tally.added += Counter(message=new, fact=len(seen.facts))
            tally.notice(*seen.notices)
        gone = min(sum(record.text == ERASED for record in records), len(records) - new)
        tally.skipped += Counter({GONE: gone, KNOWN: len(records) - new - gone})


def _reason_to_skip(tables: Tables, entry: Entry, mark: str) -> str | None:
    """Asked before anything is encoded, so a second import is quick."""
    id = tables.buried(mark)
    if not id and entry.id:
        id = entry.id if tables.record(entry.id) else tables.buried(id_digest(entry.id))
    if not id and isinstance(entry.item, Given):
        id = tables.buried(text_digest(tables.owner, entry.item.draft))
    return id and (KNOWN if tables.record(id) else GONE)
