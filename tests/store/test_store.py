import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import numpy as np
import pytest

from jepa_memory import InputError, Memory, Record, StoreError
from jepa_memory.encoders import Embedding
from jepa_memory.store import Retrieval, Stored, open_store

NOW = datetime(2024, 5, 7, 2, tzinfo=UTC)
EMBEDDING = Embedding(np.arange(8, dtype=np.float32).reshape(2, 4), (b"\x10\x00\xf0", b"\x30"))


def put(store, user, *ids):
    with store.writing(user) as tables:
        tables.insert([(Stored(Record(id=id, text=id * 500)), EMBEDDING, None) for id in ids])


def ids(store, user, after=0):
    with store.reading(user) as tables:
        return [row.record.id for rows, _ in tables.records(after) for row in rows]


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path / "new" / "m.db")) as store:
        yield store


def test_every_field_round_trips(store):
    record = Record(
        id="a", text="'; DROP TABLE records; --", category="food", at=NOW, session="s", role="user", speaker="Zoë",
        tags=("x", "y"), importance=0.123456789, pinned=True, sources=("m",), confirmed=NOW, expires=NOW, until=NOW,
    )  # fmt: skip
    stored = Stored(record, {"m": (3, 9)}, "b")
    with store.writing("ana") as tables:
        tables.insert([(stored, EMBEDDING, None)])
    with store.reading("ana") as tables:
        [(rows, [embedding])] = tables.records(0)
    assert rows == [stored] and embedding.codes == EMBEDDING.codes
    np.testing.assert_array_equal(embedding.vectors, EMBEDDING.vectors)


def test_a_reader_catches_up_on_changes_in_the_order_first_stored(store):
    put(store, "ana", "z", "y")
    put(store, "ben", "other")
    put(store, "ana", "x")
    with store.writing("ana") as tables:
        tables.update(Stored(Record(id="z", text="z", pinned=True)))
    assert ids(store, "ana") == ["z", "y", "x"]
    assert ids(store, "ana", after=2) == ["z", "x"]


def test_a_failed_transaction_stores_nothing(store):
    with pytest.raises(KeyboardInterrupt), store.writing("ana") as tables:
        tables.insert([(Stored(Record(id="a", text="a")), EMBEDDING, None)])
        raise KeyboardInterrupt
    assert (ids(store, "ana"), store.users()) == ([], [])


def test_a_new_store_is_its_owners_alone(store, tmp_path):
    put(store, "ana", "a")
    modes = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "new").iterdir()}
    assert modes == {"m.db": 0o600, "m.db-wal": 0o600, "m.db-shm": 0o600}


def test_the_log_is_bounded_and_refuses_what_was_asked_before_an_erasure(store):
    put(store, "ana", "a")
    with store.reading("ana") as tables:
        epoch = tables.version().epoch
    for number in range(1010):
        store.log.add("ana", [Retrieval(query=str(number), history=(), candidates=("a",), at=NOW)], epoch)
    store.log.flush()
    with store.writing("ana") as tables:
        tables.delete(["a"])
    store.log.add("ana", [Retrieval(query="late", history=(), candidates=(), at=NOW)], epoch)
    store.log.flush()
    with store.reading("ana") as tables:
        assert [entry.query for entry in tables.retrievals()] == [str(number) for number in range(10, 1010)]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE notes (text)", "not a jepa-memory store"),
        ("CREATE TABLE jepa_memory (name, value); INSERT INTO jepa_memory VALUES ('format', '99')", "Upgrade"),
        (None, "not a jepa-memory store"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_untouched(tmp_path, script, message):
    path = tmp_path / "m.db"
    if script:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    else:
        path.write_text("my shopping list\n" * 50)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        open_store(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_places_that_cannot_hold_a_store(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "m.db", "mysql://ana:hunter2@localhost/db"):
        with pytest.raises(StoreError) as caught:
            open_store(place)
        assert "hunter2" not in str(caught.value)
    for place in ("", 3):
        with pytest.raises(InputError):
            open_store(place)


def test_a_full_disk_is_a_clear_error_and_leaves_the_store_whole(tmp_path):
    @contextmanager
    def full(memory):
        with memory._workspace.store.database.reading() as connection:
            connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size
        yield
        connection.execute("PRAGMA max_page_count = 1000000")

    with Memory(tmp_path / "m.db", checkpoint=None, llm=None) as memory:
        kept = memory.add("I live in Porto")
        with full(memory):
            with pytest.raises(StoreError, match="disk is full"):
                memory.add_many([f"Locker {number} is mine" for number in range(20)])
            assert [hit.id for hit in memory.search("where " * 2000)] == [kept.id]
        assert memory.list() == [kept]
        memory.add("I cycle to work")


@pytest.mark.parametrize("name", ["m.db", ":memory:"])
def test_threads_share_one_memory(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with Memory(name, checkpoint=None, llm=None) as memory, ThreadPoolExecutor(8) as pool:
        same = list(pool.map(lambda _: memory.add("I love sushi", user="ana"), range(8)))
        assert len({record.id for record in same}) == len(memory.list(user="ana")) == 1

        def turn(number):
            memory.observe([{"role": "user", "content": f"note {number}"}], user=f"u{number % 2}", extract=False)
            assert memory.search("note", user=f"u{number % 2}", kind="message")

        list(pool.map(turn, range(40)))
        assert len(memory.list(user="u0", kind="message")) == 20
    with pytest.raises(StoreError, match="closed"):
        memory.list()


def test_importing_the_package_touches_nothing(tmp_path):
    code = """
import sys, threading
events = []
sys.addaudithook(lambda name, _: name.startswith(("socket.", "os.mkdir", "sqlite3.")) and events.append(name))
import jepa_memory
print(events, threading.active_count(), sorted({"numpy", "openai", "torch", "sqlite3"} & set(sys.modules)))
"""
    child = python(code, HOME=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
    assert child.communicate()[0].strip() == "[] 1 []"
    assert not list(tmp_path.iterdir())


def test_serving_imports_no_training_library_and_uses_the_default_path(tmp_path):
    code = """
import sys
from jepa_memory import Memory
with Memory(llm=None) as memory:
    memory.observe([{"role": "user", "content": "I love Thai food"}])
    memory.context("dinner?")
print(sorted({"torch", "sklearn", "sentence_transformers", "hydra", "wandb", "openai"} & set(sys.modules)))
"""
    assert python(code, JEPA_MEMORY_DB=str(tmp_path / "own.db")).communicate()[0].strip() == "[]"
    assert (tmp_path / "own.db").exists()


def test_writes_wait_for_the_disk_and_the_log_does_not(tmp_path, monkeypatch):
    def note(tables, *_):
        levels.append(connection.execute("PRAGMA synchronous").fetchone()[0])

    levels = []
    monkeypatch.setattr("jepa_memory.store.log.Tables.log", note)
    with closing(open_store(tmp_path / "m.db")) as store:
        for _ in range(2):
            with store.database.writing(1) as connection:  # one thread always gets the same connection
                note(None)
            store.log.add("ana", [None], "epoch")
            store.log.flush()
    assert levels == [2, 1, 2, 1]  # FULL and NORMAL
