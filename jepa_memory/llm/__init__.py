"""Any OpenAI-compatible chat model."""

from jepa_memory.llm.client import LLM

__all__ = ["LLM"]
