"""What a model, loss or data set of one's own is built from. docs/extending.md shows each. It imports torch."""

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.retrieval.predictor import Inputs, Prediction
from jepa_memory.training.batches import Batch
from jepa_memory.training.losses import Output, info_nce
from jepa_memory.training.models import Mlp, Model, Tokens, unit
from jepa_memory.training.recipe import LossSettings, ModelSettings

__all__ = [
    "Batch",
    "Inputs",
    "LossSettings",
    "Mlp",
    "Model",
    "ModelSettings",
    "Output",
    "Prediction",
    "Query",
    "Tokens",
    "User",
    "info_nce",
    "unit",
]
