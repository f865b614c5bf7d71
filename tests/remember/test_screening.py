"""What stays out of the store, the log and the pairs, and what only looks like it."""

from types import SimpleNamespace

import pytest

from jepa_memory.assistant import Assistant, Recall
from jepa_memory.extraction.privacy import may_be_private
from jepa_memory.learning.labelling import judge_retrievals
from tests.support.llm_server import LLMServer
from tests.support.memories import everything, on_disk, opened, said, texts

DIABETES = [said("Do you have diabetes?", "assistant"), said("Yes"), said("Then mind the sugar.", "assistant")]
PEANUTS = [said("Are you allergic to peanuts?", "assistant"), said("Yes"), said("Then skip the satay.", "assistant")]
QUESTION, PASSWORD = said("What is your password?", "assistant"), "Tr0ub4dor&3"
PRIVATE = "Please don't store this: I keep a zyxberry farm."  # which only the reader knows to be private


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


def send(memory, messages, sizes):
    """Observe the messages in calls of these sizes."""
    rest = iter(messages)
    calls = [[next(rest) for _ in range(size)] for size in sizes]
    return [each for call in calls for each in memory.observe(call, session="s").messages]


def logged(memory):
    memory._workspace.store.log.flush()
    with memory._workspace.store.reading("default") as tables:
        return [(each.query, each.history) for each in (*tables.retrievals(), *tables.pairs())]


@pytest.mark.parametrize("sizes", [[3], [1, 2], [1, 1, 1]])
@pytest.mark.parametrize("whole_session", [False, True])
def test_an_erased_yes_does_not_keep_out_the_answer_to_another_question(memory, sizes, whole_session):
    answer = send(memory, DIABETES, sizes)[1]
    memory.forget_session("s") if whole_session else memory.forget(answer.id)
    for _ in range(2):
        send(memory, PEANUTS, sizes)
    assert texts(memory.list(kind="message"))[-6:] == [each["content"] for each in PEANUTS] * 2


@pytest.mark.parametrize(("start", "sizes"), [(0, [3]), (0, [1, 1, 1]), (1, [2]), (1, [1, 1])])
def test_a_resent_yes_stays_erased_with_or_without_its_question(memory, start, sizes):
    memory.forget(send(memory, DIABETES, [3])[1].id)
    send(memory, DIABETES[start:], sizes)
    assert "Yes" not in everything(memory) and "sugar" not in everything(memory)


def test_each_of_two_erased_answers_stays_erased_after_the_talk_moved_on(memory):
    for answer in send(memory, DIABETES + PEANUTS, [6])[1::3]:
        memory.forget(answer.id)
    send(memory, [said("What is a fugue?"), said("A form of counterpoint.", "assistant")], [2])
    send(memory, DIABETES[1:] + PEANUTS + DIABETES, [2, 3, 3])
    assert "Yes" not in everything(memory)


def test_a_password_given_as_an_answer_is_masked_in_history_and_query(memory, tmp_path):
    fact = memory.add("I bank with Monzo")
    answered = [QUESTION, said(PASSWORD), said("Thanks", "assistant")]
    for query, history in [("Which bank?", answered), (PASSWORD, answered[:1]), (PASSWORD, answered[:2])]:
        memory.search(query, history=history)
        memory.context(query, history=history)
        memory.feedback(query, relevant=[fact.id], history=history)
    memory.observe(answered[:2], session="s")
    memory.context(PASSWORD, session="s")
    assert ("Which bank?", ("[hidden]",)) in logged(memory) and not on_disk(tmp_path, "tr0ub4dor")


def test_a_password_is_masked_in_the_pair_of_a_cited_memory(memory, tmp_path):
    memory.add("I bank with Monzo")
    memory.observe(QUESTION, session="s")
    recall = Recall(memory, PASSWORD, user="default", session="s", max_tokens=800, citations=True)
    recall.context.numbered[1] = tuple(memory.search("bank", k=1))
    assert recall.log_used(SimpleNamespace(numbers=[1]))
    assert logged(memory)[-1][0] == "[hidden]" and not on_disk(tmp_path, "tr0ub4dor")


@pytest.mark.parametrize("call", ["context", "search"])
@pytest.mark.parametrize("text", [PRIVATE, "Off the record, I keep a zyxberry farm."])
def test_what_is_off_the_record_is_neither_logged_nor_paired(memory, tmp_path, text, call):
    fact = memory.add("I love jazz")
    getattr(memory, call)(text)
    memory.feedback(text, relevant=[fact.id])
    getattr(memory, call)("music", history=["Hello", text])
    memory.feedback("music", relevant=[fact.id], history=["Hello", text])
    assert logged(memory) == [("music", ("Hello",))] * 2 and not on_disk(tmp_path, "zyxberry")


def test_a_search_that_was_missed_leaves_the_log_once_its_text_is_found_private(memory, monkeypatch):
    monkeypatch.setattr("jepa_memory.recall.search.may_be_private", lambda *_: False)
    memory.add("I love jazz")
    memory.search(PRIVATE)
    assert logged(memory) == [(PRIVATE, ())]
    memory.observe(said(PRIVATE))
    memory.search(PRIVATE)
    assert logged(memory) == []


def test_context_asks_the_reader_whatever_the_probe_says(memory, monkeypatch):
    monkeypatch.setattr("jepa_memory.recall.search.may_be_private", lambda *_: False)
    memory.add("I love jazz")
    memory.context(PRIVATE)
    assert logged(memory) == []


def test_the_probe_spares_an_ordinary_query_the_reader_only_with_its_own_encoder(memory):
    encoder, folder = memory._workspace.encoder, memory._workspace.extractor.network.folder
    (ordinary,) = encoder.query_tokens(["Suggest a snack"])
    assert not may_be_private(folder, encoder, ordinary.tokens)
    assert may_be_private(folder, SimpleNamespace(version="another"), ordinary.tokens)


@pytest.mark.parametrize("sizes", [[5], [2, 1, 2], [1, 2, 2], [1, 1, 1, 1, 1]])
def test_a_reply_stays_out_when_an_earlier_message_of_its_turn_is_off_the_record(memory, sizes):
    turns = [said("Off the record: I keep a zyxberry farm."), said("What should I do?")]
    turns += [said("Sell the zyxberry farm.", "assistant"), said("What is a fugue?"), said("Music.", "assistant")]
    send(memory, turns, sizes)
    assert texts(memory.list(kind="message")) == ["[erased]", "What should I do?", "What is a fugue?", "Music."]


def test_an_erased_message_without_a_reply_keeps_no_later_reply_out(memory):
    memory.forget(send(memory, [said("I love zyxberry")], [1])[0].id)
    memory.forget(memory.observe(said("I love jazz"), session="s").facts[0].id)
    send(memory, [said("What is a fugue?"), said("Music.", "assistant")], [2])
    assert texts(memory.list(kind="message"))[-1] == "Music."


@pytest.mark.parametrize(
    ("statement", "reply"),
    [("I'm allergic to peanuts", "The local sauce contains peanuts"), ("My name is Zebulon", "It is Lima, Zebulon")],
)
def test_a_reply_to_a_prompt_that_held_a_fact_without_recalling_it_goes(tmp_path, statement, reply):
    with opened(tmp_path, checkpoint="default") as memory:
        fact = memory.add(statement)
        context = memory.context("What is the capital of Peru?", session="s")
        assert (context.hits, context.held) == ([], (fact.id,))
        send(memory, [said("What is the capital of Peru?"), said(reply, "assistant")], [2])
        memory.forget(fact.id)
        assert texts(memory.list(kind="message")) == ["What is the capital of Peru?", "[erased]"]


def test_a_pinned_fact_that_was_not_recalled_is_still_judged(tmp_path):
    with LLMServer({"relevant": [1]}) as server, opened(tmp_path, checkpoint="default", llm=server.llm()) as memory:
        memory.add("I'm allergic to peanuts")
        assert not memory.context("What is the capital of Peru?").hits
        assert judge_retrievals(memory._workspace.users, memory.llm, "default").pairs == 1


@pytest.mark.parametrize("in_chat", [False, True])
def test_a_private_request_to_forget_is_reported(tmp_path, in_chat):
    text = "Forget that I live in Leeds. Don't save this message."
    with opened(tmp_path) as memory:
        fact = memory.add("I live in Leeds")
    with LLMServer({"facts": []}) as server, opened(tmp_path, llm=server.llm()) as memory:
        chat = Assistant(memory=memory, user="default")
        seen = chat.finish(chat.begin(text)) if in_chat else memory.observe(said(text))
    assert [each.id for each in seen.forgotten] == [fact.id]
