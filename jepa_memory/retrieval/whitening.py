"""The refined latent space: one user's vectors, centred, with their commonest directions damped."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array, unit
from jepa_memory.retrieval.growing import Growing

_ALL = slice(None)
_RANK = 64  # directions past these are too weak for the shrinkage to change them
_SAMPLE = 8192
_CHUNK = 1024  # vectors moved at a time, which bounds the memory that it takes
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


class Space:
    """x -> (x - centre)(I - V diag(damping) V'). Vectors stay as stored: queries are moved to meet them."""

    def __init__(self, vectors: Array, whitening: Whitening) -> None:
        count, width = whitening.basis(len(vectors)), vectors.shape[1]
        self.key = (whitening, count)
        self.strength = whitening.strength(count)
        self.centre: Array = np.zeros(width, np.float32)
        self.directions: Array = np.zeros((width, 0), np.float32)  # [D, R]
        self.damping: Array = np.zeros(0, np.float32)  # [R]
        self._lengths = Growing()
        if self.strength:
            self._fit(vectors[: count : math.ceil(count / _SAMPLE)], whitening.shrinkage)

    def _fit(self, sample: Array, shrinkage: float) -> None:
        mean = sample.mean(axis=0)
        centred = sample - mean
        count, width = centred.shape
        values, directions = np.linalg.eigh(centred @ centred.T if count < width else centred.T @ centred)
        if values.sum() < 1e-6 * count:  # copies of one text: centring would leave nothing to compare
            return
        cushion = shrinkage * values.sum() / width
        values, directions = np.maximum(values[-_RANK:], 0), directions[:, -_RANK:]
        self.centre = self.strength * mean
        self.directions = np.ascontiguousarray(unit(directions.T @ centred).T if count < width else directions)
        self.damping = 1 - (cushion / (values + cushion)) ** (self.strength / 2)

    def _damp(self, vectors: Array) -> Array:
        removed: Array = ((vectors @ self.directions) * self.damping) @ self.directions.T
        return vectors - removed

    def refine(self, vectors: Array) -> Array:
        """Unit vectors in the refined space."""
        return unit(self._damp(vectors - self.centre))

    def lengths(self, vectors: Array) -> Array:
        """[N] how far each stored vector lies from the centre. Only new rows are computed."""
        while (start := len(self._lengths.values)) < len(vectors):
            centred = vectors[start : start + _CHUNK] - self.centre
            # The directions are orthonormal, so damping one takes a known share off the squared length.
            lost = np.square(centred @ self.directions) @ (self.damping * (2 - self.damping))
            self._lengths.extend(np.sqrt(np.maximum(np.vecdot(centred, centred) - lost, 1e-12)))
        return self._lengths.values

    def scan(self, vectors: Array, refined: Array) -> Array:
        """[N] cosines with `refined` [D]. One probe streams through the vectors; several would have BLAS copy them."""
        probe = self._damp(refined)
        scores = vectors @ probe
        scores -= probe @ self.centre
        scores /= self.lengths(vectors)
        return scores

    def cosines(self, vectors: Array, raw: Array, refined: Array, rows: NDArray[np.intp] | slice = _ALL) -> Array:
        """[1 + Q, rows]: plain cosines with `raw` [D], then those of `refined` [Q, D]."""
        probes = self._damp(refined)
        scores = np.concatenate([raw[None], probes]) @ vectors[rows].T
        scores[1:] -= (probes @ self.centre)[:, None]
        scores[1:] /= self.lengths(vectors)[rows]
        return scores
