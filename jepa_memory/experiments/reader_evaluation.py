"""The evaluate job for the reader and the judge. Each figure comes through `Memory`, or its extractor."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from jepa_memory.datasets.registry import downloads
from jepa_memory.encoders import Encoder, EncoderSpec
from jepa_memory.experiments.lives import Life, live, load_lives
from jepa_memory.experiments.printing import progress, show_notices, show_table
from jepa_memory.experiments.reader_training import ReaderJob
from jepa_memory.experiments.reports import write_json
from jepa_memory.extraction import ExtractionSettings, Extractor, question_in
from jepa_memory.files import bundled
from jepa_memory.memory import Memory
from jepa_memory.records import Record
from jepa_memory.terminal import say

_UNRELATED = 30  # requests that are observed before the prompts are asked for
_MATCH = 0.7  # the cosine at which an extracted fact and a labelled one count as the same
_MSC_VALIDATION = 150  # dialogues of session 1
_OWN_REQUESTS = bundled("data") / "lives" / "requests.jsonl"
_RESAMPLES = 1000


class Settings(ReaderJob):
    checkpoint: str
    report: Path | None
    folds: None
    baseline: None
    seeds: int
    fact_keys: bool


class Row(NamedTuple):
    measure: str
    value: float
    low: float
    high: float
    items: int


def run(job: Settings) -> None:
    settings = ExtractionSettings(reader=None if job.checkpoint == "default" else job.checkpoint)
    encoder = job.load_encoder(EncoderSpec())
    extractor = Extractor(encoder, settings)
    lives = load_lives(job.split)
    name, requests = _requests(job.split)
    msc_session = 2 if job.split == "test" else 1
    msc = Path(os.environ.get("JEPA_MEMORY_DATA", "")) / "msc" / f"session_{msc_session}_valid.jsonl"
    with progress("Evaluating", quiet=job.sweep) as report:
        marks = []
        for place, life in enumerate(lives):
            report("lives", place / len(lives) / 2)
            marks.append(live(life, settings, requests[:_UNRELATED]))
        rows = [_mean(f"Lives: {key}", [[s for s, _ in each[key]] for each in marks]) for key in marks[0]]
        report("requests and pairs", 0.5)
        rows.append(_mean(f"{name}: give any fact", [[bool(_facts(extractor, text))] for text in requests]))
        rows += _repeats(job.split, settings)
        if msc.is_file():
            rows += _msc(msc, None if job.split == "test" else _MSC_VALIDATION, extractor, encoder)
        timings = _timings(lives[0], settings)
    cells = [(row.measure, _figure(row.value), f"{_figure(row.low)} to {_figure(row.high)}", row.items) for row in rows]
    show_table(f"The reader and the judge, with no LLM: {job.split} sets", ("", "", "95% interval", "items"), cells)
    say("\nobserve, median: " + "; ".join(f"{name} {ms:,.0f} ms" for name, ms in timings.items()))
    if not msc.is_file():
        show_notices([f"MSC is left out: there is no {msc}. docs/extraction.md says how to get it."])
    path = job.report or job.out / "report.json"
    write_json({"rows": [row._asdict() for row in rows], "observe_ms": timings, "lives": marks}, path)
    say(f"\nReport: {path}")


def _requests(split: str) -> tuple[str, list[str]]:
    """Load a named set of requests, of which few state a fact. Koala is kept for testing."""
    name, path = ("Koala", next(downloads("koala"))[1]) if split == "test" else ("Requests", _OWN_REQUESTS)
    return name, [json.loads(line)["prompt"] for line in path.read_bytes().splitlines()]


def _figure(value: float) -> str:
    return f"{value:.3f}" if value <= 1 else f"{value:.0f}"


def _resampled(groups: Any) -> Any:
    """[R, C]: the column sums of each resampling of the groups."""
    draws = np.random.default_rng(0).integers(len(groups), size=(_RESAMPLES, len(groups)))
    return np.array([groups[draw].sum(axis=0) for draw in draws])


def _mean(measure: str, groups: Sequence[Sequence[float]]) -> Row:
    totals = np.array([[sum(group), len(group)] for group in groups])
    sums, counts = _resampled(totals).T
    low, high = np.quantile(sums / np.maximum(counts, 1), [0.025, 0.975])
    total, items = totals.sum(axis=0)
    return Row(measure, float(total / max(items, 1)), float(low), float(high), int(items))


def _facts(extractor: Extractor, text: str, before: str = "") -> list[str]:
    message = Record(id="", text=text, kind="message", role="user")
    return [fact.text for fact in extractor.extract(message, question_in(before)).candidates]


def _repeats(split: str, settings: ExtractionSettings) -> list[Row]:
    """Measure how fact pairs are merged, superseded or kept, by adding each pair for a user of its own."""
    lines = (bundled("data") / "repeats" / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()
    outcomes: dict[str, list[str]] = {"repeat": [], "change": [], "distinct": []}
    with Memory(":memory:", llm=None, checkpoint=None, extraction=settings) as memory:
        for user, pair in enumerate(map(json.loads, lines)):
            first, second = memory.add_many([pair["first"], pair["second"]], user=str(user))
            if first.id == second.id:
                outcome = "repeat"
            elif first.until:
                outcome = "change"
            else:
                outcome = "distinct"
            outcomes[pair["relation"]].append(outcome)
    return [
        _mean("Pairs: repeats merged", [[each == "repeat"] for each in outcomes["repeat"]]),
        _mean("Pairs: changes superseded", [[each == "change"] for each in outcomes["change"]]),
        _mean("Pairs: distinct facts lost", [[each != "distinct"] for each in outcomes["distinct"]]),
    ]


def _msc(path: Path, dialogues: int | None, extractor: Extractor, encoder: Encoder) -> Iterator[Row]:
    """Per speaker and dialogue, the extracted facts against those that crowd workers wrote down."""
    counts = []
    for line in path.read_text(encoding="utf-8").splitlines()[:dialogues]:
        turns = json.loads(line)["dialog"]
        exchanges = list(zip(turns, ["", *(turn["text"] for turn in turns)], strict=False))
        for name in dict.fromkeys(turn["id"] for turn in turns):
            own = [(turn, before) for turn, before in exchanges if turn["id"] == name]
            facts = [fact for turn, before in own for fact in _facts(extractor, turn["text"], before)]
            written = (re.split(r"(?<=[.!?])\s+", turn.get("persona_text") or "") for turn, _ in own)
            labels = [label for parts in written for label in parts if label.strip()]
            matches = encoder.documents(facts) @ encoder.documents(labels).T >= _MATCH  # [facts, labels]
            counts.append([matches.any(axis=1).sum(), len(facts), matches.any(axis=0).sum(), len(labels)])
    totals = np.array(counts)
    right, found, recalled, labelled = np.vstack([totals.sum(axis=0), _resampled(totals)]).T
    precision, recall = right / np.maximum(found, 1), recalled / labelled
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    for name, values, items in (("precision", precision, found), ("recall", recall, labelled), ("F1", f1, labelled)):
        low, high = np.quantile(values[1:], [0.025, 0.975])
        yield Row(f"MSC: {name}", float(values[0]), float(low), float(high), int(items[0]))


def _timings(life: Life, settings: ExtractionSettings) -> dict[str, float]:
    """Milliseconds for one life's messages, and for longer ones made of them."""
    said = [each["content"] for session in life["sessions"] for each in session["messages"] if each["role"] == "user"]
    talk = " ".join(said) * 50
    timings = {}
    for name, texts in {"a message": said, "2 KB": [talk[:2000]] * 3, "20 KB": [talk[:20_000]] * 3}.items():
        with Memory(":memory:", llm=None, extraction=settings) as memory:
            seconds = []
            for text in texts:
                start = perf_counter()
                memory.observe({"role": "user", "content": text}, session="timed")
                seconds.append(perf_counter() - start)
        timings[name] = 1000 * median(seconds)
    return timings
