"""Looking at a user's store without leaving a trace in its log: rankings, counts, and a map of the vectors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jepa_memory.encoders import Array
from jepa_memory.recall.browse import Filter
from jepa_memory.recall.search import rank, read_query, with_history
from jepa_memory.records import Hit, Record
from jepa_memory.retrieval import Query, predicted
from jepa_memory.store.digests import as_logged, query_digest
from jepa_memory.workspace.users import Users

MAPPED = 2000  # facts; a browser draws no more with ease
_NEAREST = 3

Point = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Preview:
    hits: dict[str, list[Hit]]  # by retriever
    corrections: dict[str, bool]  # what the user said of each id for this very query


@dataclass(frozen=True, kw_only=True)
class Usage:
    retrievals: int
    pairs: Counter[str]  # by origin
    labelled_queries: int  # those with a record that was needed
    promoted: bool  # whether a promoted checkpoint ranks for this user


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
    retrievers: Sequence[str] = ("full",),
    history: Sequence[str] = (),
) -> Preview:
    """What `search` returns. A page asks again at every click, which would crowd real retrievals out of the log."""
    query = Query.encode(users.encoder, read_query(text), now=users.now())
    with users.read_for(user, as_logged(query.text)) as reading:
        query = with_history(query, [*map(read_query, history)], reading.state, users.encoder)
        hits = {retriever: rank(reading, query, wanted, k, retriever, None) for retriever in retrievers}
        return Preview(hits=hits, corrections=reading.corrections)


def usage(users: Users, user: str) -> Usage:
    users.store.log.flush()
    with users.store.reading(user) as tables:
        pairs = tables.pairs()
        return Usage(
            retrievals=len(tables.retrievals()),
            pairs=Counter(pair.origin for pair in pairs),
            labelled_queries=len({query_digest(pair.query) for pair in pairs if pair.relevant}),
            promoted=users.checkpoints.follows and tables.active_checkpoint() is not None,
        )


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
