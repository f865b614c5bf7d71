"""The predictor, served by NumPy: from a query and its conversation to the memory that is needed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from jepa_memory.encoders import Array, unit
from jepa_memory.retrieval.query import TURNS

Weights = Mapping[str, Array]

DECAY = 0.7  # of a turn's weight, for each step back
GATE = 0.5  # the earlier turns' weight beside the query's 1, until it is learned


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def dense(weights: Weights, layer: str, x: Array) -> Array:
    return x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]


def decayed_mean(earlier: Array) -> Array:
    """[H, D], oldest first, to one unit vector, or to zeros when there are no earlier turns."""
    return unit(DECAY ** np.arange(len(earlier), dtype=np.float32)[::-1] @ earlier)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A residual network whose parts are all optional. With none it is the identity."""

    weights: Weights = field(default_factory=dict)

    @classmethod
    def untrained(cls, width: int) -> "Predictor":
        """The query plus a decayed mean of the earlier turns: the baseline that a trained context has to beat."""
        return cls(
            {
                "context.recency": np.log(DECAY) * np.arange(TURNS, dtype=np.float32)[::-1].astype(np.float32),
                "context.gate.weight": np.zeros((1, width + 1), np.float32),
                "context.gate.bias": np.zeros(1, np.float32),
            }
        )

    def __call__(self, query: Array, earlier: Array) -> Array:
        """[D] and [H, D] to a [D] unit vector."""
        weights, x = self.weights, query
        if "context.recency" in weights and len(earlier):
            context = unit(np.exp(weights["context.recency"][-len(earlier) :]) @ earlier)
            gate = dense(weights, "context.gate", np.append(query, query @ context))
            x = unit(query + np.float32(GATE) * np.exp(gate) * context)
        moved = x
        if "linear.weight" in weights:
            moved = moved + dense(weights, "linear", x)
        if "hidden.weight" in weights:
            moved = moved + dense(weights, "out", gelu(dense(weights, "hidden", x * len(x) ** 0.5)))
        return unit(moved).astype(np.float32)
