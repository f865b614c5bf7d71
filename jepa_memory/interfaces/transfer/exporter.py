"""Writing a user's memories out: whole as JSON, or as a table for people."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.files import replacing
from jepa_memory.interfaces.transfer import native
from jepa_memory.interfaces.transfer.restore import Item, contents
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.settings import DEFAULT_USER
from jepa_memory.store import Stored
from jepa_memory.tabular import as_cell

_Items = Iterable[tuple[str, Item]]

_COLUMNS = "id kind text category tags importance pinned at expires until session role speaker metadata"
_OUR_OPENING = re.compile(rb'(\[\s*)?\{"format": "jepa-memory"|\xef\xbb\xbfuser,id,kind,text,')


def export_file(
    memory: Memory,
    target: str | os.PathLike[str] | IO[bytes],
    *,
    user: str | None = DEFAULT_USER,
    format: str | None = None,
) -> Counter[str]:
    """Exports a user, or everyone for None, and counts what was written. A path's suffix is its format."""
    suffix = Path(target).suffix.lower()[1:] if isinstance(target, str | os.PathLike) else ""
    write = _WRITERS[checks.choice(format or suffix or "jsonl", "format" if format else "The file's suffix", _WRITERS)]
    users = memory.users()
    if user is not None and checks.name(user, "user") not in users:
        raise InputError(f"Nothing is stored for the user {user!r}. Name another with --user, or give --all-users.")
    counts = Counter[str]()

    def items() -> _Items:
        for name in users if user is None else [user]:
            for item in contents(workspace_of(memory).users, name):
                if isinstance(item, Stored) or write is not _csv:
                    counts[native.section(item)] += 1
                    yield name, item

    if isinstance(target, str | os.PathLike):
        path = Path(target).expanduser().resolve()
        if str(path).removesuffix("-wal") == workspace_of(memory).store.database.name:
            raise InputError(f"{path} is the store itself. Export to another file.")
        _require_replaceable(path)
        with replacing(path, mode=0o600) as file:
            file.writelines(text.encode() for text in write(items()))
    else:
        target.writelines(text.encode() for text in write(items()))
    return counts


def _require_replaceable(path: Path) -> None:
    """Refuses to overwrite anything but an earlier export, in case `export` was typed for `import`."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Give a file's name, or none to print the export.")
        with suppress(FileNotFoundError), path.open("rb") as file:
            opening = file.read(100)
            if opening and not _OUR_OPENING.match(opening):
                raise InputError(f"{path} exists, and is not an earlier export. Choose another name, or delete it.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _dumps(fields: dict[str, Any]) -> str:
    """Dump JSON in ASCII, so that no text can steer a terminal, or be changed by a shell that guesses the encoding."""
    return json.dumps(fields, default=datetime.isoformat)


def _jsonl(items: _Items) -> Iterator[str]:
    return (_dumps(fields) + "\n" for fields in native.to_objects(items))


def _json(items: _Items) -> Iterator[str]:
    for position, fields in enumerate(native.to_objects(items)):
        yield (",\n" if position else "[\n") + _dumps(fields)
    yield "\n]\n"


def _csv(items: _Items) -> Iterator[str]:
    columns = _COLUMNS.split()
    yield "\ufeff" + ",".join(["user", *columns]) + "\r\n"  # without the mark, Excel misreads UTF-8
    for user, item in items:
        if isinstance(item, Stored):
            cells = [user, *(getattr(item.record, column) for column in columns)]
            line = io.StringIO()
            csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_cell, cells))
            yield line.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, dict):
        return as_cell(json.dumps(value, ensure_ascii=False)) if value else ""
    if isinstance(value, tuple):
        return as_cell(", ".join(value))
    return as_cell("" if value is None else str(value))


_WRITERS: dict[str, Callable[[_Items], Iterator[str]]] = {"jsonl": _jsonl, "json": _json, "csv": _csv}
