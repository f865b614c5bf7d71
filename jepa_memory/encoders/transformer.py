"""Any sentence-transformers model. torch loads with the first text, not before."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from jepa_memory.encoders.base import Array, Encoder, unit
from jepa_memory.encoders.tokens import Encoded
from jepa_memory.errors import DownloadError, first_line

_BATCH = 32
_USABLE = 0.9  # of the window; the rest is left for a prefix and a speaker's name
_LONGEST_WINDOW = 1024  # tokens; any text that is short enough in bytes fits a longer one


class TransformerEncoder(Encoder):
    @cached_property
    def model(self) -> Any:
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
        window = self.model.max_seq_length
        if not window or window > _LONGEST_WINDOW:
            return super().fill(text)
        # With the settings of `encode`, as threads share the tokenizer. A text that is cut short still gives over 1.
        tokens = self.model.tokenizer(text, padding=True, truncation="longest_first", max_length=window)["input_ids"]
        return max(super().fill(text), len(tokens) / (window * _USABLE))

    def encode(self, texts: Sequence[str]) -> Array:
        vectors = self.model.encode(list(texts) or [""], prompt="", normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)[: len(texts)]

    def encode_tokens(self, texts: Sequence[str]) -> Iterator[tuple[int, Encoded]]:
        if not getattr(self.model.tokenizer, "is_fast", False):  # only a fast one says where its tokens lie
            yield from super().encode_tokens(texts)
            return
        settings = {"padding": True, "truncation": "longest_first", "max_length": self.model.max_seq_length}
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        for start in range(0, len(order), _BATCH):
            rows = order[start : start + _BATCH]
            batch = [texts[row].strip() for row in rows]
            outputs = self.model.encode(batch, prompt="", output_value=None, show_progress_bar=False)
            tokens = self.model.tokenizer(batch, return_offsets_mapping=True, **settings)
            for place, (row, output) in enumerate(zip(rows, outputs, strict=True)):
                text = texts[row]
                vector = unit(output["sentence_embedding"].float().cpu().numpy())
                states = output["token_embeddings"][output["attention_mask"].bool()].float().cpu().numpy()
                offsets = np.array(tokens["offset_mapping"][place])[np.array(tokens["attention_mask"][place], bool)]
                spans = (offsets + len(text) - len(text.lstrip()))[: len(states)]
                yield row, Encoded.of(text, vector, states, spans.tolist())
