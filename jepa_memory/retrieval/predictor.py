"""Predictors as search runs them: from a query's embeddings to those of the memory that is needed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from jepa_memory.encoders import Array, unit
from jepa_memory.encoders.onnx import open_session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Weights = Mapping[str, Array]
T = TypeVar("T")  # an array in search; in training, a tensor with a batch dimension in front

DECAY = 0.7  # of a turn's weight, for each step back
GATE = 0.5  # the earlier turns' weight beside the query's 1, until it is learned
TRUST = (0.4, 0.87)  # in the tokens, for facts and for messages, until it is learned


class Inputs(NamedTuple, Generic[T]):
    """A query in one user's whitened space."""

    vector: T  # [D]
    earlier: T  # [TURNS, D] the earlier turns, oldest first, with zeros before the first
    tokens: T  # [T, D]
    rarity: T  # [T] of each token's word among the memories; 0 marks padding
    store: T  # [2] whether the memories are messages, and how many there are, from 0 (up to 32) to 1 (256 or more)


class Prediction(NamedTuple, Generic[T]):
    vector: T  # [D] of length one
    tokens: T  # [T, D] each of length one
    weights: T  # [T] that add up to one
    trust: T  # [] the tokens' share of a memory's score; the vector has the rest


def decayed_mean(earlier: Array) -> Array:
    """Average earlier turns [H, D], oldest first, into a unit vector that favours the latest. Zeros if H is 0."""
    return unit(DECAY ** np.arange(len(earlier), dtype=np.float32)[::-1] @ earlier)


@dataclass(frozen=True, eq=False)
class Predictor:
    """The identity predictor, and the base class of the others."""

    weights: Weights = field(default_factory=dict)
    graphs: Mapping[str, bytes] = field(default_factory=dict)

    def __call__(self, query: Inputs[Array]) -> Prediction[Array]:
        return Prediction(query.vector, query.tokens, query.rarity / query.rarity.sum(), np.zeros((), np.float32))

    @property
    def projects(self) -> bool:
        """Whether the model transforms the memories' embeddings too."""
        return "project" in self.graphs

    def project(self, vectors: Array, tokens: Array) -> tuple[Array, Array]:
        return vectors, tokens


@dataclass(frozen=True, eq=False)
class Untrained(Predictor):
    """The baseline: the query plus a decayed mean of the earlier turns, and the query's own tokens."""

    trust: tuple[float, float] = TRUST

    def __call__(self, query: Inputs[Array]) -> Prediction[Array]:
        vector = unit(query.vector + np.float32(GATE) * decayed_mean(query.earlier))
        trust = np.array(self.trust[int(query.store[0])], np.float32)
        return super().__call__(query)._replace(vector=vector, trust=trust)


class Exported(Predictor):
    """A trained model: ONNX graphs that take its weights as inputs, so that users' own copies share a session."""

    def __call__(self, query: Inputs[Array]) -> Prediction[Array]:
        batch = {name: values[None] for name, values in query._asdict().items()}
        return Prediction(*(output[0] for output in self._run("predict", batch)))

    def project(self, vectors: Array, tokens: Array) -> tuple[Array, Array]:
        vectors, tokens = self._run("project", {"vectors": vectors, "tokens": tokens})
        return vectors, tokens

    def _run(self, graph: str, inputs: dict[str, Array]) -> list[Array]:
        session, names = _session(self.graphs[graph])
        feed = {name: inputs[name] if name in inputs else self.weights[name.removeprefix("model.")] for name in names}
        outputs: list[Array] = session.run(None, feed)
        return outputs


@lru_cache(16)
def _session(graph: bytes) -> tuple["InferenceSession", list[str]]:
    session = open_session(graph, threads=1)  # too small to gain from more
    return session, [each.name for each in session.get_inputs()]
