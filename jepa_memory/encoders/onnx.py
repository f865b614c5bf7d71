"""all-MiniLM-L6-v2 through ONNX Runtime: the same vectors as sentence-transformers, without torch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from huggingface_hub import constants
from tokenizers import Encoding, Tokenizer

from jepa_memory.encoders.base import Array, Encoder, EncoderSpec, unit
from jepa_memory.encoders.batches import Batches, Tokens, batched
from jepa_memory.encoders.tokens import Encoded
from jepa_memory.errors import DownloadError, first_line

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_WIDTH = 384
_WINDOW = 256  # tokens; sentence-transformers' own limit for this model
_PARALLEL_FROM = 12  # texts. Running batches side by side loads the weights again, which no query should do


def _fetch(filename: str) -> str:
    # The cache's layout is documented, and importing the hub's client would be a sixth of a cold search.
    folder = Path(constants.HF_HUB_CACHE) / f"models--{_REPOSITORY.replace('/', '--')}"
    with suppress(OSError):
        revision = (folder / "refs" / "main").read_text().strip()
        cached = folder / "snapshots" / revision / filename
        if cached.is_file():
            return str(cached)
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(_REPOSITORY, filename)
    except Exception as error:  # the hub's client raises its transport's errors as well as its own
        raise DownloadError(
            f"Cannot download {_REPOSITORY} ({first_line(error)}). Check the connection to huggingface.co, "
            "or point HF_HOME at a cache that holds the model."
        ) from error


def _threads() -> int:
    """Read OMP_NUM_THREADS, which ONNX Runtime itself ignores. 0 means every core."""
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return int(threads) if threads.isdecimal() else 0


def _cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(model: str | bytes, threads: int = 0) -> "InferenceSession":
    # Unless this is set first, the import writes a device id in the home folder and reports to Microsoft.
    private = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") == "1"
    import onnxruntime

    if private:  # the most that can be done where the application has imported it already
        onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads or _threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to NumPy between runs
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxEncoder(Encoder):
    weights = "onnx/model.onnx"

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__(spec)
        self._threads = _threads() or _cores()
        lanes = (_cores() - 1) // self._threads  # one core is left for the Python around the runs
        self._batches = Batches(lambda texts: _run(self._session, texts), max(lanes, 1), self._threads)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(_WINDOW)
        return tokenizer

    @cached_property
    def _session(self) -> "InferenceSession":
        return open_session(_fetch(self.weights))

    @cached_property
    def _one_thread_session(self) -> "InferenceSession":
        return open_session(_fetch(self.weights), threads=1)

    def encode(self, texts: Sequence[str]) -> Array:
        vectors = np.empty((len(texts), _WIDTH), np.float32)
        for row, states in self._states([self._tokenizer.encode(text) for text in texts]):
            vectors[row] = states.mean(axis=0)
        return unit(vectors)

    def encode_tokens(self, texts: Sequence[str]) -> Iterator[tuple[int, Encoded]]:
        tokens = [self._tokenizer.encode(text) for text in texts]
        for row, states in self._states(tokens):
            yield row, Encoded.of(texts[row], unit(states.mean(axis=0)), states, tokens[row].offsets)

    def _states(self, tokens: list[Encoding]) -> Iterator[tuple[int, Array]]:
        """Each text's row, with its last states [T, D]."""
        texts: list[Tokens] = [each.ids for each in tokens]
        rows = batched(texts)
        batches = [[texts[row] for row in batch] for batch in rows]
        states: Iterator[list[Array]]
        if self._threads > 1 and len(batches) > 1 and len(texts) >= _PARALLEL_FROM:
            # Threads that share one run spend much of it waiting.
            states = self._batches.side_by_side(partial(_run, self._one_thread_session), batches)
        else:
            states = map(self._batches.encode, batches)
        return zip(chain.from_iterable(rows), chain.from_iterable(states), strict=True)


def _run(session: "InferenceSession", texts: list[Tokens]) -> list[Array]:
    """Run a padded batch, and return each text's last states. The mask keeps them independent of the other texts."""
    ids, mask, types = np.zeros((3, len(texts), max(map(len, texts))), np.int64)  # each [B, T]
    for row, text in enumerate(texts):
        ids[row, : len(text)] = text
        mask[row, : len(text)] = 1
    states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types})[0]
    return [own[: len(text)] for own, text in zip(states, texts, strict=True)]
