"""Fits the probe that tells which queries may ask for privacy."""

from collections.abc import Sequence

import numpy as np
from safetensors.numpy import save
from sklearn.linear_model import LogisticRegression

from jepa_memory.datasets.reader import Turn
from jepa_memory.encoders import Encoder

_ORDINARY = 3000  # turns that ask for none


def fit_probe(turns: Sequence[Turn], encoder: Encoder) -> bytes:
    """Fit a classifier of the tokens that ask for privacy, as safetensors. With no examples, it suspects them all."""
    private = [turn for turn in turns if any(label.kind == "private" for label in turn.labels)]
    chosen = [*private, *turns[:: 1 + len(turns) // _ORDINARY]]
    encoded = encoder.query_tokens([turn.text for turn in chosen])
    tokens = np.concatenate([each.tokens for each in encoded], dtype=np.float32)
    inside = [
        any(label.kind == "private" and start in range(*label.span) for label in turn.labels)
        for turn, each in zip(chosen, encoded, strict=True)
        for start, _ in each.spans.tolist()
    ]
    weight, bias = np.zeros(tokens.shape[1]), np.zeros(1)
    if len(set(inside)) == 2:
        model = LogisticRegression(max_iter=1000).fit(tokens, inside)
        weight, bias = model.coef_[0], model.intercept_
    return save({"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}, {"encoder": encoder.version})
