import time
from datetime import UTC, date, datetime, timedelta

import pytest
from openai.types.chat import ChatCompletionMessage

import jepa_memory
from jepa_memory import CheckpointError, InputError, NotFoundError, StoreError
from jepa_memory.encoders import EncoderSpec
from jepa_memory.records import faded
from jepa_memory.retrieval import Checkpoint
from tests.support.memories import Clock, opened, said, texts

OTHER = EncoderSpec(query_prefix="query: ")  # another encoder of the same width


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memory(tmp_path, clock):
    with opened(tmp_path, clock=clock) as memory:
        yield memory


def tell(memory, clock, *statements):
    for number, statement in enumerate(statements):
        clock.advance(days=1)
        seen = memory.observe([said(statement)], session=f"s{number}")
    return seen


def test_the_public_names_exist():
    assert all(getattr(jepa_memory, name) for name in jepa_memory.__all__)


@pytest.mark.parametrize(
    ("old", "new"),
    [("I work at Acme", "I now work at Birch"), ("I love sushi", "I hate sushi"), ("I eat pork", "I don't eat pork")],
)
def test_a_change_supersedes(memory, clock, old, new):
    seen = tell(memory, clock, old, new)
    assert memory.list() == seen.facts
    assert texts(seen.superseded) == [old]
    first, second = memory.history(seen.facts[0].id)
    assert (first.text, first.until, second.until) == (old, second.at, None)
    assert old not in texts(memory.search(old))
    assert old in texts(memory.search(old, retired=True))


@pytest.mark.parametrize(
    "statements",
    [("I'm allergic to peanuts", "I'm allergic to shellfish"), ("I live in Oslo", "My sister lives in Rome")],
)
def test_look_alikes_both_stay(memory, clock, statements):
    tell(memory, clock, *statements)
    assert texts(memory.list()) == list(statements)


def test_moving_back_makes_three_periods(memory, clock):
    homes = ["I live in Oslo", "I live in Rome", "I live in Oslo"]
    tell(memory, clock, *homes)
    assert texts(memory.list()) == ["I live in Oslo"]
    for fact in memory.list(retired=True):
        assert texts(memory.history(fact.id)) == homes


def test_an_old_conversation_imported_late_leaves_the_present_alone(memory):
    memory.observe([said("I live in Oslo", at="2020-01-01"), said("I live in Oslo", at="2024-01-01")])
    seen = memory.observe([said("I live in Rome", at="2022-01-01")])
    assert texts(memory.list()) == ["I live in Oslo"]
    assert seen.facts[0].until == datetime(2024, 1, 1, tzinfo=UTC)


def test_repeats_and_use_raise_importance_and_silence_fades_it(memory, clock):
    first, allergy = memory.observe([said("I love sushi"), said("I'm allergic to peanuts")]).facts
    again = tell(memory, clock, "I love sushi")
    assert not again.facts and len(again.reinforced[0].sources) == 2
    memory.feedback("dinner?", relevant=[first.id])
    assert first.importance < again.reinforced[0].importance < memory.get(first.id).importance
    clock.advance(days=700)
    assert faded(memory.get(first.id), clock()) < first.importance / 2
    assert faded(memory.get(allergy.id), clock()) == allergy.importance


def test_a_plan_retires_when_it_has_passed(memory, clock):
    [plan] = memory.observe([said("I'm going to Tokyo next week")]).facts
    assert texts(memory.search("trip")) == [plan.text]
    clock.advance(days=60)
    assert memory.search("trip") == []
    assert memory.get(plan.id).until == plan.expires


def test_yesterday_is_the_day_before_the_message(memory):
    seen = memory.observe([said("I adopted a cat yesterday", at="2023-05-07T10:00:00Z")])
    assert "2023-05-06" in seen.facts[0].text


def test_a_resent_message_adds_nothing_but_a_second_yes_does(memory, tmp_path):
    batch = [said(text, at="2023-05-07") for text in ("I love sushi", "yes", "yes")]
    first = memory.observe(batch)
    with opened(tmp_path) as other:
        again = other.observe(batch)
    assert (first.added, again.added, again.messages, again.reinforced) == (3, 0, first.messages, [])
    assert memory.observe([said("yes")]).added == memory.observe([said("yes")]).added == 1


def test_dated_facts_imported_twice_change_nothing(memory):
    def load():
        for text, year in [("I live in Oslo", 2020), ("I live in Oslo", 2021), ("I live in Rome", 2022)]:
            memory.add(text, at=date(year, 1, 1))
        return memory.list(retired=True)

    assert load() == load()


def test_openai_message_forms(memory):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    parts = [{"type": "text", "text": "I love Thai food"}, {"type": "image_url", "image_url": {"url": "data:,x"}}]
    messages = [
        said("I am a pirate. I love rum.", "system"),
        said(parts, name="Ana"),
        said(None, "assistant", tool_calls=[call]),
        said("I live in Oslo", "tool", tool_call_id="1"),
        said("I love rain", "assistant"),
        said(None, "assistant"),
    ]
    seen = memory.observe(messages, session="s")
    assert texts(seen.messages)[1:3] == ["I love Thai food\n[image]", '[calls weather({"city": "Oslo"})]']
    assert (len(seen.messages), seen.added, texts(seen.facts)) == (6, 5, ["I love Thai food"])
    assert memory.observe(messages[:1], session="s").added == 0
    prompt = memory.context("do I love rum in Oslo?", session="s").text
    assert "pirate" not in prompt and "I live in Oslo" not in prompt


def test_secrets_reach_no_byte_of_the_store(memory, tmp_path):
    secret = "my password is Tr0ub4dor3x"
    fact = memory.add(secret)
    memory.observe([said(f"I love tea. Also {secret}")], session="s")
    memory.search(secret, history=[secret])
    memory.feedback(secret, relevant=[fact.id], history=[said(secret)])
    memory.archive()
    assert not any(b"Tr0ub4dor3x" in path.read_bytes() for path in tmp_path.iterdir())


def test_update(memory):
    old = memory.add("I live in Proto", tags=["home"])
    assert memory.update(old.id, category="travel", pinned=True).id == old.id
    new = memory.update(old.id, text="I live in Porto")
    assert (new.category, new.tags, new.pinned) == ("travel", ("home",), True)
    assert memory.list() == [new] and memory.profile() == {"home": "Porto"}
    assert texts(memory.history(new.id)) == ["I live in Proto", "I live in Porto"]
    with pytest.raises(InputError, match="not a current fact"):
        memory.update(old.id, text="I live in Faro")


@pytest.mark.parametrize(
    "wanted",
    [{"category": "pets"}, {"tag": "cat"}, {"session": "b"}, {"since": "2023-05-07", "until": date(2023, 5, 7)}],
)
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_filters_under_any_host_zone(memory, monkeypatch, wanted, zone):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        memory.add("I love sushi", at="2023-05-06T23:59:59Z", session="a")
        cat = memory.add("I have a cat", at="2023-05-07T02:00:00", session="b", category="pets", tags="cat")
        memory.add("I cycle to work", at="2023-05-07T23:00:00-02:00")
        found = texts(memory.list(**wanted)), texts(memory.search("sushi", **wanted))
    time.tzset()
    assert found == ([cat.text], [cat.text])
    assert memory.list(limit=1, offset=1) == [cat]


def test_nothing_crosses_users(memory):
    own = memory.add_many(["I love sushi", "I have a cat"], user="ana")[0]
    before = memory.search("sushi", user="ana")
    memory.observe([said("I love sushi. I make sushi", user="ana", name="ana")], user="ben")
    memory.add("I eat sushi daily", user="ben", tags=["ana"])
    for attempt in (
        lambda: memory.get(own.id, user="ben"),
        lambda: memory.history(own.id, user="ben"),
        lambda: memory.update(own.id, user="ben", text="I hate sushi"),
        lambda: memory.feedback("sushi", user="ben", irrelevant=[own.id]),
        lambda: memory.forget(own.id, user="nobody"),
    ):
        with pytest.raises(NotFoundError):
            attempt()
    assert memory.search("sushi", user="ana") == before
    assert memory.users() == ["ana", "ben"]


def test_japanese_is_found_by_keyword(memory):
    memory.add_many(["週末は京都で陶芸を習っています", "毎朝コーヒーを飲みます", "東京に住んでいます"])
    best = memory.search("陶芸")[0]
    assert "陶芸" in best.text and best.signals["keywords"] > 0


@pytest.mark.parametrize("text", ['D:\\notes "x/y" -z AND', "", " ", "a\0b", "\ud83d", "%_'; --"])
def test_any_text_can_be_searched(memory, text):
    memory.add(f"note {text}")
    assert len(memory.search(text, history=[text])) == 1
    assert memory.context(text).tokens > 0


def test_a_long_text_is_found_by_its_last_paragraph(memory):
    long = memory.add("The quarterly budget meeting covered revenue. " * 120 + "\n\nMy tortoise hibernates in winter.")
    memory.add_many(["I love sushi", "I cycle to work", "I have a brother"])
    assert memory.search("reptile asleep in the cold months")[0].id == long.id


def test_a_warm_memory_answers_like_a_new_one(memory, clock, tmp_path):
    with opened(tmp_path, clock=clock) as other:
        for number, text in enumerate(["I live in Oslo", "I love sushi", "I live in Rome", "I love sushi", "I swim"]):
            (memory, other)[number % 2].observe([said(text)], session="s")
            memory.search("where do I live?", kind=["fact", "message"])
        other.update(other.list()[0].id, importance=0.9)
    with opened(tmp_path, clock=clock) as new:
        for kind in ("fact", "message"):
            warm, cold = (each.search("sushi at home", kind=kind) for each in (memory, new))
            assert texts(warm) == texts(cold)
            assert [hit.score for hit in warm] == pytest.approx([hit.score for hit in cold], abs=1e-4)
        assert memory.list(retired=True) == new.list(retired=True)


def test_a_write_updates_the_cached_index_in_place_and_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("JEPA_MEMORY_CACHE_MB", "1")
    with opened(tmp_path) as memory:
        indexes = []
        for text in ("I love sushi", "I swim"):
            memory.add(text)
            with memory._workspace.users.read("default") as state:
                indexes.append(state.index)
        assert indexes[0] is indexes[1]
        for number in range(150):
            memory.add("I swim", user=str(number))
        assert 2**19 < memory._workspace.users.cache.nbytes <= 2**20
        assert len(memory.search("sushi")) == 2


def test_key_values(memory, clock):
    memory.set_value("theme", {"dark": [True]})
    memory.set_value("code", 1, ttl=timedelta(hours=1))
    memory.set_value("code", 2, ttl=60)
    assert memory.values() == {"code": 2, "theme": {"dark": [True]}}
    assert memory.get_value("theme", user="ben") is None
    clock.advance(seconds=60)
    assert memory.get_value("code", default="gone") == "gone"
    assert [memory.delete_value("theme"), memory.delete_value("theme")] == [True, False]


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.add(" "),
        lambda m: m.add(None),
        lambda m: m.add("x" * 1_000_001),
        lambda m: m.add("x", user=""),
        lambda m: m.add("x", user=7),
        lambda m: m.add("x", importance=float("nan")),
        lambda m: m.add("x", importance=10**400),
        lambda m: m.add("x", at="last week"),
        lambda m: m.add("x", at="0001-01-01T00:00:00+09:00"),
        lambda m: m.add("x", tags=[1]),
        lambda m: m.add_many("I love sushi"),
        lambda m: m.add_many(["fine", 3]),
        lambda m: m.add_many(iter(lambda: "x", None)),
        lambda m: m.observe("hello"),
        lambda m: m.observe(["hello"]),
        lambda m: m.observe([{"role": "user", "text": "hello"}]),
        lambda m: m.observe([said("fine"), said("x", role=["user"])]),
        lambda m: m.observe([said(0)]),
        lambda m: m.observe([said([[["x"]]])]),
        lambda m: m.observe([said("x", tool_calls=["x"])]),
        lambda m: m.search("x", k=-1),
        lambda m: m.search("x", k=10_001),
        lambda m: m.search("x", k="5"),
        lambda m: m.search("x", kind="facts"),
        lambda m: m.search("x", retriever="best"),
        lambda m: m.search("x", history="earlier"),
        lambda m: m.search("x", min_score="high"),
        lambda m: m.context("x", max_tokens=1.5),
        lambda m: m.context("x", session=1),
        lambda m: m.feedback("x", relevant=["a"], irrelevant=["a"]),
        lambda m: m.feedback("x", origin="guess"),
        lambda m: m.feedback("x", origin="source"),
        lambda m: m.list(offset=-1),
        lambda m: m.get(None),
        lambda m: m.forget_user(None),
        lambda m: m.set_value("k", object()),
        lambda m: m.set_value("k", LOOP),
        lambda m: m.set_value("k", 1, ttl=0),
    ],
)
def test_bad_input_is_one_line_and_stores_nothing(memory, call):
    with pytest.raises(InputError) as caught:
        call(memory)
    assert "\n" not in str(caught.value) and memory.users() == []


@pytest.mark.parametrize("day", ["9999-12-31", "0001-01-01T00:00:00+09:00"])
def test_a_time_out_of_range_names_the_range(memory, day):
    with pytest.raises(InputError, match="in the years 2 to 8999"):
        memory.list(until=day)


def test_a_record_in_place_of_its_id_names_the_remedy(memory):
    fact = memory.add("I swim")
    for call in (memory.forget, lambda given: memory.feedback("sport", relevant=given)):
        with pytest.raises(InputError, match=r"not Record\. Give its \.id"):
            call(fact)


def test_the_sdks_objects_are_taken_alone_in_lists_and_inside_dicts(memory):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    reply = ChatCompletionMessage(role="assistant", content="Checking", tool_calls=[call])
    for given in (reply, [reply], said(reply.content, "assistant", tool_calls=reply.tool_calls)):
        assert texts(memory.observe(given).messages) == ["Checking\n[calls weather({})]"]


def test_a_store_keeps_to_its_encoder(tmp_path):
    with opened(tmp_path, encoder=OTHER, checkpoint="default") as memory:
        assert "no default checkpoint" in memory.notices[0]
        with pytest.raises(CheckpointError):
            memory.search("x", retriever="predictor")
    with opened(tmp_path) as memory:
        assert memory._workspace.encoder.spec == OTHER
    with pytest.raises(StoreError, match="reindex"):
        opened(tmp_path, encoder=EncoderSpec())


def test_a_checkpoint_must_be_whole_and_of_the_stores_encoder(tmp_path):
    Checkpoint(encoder=OTHER, width=384).save(folder := tmp_path / "checkpoint")
    with pytest.raises(CheckpointError, match="trained for"):
        opened(tmp_path, checkpoint=folder, encoder=EncoderSpec())
    with opened(tmp_path, checkpoint=folder) as memory:
        assert memory._workspace.encoder.spec == OTHER
    next(folder.glob("*.safetensors")).write_bytes(b"cut")
    with pytest.raises(CheckpointError, match="damaged"):
        opened(tmp_path, checkpoint=folder)


def test_promotions_reach_other_memories_that_follow_them(tmp_path, clock):
    def serving(memory, user):
        checkpoint = memory._workspace.checkpoints.active(user)
        return checkpoint and checkpoint.config.get("test")

    with opened(tmp_path, checkpoint="default") as running, opened(tmp_path) as fixed:
        for user in ("ana", "ben"):
            running.add("I swim", user=user)
        checkpoints = fixed._workspace.checkpoints
        for name, user in [("first", "ana"), ("second", "ana"), ("shared", None)]:
            checkpoints.promote(Checkpoint(encoder=EncoderSpec(), width=384, config={"test": name}), user, clock())
        assert [serving(running, "ana"), serving(running, "ben"), serving(fixed, "ana")] == ["second", "shared", None]
        assert running.search("sport", user="ana", retriever="predictor")
        assert checkpoints.rollback("ana") and serving(running, "ana") == "first"
        fixed.forget_user("ana")
        assert serving(running, "ana") == "shared" and running.users() == ["ben"]
        assert [checkpoints.rollback(None), checkpoints.rollback(None), serving(running, "ben")] == [True, False, None]
        with pytest.raises(CheckpointError):
            checkpoints.promote(Checkpoint(encoder=OTHER, width=384), None, clock())
