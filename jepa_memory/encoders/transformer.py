"""Any sentence-transformers model. torch loads with the first text, not before."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jepa_memory.encoders.base import Array, Encoder
from jepa_memory.errors import DownloadError, first_line


class TransformerEncoder(Encoder):
    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        try:
            return SentenceTransformer(self.spec.name)
        except Exception as error:  # the hub, transformers and torch each raise their own kinds
            raise DownloadError(
                f"Cannot load the encoder {self.spec.name} ({first_line(error)}). "
                "Check its name and the connection to huggingface.co."
            ) from error

    def encode(self, texts: Sequence[str]) -> Array:
        vectors = self._model.encode(list(texts) or [""], prompt="", normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)[: len(texts)]
