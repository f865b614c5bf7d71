"""A query with its conversation, encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array, Encoded, Encoder
from jepa_memory.retrieval.passages import query_ends

TURNS = 6  # earlier turns that are looked at


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    vector: Array  # [D]
    tokens: NDArray[np.floating]  # [T, D]
    words: tuple[str, ...]  # [T] the word that each token is a part of
    history: tuple[str, ...]  # the user's earlier turns, oldest first
    earlier: Array  # [H, D] their vectors
    now: datetime | None
    encodable: bool = True  # whether the encoder can read the text's script
    ends: tuple["Query", ...] = ()  # the opening and the close of a text that overflows the encoder's window

    @staticmethod
    def texts(encoder: Encoder, text: str, history: Sequence[str]) -> list[str]:
        """List what has to be encoded: the text, the recent turns, and the text's ends."""
        return [text, *history[-TURNS:], *query_ends(encoder, text)]

    @classmethod
    def encode(
        cls,
        encoder: Encoder,
        text: str,
        history: Sequence[str] = (),
        now: datetime | None = None,
        encoded: Sequence[Encoded] | None = None,
    ) -> "Query":
        """Encode a query. `encoded` are its `texts`, if they were encoded already."""
        texts = cls.texts(encoder, text, history)
        encoded = encoded or encoder.query_tokens(texts)
        recent = tuple(history[-TURNS:])
        first_end = 1 + len(recent)
        earlier = np.array([each.vector for each in encoded[:first_end]])[1:]

        def alone(text: str, own: Encoded) -> "Query":
            return cls(text, own.vector, own.tokens, own.words(text), (), earlier[:0], now, encoder.spec.reads(text))

        ends = tuple(map(alone, texts[first_end:], encoded[first_end:]))
        return replace(alone(text, encoded[0]), history=recent, earlier=earlier, ends=ends)

    @property
    def parts(self) -> list["Query"]:
        """The query, then each of its ends as a query in the same conversation."""
        return [self, *(replace(end, history=self.history, earlier=self.earlier) for end in self.ends)]
