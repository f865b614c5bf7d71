"""The tools, over MCP and as OpenAI functions, and AsyncMemory."""

import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace

import mcp
import openai
import pytest

from jepa_memory import AsyncMemory, Hit, InputError, Memory, MemoryTools, NotFoundError
from jepa_memory.interfaces.hits import without_repeats
from jepa_memory.learning.feedback import logged_users
from jepa_memory.store import open_store
from tests.support.llm_server import LLMServer, Raw
from tests.support.memories import Clock, opened, said, texts

# The real command, with a library that prints while the store opens and during a call.
NOISY = """
import os
from jepa_memory.interfaces.cli.main import main
from jepa_memory.memory import Memory
opening, adding = Memory.__init__, Memory.add
Memory.__init__ = lambda *given, **named: (print("noise"), opening(*given, **named))[1]
Memory.add = lambda *given, **named: (print("noise"), os.write(1, b"noise"), adding(*given, **named))[2]
main()
"""


@pytest.fixture
def memory(tmp_path, encoder):
    with opened(tmp_path, encoder=encoder) as memory:
        yield memory


def test_an_mcp_client_over_stdio(tmp_path, memory):
    arguments = ["-m", "jepa_memory", "mcp", "--db", str(tmp_path / "m.db"), "--user", "ana", "--scope", "app=desk"]
    bens = memory.add("I love crisps", user="ben")

    async def session():
        server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with mcp.Client(server) as client:

            async def call(name, **given):
                result = await client.call_tool(name, given)
                assert not result.is_error and json.loads(result.content[0].text) == result.structured_content
                return result.structured_content

            listed = (await client.list_tools()).tools
            functions = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in listed]
            assert functions == [schema["function"] for schema in MemoryTools(memory).schemas]
            assert [tool.name for tool in listed if tool.annotations.destructive_hint] == ["forget"]
            allergy = await call("remember", text="I'm allergic to peanuts", tags=["health"], importance=0.9)
            pottery = await call("remember", text="週末は京都で陶芸を習っています")
            assert (allergy["tags"], allergy["importance"]) == (["health"], 0.9)
            assert {hit["id"] for hit in (await call("recall", query="snack"))["hits"]} == {
                allergy["id"],
                pottery["id"],
            }
            assert len((await call("recall", query="snack", tag="health"))["hits"]) == 1
            await call("feedback", query="snack", relevant=[allergy["id"]])
            for name, given in [("forget", {"id": bens.id}), ("recall", {"query": "a", "user": "ben"}), ("other", {})]:
                assert (await client.call_tool(name, given)).is_error
            assert (await call("forget", id=pottery["id"]))["ids"] == [pottery["id"]]
            return allergy["id"]

    kept = asyncio.run(session())
    assert [(fact.id, fact.metadata) for fact in memory.list(user="ana")] == [(kept, {"app": "desk"})]
    store = open_store(tmp_path / "m.db")
    assert [(query.text, query.relevant) for query in logged_users(store, "ana")[0].queries] == [("snack", (kept,))]
    store.close()


def test_only_json_rpc_is_on_standard_output():
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    requests = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "remember", "arguments": {"text": "I love tea"}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", NOISY, "mcp"], text=True, **pipes) as process:
        for request in requests:
            print(json.dumps({"jsonrpc": "2.0"} | request), file=process.stdin, flush=True)
            if "id" in request:
                reply = json.loads(process.stdout.readline())
                assert reply["id"] == request["id"] and not reply["result"].get("isError")
        rest, errors = process.communicate()
    assert (process.returncode, rest, errors.count("noise")) == (0, "", 3)


def test_the_openai_sdk_calls_the_functions(memory):
    tools = MemoryTools(memory, user="ana")
    arguments = json.dumps({"text": "I love tea", "tags": ["drinks"], "importance": None})
    calls = [{"id": "c1", "type": "function", "function": {"name": "remember", "arguments": arguments}}]
    reply = {"choices": [{"index": 0, "message": {"role": "assistant", "tool_calls": calls}}]}
    with LLMServer(Raw([json.dumps(reply)]), "Done.") as server, openai.OpenAI(base_url=server.url, api_key="x") as sdk:
        messages = [said("Remember that I love tea")]
        message = sdk.chat.completions.create(model="m", messages=messages, tools=tools.schemas).choices[0].message
        sdk.chat.completions.create(model="m", messages=[*messages, message, *map(tools.dispatch, message.tool_calls)])
    (fact,) = memory.list(user="ana", tag="drinks")
    answer = server.requests[1]["messages"][-1]
    assert (answer["role"], answer["tool_call_id"], json.loads(answer["content"])["id"]) == ("tool", "c1", fact.id)
    assert "anyOf" not in str(server.requests[0]["tools"])


@pytest.mark.parametrize("arguments", ["{", "[]", "", '{"text": " "}', '{"text": "a", "importance": 9}', {"text": 1}])
def test_a_models_mistake_goes_back_to_the_model(memory, arguments):
    answer = MemoryTools(memory).dispatch({"id": "c1", "function": {"name": "remember", "arguments": arguments}})
    assert json.loads(answer["content"]).keys() == {"error"} and memory.users() == []


def test_recall_finds_messages_too_but_none_that_is_outdated_or_repeats_a_fact(memory):
    home = memory.observe(said("I live in Oslo")).facts[0]
    memory.update(home.id, text="I live in Rome")
    memory.add("I love tea")
    messages = [said("Be brief.", "system"), said("I love tea."), said("The ferry leaves from pier 9", "assistant")]
    memory.observe(messages, extract=False)
    hits = MemoryTools(memory).call("recall", {"query": "Which pier does the ferry leave from?"})["hits"]
    assert (hits[0]["text"], hits[0]["kind"], hits[0]["role"]) == (messages[2]["content"], "message", "assistant")
    assert {(hit["text"], hit["kind"]) for hit in hits[1:]} == {("I live in Rome", "fact"), ("I love tea", "fact")}
    assert len(hits) == 3


def test_the_tools_list_update_and_read_the_profile(memory):
    tools = MemoryTools(memory, user="ana")
    name, tea, home = (memory.add(text, user="ana") for text in ("My name is Ana", "I love tea", "I live in Oslo"))
    bens = memory.add("I love crisps", user="ben")
    page = tools.call("list", {"limit": 2})
    assert ([fact["id"] for fact in page["items"]], page["total"], page["next_offset"]) == ([home.id, tea.id], 3, 2)
    page = tools.call("list", {"limit": 1, "offset": 2})
    assert ([fact["id"] for fact in page["items"]], page["next_offset"]) == ([name.id], None)
    moved = tools.call("update", {"id": home.id, "text": "I live in Rome", "tags": ["home"]})
    assert tools.call("list", {"tag": "home", "category": ""})["items"] == [moved]
    assert texts(memory.history(moved["id"], user="ana")) == ["I live in Oslo", "I live in Rome"]
    answer = tools.dispatch({"id": "c1", "function": {"name": "profile", "arguments": ""}})
    assert json.loads(answer["content"]) == memory.profile(user="ana") and "Ana" in answer["content"]
    with pytest.raises(InputError, match="nothing to update"):
        tools.call("update", {"id": tea.id})
    with pytest.raises(NotFoundError):
        tools.call("update", {"id": bens.id, "text": "I hate crisps"})


def test_the_tools_take_metadata_and_where(memory):
    tools = MemoryTools(memory)
    for project in ("shop", "blog"):
        tools.call("remember", {"text": "I love tea", "metadata": {"project": project}})
    tools.call("remember", {"text": "My name is Ana"})
    assert len(tools.call("recall", {"query": "tea"})["hits"]) == 3
    shop = {"where": {"project": "shop"}}
    for found in (tools.call("recall", {"query": "tea"} | shop)["hits"], tools.call("list", shop)["items"]):
        assert [each["metadata"] for each in found] == [{"project": "shop"}]
    assert "Ana" in str(tools.call("profile", {})) and "Ana" not in str(tools.call("profile", shop))


def test_the_model_cannot_leave_a_pinned_scope(memory):
    others = [memory.add("My name is Ana"), memory.add("I live in Oslo", metadata={"project": "blog"})]
    tools = MemoryTools(memory, scope={"project": "shop"})
    own = tools.call("remember", {"text": "I live in Rome", "metadata": {"agent": "a", "project": "shop"}})
    assert own["metadata"] == {"agent": "a", "project": "shop"}
    assert [hit["id"] for hit in tools.call("recall", {"query": "Where do I live?"})["hits"]] == [own["id"]]
    assert tools.call("list", {"where": {}})["items"] == [own] and "Ana" not in str(tools.call("profile", {}))
    for away in ({"project": "blog"}, {"project": None}):
        for name, given in [
            ("remember", {"text": "I love tea", "metadata": away}),
            ("recall", {"query": "tea", "where": away}),
            ("list", {"where": away}),
            ("profile", {"where": away}),
        ]:
            with pytest.raises(InputError, match="has fixed 'project'"):
                tools.call(name, given)
    for id in (*(fact.id for fact in others), "absent"):
        for name, given in [
            ("forget", {"id": id}),
            ("update", {"id": id, "importance": 0}),
            ("feedback", {"query": "a", "relevant": [id]}),
            ("feedback", {"query": "a", "irrelevant": [id]}),
        ]:
            with pytest.raises(NotFoundError, match="There is no memory"):
                tools.call(name, given)
    moved = tools.call("update", {"id": own["id"], "text": "I live in Lima"})
    assert moved["metadata"] == own["metadata"]
    assert moved["id"] in tools.call("forget", {"id": moved["id"]})["ids"] and memory.list() == others


def test_a_pinned_model_cannot_erase_what_another_scope_also_holds(memory):
    facts = [memory.add("I play the cello", metadata={"project": project}) for project in ("shop", "blog")]
    with pytest.raises(InputError, match="Nothing was erased"):
        MemoryTools(memory, scope={"project": "shop"}).call("forget", {"id": facts[0].id})
    assert memory.list() == facts


def test_a_pinned_model_is_not_told_the_names_of_key_values(memory, caplog):
    fact = memory.add("I play the cello", metadata={"project": "shop"})
    memory.set_value("blog-draft", "I play the cello")
    erased = MemoryTools(memory, scope={"project": "shop"}).call("forget", {"id": fact.id})
    assert erased["ids"] == [fact.id] and "blog-draft" not in str(erased) and "blog-draft" in caplog.text


def test_async_memory_has_every_method_with_its_signature():
    for name, method in inspect.getmembers(Memory, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.iscoroutinefunction(getattr(AsyncMemory, name))
            assert inspect.signature(getattr(AsyncMemory, name)) == inspect.signature(method)
    with pytest.raises(InputError, match=r"AsyncMemory\(Memory"):
        AsyncMemory("memories.db")


def test_async_memory_leaves_the_loop_free(tmp_path, encoder):
    threads = set()

    def clock():
        threads.add(threading.current_thread())
        return Clock()()

    async def use():
        async with AsyncMemory(opened(tmp_path, encoder=encoder, clock=clock)) as memory:
            await asyncio.gather(*(memory.add("I love tea", user="ana") for _ in range(8)))
            with pytest.raises(NotFoundError):
                await memory.get("absent")
            return await memory.search("drink", user="ana")

    assert texts(asyncio.run(use())) == ["I love tea"]
    assert threads and threading.current_thread() not in threads


def test_recall_gives_a_fact_without_its_message_unless_that_was_found_for_more(memory):
    ferry = "I live in Oslo. Which pier does the evening ferry to Kiel leave from?"
    memory.observe([said("Hi there! I'm allergic to peanuts, by the way."), said(ferry)])

    def recalled(query, word):
        hits = MemoryTools(memory).call("recall", {"query": query})["hits"]
        return [hit["kind"] for hit in hits if word in hit["text"]]

    assert recalled("allergy", "peanuts") == ["fact"]
    assert recalled("the evening ferry to Kiel", "ferry") == ["message"]


def test_a_fact_takes_the_rank_of_the_message_that_it_stands_for():
    def hit(id, text, score, **given):
        return Hit(**{"id": id, "text": text, "score": score, "signals": {}} | given)

    rest = [hit("tea", "I love tea", 0.5), hit("home", "I live in Oslo", 0.1, sources=("said",))]
    message = hit("said", "I live in Oslo. Locker 42.", 0.9, kind="message", role="user")
    assert [(each.id, each.score) for each in without_repeats([message, *rest])] == [("home", 0.9), ("tea", 0.5)]
    found_by_its_words = replace(message, signals={"keywords": 1.0})
    assert [each.id for each in without_repeats([found_by_its_words, *rest])] == ["said", "tea", "home"]
