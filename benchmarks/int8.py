"""What encoding in int8 would cost: recall on every set with the shipped checkpoint, and the stability of vectors.

    python benchmarks/int8.py [SET ...]

Each text is encoded alone, as a query is. Both encoders' vectors go through the data sets' disk cache.
"""

import sys
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Annotated

import numpy as np
import typer

from jepa_memory import JepaMemoryError
from jepa_memory.datasets.registry import BUNDLED, bundled_users
from jepa_memory.encoders import Array, Encoder, EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.encoders.onnx import OnnxEncoder
from jepa_memory.encoders.tokens import Encoded
from jepa_memory.experiments.datasets import held_out, load_users
from jepa_memory.experiments.reports import gain
from jepa_memory.experiments.settings import DataSettings
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.corpus import prepare
from jepa_memory.training.metrics import System, run

# The k of each set's headline figure: in a store of twenty facts, recall@10 is mostly chance.
SETS = {"personas": 3, "assistant": 3, "chats": 10, "locomo": 10, "prefeval": 10, "ikat": 3}


class Int8(OnnxEncoder):
    weights = "onnx/model_quantized.onnx"


class Singly(Int8):
    def encode(self, texts: Sequence[str]) -> Array:
        return np.concatenate([Int8.encode(self, [text]) for text in texts]) if texts else Int8.encode(self, texts)

    def encode_tokens(self, texts: Sequence[str]) -> Iterator[tuple[int, Encoded]]:
        return ((row, each) for row, text in enumerate(texts) for _, each in Int8.encode_tokens(self, [text]))


def stability(exact: Encoder, quantised: Encoder) -> None:
    texts = [memory.text for user in bundled_users("personas")[:25] for memory in user.memories]
    for name, encoder in (("float32", exact), ("int8", quantised)):
        together, alone = encoder.encode(texts), np.concatenate([encoder.encode([text]) for text in texts])
        cosines = (together * alone).sum(axis=1)
        print(
            f"{name}: a text alone and in a batch, cosine {cosines.mean():.4f} on average, {cosines.min():.4f} at least"
        )


def recall(name: str, checkpoint: Checkpoint, encoders: Sequence[Encoder]) -> None:
    users = load_users(DataSettings.model_validate({"name": name}))
    chosen, _ = held_out(users, "test" if name in BUNDLED else "unseen", checkpoint)
    cases = [[case for case in prepare(chosen, each, among=users) if case.label.relevant] for each in encoders]
    metric, cells = f"recall@{SETS[name]}", []
    for system in (System(None, "raw"), System(checkpoint, "full")):
        exact, quantised = (run(system, each, SETS[name]) for each in cases)
        change = {key: 100 * value for key, value in gain(quantised, exact, metric).items()}
        cells += [f"{fmean(each.metrics[metric] for each in exact):.3f}"]
        cells += [f"{change['mean']:+.2f} ({change['low']:+.1f} to {change['high']:+.1f})"]
    print(f"| {name} | {len(cases[0]):,} | {metric} | {' | '.join(cells)} |", flush=True)


def main(sets: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(SETS)}. Default: all.")] = None) -> None:
    if unknown := [name for name in sets or () if name not in SETS]:
        sys.exit(f"Error: There is no set {unknown[0]!r}. Choose from {', '.join(SETS)}.")
    exact, spec = load_encoder(EncoderSpec()), EncoderSpec("Xenova/all-MiniLM-L6-v2:int8")
    try:
        checkpoint = Checkpoint.load("default")
        stability(exact, Int8(spec))
        print("\n| Set | Queries | Metric | `raw` | Change, points | `full` | Change, points |\n" + "|---" * 7 + "|")
        for name in sets or SETS:
            recall(name, checkpoint, [cached(exact), cached(Singly(spec))])
    except JepaMemoryError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    typer.run(main)
