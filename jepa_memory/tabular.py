"""Rows of a CSV or JSON Lines file, as spreadsheets and people save them."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from dateutil import parser, tz

from jepa_memory.errors import InputError
from jepa_memory.files import open_table
from jepa_memory.records import in_utc, zoned

Row = tuple[str, dict[str, Any]]  # where it is, for errors, and its fields under lower-case names
Reject = Callable[[str, str], None]  # takes where a row is, and what is wrong with it

# How files spell a role, and the column that says whose a row is.
ROLES = {role: role for role in ("user", "assistant", "system", "tool")}
ROLES |= {"human": "user", "developer": "system", "function": "tool"}
ROLES |= dict.fromkeys(("ai", "bot", "gpt", "model"), "assistant")
USER_COLUMNS = ("user", "user_id", "userid", "user_name", "username", "users", "safety_identifier")

_LINES_ABOVE_HEADER = 20
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_LONGEST_FIELD = 2**24
_FENCE = re.compile(r"\s*```\w*\s*")  # around a table that was copied from a chat
_NUMERIC_DATE = re.compile(r"(?<![\d/-])(\d\d?)([/-])(\d\d?)\2\d\d")
# A spreadsheet that expects another separator also starts a cell after each of these.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""(?=(?:['"]|[^\S\t\r\n])*+[=+\-@＝＋－＠])"""


def read_rows(path: Path, required: Collection[str]) -> Iterator[Row]:
    """Reads a file's rows, and raises at the first bad one. A CSV header is recognised by the `required` columns."""
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV, and give that.")
    text = tidy(open_table(path).read())
    if not text.strip():
        raise InputError(f"{path} is empty. Give a file with at least one row.")
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):  # a title may start so too, and bad JSON is named by line below
            items = json.loads(text)
            if all(isinstance(item, dict) for item in items):
                return (as_row(f"{path}, item {number}", item) for number, item in enumerate(items, 1))
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{"):
        return json_rows(str(path), text.split("\n"), _refuse)
    rows = csv_rows(str(path), (line + "\n" for line in text.split("\n")), required, {}, _refuse)
    return ((where, {column: cell for column, cell in row.items() if cell}) for where, row in rows)


def _refuse(where: str, problem: str) -> None:
    raise InputError(f"{where}: {problem}")


def tidy(text: str) -> str:
    """Removes the differences that nobody sees: accents stored apart from their letters, and no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def column_name(name: str) -> str:
    return "_".join(name.lower().split())


def as_row(where: str, fields: dict[str, Any]) -> Row:
    return where, {column_name(key): value for key, value in fields.items()}


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """Finds two names that differ only as one name does when it is typed twice."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            return first, name
    return None


def json_rows(name: str, lines: Iterable[str], reject: Reject) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip() and not _FENCE.fullmatch(line):
            where = f"{name}, line {number}"
            try:
                row = json.loads(line.removeprefix("\ufeff"))  # files that were joined keep their marks
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it is nested too deeply, or has too long a number")
                reject(where, f"not valid JSON ({cause}). Write one whole object on each line.")
                continue
            if isinstance(row, dict):
                yield as_row(where, row)
            else:
                reject(where, "not a JSON object. Write one whole object on each line.")


def csv_rows(
    name: str, lines: Iterable[str], required: Collection[str], known: Mapping[str, str], reject: Reject
) -> Iterator[Row]:
    """Reads the rows under the header, each with every column. `known` maps a column's other names to its own."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    lines = iter(lines)
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    start, delimiter, header = _header(name, top, required, known)
    lines, number = chain(top[start + 1 :], lines), start + 2
    quoting_is_optional = delimiter == "\t" or len(header) == 1
    for line in lines:
        where = f"{name}, line {number}"
        reader = csv.reader(chain([line], lines), delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            if not quoting_is_optional or reader.line_num > 1 or line.count('"') % 2:
                # Where the next row starts is anybody's guess, so the rest is not read.
                raise InputError(f"{where}: {error}. Check that every quotation mark is closed.") from error
            cells = line.split(delimiter)  # the marks belong to the text: "Dune" is my favourite book
        number += reader.line_num
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            reject(where, f"more cells than the header has. Quote any text that holds {delimiter!r}.")
        elif any(cells) and not _FENCE.fullmatch("".join(cells)) and list(map(column_name, cells)) != header:
            yield where, dict(zip_longest(header, cells[: len(header)], fillvalue=""))


def _header(
    name: str, lines: list[str], required: Collection[str], known: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    tries = [
        (number, delimiter, list(map(column_name, cells)))
        for number, line in enumerate(lines)
        for delimiter in ",;\t|"
        for cells in csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
    ]

    def meant(header: list[str]) -> set[str]:
        return {known.get(column, column) for column in header}

    def likeness(header: list[str]) -> tuple[int, int]:
        return len(meant(header) & {*required}), len(meant(header) & {*known.values()})

    start, delimiter, header = max(tries, key=lambda each: likeness(each[2]), default=(0, ",", []))
    if missing := [column for column in required if column not in meant(header)]:
        raise InputError(f"{name} has no column {missing[0]!r}. Its header needs: {', '.join(required)}.")
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise InputError(f"{name} has the column {twice[0]!r} twice. Rename or remove one.")
    return start, delimiter, header


def as_cell(text: str) -> str:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", text)


def from_cell(cell: str) -> str:
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell)


def is_day_first(dates: Iterable[str]) -> bool | None:
    """Finds the order of day and month that a column's dates show. None if they show neither, or both."""
    orders = set()
    for date in dates:
        if found := _NUMERIC_DATE.search(unicodedata.normalize("NFKC", date)):
            first, second = int(found[1]), int(found[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                orders.add(first > second)
    return orders.pop() if len(orders) == 1 else None


def read_time(text: str, day_first: bool | None = None) -> datetime:
    """Reads ISO 8601, Unix time, or any spelling that names one day. Raises ValueError with the remedy."""
    text = unicodedata.normalize("NFKC", text).strip()
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]*)?|[0-9]{13}(\.[0-9]*)?", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    try:
        return _as_written(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        pass
    found = _NUMERIC_DATE.search(text)
    if found and day_first is None and 12 >= int(found[1]) != int(found[3]) <= 12:
        raise ValueError(f"{text[:40]!r} may be day first or month first; write it as YYYY-MM-DD")
    dotted = re.search(r"(?<![\d.])\d\d?\. ?\d\d?\. ?\d\d", text) is not None
    year_first = re.match(r"\D*\d{4}", text) is not None
    dayfirst = not year_first and (dotted or bool(found and day_first))
    # dateutil reads GMT+2 as POSIX does, two hours west.
    plain = re.sub(r"(GMT|UTC)(?=[+-]\d)|\(.{1,40}\)$", "", re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", text[:200]))
    try:
        # Two defaults give one answer only if the text names year, month and day.
        defaults = (datetime(n, n, n) for n in (1, 3))  # noqa: DTZ001
        first, second = (parser.parse(plain, default=each, dayfirst=dayfirst, tzinfos=_zone) for each in defaults)
        if first == second:
            return _as_written(first)
    except LookupError:
        raise ValueError(f"{text[:40]!r} names a time zone; write its offset, such as -05:00") from None
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(f"{text[:40]!r} is not a date; write it as YYYY-MM-DD")


def _as_written(moment: datetime) -> datetime:
    """Keeps the time's own offset. Raises OverflowError if it is off the calendar in UTC."""
    in_utc(moment)
    return zoned(moment)


def _zone(name: str | None, offset: int | None) -> Any:
    """Refuses a bare abbreviation such as CST. It means several zones, and dateutil would guess one."""
    if name and offset is None:
        raise LookupError(name)
    return tz.tzoffset(name, offset or 0)
