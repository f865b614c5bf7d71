"""Encoding is the slow step, so within one call no text is encoded twice, nor one whose vector is stored."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from jepa_memory.encoders.base import Array, Encoder


class _Known(threading.local):
    vectors: dict[str, Array] | None = None


class ReusingEncoder(Encoder):
    """It keeps nothing outside `reusing`, so erasure need not reach it."""

    def __init__(self, inner: Encoder) -> None:
        super().__init__(inner.spec)
        self._inner = inner
        self._known = _Known()

    @contextmanager
    def reusing(self, documents: Mapping[str, Array]) -> Iterator[None]:
        """In this block and on this thread, reuse each new vector, and those that these documents already have."""
        outer = self._known.vectors
        self._known.vectors = {self.spec.document_prefix + text: vector for text, vector in documents.items()}
        try:
            yield
        finally:
            self._known.vectors = outer

    def encode(self, texts: Sequence[str]) -> Array:
        if (known := self._known.vectors) is None or not texts:
            return self._inner.encode(texts)
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self._inner.encode(new), strict=True))
        return np.stack([known[text] for text in texts])
