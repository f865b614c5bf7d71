"""Search: the four retrievers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array, unit
from jepa_memory.errors import CheckpointError, InputError
from jepa_memory.records import Hit, Record
from jepa_memory.retrieval.checkpoint import Checkpoint
from jepa_memory.retrieval.index import Index, best
from jepa_memory.retrieval.kind_index import KindIndex
from jepa_memory.retrieval.predictor import Predictor, Query
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.retrieval.signals import COLUMN, SHORTLIST, Scan, Shortlist, shortlist
from jepa_memory.retrieval.whitening import Whitening

RETRIEVERS = ("raw", "predictor", "hybrid", "full")

# The signals that a hit shows. A few go under a shorter label.
_SHOWN = ["raw", "refined", "predictor", "history", "keywords", "answers_match", "session_best", "speaker"]
_SHOWN += ["date_after", "centroid", "fact", "importance", "recency"]
_LABELS = {"answers_match": "answers", "session_best": "session", "date_after": "date"}
_COLUMNS = {_LABELS.get(name, name): COLUMN[name] for name in _SHOWN}
_GOOD_MATCH = 0.5  # of the best keyword score
_FIELDS = tuple(field.name for field in fields(Record))
_values = attrgetter(*_FIELDS)

Eligible = dict[str, NDArray[np.bool_]]  # by kind


@dataclass(frozen=True)
class _Ranked:
    part: KindIndex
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
) -> list[Hit]:
    """Find the best k among the current records, or among those that `keep` accepts.

    A long query is ranked whole and by each of its ends, and a record takes its best score.
    """
    if retriever not in RETRIEVERS:
        raise InputError(f"There is no retriever {retriever!r}. Choose one of {', '.join(RETRIEVERS)}.")
    if retriever == "predictor" and checkpoint is None:
        raise CheckpointError("The predictor retriever needs a checkpoint. Give one, or choose raw, hybrid or full.")
    masks = {kind: _eligible(index.kinds[kind], keep) for kind in kinds}
    eligible = {kind: mask for kind, mask in masks.items() if mask.any()}
    if not eligible:
        return []
    rank = _by_cosine if retriever in ("raw", "predictor") else _by_ranker
    ranked = [each for part in query.parts for each in rank(index, part, checkpoint, retriever, eligible, k)]
    return _merge(ranked, k, min_score)


def floor(checkpoint: Checkpoint | None, retriever: str) -> float | None:
    """The calibrated `min_score`, where there is one."""
    return checkpoint.rankers[retriever].floor if checkpoint and retriever in checkpoint.rankers else None


def predicted(query: Query, checkpoint: Checkpoint | None) -> Array:
    """The prediction in the encoder's own space, for an index that knows nothing of whitening."""
    targets = [checkpoint.predictor(part.vector, part.earlier) if checkpoint else part.vector for part in query.parts]
    return unit(np.sum(targets, axis=0)) if query.ends else targets[0]


def _eligible(part: KindIndex, keep: Callable[[Record], bool] | None) -> NDArray[np.bool_]:
    return part["current"] if keep is None else np.fromiter(map(keep, part.records), np.bool_, len(part))


def _by_cosine(
    index: Index, query: Query, checkpoint: Checkpoint | None, retriever: str, eligible: Eligible, k: int
) -> list[_Ranked]:
    ranked = []
    for kind, allowed in eligible.items():
        part = index.kinds[kind]
        if checkpoint and retriever == "predictor":
            whitener = part.whitener(checkpoint.whitening)
            target = checkpoint.predictor(whitener.whiten(query.vector), whitener.whiten(query.earlier))
            raw, scores = part.by_record(whitener.cosines(part.vectors, query.vector, target[None]))
        else:
            raw = scores = (part.vectors @ query.vector)[part["start"]]
        rows = best(scores, allowed, k)
        signals = np.array([raw[rows], scores[rows]]).T
        ranked.append(_Ranked(part, rows, scores[rows], signals, {"raw": 0, retriever: 1}))
    return ranked


def _by_ranker(
    index: Index, query: Query, checkpoint: Checkpoint | None, retriever: str, eligible: Eligible, k: int
) -> list[_Ranked]:
    trained = checkpoint.predictor if checkpoint and retriever == "full" else None
    predictor = trained or Predictor.untrained(len(query.vector))
    ranker = (checkpoint and checkpoint.rankers.get(retriever)) or Ranker.built_in()
    whitening = checkpoint.whitening if checkpoint else Whitening()
    scans = [Scan(index, kind, query, predictor, whitening) for kind in eligible]
    lists = [shortlist(scan, eligible[scan.kind], max(k, SHORTLIST)) for scan in scans]
    scores = ranker.scores(query.vector, [each.signals for each in lists])
    if not query.encodable:
        scores = _matches_first(lists, scores)
    shown = {label: column for label, column in _COLUMNS.items() if trained or label != "predictor"}
    return [_Ranked(one.part, one.rows, score, one.signals, shown) for one, score in zip(lists, scores, strict=True)]


def _matches_first(lists: list[Shortlist], scores: list[NDArray[np.float64]]) -> list[NDArray[np.float64]]:
    """Lift good keyword matches above the rest, by BM25, for a query that the encoder cannot read."""
    top = max(each.max() for each in scores)
    lifted = []
    for each, own in zip(lists, scores, strict=True):
        match, relative = (each.signals[:, COLUMN[name]] for name in ("keywords", "keywords_relative"))
        lifted.append(np.where(relative >= _GOOD_MATCH, top + (1 - top) * match / (1 + match), own))
    return lifted


def _merge(ranked: list[_Ranked], k: int, min_score: float | None) -> list[Hit]:
    tops = [(each, place) for each in ranked for place in np.argsort(-each.scores, kind="stable")[:k].tolist()]
    tops.sort(key=lambda top: -top[0].scores[top[1]])
    by_record: dict[tuple[KindIndex, int], tuple[_Ranked, int]] = {}
    for each, place in tops:
        by_record.setdefault((each.part, each.rows.item(place)), (each, place))
    tops = list(by_record.values())[:k]
    return [_hit(each, place) for each, place in tops if min_score is None or each.scores[place] >= min_score]


def _hit(ranked: _Ranked, place: int) -> Hit:
    record, signals = ranked.part.records[ranked.rows[place]], ranked.signals[place].tolist()
    return Hit(
        **dict(zip(_FIELDS, _values(record), strict=True)),
        score=ranked.scores.item(place),
        signals={name: signals[column] for name, column in ranked.columns.items() if signals[column]},
    )
