"""What every encoder is: a frozen map from texts to unit vectors."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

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

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Array:
        """[N, D] unit vectors of the texts as they are, with no prefix."""

    def fill(self, text: str) -> float:
        """The share of the encoder's window that the text takes. Above 1, its end may go unread."""
        return len(text.encode(errors="replace")) / _WINDOW

    def queries(self, texts: Sequence[str]) -> Array:
        return self.encode([self.spec.query_prefix + text for text in texts])

    def documents(self, texts: Sequence[str]) -> Array:
        return self.encode([self.spec.document_prefix + text for text in texts])


def folder_version(folder: Path) -> str:
    """A hash that changes whenever a file in a model's folder is written."""
    files = {str(path): path.stat() for path in folder.resolve().rglob("*") if path.is_file()}
    stamps = sorted((path, stat.st_size, stat.st_mtime_ns) for path, stat in files.items())
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()


def unit(vectors: Array) -> Array:
    """Each row scaled to length one; a zero row stays zero."""
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12)
