"""A fact or a message on one row: of a CSV file, of JSON Lines, or of a mem0 export."""

import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.messages import read_message
from jepa_memory.records import CONDENSED, Record
from jepa_memory.remember.facts import Given
from jepa_memory.tabular import read_time, tidy

_NAMES = {
    "text": ("memory", "fact", "text", "content", "message"),
    "user": ("user", "user_id"),
    "at": ("at", "created_at", "timestamp", "datetime", "date", "time"),
    "session": ("session", "session_id", "conversation_id", "run_id"),
    "speaker": ("speaker", "sender", "author", "name"),
    "tags": ("tags", "tag", "categories"),
    "expires": ("expires", "expiration_date"),
} | {name: (name,) for name in ("id", "kind", "role", "category", "importance", "pinned", "until")}
COLUMNS = {name: column for column, names in _NAMES.items() for name in names}

TOOLS, SETUP, EMPTY = "tool calls and output", "system prompts and hidden messages", "without text"
DERIVED = "summaries and retired or condensed facts, which only our JSON export restores"

_ROLES = {"human": "user", "ai": "assistant", "bot": "assistant", "model": "assistant"}
_UNSPOKEN = {"tool": TOOLS, "function": TOOLS, "system": SETUP, "developer": SETUP}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Found:
    item: Record | Given
    user: str | None = None
    id: str | None = None


def read_row(row: dict[str, Any]) -> Found | str:
    """What the row holds, or why it is left out."""
    cells = {
        column: next((row[name] for name in names if row.get(name) not in (None, "", [])), None)
        for column, names in _NAMES.items()
    }
    if cells["text"] is None:
        return EMPTY
    if isinstance(row.get("date"), str) and isinstance(row.get("time"), str) and cells["at"] == row["date"]:
        cells["at"] = f"{row['date']} {row['time']}"
    user, session, role = (name_of(cells[column], column) for column in ("user", "session", "role"))
    speaker = name_of(cells["speaker"], "speaker")
    if not role and speaker and speaker.lower() in ("user", "assistant", *_ROLES, *_UNSPOKEN):
        role, speaker = speaker, None
    spoken = row.keys() & {"role", "speaker", "sender", "author", "message"} and not row.keys() & {"memory", "fact"}
    kind = (name_of(cells["kind"], "kind") or ("message" if spoken else "fact")).lower()
    if kind == "summary" or cells["until"] or role == CONDENSED:
        return DERIVED
    item: Record | Given | str
    if kind == "message":
        item = message(role or "user", cells["text"], time_of(cells["at"]), session, speaker)
    else:
        item = _fact(cells, session, speaker if "speaker" in row else None)
    id = cells["id"] if isinstance(cells["id"], str) and re.fullmatch("[0-9a-f]{12}", cells["id"]) else None
    return item if isinstance(item, str) else Found(item, user, id)


def message(role: Any, content: Any, at: datetime | None, session: str | None, speaker: Any = None) -> Record | str:
    """Only what the user and the assistant said to each other is worth recalling."""
    role = str(role).strip().lower()
    if role in _UNSPOKEN:
        return _UNSPOKEN[role]
    content = tidy(content) if isinstance(content, str) else content
    given = {"role": _ROLES.get(role, role), "content": content, "name": name_of(speaker, "speaker"), "at": at}
    record = read_message(given, "the message", session)
    return record if record.text else EMPTY


def name_of(value: Any, what: str) -> str | None:
    if value is None or value == "":
        return None
    return checks.name(tidy(str(value)).strip() if isinstance(value, str | int) else value, what)


def time_of(value: Any) -> datetime | None:
    try:
        return read_time(str(value)) if value else None
    except ValueError as error:
        raise InputError(f"{error}.") from error


def _fact(cells: dict[str, Any], session: str | None, speaker: str | None) -> Given | str:
    text = tidy(checks.text(cells["text"], "text")).strip()
    if not text or re.fullmatch(r"(?i)(grand |sub)?totals?:?", text):
        return "rows of totals" if text else EMPTY
    tags, pinned = cells["tags"], cells["pinned"]
    fact = Given.of(
        text,
        time_of(cells["at"]),
        session=session,
        category=name_of(cells["category"], "category"),
        tags=[tag.strip() for tag in re.split("[,;]", tags) if tag.strip()] if isinstance(tags, str) else tags,
        importance=_number(cells["importance"]),
        pinned=_FLAGS.get(str(pinned).strip().lower(), pinned),
        expires=time_of(cells["expires"]),
    )
    return replace(fact, draft=replace(fact.draft, speaker=speaker))


def _number(value: Any) -> Any:
    """Importance is at most 1, so a comma in it can only be a decimal one. What is no number is left for the check."""
    try:
        return float(unicodedata.normalize("NFKC", value).replace(",", ".")) if isinstance(value, str) else value
    except ValueError:
        return value
