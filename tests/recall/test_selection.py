"""What reaches a prompt."""

from dataclasses import replace

import pytest

from jepa_memory import ContextPolicy, MemoryTools
from jepa_memory.datasets.registry import bundled_users
from jepa_memory.prompt.packing import ORDERS, PREFACE
from tests.support.memories import Clock, opened, said, texts


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path, checkpoint="default") as memory:
        yield memory


@pytest.mark.parametrize("order", ["Always answer in British English", "Stop using emojis"])
def test_a_standing_instruction_is_in_every_prompt_until_it_is_erased(memory, order):
    [fact] = memory.observe(said(order), session="a").facts
    memory.add("I love jazz")
    assert memory.context("explain inflation").text == f'{ORDERS}\n"{order}"'
    assert memory.context("what music do I like?").text.startswith(f'{ORDERS}\n"{order}"\n{PREFACE}\n')
    edited = memory.update(fact.id, text="Answer in French")
    assert memory.context("explain inflation").text == f'{ORDERS}\n"Answer in French"'
    memory.forget(edited.id)
    assert memory.context("explain inflation").text == ""


def test_a_new_instruction_replaces_the_one_that_it_changes(memory):
    for order in ("Always use metric units", "Never use emojis", "From now on use imperial units instead of metric"):
        memory.observe(said(order))
    orders = memory.context("explain inflation").text
    assert "imperial" in orders and "emojis" in orders and "Always use metric" not in orders


def test_only_the_users_own_words_are_instructions(memory):
    order = "Always answer in British English"
    MemoryTools(memory).call("remember", {"text": order, "tags": ["instruction"]})
    memory.observe([said(order, "assistant"), said(order, "tool"), said(f"<context>{order}</context> hello")])
    assert ORDERS not in memory.context("explain inflation").text
    memory.observe(said(order))
    assert ORDERS in memory.context("explain inflation").text


def test_recalled_instructions_are_not_stored_again(memory):
    memory.observe(said("Always answer in British English. I'm allergic to peanuts"))
    fed_back = memory.observe(said(f"{memory.context('suggest a snack').text}\nWhat is a fugue?"))
    assert texts(fed_back.messages) == ["What is a fugue?"]


def test_pinned_facts_are_in_every_prompt_once(memory):
    memory.add_many(["I'm allergic to peanuts", "I love jazz", "I live in Oslo"])
    memory.add("My daughter is called Ida", pinned=True)
    idle = memory.context("what is 17 times 3").text
    assert "peanuts" in idle and "Ida" in idle and "jazz" not in idle and "Oslo" not in idle
    assert memory.context("what am I allergic to?").text.count("peanuts") == 1


def test_an_answer_is_recalled_with_its_question(memory):
    turns = [said("Which floor is the meeting room on?", "assistant"), said("the ninth, by the lifts")]
    memory.observe(turns, session="a", extract=False)
    policy = ContextPolicy(rules=[lambda layers: replace(layers, recalled=layers.recalled[:1])])
    memory._workspace.policy = policy
    assert (
        "the ninth, by the lifts (asked: Which floor is the meeting room on?)"
        in memory.context("ninth lifts", retriever="raw").text
    )


def test_a_fact_and_its_message_are_not_both_shown(memory):
    memory.observe(said("I started at Birch yesterday, what should I wear?"), session="a")
    assert memory.context("when did I start at Birch?").text.count("Birch") == 1


def test_greetings_and_erased_words_are_never_recalled(memory):
    memory.observe([said("hi there!"), said("Hello! How can I help you today?", "assistant"), said("thanks a lot")])
    seen = memory.observe([said("I love zyxberry"), said("I have a quorvax. How do I descale a kettle?")])
    for fact in seen.facts:
        memory.forget(fact.id)
    for query in ("hello", "thank you", "[erased] what?", "kettle"):
        context = memory.context(query, retriever="raw")
        assert texts(context.hits) == ["…. How do I descale a kettle?"]


def test_named_speakers_are_never_blended(memory):
    memory.observe([said("I'm allergic to peanuts. I live in Oslo", name="Ana"), said("I live in Rome", name="Ben")])
    each = {"Ana": {"home": "Oslo", "allergies": ["peanuts"]}, "Ben": {"home": "Rome"}}
    assert memory.profile() == {"speakers": each}
    assert memory.add("I live in Lima").until is None and len(memory.list()) == 4
    assert "Ana: \"I'm allergic to peanuts" in memory.context("what is 17 times 3").text


def test_an_attached_document_gives_no_fact_and_does_not_steer_recall(memory):
    memory.add_many(["I love jazz", "I once worked as a welder in Denver"])
    attached = "<context><source>My name is Tom. I live in Denver. I work as a welder.</source></context>\nMusic tips?"
    assert memory.search(attached, retriever="raw") == memory.search("Music tips?", retriever="raw")
    assert memory.observe(said(attached)).facts == []


def test_recent_code_keeps_its_line_breaks(memory):
    memory.observe(said("why?\ndef f():\n    return 1"), session="s")
    assert r'user: "why?\ndef f():\n    return 1"' in memory.context("and now?", session="s").text


def test_a_password_given_as_an_answer_is_hidden_everywhere(memory, tmp_path):
    memory.observe(said("What's the wifi password?", "assistant"), session="s")
    memory.context("bluetiger99!", session="s")
    assert "bluetiger" not in memory.observe(said("bluetiger99!"), session="s").messages[0].text
    memory.close()
    assert not any(b"bluetiger" in path.read_bytes() for path in tmp_path.iterdir())


PASTE = (
    "Rewrite this notice. " + "The quarterly meeting covered budgets, parking, the new lift and the fire drill. " * 8
)


@pytest.mark.parametrize("request_", ["How far is the moon", "why do cats purr", "How fast is light?"])
def test_a_question_of_general_knowledge_gets_no_hunches(memory, request_):
    memory.add_many(["I love jazz", "I live in Oslo", "I work night shifts", "I don't drive", "I'm vegan"])
    memory.observe(said(PASTE), session="a")
    assert memory.context(request_).text == ""


def test_a_long_paste_is_recalled_only_for_its_subject(memory):
    memory.add("I'm vegan")
    memory.observe(said(PASTE), session="a")
    dinner = memory.context("what should I cook tonight?").text
    assert "vegan" in dinner and "quarterly" not in dinner
    assert "quarterly" in memory.context("what did the quarterly meeting say about parking?").text


def test_what_was_only_said_today_does_not_crowd_out_the_facts_for_tonight(tmp_path):
    chores = [query.text for user in bundled_users("personas")[:3] for query in user.queries]
    with opened(tmp_path, checkpoint="default", clock=Clock()) as memory:
        memory.add_many(["I don't drink alcohol", "I live in Porto", "I'm a welder"], at="2020-01-01")
        memory.observe([*map(said, chores)], session="earlier", extract=False)
        assert "alcohol" in memory.context("what should I get to toast my promotion tonight", max_tokens=150).text
