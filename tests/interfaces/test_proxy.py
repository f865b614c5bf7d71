import json
import os
import sqlite3
import threading
import time
from contextlib import closing

import openai
import pytest

from jepa_memory import LLM, LLMError, Memory, StoreError
from jepa_memory.interfaces.server.access import Access
from jepa_memory.learning.feedback import logged_users
from jepa_memory.store import Tables, open_store
from tests.support.llm_server import LLMServer, Raw, completion, delta, event, status, stream
from tests.support.memories import everything, opened, said, texts
from tests.support.served import KEY, commanded, served

OLLAMA = os.environ.get("JEPA_MEMORY_TEST_OLLAMA", "")
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "[[used: 1]]"}'}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]

either_way = pytest.mark.parametrize("streamed", [False, True])
marked = pytest.mark.parametrize("memory", ["marked"], indirect=True)
marked_or_not = pytest.mark.parametrize("memory", ["unmarked", "marked"], indirect=True)


class RelayOnly(LLM):
    """Leaves extraction and summaries to their local fallbacks, so that the script holds only replies."""

    def json(self, *_):
        raise LLMError("Not scripted.")

    complete = json


@pytest.fixture
def upstream():
    with LLMServer() as server:
        yield server


@pytest.fixture
def memory(tmp_path, encoder, upstream, request):
    llm = RelayOnly(base_url=upstream.url, model="scripted", api_key="the-servers-key")
    with opened(tmp_path, encoder=encoder, llm=llm) as memory:
        if getattr(request, "param", None) == "marked":
            with memory._workspace.store.writing("default") as tables:
                tables.withhold_history()
        yield memory


@pytest.fixture
def api(memory):
    with served(memory, user="default") as client:
        yield client


def sdk(api, path="/v1", key=KEY, **options):
    return openai.OpenAI(base_url=f"{api.base_url}{path}", api_key=key, **{"max_retries": 0} | options)


def dialogue(*turns):
    """The last is the user's."""
    return [said(text, "user" if (len(turns) - place) % 2 else "assistant") for place, text in enumerate(turns)]


def ask(api, *turns, streamed=False, **options):
    options = {"model": "scripted", "messages": dialogue(*turns)} | options
    with sdk(api) as client:
        if not streamed:
            return client.chat.completions.create(**options).choices[0].message.content
        chunks = client.chat.completions.create(stream=True, **options)
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def stored(api, what="messages", user="default", field="text"):
    return [item[field] for item in api.get(f"/v1/users/{user}/{what}").json()["items"]]


@either_way
def test_it_recalls_strips_the_mark_and_logs_the_pair(api, memory, upstream, tmp_path, streamed):
    fact = memory.add("I'm allergic to peanuts", user="ana")
    upstream.script("No, avoid them. [[used: 1]]")
    messages = [said("Be brief.", "system"), said("Can I eat peanuts?")]
    assert ask(api, messages=messages, user="ana", seed=7, streamed=streamed) == "No, avoid them."
    (sent,) = upstream.requests
    assert (sent["model"], sent["seed"], sent["messages"][1:]) == ("scripted", 7, messages[1:]) and "user" not in sent
    assert sent["messages"][0]["content"].startswith("Be brief.") and fact.text in sent["messages"][0]["content"]
    assert stored(api, user="ana") == ["Can I eat peanuts?", "No, avoid them."]
    store = open_store(tmp_path / "m.db")
    (query,) = logged_users(store)[0].queries
    store.close()
    assert (query.text, query.relevant, query.origin) == ("Can I eat peanuts?", (fact.id,), "used")


@either_way
def test_a_request_can_recall_without_being_stored_or_logged(api, memory, upstream, tmp_path, streamed):
    fact = memory.add("I'm allergic to peanuts")

    def dump():
        with closing(sqlite3.connect(tmp_path / "m.db")) as database:
            return "\n".join(database.iterdump())

    before = dump()
    assert (
        ask(api, "I live in Porto. Can I eat peanuts?", streamed=streamed, extra_headers={"X-Store": "False"}) == "OK"
    )
    assert fact.text in upstream.requests[0]["messages"][0]["content"] and "[[used" not in str(upstream.requests)
    with pytest.raises(openai.BadRequestError, match="X-Store"):
        ask(api, "I live in Porto", extra_headers={"X-Store": "never"})
    assert stored(api) == []
    (changed,) = set(dump().splitlines()) ^ set(before.splitlines())
    assert 'INTO "jepa_memory"' in changed and "Porto" not in changed
    ask(api, "Can I eat peanuts?", extra_headers={"X-Store": "true"})
    assert stored(api) == ["Can I eat peanuts?", "OK"]
    assert "Can I eat peanuts?" in str([line for line in dump().splitlines() if 'INTO "retrievals"' in line])


def test_the_client_chooses_among_the_allowed_models(upstream):
    with commanded(
        "-u", "ana", "--allow-model", "small, a/b:free", "--allow-model=scripted", **upstream.environment
    ) as api:
        assert [model.id for model in sdk(api).models.list()] == ["scripted", "small", "a/b:free"]
        for other in ({"model": "large"}, {"model": "small", "extra_body": {"models": ["a/b:free", "large"]}}):
            with pytest.raises(openai.NotFoundError, match=r"large.*scripted or small.*--allow-model") as refused:
                ask(api, "Hello", **other)
            assert refused.value.code == "model_not_found"
        assert upstream.requests == [] and stored(api, user="ana") == []
        for asked in ({"model": "a/b:free"}, {"model": "small"}, {"model": ""}, {"model": None}, {}):
            body = {"messages": dialogue("Hello")} | asked
            api.post("/v1/chat/completions", json=body, headers={"X-Store": "false"}).raise_for_status()
    assert [sent["model"] for sent in upstream.requests] == ["a/b:free", "small", "scripted", "scripted", "scripted"]


def test_a_base_url_without_v1_names_the_remedy(api):
    with pytest.raises(openai.NotFoundError, match="base URL ends in /v1"):
        sdk(api, "").models.list()


def test_a_header_names_the_scope(api, memory, upstream):
    memory.add("I'm allergic to peanuts", metadata={"project": "shop"})
    memory.add("I'm allergic to shellfish", metadata={"project": "café"})
    question = "I live in Porto. Am I allergic to anything?"
    for project, told, untold in [("shop", "peanuts", "shellfish"), ("café", "shellfish", "peanuts")]:
        header = {"X-Scope": json.dumps({"project": project}, ensure_ascii=False).encode()}
        for _ in range(2):
            api.post("/v1/chat/completions", json={"messages": dialogue(question)}, headers=header).raise_for_status()
            assert told in str(upstream.requests[-1]) and untold not in str(upstream.requests[-1])
    assert stored(api, field="metadata") == [{"project": "shop"}] * 2 + [{"project": "café"}] * 2
    assert len(set(stored(api, field="session"))) == 2
    assert [fact.metadata["project"] for fact in memory.list() if "Porto" in fact.text] == ["shop", "café"]
    for header in ("", "shop", "[]", '{"project": ["shop"]}', '{"password": "hunter2x9"}'):
        answer = api.post("/v1/chat/completions", json={"messages": dialogue("Hi")}, headers={"X-Scope": header})
        assert answer.status_code == 400, header
    assert len(upstream.requests) == 4
    assert api.get("/v1/users/default/memories", headers={"X-Scope": '{"project": "shop"}'}).status_code == 400


def test_no_mark_is_asked_for_where_it_would_spoil_the_reply(api, memory, upstream):
    memory.add("I'm allergic to peanuts")
    upstream.script(' {"a": "[[used: 1]]"}')
    assert ask(api, "Can I eat peanuts?", response_format={"type": "json_object"}) == ' {"a": "[[used: 1]]"}'
    assert "[[used" not in str(upstream.requests) and "allergic" in str(upstream.requests)


def test_the_clients_key_chooses_the_user_and_goes_no_further(memory, upstream):
    with served(memory, Access(keys={"anas-key": "ana", "general-key": None})) as api:
        ana = sdk(api, key="anas-key", organization="the-clients-organization", default_headers={"Cookie": "clients"})
        ana.chat.completions.create(model="scripted", messages=dialogue("I live in Porto"))
        ben = sdk(api, "/v1/users/ben", "general-key")
        ben.chat.completions.create(model="scripted", messages=dialogue("Where do I live?"))
        assert [model.id for model in ana.models.list()] == [model.id for model in ben.models.list()] == ["scripted"]
    assert [headers["authorization"] for headers in upstream.headers] == ["Bearer the-servers-key"] * 2
    assert not any(word in str([upstream.headers, upstream.requests]) for word in ("anas", "general", "clients"))
    assert "Porto" not in str(upstream.requests[1]) and memory.users() == ["ana", "ben"]


def test_the_command_refuses_a_request_that_names_no_user(upstream):
    with commanded("--user", " ", **upstream.environment) as api:
        for names in ({}, {"user": None}, {"user": ""}, {"user": " ", "safety_identifier": "\t"}):
            with pytest.raises(openai.BadRequestError, match="--user NAME"):
                ask(api, "I have asthma", extra_body=names)
        assert upstream.requests == [] and api.get("/v1/users").json()["items"] == []
        photo = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64," + "A" * 12_000_000}}
        assert ask(api, [photo], user="ana") == "OK"
        assert upstream.requests[0]["messages"][-1]["content"] == [photo]
        assert stored(api, user="ana") == ["[image]", "OK"]


def test_the_body_names_the_user_unless_the_key_does(memory, upstream):
    with served(memory, Access(keys={"anas-key": "ana", "general-key": None}), user="zoe") as api:
        for key, names, user in [
            ("anas-key", {"user": "65f1c0ffee65f1c0ffee65f1"}, "ana"),
            ("anas-key", {"user": "ben", "safety_identifier": "ben"}, "ana"),
            ("general-key", {"user": "", "safety_identifier": "ben"}, "ben"),
            ("general-key", {"user": "eva", "safety_identifier": "ben"}, "eva"),
            ("general-key", {"user": " "}, "zoe"),
        ]:
            text = f"Question {len(upstream.requests)}?"
            sdk(api, key=key).chat.completions.create(model="scripted", messages=dialogue(text), extra_body=names)
            api.get(
                f"/v1/users/{user}/messages", headers={"Authorization": "Bearer general-key"}
            )  # waits for the write
            assert text in texts(memory.list(user=user, kind="message"))
            assert not names.keys() & upstream.requests[-1].keys()
    assert memory.users() == ["ana", "ben", "eva", "zoe"]


@either_way
@marked_or_not
def test_history_retry_regeneration_edit_and_restart_store_each_turn_once(memory, upstream, streamed):
    upstream.script("R1", "R1", status(500), "R2", "R2 again", "R2", "R3", "R4")
    with served(memory, user="default") as api:
        ask(api, "I love tea", streamed=streamed)
        ask(api, "I love tea", streamed=streamed)
        with pytest.raises(openai.InternalServerError):
            ask(api, "I love tea", "R1", "U2", streamed=streamed)
        assert stored(api) == ["I love tea", "R1", "U2"]
        for _ in range(2):
            ask(api, "I love tea", "R1", "U2", streamed=streamed)
    with served(memory, user="default") as api:
        ask(api, "I love tea", "R1", "U2 edited", streamed=streamed)
        ask(api, "I love tea", "R1", "U2", "R2 again", "U3", streamed=streamed)
        assert stored(api) == ["I love tea", "R1", "U2", "R2", "R2 again", "U2 edited", "R2", "U3", "R3"]
        assert len(set(stored(api, field="session"))) == 1
        sources = dict(zip(stored(api, "memories"), stored(api, "memories", field="sources"), strict=True))
        assert len(sources["I love tea"]) == 1


@pytest.mark.parametrize("window", [2, 3, 99])
@marked_or_not
def test_the_same_words_said_again_are_new_however_much_history_is_sent(api, upstream, window):
    turns = []
    for number, text in enumerate(["Plan a trip", "yes", "yes", "no", "yes"]):
        upstream.script(f"Question {number}?")
        for _ in range(2):
            reply = ask(api, *[*turns, text][-window:])
        turns += [text, reply]
    assert stored(api) == turns
    assert len(set(stored(api, field="session"))) == 1


def test_a_conversation_that_began_elsewhere_is_stored_whole(api):
    ask(api, "I love tea", "OK", "yes", "OK", "yes")
    ask(api, "I love tea", "OK", "yes", "OK", "yes", "OK", "yes")
    assert stored(api) == ["I love tea", "OK"] + ["yes", "OK"] * 3


def test_a_turn_whose_write_failed_is_stored_from_the_next_request(api, monkeypatch):
    def full(*_):
        raise StoreError("The disk is full.")

    ask(api, "U1")
    with monkeypatch.context() as patch:
        patch.setattr(Tables, "insert", full)
        ask(api, "U1", "OK", "U2")
        assert stored(api) == ["U1", "OK"]
    ask(api, "U1", "OK", "U2", "OK", "U3")
    assert stored(api) == ["U1", "OK", "U2", "OK", "U3", "OK"]


def test_only_the_marked_users_history_is_withheld(api, memory):
    memory.forget_user("default")  # of whom nothing is stored
    for user in ("ana", "ben"):
        ask(api, "Hello", user=user, extra_headers={"X-Store": "false"})
    assert memory.users() == []
    memory.forget_user("ana")
    for user, hashed in (("ana", False), ("ben", True)):
        with memory._workspace.store.reading(user) as tables:
            assert tables.withholds_turns() == hashed
    for user in ("default", "ana", "ben"):
        ask(api, "U1", "R1", "U2", user=user)
    assert stored(api) == stored(api, user="ben") == ["U1", "R1", "U2", "OK"]
    assert stored(api, user="ana") == ["U2", "OK"]


@marked_or_not
@pytest.mark.parametrize("title", ["never", "before", "after"])
@pytest.mark.parametrize("kind", ["message", "fact"])
def test_the_reply_to_a_tools_result_does_not_undo_an_erasure(api, memory, upstream, title, kind):
    asked = "I have epilepsy. Find me a swimming pool nearby."
    for store in {"never": ["true"], "before": ["false", "true"], "after": ["true", "false"]}[title]:
        ask(api, asked, extra_headers={"X-Store": store})
    memory.forget(next(each.id for each in memory.list(kind=kind) if "epilepsy" in each.text))
    upstream.script("Since you have epilepsy, pick the pool with a lifeguard.")
    calling = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    ask(api, messages=[said(asked), calling, said("22", "tool", tool_call_id="c1")])
    assert "epilepsy" not in str(stored(api))


def test_a_withheld_yes_is_known_by_its_question(api, upstream):
    private = ["I have epilepsy", "Shall I find a doctor?", "Yes"]
    other = ["Plan a trip", "Shall I include Rome?", "yes.", "Rome is on day 2.", "Can you book it?"]
    ask(api, *private, extra_headers={"X-Store": "false"})
    ask(api, *other)
    upstream.script("Yes, it is.")
    ask(api, *private, "Try Dr Okafor.", "Is Lima in Peru?")
    assert stored(api) == [*other, "OK", "Is Lima in Peru?", "Yes, it is."]


@marked
def test_a_marked_users_conversation_is_stored_from_where_it_joins(api):
    for _ in range(2):
        ask(api, "I love tea", "OK", "yes", "OK", "Go on")
    ask(api, "I love tea", "OK", "yes", "OK", "Go on", "OK", "yes")
    assert stored(api) == ["Go on", "OK", "yes", "OK"]
    assert len(set(stored(api, field="session"))) == 1


@pytest.fixture(params=["user erased", "unstored", "unstored, of a known user"])
def withheld(api, memory, upstream, request):
    """A message that the client holds, and the store must not."""
    if "known" in request.param:
        memory.add("I love jazz")
    ask(api, "I have epilepsy", extra_headers={"X-Store": str("erased" in request.param)})
    if "erased" in request.param:
        api.delete("/v1/users/default").raise_for_status()
    return "I have epilepsy"


def test_a_reply_that_quotes_a_withheld_turn_is_not_stored(api, memory, upstream, withheld):
    upstream.script("Given your epilepsy, do not swim alone.", "Canberra.")
    turns = [withheld, "Noted.", "Can I swim?"]
    ask(api, *turns, ask(api, *turns), "What is the capital of Australia?")
    assert stored(api) == ["Can I swim?", "What is the capital of Australia?", "Canberra."]
    memory._workspace.store.log.flush()
    with memory._workspace.store.reading("default") as tables:
        assert "epilepsy" not in str(tables.retrievals())


def test_a_withheld_turn_is_stored_only_when_it_ends_a_request(api, withheld):
    calling = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    for ending in ([calling, said("22", "tool", tool_call_id="c1")], [said("Well,", "assistant")], [said("")]):
        ask(api, messages=[said(withheld), *ending])
        assert stored(api) == []
    ask(api, messages=[said(withheld), said("Hello?")])
    assert stored(api) == ["Hello?", "OK"]
    ask(api, withheld)
    assert stored(api)[2:] == [withheld, "OK"]


def test_an_unstored_request_withholds_only_its_own_turns_of_a_known_user(api):
    ask(api, "U1")
    ask(api, "U1", "OK", "Give a title", extra_headers={"X-Store": "false"})
    ask(api, "U1", "OK", "U2", "R2", "U3")
    assert stored(api) == ["U1", "OK", "U2", "R2", "U3", "OK"]


@pytest.mark.parametrize("headers", [{}, {"X-Session": "s"}])
@pytest.mark.parametrize("why", ["unstored", "user erased"])
def test_a_resent_history_is_neither_stored_nor_logged(api, memory, upstream, tmp_path, why, headers):
    upstream.script("Zyxberries are rare.", "No. [[used: 1]]")
    turns = ["I keep a zyxberry farm"]
    turns.append(ask(api, *turns, extra_headers=headers | {"X-Store": str(why != "unstored")}))
    if why == "user erased":
        api.delete("/v1/users/default").raise_for_status()
    memory.add("I'm allergic to peanuts")
    ask(api, *turns, "Can I eat peanuts?", extra_headers=headers)
    assert len(stored(api)) == 2 and stored(api)[0] == "Can I eat peanuts?"
    memory._workspace.store.log.flush()
    assert not any(b"yxberr" in file.read_bytes() for file in tmp_path.glob("m.db*"))


@marked_or_not
def test_a_stored_history_is_logged_with_its_query(api, memory, upstream):
    memory.add("I'm allergic to peanuts")
    upstream.script("R1", "No. [[used: 1]]")
    ask(api, "U1", ask(api, "U1"), "Can I eat peanuts?")
    assert stored(api)[-1] == "No."
    with memory._workspace.store.reading("default") as tables:
        assert [pair.history for pair in tables.pairs()] == [("U1",)]


def test_open_webuis_request_for_a_title_is_no_conversation(api, memory):
    task = "### Task:\nGive a title.\n### Chat History:\n<chat_history>\nUSER: I keep bees\n</chat_history>"
    assert ask(api, task) == "OK"
    assert stored(api) == [] and memory.users() == []


@pytest.mark.parametrize(("memory", "greeting"), [("unmarked", ["Welcome!"]), ("marked", [])], indirect=["memory"])
@pytest.mark.parametrize("openings", [["What is a fugue?", "What is a canon?"], ["Hi", "Hi"]])
def test_chats_that_open_with_the_same_greeting_have_a_session_each(api, memory, upstream, openings, greeting):
    memory.observe([said("Welcome!", "assistant"), said("U0")], session="proxy-earlier")
    upstream.script("R1", "R2", "R3", "R4")
    for number, opening in enumerate(openings):
        ask(api, "Welcome!", opening, ask(api, "Welcome!", opening), f"Question {number}?")
    sessions = list(dict.fromkeys(stored(api, field="session")))
    chats = [[openings[0], "R1", "Question 0?", "R2"], [openings[1], "R3", "Question 1?", "R4"]]
    expected = [["Welcome!", "U0"], *(greeting + chat for chat in chats)]
    assert [texts(memory.list(kind="message", session=name)) for name in sessions] == expected


def test_an_old_opening_can_be_news_again(api):
    for town in ("Oslo", "Rome", "Oslo"):
        ask(api, f"I live in {town}")
    assert stored(api, "memories") == ["I live in Oslo"]


@pytest.mark.parametrize("second_opening", ["Hi", "Good morning"])
def test_chats_that_open_alike_are_no_retries_of_one_another(api, second_opening):
    for opening, town in [("Hi", "Oslo"), (second_opening, "Rome"), ("Hi", "Oslo")]:
        for _ in range(2):
            ask(api, opening, "OK", f"I live in {town}")
    towns = [text.split()[-1] for text in stored(api) if text.startswith("I live")]
    assert towns == ["Oslo", "Rome", "Oslo"]


def test_attached_documents_reach_the_llm_and_not_the_store(api, upstream):
    document = f'<context>\n<source id="1">I am a diver. {"Lorem ipsum. " * 20_000}</source>\n</context>'
    template = f'### Task:\nCite when the <source> tag has an id, as in <source id="1">.\n\n{document}\n'
    parts = [{"type": "text", "text": text} for text in (document, "Shorter")]
    for turns in (
        [f"{template}\nSum it up"],
        ["Sum it up", "OK", f"{template}<user_query>\nWho wrote it?\n</user_query>\nWho wrote it?"],
        ["Sum it up", "OK", "Who wrote it?", "OK", parts],
    ):
        ask(api, *turns)
        assert upstream.requests[-1]["messages"][-1]["content"] == turns[-1]
    assert stored(api) == ["Sum it up", "OK", "Who wrote it?", "OK", "Shorter", "OK"]


@either_way
def test_reasoning_reaches_the_client_and_not_the_store(api, upstream, streamed):
    upstream.script("<think>Perhaps Bergen.</think>\n\nOslo.", "Yes.")
    reply = ask(api, "Norway's capital?", streamed=streamed)
    ask(api, "Norway's capital?", reply, "Sure?", streamed=streamed)
    assert "Bergen" in reply
    assert stored(api) == ["Norway's capital?", "Oslo.", "Sure?", "Yes."]


def test_a_failed_choice_gives_its_cause_without_the_key(api, upstream):
    upstream.script(completion("Half", "error", error={"code": 502, "message": "No quota on the-servers-key"}))
    with pytest.raises(openai.APIError, match="No quota") as error:
        ask(api, "Hello")
    assert "the-servers-key" not in str(error.value)


def test_a_named_session_supplies_the_history_that_a_client_leaves_out(api, upstream):
    for text in ("Think of the number 7419", "Double it"):
        ask(api, text, extra_headers={"X-Session": "s1"})
    assert "7419" in upstream.requests[1]["messages"][0]["content"]
    assert stored(api, field="session") == ["s1"] * 4


@marked_or_not
def test_resent_history_does_not_undo_an_erasure(api, memory, upstream):
    upstream.script("So you are allergic to quinces.", "Quinces again.", "R2")
    first = ask(api, "I'm allergic to quinces")
    api.delete(f"/v1/users/default/memories/{stored(api, 'memories', field='id')[0]}")
    ask(api, "I'm allergic to quinces")
    for _ in range(2):
        ask(api, "I'm allergic to quinces", first, "U2")
    assert stored(api)[2:] == ["U2", "R2"]
    assert "quince" not in str(texts(memory.list(kind=["fact", "message"], retired=True))).lower()


@marked_or_not
def test_a_trimmed_history_does_not_undo_an_erasure(api, memory, upstream):
    upstream.script("Hello.", "Noted.", "Since you are allergic to quinces, have a pear.", "R4")
    turns = ["What is a fugue?", ask(api, "What is a fugue?"), "I'm allergic to quinces"]
    turns += [ask(api, *turns), "Suggest a fruit"]
    api.delete(f"/v1/users/default/memories/{stored(api, 'memories', field='id')[0]}")
    turns += [ask(api, *turns[2:]), "U4"]
    ask(api, *turns[2:])
    assert stored(api)[-3:] == ["Suggest a fruit", "U4", "R4"] and "quince" not in everything(memory)


@pytest.mark.parametrize("what", ["user", "fact"])
def test_a_request_in_flight_does_not_undo_an_erasure(api, memory, upstream, tmp_path, what):
    fact = memory.add("I'm allergic to quinces")

    def erase_meanwhile(_):
        with opened(tmp_path) as other:  # as another process would
            while not other.list(kind="message"):
                time.sleep(0.01)
            other.forget(fact.id) if what == "fact" else other.forget_user("default")
        return "No quinces for you."

    upstream.script(erase_meanwhile)
    assert ask(api, "I'm allergic to quinces. What is a fugue?") == "No quinces for you."
    assert stored(api) == ["[erased]. What is a fugue?"] * (what == "fact")
    assert "quince" not in everything(memory) and memory.users() == ["default"] * (what == "fact")


@marked_or_not
def test_an_exchange_that_is_off_the_record_stays_out(api, memory, upstream):
    upstream.script("Your zyxberry farm is safe.", "R2")
    turns = ["Off the record, I keep a zyxberry farm"]
    ask(api, *turns, ask(api, *turns), "U2")
    assert stored(api) == ["[erased]", "U2", "R2"] and "zyxberry" not in everything(memory)


@either_way
@marked_or_not
def test_tool_calls_pass_untouched(api, memory, upstream, streamed):
    memory.add("I like the weather in Porto")
    message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    piece = message | {"tool_calls": [CALL | {"index": 0}]}
    choice = {"index": 0, "finish_reason": "tool_calls"} | ({"delta": piece} if streamed else {"message": message})
    body = {"id": "x", "object": "chat.completion" + ".chunk" * streamed, "choices": [choice]}
    upstream.script(stream(event(body), "data: [DONE]\n\n") if streamed else Raw([json.dumps(body)]), "Sunny.")
    messages = dialogue("How is the weather in Porto?")
    reply = sdk(api).chat.completions.create(model="scripted", messages=messages, tools=TOOLS, stream=streamed)
    assert [part.to_dict() for part in (reply if streamed else [reply])] == [body]
    messages += [message, said("22 degrees", "tool", tool_call_id="c1")]
    assert ask(api, messages=messages, tools=TOOLS, streamed=streamed) == "Sunny."
    assert (upstream.requests[1]["messages"][1:], upstream.requests[1]["tools"]) == (messages, TOOLS)
    assert stored(api) == ["How is the weather in Porto?", "Sunny."]


def test_the_llms_failures_reach_the_client_and_lose_no_turn(api, upstream):
    for reply, expected in [
        (status(429), 429),
        (status(400), 400),
        (status(401, "Wrong key: the-servers-key"), 502),
        (Raw([json.dumps({"error": {"message": "Overloaded"}})]), 502),
        (Raw(["<html>"]), 502),
        (Raw(["{}"]), 502),
    ]:
        upstream.script(reply)
        for streamed in (False, True):
            with pytest.raises(openai.APIError) as error:
                ask(api, "I love tea", streamed=streamed)
            assert error.value.code == str(expected) and "the-servers-key" not in str(error.value)
    upstream.script(stream(delta("Half a")))
    with pytest.raises(openai.APIError, match="before its answer was finished"):
        ask(api, "I love tea", streamed=True)
    assert stored(api) == ["I love tea"]
    upstream.script(completion("Cut short", "length"))
    assert ask(api, "I love tea", streamed=True) == "Cut short"


@either_way
def test_the_wait_the_code_and_the_providers_cause_reach_the_client(api, upstream, streamed):
    def refusal(reply):
        upstream.script(reply)
        with pytest.raises(openai.APIStatusError) as error:
            ask(api, "Hello", streamed=streamed)
        return error.value

    def failed(http_status, **error):
        return refusal(Raw([json.dumps({"error": {"message": "Provider returned error", **error}})], http_status))

    for code in (429, 503):
        assert refusal(status(code, retry_after="17")).response.headers["Retry-After"] == "17"
    for code in (400, 200):
        error = failed(code, code="context_length_exceeded")
        assert (error.status_code, error.code) == (400, "context_length_exceeded")
    assert "Too many tools" in failed(400, code=400, metadata={"raw": "Too many tools."}).message
    assert failed(401, code="invalid_api_key").code == "502"


@pytest.mark.parametrize("path", ["/v1", "/v1/users/ana"])
def test_the_responses_api_names_the_switch(api, path):
    with pytest.raises(openai.NotFoundError, match="set_default_openai_api"):
        sdk(api, path).responses.create(model="scripted", input="Hello")


def test_bad_requests_are_not_forwarded(api, upstream):
    for messages in (
        "[]",
        '["hi"]',
        '[{"role": "user", "content": 5}]',
        '[{"role": "user", "content": "a", "b": NaN}]',
    ):
        body, headers = f'{{"messages": {messages}}}', {"Content-Type": "application/json"}
        assert api.post("/v1/chat/completions", content=body, headers=headers).status_code == 400
    assert upstream.requests == []


def test_pieces_arrive_as_they_are_written_and_hanging_up_keeps_the_turn(api, upstream):
    upstream.script(stream(*[delta("word "), 0.05] * 10_000))
    with sdk(api).chat.completions.create(model="scripted", messages=dialogue("I love tea"), stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "word "
    for _ in range(600):
        if stored(api):
            break
        time.sleep(0.05)
    assert stored(api) == ["I love tea"]


def test_slow_extraction_delays_no_reply_and_is_not_lost(tmp_path, encoder, upstream):
    replied = threading.Event()
    upstream.script("Noted.", lambda _: replied.wait(60) and status(400))
    with opened(tmp_path, encoder=encoder, llm=upstream.llm(timeout=90)) as memory:
        with served(memory, user="default") as api:
            assert ask(api, "I love tea") == "Noted."
            assert memory.list() == []
            replied.set()
        assert texts(memory.list()) == ["I love tea"]


@pytest.mark.skipif(not OLLAMA, reason="no Ollama: `. .ci/ollama.sh` starts one")
def test_with_a_real_ollama_and_a_restart_between_turns():
    settings = {"BASE_URL": OLLAMA, "MODEL": "smol", "TIMEOUT": "240"}
    turns = []
    for streamed, text in [(True, "What is the capital of France?"), (False, "And of Italy?")]:
        with commanded(
            "--user", "default", **{f"JEPA_MEMORY_LLM_{name}": value for name, value in settings.items()}
        ) as api:
            turns += [text, ask(api, *turns, text, streamed=streamed, model="smol", max_tokens=12)]
    assert "Paris" in turns[1]
    with Memory(llm=None) as memory:
        assert texts(memory.list(kind="message")) == [turn.strip() for turn in turns]


def test_a_password_that_answers_a_named_sessions_question_is_not_logged(api, memory, upstream, tmp_path):
    memory.add("I'm allergic to peanuts")
    upstream.script("What is your wifi password?", "Thanks. [[used: 1]]")
    for text in ("Help with my wifi", "Tr0ub4dor&3x"):
        ask(api, text, extra_headers={"X-Session": "s1"})
    assert stored(api)[-1] == "Thanks."
    memory._workspace.store.log.flush()
    assert not any(b"Tr0ub4dor" in file.read_bytes() for file in tmp_path.glob("m.db*"))


@pytest.mark.parametrize("greetings", [["Hello!", "Hey!", "Yes?"], ["Hello!"] * 3])
@marked_or_not
def test_chats_that_open_alike_have_a_session_each(api, memory, upstream, greetings):
    chats = [["Hi", greeting, f"What is a {thing}?"] for greeting, thing in zip(greetings, "xyz", strict=True)]
    for turns in chats:
        for sent, reply in [(turns[:1], turns[1]), (turns, "OK")]:
            upstream.script(reply)
            for _ in range(2):
                ask(api, *sent)
    ask(api, *chats[0], "OK", "Go on")
    sessions = list(dict.fromkeys(stored(api, field="session")))
    expected = [[*chats[0], "OK", "Go on", "OK"], [*chats[1], "OK"], [*chats[2], "OK"]]
    assert [texts(memory.list(kind="message", session=name)) for name in sessions] == expected
    memory.forget_session(sessions[1])
    left = stored(api)
    ask(api, *chats[1])
    assert stored(api) == left and len(left) == 10
