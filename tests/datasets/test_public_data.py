"""The protocols of the public sets. These run where JEPA_MEMORY_DATA holds a copy; no test downloads them."""

import os
from statistics import fmean

import pytest

from jepa_memory import Memory
from jepa_memory.datasets import public
from jepa_memory.datasets.splits import split_users
from jepa_memory.encoders.cache import cached
from jepa_memory.experiments.replay import store
from jepa_memory.retrieval import RETRIEVERS, Checkpoint
from jepa_memory.training.corpus import prepare
from jepa_memory.training.scoring import System, run

pytestmark = pytest.mark.skipif(not os.environ.get("JEPA_MEMORY_DATA"), reason="JEPA_MEMORY_DATA is not set")


@pytest.mark.parametrize(
    ("load", "queries", "metric", "raw", "least"),
    [
        (public.locomo, 1536, "recall@10", 0.451, 0.75),
        (public.prefeval, 1000, "recall@10", 0.371, 0.371),
        (public.ikat, 154, "recall@3", 0.622, 0.58),  # level with raw, within the noise of so few turns
    ],
)
def test_raw_gives_the_known_figure_and_the_shipped_checkpoint_holds_its_own(
    encoder, load, queries, metric, raw, least
):
    cases = prepare(load(), cached(encoder))

    def score(system):
        return fmean(each.metrics[metric] for each in run(system, cases, 10))

    assert len(cases) == queries
    assert score(System(None, "raw")) == pytest.approx(raw, abs=0.001)
    assert score(System(Checkpoint.load("default"), "full")) > least


def test_prefeval_trains_against_its_own_topics_and_tests_against_all(encoder):
    users = public.prefeval()
    split = split_users(users)
    pools = [prepare(split.train, cached(encoder)), prepare(split.test, cached(encoder), among=users)]
    expected = [sum(len(user.memories) for user in split.train), 1000]
    assert [len(cases[0].index.records("fact")) for cases in pools] == expected


def test_memory_ranks_locomo_as_evaluation_does(encoder, tmp_path):
    user = public.locomo()[1]
    cases = prepare([user], cached(encoder))
    with Memory(tmp_path / "db", llm=None) as memory:
        names = {record.id: name for name, record in store(memory, user, extract=False).items()}
        for retriever in RETRIEVERS:
            for outcome in run(System(Checkpoint.load("default"), retriever), cases, 10):
                hits = memory.search(outcome.case.label.text, user=user.name, kind="message", k=10, retriever=retriever)
                assert tuple(names[hit.id] for hit in hits) == outcome.ranking
