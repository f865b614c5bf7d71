"""How often a second fact is merged into a first, or supersedes it, on model-written and model-labelled pairs.

    python benchmarks/repeats.py [--split validation]

The rules were tuned on the validation pairs, so the test pairs are the ones to report.
"""

import json
from collections import Counter

import typer

from jepa_memory.encoders import EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.extraction import relate
from jepa_memory.files import bundled
from jepa_memory.records import Record


def outcomes(split: str) -> list[tuple[dict[str, str], str]]:
    lines = (bundled("data") / "repeats" / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()
    encoder, results = cached(load_encoder(EncoderSpec())), []
    for pair in map(json.loads, lines):
        first, second = encoder.documents([pair["first"], pair["second"]])
        relation = relate(pair["second"], [(Record(id="first", text=pair["first"]), float(first @ second))])
        results.append((pair, "merged" if relation.repeats else "superseded" if relation.supersedes else "both kept"))
    return results


def main(split: str = "test") -> None:
    results = outcomes(split)
    for label in ("repeat", "distinct", "change"):
        counts = Counter(outcome for pair, outcome in results if pair["relation"] == label)
        shares = (
            f"{name} {counts[name]:3} ({counts[name] / counts.total():5.1%})"
            for name in ("merged", "superseded", "both kept")
        )
        print(f"{label:8} {counts.total():4} pairs: ", "  ".join(shares))


if __name__ == "__main__":
    typer.run(main)
