"""A LangChain vector store as the external tier, and the predictor in front of its index."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.documents import Document as LangChainDocument
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from jepa_memory import checks
from jepa_memory.encoders import Array, EncoderSpec, load_encoder
from jepa_memory.errors import InputError, StoreError
from jepa_memory.interfaces.vector_database import BATCH, OWNER, RECORD, Document, VectorDatabase, mirror_id
from jepa_memory.retrieval import Checkpoint, Query, predicted

_PROBE = "The library opens at nine."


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


class VectorStoreTier(VectorDatabase):
    """`encoder` names the model behind the store's vectors. `PredictorEmbeddings` names its own.

    `where(key, value)` returns the search keywords that keep the documents with that metadata, in the store's dialect.
    """

    def __init__(
        self,
        store: VectorStore,
        *,
        encoder: str | EncoderSpec | None = None,
        user_key: str | None = "user",
        mirror: bool = False,
        timeout: float = 10,
        where: Callable[[str, str], Mapping[str, Any]] | None = None,
    ) -> None:
        if not isinstance(store, VectorStore):
            raise InputError(f"store must be a LangChain VectorStore, not {type(store).__name__}.")
        if not (where is None or callable(where)):
            raise InputError('where must be a function, such as lambda key, value: {"filter": {key: value}}.')
        if encoder is None and isinstance(store.embeddings, PredictorEmbeddings):
            encoder = store.embeddings.encoder
        super().__init__(encoder=encoder, user_key=user_key, mirror=mirror, timeout=timeout)
        self._store = store
        self._where = where or (_by_function if isinstance(store, InMemoryVectorStore) else _by_mapping)

    def _search(self, query: str, vector: Array | None, key: str | None, user: str, k: int) -> list[Document]:
        options = {} if key is None else self._where(key, user)
        try:
            found = None if vector is None else self._store.similarity_search_by_vector(vector.tolist(), k, **options)
        except NotImplementedError:  # only searching by text is required of a store
            found = None
        if found is None:
            found = self._store.similarity_search(query, k, **options)
        return [Document(each.id, each.page_content, each.metadata) for each in found]

    def _sample(self) -> tuple[str, Any] | None:
        embeddings = self._store.embeddings
        return None if embeddings is None else (_PROBE, embeddings.embed_documents([_PROBE])[0])

    def _add(self, documents: list[Document], vectors: Array | None) -> None:
        """LangChain has no common way to hand over vectors, so the store embeds the texts itself."""
        given = [LangChainDocument(each.text, id=each.id, metadata=dict(each.metadata)) for each in documents]
        self._store.add_documents(given, ids=[each.id for each in documents])

    def _delete(self, ids: list[str]) -> None:
        try:
            done = self._store.delete(ids)
        except ValueError:  # some stores refuse the whole call for one id that they lack
            held = [each.id for each in self._store.get_by_ids(ids) if each.id]
            if len(held) == len(ids):
                raise
            done = self._store.delete(held) if held else None
        if done is False:
            raise StoreError("it refused to delete")

    def _delete_user(self, user: str) -> None:
        """LangChain has no common way to delete by metadata, so the facts are searched for until none is left."""
        deleted: set[str] = set()
        while True:
            found = self._search(_PROBE, None, OWNER, user, BATCH)
            own = {mirror_id(user, each.metadata[RECORD]) for each in found if each.metadata.get(OWNER) == user}
            if fresh := own - deleted:
                self._delete(sorted(fresh))
                deleted |= fresh
            elif len(found) < BATCH:
                return
            else:
                raise StoreError("it still lists deleted facts, or ignores the filter that where= gives")


def _by_mapping(key: str, value: str) -> dict[str, Any]:
    return {"filter": {key: value}}


def _by_function(key: str, value: str) -> dict[str, Any]:
    return {"filter": lambda document: document.metadata.get(key) == value}
