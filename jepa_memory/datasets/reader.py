"""The reader's and the judge's training data, in the formats of data/reader/labels.md."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jepa_memory.datasets.registry import downloads
from jepa_memory.errors import InputError
from jepa_memory.extraction import question_in
from jepa_memory.extraction.network import BORROWED, KINDS, LEADS
from jepa_memory.files import bundled
from jepa_memory.records import Span

_MARKED = re.compile(r"\[\[([a-z]+)((?: other| food| travel| lasting| \?)*)(?: \+([^:\]]+))?: (.+?)\]\]", re.DOTALL)
_VALUE = re.compile("<<(.+?)>>")


@dataclass(frozen=True)
class Label:
    span: Span
    kind: str
    flags: tuple[str, ...]
    lead: str
    stem: Span | None  # where a borrowed lead stands
    values: tuple[Span, ...]


@dataclass(frozen=True)
class Turn:
    source: str
    question: str
    text: str
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class Fact:
    """A stored fact, with the statements that were written against it."""

    text: str
    statements: list[tuple[str, str]] = field(default_factory=list)  # each with its mark first


Person = list[Fact]


def read_turns(folder: Path) -> list[Turn]:
    turns = []
    for path, number, line in _lines(folder):
        question, _, marked = line.replace("\\n", "\n").rpartition(" ||| ")
        turn = parse_turn(path.stem, question, marked)
        if unknown := {label.kind for label in turn.labels} - set(KINDS):
            raise InputError(
                f"{path}, line {number}: there is no kind {unknown.pop()}. Choose from {', '.join(KINDS)}."
            )
        turns.append(turn)
    return turns


def parse_turn(source: str, question: str, marked: str) -> Turn:
    text, labels, end = "", [], 0
    for found in _MARKED.finditer(marked):
        kind, flags, lead, said = found.groups("")
        text += marked[end : found.start()]
        start, end, values = len(text), found.end(), []
        for place, part in enumerate(_VALUE.split(said)):
            if place % 2:
                values.append((len(text), len(text) + len(part)))
            text += part
        stem = None
        if lead not in LEADS:
            copies = [copy.span() for copy in re.finditer(re.escape(lead), text[:start], re.IGNORECASE)]
            lead, stem = (BORROWED, copies[-1]) if copies else ("", None)
        labels.append(Label((start, len(text)), kind, tuple(flags.split()), lead, stem, tuple(values)))
    return Turn(source, question, text + marked[end:], tuple(labels))


def read_people(folder: Path) -> list[Person]:
    people: list[Person] = []
    for path, number, line in _lines(folder):
        mark, _, text = line.partition(" ")
        if mark == "##":
            people.append([])
        elif mark == "#" and people:
            people[-1].append(Fact(text))
        elif mark in ("=", ">", ".", "!") and people and people[-1]:
            people[-1][-1].statements.append((mark, text))
        else:
            raise InputError(f"{path}, line {number} is out of place. Write ##, then a # fact, then its statements.")
    return [person for person in people if person]


def _lines(folder: Path) -> Iterator[tuple[Path, int, str]]:
    for path in sorted(folder.glob("*.txt")):
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
            if line.strip():
                yield path, number, line


def laps_turns() -> list[Turn]:
    """People's own words from LAPS. Only the labels are shipped, as offsets into its turns."""
    workers = {name.partition("_")[0]: json.loads(path.read_bytes()) for name, path in downloads("laps")}
    turns = []
    for row in map(json.loads, (bundled("data") / "reader" / "laps.jsonl").read_bytes().splitlines()):
        worker, session, place = row["turn"]
        dialogue = workers[row["topic"]][worker]["sessions"][session]["dialogue"]
        labels = tuple(Label(*label) for label in row["labels"])
        turns.append(Turn("laps", question_in(dialogue[place - 1]["message"]), dialogue[place]["message"], labels))
    return turns
