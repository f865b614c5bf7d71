"""Any sentence-transformers model. torch loads with the first text, not before."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from jepa_memory.encoders.base import Array, Encoder
from jepa_memory.errors import DownloadError, first_line

_USABLE = 0.9  # of the window; the rest is left for a prefix and a speaker's name
_LONGEST_WINDOW = 1024  # tokens; any text that is short enough in bytes fits a longer one


class TransformerEncoder(Encoder):
    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        with suppress(Exception):  # not cached, or not whole. Offline, asking the hub first would take minutes
            return SentenceTransformer(self.spec.name, local_files_only=True)
        try:
            return SentenceTransformer(self.spec.name)
        except Exception as error:  # the hub, transformers and torch each raise their own kinds
            raise DownloadError(
                f"Cannot load the encoder {self.spec.name} ({first_line(error)}). "
                "Check its name and the connection to huggingface.co."
            ) from error

    def fill(self, text: str) -> float:
        window = self._model.max_seq_length
        if not window or window > _LONGEST_WINDOW:
            return super().fill(text)
        # With the settings of `encode`, as threads share the tokenizer. A text that is cut short still gives over 1.
        tokens = self._model.tokenizer(text, padding=True, truncation="longest_first", max_length=window)["input_ids"]
        return max(super().fill(text), len(tokens) / (window * _USABLE))

    def encode(self, texts: Sequence[str]) -> Array:
        vectors = self._model.encode(list(texts) or [""], prompt="", normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)[: len(texts)]
