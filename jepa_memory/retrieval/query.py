"""A query with its conversation, encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jepa_memory.encoders import Array, Encoder

TURNS = 6  # earlier turns that are looked at


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    vector: Array  # [D]
    history: tuple[str, ...]  # the user's earlier turns, oldest first
    earlier: Array  # [H, D] their vectors
    now: datetime | None
    encodable: bool = True  # to the encoder

    @classmethod
    def encode(cls, encoder: Encoder, text: str, history: Sequence[str] = (), now: datetime | None = None) -> "Query":
        recent = tuple(history[-TURNS:])
        vectors = encoder.queries([text, *recent])
        return cls(text, vectors[0], recent, vectors[1:], now, encoder.spec.reads(text))
