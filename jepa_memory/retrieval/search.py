"""Search: the four retrievers."""

from collections.abc import Sequence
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
from jepa_memory.retrieval.predictor import Inputs, Untrained
from jepa_memory.retrieval.query import TURNS, Query
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.retrieval.scan import Scan
from jepa_memory.retrieval.shortlist import SHORTLIST, Shortlist, shortlist
from jepa_memory.retrieval.signals import COLUMN
from jepa_memory.retrieval.whitening import Whitening

RETRIEVERS = ("raw", "predictor", "hybrid", "full")

# The signals that a hit shows. A few go under a shorter label.
_SHOWN = ["raw", "refined", "predictor", "history", "keywords", "answers_match", "session_best", "speaker"]
_SHOWN += ["date_after", "centroid", "fact", "importance", "recency", "tokens"]
_LABELS = {"answers_match": "answers", "session_best": "session", "date_after": "date"}
_COLUMNS = {_LABELS.get(name, name): COLUMN[name] for name in _SHOWN}
_RERANKED = 256  # records whose tokens the predictor retriever compares
_GOOD_MATCH = 0.5  # of the best keyword score
_FIELDS = tuple(field.name for field in fields(Record))
_values = attrgetter(*_FIELDS)

Eligible = dict[str, NDArray[np.bool_]]  # by kind


@dataclass(frozen=True)
class _Ranked:
    """The scored candidates of one kind, for one part of a query."""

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
    masks: Eligible | None = None,
    min_score: float | None = None,
) -> list[Hit]:
    """Find the best k among the current records, or among those that `masks` has by kind.

    A long query is ranked whole and by each of its ends, and a record takes its best score.
    """
    if retriever not in RETRIEVERS:
        raise InputError(f"There is no retriever {retriever!r}. Choose one of {', '.join(RETRIEVERS)}.")
    if retriever == "predictor" and checkpoint is None:
        raise CheckpointError("The predictor retriever needs a checkpoint. Give one, or choose raw, hybrid or full.")
    masks = masks or {kind: index.kinds[kind]["current"] for kind in kinds}
    eligible = {kind: mask for kind, mask in masks.items() if mask.any()}
    if not eligible:
        return []
    ranked = []
    for part in query.parts:
        if retriever == "raw":
            ranked += _by_cosine(index, part, eligible, k)
        elif retriever == "predictor":
            assert checkpoint
            ranked += _by_prediction(index, part, checkpoint, eligible, k)
        else:
            ranked += _by_ranker(index, part, checkpoint, retriever, eligible, k)
    return _merge(ranked, k, min_score)


def floor(checkpoint: Checkpoint | None, retriever: str) -> float | None:
    """The calibrated `min_score`, where there is one."""
    return checkpoint.rankers[retriever].floor if checkpoint and retriever in checkpoint.rankers else None


def is_impersonal(query: Query, checkpoint: Checkpoint | None, retriever: str) -> bool:
    """Whether a request seems to need no memory. A ranking cannot say: some memory always comes first."""
    ranker = checkpoint and checkpoint.rankers.get(retriever)
    return bool(ranker and not query.ends and ranker.is_impersonal(query.vector))


def predicted(query: Query, checkpoint: Checkpoint | None) -> Array:
    """The predicted vector in the encoder's own space, for an index that knows nothing of whitening or tokens."""
    targets = [checkpoint.predictor(_unwhitened(part)).vector if checkpoint else part.vector for part in query.parts]
    return unit(np.sum(targets, axis=0)) if query.ends else targets[0]


def _unwhitened(query: Query) -> Inputs[Array]:
    earlier = np.pad(query.earlier, ((TURNS - len(query.earlier), 0), (0, 0)))
    tokens = unit(query.tokens.astype(np.float32))
    return Inputs(query.vector, earlier, tokens, np.ones(len(tokens), np.float32), np.zeros(2, np.float32))


def _by_cosine(index: Index, query: Query, eligible: Eligible, k: int) -> list[_Ranked]:
    ranked = []
    for kind, allowed in eligible.items():
        part = index.kinds[kind]
        scores = np.vecdot(part.vectors, query.vector)[part["start"]]
        rows = best(scores, allowed, k)
        ranked.append(_Ranked(part, rows, scores[rows], scores[rows, None], {"raw": 0}))
    return ranked


def _by_prediction(index: Index, query: Query, checkpoint: Checkpoint, eligible: Eligible, k: int) -> list[_Ranked]:
    ranked = []
    for kind, allowed in eligible.items():
        scan = Scan(index, kind, query, checkpoint.predictor, checkpoint.whitening)
        if scan.reranks:
            rows = best(scan.rough, allowed, max(k, _RERANKED))
            match = scan.match(rows)
            scores, signals = match.score, {"predictor": match.pooled, "tokens": match.tokens}
        else:
            rows = best(scan.dense, allowed, k)
            scores, signals = scan.dense[rows], {"predictor": scan.dense[rows]}
        (signals["raw"],) = scan.part.cosines(scan.whitener, query.vector, query.earlier[:0], rows)
        columns = {name: column for column, name in enumerate(signals)}
        ranked.append(_Ranked(scan.part, rows, scores, np.array(list(signals.values())).T, columns))
    return ranked


def _by_ranker(
    index: Index, query: Query, checkpoint: Checkpoint | None, retriever: str, eligible: Eligible, k: int
) -> list[_Ranked]:
    trained = checkpoint.predictor if checkpoint and retriever == "full" else None
    predictor = trained or Untrained()
    ranker = (checkpoint and checkpoint.rankers.get(retriever)) or Ranker.built_in()
    whitening = checkpoint.whitening if checkpoint else Whitening()
    first_kind = "message" if "message" in eligible else min(eligible)
    scan = Scan(index, first_kind, query, predictor, whitening)
    lists = [shortlist(scan.of(kind), allowed, max(k, SHORTLIST)) for kind, allowed in eligible.items()]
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
        match = each.signals[:, COLUMN["keywords"]]
        relative = each.signals[:, COLUMN["keywords_relative"]]
        lifted.append(np.where(relative >= _GOOD_MATCH, top + (1 - top) * match / (1 + match), own))
    return lifted


def _merge(ranked: list[_Ranked], k: int, min_score: float | None) -> list[Hit]:
    """Take the best k of all the lists. A record that is in several keeps its highest score."""
    tops = [(each, place) for each in ranked for place in np.argsort(-each.scores, kind="stable")[:k].tolist()]
    tops.sort(key=lambda top: -top[0].scores[top[1]])
    by_record: dict[tuple[KindIndex, int], tuple[_Ranked, int]] = {}
    for each, place in tops:
        by_record.setdefault((each.part, each.rows.item(place)), (each, place))
    tops = list(by_record.values())[:k]
    return [_hit(each, place) for each, place in tops if min_score is None or each.scores[place] >= min_score]


def _hit(ranked: _Ranked, place: int) -> Hit:
    record = ranked.part.records[ranked.rows[place]]
    signals = ranked.signals[place].tolist()
    return Hit(
        **dict(zip(_FIELDS, _values(record), strict=True)),
        score=ranked.scores.item(place),
        signals={name: signals[column] for name, column in ranked.columns.items() if signals[column]},
    )
