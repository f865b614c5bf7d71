"""What `Memory` promises on every kind of store."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from jepa_memory import Memory, NotFoundError, StoreError
from jepa_memory.encoders import EncoderSpec
from jepa_memory.retrieval import RETRIEVERS, Checkpoint
from jepa_memory.store.digests import digest
from tests.support import ROOT
from tests.support.memories import Clock, said, texts
from tests.support.stores import contents, fill


@pytest.fixture
def memory(location):
    with Memory(location, llm=None, clock=Clock()) as memory:
        yield memory


@pytest.fixture
def other(location):
    with Memory(location, llm=None, clock=Clock()) as memory:
        yield memory


def test_both_stores_rank_alike(tmp_path, postgres_url):
    def answers(location):
        with Memory(location, llm=None, clock=Clock()) as memory:
            fill(memory)
        with Memory(location, llm=None, clock=Clock()) as memory:
            queries = ["suggest a snack", "where do I work?", "陶芸", "what about the lighthouse?", "100% ? %s"]
            kinds = ["fact", "message", "summary"]
            return [
                [(hit.text, hit.score) for hit in memory.search(query, user="ana", k=50, kind=kinds, retriever=name)]
                for query in queries
                for name in RETRIEVERS
            ] + [memory.context(query, user="ana", session="monday").text for query in queries]

    expected = answers(tmp_path / "m.db")
    assert all(expected) and answers(postgres_url) == expected


def test_every_field_and_any_text_comes_back(memory, other):
    odd = "%s ? %(x)s '; DROP TABLE records; -- \\ 🦩"
    given = {"category": odd, "tags": [odd], "importance": 0.123456789, "pinned": True, "session": odd}
    record = memory.add(f"{odd} \0", user="🦩" * 256, at="1969-07-20T20:17:40.000001Z", expires="2100-01-01", **given)
    memory.set_value("🔑" * 256, {odd: "\0"}, user="🦩" * 256)
    assert other.list(user="🦩" * 256) == [record] and record.text.startswith(odd)
    assert other.values(user="🦩" * 256) == {"🔑" * 256: {odd: "\0"}}


def test_a_warm_reader_follows_another_writer(memory, other):
    old = memory.add("I work at Acme", at="2024-01-01")
    assert texts(other.search("job")) == [old.text]
    new = memory.observe([said("I now work at Birch")]).facts[0]
    assert texts(other.search("job")) == [new.text] and texts(other.history(new.id)) == [old.text, new.text]
    memory.forget(new.id)
    assert other.search("job") == []


def test_nothing_crosses_users(memory):
    fact = memory.add("I keep bees", user="ana")
    for user in ("Ana", "ana ", "an%", "an_"):
        assert memory.search("bees", user=user) == []
        for call in (memory.get, memory.forget, memory.update):
            with pytest.raises(NotFoundError):
                call(fact.id, user=user)
    assert memory.users() == ["ana"]


def test_erasure_leaves_no_row(memory, other, location):
    fill(memory)
    assert other.search("snack", user="ana") and "peanuts" in str(contents(location))
    memory.forget(next(fact.id for fact in memory.list(user="ana") if "peanuts" in fact.text), user="ana")
    assert "peanuts" not in str(contents(location))
    memory.forget_user("ana")
    assert other.search("snack", user="ana") == []
    left = {row[0] for rows in contents(location).values() for row in rows}
    assert left <= {"", "ben", "format", "encoder", f"withheld {digest('ana')}"}


def test_promoted_checkpoints_are_shared(memory, other):
    def scores():
        return [hit.score for hit in other.search("suggest a snack", retriever="predictor")]

    memory.add_many(["I love Thai food", "I cycle to work"])
    before, workspace = scores(), memory._workspace
    for user in ("default", None):
        workspace.checkpoints.promote(Checkpoint(encoder=EncoderSpec(), width=384), user, workspace.now())
        assert not np.allclose(scores(), before)
        assert memory.rollback(user=user) and scores() == before


def test_an_interrupted_transaction_stores_nothing(memory, other):
    fact = memory.add("I swim")
    with pytest.raises(KeyboardInterrupt), memory._workspace.users.edit("default") as edit:
        edit.change(replace(fact, text="I sink"))
        assert texts(edit.state.facts()) == ["I sink"] and other.list() == [fact]
        raise KeyboardInterrupt
    assert memory.list() == other.list() == [fact]


def test_more_threads_than_connections_write_through_two_memories(memory, other):
    def turn(number):
        each, user = (memory, other)[number % 2], f"u{number % 25}"
        same = each.add("I love sushi", user="same")
        each.set_value("last", number, user="same")
        each.observe([said(f"note {number}")], user=user, extract=False)
        assert each.search("note", user=user, kind="message")
        return same.id

    with ThreadPoolExecutor(30) as pool:
        assert len(set(pool.map(turn, range(50)))) == len(memory.list(user="same")) == 1
    assert [len(memory.list(user=f"u{number}", kind="message")) for number in range(25)] == [2] * 25


def test_an_erasure_that_races_with_writes_leaves_a_consistent_user(memory, other, location):
    with ThreadPoolExecutor(1) as pool:
        erasing = pool.submit(lambda: [other.forget_user("default") for _ in range(15)])
        for number in range(15):
            memory.add(f"Ticket {number} is filed")
            memory.search("ticket")
        erasing.result()
    last = memory.add("I swim")
    assert memory.list() == other.list() and memory.list()[-1] == last
    assert len(contents(location)["records"]) == len(memory.list())


WRITER = """
import sys
from jepa_memory import Memory
memory = Memory(sys.argv[1], checkpoint=None, llm=None)  # and never closed
memory.add("I love sushi", user="same")
for number in range(int(sys.argv[3])):
    memory.add(f"Ticket {sys.argv[2]}{number:03} is filed", user="ana")
    assert number % 10 or memory.search("ticket", user="ana")
"""


def test_four_processes_create_write_and_read_one_store(location, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    each = 25 if "://" in location else 100
    commands = [[sys.executable, "-c", WRITER, location, name, str(each)] for name in "1234"]
    writers = [subprocess.Popen(command, stderr=subprocess.PIPE) for command in commands]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 4
    with Memory(location, llm=None) as memory:
        assert (len(memory.list(user="ana")), len(memory.list(user="same"))) == (4 * each, 1)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_so_is_a_closed_memory(memory):
    def child():
        with pytest.raises(StoreError, match="forked"):
            memory.users()

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join()
    assert process.exitcode == 0 and memory.users() == []
    memory.close()
    with pytest.raises(StoreError, match="closed"):
        memory.users()


def test_a_search_is_logged_after_the_writer_that_it_did_not_wait_for(memory, other, location):
    memory.add("I swim")
    with other._workspace.store.writing("default"):
        assert memory.search("which sport?")
    memory.close()
    assert "which sport?" in str(contents(location)["retrievals"])


def test_what_returned_survives_kills(location):
    script = ROOT / "benchmarks" / "kills.py"
    result = subprocess.run([sys.executable, script, "--kills", "5", "--db", location], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("| 1 |") >= 5


def test_a_load_in_many_chunks_ranks_as_the_writer_does(memory, other, monkeypatch):
    for session in ("monday", "friday"):  # the repeat makes a source that is stored after its fact
        memory.observe(said("I play the oboe"), user="ana", session=session)
    expected = memory.search("my instrument", user="ana", kind="message")
    monkeypatch.setattr("jepa_memory.store.tables._CHUNK", 1)
    monkeypatch.setattr("jepa_memory.workspace.state._LARGE_LOAD", 0)
    hits = other.search("my instrument", user="ana", kind="message")
    assert [(hit.id, "fact" in hit.signals) for hit in hits] == [(hit.id, True) for hit in expected]
