"""What every encoder is: a frozen map from texts to unit vectors."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from jepa_memory.encoders.tokens import Array, Encoded

T = TypeVar("T")

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_WINDOW = 800  # in UTF-8 bytes, which follow tokens more closely across scripts than characters do
_LAST_LATIN = "\u024f"


@dataclass(frozen=True)
class EncoderSpec:
    """An encoder's identity. Vectors are comparable only when their specs are equal."""

    name: str = DEFAULT_MODEL
    query_prefix: str = ""
    document_prefix: str = ""

    @classmethod
    def named(cls, name: str) -> "EncoderSpec":
        """The spec that a bare model name means: E5 models were trained with prefixes."""
        return cls(name, "query: ", "passage: ") if name.startswith("intfloat/") and "e5" in name else cls(name)

    def __post_init__(self) -> None:
        if "/" not in self.name and not Path(self.name).is_dir():
            object.__setattr__(self, "name", f"sentence-transformers/{self.name}")

    def reads(self, text: str) -> bool:
        """Whether the text's vector means anything. To the default model, most words of other scripts look alike."""
        if self.name != DEFAULT_MODEL or text.isascii():
            return True
        letters = [character for character in text if character.isalpha()]
        return 2 * sum(letter <= _LAST_LATIN for letter in letters) >= len(letters)

    def __str__(self) -> str:
        prefixes = (self.query_prefix, self.document_prefix)
        return f"{self.name} with prefixes {prefixes}" if any(prefixes) else self.name


class Encoder(ABC):
    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        folder = Path(spec.name)  # it can be retrained under the same name
        self.version = folder_version(folder) if folder.is_dir() else spec.name

    @cached_property
    def fingerprint(self) -> str:
        """A hash of a local folder's weights, which a copy keeps. Empty for a model from the hub."""
        digest = hashlib.sha256()
        weights = sorted(path for path in Path(self.spec.name).rglob("*") if path.suffix in (".safetensors", ".bin"))
        for path in weights:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest() if weights else ""

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Array:
        """[N, D] unit vectors of the texts as they are, with no prefix."""

    def encode_tokens(self, texts: Sequence[str]) -> Iterator[tuple[int, Encoded]]:
        """Yield each text's index with its vector and tokens, in any order."""
        return enumerate(map(Encoded.whole, texts, self.encode(texts)))

    def fill(self, text: str) -> float:
        """The share of the encoder's window that the text takes. Above 1, its end may go unread."""
        return len(text.encode(errors="replace")) / _WINDOW

    def queries(self, texts: Sequence[str]) -> Array:
        return self.encode([self.spec.query_prefix + text for text in texts])

    def documents(self, texts: Sequence[str]) -> Array:
        return self.encode([self.spec.document_prefix + text for text in texts])

    def query_tokens(self, texts: Sequence[str]) -> list[Encoded]:
        """Encode queries with their tokens, which are at half precision, as the cache keeps them."""
        return self._each(self.spec.query_prefix, texts, lambda e: replace(e, tokens=e.tokens.astype(np.float16)))

    def document_tokens(self, texts: Sequence[str]) -> list[Encoded]:
        return self._each(self.spec.document_prefix, texts, lambda each: each)

    def document_codes(self, texts: Sequence[str]) -> list[tuple[Array, bytes]]:
        """Each text's vector and token codes. Only a batch of tokens is held at a time."""
        return self._each(self.spec.document_prefix, texts, lambda each: (each.vector, each.codes))

    def _each(self, prefix: str, texts: Sequence[str], keep: Callable[[Encoded], T]) -> list[T]:
        found = {row: keep(each.after(prefix)) for row, each in self.encode_tokens([prefix + text for text in texts])}
        return [found[row] for row in range(len(texts))]


def folder_version(folder: Path) -> str:
    """A hash that changes whenever a file in a model's folder is written."""
    files = {str(path): path.stat() for path in folder.resolve().rglob("*") if path.is_file()}
    stamps = sorted((path, stat.st_size, stat.st_mtime_ns) for path, stat in files.items())
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()


def unit(vectors: Array) -> Array:
    """Each row scaled to length one; a zero row stays zero."""
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12)
