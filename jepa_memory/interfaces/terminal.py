"""Records as lines on a terminal. Stored text stays text: it can hold no escape codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime

import typer

from jepa_memory.records import Hit, Record

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return _CONTROL.sub("\ufffd", text.replace("\r", "")).encode(encoding, "replace").decode(encoding)


def say(text: str = "", *, colour: str | None = None, dim: bool = False, end: str = "\n") -> None:
    """Colour is dropped when the output is not a terminal."""
    text = printable(text)
    typer.echo((typer.style(text, fg=colour, dim=dim or None) if colour or dim else text) + end, nl=False)


def labelled(record: Record, width: int | None = None) -> str:
    """`[food] I love Thai food`, on one line."""
    label = record.category if record.kind == "fact" else record.speaker or record.role
    text = " ".join(f"[{label or record.kind}] {record.text}".split())
    if width and len(text) > width:
        text = text[: width - 1] + "…"
    return text + (f" (until {record.until:%Y-%m-%d})" if record.until else "")


def row(record: Record, width: int | None = None) -> str:
    score = f"{record.score:5.2f}  " if isinstance(record, Hit) else ""
    return f"{score}{record.id}  {day(record):10}  {labelled(record, width)}"


def day(record: Record) -> str:
    return record.at.date().isoformat() if record.at else ""


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def without_sources(hits: Sequence[Hit]) -> list[Hit]:
    """A fact stands for the message that stated it, so that a short list does not say one thing twice."""
    told = {source for hit in hits if hit.kind == "fact" for source in hit.sources}
    return [hit for hit in hits if hit.id not in told]


def print_json(records: Iterable[Record]) -> None:
    rows = [{field.name: getattr(record, field.name) for field in fields(record)} for record in records]
    typer.echo(json.dumps(rows, indent=2, default=datetime.isoformat))
