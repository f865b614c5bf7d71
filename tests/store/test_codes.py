"""Token codes in the store: how an older one gains them, and that they go when their text does."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from jepa_memory import Memory
from jepa_memory.retrieval import embed
from jepa_memory.store import backfill, open_store
from jepa_memory.store.backfill import records_without_codes
from jepa_memory.workspace import workspace
from tests.support.memories import Clock, said
from tests.support.stores import FORMAT_1


@pytest.fixture
def old(tmp_path):
    return shutil.copyfile(FORMAT_1, tmp_path / "old.db")


def scores(path):
    with Memory(path, llm=None, clock=Clock(), log=False) as memory:
        hits = memory.search("which nuts?", user="ana", kind=["fact", "message"], retriever="predictor")
    assert all(hit.signals["tokens"] for hit in hits)
    return [(hit.id, hit.score) for hit in hits]


def left(path):
    with closing(open_store(path)) as store:
        return records_without_codes(store)


def test_an_older_store_ranks_alike_before_and_after_it_gains_its_codes(old, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workspace.Backfill, "_work", lambda *_: None)
        before = scores(old)
    assert left(old) == 10
    Memory(old, llm=None).close()
    assert left(old) == 0 and scores(old) == before


def test_the_migration_resumes_and_never_brings_an_erased_text_back(old, encoder, monkeypatch):
    monkeypatch.setattr(backfill, "_BATCH", 4)
    monkeypatch.setattr(workspace.Backfill, "_work", lambda *_: None)
    with closing(open_store(old)) as store:
        next(backfill.backfill(store, encoder.spec, partial(embed, encoder)))
    assert left(old) == 6

    def erase_meanwhile(records):
        with Memory(old, llm=None) as memory:
            memory.forget_user("ana")
        return embed(encoder, records)

    with closing(open_store(old)) as store:
        list(backfill.backfill(store, encoder.spec, erase_meanwhile))
        assert store.users() == ["ben"] and records_without_codes(store) == 0


def test_codes_are_erased_with_their_text(tmp_path):
    def stored_codes():
        with closing(sqlite3.connect(tmp_path / "db")) as connection:
            return [codes for (codes,) in connection.execute("SELECT codes FROM records")]

    with Memory(tmp_path / "db", llm=None) as memory:
        seen = memory.observe([said("I have epilepsy. What is the capital of Peru?")])
        before = stored_codes()
        memory.forget(seen.facts[0].id)
        assert len(before) == 2 and len(stored_codes()) == 1
        files = b"".join(path.read_bytes() for path in tmp_path.glob("db*"))
    assert not any(codes[start : start + 48] in files for codes in before for start in range(4, len(codes), 48))
