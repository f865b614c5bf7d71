import asyncio
import json

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from jepa_memory import CheckpointError, InputError
from jepa_memory.interfaces.langchain import MemoryMiddleware, MemoryRetriever, MemoryStore, PredictorEmbeddings
from jepa_memory.retrieval import Query, predicted
from tests.support.llm_server import LLMServer, Raw, delta, event, status, stream
from tests.support.memories import opened, said, texts

THREAD = {"configurable": {"thread_id": "monday"}}


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


@pytest.fixture
def server():
    with LLMServer() as server:
        yield server


def agent_on(server, memory, user="ana", **options):
    model = ChatOpenAI(base_url=server.url, api_key="none", model="scripted", max_retries=0)
    return create_agent(model, middleware=[MemoryMiddleware(memory, user=user)], **options)


def ask(agent, text, **options):
    return agent.invoke({"messages": [("user", text)]}, THREAD, **options)["messages"][-1].text


def pairs(memory):
    with memory._workspace.store.reading("ana") as tables:
        return [(pair.query, pair.id, pair.origin) for pair in tables.pairs()]


def test_the_retriever_ranks_as_search_does_for_its_user_alone(memory):
    memory.add_many(["I live in Porto", "I keep bees", "I play the oboe"], user="ana")
    memory.add("I live in Oslo", user="ben")
    retriever = MemoryRetriever(memory, user="ana", k=2)
    found = retriever.invoke("Where do I live?")
    hits = memory.search("Where do I live?", user="ana", k=2)
    assert [(each.id, each.page_content) for each in found] == [(hit.id, hit.text) for hit in hits]
    assert found[0].metadata["score"] == pytest.approx(hits[0].score, abs=1e-3)
    history = [HumanMessage("Tell me about the oboe"), AIMessage("Bees, bees and honey")]
    [followed] = asyncio.run(retriever.ainvoke("and what about it?", k=1, history=history))
    assert followed.page_content == "I play the oboe"
    with pytest.raises(InputError, match="no search option search_kwargs"):
        MemoryRetriever(memory, user="ana", search_kwargs={"k": 1})
    with pytest.raises(InputError, match="no search option user"):
        retriever.invoke("Where do I live?", user="ben")


@pytest.mark.parametrize("run", [ask, lambda agent, text: asyncio.run(ask_async(agent, text))])
def test_an_agent_recalls_stores_and_logs_what_it_used(memory, server, run):
    allergy = memory.add("I'm allergic to peanuts", user="ana")
    server.script("Try an apple. [[used: 1]]")
    agent = agent_on(server, memory, system_prompt="Be brief.", checkpointer=InMemorySaver())
    assert run(agent, "Suggest a snack") == "Try an apple."
    system, _ = server.requests[0]["messages"]
    assert system["content"].startswith("Be brief.") and "peanuts" in system["content"]
    assert "peanuts" not in str(agent.get_state(THREAD).values)
    assert pairs(memory) == [("Suggest a snack", allergy.id, "used")]
    server.script("Lovely.")
    run(agent, "I live in Porto")
    stored = memory.list(user="ana", kind="message", session="monday")
    assert texts(stored) == ["Suggest a snack", "Try an apple.", "I live in Porto", "Lovely."]
    assert texts(memory.list(user="ana")) == [allergy.text, "I live in Porto"]


async def ask_async(agent, text):
    return (await agent.ainvoke({"messages": [("user", text)]}, THREAD))["messages"][-1].text


def test_a_streaming_agent_asks_for_no_mark(memory, server):
    memory.add("I'm allergic to peanuts", user="ana")
    opening = event({"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]})
    server.script(stream(opening, delta("An apple."), delta("", "stop"), "data: [DONE]\n\n"))
    chunks = agent_on(server, memory).stream({"messages": [("user", "Suggest a snack")]}, stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in chunks) == "An apple."
    assert "peanuts" in (system := server.requests[0]["messages"][0]["content"]) and "[[used" not in system
    assert texts(memory.list(user="ana", kind="message")) == ["Suggest a snack", "An apple."]


def test_tool_traffic_is_not_stored_and_a_failed_turn_is_not_lost(memory, server):
    def weather() -> str:
        """Today's weather."""
        return "I love rain"

    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    server.script(status(400), Raw([json.dumps({"choices": [{"index": 0, "message": message}]})]), "Wet.")
    agent = agent_on(server, memory, tools=[weather], checkpointer=InMemorySaver())
    with pytest.raises(Exception, match="Scripted"):
        ask(agent, "I live in Porto")
    assert ask(agent, "How is the weather?") == "Wet."
    assert texts(memory.list(user="ana", kind="message")) == ["I live in Porto", "How is the weather?", "Wet."]


def test_one_agent_keeps_its_users_apart(memory, server):
    memory.add("I'm allergic to peanuts", user="ana")
    system = SystemMessage([{"type": "text", "text": "Be brief."}])
    agent = agent_on(server, memory, user=lambda runtime: runtime.context["user"], system_prompt=system)
    for user in ("ben", "ana"):
        ask(agent, "Any allergies?", context={"user": user})
    assert ["peanuts" in str(request) for request in server.requests] == [False, True]
    with pytest.raises(InputError, match="user"):
        ask(agent, "Any allergies?", context={"user": None})


def test_the_store_answers_as_langgraphs_own_does(tmp_path):
    def fill(store):
        store.put(("ana", "notes"), "a", {"text": "I keep bees", "rank": 1})
        store.put(("ana", "notes"), "twin", {"text": "I keep bees", "rank": 2})
        store.put(("ana", "notes", "old"), "a", {"text": "I play the oboe", "rank": 3})
        store.put(("ana", "state"), "k" * 999, {"rank": 4, "nested": {"on": True}})
        store.put(("ben", "notes"), "a", {"text": "I live in Oslo", "rank": 5})
        store.put(("ana", "notes", "old"), "a", {"text": "I play the harp", "rank": 6})
        store.delete(("ana", "notes"), "a")
        store.delete(("ana", "notes"), "absent")

    def answers(store):
        searches = [
            store.search(("ana",)),
            store.search(("ana", "notes"), filter={"rank": {"$gt": 2}}),
            store.search(("ana",), filter={"nested": {"on": True}}),
            store.search(("ana",), limit=1, offset=1),
            store.search(("nobody",), query="bees"),
            [asyncio.run(store.aget(("ben", "notes"), "a"))],
        ]
        return (
            [[(item.namespace, item.key, item.value) for item in items] for items in searches],
            [store.list_namespaces(**how) for how in ({}, {"suffix": ("notes",)}, {"max_depth": 1})],
            store.get(("ana", "notes"), "a"),
        )

    fill(reference := InMemoryStore())
    with opened(tmp_path) as memory:
        fill(MemoryStore(memory, user_at=0))
    with opened(tmp_path) as memory:
        assert answers(MemoryStore(memory, user_at=0)) == answers(reference)
        assert texts(memory.list(user="ana")) == ["I keep bees", "I play the harp"]


def test_the_store_searches_by_meaning_within_a_namespace(memory):
    store = MemoryStore(memory, user_at=1)
    for key, text in enumerate(["I keep bees", "I cycle to work", "I play the oboe"]):
        store.put(("notes", "ana"), str(key), {"content": text})
    store.put(("notes", "ana"), "plain", {"content": "My instrument is tuned"}, index=False)
    store.put(("drafts", "ana"), "0", {"title": "Which instrument do I play"}, index=["title"])
    store.put(("notes", "ben"), "0", {"content": "I play an instrument"})
    assert [item.key for item in store.search(("notes", "ana"), query="Which instrument do I play?", limit=1)] == ["2"]
    assert [item.score is None for item in store.search(("notes", "ana"), query="music")] == [False] * 3 + [True]
    with pytest.raises(InputError, match="names no user"):
        store.search(("notes",), query="music")


def test_the_store_never_takes_a_category_for_the_user(memory):
    with pytest.raises(InputError, match="user_at=1"):
        MemoryStore(memory)
    store = MemoryStore(memory, user_at=1)
    for user in ("ana", "ben"):
        store.put(("documents", user), "drink", {"text": "I love tea"})
    memory.forget_user("ana")
    assert memory.users() == ["ben"] and store.list_namespaces() == [("documents", "ben")]


def test_erasure_passes_between_items_and_facts_and_spares_other_items(memory, tmp_path):
    store, place = MemoryStore(memory, user_at=0), ("ana", "notes")
    for key, text in {"then": "I love sushi", "now": "I hate sushi", "pet": "My axolotl is shy"}.items():
        store.put(place, key, {"text": text})
    store.delete(place, "now")
    assert store.get(place, "then").value == {"text": "I love sushi"}
    assert not any(b"hate sushi" in file.read_bytes() for file in tmp_path.glob("m.db*"))
    memory.forget(memory.search("axolotl", user="ana")[0].id, user="ana")
    assert not any(b"axolotl" in file.read_bytes() for file in tmp_path.glob("m.db*"))
    assert [item.key for item in store.search(place)] == ["then"] and "axolotl" not in str(memory.values(user="ana"))
    with pytest.raises(InputError, match="not JSON"):
        store.put(place, "then", {"text": "I keep bees", "bad": object()})
    assert texts(memory.list(user="ana")) == [store.get(place, "then").value["text"]] == ["I love sushi"]
    memory.forget_user("ana")
    assert store.list_namespaces() == []


def test_the_embeddings_change_queries_only(tmp_path, encoder):
    with opened(tmp_path, checkpoint="default") as memory:
        checkpoint = memory.checkpoint()
    embeddings, text = PredictorEmbeddings(), "Suggest a snack"
    assert np.array_equal(embeddings.embed_documents([text]), encoder.documents([text]))
    assert np.array_equal(embeddings.embed_query(text), predicted(Query.encode(encoder, text), checkpoint))
    assert not np.allclose(embeddings.embed_query(text), encoder.queries([text])[0], atol=1e-4)
    assert PredictorEmbeddings(checkpoint).embed_documents([]) == []
    with pytest.raises(CheckpointError):
        PredictorEmbeddings(tmp_path / "absent")


@pytest.mark.parametrize("what", ["user", "fact"])
def test_a_run_under_way_does_not_undo_an_erasure(memory, server, what):
    fact = memory.add("I'm allergic to quinces", user="ana")

    def erase() -> str:
        """Erases."""
        memory.forget(fact.id, user="ana") if what == "fact" else memory.forget_user("ana")
        return "Done"

    call = {"id": "1", "type": "function", "function": {"name": "erase", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    server.script(Raw([json.dumps({"choices": [{"index": 0, "message": message}]})]), "No quinces for you.")
    assert ask(agent_on(server, memory, tools=[erase]), "I'm allergic to quinces. What is a fugue?").startswith("No")
    assert "quince" not in str(memory.list(user="ana", kind=("fact", "message"), retired=True))
    assert "quince" not in str(server.requests[1]["messages"][:-3])
    assert memory.users() == ["ana"] * (what == "fact")


@pytest.mark.parametrize("stop", ["model", "tools", "MemoryMiddleware.after_agent"])
@pytest.mark.parametrize("what", ["nothing", "message", "other fact", "user", "returning user"])
def test_a_run_that_another_process_resumes_does_not_undo_an_erasure(memory, server, tmp_path, what, stop):
    def weather() -> str:
        """Today's weather."""
        return "Wet"

    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    calling = Raw([json.dumps({"choices": [{"index": 0, "message": message}]})])
    server.script(status(400) if stop == "model" else calling, "No quinces for you.", "Hello.")
    options = {"tools": [weather], "checkpointer": InMemorySaver()}
    if stop == "model":
        with pytest.raises(Exception, match="Scripted"):
            ask(agent_on(server, memory, **options), "I'm allergic to quinces")
    else:
        ask(agent_on(server, memory, **options), "I'm allergic to quinces", interrupt_before=[stop])
    if what == "message":
        memory.forget(memory.list(user="ana", kind="message")[0].id, user="ana")
    if what.endswith("user"):
        memory.forget_user("ana")
    if what in ("other fact", "returning user"):
        jazz = memory.add("I love jazz", user="ana")
    if what == "other fact":
        memory.forget(jazz.id, user="ana")
    with opened(tmp_path) as other:
        agent = agent_on(server, other, **options)
        assert list(agent.invoke(None, THREAD)) == ["messages"]
        left = [text for text in texts(memory.list(user="ana", kind=("fact", "message"))) if "quince" in text]
        expected = ["I'm allergic to quinces"] * 2 * (what in ("nothing", "other fact"))
        assert sorted(left) == expected + ["No quinces for you."] * (what == "nothing")
        assert memory.users() == ["ana"] * (what != "user")
        ask(agent, "Good morning")
    assert texts(memory.list(user="ana", kind="message"))[-2:] == ["Good morning", "Hello."]


@pytest.mark.parametrize("same_process", [False, True])
def test_a_run_resumed_after_an_erasure_is_not_logged(memory, server, same_process):
    server.script(status(400), "Go on. [[used: 1]]")
    saver = InMemorySaver()
    agent = agent_on(server, memory, checkpointer=saver)
    with pytest.raises(Exception, match="Scripted"):
        ask(agent, "I have epilepsy. Can I go swimming?")
    memory.forget_user("ana")
    memory.add("I love swimming", user="ana")
    (agent if same_process else agent_on(server, memory, checkpointer=saver)).invoke(None, THREAD)
    memory._workspace.store.log.flush()
    with memory._workspace.store.reading("ana") as tables:
        assert tables.retrievals() == [] and tables.pairs() == []


def test_a_message_whose_run_failed_does_not_return_after_its_user_is_erased(memory, server, tmp_path):
    server.script(status(400), status(400), "Hello.")
    agent = agent_on(server, memory, checkpointer=InMemorySaver())
    with pytest.raises(Exception, match="Scripted"):
        ask(agent, "I have epilepsy")
    memory.forget_user("ana")
    with pytest.raises(Exception, match="Scripted"):
        ask(agent, "Hello?")
    ask(agent, "Anyone there?")
    assert texts(memory.list(user="ana", kind="message")) == ["Hello?", "Anyone there?", "Hello."]
    memory._workspace.store.log.flush()
    assert not any(b"epilepsy" in file.read_bytes() for file in tmp_path.glob("m.db*"))


def test_a_model_that_streams_to_its_own_callback_is_asked_for_no_mark(memory, server):
    memory.add("I'm allergic to peanuts", user="ana")
    opening = event({"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]})
    server.script(stream(opening, delta("An apple."), delta("", "stop"), "data: [DONE]\n\n"))
    model = ChatOpenAI(base_url=server.url, api_key="none", model="scripted", streaming=True)
    ask(create_agent(model, middleware=[MemoryMiddleware(memory, user="ana")]), "Suggest a snack")
    assert "peanuts" in str(server.requests) and "[[used" not in str(server.requests)


def test_an_erasure_before_the_first_model_call_does_not_lose_the_message(memory, server):
    jazz = memory.add("I love jazz", user="ana")

    @before_model
    def erase(state, runtime):
        memory.forget(jazz.id, user="ana")

    server.script("Lovely.")
    model = ChatOpenAI(base_url=server.url, api_key="none", model="scripted", max_retries=0)
    ask(create_agent(model, middleware=[MemoryMiddleware(memory, user="ana"), erase]), "I live in Porto")
    assert texts(memory.list(user="ana")) == ["I live in Porto"]


def test_a_failed_run_gives_its_facts_and_later_model_calls_do_not_recall_the_message(memory, server):
    server.script(status(400), status(400), "Lovely.")
    agent = agent_on(server, memory, checkpointer=InMemorySaver())
    for given in ({"messages": [("user", "I live in Porto")]}, None):
        with pytest.raises(Exception, match="Scripted"):
            agent.invoke(given, THREAD)
    assert len(server.requests[1]["messages"]) == 1
    ask(agent, "What is a fugue?")
    assert texts(memory.list(user="ana")) == ["I live in Porto"]


def test_a_password_that_answers_a_question_is_not_logged(memory, server, tmp_path):
    memory.add("I'm allergic to peanuts", user="ana")
    server.script("What is your wifi password?", "Thanks. [[used: 1]]", "Bye. [[used: 1]]")
    agent = agent_on(server, memory, checkpointer=InMemorySaver())
    for text in ("Help with my wifi", "Tr0ub4dor&3x", "And now?"):
        ask(agent, text)
    MemoryRetriever(memory, user="ana").invoke("Tr0ub4dor&3x", history=[AIMessage("What is your wifi password?")])
    memory._workspace.store.log.flush()
    assert pairs(memory) and not any(b"Tr0ub4dor" in file.read_bytes() for file in tmp_path.glob("m.db*"))


@pytest.mark.parametrize("overwritten", [False, True])
@pytest.mark.parametrize("stated", ["said before", "said after", "added"])
def test_the_store_changes_no_fact_that_is_not_its_own(memory, stated, overwritten):
    store, place, text = MemoryStore(memory, user_at=0), ("ana", "notes"), "I'm allergic to peanuts"
    if stated == "said after":
        store.put(place, "a", {"text": text})
    memory.add(text, user="ana") if stated == "added" else memory.observe(said(text), user="ana")
    for key in "ab":
        store.put(place, key, {"text": text})
    store.delete(place, "a")
    if overwritten:
        store.put(place, "b", {"text": "Buy printer paper"})
        assert texts(memory.list(user="ana")) == [text, "Buy printer paper"]
    store.delete(place, "b")
    assert texts(memory.list(user="ana")) == texts(memory.list(user="ana", retired=True)) == [text]
    assert texts(memory.list(user="ana", kind="message")) == [text] * (stated != "added")


def test_a_fact_that_an_item_only_repeated_goes_with_its_session(memory):
    store, place = MemoryStore(memory, user_at=0), ("ana", "notes")
    memory.observe(said("I cycle to work"), user="ana", session="monday")
    store.put(place, "a", {"text": "I cycle to work"})
    store.delete(place, "a")
    memory.forget_session("monday", user="ana")
    assert memory.list(user="ana") == []


def test_a_change_back_is_stored_after_runs_that_gave_no_reply(memory, server):
    server.script(*[status(400)] * 3)
    homes = ["I live in Oslo", "I live in Rome", "I live in Oslo"]
    for home in homes:
        with pytest.raises(Exception, match="Scripted"):
            ask(agent_on(server, memory), home)
    assert texts(memory.list(user="ana", kind="message")) == homes


@pytest.mark.parametrize("later", [[], ["I live in Paris"], ["I keep bees"]])
def test_deleting_an_item_leaves_none_of_its_wordings_and_undoes_what_they_replaced(memory, later):
    store, place = MemoryStore(memory, user_at=0), ("ana", "notes")
    memory.observe([said("I live in Oslo"), said("I keep bees")], user="ana")
    for text in ("I live in Rome", *later):
        store.put(place, "a", {"text": text})
    store.delete(place, "a")
    assert texts(memory.list(user="ana", retired=True)) == ["I live in Oslo", "I keep bees"]
    assert texts(memory.list(user="ana")) == ["I live in Oslo", "I keep bees"]
