"""Whether a request needs a memory at all. A ranker cannot say: some memory always ranks first."""

from functools import cache
from pathlib import Path

import numpy as np

from jepa_memory.encoders import Array, EncoderSpec
from jepa_memory.errors import CheckpointError, first_line
from jepa_memory.retrieval import Query
from jepa_memory.workspace.workspace import Workspace

WEIGHTS = "need.npy"  # in the reader's folder: a logistic regression on the default encoder's vector, bias last
_IMPERSONAL = -0.85  # log odds. On validation users it marks 2 in 100 of the requests that need a memory


def is_impersonal(workspace: Workspace, query: Query) -> bool:
    if workspace.encoder.spec != EncoderSpec() or query.ends:
        return False
    weights = _weights(workspace.extractor.network.folder)
    return bool(query.vector @ weights[:-1] + weights[-1] >= _IMPERSONAL)


@cache
def _weights(folder: Path) -> Array:
    try:
        weights: Array = np.load(folder / WEIGHTS)
    except (OSError, ValueError, EOFError) as error:
        raise CheckpointError(
            f"Cannot load {folder / WEIGHTS} ({first_line(error)}). Give a folder that `train experiment=reader` wrote."
        ) from error
    return weights
