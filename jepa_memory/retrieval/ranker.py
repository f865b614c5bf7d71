"""The learned ranker, served by NumPy: how likely each memory is the one, and whether any is needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.retrieval.predictor import Weights
from jepa_memory.retrieval.signals import COLUMN, GROUPS, NAMES

RANKER_PARTS = (  # the names of the weights; each part is there whole or not at all
    {"linear.weight", "linear.bias"},
    {"hidden.weight", "hidden.bias", "out.weight", "out.bias"},
    {"need.weight", "need.bias", "need.close"},
    {"floor"},
    {"lean"},
    {"impersonal.weight", "impersonal.bias"},
)
PRIORS = [COLUMN[name] for name in GROUPS["priors"]]  # they bypass the hidden layer, so never count against a memory
HIDDEN = np.delete(np.arange(len(NAMES)), PRIORS)  # the columns that the hidden layer reads
# The signals that `need` reads. Stored weights follow this order: add only new signals, and move none.
_CUES = ["raw", "refined", "predictor", "history", "keywords", "speaker", "date", "store_size", "is_message"]
_CUES += ["has_history", "asks_when", "query_length", "query_self", "query_other"]
_CUE_COLUMNS = np.array([COLUMN[name] for name in _CUES])

_NON_SEMANTIC_COLUMNS = [COLUMN[name] for name in ("is_message", "date", "date_after", "date_before", "speaker")]
_SMALL_STORE = math.log(128)

# Keeps the score, and so the threshold, mostly a matter of `need`. Otherwise it would cut the second-best memory.
_RELEVANCE_POWER = 0.2

# For a store without a checkpoint, and where training starts. They are round numbers, not fitted ones.
_BUILT_IN = {
    "predictor_z": 1.0,
    "tokens_trusted": 1.5,
    "keywords": 1.5,
    "window_coverage": 2.0,
    "dense_before": 0.3,
    "dense_after": 0.1,
    "session_best": 0.2,
    "other_speaker": -1.5,
    "date_after": 3.0,
    "length": 0.7,
    "importance": 0.5,
    "recency": 0.1,
}


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def dense(weights: Weights, layer: str, x: Array) -> Array:
    return x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]


def closest(signals: Array) -> float:
    """The best plain cosine among the candidates."""
    return float(signals[:, COLUMN["raw"]].max())


def cues(signals: Array, logits: Array) -> Array:
    """The need classifier's features: the maximum of each of `_CUES` over the candidates, and the best logit."""
    return np.append(signals[:, _CUE_COLUMNS].max(axis=0), logits.max())


@dataclass(frozen=True, eq=False)
class Ranker:
    weights: Weights

    @classmethod
    def built_in(cls) -> "Ranker":
        linear = np.array([[_BUILT_IN.get(name, 0) for name in NAMES]], np.float32)
        return cls({"linear.weight": linear, "linear.bias": np.array([-5], np.float32)})

    @classmethod
    def aligned(cls, weights: Weights, signals: Sequence[str], width: int) -> "Ranker":
        """Match weights that were trained on `signals` to this version's columns. A missing signal weighs zero."""
        stored, current = _input_names(signals, width), _input_names(NAMES, width)
        aligned = dict(weights)
        for layer in weights.keys() & stored.keys():
            columns = dict(zip(stored[layer], weights[layer].T, strict=True))
            zeros = np.zeros(len(weights[layer]), np.float32)
            aligned[layer] = np.stack([columns.get(name, zeros) for name in current[layer]], axis=1)
        return cls(aligned)

    @property
    def floor(self) -> float | None:
        """The score under which `context()` leaves a memory out."""
        return float(self.weights["floor"][0]) if "floor" in self.weights else None

    def logits(self, signals: Array) -> Array:
        """[C, F] to [C] log odds of being relevant."""
        logits = dense(self.weights, "linear", signals)
        if "hidden.weight" in self.weights:
            inputs = signals.T.take(HIDDEN, axis=0).T  # a shortlist is stored by column, so this copies quickest
            logits += dense(self.weights, "out", gelu(dense(self.weights, "hidden", inputs)))
        return logits[:, 0]

    def need(self, query: Array, signals: Array, logits: Array) -> float:
        """The probability that the query needs any memory. It is 1 if a candidate matches very closely."""
        if "need.weight" not in self.weights or closest(signals) > self.weights["need.close"][0]:
            return 1.0
        return float(sigmoid(dense(self.weights, "need", np.append(query, cues(signals, logits))))[0])

    def is_impersonal(self, query: Array) -> bool:
        """Whether the query's own words say that it needs no memory, however well some may match it."""
        return "impersonal.weight" in self.weights and bool(dense(self.weights, "impersonal", query)[0] > 0)

    def scores(self, query: Array, shortlists: Sequence[Array]) -> list[NDArray[np.float64]]:
        """A score between 0 and 1 for each candidate of each shortlist, comparable across them."""
        logits = [self._lean_to_predictor(signals, self.logits(signals)) for signals in shortlists]
        need = max(self.need(query, *each) for each in zip(shortlists, logits, strict=True))
        return [need * sigmoid(each) ** _RELEVANCE_POWER for each in logits]

    def _lean_to_predictor(self, signals: Array, logits: Array) -> Array:
        """Reassign the same logits to the candidates, in an order closer to the predictor's.

        This applies only to a small store of facts, and a query that names no date or speaker. There the other
        signals only add noise.
        """
        is_small = signals[0, COLUMN["store_size"]] < _SMALL_STORE
        if "lean" not in self.weights or not is_small or signals[:, _NON_SEMANTIC_COLUMNS].any():
            return logits
        order = np.argsort(-logits - self.weights["lean"] * signals[:, COLUMN["score_gap"]], kind="stable")
        ranks = np.argsort(order)
        descending = -np.sort(-logits)
        return descending[ranks]


def _input_names(signals: Sequence[str], width: int) -> dict[str, Sequence[str | int]]:
    """Name the input columns of each layer of a ranker that has these signals."""
    return {
        "linear.weight": signals,
        "hidden.weight": [name for name in signals if name not in GROUPS["priors"]],
        "need.weight": [*range(width), *(name for name in _CUES if name in signals), "best logit"],
    }


def sigmoid(x: Array) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -x.astype(np.float64)))
