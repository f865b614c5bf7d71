"""The predictor in front of an index that stays as it is."""

import os

from langchain_core.embeddings import Embeddings

from jepa_memory import checks
from jepa_memory.encoders import load_encoder
from jepa_memory.errors import InputError
from jepa_memory.retrieval import Checkpoint, Query, predicted


class PredictorEmbeddings(Embeddings):
    """Documents get the frozen encoder's vectors. A query gets that of the memory it is predicted to need."""

    def __init__(self, checkpoint: str | os.PathLike[str] | Checkpoint = "default") -> None:
        if isinstance(checkpoint, str | os.PathLike):
            checkpoint = Checkpoint.load(os.fspath(checkpoint))
        if not isinstance(checkpoint, Checkpoint):
            raise InputError('checkpoint must be "default", the path of a checkpoint folder, or memory.checkpoint().')
        self._checkpoint = checkpoint
        self.encoder = checkpoint.encoder

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        documents = [checks.text(text, "Each text") for text in texts]
        return load_encoder(self.encoder).documents(documents).tolist() if documents else []

    def embed_query(self, text: str) -> list[float]:
        query = Query.encode(load_encoder(self.encoder), checks.text(text, "query"))
        return predicted(query, self._checkpoint).tolist()
