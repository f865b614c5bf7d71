"""Whitening: centres one user's vectors, and damps their commonest directions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array, unit

_ALL = slice(None)
_RANK = 64  # directions past these are too weak for the shrinkage to change them
_SAMPLE = 8192  # vectors fitted on, at most
_CHUNK = 1024  # vectors centred at a time, which bounds memory use
_REFIT = 1.1  # statistics are refitted each time the store grows by this factor


@dataclass(frozen=True, kw_only=True)
class Whitening:
    enabled: bool = True
    shrinkage: float = 9.0  # added to each eigenvalue, in mean eigenvalues
    fade_from: int = 32  # a store this small is left as it is
    fade_to: int = 256  # a store this large is whitened in full

    def __post_init__(self) -> None:
        if not (self.shrinkage > 0 and 2 <= self.fade_from < self.fade_to):
            raise ValueError("shrinkage must be positive, and fade_from at least 2 and less than fade_to")

    def basis(self, count: int) -> int:
        """How many of the first vectors to fit on. It depends on the count alone, never on a process's history."""
        if not self.enabled or count <= self.fade_from:
            return 0
        return int(self.fade_from * _REFIT ** math.floor(math.log(count / self.fade_from, _REFIT)))

    def strength(self, count: int) -> float:
        return min(1.0, math.log(max(count / self.fade_from, 1), self.fade_to / self.fade_from))


class Whitener:
    """A fitted whitening, x -> (x - centre)(I - V diag(damping) V'). Stored vectors are never rewritten."""

    def __init__(self, vectors: Array, whitening: Whitening) -> None:
        count, width = whitening.basis(len(vectors)), vectors.shape[1]
        self.key = (whitening, count)
        self.strength = whitening.strength(count)
        self.centre: Array = np.zeros(width, np.float32)
        self.directions: Array = np.zeros((width, 0), np.float32)  # [D, R]
        self.damping: Array = np.zeros(0, np.float32)  # [R]
        self._lengths: Array = np.zeros(0, np.float32)
        if self.strength:
            self._fit(vectors[: count : math.ceil(count / _SAMPLE)], whitening.shrinkage)

    def _fit(self, sample: Array, shrinkage: float) -> None:
        mean = sample.mean(axis=0)
        centred = sample - mean
        count, width = centred.shape
        use_gram = count < width  # decompose the smaller of the two matrices
        values, directions = np.linalg.eigh(centred @ centred.T if use_gram else centred.T @ centred)
        if values.sum() < 1e-6 * count:  # copies of one text: centring would leave nothing to compare
            return
        ridge = shrinkage * values.sum() / width
        values, directions = np.maximum(values[-_RANK:], 0), directions[:, -_RANK:]
        if use_gram:
            directions = unit(directions.T @ centred).T
        self.centre = self.strength * mean
        self.directions = np.ascontiguousarray(directions)
        self.damping = 1 - (ridge / (values + ridge)) ** (self.strength / 2)

    def _damp(self, vectors: Array) -> Array:
        removed: Array = ((vectors @ self.directions) * self.damping) @ self.directions.T
        return vectors - removed

    def whiten(self, vectors: Array) -> Array:
        """Whiten vectors, and scale them to unit length."""
        return unit(self._damp(vectors - self.centre))

    def lengths(self, vectors: Array) -> Array:
        """[N] how far each stored vector lies from the centre. Only new rows are computed."""
        for start in range(len(self._lengths), len(vectors), _CHUNK):
            centred = vectors[start : start + _CHUNK] - self.centre
            # The directions are orthonormal, so damping one takes a known share off the squared length.
            lost = np.square(centred @ self.directions) @ (self.damping * (2 - self.damping))
            self._lengths = np.append(self._lengths, np.sqrt(np.maximum(np.vecdot(centred, centred) - lost, 1e-12)))
        return self._lengths

    def scan(self, vectors: Array, whitened: Array) -> Array:
        """[N] cosines with `whitened` [D]. A matrix product would leave a BLAS thread spinning beside the encoder."""
        probe = self._damp(whitened)
        scores: Array = np.vecdot(vectors, probe)
        scores -= probe @ self.centre
        scores /= self.lengths(vectors)
        return scores

    def cosines(self, vectors: Array, raw: Array, whitened: Array, rows: NDArray[np.intp] | slice = _ALL) -> Array:
        """[1 + Q, rows]: plain cosines with `raw` [D], then those of `whitened` [Q, D]."""
        probes = self._damp(whitened)
        scores = np.concatenate([raw[None], probes]) @ vectors[rows].T
        scores[1:] -= (probes @ self.centre)[:, None]
        scores[1:] /= self.lengths(vectors)[rows]
        return scores
