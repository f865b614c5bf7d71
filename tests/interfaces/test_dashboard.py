import html
import re
import shutil
import socket
import sys
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from jepa_memory import Memory
from jepa_memory.assistant import Assistant
from jepa_memory.errors import InputError
from jepa_memory.interfaces.dashboard import inspection, reasons, sample
from jepa_memory.interfaces.dashboard.app import PAGES
from jepa_memory.interfaces.dashboard.state import Dashboard
from jepa_memory.learning.feedback import logged_users
from jepa_memory.learning.promotion import FEWEST_PAIRS, LearnReport
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Hit
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.predictor import Untrained
from tests.support import ROOT
from tests.support.commands import command
from tests.support.llm_server import LLMServer, status

TITLES = [page.title for page in PAGES]
FACTS = ["I'm allergic to peanuts", "I cycle to work", "I play the cello", "I love Thai food"]
MARKUP = "ZZ <b>x</b> **y** ![](z.png)"


def script(dashboard, page):
    from jepa_memory.interfaces.dashboard.app import draw

    draw(dashboard, [page])


@pytest.fixture
def memory():
    with Memory(llm=None) as memory:
        yield memory


@pytest.fixture
def visit():
    opened = []

    def visit(title, user="ana", checkpoint="default", query=()):
        opened.append(Dashboard(None, user=user, checkpoint=checkpoint))
        page = PAGES[TITLES.index(title)]
        app = AppTest.from_function(script, args=(opened[-1], page), default_timeout=120)
        app.query_params.update(query)
        return run(app)

    yield visit
    for dashboard in opened:
        dashboard.close()


def run(changed):
    app = changed.run()
    assert not app.exception
    return app


def labelled(widgets, label):
    (widget,) = [each for each in widgets if each.label == label]
    return widget


def click(app, label):
    return run(labelled(app.button, label).click())


def fill(app, label, text):
    return run(labelled(app.text_input, label).set_value(text))


def shown(block):
    return html.unescape(re.sub("<[^>]+>", " ", "\n".join(each.proto.body for each in block.get("html"))))


def listed(app, prefix):
    return [each.key.removeprefix(prefix) for each in app.button if (each.key or "").startswith(prefix)]


@pytest.mark.parametrize("title", TITLES)
def test_an_empty_store_offers_the_sample_and_stays_empty(title, visit, memory):
    assert labelled(visit(title).button, "Load sample data")
    assert memory.users() == []


def test_the_sample_is_enough_to_learn_from_and_costs_no_llm_call(visit, memory, monkeypatch):
    with LLMServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        app = click(visit("Recall"), "Load sample data")
    assert server.requests == []
    assert app.selectbox(key="user").value == sample.USER
    assert len(listed(app, "good-full-")) == 5
    assert "Load sample data" not in [button.label for button in app.button]
    assert inspection.labels(memory._workspace.users, sample.USER).queries >= FEWEST_PAIRS


def test_the_sample_teaches_nobody_else(visit, memory):
    sample.load(memory)
    memory.feedback("music", user="ana", relevant=[memory.add("I play the cello", user="ana").id])
    assert memory.learn().pairs == 1
    assert [user.name for user in logged_users(memory._workspace.store, sample.USER)] == [sample.USER]
    app = run(visit("Learn").radio[0].set_value("For everyone"))
    assert "have 1 labelled query." in app.get("progress")[0].proto.text


def test_recall_shows_what_search_returns_and_a_click_logs_a_pair(visit, memory):
    memory.add_many(FACTS, user="ana")
    app = fill(visit("Recall"), "Query", "Suggest a snack")
    assert inspection.usage(memory._workspace.users, "ana").retrievals == 0
    for side in ("hybrid", "full"):
        expected = [hit.id for hit in memory.search("Suggest a snack", user="ana", retriever=side)]
        assert listed(app, f"good-{side}-") == expected
    first, last = expected[0], expected[-1]
    run(app.button(key=f"good-full-{last}").click())
    run(app.button(key=f"bad-full-{first}").click())
    found = [hit.id for hit in memory.search("Suggest a snack", user="ana")]
    assert found[0] == last and first not in found
    assert inspection.usage(memory._workspace.users, "ana").pairs == Counter(feedback=2)
    run(app.button(key=f"good-refused-{first}").click())
    assert first in listed(app, "good-full-")


@pytest.mark.parametrize("thumb", ["good-full", "bad-refused"])
def test_a_thumb_pressed_again_is_withdrawn_and_other_pairs_stay(thumb, visit, memory):
    fact, other = memory.add_many(FACTS[:2], user="ana")
    memory.feedback("a snack", user="ana", **{"relevant" if "good" in thumb else "irrelevant": [fact.id]})
    memory.feedback("a snack", user="ana", relevant=[other.id])
    memory.feedback("a snack", user="ana", relevant=[fact.id], origin="used")
    memory.feedback("dinner", user="ana", relevant=[fact.id])
    app = fill(visit("Recall"), "Query", "A snack?")
    run(app.button(key=f"{thumb}-{fact.id}").click())
    assert inspection.usage(memory._workspace.users, "ana").pairs == Counter(feedback=2, used=1)
    assert ["feedback" in hit.signals for hit in memory.search("a snack", user="ana")] == [True, False]


@pytest.mark.parametrize(
    ("signals", "matched", "why"),
    [
        ({"raw": 0.1}, [], "No direct match. It is only among the nearest."),
        ({"raw": 0.1, "importance": 0.5}, [], "No direct match. Rated important."),
        ({"raw": 0.4, "importance": 0.5}, [], "Close in meaning. Rated important."),
        ({"raw": 0.1, "predictor": 0.3}, [], "Like the memory that the predictor expected."),
        ({"raw": 0.25, "refined": 0.3, "predictor": 0.3}, [], "Loosely related in meaning."),
        ({"feedback": 1, "date": 0.5}, [], "You marked it as needed. From the time that the query names."),
        (
            {"keywords": 0.5},
            [("playing", "play"), ("music", "cello")],
            "Has the query's “playing”. The predictor matched “music” with “cello”.",
        ),
        (
            {"raw": 0.1, "predictor": 0.3},
            [("music", "cello"), ("playing", "cello")],
            "The predictor matched “music” and “playing” with “cello”.",
        ),
    ],
)
def test_signals_are_put_in_words(signals, matched, why):
    hit = Hit(id="a", text="I play the cello", score=0.5, signals=signals)
    assert reasons.why(hit, "Am I playing the music?", matched) == why


def test_the_words_that_the_predictor_matched_are_given_on_its_side_only(memory):
    cat = memory.add_many([*FACTS, "My cat is called Miso"], user="ana")[-1]
    with Memory(llm=None, checkpoint=replace(Checkpoint.load("default"), predictor=Untrained())) as by_tokens:
        users, facts = by_tokens._workspace.users, Filter(kinds=("fact",))
        found = inspection.preview(users, "my pet", "ana", facts, k=5, retrievers=["hybrid", "full"], history=[])
    assert "The predictor matched “pet” with “cat”." in found.reasons["full"][cat.id]
    assert "predictor" not in found.reasons["hybrid"][cat.id]


def test_a_search_with_no_match_says_so(visit, memory):
    cello = memory.add_many(FACTS, user="ana")[2]
    memory.feedback("cello", user="ana", irrelevant=[cello.id])
    app = fill(visit("Memories"), "Search", "quantum chromodynamics")
    assert "Nothing matches “quantum chromodynamics”" in shown(app) and not listed(app, "open-")
    for query in ("cello", "ELL", "musical instrument"):
        assert listed(fill(app, "Search", query), "open-") == [cello.id]
    app = fill(visit("Recall"), "Query", "What is the capital of Peru?")
    assert "Nothing matches" in shown(app)
    assert "Nothing matches" not in shown(fill(app, "Query", "peanuts"))
    assert "Has the query's “peanuts”." in shown(app)


def test_the_sample_opens_on_a_need_that_the_predictor_raises(visit, memory):
    sample.load(memory)
    hybrid, full = (
        [hit.text for hit in memory.search(sample.QUERY, user=sample.USER, retriever=side, k=100)]
        for side in ("hybrid", "full")
    )
    allergy = "I'm allergic to peanuts"
    assert full.index(allergy) < 5 <= hybrid.index(allergy)
    without, with_it = visit("Recall", user=sample.USER).main.columns
    risen = [hybrid.index(text) + 1 for place, text in enumerate(full[:5]) if hybrid.index(text) > place]
    assert re.findall(r"up from rank (\d+)", shown(with_it)) == [str(rank) for rank in risen]
    assert "up from" not in shown(without)


@pytest.mark.parametrize("label", ["Pastimes", "weekly", "#weekly", "shop"])
def test_a_search_finds_a_category_a_tag_or_a_value_of_metadata(label, visit, memory):
    memory.add("I live in Leeds", user="ana")
    fact = memory.add("I play the cello", user="ana", category="pastimes", tags=["weekly"], metadata={"app": "shop"})
    assert listed(fill(visit("Memories"), "Search", label), "open-") == [fact.id]


def test_the_list_counts_the_retired_facts_that_it_leaves_out(visit, memory):
    for text in ("I live in Leeds", "I live in Porto"):
        memory.add(text, user="ana")
    app = visit("Memories")
    assert "adds 1 retired fact" in shown(app)
    assert "retired fact" not in shown(fill(app, "Search", "cello"))
    assert "adds 1 retired fact" in shown(fill(app, "Search", "leeds"))
    assert "retired fact" not in shown(run(app.toggle[0].set_value(True)))


def test_an_edited_fact_stays_open_when_the_search_no_longer_finds_it(visit, memory):
    memory.add_many(FACTS, user="ana")
    app = fill(visit("Memories"), "Search", "cello")
    labelled(app.text_area, "Fact").set_value("I keep bees")
    click(app, "Save")
    assert labelled(app.text_input, "Search").value == ""
    assert labelled(app.text_area, "Fact").value == "I keep bees"


@pytest.mark.parametrize(("box", "label", "text"), [("text_area", "Fact", " "), ("text_input", "Category", "x" * 999)])
def test_a_refused_edit_is_explained_by_its_form_and_the_page_stays_whole(box, label, text, visit, memory):
    fact = memory.add("I play the cello", user="ana")
    app = visit("Memories")
    labelled(getattr(app, box), label).set_value(text)
    assert "Not saved" in shown(click(app, "Save").main.columns[1])
    assert listed(app, "Erase-") == [fact.id] and memory.list(user="ana") == [fact]


def history(memory, turns):
    messages = [{"role": "user", "content": f"Otter note {turn:02}"} for turn in range(turns)]
    return memory.observe(messages, user="ana", session="otters", extract=False).messages


def test_a_search_starts_on_its_first_page_with_nothing_left_open(visit, memory):
    history(memory, 20)
    app = visit("Memories")
    app.session_state[app.session_state["pager"]] = 2
    opened = listed(run(app), "open-")[3]
    run(app.button(key=f"open-{opened}").click())
    assert "Otter note 08" in shown(click(app, "Erase").main.columns[1])
    fill(app, "Search", "Otter note")
    best = [hit.id for hit in memory.search("Otter note", user="ana", kind="message", k=8)]
    assert listed(app, "open-") == best and listed(app, "Erase-") == best[:1] and not app.subheader


def test_an_opened_record_shows_all_of_its_metadata(visit, memory):
    memory.add("I play the cello", user="ana", metadata={"a": 1, "b": "1", "c": True, "project": "café"})
    assert 'a: 1\nb: "1"\nc: true\nproject: "café"' in shown(visit("Memories"))


def test_an_imported_history_is_shown_and_a_message_among_its_turns(visit, memory):
    messages = history(memory, 12)
    assert labelled(visit("Recall").selectbox, "Kind").value == "Messages"
    assert all("12 messages" in shown(visit(title)) for title in ("Profile", "Map"))
    app = run(visit("Memories").button(key=f"open-{messages[5].id}").click())
    assert re.findall(r"note (\d+)", shown(app.main.columns[1])) == ["05", "02", "03", "04", "05", "06", "07", "08"]
    add(app, "I play the cello")
    assert listed(app, "open-") == [memory.list(user="ana")[0].id]
    assert "also has 12 messages" in shown(app)


def add(app, text):
    labelled(app.text_input, "New fact").set_value(text)
    return click(app, "Add")


def test_adding_says_what_it_retired_or_merged_with(visit, memory):
    memory.add_many(["I live in Leeds", "I play the cello"], user="ana")
    app = visit("Memories")
    assert "Retired, and kept in its history: I live in Leeds" in shown(add(app, "I live in Porto"))
    assert "says the same: I live in Porto" in shown(add(app, "i live in porto")) and "Retired," not in shown(app)
    assert "says the same: I play the cello" in shown(add(app, "I play the cello."))
    assert labelled(app.text_area, "Fact").value == "I play the cello"


@pytest.mark.parametrize(
    ("text", "effect"),
    [("I live in Porto", "Retired, and kept in its history"), ("I live in Leeds", "says the same")],
)
def test_editing_says_what_it_retired_or_merged_with(text, effect, visit, memory):
    memory.add_many(["I live in Leeds", "I play the cello"], user="ana")
    app = visit("Memories")
    labelled(app.text_area, "Fact").set_value(text)
    assert f"{effect}: I live in Leeds" in shown(click(app, "Save"))
    assert "history: I play" not in shown(app)


def test_saving_says_what_it_did_to_a_cleared_category(visit, memory):
    memory.add("I love Thai food", user="ana", category="food")
    app = click(visit("Memories"), "Save")
    assert app.toast[0].value == "Nothing was changed."
    labelled(app.text_input, "Category").set_value(" ")
    assert "under “misc”" in shown(click(app, "Save"))
    assert memory.list(user="ana")[0].category == labelled(app.text_input, "Category").value == "misc"


def test_a_folder_that_is_trained_into_again_is_read_again(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1/checkpoint", tmp_path / "own")
    with closing(Dashboard(None, user="ana", checkpoint="default")) as dashboard:
        before = dashboard.memory(str(folder)).checkpoint()
        assert dashboard.memory(str(folder)).checkpoint() is before
        (folder / "checkpoint.json").touch()
        assert dashboard.memory(str(folder)).checkpoint() is not before


def test_without_a_checkpoint_recall_has_one_side(visit, memory):
    memory.add_many(FACTS, user="ana")
    app = fill(visit("Recall"), "Query", "Suggest a snack")
    run(app.selectbox(key="checkpoint").select("none"))
    assert "No predictor is in use" in shown(app)
    assert listed(app, "good-hybrid-") and not listed(app, "good-full-")


def test_chat_stores_replies_and_survives_the_llm_failing(visit, memory, monkeypatch):
    memory.add("I'm allergic to peanuts", user="ana")
    with LLMServer(lambda body: "Try an apple." if body.get("stream") else {"facts": []}) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        app = run(visit("Chat").chat_input[0].set_value("Which snack is safe with my allergy?"))
        assert "peanuts" in server.requests[0]["messages"][0]["content"]
        assert "Try an apple." in shown(app.chat_message[1])
        server.script(status(401))
        run(app.chat_input[0].set_value("I live in Porto"))
        assert "jm-warning" in "".join(each.proto.body for each in app.main.get("html")[1:])
        click(app, "Archive and start afresh")
    assert memory.profile(user="ana")["home"] == "Porto"
    assert len(memory.list(user="ana", kind="message")) == 3
    assert memory.list(user="ana", kind="summary") and not app.chat_message


def test_chat_shows_nothing_erased_and_nothing_of_another_user(visit, memory):
    memory.add("I play the cello", user="ben")
    app = run(visit("Chat").chat_input[0].set_value("I live in Zanzibar"))
    assert "Zanzibar" in shown(app)
    assert "Zanzibar" not in shown(run(app.selectbox(key="user").select("ben")))
    memory.forget(memory.list(user="ana")[0].id, user="ana")
    assert "Zanzibar" not in shown(run(app.selectbox(key="user").select("ana")))


def test_a_long_answer_is_shown_by_the_passage_that_was_asked_for(visit, memory):
    plan = "Four days in Lisbon. " + "Walk slowly and look about you. " * 20 + "The best hotel is Casa Azul."
    memory.observe({"role": "assistant", "content": plan}, user="ana")
    for title, box in (("Recall", "Query"), ("Memories", "Search")):
        app = fill(run(labelled(visit(title).selectbox, "Kind").select("Messages")), box, "Which hotel?")
        assert "… The best hotel is Casa Azul." in shown(app)
    assert "… The best hotel is Casa Azul." in shown(run(visit("Chat").chat_input[0].set_value("Which hotel?")))


def test_a_fact_is_edited_with_its_history_and_erased_from_its_source(visit, memory):
    memory.observe({"role": "user", "content": "Hello there! I live in Leeds."}, user="ana")
    app = visit("Memories")
    assert "Hello there!" in shown(app)
    labelled(app.text_area, "Fact").set_value(" ")
    click(app, "Save")
    assert [fact.text for fact in memory.list(user="ana")] == ["I live in Leeds"]
    labelled(app.text_area, "Fact").set_value("I live in York")
    labelled(app.checkbox, "Pinned").check()
    click(app, "Save")
    (fact,) = memory.list(user="ana")
    assert (fact.text, fact.pinned) == ("I live in York", True)
    assert "I live in Leeds" in shown(app)
    click(click(app, "Erase"), "Erase for good")
    left = memory.list(user="ana", kind=("fact", "message"), retired=True)
    assert not re.search("Leeds|York", shown(app) + repr(left))


def test_erasing_a_user_takes_their_name(visit, memory):
    for user in ("ana", "ben"):
        memory.add("I play the cello", user=user)
    app = visit("Memories")
    for typed, users in (("ben", ["ana", "ben"]), ("ana", ["ben"])):
        labelled(app.text_input, "Type the user's name to confirm").set_value(typed)
        click(app, "Erase the user")
        assert memory.users() == users
        assert app.selectbox(key="user").value == "ana"


@pytest.mark.parametrize("typed", ["Zoé Li", "Zoé Li ", " Zoé  Li\u00a0", "Zoe\u0301 Li"])
def test_the_address_chooses_the_user_however_the_name_is_spaced(typed, visit, memory):
    for user in ("ana", "Zoé Li"):
        memory.add("I play the cello", user=user)
    app = visit("Memories", query={"user": typed})
    labelled(app.text_input, "New fact").set_value("I cycle to work")
    click(app, "Add")
    assert sorted(memory.users()) == ["Zoé Li", "ana"]
    assert len(memory.list(user="Zoé Li")) == 2


def test_a_stored_name_with_a_space_is_reached_and_a_cleared_box_switches_nobody(visit, memory):
    for user in ("ana", "Zoe", "Zoe "):
        memory.add("I play the cello", user=user)
    app = run(visit("Memories").selectbox(key="user").select("Zoe "))
    assert run(app.selectbox(key="user").set_value(None)).selectbox(key="user").value == "Zoe "


def test_the_confirmation_names_its_record_and_the_result_what_is_current_again(visit, memory):
    memory.add("I live in Leeds", user="ana")
    memory.observe({"role": "user", "content": "I live in Porto"}, user="ana")
    app = click(run(labelled(visit("Memories").selectbox, "Kind").select("Messages")), "Erase")
    assert [each.value for each in app.subheader] == ["Erase this message?"]
    assert "I live in Porto" in shown(app.main.columns[1]) and "I live in Leeds" in shown(app.main.columns[1])
    assert not click(app, "Cancel").subheader
    assert [fact.text for fact in memory.list(user="ana")] == ["I live in Porto"]
    click(click(app, "Erase"), "Erase for good")
    assert "Current again: I live in Leeds" in shown(app)
    assert [fact.text for fact in memory.list(user="ana")] == ["I live in Leeds"]


def test_a_session_is_erased_whole_and_only_as_it_was_shown(visit, memory):
    def say(text, session):
        memory.observe({"role": "user", "content": text}, user="ana", session=session, extract=False)

    say("Good morning", "kept")
    say("Tell me of otters", MARKUP)
    app = click(run(labelled(visit("Memories").selectbox, "Kind").select("Messages")), "Erase its session")
    say("And of herons", MARKUP)
    asked = shown(click(app, "Erase for good").main.columns[1])
    assert all(words in asked for words in (MARKUP, "otters", "herons", "Check it again")) and "morning" not in asked
    assert len(memory.list(user="ana", kind="message")) == 3
    click(app, "Erase for good")
    assert [message.text for message in memory.list(user="ana", kind="message")] == ["Good morning"]


def test_a_confirmation_ends_with_its_user_or_its_record(visit, memory):
    facts = {user: memory.add("I play the cello", user=user) for user in ("ana", "ben")}
    app = click(visit("Memories"), "Erase")
    assert not run(app.selectbox(key="user").select("ben")).subheader
    click(app, "Erase")
    memory.forget(facts["ben"].id, user="ben")
    assert "erased already" in shown(click(app, "Erase for good"))
    assert memory.list(user="ana")


def test_chat_reports_a_forgotten_fact_and_offers_to_erase_it(visit, memory, monkeypatch):
    fact, finish = memory.add("I play the cello", user="ana"), Assistant.finish
    monkeypatch.setattr(Assistant, "finish", lambda self, turn: replace(finish(self, turn), forgotten=[fact]))
    app = run(visit("Chat").chat_input[0].set_value("Hello"))
    assert "forgotten" in shown(app)
    click(click(app, "Erase"), "Erase for good")
    assert "cello" not in shown(app) + repr(memory.list(user="ana", retired=True))


def test_chat_shows_a_reply_that_is_off_the_record_once(visit, memory, monkeypatch):
    with LLMServer(lambda body: "Try an apple." if body.get("stream") else {"facts": []}) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        app = run(visit("Chat").chat_input[0].set_value("Off the record: I have diabetes."))
    assert "Try an apple." in shown(app) and "not stored" in shown(app) and "[erased]" not in shown(app)
    assert "apple" not in shown(run(app)) + repr(memory.list(user="ana", kind="message"))


def test_the_profile_shows_health_plans_and_each_speaker(visit, monkeypatch):
    profile = {"health": ["asthma"], "plans": ["a trip"], "speakers": {MARKUP: {"home": "Oslo", "likes": ["tea"]}}}
    monkeypatch.setattr(Memory, "profile", lambda self, user: profile)
    words = " ".join(shown(visit("Profile")).split())
    assert f"Health asthma Plans a trip {MARKUP} Home Oslo Likes tea" in words


def test_statistics_count_one_user(visit, memory):
    memory.add_many([*FACTS, "I live in Leeds"], user="ana")
    memory.observe({"role": "user", "content": "I moved to Porto"}, user="ana", session="one")
    memory.add("I play chess", user="ben")
    memory.search("music", user="ana")
    figures = {metric.label: int(metric.value) for metric in visit("Statistics").metric}
    assert figures == {"Facts": 5, "Retired facts": 1, "Messages": 1, "Sessions": 1, "Logged retrievals": 1, "Pairs": 0}


def test_learn_gives_the_verdict(visit, memory, monkeypatch):
    memory.add_many(FACTS, user="ana")
    app = click(visit("Learn"), "Learn")
    assert f"Not promoted. It takes {FEWEST_PAIRS}" in shown(app)
    memory.feedback("music", user="ana", relevant=[memory.list(user="ana")[2].id])
    assert "Not promoted" not in shown(run(app))
    report = LearnReport(promoted=True, reason="Better.", pairs=40, before=0.4, after=0.6, low=0.1, high=0.3, general=0)
    monkeypatch.setattr(Memory, "learn", lambda self, user: report)
    assert "Promoted. Better." in shown(click(app, "Learn"))
    assert [metric.value for metric in app.metric] == ["0.400", "0.600", "+0.100 to +0.300", "+0.000"]


def test_learning_runs_once_and_its_verdict_waits_for_another_tab(memory, monkeypatch):
    release, calls = threading.Event(), []

    def learn(self, user):
        calls.append(user)
        release.wait(60)
        return LearnReport(promoted=False, reason="No better.", pairs=40)

    monkeypatch.setattr(Memory, "learn", learn)
    with closing(Dashboard(None, user="ana", checkpoint="default")) as dashboard:
        for _ in range(2):
            dashboard.runs.start(memory, "ana")
        threading.Timer(2, release.set).start()
        app = run(AppTest.from_function(script, args=(dashboard, PAGES[-1]), default_timeout=120))
        assert "Not promoted. No better." in shown(app) and calls == ["ana"]
        assert not labelled(app.button, "Learn").disabled


def test_an_error_in_learning_is_shown_once(visit, monkeypatch):
    def learn(self, user):
        raise InputError("The user was erased.")

    monkeypatch.setattr(Memory, "learn", learn)
    app = click(visit("Learn"), "Learn")
    assert "The user was erased." in shown(app)
    assert "The user was erased." not in shown(run(app))


def test_learn_counts_thumbs_and_names_the_queries_that_teach_nothing(visit, memory):
    first, second, third = (fact.id for fact in memory.add_many(FACTS[:3], user="ana"))
    memory.feedback("a snack", user="ana", relevant=[first], irrelevant=[second, third])
    memory.feedback("a present", user="ana", irrelevant=[first])
    memory.feedback("a present", user="ana", relevant=[first], origin="used")
    app = visit("Learn")
    assert any("1 thumb up, 3 thumbs down and 1 other pair." in each.value for each in app.caption)
    assert "has 1 labelled query." in app.get("progress")[0].proto.text
    assert memory.learn(user="ana").pairs == 1
    assert "a present" in shown(app) and "a snack" not in shown(app)


def test_each_active_promotion_is_offered_for_rolling_back(visit, memory):
    def offered():
        return [button.label for button in app.button if button.label.startswith("Roll back")]

    memory.add("I play the cello", user="ana")
    app = click(visit("Learn"), "Learn")
    assert offered() == []
    for user in (None, "ana"):
        memory._workspace.checkpoints.promote(Checkpoint.load("default"), user, datetime.now(UTC))
    assert "Not promoted" not in shown(run(app))
    assert offered() == ["Roll back for this user", "Roll back for everyone"]
    click(app, "Roll back for this user")
    assert offered() == ["Roll back for everyone"]
    click(app, "Roll back for everyone")
    assert offered() == [] and not memory.rollback()


def test_a_map_of_three_facts_keeps_their_true_distances(memory, encoder):
    memory.add_many(FACTS[:2], user="ana", category="a")
    assert inspection.latent_map(memory._workspace.users, "ana") is None
    memory.add(FACTS[2], user="ana", category="b")
    found = inspection.latent_map(memory._workspace.users, "ana", FACTS[2])
    points, vectors = np.array([point for _, point in found.facts]), encoder.documents(FACTS[:3])
    assert np.linalg.norm(points - points[0], axis=1) == pytest.approx(
        np.linalg.norm(vectors - vectors[0], axis=1), abs=1e-3
    )
    assert found.kept == pytest.approx(1)
    assert found.centroids["a"] == pytest.approx(points[:2].mean(axis=0), abs=1e-5)
    assert found.query.point == pytest.approx(points[2], abs=1e-3)
    assert found.prediction.point != pytest.approx(found.query.point, abs=1e-3)


def test_stored_text_reaches_no_element_that_reads_markup(visit, memory):
    said = {"role": "user", "name": MARKUP, "content": f"I love {MARKUP}"}
    memory.observe(said, user=MARKUP, session=MARKUP)
    memory.archive(user=MARKUP)
    memory.add_many(
        [f"{fact} {MARKUP}" for fact in FACTS], user=MARKUP, category=MARKUP, tags=[MARKUP], metadata={MARKUP: MARKUP}
    )
    for title in TITLES:
        app = visit(title, user=MARKUP)
        if title in ("Recall", "Map"):
            fill(app, "Query", MARKUP)
        if title == "Chat":
            run(app.chat_input[0].set_value(MARKUP))
        assert title in ("Statistics", "Learn") or MARKUP in shown(app)
        for element in [*app.main, *app.sidebar]:
            proto = getattr(element, "proto", None)
            if element.type == "html":
                assert "<b>" not in proto.body
            else:
                assert not [name for name in ("body", "label", "help", "text") if "ZZ" in str(getattr(proto, name, ""))]


def refusal(*arguments):
    done = command("dashboard", *arguments)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_the_command_refuses_in_one_line(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "jepa_memory.interfaces.dashboard.server", raising=False)
        patch.setitem(sys.modules, "streamlit", None)
        assert 'pip install ".[dashboard]"' in refusal()
    assert "holds no checkpoint.json" in refusal("--checkpoint", "nowhere", "--port", "0")
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        assert "--port" in refusal("--port", str(taken.getsockname()[1]))
