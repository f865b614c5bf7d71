"""The encoded query, and the NumPy predictor that maps it to the embedding of the memory that is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from jepa_memory.encoders import Array, Encoder, unit
from jepa_memory.retrieval.passages import query_ends

Weights = Mapping[str, Array]

TURNS = 6  # earlier turns that are looked at
DECAY = 0.7  # of a turn's weight, for each step back
GATE = 0.5  # the earlier turns' weight beside the query's 1, until it is learned
PREDICTOR_PARTS = (  # the names of the weights; each part is there whole or not at all
    {"context.recency", "context.gate.weight", "context.gate.bias"},
    {"linear.weight", "linear.bias"},
    {"hidden.weight", "hidden.bias", "out.weight", "out.bias"},
)


@dataclass(frozen=True, eq=False)
class Query:
    """A query with its conversation, encoded once."""

    text: str
    vector: Array  # [D]
    history: tuple[str, ...]  # the user's earlier turns, oldest first
    earlier: Array  # [H, D] their vectors
    now: datetime | None
    encodable: bool = True  # to the encoder
    ends: tuple["Query", ...] = ()  # the opening and the close of a text that overflows the encoder's window

    @staticmethod
    def texts(encoder: Encoder, text: str, history: Sequence[str]) -> list[str]:
        """List what has to be embedded: the text, the recent turns, and the text's ends."""
        return [text, *history[-TURNS:], *query_ends(encoder, text)]

    @classmethod
    def encode(
        cls,
        encoder: Encoder,
        text: str,
        history: Sequence[str] = (),
        now: datetime | None = None,
        vectors: Array | None = None,
    ) -> "Query":
        """Encode a query. `vectors` are those of its `texts`, if they were embedded already."""
        texts = cls.texts(encoder, text, history)
        vectors = encoder.queries(texts) if vectors is None else vectors
        recent = tuple(history[-TURNS:])
        first_end = 1 + len(recent)
        ends = tuple(
            cls(end, vector, (), vectors[:0], now, encoder.spec.reads(end))
            for end, vector in zip(texts[first_end:], vectors[first_end:], strict=True)
        )
        return cls(text, vectors[0], recent, vectors[1:first_end], now, encoder.spec.reads(text), ends)

    @property
    def parts(self) -> list["Query"]:
        """The query, then each of its ends as a query in the same conversation."""
        return [self, *(replace(end, history=self.history, earlier=self.earlier) for end in self.ends)]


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
