"""The protocols of the public sets. These run where JEPA_MEMORY_DATA holds a copy; no test downloads them."""

import os
from statistics import fmean

import pytest

from jepa_memory import Memory
from jepa_memory.datasets import registry
from jepa_memory.datasets.splits import split_users
from jepa_memory.encoders.cache import cached
from jepa_memory.experiments.replay import store
from jepa_memory.retrieval import RETRIEVERS, Checkpoint
from jepa_memory.training.corpus import prepare
from jepa_memory.training.metrics import System, run

pytestmark = pytest.mark.skipif(not os.environ.get("JEPA_MEMORY_DATA"), reason="JEPA_MEMORY_DATA is not set")


@pytest.mark.parametrize(
    ("name", "queries", "metric", "published"),
    [
        ("locomo", 1536, "recall@10", {"raw": 0.451, "predictor": 0.755, "hybrid": 0.831, "full": 0.844}),
        ("prefeval", 1000, "recall@10", {"raw": 0.371, "predictor": 0.437, "hybrid": 0.344, "full": 0.417}),
        ("ikat", 154, "recall@3", {"raw": 0.622, "predictor": 0.625, "hybrid": 0.640, "full": 0.625}),
    ],
)
def test_the_shipped_checkpoint_gives_the_published_figures(encoder, name, queries, metric, published):
    """They are those of docs/results."""
    cases = prepare(registry.SETS[name](), cached(encoder))

    def score(retriever):
        return fmean(each.metrics[metric] for each in run(System(Checkpoint.load("default"), retriever), cases, 10))

    assert len(cases) == queries
    assert {retriever: score(retriever) for retriever in published} == pytest.approx(published, abs=0.003)


def test_prefeval_trains_against_its_own_topics_and_tests_against_all(encoder):
    users = registry.prefeval()
    split = split_users(users)
    pools = [prepare(split.train, cached(encoder)), prepare(split.test, cached(encoder), among=users)]
    expected = [sum(len(user.memories) for user in split.train), 1000]
    assert [len(cases[0].index.records("fact")) for cases in pools] == expected


def test_memory_ranks_locomo_as_evaluation_does(encoder, tmp_path):
    user = registry.locomo()[1]
    cases = prepare([user], cached(encoder))
    with Memory(tmp_path / "db", llm=None) as memory:
        names = {record.id: name for name, record in store(memory, user, extract=False).items()}
        for retriever in RETRIEVERS:
            for outcome in run(System(Checkpoint.load("default"), retriever), cases, 10):
                hits = memory.search(outcome.case.label.text, user=user.name, kind="message", k=10, retriever=retriever)
                assert tuple(names[hit.id] for hit in hits) == outcome.ranking
