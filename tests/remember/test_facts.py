from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from jepa_memory import Memory
from tests.support.memories import Clock, opened, said


def test_a_plan_that_is_added_expires(tmp_path, encoder):
    now = [datetime(2023, 5, 7, tzinfo=UTC)]
    lasting = ["I love jazz", "I'm flying to Oslo tomorrow. My passport is Irish"]
    with Memory(tmp_path / "memories.db", llm=None, encoder=encoder, clock=lambda: now[0]) as memory:
        plan, *_ = memory.add_many(["I have an exam tomorrow", *lasting], user="ana")
        assert (plan.text, plan.expires) == ("I have an exam tomorrow", datetime(2023, 5, 10, tzinfo=UTC))
        memory.add("I have a party tomorrow", user="ana", pinned=True)
        now[0] += timedelta(days=4)
        assert {fact.text for fact in memory.list(user="ana")} == {*lasting, "I have a party tomorrow"}


def test_facts_in_one_batch_bear_on_each_other(tmp_path, encoder):
    texts = ["I live in Oslo", "I love jazz", "I really enjoy jazz", "I moved to Rome", "I live in Rome"]
    with Memory(tmp_path / "memories.db", llm=None, encoder=encoder) as memory:
        records = memory.add_many(texts, user="ana")
        assert records[1].id == records[2].id
        assert records[0].until is not None


@pytest.mark.parametrize(
    "texts", [("Ticket 1 is filed", "Ticket 11 is filed"), ("I live at 1 2 Elm Road", "I live at 12 Elm Road")]
)
def test_digits_are_not_joined_into_another_number(texts):
    with Memory(":memory:", llm=None) as memory:
        assert [fact.text for fact in memory.add_many(texts)] == list(texts)


@pytest.mark.parametrize(
    ("last", "order"),
    [
        *((last, order) for last in ("I moved back to Oslo", "I moved to Lima") for order in permutations(range(3))),
        ("I live in Oslo", (2, 1, 0)),
    ],
)
def test_moves_that_arrive_out_of_order_give_the_same_periods(last, order):
    moves = ["I live in Oslo", "I moved to Rome", last]
    with Memory(":memory:", llm=None) as memory:
        for n in order:
            memory.observe({"role": "user", "content": moves[n], "at": f"202{n}-01-01"})
        (current,) = memory.list()
        periods = [(fact.text, fact.at.year, fact.until and fact.until.year) for fact in memory.history(current.id)]
        assert periods == [(moves[0], 2020, 2021), (moves[1], 2021, 2022), (last, 2022, None)]


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path, clock=Clock()) as memory:
        yield memory


def labels(fact):
    return fact.category, fact.importance, fact.pinned, fact.expires


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I have an exam tomorrow", "I have an exam on 20 June 2024"),
        ("I have an exam tomorrow", "I love jazz"),
        ("I like peanuts", "I am allergic to peanuts"),
    ],
)
def test_an_edit_derives_what_add_would(memory, old, new):
    expected = labels(memory.add(new, user="ben"))
    for fact, user in (memory.add(old, user="ana"), "ana"), (memory.observe(said(old), user="cleo").facts[0], "cleo"):
        assert labels(memory.update(fact.id, user=user, text=new)) == expected


def test_an_edit_keeps_what_the_caller_set(memory):
    fact = memory.add("I love jazz", category="music", importance=0.2, expires="2025-01-01", tags=["preference"])
    edited = memory.update(fact.id, text="I have an exam tomorrow")
    assert (labels(edited), edited.tags) == (labels(fact), fact.tags)


def test_an_edit_retags_an_allergy_and_unpins_it_only_when_told(memory):
    [fact] = memory.observe(said("I am allergic to peanuts")).facts
    memory.update(fact.id, tags=[*fact.tags, "chart"])
    edited = memory.update(fact.id, text="I love peanuts")
    assert (edited.tags, edited.pinned) == (("chart", "preference"), True)
    assert not memory.update(edited.id, text="I love cashews", pinned=False).pinned


def test_a_repeat_takes_the_expiry_that_it_is_given(memory):
    fact = memory.add("My desk is on floor 3")
    for day in (20, 10):
        again = memory.add(fact.text, expires=(expires := datetime(2024, 5, day, tzinfo=UTC)))
        assert (again.id, again.expires) == (fact.id, expires)
