"""The one network behind the reader and the judge: what goes in, what comes out, and how it is served."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from jepa_memory.encoders import Array
from jepa_memory.encoders.onnx import open_session
from jepa_memory.errors import CheckpointError, first_line

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

WEIGHTS, TOKENIZER = "reader.onnx", "tokenizer.json"

# The labels, which data/reader/labels.md explains.
OUTSIDE, BEGIN, INSIDE = range(3)
BORROWED = "borrowed"  # the lead is copied from earlier in the message
LEADS = ("", "I", "I'm", "I have", "I've", "My", "We", "We're", BORROWED)
FLAGS = ("other", "food", "travel", "lasting", "?")
KINDS = (
    "name", "nickname", "age", "home", "origin", "job", "study", "family", "pet", "allergy", "health", "diet", "like",
    "dislike", "habit", "own", "skill", "plan", "event", "trait", "instruction", "forget", "private",
)  # fmt: skip
DISTINCT, REPEAT, CHANGE, TELLS = range(4)  # a pair's outputs: the first three exclude each other

# Where each head lies in a token's outputs.
TAG, LAST, VALUE, STEM = slice(0, 3), 3, 4, 5  # LAST: whether a span that holds this token ends with it
FLAG = slice(6, 6 + len(FLAGS))
LEAD = slice(FLAG.stop, FLAG.stop + len(LEADS))
KIND = slice(LEAD.stop, LEAD.stop + len(KINDS))

# Token types. A turn has types 0 and 1. A pair has 2 and 3, or 4 and 5 for a token that both of its texts hold.
TYPES = 6
_CLS, _SEP = 101, 102
_QUESTION_TOKENS, _PAIR_TOKENS = 32, 64


class Input(NamedTuple):
    ids: list[int]
    types: list[int]


def tokenize(tokenizer: Tokenizer, text: str) -> Encoding:
    """Tokenize with line breaks as pilcrows. The tokenizer would drop them, and they set pasted text apart."""
    return tokenizer.encode(text.replace("\n", "¶").replace("’", "'"), add_special_tokens=False)


def turn_input(question: Sequence[int], message: Sequence[int]) -> Input:
    """Build `[CLS] question [SEP] message [SEP]`."""
    asked = [_CLS, *question[-_QUESTION_TOKENS:], _SEP]
    return Input([*asked, *message, _SEP], [0] * len(asked) + [1] * (len(message) + 1))


def pair_input(tokenizer: Tokenizer, known: str, new: str) -> Input:
    """Build `[CLS] known [SEP] new [SEP]`, with the token types that are described at `TYPES`."""
    first, second = (tokenize(tokenizer, text.rstrip(".! ")).ids[:_PAIR_TOKENS] for text in (known, new))
    shared = set(first) & set(second)
    ids = [_CLS, *first, _SEP, *second, _SEP]
    return Input(ids, [2 + (place > len(first) + 1) + 2 * (id in shared) for place, id in enumerate(ids)])


class Network:
    """A trained folder, run by ONNX Runtime. It loads with the first text."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def tokenizer(self) -> Tokenizer:
        try:
            return Tokenizer.from_file(str(self.folder / TOKENIZER))
        except Exception as error:  # tokenizers raises nothing narrower
            raise self._unusable(error) from error

    @cached_property
    def _session(self) -> "InferenceSession":
        try:
            return open_session(str(self.folder / WEIGHTS))
        except Exception as error:  # nor do ONNX Runtime's errors share a base
            raise self._unusable(error) from error

    def run(self, given: Input) -> list[Array]:
        """Logits for each token, [T, H], and for the pair, [4].

        Activations are quantised for each run, so an input goes alone: in a batch it would depend on the others.
        """
        feed = {"ids": np.array([given.ids], np.int64), "types": np.array([given.types], np.int64)}
        return [output[0] for output in self._session.run(None, feed)]

    def _unusable(self, error: Exception) -> CheckpointError:
        return CheckpointError(
            f"Cannot load the reader in {self.folder} ({first_line(error)}). "
            "Give a folder that `train experiment=reader` wrote, or install jepa-memory again."
        )


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
