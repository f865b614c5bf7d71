"""What tells an erased fact about this user goes, and what merely shares a word with it stays."""

import threading
from datetime import timedelta

import pytest

from jepa_memory import InputError, Memory, NotFoundError
from jepa_memory.interfaces.transfer import export_file, import_file
from tests.support.llm_server import LLMServer
from tests.support.memories import Clock, everything, on_disk, opened, said, texts


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


def test_a_later_mention_goes_from_messages_summaries_and_bytes(memory, tmp_path):
    [fact] = memory.observe(said("I have HIV"), session="a").facts
    memory.observe(said("Does my HIV medication interact with ibuprofen? Also, how long do eggs keep?"), session="b")
    memory.archive()
    memory.forget(fact.id)
    assert "HIV" not in everything(memory) and not on_disk(tmp_path, "hiv ")
    assert "how long do eggs keep?" in everything(memory)


@pytest.mark.parametrize(
    ("statement", "reply", "words"),
    [
        ("I'm allergic to peanuts. What's a good film?", "Noted your peanut allergy. Try Paddington.", ["peanut"]),
        ("I'm pregnant", "Congratulations! When is the baby due? Take folic acid.", ["baby", "folic", "pregnan"]),
    ],
)
def test_a_reply_that_tells_it_goes(memory, statement, reply, words):
    [fact] = memory.observe([said(statement), said(reply, "assistant")], session="s").facts
    memory.forget(fact.id)
    assert [word for word in words if word in everything(memory)] == []
    assert ("Paddington" in everything(memory)) == ("Paddington" in reply)


def test_a_reply_to_a_prompt_that_held_it_goes(memory):
    fact = memory.add("I'm pregnant")
    assert memory.context("Can I eat sushi?", session="s").hits
    memory.observe([said("Can I eat sushi?"), said("Not until the baby is born.", "assistant")], session="s")
    memory.forget(fact.id)
    assert texts(memory.list(kind="message")) == ["Can I eat sushi?", "[erased]."]


def test_an_erased_message_takes_its_reply(memory):
    seen = memory.observe([said("rough night, we had a row"), said("Sorry about the row.", "assistant")], session="s")
    memory.forget(seen.messages[0].id)
    assert texts(memory.list(kind="message")) == ["[erased]"]


def test_a_fact_that_one_message_states_twice_goes_twice(memory):
    seen = memory.observe(said("I have epilepsy. I love jazz. As I said, I have epilepsy."))
    memory.forget(next(fact.id for fact in seen.facts if "epilepsy" in fact.text))
    assert "epilepsy" not in everything(memory) and "I love jazz" in memory.get(seen.messages[0].id).text


@pytest.mark.parametrize(
    ("fact", "question", "answer"),
    [
        ("I love Python", "Why is that loop slow?", "Python is slower than C because it is interpreted."),
        ("I work at a small company", "How do I start a soup?", "Fry one small onion in butter."),
    ],
)
def test_what_only_shares_a_word_is_untouched(memory, fact, question, answer):
    [stored] = memory.observe(said(fact), session="a").facts
    memory.observe([said(question), said(answer, "assistant")], session="b")
    memory.forget(stored.id)
    assert texts(memory.list(kind="message", session="b")) == [question, answer]


def test_facts_that_only_look_alike_stay(memory):
    facts = memory.add_many(
        ["I'm allergic to peanuts", "I'm allergic to shellfish", "Ticket 1 is filed", "Ticket 2 is filed"]
    )
    memory.forget(facts[0].id)
    memory.forget(facts[2].id)
    assert texts(memory.list()) == ["I'm allergic to shellfish", "Ticket 2 is filed"]


@pytest.mark.parametrize("what", ["messages", "facts"])
def test_what_an_erased_change_had_replaced_is_current_again(memory, what):
    [true] = memory.observe(said("I'm allergic to peanuts")).facts
    wrong = memory.observe(said("I'm not allergic to peanuts"))
    assert texts(wrong.superseded) == [true.text]
    assert memory.forget(getattr(wrong, what)[0].id).restored == (true.id,)
    assert memory.list() == [true] and "peanuts" in memory.context("suggest a snack").text


def test_a_preview_shows_what_goes_and_changes_nothing(memory):
    seen = memory.observe(said("I live in Oslo. How do I boil rice?"), session="s")
    before = everything(memory)
    preview = memory.preview_forget(seen.facts[0].id)
    assert (preview.records, preview.passages) == (seen.facts, {seen.messages[0].id: ["I live in Oslo"]})
    assert everything(memory) == before
    erased = memory.forget(seen.facts[0].id)
    assert (erased.ids, erased.redacted) == ((seen.facts[0].id,), (seen.messages[0].id,))


def test_a_session_is_erased_whole(memory, tmp_path):
    memory.observe([said("I love jazz")], session="kept")
    memory.observe([said("I love jazz. I keep a zyxberry farm"), said("How nice.", "assistant")], session="gone")
    memory.add("I own a quorvax", session="gone")
    memory.archive()
    memory.forget_session("gone")
    assert texts(memory.list(kind=("fact", "message"))) == ["I love jazz", "I love jazz"]
    assert not on_disk(tmp_path, "zyxberry") and not on_disk(tmp_path, "quorvax")
    with pytest.raises(NotFoundError, match="no session"):
        memory.forget_session("gone")
    with pytest.raises(InputError, match="one of them"):
        memory.preview_forget()


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("text", ["off the record, I keep a zyxberry farm", "don't remember this: I love zyxberry"])
def test_what_is_off_the_record_is_never_written(memory, tmp_path, text, together):
    memory.add("I love jazz")
    memory.context(text, session="s")
    turns = [said(text), said("Your zyxberry secret is safe.", "assistant")]
    notices = [memory.observe(each, session="s").notices for each in ([turns] if together else turns)]
    memory.search("music", history=[text])
    memory.observe([said("What is a fugue?"), said("A form of counterpoint.", "assistant")], session="s")
    memory._workspace.store.log.flush()
    assert "not stored" in notices[0][0] and not on_disk(tmp_path, "zyxberry")
    assert texts(memory.list(kind="message")) == ["[erased]", "What is a fugue?", "A form of counterpoint."]


def test_off_the_record_holds_without_extraction(memory, tmp_path):
    turns = [said("Off the record, I grow zyxberries"), said("Zyxberries it is.", "assistant"), said("Hello")]
    seen = memory.observe(turns, session="s", extract=False)
    assert "not stored" in seen.notices[0] and not on_disk(tmp_path, "yxberries")
    assert texts(memory.list(kind="message")) == ["[erased]", "Hello"]


@pytest.mark.parametrize("what", ["user", "fact"])
def test_an_erasure_is_not_overtaken_by_a_slow_extraction(memory, tmp_path, what):
    asked, erased = threading.Event(), threading.Event()

    def slow(_):
        asked.set()
        erased.wait(30)
        return {"facts": [{"text": "I love zyxberry"}]}

    known = memory.add("I love zyxberry") if what == "fact" else None
    with LLMServer(slow) as server, opened(tmp_path, llm=server.llm()) as other:
        observing = threading.Thread(target=lambda: other.observe(said("I love zyxberry"), session="s"))
        observing.start()
        assert asked.wait(30)
        memory.forget(known.id) if known else memory.forget_user("default")
        erased.set()
        observing.join()
    assert "zyxberry" not in everything(memory) and not on_disk(tmp_path, "zyxberry")
    assert memory.users() == ["default"] * (what == "fact")


def test_a_users_checkpoint_that_learned_from_it_is_withdrawn(tmp_path):
    with opened(tmp_path, checkpoint="default") as memory:
        shipped, workspace = memory.checkpoint(), memory._workspace
        early = memory.add("I love jazz")
        workspace.checkpoints.promote(shipped, "default", workspace.now())
        assert memory.forget(memory.add("I play the oboe").id).notices == () and memory.checkpoint() is not shipped
        assert "withdrawn" in memory.forget(early.id).notices[0] and memory.checkpoint() is shipped


def test_erasing_a_user_names_a_checkpoint_for_everyone_that_came_after_them(tmp_path):
    with opened(tmp_path, checkpoint="default", clock=(clock := Clock())) as memory:
        memory.add("I love jazz", user="ana")
        memory._workspace.checkpoints.promote(memory.checkpoint(), None, clock.now)
        clock.advance(days=1)
        memory.add("I love jazz", user="ben")
        assert "rollback" in memory.forget_user("ana").notices[0]
        assert memory.forget_user("ben").notices == ()


def test_a_fact_that_was_added_outlives_a_message_that_repeated_it(memory):
    fact = memory.add("I love jazz")
    assert memory.observe(said("I love jazz"), session="s").reinforced
    memory.forget_session("s")
    assert [each.id for each in memory.list(kind=("fact", "message"))] == [fact.id]


def test_a_reply_stays_out_when_its_private_message_is_sent_again(memory):
    private = said("Keep this off the record: I keep a zyxberry farm. " + "It is large. " * 200)
    memory.add("I love jazz")
    memory.observe(private, session="s")
    memory.observe([private, said("A zyxberry farm!", "assistant")], session="s")
    memory.search("Off the record: zyxberry prices?")
    memory.search("music", history=[private])
    assert "zyxberry" not in everything(memory)
    memory._workspace.store.log.flush()
    with memory._workspace.store.reading("default") as tables:
        assert [(entry.query, entry.history) for entry in tables.retrievals()] == [("music", ())]


@pytest.mark.parametrize(
    "text",
    [
        "What does off the record mean?",
        "The senator said, off the record, that it would pass. Why?",
        "I don't remember this song",
    ],
)
def test_talk_about_the_commands_is_stored(memory, text):
    assert texts(memory.observe(said(text)).messages) == texts(memory.list(kind="message")) == [text]


TWICE = "I live in Oslo. The boiler shows fault code E119. I'm living in Oslo."


@pytest.fixture
def twice(tmp_path):
    """A fact that one message states twice, in a store that was exported and imported."""
    facts = [{"text": text, "quote": text} for text in ("I live in Oslo", "I'm living in Oslo")]
    with LLMServer({"facts": facts}) as server, Memory(":memory:", llm=server.llm(), checkpoint=None) as source:
        [fact] = source.observe(said(TWICE), session="a").facts
        export_file(source, tmp_path / "all.jsonl")
    with opened(tmp_path) as memory:
        import_file(memory, tmp_path / "all.jsonl")
        yield memory, fact


def test_what_lies_between_two_statements_of_a_fact_is_not_erased(twice):
    memory, fact = twice
    memory.forget(fact.id)
    assert everything(memory) == "[erased]. The boiler shows fault code E119. [erased]."


def test_what_lies_between_two_statements_of_a_fact_is_not_outdated(twice):
    memory, fact = twice
    memory.update(fact.id, text="I live in Rome")
    expected = "[outdated]. The boiler shows fault code E119. [outdated]."
    assert texts(memory.context("boiler fault code?", session="a").turns) == [expected]
    assert expected in texts(memory.context("boiler fault code?", session="b").hits)


def test_a_sentence_that_is_repeated_word_for_word_is_outdated_twice(memory):
    [fact] = memory.observe(said("I live in Oslo. How do I boil rice? I live in Oslo."), session="s").facts
    memory.update(fact.id, text="I live in Rome")
    assert texts(memory.context("rice", session="s").turns) == ["[outdated]. How do I boil rice? [outdated]."]


def test_another_speaker_keeps_what_they_said_of_themselves(memory):
    seen = memory.observe([said("I live in Oslo.", name=name) for name in ("Ann", "Bob")], session="s")
    memory.observe(said("This is a note from Ann. I live in Oslo.", name="Cleo"), session="t", extract=False)
    memory.forget(seen.facts[0].id)
    assert memory.list() == [seen.facts[1]] and memory.reread().retired == []
    ann, bob, cleo = texts(memory.list(kind="message"))
    assert (ann, bob) == ("[erased].", "I live in Oslo.") and "Oslo" not in cleo


def test_an_earlier_erasure_keeps_the_link_from_a_fact_to_a_reply(memory, tmp_path):
    fact, bicycle = memory.add_many(["I'm pregnant", "I own a quorvax bicycle"])
    assert memory.context("Can I eat sushi?", session="s", history=["My quorvax broke"]).hits
    memory.observe([said("Can I eat sushi?"), said("Not until the baby is born.", "assistant")], session="s")
    memory.search("where is my quorvax?")
    memory.forget(bicycle.id)
    assert not on_disk(tmp_path, "quorvax")
    memory.forget(fact.id)
    assert texts(memory.list(kind="message")) == ["Can I eat sushi?", "[erased]."]


def test_a_checkpoint_is_withdrawn_for_a_fact_dated_ahead_of_the_clock(tmp_path):
    with opened(tmp_path, checkpoint="default", clock=(clock := Clock())) as memory:
        shipped = memory.checkpoint()
        fact = memory.add("I love jazz", at=clock.now + timedelta(hours=9))
        memory._workspace.checkpoints.promote(shipped, "default", clock.now)
        clock.advance(days=2)
        assert "withdrawn" in memory.forget(fact.id).notices[0] and memory.checkpoint() is shipped


def test_a_session_takes_what_was_added_in_it_though_repeated_or_edited(memory):
    memory.add("I love jazz", session="s")
    assert memory.observe(said("I love jazz"), session="s").reinforced
    memory.update(memory.add("I earn 90k a year", session="s").id, text="My salary is 95,000 euros")
    memory.forget_session("s")
    assert everything(memory) == ""


def test_a_fact_that_was_added_in_one_session_and_said_in_another_goes_with_the_last(memory):
    fact = memory.add("I love jazz", session="a")
    memory.observe(said("Hello"), session="a")
    memory.observe(said("I love jazz"), session="b")
    memory.forget_session("a")
    assert texts(memory.list(kind=("fact", "message"))) == [fact.text] * 2
    memory.forget_session("b")
    assert everything(memory) == ""


def test_a_fact_that_was_said_and_then_added_outlives_the_session(memory):
    [fact] = memory.observe(said("I love jazz"), session="s").facts
    memory.add("I love jazz", pinned=True)
    memory.forget_session("s")
    assert [each.id for each in memory.list(kind=("fact", "message"))] == [fact.id]


@pytest.mark.parametrize("speaker", ["Ann", "ann_smith"])
@pytest.mark.parametrize("author", [{"name": "Bob"}, {"role": "assistant"}])
def test_what_others_say_of_a_named_speaker_goes_only_if_it_tells_the_fact(memory, speaker, author):
    going = ["Ann lives in Oslo.", "Ann's home is in Oslo."]
    staying = [
        "Ann's sister lives in Oslo.",
        "Tom Smith lives in Oslo.",
        "Bob lives in Oslo.",
        "Ann visited Oslo once.",
    ]
    if "name" in author:
        staying += ["Hi Ann, I live in Oslo.", "Ann knows I live in Oslo.", "I live in Oslo, unlike Ann."]
    [fact] = memory.observe(said("I live in Oslo", name=speaker), session="a").facts
    memory.observe([said(text, **author) for text in going], session="b")
    memory.observe([said(text, **author) for text in staying], session="c", extract=False)
    memory.forget(fact.id)
    assert texts(memory.list(kind="message", session="b")) == ["[erased]."] * len(going)
    assert texts(memory.list(kind="message", session="c")) == staying
    assert memory.list(retired=True) == []


@pytest.mark.parametrize("speaker", ["Will", "will"])
@pytest.mark.parametrize("author", [{"name": "Bob"}, {"role": "assistant"}])
def test_a_word_that_is_spelt_like_a_speaker_is_not_their_name(memory, speaker, author):
    staying = ["Many people will live in Oslo.", "Will people live in Oslo?"]
    if "name" in author:
        staying += ["Will you live in Oslo?", "I will live in Oslo."]
    [fact] = memory.observe(said("I live in Oslo", name=speaker), session="a").facts
    memory.observe([said(text, **author) for text in ("Will lives in Oslo.", *staying)], session="b", extract=False)
    memory.forget(fact.id)
    assert texts(memory.list(kind="message", session="b")) == ["[erased].", *staying]


def test_a_name_that_opens_a_statement_counts_though_a_question_follows(memory):
    [fact] = memory.observe(said("I live in Oslo", name="Ann"), session="a").facts
    memory.observe(said("Ann lives in Oslo, so shall we meet there?", name="Bob"), session="b")
    memory.forget(fact.id)
    assert "Oslo" not in str(texts(memory.list(kind=("fact", "message"))))


@pytest.mark.parametrize("how", ["added last", "added first", "said first"])
def test_a_fact_that_outlives_a_session_does_not_keep_its_name(memory, tmp_path, how):
    if how == "added first":
        memory.add("I love jazz", session="zyxclinic")
    if how == "said first":
        memory.observe(said("I love jazz"), session="zyxclinic")
    memory.observe(said("I love jazz"), session="kept")
    if how == "added last":
        memory.add("I love jazz", session="zyxclinic")
    memory.preview_forget(session="zyxclinic")
    memory.forget_session("zyxclinic")
    assert [(fact.text, fact.session) for fact in memory.list()] == [("I love jazz", "kept")]
    assert not on_disk(tmp_path, "zyxclinic")
    memory.forget_session("kept")
    assert everything(memory) == ""
