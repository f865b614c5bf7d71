"""What an erasure on SQLite makes other writers wait for."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from jepa_memory import NotFoundError
from jepa_memory.remember import drafts
from jepa_memory.store import sqlite
from tests.support.memories import everything, on_disk, opened, said


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


def connected(folder):
    """It waits for no lock."""
    return closing(sqlite3.connect(folder / "m.db", timeout=0, isolation_level=None))


def test_nothing_is_encoded_under_the_lock_though_the_user_keeps_writing(memory, tmp_path, monkeypatch):
    [fact] = memory.observe([said("I love zyxberry. Bye.")]).facts
    embed, replies = drafts.embed, [f"Zyxberry is in aisle {number}. Goodbye." for number in range(5)]

    def watched(encoder, records):
        with connected(tmp_path) as writer:
            writer.execute("BEGIN IMMEDIATE")
        if replies and any("[erased]" in record.text for record in records):
            other.observe([said(f"I love zyxberry. {replies.pop()}")], extract=False)
        return embed(encoder, records)

    with opened(tmp_path) as other:
        monkeypatch.setattr(drafts, "embed", watched)
        assert len(memory.forget(fact.id).redacted) == 6
    assert "I love zyxberry" not in everything(memory)


def test_others_write_while_an_erasure_waits_for_a_reader(memory, tmp_path, monkeypatch):
    fact, waiting = memory.add("I love zyxberry"), threading.Event()

    def sleep(seconds):
        waiting.set()
        time.sleep(seconds)

    monkeypatch.setattr(sqlite, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
    with ThreadPoolExecutor(1) as pool, connected(tmp_path) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM records").fetchall()
        erasing = pool.submit(memory.forget, fact.id)
        assert waiting.wait(60)
        with connected(tmp_path) as writer:
            writer.execute("BEGIN IMMEDIATE")
        memory.set_value("seen", 1, user="ben")
        assert not erasing.done() and on_disk(tmp_path, "zyxberry")
    assert erasing.result().ids == (fact.id,) and not on_disk(tmp_path, "zyxberry")


def test_with_nothing_to_erase_no_lock_is_taken(memory, tmp_path, monkeypatch):
    fact = memory.add("I love zyxberry")
    memory.forget(fact.id)
    monkeypatch.setattr(sqlite.SQLite, "_queued", lambda *_: pytest.fail("It took the write lock."))
    memory.forget_user("nobody")
    with pytest.raises(NotFoundError):
        memory.forget(fact.id)


def test_a_notice_names_the_key_values_that_still_hold_it(memory):
    fact, other = memory.add_many(["My dog is called Quörvax", "I play the oboe"])
    memory.set_value("pets", {"names": ["Tom\nQuörvax"], "count": 2})
    memory.set_value("theme", "dark")
    memory.set_value("theirs", "Quörvax", user="ben")
    assert memory.forget(other.id).notices == ()
    [notice] = memory.forget(fact.id).notices
    assert "key-values: 'pets'." in notice and "Quörvax" not in notice
    assert memory.get_value("pets")["count"] == 2
