"""The predictor of a format-1 checkpoint, which holds weights and no graph."""

import numpy as np

from jepa_memory.encoders import Array, unit
from jepa_memory.retrieval.predictor import GATE, Inputs, Prediction, Predictor
from jepa_memory.retrieval.ranker import dense, gelu

PARTS = (  # the names of the weights; each part is there whole or not at all
    {"context.recency", "context.gate.weight", "context.gate.bias"},
    {"linear.weight", "linear.bias"},
    {"hidden.weight", "hidden.bias", "out.weight", "out.bias"},
)


class Format1(Predictor):
    def __call__(self, query: Inputs[Array]) -> Prediction[Array]:
        weights, x = self.weights, query.vector
        if "context.recency" in weights:
            context = unit(np.exp(weights["context.recency"]) @ query.earlier)
            gate = dense(weights, "context.gate", np.append(x, x @ context))
            x = unit(x + np.float32(GATE) * np.exp(gate) * context)
        moved = x
        if "linear.weight" in weights:
            moved = moved + dense(weights, "linear", x)
        if "hidden.weight" in weights:
            moved = moved + dense(weights, "out", gelu(dense(weights, "hidden", x * len(x) ** 0.5)))
        return super().__call__(query)._replace(vector=unit(moved).astype(np.float32))
