"""One reading of a file: which format it has, what it holds, and what is left out."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from jepa_memory.errors import InputError
from jepa_memory.interfaces.transfer import native
from jepa_memory.interfaces.transfer.bulk import Entry, Tally
from jepa_memory.interfaces.transfer.chats import READERS
from jepa_memory.interfaces.transfer.restore import Item
from jepa_memory.interfaces.transfer.rows import COLUMNS, Found, claude_memories, dates, is_mem0, read_row
from jepa_memory.interfaces.transfer.sources import read_objects
from jepa_memory.remember.facts import Given
from jepa_memory.store.digests import digest, said
from jepa_memory.tabular import is_day_first

UNREADABLE = "unreadable"

_PROBLEMS = 20  # that are told one by one


class Reader:
    """Yields each item with the user that the file names for it, if any."""

    def __init__(self, path: Path) -> None:
        self.format: str | None = None
        self.tally = Tally()
        self.problems: list[str] = []
        self._path = path
        self._twins = Counter[str]()
        self._moment: object = None

    def __iter__(self) -> Iterator[tuple[str | None, Entry | Item]]:
        rows = read_objects(self._path, self._reject, self.tally.notice)
        if (first := next(rows, None)) is None:
            return
        if first[1].get("format") == native.FORMAT:
            self.format = native.FORMAT
            yield from native.from_objects(first, rows)
            return
        for where, row in chain([first], rows):
            try:
                yield from self._entries(where, row)
            except InputError as error:
                self._reject(where, str(error))

    @cached_property
    def _day_first(self) -> bool | None:
        """Reads ahead, as the date that settles the order may be in the last row."""
        return is_day_first(dates(read_objects(self._path, lambda *_: None, lambda _: None)))

    def _reject(self, where: str, problem: str) -> None:
        if self.format == native.FORMAT:
            raise InputError(f"{where}: {problem}")
        self.tally.skipped[UNREADABLE] += 1
        if len(self.problems) < _PROBLEMS:
            self.problems.append(f"{where}: {problem}")

    def _entries(self, where: str, row: dict[str, Any]) -> Iterator[tuple[str | None, Entry]]:
        if key := next((key for key in READERS if isinstance(row.get(key), dict | list)), None):
            name, read = READERS[key]
            self.format = self.format or name
            self._twins.clear()
            for turn in read(row):
                try:
                    result = turn if isinstance(turn, str) else turn()
                except InputError as error:
                    self._reject(where, str(error))
                else:
                    yield from self._counted(result if isinstance(result, str) else Found(result))
        elif row.keys() & {"conversations_memory", "project_memories"}:
            self.format = self.format or "Claude"
            for memory in claude_memories(row):
                yield from self._counted(read_row(memory, None))
        elif row.get("type") in ("record", "tombstone") and row.keys() >= {"user", "id"}:
            raise InputError("this is from a jepa-memory export whose first line is missing. Export it again.")
        elif row.keys() & COLUMNS.keys() or self.format:
            self.format = self.format or ("mem0" if is_mem0(row) else "table")
            yield from self._counted(read_row(row, self._day_first))
        else:
            raise InputError('neither a conversation nor a row with a "text". See the formats in docs/import.md.')

    def _counted(self, found: Found | str) -> Iterator[tuple[str | None, Entry]]:
        if isinstance(found, str):
            self.tally.skipped[found] += 1
        elif isinstance(item := found.item, Given):
            yield found.user, Entry(item, 0, found.id, scoped=self.format != "mem0")
        else:
            if item.at and item.at != self._moment:  # twins have one time, so earlier ones need not be remembered
                self._twins, self._moment = Counter(), item.at
            twin = digest(found.user, item.at or item.session, *said(item))
            yield found.user, Entry(item, self._twins[twin], found.id)
            self._twins[twin] += 1
