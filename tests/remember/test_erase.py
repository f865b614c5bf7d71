import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jepa_memory import NotFoundError, StoreError
from jepa_memory.text.redaction import cut, moved
from tests.support.llm_server import LLMServer
from tests.support.memories import Outside, everything, on_disk, opened, said, texts

KINDS = ["fact", "message", "summary"]


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


@pytest.mark.parametrize(
    ("statement", "word", "reply"),
    [
        ("I'm allergic to zyxberry, love Thai food", "zyxberry", "No Zyxberry for you, then. Anything else?"),
        ("I love Thai food. My dog is called Quorvax. Quorvax, what a name!", "quorvax", "Hi Quorvax! Anything else?"),
        ("I love Thai food。私はザクロベリーが好きです。", "ザクロベリー", "ザクロベリーはいいですね。Anything else?"),
    ],
)
def test_an_erased_word_is_gone_from_everything(memory, tmp_path, statement, word, reply):
    seen = memory.observe([said(statement), said(reply, "assistant")], session="s")
    [fact], [kept] = ([f for f in seen.facts if (word in f.text.lower()) == has] for has in (True, False))
    memory.observe([said(f"Chapter {number} covers glaciers") for number in range(12)], session="s")
    memory.archive()
    memory.search("dinner", history=[statement])
    memory.feedback(f"what about {word}?", relevant=[kept.id])
    memory.feedback("dinner", relevant=[kept.id], history=[statement])
    memory.feedback("lunch", relevant=[kept.id])
    with opened(tmp_path) as other:
        assert word in other.context(word, session="s").text.lower() and on_disk(tmp_path, word)
        erased = memory.forget(fact.id)
        for each in (memory, other):
            assert word not in f"{everything(each)} {each.profile()} {each.context('dinner', session='s')}".lower()
        assert not on_disk(tmp_path, word)
    assert texts(memory.list()) == [kept.text]
    source, answer = (memory.get(id) for id in (message.id for message in seen.messages))
    assert "Thai food" in source.text and "[erased]" in source.text and answer.text.endswith("Anything else?")
    assert set(erased.redacted) == {source.id, answer.id}
    assert memory.search(source.text, kind="message", retriever="raw")[0].score == pytest.approx(1, abs=1e-4)
    assert len(memory.list(kind="summary")) == 2
    with memory._workspace.store.reading("default") as tables:
        assert [pair.query for pair in tables.pairs()] == ["lunch"]


def test_a_word_with_vowel_signs_is_erased_from_a_reply(memory):
    fact = memory.add("I live in दिल्ली")
    [reply] = memory.observe([said("दिल्ली is lovely. Anything else?", "assistant")]).messages
    memory.forget(fact.id)
    assert memory.get(reply.id).text == "[erased]. Anything else?"


def test_a_reply_loses_a_phrase_of_a_script_without_spaces(memory):
    memory.add("แม่อาศัยอยู่ที่ภูเก็ต")  # Mother lives in Phuket
    fact = memory.add("ฉันอาศัยอยู่ที่เชียงใหม่")  # I live in Chiang Mai
    [reply] = memory.observe([said("คุณอาศัยอยู่ที่เชียงใหม่ใช่ไหม ส่วนแม่อาศัยอยู่ที่ภูเก็ต", "assistant")]).messages
    memory.forget(fact.id)
    assert memory.get(reply.id).text == "[erased] ส่วนแม่อาศัยอยู่ที่ภูเก็ต"


def test_facts_of_one_message_are_erased_one_after_another(memory):
    seen = memory.observe([said("Well. I love Thai food. I live in Oslo. I have a cat. Bye.")])
    for fact in seen.facts[1], seen.facts[2], seen.facts[0]:
        memory.forget(fact.id)
    assert memory.get(seen.messages[0].id).text == "Well. [erased]. [erased]. [erased]. Bye."


@pytest.mark.parametrize("time", [{"at": "2023-05-07T10:00:00Z"}, {}])
@pytest.mark.parametrize("what", ["facts", "messages"])
def test_a_resent_message_does_not_bring_it_back(memory, tmp_path, time, what):
    message = said("I love zyxberry", **time)
    memory.forget(getattr(memory.observe([message], session="s"), what)[0].id)
    again = memory.observe([message], session="s")
    assert (texts(again.messages), again.facts, memory.list()) == (["[erased]"], [], [])
    assert "erased" in again.notices[0] and not on_disk(tmp_path, "zyxberry")
    assert memory.observe([said("I love zyxberry")], session="another day").facts


def test_a_reimported_fact_stays_erased_but_can_be_told_again(memory):
    memory.forget(memory.add("I love zyxberry", at="2023-05-07").id)
    assert memory.add("I love zyxberry", at="2023-05-07").text == "[erased]" and memory.list() == []
    assert [memory.add("I love zyxberry")] == memory.list()


def test_every_source_and_earlier_wording_goes(memory, tmp_path):
    for _ in range(2):
        memory.observe([said("I love zyxbery")])
    memory.update(memory.list()[0].id, text="I love zyxberry")
    memory.forget(memory.observe([said("I hate zyxberry")]).facts[0].id)
    assert memory.list(retired=True) == [] and not on_disk(tmp_path, "zyxb")


def test_history_closes_over_an_erased_period(memory):
    first, second, third = memory.add_many(["I live in Oslo", "I live in Rome", "I live in Porto"])
    memory.forget(second.id)
    assert texts(memory.history(first.id)) == [first.text, third.text]
    with pytest.raises(NotFoundError):
        memory.forget(second.id)


def test_an_earlier_period_in_the_same_place_goes_too(memory, tmp_path):
    for year, text in enumerate(["I live in Quorvax", "I moved to Oslo", "I moved back to Quorvax"], 2020):
        [fact] = memory.observe([said(text, at=f"{year}-01-01")]).facts
    memory.forget(fact.id)
    assert texts(memory.list(retired=True)) == ["I moved to Oslo"] and not on_disk(tmp_path, "quorvax")


def test_a_retry_finishes_an_erasure_that_was_cut_short(memory, tmp_path, monkeypatch):
    def full():
        raise StoreError("the disk is full.")

    fact = memory.add("I love zyxberry")
    with monkeypatch.context() as patch:
        patch.setattr(memory._workspace.store.database, "scrub", full)
        with pytest.raises(StoreError, match="until it is repeated"):
            memory.forget(fact.id)
    assert on_disk(tmp_path, "zyxberry")
    with pytest.raises(NotFoundError):
        memory.forget(fact.id)
    assert not on_disk(tmp_path, "zyxberry")


def test_a_message_takes_only_the_facts_that_rest_on_it_alone(memory):
    first = memory.observe([said("I love sushi. I live in Oslo"), said("I love sushi")]).messages
    memory.forget(first[0].id)
    [fact] = memory.list()
    assert (fact.text, fact.sources) == ("I love sushi", (first[1].id,))
    assert "Oslo" not in memory.context("where do I live?").text


def test_an_erased_user_is_gone_for_every_open_memory(memory, tmp_path):
    kept = memory.add("I love sushi", user="ben")
    fact = memory.observe([said("I love zyxberry")], user="quorvax", session="s").facts[0]
    memory.feedback("zyxberry?", user="quorvax", relevant=[fact.id])
    memory.set_value("fruit", "zyxberry", user="quorvax")
    memory.archive(user="quorvax")
    with opened(tmp_path) as other:
        assert other.search("zyxberry", user="quorvax")
        memory.forget_user("quorvax")
        assert memory.search("zyxberry", user="quorvax") == [] and memory.users() == ["ben"]
        assert not on_disk(tmp_path, "zyxberry") and not on_disk(tmp_path, "quorvax")
        memory.add_many([f"Ticket {number} is filed" for number in range(9)], user="quorvax")
        assert "zyxberry" not in everything(other, "quorvax")
        assert other.list(user="ben") == [kept]


def test_a_summary_that_was_being_written_does_not_bring_it_back(memory, tmp_path):
    asked, erased = threading.Event(), threading.Event()

    def slow(_):
        asked.set()
        erased.wait(30)
        return "Quorvax loves zyxberry."

    memory.observe([said("I love zyxberry")], user="quorvax")
    with LLMServer(slow) as server, opened(tmp_path, llm=server.llm()) as other:
        (archiving := threading.Thread(target=lambda: other.archive(user="quorvax"))).start()
        assert asked.wait(30)
        memory.forget_user("quorvax")
        erased.set()
        archiving.join()
        assert memory.users() == [] and not on_disk(tmp_path, "zyxberry")


def test_erasure_follows_a_fact_to_the_external_tier_even_after_an_outage(tmp_path):
    with opened(tmp_path, external=(outside := Outside())) as memory:
        first, second, _ = memory.add_many(["I love zyxberry", "I have a quorvax", "I swim"])
        memory.forget(first.id)
        outside.down = True
        assert second.id in memory.forget(second.id).notices[0]
        outside.down = False
        assert "quorvax" not in memory.context("pets").text
        assert list(outside.held["default"].values()) == ["I swim"]
        memory.forget_user("default")
        assert outside.held == {"default": {}}


SPANS = st.tuples(st.integers(0, 25), st.integers(1, 26)).filter(lambda span: span[0] < span[1])


@given(SPANS, st.lists(SPANS, max_size=4))
def test_a_moved_span_holds_what_is_left_of_it_and_no_other_letter(span, cuts):
    text = "abcdefghijklmnopqrstuvwxyz"
    left = "".join(text[at] for at in range(*span) if not any(start <= at < end for start, end in cuts))
    assert cut(text, cuts, "###")[slice(*moved(span, cuts, "###"))].replace("#", "") == left
