"""Measures retrieval: ranking metrics, their intervals, and labelled queries put to the real search."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from jepa_memory.encoders import Array
from jepa_memory.records import Hit
from jepa_memory.retrieval import Checkpoint, Index, Query, floor, search
from jepa_memory.retrieval.index import best
from jepa_memory.retrieval.predictor import Predictor, Untrained
from jepa_memory.retrieval.scan import Scan
from jepa_memory.retrieval.whitening import Whitening
from jepa_memory.training.corpus import Case

CUTOFFS = (1, 3, 5, 10, 50)
DEPTH = max(CUTOFFS)
FEW_USERS = 5  # a bootstrap over fewer has hardly any outcomes, so its interval is far too narrow
_RESAMPLES = 2000


def recall(ranking: Sequence[str], relevant: Collection[str], k: int) -> float:
    return sum(each in relevant for each in ranking[:k]) / len(relevant)


def reciprocal_rank(ranking: Sequence[str], relevant: Collection[str]) -> float:
    return next((1 / rank for rank, each in enumerate(ranking, 1) if each in relevant), 0.0)


def ndcg(ranking: Sequence[str], grades: Mapping[str, int], k: int) -> float:
    """nDCG at k. A memory's gain is its grade, as in trec_eval."""
    found = [grades.get(each, 0) for each in ranking[:k]]
    ideal = sorted(grades.values(), reverse=True)[:k]
    return _dcg(found) / _dcg(ideal)


def _dcg(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def measure(ranking: Sequence[str], grades: Mapping[str, int]) -> dict[str, float]:
    return {
        **{f"recall@{k}": recall(ranking, grades, k) for k in CUTOFFS},
        "mrr": reciprocal_rank(ranking, grades),
        **{f"ndcg@{k}": ndcg(ranking, grades, k) for k in CUTOFFS},
    }


def interval(values: ArrayLike, groups: Sequence[Hashable], level: float = 0.95) -> tuple[float, float]:
    """A bootstrap interval of the mean. Whole groups are drawn, since one user's queries are not independent.

    Pass differences for a paired interval. With a single group, the values themselves are drawn.
    """
    codes = {group: code for code, group in enumerate(dict.fromkeys(groups))}
    group = np.array([codes[each] for each in groups]) if len(codes) > 1 else np.arange(len(groups))
    sums, counts = np.bincount(group, np.asarray(values, float)), np.bincount(group)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    means = [sums[draw].sum() / counts[draw].sum() for draw in draws]
    low, high = np.quantile(means, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)


def effective_rank(vectors: Array) -> float:
    """How many directions the vectors really use: the exponential of the entropy of their singular values."""
    if not np.isfinite(vectors).all():
        return 0.0
    values = np.sqrt(np.maximum(np.linalg.eigvalsh((vectors.T @ vectors).astype(np.float64)), 0))
    shares = values[values > 1e-3 * values.max()]
    shares /= shares.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


@dataclass(frozen=True)
class System:
    """One row of a comparison."""

    checkpoint: Checkpoint | None
    retriever: str
    search: Callable[..., list[Hit]] = search  # an ablation can put its own in


@dataclass(frozen=True)
class Outcome:
    case: Case
    ranking: tuple[str, ...]
    above_floor: tuple[str, ...]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return measure(self.ranking, self.case.label.answers)


def by_keywords(
    index: Index, query: Query, checkpoint: Checkpoint | None, *, kinds: Sequence[str], k: int, retriever: str
) -> list[Hit]:
    """Rank by BM25 alone. A memory that shares no word with the query is not found."""
    hits = []
    for kind in filter(index.kinds.get, kinds):
        scan = Scan(index, kind, query, Predictor(), checkpoint.whitening if checkpoint else Whitening())
        scores = scan.matches.scores
        rows = best(scores, scan.part["current"] & (scores > 0), k)
        hits += [Hit(**asdict(scan.part.records[row]), score=scores.item(row)) for row in rows]
    return sorted(hits, key=lambda hit: -hit.score)[:k]


def systems(checkpoint: Checkpoint) -> dict[str, System]:
    """The four retrievers, and the baselines that show what the predictor's training itself adds."""
    return {
        "raw": System(None, "raw"),
        "bm25": System(checkpoint, "bm25", search=by_keywords),
        "tokens": System(replace(checkpoint, predictor=Untrained(trust=(1, 1))), "predictor"),
        "whitening": System(replace(checkpoint, predictor=Predictor()), "predictor"),
        "history": System(replace(checkpoint, predictor=Untrained(trust=(0, 0))), "predictor"),
        "predictor": System(checkpoint, "predictor"),
        "hybrid": System(checkpoint, "hybrid"),
        "full": System(checkpoint, "full"),
    }


def run(system: System, cases: Sequence[Case], depth: int = DEPTH) -> list[Outcome]:
    checkpoint, retriever = system.checkpoint, system.retriever
    lowest = floor(checkpoint, retriever)
    outcomes = []
    for case in cases:
        k = depth + len(case.label.echoes)
        found = system.search(case.index, case.query, checkpoint, kinds=case.kinds, k=k, retriever=retriever)
        hits = [hit for hit in found if hit.id not in case.label.echoes][:depth]
        kept = case.label.credited(hit.id for hit in hits if lowest is None or hit.score >= lowest)
        outcomes.append(Outcome(case, case.label.credited(hit.id for hit in hits), kept))
    return outcomes
