"""Rule extraction against the facts that crowd workers wrote down for Multi-Session Chat.

    JEPA_MEMORY_DATA=folder python benchmarks/extraction.py [--session 1] [--dialogues 40]

The rules were tuned on session 1, so session 2 is the one to report.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import typer

from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.extraction import ExtractionSettings, Extractor
from jepa_memory.records import Record

MATCH = 0.7  # the cosine at which an extracted fact and a labelled one count as the same

Speaker = tuple[list[str], list[str]]  # one side of one dialogue: its turns and its labelled facts


def speakers(path: Path, dialogues: int | None) -> Iterator[Speaker]:
    for line in path.read_text(encoding="utf-8").splitlines()[:dialogues]:
        turns = json.loads(line)["dialog"]
        for name in dict.fromkeys(turn["id"] for turn in turns):
            own = [turn for turn in turns if turn["id"] == name]
            labels = [part for turn in own for part in re.split(r"(?<=[.!?])\s+", turn.get("persona_text") or "")]
            yield [turn["text"] for turn in own], [label for label in labels if label.strip()]


def first_person_clauses(text: str) -> list[str]:
    clauses = re.split(r"[.!?,;]|\b(?:and|but)\b", text)
    return [clause.strip() for clause in clauses if re.search(r"\b(?:i|my)\b", clause, re.IGNORECASE)]


def counts(extract: Callable[[str], list[str]], speaker: Speaker, encoder: Encoder) -> list[int]:
    """Facts that match, facts, labels that are matched, labels."""
    turns, labels = speaker
    facts = [fact for turn in turns for fact in extract(turn)]
    matches = encoder.documents(facts) @ encoder.documents(labels).T >= MATCH  # [facts, labels]
    return [matches.any(axis=1).sum(), len(facts), matches.any(axis=0).sum(), len(labels)]


def scores(rows: np.ndarray) -> tuple[float, float, float]:
    right, found, recalled, labelled = rows.sum(axis=0)
    precision, recall = right / found, recalled / labelled
    return precision, recall, 2 * precision * recall / (precision + recall)


def main(session: int = 2, dialogues: int | None = None) -> None:
    path = Path(os.environ.get("JEPA_MEMORY_DATA", "")) / "msc" / f"session_{session}_valid.jsonl"
    if not path.is_file():
        raise SystemExit(f"There is no {path}. docs/extraction.md says how to get it; then set JEPA_MEMORY_DATA.")
    encoder = cached(load_encoder(EncoderSpec()))
    extractor = Extractor(encoder, ExtractionSettings())

    def rules(text: str) -> list[str]:
        return [fact.text for fact in extractor.extract(Record(id="turn", text=text, kind="message")).candidates]

    sides = list(speakers(path, dialogues))
    print(f"MSC session {session}: {len(sides)} speakers, {sum(len(labels) for _, labels in sides)} labelled facts")
    for name, extract in (("rules", rules), ("every first-person clause", first_person_clauses)):
        rows = np.array([counts(extract, side, encoder) for side in sides])
        draws = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
        low, high = np.quantile([scores(rows[draw])[2] for draw in draws], [0.025, 0.975])
        precision, recall, f1 = scores(rows)
        print(f"{name:26} precision {precision:.3f}  recall {recall:.3f}  F1 {f1:.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    typer.run(main)
