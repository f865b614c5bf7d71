"""A text's token embeddings, and the one-bit codes in which a memory's are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

_FIRST_UNSPACED = "\u0e00"  # from here on, scripts may put no space between words


@dataclass(frozen=True, eq=False)
class Encoded:
    """A text's vector, and the encoder's last state at each token of a word."""

    vector: Array  # [D], of length one
    tokens: NDArray[np.floating]  # [T, D], scaled as the vector was. T is at least 1
    spans: NDArray[np.int32]  # [T, 2] each token's characters

    @classmethod
    def whole(cls, text: str, vector: Array) -> "Encoded":
        """Use the vector as the only token, for a text or an encoder that has none."""
        return cls(vector, vector[None], np.array([[0, len(text)]], np.int32))

    @classmethod
    def of(cls, text: str, vector: Array, states: Array, spans: Sequence[tuple[int, int]]) -> "Encoded":
        """Build from the encoder's states, without punctuation and special tokens, which match everything alike."""
        kept = [place for place, (start, end) in enumerate(spans) if text[start:end][-1:].isalnum()]
        if not kept or states.shape[1] != len(vector):
            return cls.whole(text, vector)
        scale = max(float(np.linalg.norm(states.sum(axis=0))) / len(states), 1e-12)
        return cls(vector, states[kept] / scale, np.array(spans, np.int32)[kept])

    def after(self, prefix: str) -> "Encoded":
        """Drop the tokens of a prefix, and count the spans from its end."""
        kept = self.spans[:, 1] > len(prefix)
        if not (prefix and kept.any()):
            return self
        return Encoded(self.vector, self.tokens[kept], np.maximum(self.spans[kept] - len(prefix), 0))

    def words(self, text: str) -> tuple[str, ...]:
        """The word that each token is a part of."""
        return tuple(_word(text, start, end) for start, end in self.spans.tolist())

    @property
    def codes(self) -> bytes:
        """The sign of each dimension of each token."""
        return np.packbits(self.tokens > 0, axis=1).tobytes()


def _word(text: str, start: int, end: int) -> str:
    def joins(place: int) -> bool:
        pair = text[max(place - 1, 0) : place + 1]
        return len(pair) == 2 and pair.isalnum() and max(pair) < _FIRST_UNSPACED

    while joins(start):
        start -= 1
    while joins(end):
        end += 1
    return text[start:end].strip()


def decode(codes: Sequence[bytes], width: int) -> tuple[Array, NDArray[np.intp]]:
    """Several texts' codes as unit vectors [M, D], and how many of them each text has."""
    packed, counts = stacked(codes, width)
    return unpacked(packed, width), counts


def stacked(codes: Sequence[bytes], width: int) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
    """Stack several texts' codes, one row of bytes for each token, and count each text's tokens."""
    size = (width + 7) // 8
    packed = np.frombuffer(b"".join(codes), np.uint8).reshape(-1, size)
    return packed, np.array([*map(len, codes)], np.intp) // size


def unpacked(packed: NDArray[np.uint8], width: int) -> Array:
    return _signs(width).take(packed, axis=0).reshape(-1, 8 * packed.shape[1])[:, :width]


@cache
def _signs(width: int) -> Array:
    """[256, 8] the eight coordinates that each byte stands for."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    return ((2.0 * bits - 1) / width**0.5).astype(np.float32)


@dataclass(frozen=True, eq=False, slots=True)
class Embedding:
    """A record's stored vectors and token codes: the whole text's, and then each passage's if it is long."""

    vectors: Array  # [P, D]
    codes: tuple[bytes, ...] = ()  # empty for a record from an older store, until it gains them

    @property
    def vector(self) -> Array:
        vector: Array = self.vectors[0]
        return vector
