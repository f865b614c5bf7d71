import threading

import pytest

from jepa_memory import ContextPolicy, InputError
from jepa_memory.encoders import Encoder, EncoderSpec
from jepa_memory.retrieval import Query, search
from tests.support.llm_server import LLMServer, status
from tests.support.memories import Clock, Outside, condenser, opened, said, texts

LOCKERS = [f"Locker {number} holds parcel {number + 500}" for number in range(100, 155)]


def test_recalled_context_fed_back_adds_nothing(tmp_path):
    with opened(tmp_path) as memory:
        memory.observe(
            [said('I love "Thai" food. I live in Oslo', name="Ana B"), said("I see", "assistant")], session="s"
        )
        memory.add("I'm allergic to peanuts")
        memory.archive()
        before = memory.list(kind=["fact", "message"], retired=True)
        for turn in range(50):
            prompt = memory.context("food", session=["s", None][turn % 2]).text
            memory.observe([said(prompt, ["user", "system", "assistant"][turn % 3])], session="s")
        assert "peanuts" in prompt and memory.list(kind=["fact", "message"], retired=True) == before
        with pytest.raises(InputError, match="recalled"):
            memory.add(prompt)
        assert texts(memory.observe([said(f"{prompt}\n\nI have a cat")]).facts) == ["I have a cat"]


def test_a_superseded_fact_is_in_no_layer(tmp_path):
    with opened(tmp_path, clock=(clock := Clock())) as memory:
        memory.observe([said("I work at Acme"), said("So you work at Acme.", "assistant")], session="a")
        memory.observe([said("I work at Acme. The canteen there serves wonderful ramen noodles.")], session="a")
        memory.archive()
        clock.advance(days=1)
        memory.observe([said("I now work at Birch")], session="b")
        for session in ("a", "b", None):
            prompt = memory.context("Where do I work? Acme? Is there a canteen?", session=session).text
            assert "Birch" in prompt and "ramen" in prompt and "Acme" not in prompt


def test_the_buffer_marks_what_was_corrected_elsewhere(tmp_path):
    with opened(tmp_path) as memory:
        seen = memory.observe([said("I work at Acme"), said("I now work at Birch")], session="a")
        memory.update(seen.facts[1].id, text="I work at Cedar")
        assert texts(memory.context("work", session="a").turns) == ["I work at Acme", "[outdated]"]


@pytest.mark.parametrize("query", ["Where do I work?", "Explain tides"])
@pytest.mark.parametrize("corrected_in", ["a", "b"])
def test_the_current_fact_stands_beside_a_buffer_that_holds_an_outdated_one(tmp_path, query, corrected_in):
    with opened(tmp_path, checkpoint="default") as memory:
        memory.observe([said("I work at Acme")], session="a")
        memory.observe([said("I now work at Birch")], session=corrected_in)
        remembered = memory.context(query, session="a").text.partition("Memories:")[2]
        assert remembered.count("Birch") == 1 and "Acme" not in remembered


def test_the_buffer_expires_and_days_enter_from_the_second_turn(tmp_path):
    with opened(tmp_path, clock=(clock := Clock()), policy=ContextPolicy(weights={"recalled": 0})) as memory:
        memory.observe([said(f"Chapter {number} covers glacier number {number}") for number in range(12)], session="a")
        context = memory.context("and?", session="a")
        assert texts(context.turns) == [f"Chapter {number} covers glacier number {number}" for number in range(2, 12)]
        assert "Earlier in this session" in context.text
        assert [summary.role for summary in memory.archive().summaries] == ["daily"]
        assert memory.archive().summaries == []
        clock.advance(days=1)
        assert not memory.context("and?", session="a").turns
        assert "glacier" not in memory.context("hello", session="b").text
        memory.observe([said("hello")], session="b")
        assert "glacier" in memory.context("and?", session="b").text
        clock.advance(days=6)
        memory.observe([said("hello")], session="b")
        assert "glacier" not in memory.context("and?", session="b").text


EXCHANGES = {
    "I'm allergic to shellfish. My daughter is obsessed with dinosaurs": "Dinosaurs are a great phase!",
    "what is 17 times 3": "51.",
    "explain how tides work": "Tides come from the moon's gravity pulling on the oceans.",
    "any ideas for a quick dinner?": "How about a vegetable stir fry with noodles?",
    "thanks": "You're welcome!",
}


@pytest.fixture
def chatted(tmp_path, encoder):
    with opened(tmp_path, checkpoint="default", encoder=encoder) as memory:
        for question, answer in EXCHANGES.items():
            memory.observe([said(question), said(answer, "assistant")], session="monday")
        yield memory


@pytest.mark.parametrize("query", ["what is 17 times 3", "Explain how tides work.", "thanks"])
def test_a_repeated_question_does_not_defeat_the_floor(chatted, query):
    assert chatted.context(query).hits == []
    chatted.observe(said(query), session="tuesday")
    assert chatted.context(query, session="tuesday").hits == []


def test_a_repeated_question_still_recalls_what_it_needs(chatted):
    query = "any ideas for a quick dinner?"
    recalled = texts(chatted.context(query).hits)
    assert "I'm allergic to shellfish" in recalled and query not in recalled
    assert chatted.search(query, kind="message", retriever="raw")[0].text == query
    [answer] = [message for message in chatted.list(kind="message") if "stir fry" in message.text]
    chatted.feedback(query, relevant=[answer.id])
    assert chatted.context(query).hits[0].id == answer.id


def test_a_recalled_question_keeps_its_answer(tmp_path):
    answers = {"Monday": "No, the ferry is cancelled that day.", "Friday": "Yes, the ferry runs that day."}
    with opened(tmp_path, checkpoint="default") as memory:
        for day, answer in answers.items():
            memory.observe([said(f"Is the ferry to Tallinn running on {day}?"), said(answer, "assistant")], session="s")
        assert set(answers.values()) <= set(texts(memory.context("when does the ferry to Tallinn run").hits))


def test_messages_far_behind_the_best_stay_out_of_the_prompt(chatted):
    prompt = chatted.context("what was that stir fry you suggested?").text
    assert "with noodles" in prompt and "51." not in prompt


@pytest.mark.parametrize("spec", [EncoderSpec(), EncoderSpec(query_prefix="q: ", document_prefix="d: ")])
def test_a_turn_encodes_no_text_twice_and_ranks_as_if_it_had(tmp_path, encoder, spec):
    encoded = []

    class Watched(Encoder):
        def encode(self, texts):
            encoded.extend(texts)
            return encoder.encode(texts)

    with opened(tmp_path, encoder=Watched(spec), clock=Clock()) as memory:
        memory.observe(said(first := "I keep bees and I live in Tromso"), session="s")
        assert spec.document_prefix + "I keep bees" in encoded and len(encoded) == len(set(encoded))
        encoded.clear()
        memory.context("and honey?", session="s")
        assert encoded == (["q: and honey?", f"q: {first}"] if spec.query_prefix else ["and honey?"])
        hits = memory.search("and honey?", history=[first])
        with memory._workspace.users.read("default") as state:
            query = Query.encode(Watched(spec), "and honey?", [first], Clock()())
            afresh = search(state.index, query, None)
        assert [hit.signals for hit in hits] == [pytest.approx(hit.signals, abs=1e-5) for hit in afresh]


def test_turns_that_were_observed_together_keep_their_order(tmp_path):
    turns = ["Suggest a hotel in Lisbon", "Casa Azul, near the castle.", "Suggest a hotel in Porto", "The Ribeira Inn."]
    with opened(tmp_path) as memory:
        memory.observe([said(text, role) for text, role in zip(turns, ["user", "assistant"] * 2, strict=True)])
        context = memory.context("which hotel did you suggest in Porto?")
    assert [hits[0].text for hits in context.numbered.values()] == turns


def test_the_reader_extracts_when_the_llm_is_rate_limited(tmp_path):
    with LLMServer(status(429)) as server, opened(tmp_path, llm=server.llm()) as memory:
        seen = memory.observe([said("I love Thai food")])
        assert texts(memory.list(kind="message")) == texts(seen.facts) == ["I love Thai food"]
        assert "local reader" in seen.notices[0]
        server.script({"facts": [{"text": "I love Thai food"}]})
        assert not memory.observe([said("I love Thai food")]).facts and len(memory.list()) == 1


def test_a_malformed_fact_costs_only_itself(tmp_path):
    reply = {"facts": [{"text": "I love Thai food"}, {"text": 7}]}
    with LLMServer(reply) as server, opened(tmp_path, llm=server.llm()) as memory:
        seen = memory.observe([said("thai food is the best")])
        assert texts(memory.list()) == ["I love Thai food"]
        assert len(seen.notices) == 1 and "Rejected" in seen.notices[0]


def test_compression_runs_behind_the_reply_and_originals_stay_searchable(tmp_path):
    replied = threading.Event()
    with LLMServer(lambda body: replied.wait(30) and condenser(body)) as server:
        with opened(tmp_path, llm=server.llm()) as memory:
            first = memory.add_many(LOCKERS)[0]
            assert len(memory.list()) == 55
            replied.set()
        assert len(server.requests) == 1
    with opened(tmp_path) as memory:
        assert len(memory.list()) == 55 - 30 + 5 and first not in memory.list()
        assert first.id in [hit.id for hit in memory.search(first.text)]
        assert memory.context(first.text).text.count(first.text) == 1
        assert memory.add(first.text).id == first.id
        memory.update(first.id, text="Locker 100 is empty")
        assert not any(first.text in text for text in texts(memory.search(first.text, k=100)))
        assert all(any(text in listed for listed in texts(memory.list())) for text in LOCKERS[1:])
        other = next(fact for fact in memory.list(retired=True) if fact.text == LOCKERS[1])
        memory.forget(other.id)
        assert not any(other.text in text for text in texts(memory.list(retired=True)))


@pytest.mark.parametrize("reply", [status(401), dict.fromkeys("12345", "I have lockers")])
def test_failed_compression_changes_nothing(tmp_path, reply):
    with LLMServer(reply) as server, opened(tmp_path, llm=server.llm()) as memory:
        facts = memory.add_many(LOCKERS)
        assert "Compression skipped" in memory.archive().notices[0]
        assert memory.list(retired=True) == facts


def test_the_external_tier_is_mirrored_searched_and_can_be_down(tmp_path):
    with opened(tmp_path, external=(outside := Outside())) as memory:
        memory.observe([said("I work at Acme")])
        memory.observe([said("I now work at Birch")])
        assert len(outside.held["default"]) == 1 and "Birch" in str(outside.held)
        outside.held["default"]["wiki"] = "The office closes at six"
        assert "closes at six" in memory.context("work").text
        outside.down = True
        context = memory.context("work")
        assert "Birch" in context.text and "external" in context.notices[0] and "hunter2" not in context.notices[0]
        assert "external" in memory.observe([said("I love sushi")]).notices[0]


def test_a_long_answer_enters_the_prompt_by_the_passage_that_was_asked_for(tmp_path):
    plan = "Four days in Lisbon. " + "Walk slowly and look about you. " * 200 + "The best hotel is Casa Azul."
    with opened(tmp_path) as memory:
        memory.observe(said(plan, "assistant"))
        assert "Casa Azul" in memory.context("Which hotel did you suggest in Lisbon?").text
