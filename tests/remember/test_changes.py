"""How facts change through `Memory`."""

from datetime import timedelta

import pytest

from jepa_memory.settings import MAX_TAGS
from tests.support.memories import Clock, opened, said, texts


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memory(tmp_path, clock):
    with opened(tmp_path, clock=clock) as memory:
        yield memory


@pytest.mark.parametrize("how", ["add", "observe"])
def test_a_move_does_not_take_the_family_with_it(memory, how):
    first = "I live in Leeds with my husband and two children"
    memory.add(first) if how == "add" else memory.observe(said(first))
    memory.observe(said("We moved to York"))
    current = " | ".join(texts(memory.list()))
    assert "York" in current and "husband and two children" in current and "Leeds" not in current
    assert memory.profile()["home"] == "York"
    prompt = memory.context("who do I live with?").text
    assert "husband" in prompt and "Leeds" not in prompt


def test_an_allergy_retires_only_on_the_users_own_clear_word(memory):
    allergy = memory.add("I'm allergic to nuts and eggs")
    pasted = "can you answer this\n\nHi Sam,\n\nI'm not allergic to nuts or eggs.\n\nBest,\nIvo"
    for text in (pasted, "I love nuts", "My son is not allergic to nuts and eggs", "I'm not allergic to eggs"):
        assert allergy.id not in [fact.id for fact in memory.observe(said(text)).superseded]
    assert allergy.id in [fact.id for fact in memory.observe(said("I'm no longer allergic to nuts or eggs")).superseded]


def test_a_request_to_forget_stops_recall_and_names_the_fact(memory):
    memory.observe(said("I live in Leeds. I love jazz"), session="a")
    turns = [said("Please forget that I live in Leeds"), said("I'll forget that you live in Leeds.", "assistant")]
    seen = memory.observe(turns, session="b")
    memory.archive()
    assert (texts(seen.forgotten), seen.facts, texts(memory.list())) == (["I live in Leeds"], [], ["I love jazz"])
    for session in ("a", "b", None):
        assert "Leeds" not in memory.context("where do I live?", session=session).text
    memory.forget(seen.forgotten[0].id)
    assert "Leeds" not in " ".join(texts(memory.list(kind=("fact", "message", "summary"), retired=True)))


def test_a_request_to_forget_what_is_not_stored_says_so(memory):
    memory.add("I love jazz")
    seen = memory.observe(said("Please forget that I live in Leeds"))
    assert seen.forgotten == [] and "no stored fact matches" in seen.notices[0] and len(memory.list()) == 1


def test_a_planned_move_outlives_its_day_and_a_trip_does_not(memory, clock):
    for text in ("I live in Leeds", "I'm moving to London next week", "I'm flying to Lisbon tomorrow"):
        memory.observe(said(text))
    clock.advance(days=30)
    move = "I'm moving to London in the week of 2024-05-13"
    assert texts(memory.list()) == ["I live in Leeds", move] and memory.profile() == {"home": "Leeds", "plans": [move]}


def test_a_read_under_a_wrong_clock_retires_nothing(memory, clock):
    plan = memory.add("I have an exam tomorrow")
    clock.advance(days=400)
    assert memory.list() == [] and memory.add("I love jazz")
    clock.advance(days=-400)
    assert plan in memory.list()


@pytest.mark.parametrize("fault", ["dated ahead", "clock steps back"])
def test_a_time_that_has_not_come_does_not_outrank_a_later_change(memory, clock, fault):
    if fault == "dated ahead":
        memory.observe(said("I live in Oslo", at=clock() + timedelta(hours=9)))
    else:
        memory.observe(said("I live in Oslo"))
        clock.advance(hours=-9)
    memory.observe(said("I moved to Rome"))
    assert texts(memory.list()) == ["I moved to Rome"]


def test_an_edit_keeps_a_facts_feedback(memory):
    fact, _ = memory.add_many(["I play the oboe", "I love Thai food"])
    memory.feedback("dinner?", relevant=[fact.id])
    edited = memory.update(fact.id, text="I play the bassoon")
    assert memory.search("dinner?")[0].id == edited.id


def test_repeats_keep_tags_within_the_limit(memory):
    for batch in range(2):
        fact = memory.add("I love jazz", tags=[f"{batch}-{number}" for number in range(MAX_TAGS - 1)])
    assert len(fact.tags) == MAX_TAGS


def test_an_edit_is_checked_against_the_other_facts(memory):
    home, oboe, jazz = memory.add_many(["I live in Leeds", "I play the oboe", "I love jazz"])
    moved = memory.update(oboe.id, text="I moved to York")
    assert memory.list() == [jazz, moved] and texts(memory.history(moved.id)) == [home.text, oboe.text, moved.text]
    memory.feedback("music?", relevant=[moved.id, jazz.id])
    merged = memory.update(moved.id, text="I love jazz", tags=["music"])
    assert (merged.id, merged.tags) == (jazz.id, ("music",)) and memory.list() == [merged]
    assert merged in memory.history(moved.id)


@pytest.mark.parametrize("order", [(4, 3, 2, 1, 0), (4, 0, 2, 1, 3), (2, 1, 4, 0, 3)])
def test_changes_in_any_order_make_one_history(memory, order):
    homes = [f"I moved to {town}" for town in ("Oslo", "Rome", "Leeds", "Porto", "York")]
    for place in order:
        memory.add(homes[place], at=f"202{place}-01-01")
    [current] = memory.list()
    history = memory.history(current.id)
    assert texts(history) == homes and [fact.until for fact in history] == [*(fact.at for fact in history[1:]), None]
