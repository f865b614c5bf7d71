"""Prints records."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import datetime

import typer

from jepa_memory.interfaces.hits import day
from jepa_memory.prompt.excerpt import excerpt
from jepa_memory.records import Hit, Record
from jepa_memory.remember.erase import Erasure
from jepa_memory.terminal import counted, one_line, say

BRIEF = 200  # characters of a memory in a list
_NARROWEST = 40  # columns that a text needs beside what leads it


def labelled(record: Record, width: int | None = BRIEF, query: str = "") -> str:
    """Format a record as `[food] I love Thai food`. A text over `width` is cut to what bears on the query."""
    label = record.category if record.kind == "fact" else record.speaker or record.role
    text = one_line(f"[{label or record.kind}] {excerpt(record.text, query, width) if width else record.text}")
    return text + (f" (until {record.until:%Y-%m-%d})" if record.until else "")


def say_wrapped(lead: str, text: str, *, colour: str | None = None, dim: bool = False) -> None:
    """Prints a text, wrapped and indented past its lead on a terminal, and as one line in a pipe."""
    line, columns = lead + text, shutil.get_terminal_size().columns
    if sys.stdout.isatty():
        indent = " " * (len(lead) if columns - len(lead) >= _NARROWEST else 4)
        line = textwrap.fill(line, max(columns, _NARROWEST), subsequent_indent=indent, break_on_hyphens=False)
    say(line, colour=colour, dim=dim)


def warn(notices: Iterable[str]) -> None:
    for notice in notices:
        say_wrapped("", notice, colour="yellow")


def print_rows(records: Iterable[Record], query: str = "") -> None:
    """Prints a line for each record. A pipe gets each text whole."""
    width = BRIEF if sys.stdout.isatty() else None
    for record in records:
        score = f"{record.score:5.2f}  " if isinstance(record, Hit) else ""
        say_wrapped(f"{score}{record.id}  {day(record):10}  ", labelled(record, width, query) + _metadata(record))


def _metadata(record: Record) -> str:
    return "  " + one_line(json.dumps(record.metadata, ensure_ascii=False)) if record.metadata else ""


def print_json(records: Iterable[Record]) -> None:
    rows = [{field.name: getattr(record, field.name) for field in fields(record)} for record in records]
    typer.echo(json.dumps(rows, indent=2, default=datetime.isoformat))


def print_erasure(erasure: Erasure) -> None:
    """Prints what an erasure would destroy, cut and make current again."""
    for record in erasure.records:
        if record.kind != "summary":
            say_wrapped("Erases: ", labelled(record))
    for passages in erasure.passages.values():
        for passage in passages:
            say_wrapped("Cuts:   ", one_line(passage, BRIEF))
    for fact in erasure.restored:
        say_wrapped("Makes current again: ", labelled(replace(fact, until=None)))
    if summaries := sum(record.kind == "summary" for record in erasure.records):
        say(f"Takes it out of {counted(summaries, 'summary', 'summaries')}.", dim=True)
