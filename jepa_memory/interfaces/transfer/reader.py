"""One reading of a file: which format it has, what it holds, and what is left out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import time
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from jepa_memory.errors import InputError
from jepa_memory.interfaces.transfer import native
from jepa_memory.interfaces.transfer.bulk import Entry, Former, Tally
from jepa_memory.interfaces.transfer.chats import READERS, Turn, openai_session
from jepa_memory.interfaces.transfer.restore import Item
from jepa_memory.interfaces.transfer.rows import (
    COLUMNS,
    Found,
    claude_memories,
    dates,
    is_mem0,
    metadata_of,
    read_row,
    user_of,
)
from jepa_memory.interfaces.transfer.sources import read_objects
from jepa_memory.records import Record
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
        self._twins = _Twins()

    def __iter__(self) -> Iterator[tuple[str | None, Entry | Item]]:
        rows = read_objects(self._path, self._reject, self.tally.notice)
        first = next(rows, None)
        if first is None:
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
        """Whether the file's dates put the day first. It reads ahead, as the last row may be what settles that."""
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
            user = _named_user(row) if name == "OpenAI" else None
            messages = list(self._messages(where, read(row)))
            self._twins.begin_conversation(user, messages)
            session = openai_session(row, str) if name == "OpenAI" else None  # format 1 read no role such as "human"
            for message in messages:
                former = Former(message.role, message.speaker, session) if session else None
                yield from self._counted(Found(message, user, former=former))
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

    def _messages(self, where: str, turns: Iterable[Turn]) -> Iterator[Record]:
        for turn in turns:
            try:
                result = turn if isinstance(turn, str) else turn()
            except InputError as error:
                self._reject(where, str(error))
                continue
            if isinstance(result, str):
                self.tally.skipped[result] += 1
            else:
                yield result

    def _counted(self, found: Found | str) -> Iterator[tuple[str | None, Entry]]:
        if isinstance(found, str):
            self.tally.skipped[found] += 1
            return
        record = found.item.draft if isinstance(found.item, Given) else found.item
        scoped = self.format != "mem0" or record.kind == "message"
        occurrence = self._twins.occurrence(found.user, record)
        item = replace(found.item, again=occurrence > 0) if isinstance(found.item, Given) else found.item
        yield found.user, Entry(item, occurrence, found.id, scoped, found.former)


def _named_user(request: dict[str, Any]) -> str | None:
    """Find the user that a request names. Its metadata is read only for this: it often holds a per-request id."""
    return user_of(request) or user_of(metadata_of(request.get("metadata"), lenient=True))


class _Twins:
    """Numbers the items of a file that say the same, so that what is said again is not taken for stored."""

    def __init__(self) -> None:
        self._undated = Counter[str]()
        self._dated = Counter[str]()  # of one moment: twins have one time, so earlier ones need not be remembered
        self._moment: object = None
        self._lines: set[str] = set()  # a digest of each conversation without times
        self._latest: dict[str, Counter[str]] = {}  # the turns of each session's last line
        self._previous: dict[str | None, str] = {}  # the session of each user's last line
        self._resent = Counter[str]()

    def begin_conversation(self, user: str | None, messages: list[Record]) -> None:
        """Notes the turns that a log only resends: those of the session's last line, or of a line that this extends."""
        self._dated.clear()
        turns = [_twin(user, message) for message in messages if _is_untimed(message)]
        if not turns:
            return
        session = digest(user, messages[0].session)
        *openings, whole = accumulate(turns, digest)
        extended = max((length for length, opening in enumerate(openings, 1) if opening in self._lines), default=0)
        latest = self._latest.get(session, Counter())
        said_again = latest == Counter(turns) and self._previous[user] != session  # a retry would come at once
        self._resent = Counter(turns[:extended]) | (Counter() if said_again else latest)
        self._previous[user] = session
        self._lines.add(whole)
        self._latest[session] = Counter(turns)

    def occurrence(self, user: str | None, record: Record) -> int:
        """How many twins come before it. A turn that is resent has the number of its last twin."""
        twin = _twin(user, record)
        if _is_untimed(record):
            if self._resent[twin]:
                self._resent[twin] -= 1
            else:
                self._undated[twin] += 1
            return self._undated[twin] - 1
        if record.kind == "fact":  # its text and time identify it
            return 0
        if record.at != self._moment:
            self._dated, self._moment = Counter(), record.at
        self._dated[twin] += 1
        return self._dated[twin] - 1


def _is_untimed(record: Record) -> bool:
    """Whether a record lacks a time of day. With a bare date, a repeat cannot be told from a copy."""
    return record.at is None or record.at.time() == time()


def _twin(user: str | None, record: Record) -> str:
    return digest(user, record.at or record.session, *said(record))
