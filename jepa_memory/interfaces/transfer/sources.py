"""Reads the objects in a file, a zip or a folder, one at a time."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import ijson

from jepa_memory.errors import InputError, first_line
from jepa_memory.files import open_table
from jepa_memory.interfaces.transfer.archives import LINES, TABLES, File, find_files
from jepa_memory.interfaces.transfer.rows import COLUMNS, is_mem0
from jepa_memory.tabular import Reject, Row, as_row, csv_rows, from_cell, json_rows

_LISTS = ("conversations", "results", "memories")  # the keys under which an object holds the list of items
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_PEEK = 2**20  # characters, or JSON tokens, by which a file's layout is judged
_MEM0_LIMIT = 20  # memories that get_all returns unless it is asked for more


def read_objects(path: Path, reject: Reject, notice: Callable[[str], None]) -> Iterator[Row]:
    try:
        with ExitStack() as stack:
            for file in find_files(path, stack, notice):
                with _open(file) as text:
                    if text.encoding == "cp1252":
                        notice(f"{file.name} is not UTF-8, so it was read as Windows-1252.")
                    memories = 0
                    for where, row in _objects(file, text, reject):
                        memories += is_mem0(row)
                        yield where, row
                    if memories:
                        _check_mem0_count(file.name, text, memories, notice)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{path} is not a whole zip ({first_line(error)}). Download it again, or unzip it.") from error
    except UnicodeError as error:
        raise InputError(f"{path} holds JSON that is not valid Unicode. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or first_line(error)}. Check the path.") from error


def _open(file: File) -> io.TextIOWrapper:
    """Opens a table whole, and JSON, which can be far larger, as a stream."""
    if file.suffix.lower() not in (*LINES, ".json"):
        return open_table(file)
    with file.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))  # as json.loads reads bytes
    return file.open("r", encoding=encoding)


def _objects(file: File, text: IO[str], reject: Reject) -> Iterator[Row]:
    name, suffix = file.name, file.suffix.lower()
    head = text.read(_PEEK).lstrip()
    text.seek(0)
    if not head:
        raise InputError(f"{name} is empty. Export it again.")
    if suffix in TABLES or (head[0] not in "[{" and suffix not in (*LINES, ".json")):
        for where, row in csv_rows(name, text, ["text"], COLUMNS, reject):
            yield where, {column: from_cell(cell) for column, cell in row.items()}
        return
    prefix: str | None = None  # ijson's path to the items
    if head[0] == "[":
        prefix = "item"
    elif suffix not in LINES:
        prefix = _list_inside(text)
    line = head.partition("\n")[0].strip()
    if prefix is None and line != "{" and (suffix in LINES or line.endswith("}")):
        yield from json_rows(name, (_ESCAPE.sub(_without_lone_surrogate, each) for each in text), reject)
    else:
        yield from _items(name, text, prefix or "", reject)


def _check_mem0_count(name: str, text: IO[str], found: int, notice: Callable[[str], None]) -> None:
    """Says so if the file holds only one page of what mem0 has."""
    total = None
    text.seek(0)
    with suppress(ijson.JSONError):
        total = next(ijson.items(_Utf8(text), "count"), None)
    if isinstance(total, int) and found < total:
        notice(f"{name} is one page: {found:,} of mem0's {total:,} memories. Fetch and import the other pages too.")
    elif total is None and found == _MEM0_LIMIT:
        notice(f"{name} holds {found} memories, which is where mem0's get_all stops. Export with a larger top_k.")


def _list_inside(text: IO[str]) -> str | None:
    try:
        with suppress(ijson.JSONError):  # reading it will say what is wrong
            for prefix, event, _ in islice(ijson.parse(_Utf8(text)), _PEEK):
                if event == "start_array" and prefix in _LISTS:
                    return f"{prefix}.item"
                if event == "end_map" and not prefix:
                    break
        return None
    finally:
        text.seek(0)


def _items(name: str, text: IO[str], prefix: str, reject: Reject) -> Iterator[Row]:
    number = 0
    try:
        for number, item in enumerate(ijson.items(_Utf8(text), prefix, multiple_values=True), 1):
            if isinstance(item, str):
                yield f"{name}, item {number}", {"text": item}
            elif isinstance(item, dict):
                if "mapping" not in item and "chat_messages" not in item:
                    # Numbers come as Decimal, since asking ijson for floats makes it refuse long integers.
                    item = json.loads(json.dumps(item, default=float))
                yield as_row(f"{name}, item {number}", item)
            else:
                reject(f"{name}, item {number}", "not a JSON object. Correct or remove it.")
    except (InputError, UnicodeError):
        raise
    except (ijson.JSONError, RecursionError, ValueError) as error:
        where = f" after item {number}" if number else ""
        raise InputError(
            f"{name} is cut short or is not valid JSON{where} ({first_line(error)}). Export it again, or correct it."
        ) from error


class _Utf8:
    """Feeds ijson bytes, and replaces half an emoji, which apps leave when they cut a text and would stop it."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        chunks = [self._text.read(size)]
        while "\\" in chunks[-1][-6:]:  # never stop inside an escape
            chunks.append(self._text.read(256))
        return _ESCAPE.sub(_without_lone_surrogate, "".join(chunks)).encode()


def _without_lone_surrogate(escape: Any) -> str:
    return "\ufffd" if escape[1] else escape[0]
