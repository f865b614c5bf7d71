"""Fits the classifier of requests that need no memory."""

from collections.abc import Sequence

import numpy as np

from jepa_memory.datasets.dataset import User
from jepa_memory.encoders import Array, Encoder

_PENALTY = 0.3
_STEPS = 8


def fit_need(users: Sequence[User], encoder: Encoder) -> Array:
    """Logistic regression by Newton's method. The bias is the last weight."""
    queries = [query for user in users for query in user.queries]
    vectors = encoder.documents([query.text for query in queries])
    inputs = np.column_stack([vectors, np.ones(len(queries))])  # [N, D + 1]
    impersonal = np.array([not query.relevant for query in queries])
    weights = np.zeros(inputs.shape[1])
    for _ in range(_STEPS):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        gradient = inputs.T @ (chances - impersonal) + _PENALTY * weights
        hessian = (inputs.T * (chances * (1 - chances))) @ inputs + _PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, gradient)
    return weights.astype(np.float32)
