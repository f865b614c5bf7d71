"""Adapters for LangChain and LangGraph."""

from jepa_memory.extras import needs

with needs("langchain"):
    from jepa_memory.interfaces.langchain.middleware import MemoryMiddleware
    from jepa_memory.interfaces.langchain.retriever import MemoryRetriever
    from jepa_memory.interfaces.langchain.store import MemoryStore
    from jepa_memory.interfaces.langchain.vector_store import PredictorEmbeddings, VectorStoreTier

__all__ = ["MemoryMiddleware", "MemoryRetriever", "MemoryStore", "PredictorEmbeddings", "VectorStoreTier"]
