"""The one retrieval path, shared by evaluation, the chat and every interface. NumPy only, and no SQL."""

from jepa_memory.retrieval.checkpoint import Checkpoint
from jepa_memory.retrieval.index import Index
from jepa_memory.retrieval.passages import embed
from jepa_memory.retrieval.predictor import Query
from jepa_memory.retrieval.search import RETRIEVERS, floor, predicted, search

__all__ = ["RETRIEVERS", "Checkpoint", "Index", "Query", "embed", "floor", "predicted", "search"]
