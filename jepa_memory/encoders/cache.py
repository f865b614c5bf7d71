"""A disk cache of vectors and other model outputs, keyed by model and text, that parallel jobs share."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from jepa_memory.encoders.base import Array, Encoder
from jepa_memory.encoders.tokens import Encoded
from jepa_memory.errors import InputError
from jepa_memory.files import cache_folder


def cached(encoder: Encoder) -> Encoder:
    return CachedEncoder(encoder, cache_folder() / "embeddings.db")


class CachedEncoder(Encoder):
    """An encoder behind a disk cache, for data sets only. No store's text passes through it, so erasure skips it."""

    def __init__(self, inner: Encoder, path: Path) -> None:
        super().__init__(inner.spec)
        self._inner = inner
        self._path = path

    def encode(self, texts: Sequence[str]) -> Array:
        if not texts:
            return self._inner.encode(texts)
        found = self.lookup(self._inner.version, texts, lambda missing: map(bytes, self._inner.encode(missing)))
        return np.stack([np.frombuffer(found[text], np.float32) for text in texts])

    def encode_tokens(self, texts: Sequence[str]) -> Iterator[tuple[int, Encoded]]:
        return self._inner.encode_tokens(texts)

    def query_tokens(self, texts: Sequence[str]) -> list[Encoded]:
        def compute(missing: list[str]) -> Iterator[bytes]:
            return (
                _packed(e.vector, e.tokens.tobytes() + e.spans.tobytes()) for e in self._inner.query_tokens(missing)
            )

        found = self.lookup(f"tokens {self._inner.version} {self.spec.query_prefix}", texts, compute)
        return [_encoded(*_unpacked(found[text])) for text in texts]

    def document_codes(self, texts: Sequence[str]) -> list[tuple[Array, bytes]]:
        def compute(missing: list[str]) -> Iterator[bytes]:
            return (_packed(*each) for each in self._inner.document_codes(missing))

        found = self.lookup(f"codes {self._inner.version} {self.spec.document_prefix}", texts, compute)
        return [_unpacked(found[text]) for text in texts]

    def fill(self, text: str) -> float:
        return self._inner.fill(text)

    def lookup(
        self, model: str, texts: Iterable[str], compute: Callable[[list[str]], Iterable[bytes]]
    ) -> dict[str, bytes]:
        """Read a model's output for each text, and compute and store those that are missing."""
        keys = {text: hashlib.sha256(f"{model}\0{text}".encode()).digest() for text in texts}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=120)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
                found = {
                    text: row[0]
                    for text, key in keys.items()
                    for row in db.execute("SELECT vector FROM vectors WHERE key = ?", (key,))
                }
                missing = [text for text in keys if text not in found]
                if missing:
                    found |= dict(zip(missing, compute(missing), strict=True))
                    db.executemany(
                        "INSERT OR IGNORE INTO vectors VALUES (?, ?)", [(keys[t], found[t]) for t in missing]
                    )
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot use the embedding cache {self._path} ({error}). Delete it, or set JEPA_MEMORY_CACHE."
            ) from error
        return found


def _packed(vector: Array, rest: bytes) -> bytes:
    return len(vector).to_bytes(4) + vector.tobytes() + rest


def _unpacked(data: bytes) -> tuple[Array, bytes]:
    end = 4 + 4 * int.from_bytes(data[:4])
    return np.frombuffer(data[4:end], np.float32), data[end:]


def _encoded(vector: Array, rest: bytes) -> Encoded:
    count = len(rest) // (2 * len(vector) + 8)
    tokens = np.frombuffer(rest, np.float16, count * len(vector)).reshape(count, -1)
    return Encoded(vector, tokens, np.frombuffer(rest, np.int32, offset=tokens.nbytes).reshape(count, 2))
