"""Rows of a CSV or JSON Lines file, as spreadsheets and people save them."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from dateutil import parser

from jepa_memory.errors import InputError
from jepa_memory.files import read_text
from jepa_memory.records import in_utc

Row = tuple[str, dict[str, Any]]  # where it is, for errors, and its fields under lower-case names

_LINES_ABOVE_HEADER = 10
_LONGEST_FIELD = 2**24
_NUMERIC_DATE = re.compile(r"(\d\d?)([/-])(\d\d?)\2\d\d")


def read_rows(path: Path, required: Collection[str]) -> Iterator[Row]:
    """`required` are the columns by which a CSV file's header is recognised."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty. Give a file with at least one row.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{"):
        return _json_rows(path, text)
    return _csv_rows(path, text, required)


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            where = f"{path}, line {number}"
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it is nested too deeply")
                raise InputError(f"{where}: not valid JSON ({cause}). Write one whole object on each line.") from error
            if not isinstance(row, dict):
                raise InputError(f"{where}: not a JSON object. Write one whole object on each line.")
            yield where, {name.strip().lower(): value for name, value in row.items()}


def _csv_rows(path: Path, text: str, required: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, header = _header(path, lines, required)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        where = f"{path}, line {start + 2 + reader.line_num}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{where}: {error}. Check that every quotation mark is closed.") from error
        if any(cells[len(header) :]):
            raise InputError(f"{where}: more cells than the header has. Quote any text that holds {delimiter!r}.")
        if any(cells):
            yield where, {name: cell for name, cell in zip(header, cells, strict=False) if cell}


def _header(path: Path, lines: list[str], required: Collection[str]) -> tuple[int, str, list[str]]:
    tries = [
        (number, delimiter, [cell.strip().lower() for cell in cells])
        for number, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for delimiter in ",;\t|"
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    start, delimiter, header = max(tries, key=lambda each: len(set(required) & set(each[2])), default=(0, ",", []))
    if missing := [name for name in required if name not in header]:
        raise InputError(f"{path} has no column {missing[0]!r}. Its header needs: {', '.join(required)}.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has the column {twice[0]!r} twice. Rename or remove one.")
    return start, delimiter, header


def read_time(text: str) -> datetime:
    """ISO 8601, or any spelling that names one day beyond doubt. Raises ValueError with the remedy."""
    text = text.strip()
    try:
        return in_utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        pass
    if (found := _NUMERIC_DATE.match(text)) and max(int(found[1]), int(found[3])) <= 12 and found[1] != found[3]:
        raise ValueError(f"{text!r} may be day first or month first; write it as YYYY-MM-DD")
    dotted = re.match(r"\d\d?\.\d\d?\.", text) is not None
    try:
        # Two defaults give one answer only if the text names year, month and day.
        first, second = (parser.parse(text, default=datetime(n, n, n), dayfirst=dotted) for n in (1, 3))  # noqa: DTZ001
        if first == second:
            return in_utc(first)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{text[:40]!r} is not a date; write it as YYYY-MM-DD")
