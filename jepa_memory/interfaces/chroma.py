"""A Chroma collection as the external tier."""

from typing import Any

from jepa_memory.encoders import Array, EncoderSpec, load_encoder
from jepa_memory.errors import InputError
from jepa_memory.extras import needs
from jepa_memory.interfaces.vector_database import OWNER, Document, VectorDatabase

with needs("chroma"):
    from chromadb import Collection

__all__ = ["ChromaTier"]


class ChromaTier(VectorDatabase):
    """`encoder` names the model behind the collection's vectors. With None, its own embedding function is used."""

    def __init__(
        self,
        collection: Collection,
        *,
        encoder: str | EncoderSpec | None,
        user_key: str | None = "user",
        mirror: bool = False,
        timeout: float = 10,
    ) -> None:
        if not isinstance(collection, Collection):
            raise InputError("collection must be a Chroma collection, as from client.get_or_create_collection().")
        super().__init__(encoder=encoder, user_key=user_key, mirror=mirror, timeout=timeout)
        self._collection: Any = collection

    def _search(self, query: str, vector: Array | None, key: str | None, user: str, k: int) -> list[Document]:
        if vector is None and self.encoder:
            vector = load_encoder(self.encoder).queries([query])[0]
        found = self._collection.query(
            **({"query_texts": [query]} if vector is None else {"query_embeddings": vector[None]}),
            where=key and {key: user},
            n_results=k,
            include=["documents", "metadatas"],
        )
        rows = zip(found["ids"][0], found["documents"][0], found["metadatas"][0], strict=True)
        return [Document(id, text or "", metadata or {}) for id, text, metadata in rows]

    def _sample(self) -> tuple[str, Any] | None:
        """Pick the shortest of a few documents, as encoders cut long texts at different lengths."""
        found = self._collection.get(limit=5, include=["documents", "embeddings"])
        rows = [row for row in zip(found["documents"], found["embeddings"], strict=True) if row[0]]
        return min(rows, key=lambda row: len(row[0]), default=None)

    def _add(self, documents: list[Document], vectors: Array | None) -> None:
        ids, texts, metadatas = map(list, zip(*documents, strict=True))
        if vectors is None and self.encoder:
            vectors = load_encoder(self.encoder).documents(texts)
        self._collection.upsert(ids=ids, documents=texts, metadatas=metadatas, embeddings=vectors)

    def _delete(self, ids: list[str]) -> None:
        self._collection.delete(ids=ids)

    def _delete_user(self, user: str) -> None:
        self._collection.delete(where={OWNER: user})
