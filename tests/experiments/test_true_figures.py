"""Figures stay true when the data grows, comes from a store, or is cached."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import torch

from jepa_memory import Memory
from jepa_memory.datasets.dataset import Query, User, with_real_queries
from jepa_memory.datasets.files import read_users
from jepa_memory.datasets.registry import BUNDLED, bundled_users
from jepa_memory.datasets.seen import seen_in, unseen
from jepa_memory.datasets.splits import split_users
from jepa_memory.encoders import EncoderSpec
from jepa_memory.encoders.cache import CachedEncoder
from jepa_memory.experiments.datasets import held_out
from jepa_memory.extraction import Extractor
from jepa_memory.learning import feedback
from jepa_memory.memory import workspace_of
from jepa_memory.records import Record
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.retrieval.whitening import Whitening
from jepa_memory.store import Pair
from jepa_memory.training.batches import Pairs
from jepa_memory.training.corpus import prepare
from jepa_memory.training.metrics import System, run
from jepa_memory.training.ranking import examples
from tests.support.commands import command

QUICK = ["trainer.epochs=1", "ranker=none"]
ROWS = [f"What about topic {q}?,I own {u} of thing {q},u{u}" for u in range(5) for q in range(3)]
MORE = [f"And the news?,I have {u} pieces of news,u{u}" for u in range(5)]


def write(rows):
    Path("pairs.csv").write_text("\n".join(["query,memory,user", *rows]))
    return read_users(Path("pairs.csv"), "pairs.csv")


def succeed(*arguments):
    done = command(*arguments)
    assert done.returncode == 0, done.stderr


def report(*data):
    succeed("evaluate", *data, "checkpoint=own", "out=out")
    return json.loads(Path("out/report.json").read_text())


def test_training_users_stay_out_when_their_rows_change():
    data = ["data=file", "data.path=pairs.csv"]
    write(ROWS)
    succeed("train", *data, *QUICK, "out=own")
    write(sorted([*ROWS[:-1], *MORE]))
    found = report(*data)
    assert (found["users"], found["queries"]) == (1, 4)
    assert "15 queries that the checkpoint was trained or validated on are left out." in found["notices"]


def test_training_pairs_stay_out_when_the_user_column_changes():
    seen = seen_in(write(ROWS[3:]))
    (merged,) = unseen(write([row.rpartition(",")[0] + ",everyone" for row in MORE[:1] + ROWS[3:6]]), seen)
    assert [query.text for query in merged.queries] == ["And the news?"]


def test_no_bundled_test_user_is_taken_for_a_training_user():
    split = split_users([user for name in BUNDLED for user in bundled_users(name)])
    assert unseen(split.test, seen_in(split.train + split.validation)) == split.test


@pytest.mark.parametrize(
    ("rows", "tested", "doubt"),
    [(ROWS, 1, False), (ROWS + MORE, 1, False), (MORE + ROWS, 1, False), (ROWS[:-1] + MORE, 2, True)],
)
def test_a_checkpoint_without_names_knows_grown_users_or_says_it_cannot(rows, tested, doubt):
    seen = " ".join(each for user in write(ROWS)[1:] for each in user.fingerprints)
    old = Checkpoint(encoder=EncoderSpec(), width=384, config={"data": {"name": "file"}}, data={"seen": seen})
    users, notices = held_out(write(rows), "unseen", old)
    assert (len(users), any("cannot be known" in notice for notice in notices)) == (tested, doubt)
    assert held_out(write(rows), "unseen", Checkpoint.load("default"))[1] == []


def test_logs_are_tested_on_the_real_queries_of_unseen_users():
    def chat(memory, user, city):
        memory.observe([{"role": "user", "content": f"I live in {city}."}], user=user)
        fact = memory.add(f"I own a boat in {city}", user=user)
        memory.feedback(f"How do I get around {city}?", user=user, relevant=[fact.id])

    data = ["data=logs", "data.path=db"]
    with Memory("db", llm=None) as memory:
        for user in "abcde":
            chat(memory, user, "Oslo")
        succeed("train", *data, *QUICK, "out=own")
        for user in "abcde":
            chat(memory, user, "Rome")
    found = report(*data)
    assert (found["users"], found["queries"]) == (1, 2)


SAID = Record(id="said", text="Well, I keep bees", kind="message")
FACT = Record(id="fact", text="I keep bees", sources=("said",))


@pytest.mark.parametrize("labels", [["said"], ["fact"], ["said", "fact"]])
@pytest.mark.parametrize("asked", [SAID.text, FACT.text])
def test_a_fact_and_its_source_are_one_answer(encoder, labels, asked):
    memories = {each.id: each for each in (SAID, FACT, Record(id="other", text="I drive a van"))}
    given = {"query": asked, "history": (), "relevant": True, "origin": "feedback", "weight": 1}
    queries = feedback._labelled([Pair(id=id, at=datetime.now(UTC), **given) for id in labels], memories)
    user = User(name="ana", source="logs", memories=tuple(memories.values()), queries=tuple(queries))
    (outcome,) = run(System(None, "raw"), prepare([user], encoder))
    assert (outcome.metrics["recall@1"], outcome.metrics["ndcg@10"], len(outcome.ranking)) == (1, 1, 2)


def test_a_logged_query_is_not_ranked_against_its_own_exchange(encoder):
    asked = "What should I plant for the hive?"
    with Memory("db", llm=None) as memory:
        seen = memory.observe({"role": "user", "content": "I keep bees"}, session="a")
        van = memory.add("I drive a van")
        exchange = [{"role": "user", "content": asked}, {"role": "assistant", "content": "Plant borage for the hive."}]
        memory.observe(exchange, session="b")
        memory.feedback(asked, relevant=[seen.facts[0].id])
        (case,) = prepare(with_real_queries(feedback.logged_users(workspace_of(memory).store)), encoder)
    (outcome,) = run(System(None, "raw"), [case])
    assert outcome.ranking == (seen.facts[0].id, van.id)
    (example,) = examples([case], Predictor(), Whitening())
    assert sorted(example.positive) == [False, True, True]  # the van; the fact and its message
    (batch,) = Pairs([case], Whitening(), torch.device("cpu")).batches(8, np.random.default_rng(0))
    assert (batch.own.sum(), batch.positive.sum()) == (3, 2)


@pytest.mark.parametrize("origin", ["source", "generated"])
def test_what_nobody_asked_is_trained_on_and_never_tested_on(origin):
    link = Query(text=FACT.text, relevant=("said",), origin=origin)
    silent = User(name="bo", source="logs", memories=(SAID, FACT), queries=(link,))
    ana = replace(silent, name="ana", queries=(link, *(Query(text=f"q{n}", relevant=("fact",)) for n in range(5))))
    split = split_users([silent, ana])
    parts = (split.train, split.validation, split.test)
    assert [[q.text for user in part for q in user.queries] for part in parts] == [
        [FACT.text, FACT.text, "q2", "q3", "q4"],
        ["q1"],
        ["q0"],
    ]
    assert len(held_out([silent, ana], "all", Checkpoint.load("default"))[0][1].queries) == 5


def test_a_data_sets_facts_are_read_once_for_each_reader_and_a_stores_every_time(encoder, tmp_path, monkeypatch):
    read, describe = [], Extractor.describe
    monkeypatch.setattr(Extractor, "describe", lambda self, text: read.append(text) or describe(self, text))
    users, cached = write(ROWS[:1]), CachedEncoder(encoder, tmp_path / "cache.db")
    first, again = (prepare(users, cached)[0].index.records("fact") for _ in range(2))
    assert len(read) == 1
    assert first == again == prepare(users, encoder)[0].index.records("fact")
    assert len(read) == 2
    monkeypatch.setattr("jepa_memory.training.corpus.folder_version", lambda folder: "retrained")
    prepare(users, cached)
    assert len(read) == 3
