"""A LangChain agent that remembers across threads. Ana is fictional.

pip install ".[langchain]" && python examples/langchain_agent.py
"""

from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import HumanMessage, convert_to_openai_messages

from jepa_memory import LLM, JepaMemoryError, Memory
from jepa_memory.interfaces.langchain import MemoryMiddleware, MemoryRetriever, MemoryStore


class ConfiguredModel(SimpleChatModel):
    """The LLM from the environment. Any LangChain chat model can take its place."""

    llm: LLM | None

    @property
    def _llm_type(self) -> str:
        return "configured"

    def _call(self, messages: Any, *_: Any, **__: Any) -> str:
        if self.llm:
            return self.llm.complete(convert_to_openai_messages(messages))
        print(f"(No LLM is configured. It would be told: {messages[0].text})")
        return "Noted."


def main() -> None:
    with Memory(":memory:") as memory:
        agent = create_agent(
            ConfiguredModel(llm=memory.llm),
            system_prompt="Answer in one sentence.",
            middleware=[MemoryMiddleware(memory, user="ana")],
            store=(store := MemoryStore(memory, user_at=0)),
        )
        for thread, text in [
            ("monday", "I'm allergic to peanuts."),
            ("friday", "Suggest a snack without my allergen."),
        ]:
            print(f"\nAna, on {thread}: {text}")
            state = agent.invoke({"messages": [HumanMessage(text)]}, {"configurable": {"thread_id": thread}})
            print(f"Agent: {state['messages'][-1].text}")

        store.put(("ana", "notes"), "commute", {"text": "I cycle to work"})
        print("\nStore:", store.search(("ana",), query="How do I get to the office?", limit=1)[0].value)
        print("Retriever:", MemoryRetriever(memory, user="ana", k=1).invoke("Any allergies?")[0].page_content)


if __name__ == "__main__":
    try:
        main()
    except JepaMemoryError as error:
        raise SystemExit(error) from None
