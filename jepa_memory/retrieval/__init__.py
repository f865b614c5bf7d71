"""The one retrieval path, shared by evaluation, the chat and every interface. No torch, and no SQL."""

from jepa_memory.retrieval.checkpoint import Checkpoint
from jepa_memory.retrieval.index import Index
from jepa_memory.retrieval.passages import embed
from jepa_memory.retrieval.query import Query
from jepa_memory.retrieval.search import RETRIEVERS, floor, is_impersonal, predicted, search

__all__ = ["RETRIEVERS", "Checkpoint", "Index", "Query", "embed", "floor", "is_impersonal", "predicted", "search"]
