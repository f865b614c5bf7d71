"""Search: the four retrievers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.errors import CheckpointError, InputError
from jepa_memory.records import Hit, Record
from jepa_memory.retrieval.checkpoint import Checkpoint
from jepa_memory.retrieval.index import Index, best
from jepa_memory.retrieval.kind_index import KindIndex
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.retrieval.query import Query
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.retrieval.signals import NAMES, SHORTLIST, Shortlist, centroids, shortlist
from jepa_memory.retrieval.whitening import Whitening

RETRIEVERS = ("raw", "predictor", "hybrid", "full")

# The signals that a hit shows, by the names that it shows them under.
_SHOWN = {
    "raw": "raw",
    "refined": "refined",
    "predictor": "predictor",
    "history": "history",
    "keywords": "keywords",
    "answers_match": "answers",
    "session_best": "session",
    "speaker": "speaker",
    "date_after": "date",
    "centroid": "centroid",
    "fact": "fact",
    "importance": "importance",
    "recency": "recency",
}
_COLUMNS = {label: NAMES.index(name) for name, label in _SHOWN.items()}
_GOOD_MATCH = 0.5  # of the best keyword score
_FIELDS = tuple(field.name for field in fields(Record))
_values = attrgetter(*_FIELDS)

Eligible = dict[str, NDArray[np.bool_]]  # by kind


@dataclass(frozen=True)
class _Ranked:
    shelf: KindIndex
    rows: NDArray[np.intp]
    scores: NDArray[Any]
    signals: Array  # [C, S]
    columns: dict[str, int]  # of the signals to show


def search(
    index: Index,
    query: Query,
    checkpoint: Checkpoint | None,
    *,
    kinds: Sequence[str] = ("fact",),
    k: int = 5,
    retriever: str = "full",
    keep: Callable[[Record], bool] | None = None,
    min_score: float | None = None,
    category_first: bool = False,
) -> list[Hit]:
    """The best k, among the current records or those that `keep` accepts.

    `category_first` puts the records of the category whose centroid is nearest before all others.
    """
    if retriever not in RETRIEVERS:
        raise InputError(f"There is no retriever {retriever!r}. Choose one of {', '.join(RETRIEVERS)}.")
    if retriever == "predictor" and checkpoint is None:
        raise CheckpointError("The predictor retriever needs a checkpoint. Give one, or choose raw, hybrid or full.")
    shelves = {kind: index.kinds[kind] for kind in kinds}
    eligible = {kind: _eligible(shelf, keep) for kind, shelf in shelves.items() if shelf}
    passes = [eligible]
    if category_first:
        inside = {kind: rows & _in_nearest_category(shelves[kind], query) for kind, rows in eligible.items()}
        passes = [inside, {kind: rows & ~inside[kind] for kind, rows in eligible.items()}]
    hits: list[Hit] = []
    for each in passes:
        if each := {kind: rows for kind, rows in each.items() if rows.any()}:
            rank = _by_cosine if retriever in ("raw", "predictor") else _by_ranker
            hits += _merge(rank(index, query, checkpoint, retriever, each, k), k, min_score)
    return hits[:k]


def floor(checkpoint: Checkpoint | None, retriever: str) -> float | None:
    """The calibrated `min_score`, where there is one."""
    return checkpoint.rankers[retriever].floor if checkpoint and retriever in checkpoint.rankers else None


def predicted(query: Query, checkpoint: Checkpoint | None) -> Array:
    """The prediction in the encoder's own space, for an index that knows nothing of whitening."""
    return checkpoint.predictor(query.vector, query.earlier) if checkpoint else query.vector


def _eligible(shelf: KindIndex, keep: Callable[[Record], bool] | None) -> NDArray[np.bool_]:
    return shelf["current"] if keep is None else np.fromiter(map(keep, shelf.records), np.bool_, len(shelf))


def _in_nearest_category(shelf: KindIndex, query: Query) -> NDArray[np.bool_]:
    return shelf["category"] == centroids(shelf, shelf.by_record(shelf.vectors @ query.vector)).argmax()


def _by_cosine(
    index: Index, query: Query, checkpoint: Checkpoint | None, retriever: str, eligible: Eligible, k: int
) -> list[_Ranked]:
    ranked = []
    for kind, allowed in eligible.items():
        shelf = index.kinds[kind]
        if checkpoint and retriever == "predictor":
            space = shelf.space(checkpoint.whitening)
            target = checkpoint.predictor(space.refine(query.vector), space.refine(query.earlier))
            raw, scores = shelf.by_record(space.cosines(shelf.vectors, query.vector, target[None]))
        else:
            raw = scores = (shelf.vectors @ query.vector)[shelf["start"]]
        rows = best(scores, allowed, k)
        signals = np.array([raw[rows], scores[rows]]).T
        ranked.append(_Ranked(shelf, rows, scores[rows], signals, {"raw": 0, retriever: 1}))
    return ranked


def _by_ranker(
    index: Index, query: Query, checkpoint: Checkpoint | None, retriever: str, eligible: Eligible, k: int
) -> list[_Ranked]:
    trained = checkpoint.predictor if checkpoint and retriever == "full" else None
    predictor = trained or Predictor.untrained(len(query.vector))
    ranker = (checkpoint and checkpoint.rankers.get(retriever)) or Ranker.built_in()
    whitening = checkpoint.whitening if checkpoint else Whitening()
    lists = [
        shortlist(index, kind, query, predictor, whitening, eligible[kind], max(k, SHORTLIST)) for kind in eligible
    ]
    scores = ranker.scores(query.vector, [each.signals for each in lists])
    if not query.encodable:
        scores = _matches_first(lists, scores)
    shown = {label: column for label, column in _COLUMNS.items() if trained or label != "predictor"}
    return [
        _Ranked(each.shelf, each.rows, score, each.signals, shown) for each, score in zip(lists, scores, strict=True)
    ]


def _matches_first(lists: list[Shortlist], scores: list[NDArray[np.float64]]) -> list[NDArray[np.float64]]:
    """The ranker trusts vectors. Where they say nothing, good keyword matches go above the rest, by their BM25."""
    top = max(each.max() for each in scores)
    lifted = []
    for each, own in zip(lists, scores, strict=True):
        match, relative = (each.signals[:, NAMES.index(name)] for name in ("keywords", "keywords_relative"))
        lifted.append(np.where(relative >= _GOOD_MATCH, top + (1 - top) * match / (1 + match), own))
    return lifted


def _merge(ranked: list[_Ranked], k: int, min_score: float | None) -> list[Hit]:
    tops = [(each, place) for each in ranked for place in np.argsort(-each.scores, kind="stable")[:k].tolist()]
    tops.sort(key=lambda top: -top[0].scores[top[1]])
    return [_hit(each, place) for each, place in tops[:k] if min_score is None or each.scores[place] >= min_score]


def _hit(ranked: _Ranked, place: int) -> Hit:
    record, signals = ranked.shelf.records[ranked.rows[place]], ranked.signals[place].tolist()
    return Hit(
        **dict(zip(_FIELDS, _values(record), strict=True)),
        score=ranked.scores.item(place),
        signals={name: signals[column] for name, column in ranked.columns.items() if signals[column]},
    )
