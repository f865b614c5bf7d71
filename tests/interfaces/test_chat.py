import io
import json
import os
import pty
import random
import re
import select
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from jepa_memory import Memory, Record
from jepa_memory.assistant import Assistant, ChatLLM
from jepa_memory.interfaces.cli.apps import chat
from jepa_memory.interfaces.cli.output import print_rows
from jepa_memory.store import open_store
from jepa_memory.text.tokens import count_tokens
from tests.support.commands import command
from tests.support.exports import chatgpt, saved
from tests.support.llm_server import LLMServer, completion, delta, status, stream
from tests.support.memories import condenser

FACTS = "I'm allergic to peanuts, love Thai food, going to Tokyo"
QUESTION = "What am I allergic to?"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "m.db")


@pytest.fixture
def talk(db, monkeypatch, capsys):
    def talk(*lines, server=None, **options):
        with monkeypatch.context() as patch:
            for name, value in (server.environment if server else {}).items():
                patch.setenv(name, value)
            piped = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
            chat(db=db, **options)
        return capsys.readouterr().out

    return talk


def replying(reply):
    """Only the reply is scripted: extraction and summaries fall back."""
    return lambda body: (reply(body) if callable(reply) else reply) if body.get("stream") else status(400)


def stored(db, kind="message"):
    with Memory(db, llm=None) as memory:
        return [record.text for record in memory.list(kind=kind)]


def pairs(db):
    store = open_store(db)
    with store.reading("default") as tables:
        found = {
            (pair.query, tables.record(pair.id).record.text, pair.relevant, pair.origin) for pair in tables.pairs()
        }
    store.close()
    return found


def test_without_an_llm_it_stores_and_answers_from_memory_in_a_later_session(talk, db):
    first = talk(FACTS)
    assert "No LLM is set up" in first
    assert len(re.findall(r"^Stored: \[(food|travel|personal)\] I", first, re.MULTILINE)) == 3
    assert re.search(r"From memory:\n \d\. [\d-]{10}  \[\w+\] I'm allergic to peanuts\n", talk(QUESTION))
    assert stored(db) == [FACTS, QUESTION]
    assert stored(db, "summary")


def test_a_correction_of_the_buffer_is_no_answer_to_another_question(db):
    with Memory(db, llm=None) as memory:
        assistant = Assistant(memory=memory, user="default", retriever="raw")
        assistant.finish(assistant.begin("I work at Acme"))
        current = memory.update(memory.list()[0].id, text="I work at Birch")
        memory.add_many([f"Tide number {number} is a spring tide" for number in range(20)])
        assistant.max_tokens = 320  # so that twenty hits are ranked
        turn = assistant.begin("Explain tides")
        assert current.id in [hit.id for hit in turn.context.hits]
        assert current.id not in [hit.id for hit in turn.found]


def test_the_prompt_has_the_system_text_quoted_memories_and_real_turns(talk):
    talk(FACTS)
    with LLMServer(replying("Peanuts.")) as server:
        talk("Hello there", QUESTION, server=server, system="Be a pirate.")
    system, *turns = [request for request in server.requests if request.get("stream")][-1]["messages"]
    assert system["content"].startswith("Be a pirate.")
    assert re.search(r"\"I'm allergic to peanuts.*\"", system["content"])
    assert [turn["content"] for turn in turns] == ["Hello there", "Peanuts.", QUESTION]


def test_what_the_llm_says_it_used_is_logged_and_never_shown(talk, db):
    talk("I'm allergic to peanuts", "I keep bees")

    def citing(body):
        number = re.search(r"(\d+)\. .*peanuts", body["messages"][0]["content"])[1]
        return f"Peanuts.\n[[used: {number}, 99]]"

    with LLMServer(replying(citing)) as server:
        printed = talk(QUESTION, "/why", server=server)
    assert "[[" not in printed
    assert re.search(r"peanuts  \(used\)\n    raw 0\.\d\d", printed)
    assert stored(db)[-1] == "Peanuts."
    assert pairs(db) == {(QUESTION, "I'm allergic to peanuts", True, "used")}


def test_good_bad_and_missed_label_the_last_message(talk, db):
    talk("I'm allergic to peanuts", "I keep bees")
    assert "Send one first" in talk("/good")
    printed = talk(QUESTION, "/good", "/missed bees", "/bad 99", "/missed insects")
    assert "/why shows the numbers" in printed
    assert "Which one?" in printed
    assert pairs(db) == {(QUESTION, text, True, "feedback") for text in ("I'm allergic to peanuts", "I keep bees")}
    assert "keep bees" in talk(QUESTION)
    talk("Can I eat peanuts?", "/bad 1")
    assert ("Can I eat peanuts?", "I'm allergic to peanuts", False, "feedback") in pairs(db)


@pytest.fixture
def history(db, tmp_path):
    plan = (
        "Four days in Lisbon. "
        + "Walk slowly and look about you. " * 20
        + "The best hotel is Casa Azul. Shall I go on?"
    )
    chats = [chatgpt("trip", "Which hotel in Lisbon?", plan), chatgpt("bread", "Why is my loaf dense?", "Wait longer.")]
    assert command("import", saved(tmp_path / "c.json", chats), "--db", db).returncode == 0
    return plan


def test_an_imported_answer_is_shown_by_its_passage_and_is_the_one_labelled(talk, db, history):
    question = "Which hotel did you suggest in Lisbon?"
    printed = talk(question, "/good")
    assert re.search(r"From memory:\n \d\. .*Lisbon.* … The best hotel is Casa Azul", printed)
    assert pairs(db) == {(question, history, True, "feedback")}
    assert re.search(r"Not useful: .*Casa Azul", talk(question, "/bad"))
    assert "Wait longer" in talk("/memories dense loaf")


@pytest.mark.parametrize(("reply", "calls"), [(status(400), 1), ("They talked about parcels.", 10)])
def test_chats_left_open_share_one_limit_on_the_llm(db, reply, calls):
    with LLMServer(reply) as server, Memory(db, llm=server.llm()) as memory:
        for number in range(12):
            message = {"role": "user", "content": f"Parcel {number} is in the locker by the station"}
            memory.observe(message, session=f"chat-{number}", extract=False)
        archived = Assistant(memory=memory, user="default").archive()
    assert len({summary.session for summary in archived.summaries} - {None}) == 12
    assert len(server.requests) == calls


def test_imported_sessions_are_not_summarised_or_sent_anywhere_at_the_start(talk, db, history):
    with LLMServer() as server:
        assert "Archived" not in talk(server=server)
    assert server.requests == stored(db, "summary") == []


def test_on_a_terminal_a_long_text_is_an_excerpt_broken_between_words(capsys, monkeypatch):
    record = Record(id="a" * 12, kind="message", role="assistant", text="Walk slowly. " * 60 + "Stay at Casa Azul.")
    print_rows([record], "casa")
    assert capsys.readouterr().out.endswith(f"[assistant] {record.text}\n")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_rows([record], "walk to casa")
    lines = capsys.readouterr().out.splitlines()
    assert 1 < len(lines) < 6 and max(map(len, lines)) <= 80
    assert " ".join(line.strip() for line in lines).endswith("… Stay at Casa Azul.")


def test_the_commands_that_show(talk):
    talk("My name is Ana", FACTS)
    assert len(re.findall(r"^[0-9a-f]{12}  ", talk("/memories"), re.MULTILINE)) == 4
    assert '"name": "Ana"' in talk("/profile")
    compared = talk(QUESTION, "/compare").partition("With the predictor")[2]
    assert re.search(r"1 .*allergic.* .*allergic", compared)
    assert QUESTION not in compared
    printed = talk("/checkpoint", "/checkpoint absent", "/checkpoint none", QUESTION, "/compare", "/nope")
    for words in ("parameters", "holds no checkpoint.json", "No checkpoint", "nothing to compare", "no command /nope"):
        assert words in printed


def test_forget_leaves_no_word_in_any_file(talk, db, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    talk("I love zabaglione", "I love jazz")
    assert "nothing was erased" in talk("/forget love")
    assert "Send one first" in talk("what music do I like?", "/forget zabaglione", "/good")
    assert stored(db, "fact") == ["I love jazz"]
    assert not any(b"zabaglione" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_odd_input_and_odd_replies_stay_text(talk, db):
    with LLMServer(replying("[red]Hi[/]\x1b[2J")) as server:
        printed = talk("/etc/hosts is empty", "", "caf\udce9", "/quit", "never read", server=server)
    assert "[red]Hi[/]\ufffd[2J" in printed
    assert stored(db)[::2] == ["/etc/hosts is empty", "caf\ufffd"]


def test_a_failed_reply_is_reported_and_answered_from_memory_without_a_second_wait(talk, db):
    talk("I'm allergic to peanuts")
    with LLMServer(status(401)) as server:
        printed = talk(QUESTION, "I keep bees", server=server)
    assert all(words in printed for words in ("Check the API key", "allergic to peanuts", "] I keep bees"))
    assert len(server.requests) == 2
    assert stored(db)[1:] == [QUESTION, "I keep bees"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_chat_stopped_in_mid_reply_loses_no_message(talk, db, stop):
    with (
        LLMServer(replying(stream(delta("Noted\nand"), 600))) as server,
        subprocess.Popen(
            [sys.executable, "-m", "jepa_memory", "chat", "--db", db],
            env=os.environ | server.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        ) as process,
    ):
        process.stdin.write("I keep bees. My password is hunter2secret\n")
        process.stdin.flush()
        assert "Noted\n" in process.stdout
        process.send_signal(stop)
        process.wait(60)
    assert stored(db)[0] == "I keep bees. My password is [hidden]"
    if stop == signal.SIGINT:
        assert process.returncode == 0
    else:
        assert re.search("Stored: .*I keep bees\nArchived 1 session", talk())
    assert stored(db, "fact") == ["I keep bees"]
    assert "bees" in stored(db, "summary")[0]


def test_a_message_that_awaits_its_reply_is_extracted_once_and_can_be_erased(db):
    with Memory(db, llm=None) as memory:
        memory.observe({"role": "user", "content": "I play chess"}, session="only stored", extract=False)
        first, second = (Assistant(memory=memory, user="default") for _ in range(2))
        turn = first.begin("I keep bees")
        assert memory.values() == {}
        assert [fact.text for seen in second.recover() for fact in seen.facts] == ["I keep bees"]
        assert not first.finish(turn).reinforced
        turn = first.begin("I love zabaglione")
        memory.forget(memory.list(kind="message")[-1].id)
        assert not first.finish(turn).facts and not second.recover()
        assert [fact.text for fact in memory.list()] == ["I keep bees"]


def test_on_a_terminal_the_up_key_reaches_an_earlier_sessions_message(talk, db):
    talk("I keep bees")
    keys, terminal = pty.openpty()
    line = [sys.executable, "-m", "jepa_memory", "chat", "--db", db]
    process = subprocess.Popen(line, stdin=terminal, stdout=terminal, env=os.environ | {"TERM": "xterm"})
    try:
        for shown, pressed in [(b"you>", b"\x1b[A"), (b"bees", b" and goats\r"), (b"you>", b"/quit\r")]:
            screen = b""
            while shown not in screen:
                assert select.select([keys], [], [], 60)[0], screen
                screen += os.read(keys, 4096)
            os.write(keys, pressed)
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(keys)
        os.close(terminal)
    assert stored(db) == ["I keep bees", "I keep bees and goats"]


def test_two_hundred_turns_with_an_llm_that_fails_at_random(db):
    draw, now = random.Random(0), [datetime(2025, 1, 1, tzinfo=UTC)]
    faults = [status(429), status(500), status(402, retry_after=None), completion(""), stream(delta("Well")), "{"]
    topics = ["tides", "sonnets", "compilers", "volcanoes", "inflation", "origami", "glaciers"]
    lines = [f"Tell me thing number {n} about {topics[n % 7]}" for n in range(200)]
    lines[1::2] = [f"Item {n} is mine" for n in range(1, 200, 2)]
    lines[2], lines[-1] = "I'm allergic to cashews", QUESTION

    def reply(body):
        request = body["messages"][-1]["content"]
        if draw.random() < 0.3:
            return draw.choice(faults)
        if body.get("stream"):
            return "Here is a thought. " * draw.choices([1, 4, 30], [20, 5, 1])[0]
        if request.startswith("Group"):
            return condenser(body)
        if "response_format" in body:
            message = json.loads(request)["message"]
            return {"facts": [{"text": message, "replaces": []}] if message.startswith("I") else []}
        return "They talked about many things."

    with LLMServer(reply) as server:
        llm = ChatLLM(base_url=server.url, model="scripted")
        for start in range(0, 200, 40):
            with Memory(db, llm=llm, clock=lambda: now[0]) as memory:
                assistant = Assistant(memory=memory, user="default", max_tokens=400)
                for line in lines[start : start + 40]:
                    now[0] += timedelta(minutes=1)
                    turn = assistant.begin(line)
                    assert count_tokens(turn.context.text) <= 400
                    assistant.answer(turn, llm, lambda piece: None)
                    assistant.finish(turn)
                memory.archive()
            now[0] += timedelta(days=2)
    assert "I'm allergic to cashews" in [hit.text for hit in turn.context.hits]
    with Memory(db, llm=None) as memory:
        assert [message.text for message in memory.list(kind="message") if message.role == "user"] == lines
        assert any(fact.role == "condensed" for fact in memory.list())


def test_a_japanese_chat_recalls_a_nickname_and_a_favourite_later(talk):
    talk(
        "私のことは「ゆっきー」と呼んでください",
        "好きな食べ物はラーメンです",
        "週末は京都で陶芸を習っています",
        encoder="paraphrase-multilingual-MiniLM-L12-v2",
    )
    assert re.search("From memory:\n.*ゆっきー", talk("私のニックネームを覚えていますか？"))
    assert re.search("From memory:\n.*ラーメン", talk("私の好きな食べ物は何でしたっけ？"))


def test_the_commands_do_not_log_a_password_that_answered_a_question(talk, db, tmp_path):
    talk("I'm allergic to peanuts")
    with LLMServer() as server:
        server.script(replying("What is your wifi password?"))
        talk("Help with my wifi", "Tr0ub4dor&3x", "/good 1", "/missed peanuts", "/compare", server=server)
    assert pairs(db) and not any(b"Tr0ub4dor" in file.read_bytes() for file in tmp_path.glob("m.db*"))
