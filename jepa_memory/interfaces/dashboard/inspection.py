"""Looking at a user's store without leaving a trace in its log: rankings, counts, and a map of the vectors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jepa_memory.encoders import Array
from jepa_memory.interfaces.dashboard import reasons
from jepa_memory.learning.feedback import learned_from, verdicts
from jepa_memory.recall.browse import Filter
from jepa_memory.recall.search import rank, read_query, with_history
from jepa_memory.records import Hit, Kind, Record
from jepa_memory.retrieval import Query, floor, predicted
from jepa_memory.retrieval.explain import matched_words
from jepa_memory.store import EVERYONE, Pair
from jepa_memory.store.digests import as_logged, query_digest
from jepa_memory.workspace.users import Reading, Users

MAPPED = 2000  # facts; a browser draws no more with ease
_NEAREST = 3
RANKED = 100  # records that a search compares by meaning, and whose ranks Recall compares

Point = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Preview:
    hits: dict[str, list[Hit]]  # by retriever
    places: dict[str, int]  # by id: its rank under the first retriever, down to RANKED
    reasons: dict[str, dict[str, str]]  # by retriever and id
    thresholds: dict[str, float | None]  # by retriever: the score under which a prompt leaves a memory out
    matched: bool  # whether any hit is more than the nearest of unrelated memories
    corrections: dict[str, bool]  # what the user said of each id for this very query


@dataclass(frozen=True, kw_only=True)
class Usage:
    retrievals: int
    pairs: Counter[str]  # by origin


@dataclass(frozen=True, kw_only=True)
class Labels:
    """What there is to learn from."""

    queries: int  # those with a record that was needed
    unanswered: list[str]  # those with only thumbs down
    up: int
    down: int
    others: int  # pairs that are not the user's own word
    fingerprint: int  # changes with any pair


class Promotions(NamedTuple):
    """The ids of the latest promoted checkpoints."""

    own: str | None
    shared: str | None


@dataclass(frozen=True, kw_only=True)
class Marker:
    point: Point
    nearest: list[tuple[Record, float]]  # by cosine in every dimension, not on the map


@dataclass(frozen=True, kw_only=True)
class LatentMap:
    facts: list[tuple[Record, Point]]
    centroids: dict[str, Point]
    kept: float  # the share of the facts' variance that lies in the plane
    query: Marker | None
    prediction: Marker | None


def preview(
    users: Users,
    text: str,
    user: str,
    wanted: Filter,
    *,
    k: int,
    retrievers: Sequence[str],
    history: Sequence[str],
) -> Preview:
    """What `search` returns. A page asks again at every click, which would crowd real retrievals out of the log."""
    query = Query.encode(users.encoder, read_query(text), now=users.now())
    with users.read_for(user, as_logged(query.text)) as reading:
        query = with_history(query, [*map(read_query, history)], reading.state, users.encoder)
        hits = {retriever: rank(reading, query, wanted, k, retriever, None) for retriever in retrievers}
        full = hits.get("full") or rank(reading, query, wanted, k, "full", None)
        baseline = hits[retrievers[0]] + rank(reading, query, wanted, RANKED, retrievers[0], None)
        order = dict.fromkeys(hit.id for hit in baseline)
        threshold = floor(reading.checkpoint, "full")
        recalled = threshold is not None and any(hit.score >= threshold for hit in full)
        return Preview(
            hits=hits,
            places={id: place for place, id in enumerate(order, 1)},
            reasons={side: {hit.id: _why(users, reading, query, hit) for hit in each} for side, each in hits.items()},
            thresholds={retriever: floor(reading.checkpoint, retriever) for retriever in retrievers},
            matched=recalled or any(reasons.matches(hit) or "feedback" in hit.signals for hit in full),
            corrections=reading.corrections,
        )


def _why(users: Users, reading: Reading, query: Query, hit: Hit) -> str:
    matched = []
    if reading.checkpoint and "predictor" in hit.signals:
        matched = matched_words(reading.state.index, query, reading.checkpoint, users.encoder, hit)
    return reasons.why(hit, query.text, matched)


def nearest(users: Users, text: str, user: str, wanted: Filter) -> list[Hit]:
    """Rank for browsing, where a thumb down must hide nothing."""
    query = Query.encode(users.encoder, read_query(text), now=users.now())
    with users.read_for(user, "") as reading:
        return rank(replace(reading, corrections={}), query, wanted, RANKED, "full", None)


def counts(users: Users, user: str) -> dict[Kind, int]:
    """The number of current records of each kind."""
    kinds: tuple[Kind, ...] = ("fact", "message", "summary")
    with users.read(user) as state:
        folded = state.folded()
        return {
            kind: sum(record.until is None and record.id not in folded for record in state.index.records(kind))
            for kind in kinds
        }


def usage(users: Users, user: str) -> Usage:
    users.store.log.flush()
    with users.store.reading(user) as tables:
        asked = {(entry.query, entry.at) for entry in tables.retrievals()}  # a prompt can take two entries
        return Usage(retrievals=len(asked), pairs=Counter(pair.origin for pair in tables.pairs()))


def labels(users: Users, user: str | None) -> Labels:
    """Count the pairs that `learn` would read for this user, or with None for everyone."""
    by_query: dict[tuple[str, str], list[Pair]] = {}
    for name in learned_from(users.store, user):
        with users.store.reading(name) as tables:
            for pair in tables.pairs():
                by_query.setdefault((name, query_digest(pair.query)), []).append(pair)
    pairs = [pair for group in by_query.values() for pair in group]
    thumbs = Counter(pair.relevant for pair in pairs if pair.origin == "feedback")
    refused = [group for group in by_query.values() if not any(pair.relevant for pair in verdicts(group).values())]
    return Labels(
        queries=len(by_query) - len(refused),
        unanswered=[group[-1].query for group in refused if any(pair.origin == "feedback" for pair in group)],
        up=thumbs[True],
        down=thumbs[False],
        others=len(pairs) - thumbs.total(),
        fingerprint=hash(tuple(pairs)),
    )


def promotions(users: Users, user: str | None) -> Promotions:
    with users.store.reading(EVERYONE) as tables:
        shared = tables.active_checkpoint()
    with users.store.reading(user or EVERYONE) as tables:
        active = tables.active_checkpoint()
    return Promotions(own=None if active == shared else active, shared=shared)


def latent_map(users: Users, user: str, text: str = "") -> LatentMap | None:
    """The latest current facts on their two principal axes. None with fewer than the three that span a plane."""
    query = Query.encode(users.encoder, read_query(text)) if text.strip() else None
    with users.read_for(user, "") as reading:
        index, facts = reading.state.index, list(reading.state.facts())[-MAPPED:]
        if len(facts) < 3:
            return None
        vectors = np.stack([index.vector(fact.id) for fact in facts])  # [N, D]
        centre = vectors.mean(axis=0)
        _, spreads, axes = np.linalg.svd(vectors - centre, full_matrices=False)

        def place(vector: Array) -> Point:
            x, y = axes[:2] @ (vector - centre)
            return float(x), float(y)

        def mark(vector: Array) -> Marker:
            return Marker(point=place(vector), nearest=index.nearest(vector, "fact", _NEAREST))

        return LatentMap(
            facts=list(zip(facts, map(place, vectors), strict=True)),
            centroids={
                name: place(vectors[[fact.category == name for fact in facts]].mean(axis=0))
                for name in sorted({fact.category for fact in facts if fact.category})
            },
            kept=float((spreads[:2] ** 2).sum() / max((spreads**2).sum(), 1e-12)),
            query=mark(query.vector) if query else None,
            prediction=mark(predicted(query, reading.checkpoint)) if query and reading.checkpoint else None,
        )
