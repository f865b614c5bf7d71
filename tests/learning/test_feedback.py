import pytest

from jepa_memory import InputError
from jepa_memory.learning.feedback import logged_users
from jepa_memory.learning.labelling import judge_retrievals, write_questions
from tests.support.llm_server import LLMServer, status
from tests.support.memories import opened, said, texts

FACTS = ["I love crisps as a snack", "I'm allergic to cashews", "I cycle to work", "I have a cat"]


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


def logged(memory, table):
    memory._workspace.store.log.flush()
    with memory._workspace.store.reading("default") as tables:
        return getattr(tables, table)()


def test_each_retrieval_logs_its_query_history_and_candidates(memory):
    memory.add_many(FACTS)
    memory.observe([said("hello there"), said("Hi", "assistant")], session="s")
    hits = memory.search("snack", k=2, history=["first", said("second"), said("a reply", "assistant")])
    context = memory.context("a pet", session="s")
    assert [(entry.query, entry.history, list(entry.candidates)) for entry in logged(memory, "retrievals")] == [
        ("snack", ("first", "second"), [hit.id for hit in hits]),
        ("a pet", ("hello there",), [hit.id for hit in context.hits]),
    ]


def test_with_logging_off_only_corrections_are_kept(tmp_path):
    with opened(tmp_path, log=False) as memory:
        fact = memory.add(FACTS[0])
        memory.search("snack")
        memory.feedback("snack", relevant=[fact.id], origin="used")
        assert logged(memory, "retrievals") == logged(memory, "pairs") == []
        memory.feedback("snack", irrelevant=[fact.id])
        assert memory.search("snack") == []


def test_a_search_does_not_wait_for_another_writer(memory, tmp_path):
    memory.add_many(FACTS)
    with opened(tmp_path) as other, other._workspace.store.writing("ben"):
        assert len(memory.search("snack")) == 4
    assert len(logged(memory, "retrievals")) == 1


def test_a_correction_holds_at_once_for_the_same_query_in_any_process(memory, tmp_path):
    crisps, _, cycling, _ = memory.add_many(FACTS)
    with opened(tmp_path) as other:
        assert other.search("suggest a snack")[0].id == crisps.id
        memory.feedback("suggest a snack", relevant=[cycling.id], irrelevant=[crisps.id])
        hits = other.search("Suggest a  snack?", k=3)
        assert hits[0].id == cycling.id and hits[0].signals["feedback"] and crisps.text not in texts(hits)
        assert len(hits) == 3 and hits == sorted(hits, key=lambda hit: -hit.score)
        assert crisps.text not in texts(other.context("suggest a snack").hits)
        assert other.search("a crunchy snack")[0].id == crisps.id
        assert other.search("suggest a snack", retriever="raw")[0].id == crisps.id
        memory.feedback("suggest a snack", relevant=[crisps.id], irrelevant=[cycling.id])
        assert other.search("suggest a snack")[0].id == crisps.id


def test_pairs_and_links_become_weighted_queries(memory):
    crisps, cashews, cycling, _ = memory.add_many(FACTS)
    seen = memory.observe([said("I live in Oslo")])
    memory.add("I swim", user="ben")
    memory.search("a snack", history=["I'm hungry"])
    memory.feedback("a snack", relevant=[cashews.id], irrelevant=[cycling.id])
    memory.feedback("A snack?", relevant=[cycling.id, crisps.id], origin="used")
    [user] = logged_users(memory._workspace.store)
    asked, link = user.queries
    assert (user.name, len(user.memories)) == ("default", 6)
    assert set(asked.relevant) == {cashews.id, crisps.id}  # the user's word on cycling outweighs the LLM's
    assert (asked.origin, asked.weight, asked.history) == ("feedback", 1.0, ("I'm hungry",))
    assert (link.text, link.relevant, link.origin) == ("I live in Oslo", (seen.messages[0].id,), "source")
    assert logged_users(memory._workspace.store, "ben") == []


def test_the_llm_writes_questions_once_for_each_fact(tmp_path):
    with (
        LLMServer(status(401), {"1": ["Any pet tips?", 7, " "]}) as server,
        opened(tmp_path, llm=server.llm()) as memory,
    ):
        fact = memory.add("I have a cat")
        assert "stopped" in write_questions(memory._workspace.users, memory.llm, "default").notices[0]
        assert [write_questions(memory._workspace.users, memory.llm, "default").pairs for _ in range(2)] == [1, 0]
        [pair] = logged(memory, "pairs")
        assert (pair.query, pair.id, pair.origin) == ("Any pet tips?", fact.id, "generated")
        assert memory.get(fact.id) == fact


def test_the_llm_judges_what_was_not_shown(tmp_path):
    def judge(body):
        lines = body["messages"][-1]["content"].splitlines()
        assert not any("crisps" in line for line in lines)
        return {"relevant": [99, *(int(line[0]) for line in lines if "cashews" in line)]}

    with LLMServer(judge) as server, opened(tmp_path, llm=server.llm()) as memory:
        cashews = memory.add_many(FACTS)[1]
        memory.search("suggest a snack", k=1)
        assert [judge_retrievals(memory._workspace.users, memory.llm, "default").pairs for _ in range(2)] == [3, 0]
        [query] = logged_users(memory._workspace.store)[0].queries
        assert (query.relevant, query.origin) == ((cashews.id,), "judged")


def test_labelling_needs_an_llm(tmp_path):
    with opened(tmp_path, checkpoint="default") as memory, pytest.raises(InputError, match="needs an LLM"):
        memory.learn(label=True)
