"""Records as lines on a terminal."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime

import typer

from jepa_memory.records import Hit, Record
from jepa_memory.terminal import one_line


def labelled(record: Record, width: int | None = None) -> str:
    """`[food] I love Thai food`, on one line."""
    label = record.category if record.kind == "fact" else record.speaker or record.role
    text = one_line(f"[{label or record.kind}] {record.text}", width)
    return text + (f" (until {record.until:%Y-%m-%d})" if record.until else "")


def row(record: Record, width: int | None = None) -> str:
    score = f"{record.score:5.2f}  " if isinstance(record, Hit) else ""
    return f"{score}{record.id}  {day(record):10}  {labelled(record, width)}"


def day(record: Record) -> str:
    return record.at.date().isoformat() if record.at else ""


def without_sources(hits: Sequence[Hit]) -> list[Hit]:
    """A fact stands for the message that stated it, so that a short list does not say one thing twice."""
    told = {source for hit in hits if hit.kind == "fact" for source in hit.sources}
    return [hit for hit in hits if hit.id not in told]


def print_json(records: Iterable[Record]) -> None:
    rows = [{field.name: getattr(record, field.name) for field in fields(record)} for record in records]
    typer.echo(json.dumps(rows, indent=2, default=datetime.isoformat))
