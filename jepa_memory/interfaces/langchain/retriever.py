"""One user's memories as a LangChain retriever."""

import asyncio
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever

from jepa_memory import checks
from jepa_memory.interfaces.adapters import metadata, require_memory, search_options
from jepa_memory.memory import Memory

_ROLES = {"human": "user", "ai": "assistant"}


class MemoryRetriever(BaseRetriever):
    """Retrieves one user's memories. Other keywords, here or for one `invoke`, are those of `Memory.search`."""

    _memory: Memory
    _user: str
    _options: dict[str, Any]

    def __init__(self, memory: Memory, *, user: str, **options: Any) -> None:
        super().__init__()
        self._memory, self._user = require_memory(memory), checks.name(user, "user")
        self._options = search_options(options)

    def _get_relevant_documents(self, query: str, *, run_manager: Any, **options: Any) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own
        options = self._options | search_options(options)
        history = options.get("history")
        if history is not None:
            options["history"] = [
                {"role": _ROLES[turn.type], "content": turn.text} if isinstance(turn, BaseMessage) else turn
                for turn in checks.items(history, "history")
                if not isinstance(turn, BaseMessage) or turn.type in _ROLES
            ]
        return [
            Document(hit.document, id=hit.id, metadata=metadata(hit) | {"score": hit.score})
            for hit in self._memory.search(query, user=self._user, **options)
        ]

    async def _aget_relevant_documents(self, query: str, *, run_manager: Any, **options: Any) -> list[Document]:
        return await asyncio.to_thread(self._get_relevant_documents, query, run_manager=run_manager, **options)
