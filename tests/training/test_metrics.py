import numpy as np
import pytest
import pytrec_eval

from jepa_memory.training.metrics import CUTOFFS, effective_rank, interval, measure


def test_metrics_equal_pytrec_eval():
    random, cutoffs = np.random.default_rng(0), ",".join(map(str, CUTOFFS))
    for _ in range(100):
        ranking = [f"d{n}" for n in random.permutation(70)[: random.integers(1, 51)]]
        relevant = {f"d{n}": int(random.integers(1, 4)) for n in random.permutation(70)[: random.integers(1, 8)]}
        oracle = pytrec_eval.RelevanceEvaluator(
            {"q": relevant}, {f"recall.{cutoffs}", f"ndcg_cut.{cutoffs}", "recip_rank"}
        ).evaluate({"q": {name: float(-rank) for rank, name in enumerate(ranking)}})["q"]
        expected = {f"recall@{k}": oracle[f"recall_{k}"] for k in CUTOFFS} | {"mrr": oracle["recip_rank"]}
        assert measure(ranking, relevant) == pytest.approx(
            expected | {f"ndcg@{k}": oracle[f"ndcg_cut_{k}"] for k in CUTOFFS}
        )


def test_the_interval_resamples_users_and_not_their_queries():
    values = [1] * 100 + [0] * 300
    assert interval(values, [n // 100 for n in range(400)]) == (0, 0.75)
    assert interval(values, ["one user"] * 400) == pytest.approx((0.208, 0.292), abs=0.01)


def test_effective_rank_sees_a_collapse():
    assert effective_rank(np.eye(8, dtype=np.float32)) == pytest.approx(8)
    assert effective_rank(np.ones((8, 8), np.float32)) == pytest.approx(1)
