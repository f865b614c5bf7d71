"""Metadata, scopes and `where` through `Memory`."""

import asyncio
import copy
import pickle
from dataclasses import asdict

import pytest

from jepa_memory import AsyncMemory, ContextPolicy, Hit, InputError, Memory
from tests.support.llm_server import LLMServer
from tests.support.memories import Clock, Outside, condenser, on_disk, opened, said, texts

SHOP, GAME = {"project": "shop"}, {"project": "game"}
KINDS = ("fact", "message", "summary")


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path, clock=Clock()) as memory:
        yield memory


def test_facts_inherit_metadata_and_change_only_within_their_scope(location):
    with Memory(location, checkpoint=None, llm=None) as memory:
        for metadata in (SHOP, GAME, None):
            seen = memory.observe(said("I live in Leeds", at="2024-01-01"), metadata=metadata)
            assert seen.added == 1 and [fact.metadata for fact in seen.facts] == [metadata or {}]
        assert memory.observe(said("I live in Leeds", at="2024-01-01"), metadata=GAME).added == 0
        assert [fact.metadata for fact in memory.observe(said("I moved to York"), metadata=SHOP).superseded] == [SHOP]
    with Memory(location, checkpoint=None, llm=None) as memory:
        assert texts(memory.list(where=SHOP)) == ["I moved to York"]
        assert texts(memory.search("where do I live?", where=GAME)) == ["I live in Leeds"]
        assert [memory.profile(where=each)["home"] for each in (SHOP, GAME)] == ["York", "Leeds"]
        assert len(memory.list()) == 3


def test_where_is_equality_on_every_key_given(memory):
    values = [True, 1, "1", 1.5, "", False, 0, 2**63 + 1]
    for value in values:
        memory.add("I keep bees", metadata={"n": value, "app": "hive"})
    bare = memory.add("I keep bees", metadata={"n": None})
    for value in values:
        for find in (memory.list, lambda **given: memory.search("bees", **given)):
            assert [repr(each.metadata["n"]) for each in find(where={"n": value})] == [repr(value)]
        assert [hit.metadata["n"] for hit in memory.context("bees", where={"n": value}).hits] == [value]
    assert memory.add("I keep bees", metadata={"app": "hive", "n": 1.0}).id == memory.list(where={"n": 1})[0].id
    assert len(memory.list(where={"app": "hive"})) == len(values) and len(memory.list(where={})) == len(values) + 1
    assert memory.list(where={"n": 1, "app": "other"}) == [] and memory.list(where={"n": None}) == [bare]


def test_filters_follow_a_change_in_place(memory):
    fact = memory.add("I keep bees", tags=["old"], category="a", session="s", at="2024-01-01T00:00:00.000001")
    memory.update(fact.id, tags=["new"], category="b")
    assert memory.list(tag="old") == memory.list(category="a") == memory.list(tag="s") == []
    assert texts(memory.search("bees", tag="new", category="b", session="s", since=fact.at)) == [fact.text]
    assert memory.list(until="2024-01-01T00:00:00") == [] and len(memory.list(until=fact.at)) == 1


def test_where_holds_for_every_layer(tmp_path):
    class Tier(Outside):
        def search(self, query, vector, *, user, k):
            own = [Hit(id=str(each), text=f"Manual of the {each}", score=1, metadata=each) for each in (SHOP, GAME)]
            return [*own, Hit(id="bare", text="A manual", score=1)]

    seen = []
    policy = ContextPolicy(rules=[lambda layers: seen.append(layers) or layers], buffer_size=2)
    words = {
        "shop": ("Ana", "peanuts", "Leeds", "French", "cello"),
        "game": ("Bea", "sesame", "Porto", "German", "banjo"),
    }
    with opened(tmp_path, policy=policy, external=Tier()) as memory:
        for place, text in enumerate(
            ["My name is {}", "I'm allergic to {}", "I live in {}", "Always answer in {}", "I play the {} every day"]
        ):
            for project, own in words.items():
                memory.observe(said(text.format(own[place])), session="s", metadata={"project": project})
        memory.archive()
        memory.feedback("where do I live?", relevant=[fact.id for fact in memory.list()])
        for project, other in (("shop", "game"), ("game", "shop")):
            memory.context("where do I live?", session="s", max_tokens=4000, where={"project": project})
            layers = asdict(seen[-1])
            assert [name for name, layer in layers.items() if not layer] == []
            assert [word for word in (*words[other], other, "A manual") if word in str(layers)] == []
        everything = memory.context("where do I live?", session="s", max_tokens=4000).text
        assert "Leeds" in everything and "Porto" in everything
        memory.forget(next(fact.id for fact in memory.list() if "cello" in fact.text))
        summaries = memory.list(kind="summary", where=SHOP)
        assert len(summaries) == 2 and all("Leeds" in each.text and "Porto" not in each.text for each in summaries)


def test_an_answer_goes_with_the_question_of_its_own_scope(memory):
    memory.observe(said("Which city do you live in?", "assistant"), session="s", metadata=SHOP)
    memory.observe(said("Which city hosts the secret launch?", "assistant"), session="s", metadata=GAME)
    memory.observe(said("Leeds"), session="s", metadata=SHOP)
    prompt = memory.context("Leeds", where=SHOP).text + memory.context("is it Leeds?", where=SHOP).text
    assert "Which city do you live in?" in prompt and "launch" not in prompt


def test_a_secret_stays_one_when_a_reply_has_other_metadata(memory, tmp_path):
    memory.observe(said("Off the record: I love zabaglione"), session="s", metadata=SHOP)
    memory.observe(said("Zabaglione it is", "assistant"), session="s", metadata=SHOP | {"agent": "a"})
    memory.observe(said("What is your password?", "assistant"), session="t", metadata=SHOP | {"agent": "a"})
    memory.observe(said("hunter2!x"), session="t", metadata=SHOP)
    assert not on_disk(tmp_path, "zabaglione") and not on_disk(tmp_path, "hunter2")


def test_erasing_a_message_takes_its_reply_past_another_scopes_turn(memory):
    asked = memory.observe(said("How are quinces cooked?"), metadata=SHOP).messages[0]
    memory.observe([said("What is a sprite?"), said("An image.", "assistant")], metadata=GAME)
    memory.observe(said("Slowly.", "assistant"), metadata=SHOP)
    memory.forget(asked.id)
    assert texts(memory.list(kind="message")) == ["What is a sprite?", "An image.", "[erased]"]


def test_edits_survivors_and_rereading_keep_it(memory):
    for metadata in (SHOP, GAME):
        memory.observe(said("I live in Leeds with my husband and two children"), metadata=metadata)
    memory.observe(said("We moved to York"), metadata=SHOP)
    assert "husband" in " ".join(texts(memory.list(where=SHOP)))
    assert memory.update(memory.add("I play the oboe", metadata=GAME).id, text="I play the harp").metadata == GAME
    for metadata in (SHOP, GAME):
        memory.observe(said("I love jazz"), extract=False, metadata=metadata)
    changes = memory.reread(confirm=lambda _: True)
    assert [(fact.text, fact.metadata) for fact in changes.added] == [("I love jazz", SHOP), ("I love jazz", GAME)]
    assert changes.retired == [] and memory.list(kind=KINDS, retired=True, where={"project": None}) == []


def test_facts_are_condensed_within_one_scope(tmp_path):
    with LLMServer(condenser) as server, opened(tmp_path, llm=server.llm()) as memory:
        memory.add_many([f"Level {number} is done" for number in range(5)], metadata=GAME)
        memory.add_many([f"Ticket {number} is open" for number in range(51)], metadata=SHOP)
    with opened(tmp_path) as memory:
        condensed = [fact for fact in memory.list() if fact.role == "condensed"]
        assert condensed and all(fact.metadata == SHOP and "Level" not in fact.text for fact in condensed)


def test_erasure_removes_it(memory, tmp_path):
    fact = memory.add("I keep bees", metadata={"client": "quillfeather"})
    memory.observe(said("I live in Leeds these days"), session="s", metadata={"client": "marrowby"})
    memory.archive()
    assert on_disk(tmp_path, "quillfeather") and on_disk(tmp_path, "marrowby")
    memory.forget(fact.id)
    memory.forget_session("s")
    assert not on_disk(tmp_path, "quillfeather") and not on_disk(tmp_path, "marrowby")


@pytest.mark.parametrize(
    "bad",
    [
        "a=b",
        {"a": ["b"]},
        {"a": {}},
        {1: "a"},
        {"": "a"},
        {"a": float("nan")},
        {"a": "x" * 1025},
        {"a": "\x00"},
        dict.fromkeys(map(str, range(33)), 1),
    ],
)
def test_what_is_not_a_small_flat_object_is_refused(memory, bad):
    for call in (lambda: memory.add("I keep bees", metadata=bad), lambda: memory.observe(said("Hi"), metadata=bad)):
        with pytest.raises(InputError, match="metadata"):
            call()
    for call in (lambda: memory.list(where=bad), lambda: memory.context("bees", where=bad)):
        with pytest.raises(InputError, match="where"):
            call()
    assert memory.users() == []


def test_a_secret_is_refused_and_an_id_is_not(memory):
    for secret in ({"password": "hunter2!x"}, {"note": "sk-" + "a1B2c3D4" * 5}, {"card": "4111111111111111"}):
        with pytest.raises(InputError, match="unmasked") as refused:
            memory.add("I keep bees", metadata=secret)
        assert next(iter(secret.values())) not in str(refused.value)
    ids = {"order_id": 4111111111111111, "run": "3f2b8c1e-9d4a-4c7b-8e21-0a5f6d7c9b13", "key": "SHOP-12", "pin": True}
    assert memory.add("I keep bees", metadata=ids).metadata == ids


def test_a_caller_cannot_change_what_is_cached(memory):
    given = dict(SHOP)
    fact = asyncio.run(AsyncMemory(memory).add("I keep bees", metadata=given))
    given["project"] = "game"
    with pytest.raises(TypeError, match="read-only"):
        fact.metadata["project"] = "game"
    assert memory.list(where=SHOP) == [fact] == [copy.deepcopy(fact)] == [pickle.loads(pickle.dumps(fact))]
