"""A fact or a message on one row: of a CSV file, of JSON Lines, or of a mem0 export."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.interfaces.transfer.bulk import Former
from jepa_memory.messages import read_message, read_metadata
from jepa_memory.records import CONDENSED, Metadata, Record
from jepa_memory.remember.facts import Given
from jepa_memory.tabular import ROLES, USER_COLUMNS, Row, read_time, tidy
from jepa_memory.text.sentences import sentences

_NAMES = {
    "text": ("memory", "fact", "text", "content", "message"),
    "user": USER_COLUMNS,
    "at": ("at", "created_at", "timestamp", "datetime", "date", "time"),
    "session": ("session", "session_id", "conversation_id", "run_id"),
    "speaker": ("speaker", "sender", "author", "name"),
    "tags": ("tags", "tag", "categories"),
    "expires": ("expires", "expiration_date"),
} | {name: (name,) for name in ("id", "kind", "role", "category", "importance", "pinned", "until", "metadata")}
COLUMNS = {name: column for column, names in _NAMES.items() for name in names}

TOOLS, SETUP, EMPTY = "tool calls and output", "system prompts and hidden messages", "without text"
DERIVED = "summaries and retired or condensed facts, which only our JSON export restores"

_UNSPOKEN = {"tool": TOOLS, "system": SETUP}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TIMES = ("at", "expires")
# How tables spell an empty cell. The second set could be names, so it counts only where a time or a number belongs.
_BLANK = {"n/a", "#n/a", "n.a.", "null", "\\n", "-", "--", "–", "—"}
_BLANK_VALUE = _BLANK | {"na", "nan", "nat", "none", "nil", "unknown", "never", "tbd", "?"}
_HEADING = re.compile(r"#+ .*|\*+[^*]*\*+:?|[-*_]+")


@dataclass(frozen=True)
class Found:
    item: Record | Given
    user: str | None = None
    id: str | None = None
    former: Former | None = None


def read_row(row: dict[str, Any], day_first: bool | None) -> Found | str:
    """What the row holds, or why it is left out."""
    written = _cells(row)
    row = {name: None if _is_blank(name, cell) else cell for name, cell in row.items()}
    cells = _cells(row)
    if cells["text"] is None:
        return EMPTY
    if isinstance(row.get("date"), str) and isinstance(row.get("time"), str) and cells["at"] == row["date"]:
        cells["at"] = f"{row['date']} {row['time']}"
    if "memory" in row and row.get("updated_at"):  # mem0 rewrites a memory in place, and keeps its created_at
        cells["at"] = row["updated_at"]
    user, session, role, speaker = (name_of(cells[column], column) for column in ("user", "session", "role", "speaker"))
    if not role and speaker and speaker.lower() in ROLES:
        role, speaker = speaker, None
    has_message_column = row.keys() & {"role", "speaker", "sender", "author", "message"}
    spoken = has_message_column and not (row.get("memory") or row.get("fact"))
    kind = (name_of(cells["kind"], "kind") or ("message" if spoken else "fact")).lower()
    if kind == "summary" or cells["until"] or role == CONDENSED:
        return DERIVED
    item: Record | Given | str
    metadata = metadata_of(cells["metadata"], lenient=is_mem0(row))
    if kind == "message":
        item = message(role or "user", cells["text"], time_of(cells["at"], day_first), session, speaker)
        item = item if isinstance(item, str) else replace(item, metadata=metadata)
    else:
        item = _fact(cells, session, speaker, metadata, day_first)
    id = cells["id"] if isinstance(cells["id"], str) and re.fullmatch("[0-9a-f]{12}", cells["id"]) else None
    former = Former(
        role_of(written["role"] or "user"),
        name_of(written["speaker"], "speaker"),
        name_of(written["session"], "session"),
        fact=not written["role"] or "memory" in row or "fact" in row,
    )
    return item if isinstance(item, str) else Found(item, user, id, former)


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    return {
        column: next((row[name] for name in names if row.get(name) not in (None, "", [])), None)
        for column, names in _NAMES.items()
    }


def is_mem0(row: dict[str, Any]) -> bool:
    return {"memory", "id"} <= row.keys()


def dates(rows: Iterable[Row]) -> Iterator[str]:
    """Yields every cell of the columns that hold times."""
    for _, row in rows:
        yield from (str(cell) for name, cell in row.items() if COLUMNS.get(name) in _TIMES)


def claude_memories(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Turns the Markdown of Claude's memories.json into a row for each sentence."""
    projects = row.get("project_memories")
    notes = [row.get("conversations_memory"), *(projects.values() if isinstance(projects, dict) else [])]
    for line in "\n".join(note for note in notes if isinstance(note, str)).splitlines():
        if not _HEADING.fullmatch(line.strip()):
            plain = re.sub(r"^\s*[-*] +|\*\*", "", line)
            yield from ({"fact": sentence, "tags": ["claude"]} for sentence in sentences(plain))


def message(role: Any, content: Any, at: datetime | None, session: str | None, speaker: Any = None) -> Record | str:
    """Make a message's record, or say why it is left out: only the user's and the assistant's words are kept."""
    role = role_of(role)
    if role in _UNSPOKEN:
        return _UNSPOKEN[role]
    content = tidy(content) if isinstance(content, str) else content
    given = {"role": role, "content": content, "name": name_of(speaker, "speaker"), "at": at}
    record = read_message(given, "the message", session)
    return record if record.text else EMPTY


def role_of(value: Any) -> str:
    spelling = str(value).strip().lower()
    return ROLES.get(spelling, spelling)


def user_of(fields: Mapping[str, Any]) -> str | None:
    given = (fields[name] for name in USER_COLUMNS if fields.get(name) not in (None, ""))
    return name_of(next(given, None), "user")


def name_of(value: Any, what: str) -> str | None:
    if value is None or value == "":
        return None
    return checks.name(tidy(str(value)).strip() if isinstance(value, str | int) else value, what)


def time_of(value: Any, day_first: bool | None = None) -> datetime | None:
    try:
        return read_time(str(value), day_first) if value else None
    except ValueError as error:
        raise InputError(f"{error}.") from error


def _is_blank(name: str, cell: Any) -> bool:
    column = "at" if name == "updated_at" else COLUMNS.get(name)
    if column in ("text", "user") or not isinstance(cell, str | float):
        return False
    typed = column in (*_TIMES, "until", "importance", "pinned")
    return str(cell).strip().lower() in (_BLANK_VALUE if typed else _BLANK)


def metadata_of(cell: Any, *, lenient: bool) -> Metadata:
    """Read a metadata cell. With `lenient`, drop entries that cannot be kept, since other programs allow any JSON."""
    given = checks.json_object(cell, "metadata") if isinstance(cell, str) else cell
    if not (lenient and isinstance(given, dict)):
        return read_metadata(given)
    kept = Metadata()
    for key, value in given.items():
        with suppress(InputError):
            kept = checks.metadata(kept | read_metadata({key: value}))
    return kept


def _fact(
    cells: dict[str, Any], session: str | None, speaker: str | None, metadata: Metadata, day_first: bool | None
) -> Given | str:
    text = tidy(checks.text(cells["text"], "text")).strip()
    if not text:
        return EMPTY
    if re.fullmatch(r"(?i)(grand |sub)?totals?:?", text):
        return "rows of totals"
    tags, pinned = cells["tags"], cells["pinned"]
    fact = Given.of(
        text,
        time_of(cells["at"], day_first),
        session=session,
        category=name_of(cells["category"], "category"),
        tags=[tag.strip() for tag in re.split("[,;]", tags) if tag.strip()] if isinstance(tags, str) else tags,
        importance=_number(cells["importance"]),
        pinned=_FLAGS.get(str(pinned).strip().lower(), pinned),
        expires=time_of(cells["expires"], day_first),
    )
    return replace(fact, draft=replace(fact.draft, speaker=speaker, metadata=metadata))


def _number(value: Any) -> Any:
    """Parse an importance, with a comma as a decimal point. What is no number is returned for the later check."""
    try:
        return float(unicodedata.normalize("NFKC", value).replace(",", ".")) if isinstance(value, str) else value
    except ValueError:
        return value
