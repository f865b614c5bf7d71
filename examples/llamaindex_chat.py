"""A LlamaIndex chat engine that remembers across sessions. Ana is fictional.

pip install ".[llamaindex]" && python examples/llamaindex_chat.py
"""

from typing import Any

from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.llms import CompletionResponse, CompletionResponseGen, CustomLLM, LLMMetadata

from jepa_memory import LLM, JepaMemoryError, Memory
from jepa_memory.interfaces.llamaindex import ChatMemory, MemoryRetriever


class ConfiguredModel(CustomLLM):
    """The LLM from the environment. Any LlamaIndex LLM can take its place."""

    llm: LLM | None

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata()

    def complete(self, prompt: str, formatted: bool = False, **_: Any) -> CompletionResponse:
        if self.llm:
            return CompletionResponse(text=self.llm.complete([{"role": "user", "content": prompt}]))
        print(f"(No LLM is configured. It would be told: {prompt})")
        return CompletionResponse(text="Noted.")

    def stream_complete(self, prompt: str, formatted: bool = False, **_: Any) -> CompletionResponseGen:
        yield self.complete(prompt)


def main() -> None:
    with Memory(":memory:") as memory:
        for day, text in [("monday", "I'm allergic to peanuts."), ("friday", "Suggest a snack without my allergen.")]:
            conversation = ChatMemory(memory, user="ana", session=day, marks=True)
            engine = SimpleChatEngine.from_defaults(llm=ConfiguredModel(llm=memory.llm), memory=conversation)
            print(f"\nAna, on {day}: {text}")
            print(f"Engine: {engine.chat(text)}")

        print("\nRetriever:", MemoryRetriever(memory, user="ana", k=1).retrieve("Any allergies?")[0].text)


if __name__ == "__main__":
    try:
        main()
    except JepaMemoryError as error:
        raise SystemExit(error) from None
