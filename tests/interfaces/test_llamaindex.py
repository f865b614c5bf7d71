import asyncio

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.llms import ChatMessage, MockLLM
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.workflow import Context

from jepa_memory import InputError
from jepa_memory.interfaces.llamaindex import ChatMemory, MemoryRetriever
from tests.support.memories import opened, texts


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


def scripted(*replies):
    """An LLM, and the prompts that it gets."""
    prompts, waiting = [], list(replies)

    def respond(messages, **_):
        prompts.append([(message.role.value, message.content) for message in messages])
        reply = waiting.pop(0)
        return ChatMessage(reply if isinstance(reply, str) else [reply], role="assistant")

    return MockFunctionCallingLLM(response_generator=respond), prompts


def stored(memory):
    return texts(memory.list(user="ana", kind="message"))


def used(memory):
    with memory._workspace.store.reading("ana") as tables:
        return [(pair.query, pair.id) for pair in tables.pairs() if pair.origin == "used"]


def test_the_retriever_feeds_a_query_engine_with_its_users_memories(memory):
    home, _ = memory.add_many(["I live in Porto", "I keep bees"], user="ana")
    memory.add("I live in Oslo", user="ben")
    retriever = MemoryRetriever(memory, user="ana", k=1)
    answer = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("Where do I live?")
    assert "Porto" in str(answer) and "Oslo" not in str(answer)
    assert [node.node_id for node in asyncio.run(retriever.aretrieve("Where do I live?"))] == [home.id]


def test_a_chat_engine_remembers_across_sessions_and_logs_what_it_used(memory):
    llm, prompts = scripted("Noted.", "An apple. [[used: 1]]", "No idea.")
    allergy = memory.add("I'm allergic to peanuts", user="ana")
    SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana")).chat("I live in Porto")
    assert texts(memory.list(user="ana")) == [allergy.text, "I live in Porto"] and "[[used" not in str(prompts)
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana", marks=True))
    assert str(engine.chat("A snack for someone allergic?")) == "An apple."
    (role, system), question = prompts[1]
    assert role == "system" and "Porto" in system and question[1] not in system
    assert used(memory) == [(question[1], allergy.id)] and stored(memory)[-1] == "An apple."
    SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ben")).chat("Any allergies?")
    assert prompts[2] == [("user", "Any allergies?")]


def test_an_agent_keeps_tool_traffic_in_the_conversation_and_out_of_the_store(memory):
    def weather() -> str:
        """Today's weather."""
        return "I love rain"

    async def run():
        conversation = ChatMemory(memory, user="ana", marks=True)
        return await FunctionAgent(llm=llm, tools=[weather]).run("How is the weather?", memory=conversation)

    home = memory.add("I live in Porto", user="ana")
    llm, prompts = scripted(ToolCallBlock(tool_call_id="1", tool_name="weather"), "Wet. [[used: 1]]")
    assert str(asyncio.run(run())) == "Wet."
    assert [role for role, _ in prompts[1]] == ["system", "user", "assistant", "tool"] and "Porto" in prompts[1][0][1]
    assert stored(memory) == ["How is the weather?", "Wet."] and used(memory) == [("How is the weather?", home.id)]


def test_a_resent_history_is_stored_once_and_a_session_resumes(memory):
    llm, prompts = scripted("One.", "Two.", "Three.")
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana", session="s"))
    engine.chat("First")
    engine.chat("Second", chat_history=[ChatMessage("Be brief.", role="system"), *engine.chat_history])
    assert prompts[1][0][1].startswith("Be brief.")
    engine.reset()
    assert engine.chat_history == [] and stored(memory) == ["First", "One.", "Second", "Two."]
    resumed = ChatMemory.from_defaults(memory=memory, user="ana", session="s", turns=1)
    SimpleChatEngine.from_defaults(llm=llm, memory=resumed).chat("Third")
    assert [text for _, text in prompts[2][1:]] == ["Second", "Two.", "Third"]


@pytest.mark.parametrize("resumed", [False, True])
def test_an_erasure_reaches_an_open_conversation(memory, resumed):
    llm, prompts = scripted("Noted.", "Canberra.", "Hello.")
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana", session="s"))
    engine.chat("I'm allergic to peanuts")
    engine.chat("What is the capital of Australia?")
    if resumed:
        engine = SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana", session="s"))
    memory.forget(memory.list(user="ana")[0].id, user="ana")
    engine.chat("Hi")
    assert "peanuts" not in str(prompts[2]) and "Canberra" in str(prompts[2])
    memory.forget_user("ana")
    assert {message.content for message in engine.chat_history} == {"[erased]"}


@pytest.mark.parametrize("under_way", [False, True])
def test_an_erasure_drops_the_tool_traffic_of_finished_turns(memory, under_way):
    conversation = ChatMemory(memory, user="ana")
    call = ToolCallBlock(tool_call_id="1", tool_name="search", tool_kwargs={"query": "epilepsy"})
    conversation.put(ChatMessage("I have epilepsy", role="user"))
    conversation.put_messages([ChatMessage([call], role="assistant"), ChatMessage("On epilepsy", role="tool")])
    reply = ChatMessage("Noted.", role="assistant")
    if not under_way:
        conversation.put(reply)
        assert len(conversation.get_all()) == 4
    memory.forget_user("ana")
    if under_way:
        assert len(conversation.get_all()) == 3
        conversation.put(reply)
    conversation.put(ChatMessage("Hi", role="user"))
    assert "epilepsy" not in repr(conversation.get())


def test_tool_traffic_goes_only_with_an_erasure_that_follows_it(memory):
    conversation = ChatMemory(memory, user="ana")
    conversation.put(ChatMessage("Hi", role="user"))
    memory.forget_user("ana")
    conversation.reset()
    turn = [ChatMessage("Weather?"), ChatMessage("Rain", role="tool"), ChatMessage("Wet.", role="assistant")]
    conversation.put_messages(turn)
    assert conversation.get_all() == turn
    conversation.set(turn[1:])
    memory.forget_user("ana")
    assert "Rain" not in repr(conversation.get_all())


def test_an_open_conversation_keeps_what_is_off_the_record(memory):
    llm, prompts = scripted("Understood.", "Yes.")
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana"))
    engine.chat("Off the record, I am leaving my job")
    engine.chat("Is that wise?")
    assert "leaving" in str(prompts[1]) and "Understood" in str(prompts[1]) and "leaving" not in str(stored(memory))


@pytest.mark.filterwarnings("ignore:Skipping serialization")
def test_a_saved_agent_context_loads_and_goes_on(memory):
    async def run():
        agent = FunctionAgent(llm=llm)
        await agent.run("First", ctx=(context := Context(agent)), memory=ChatMemory(memory, user="ana", session="s"))
        loaded = Context.from_dict(agent, context.to_dict())
        await agent.run("Second", ctx=loaded, memory=ChatMemory(memory, user="ana", session="s"))

    llm, prompts = scripted("One.", "Two.")
    asyncio.run(run())
    assert [text for _, text in prompts[1][1:]] == ["First", "One.", "Second"]


def test_bad_arguments_are_refused_at_once(memory):
    with pytest.raises(InputError, match=r"jepa_memory\.Memory"):
        ChatMemory("memories.db", user="ana")
    with pytest.raises(InputError, match="user"):
        MemoryRetriever(memory, user="")
    with pytest.raises(InputError, match=r"similarity_top_k\. Choose among k, "):
        MemoryRetriever(memory, user="ana", similarity_top_k=3)


@pytest.mark.parametrize("what", ["user", "fact"])
def test_a_reply_under_way_does_not_undo_an_erasure(memory, what):
    fact = memory.add("I'm allergic to quinces", user="ana")
    conversation = ChatMemory(memory, user="ana")
    conversation.put(ChatMessage("Suggest a fruit", role="user"))
    memory.forget(fact.id, user="ana") if what == "fact" else memory.forget_user("ana")
    conversation.put(ChatMessage("No quinces for you.", role="assistant"))
    assert stored(memory) == ["Suggest a fruit"] * (what == "fact") and memory.users() == ["ana"] * (what == "fact")
    assert "quince" not in str(conversation.get())


def test_a_password_that_answers_a_question_is_not_logged(memory, tmp_path):
    memory.add("I'm allergic to peanuts", user="ana")
    llm, _ = scripted("What is your wifi password?", "Thanks. [[used: 1]]", "Bye. [[used: 1]]")
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=ChatMemory(memory, user="ana", marks=True))
    for text in ("Help with my wifi", "Tr0ub4dor&3x", "And now?"):
        engine.chat(text)
    memory._workspace.store.log.flush()
    assert used(memory) and not any(b"Tr0ub4dor" in file.read_bytes() for file in tmp_path.glob("m.db*"))
