"""What the ranker knows about each shortlisted memory. Every signal is one that a live query has."""

import math
import re
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.records import faded
from jepa_memory.retrieval.bm25 import Matches, terms
from jepa_memory.retrieval.index import Index, best
from jepa_memory.retrieval.kind_index import STYLE, KindIndex, style
from jepa_memory.retrieval.predictor import Predictor, decayed_mean
from jepa_memory.retrieval.query import Query
from jepa_memory.retrieval.whitening import Whitening
from jepa_memory.text.dates import periods

Rows = NDArray[np.intp]
Signals = dict[str, Any]  # a name to a [C] array, or to one number that holds for every candidate

SHORTLIST = 128
GROUPS = {
    "dense": ("raw", "refined", "history", "predictor", "predictor_z", "predictor_gap", "distinct"),
    "keywords": ("keywords", "keywords_relative", "coverage", "history_keywords"),
    "neighbours": (
        *(f"{of}_{place}" for of in ("dense", "keywords") for place in ("before2", "before", "after", "after2")),
        *("window_coverage", "answers", "answers_match", "opens"),
        *("session_best", "session_mean", "session_keywords", "session_coverage"),
    ),
    "speaker": ("speaker", "other_speaker", "assistant"),
    "dates": ("date", "date_after", "date_before"),
    "style": (*STYLE, "when_told"),
    "centroid": ("centroid",),
    "facts": ("fact", "states_fact", "shelf_has_facts"),
    "situation": ("store_size", "is_message", "has_history", "asks_when", "query_length", "query_self", "query_other"),
    "priors": ("importance", "recency"),  # last: the ranker takes these two as they are, never against a memory
}
NAMES = tuple(name for names in GROUPS.values() for name in names)
_COLUMN = {name: column for column, name in enumerate(NAMES)}
_ROUGH = {"speaker": 1, "date_after": 3, "fact": 2}  # what else helps a memory onto the shortlist
_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|week))\b|いつ", re.IGNORECASE)


@dataclass(frozen=True)
class Shortlist:
    shelf: KindIndex
    rows: Rows  # [C]
    signals: Array  # [C, len(NAMES)]


def shortlist(
    index: Index,
    kind: str,
    query: Query,
    predictor: Predictor,
    whitening: Whitening,
    eligible: NDArray[np.bool_],
    size: int = SHORTLIST,
) -> Shortlist:
    """A few cheap signals over the whole shelf choose the candidates; the rest are worked out for those alone."""
    shelf = index.kinds[kind]
    space = shelf.space(whitening)
    vector, earlier = space.refine(query.vector), space.refine(query.earlier)
    target = shelf.by_record(space.scan(shelf.vectors, predictor(vector, earlier)))
    z = target - target.sum() / len(target)
    z /= math.sqrt((z * z).sum() / len(z)) + 0.02

    # A name says whose turn is wanted. As a keyword it would find the other side's "Hi, Ana".
    words = list(dict.fromkeys(terms(query.text)))
    named = {code: name for code, name in enumerate(shelf.names) if not name.isdisjoint(words)}
    matches = shelf.keywords.match([word for word in words if not any(word in name for name in named.values())])
    keywords = matches.scores / max(matches.scores.max(), 0.1)
    whole: Signals = {**_speakers(shelf, list(named)), **_dates(shelf, query)}
    if kind == "message" and len(index.links):
        whole |= _facts(index, query, predictor, whitening)

    own = z + 2 * keywords
    rough = sum((weight * whole[name] for name, weight in _ROUGH.items() if name in whole), own)
    if kind == "message":
        padded = np.zeros(len(own) + 1, np.float32)
        np.maximum(own, 0, out=padded[:-1])
        rough += 0.5 * padded[shelf["previous"]] + 0.25 * padded[shelf["next"]]
    if not query.encodable:  # z is then mostly noise, and must not crowd a match out
        rough = rough + 100 * keywords
    rows = best(rough, eligible, size)

    whole |= {"predictor": target, "predictor_z": z, "keywords": matches.scores, "keywords_relative": keywords}
    if query.history:
        whole["history_keywords"] = shelf.keywords.match(list(dict.fromkeys(terms(" ".join(query.history))))).scores
    signals = {name: values[rows] if isinstance(values, np.ndarray) else values for name, values in whole.items()}
    probes = np.array([vector, decayed_mean(earlier)] if query.history else [vector])
    signals |= zip(("raw", "refined", "history"), shelf.cosines(space, query.vector, probes, rows), strict=False)
    signals |= _situation(shelf, kind, query)
    signals["predictor_gap"] = signals["predictor"] - target.max()
    signals["coverage"] = np.bincount(matches.rows, matches.weights[matches.terms], len(shelf))[rows]
    signals["centroid"] = centroids(shelf, z)[shelf["category"][rows]]
    signals |= _priors(shelf, kind, query, rows)
    if kind == "message":
        signals |= _neighbours(shelf, rows, z, keywords, matches) | _sessions(shelf, rows, z, keywords, matches)
        # These tell news from small talk. Every fact is news, and there they would only learn a writer's habits.
        signals |= zip(STYLE, shelf.styles[rows].T, strict=True)
        signals["distinct"] = space.lengths(shelf.vectors)[shelf["start"][rows]]
        signals["when_told"] = signals["asks_when"] * signals["tells_time"]

    table = np.zeros((len(NAMES), len(rows)), np.float32)
    for name, values in signals.items():
        table[_COLUMN[name]] = values
    return Shortlist(shelf, rows, table.T)


def centroids(shelf: KindIndex, scores: Array) -> NDArray[np.floating]:
    """Each category's score: the product with its centroid is the mean of the products with its members."""
    means = np.bincount(shelf["category"], scores) / shelf.totals.category_sizes
    means[0] = 0
    return means


def _speakers(shelf: KindIndex, named: list[int]) -> Signals:
    signals: Signals = {"assistant": shelf["assistant"]}
    if named:
        is_named = np.zeros(len(shelf.speakers), np.float32)
        is_named[named] = 1 / len(named)
        signals["speaker"] = is_named[shelf["speaker"]]
        signals["other_speaker"] = signals["speaker"] == 0
    return signals


def _dates(shelf: KindIndex, query: Query) -> Signals:
    if not (last := shelf.totals.last_day):
        return {}
    year = date.fromordinal(last).year
    if not (found := periods(query.text, query.now, range(max(year - 4, 1), year + 1))):
        return {}
    days, row = shelf.totals.days
    first, final = np.array(found).T[:, :, None]  # [P, 1]
    sharpness = 1 / (1 + np.log1p((final - first) / 30))  # a year says less than a day
    late, early = np.maximum(days - final, 0), np.maximum(first - days, 0)
    by_day = {
        "date": (late == 0) & (early == 0),
        "date_after": np.exp(-late / 7) * (early == 0),  # people tell of things in the days that follow
        "date_before": np.exp(-early / 7) * (late == 0),
    }
    return {name: (values * sharpness).max(axis=0).astype(np.float32)[row] for name, values in by_day.items()}


def _facts(index: Index, query: Query, predictor: Predictor, whitening: Whitening) -> Signals:
    """A fact is a second key to the message that stated it."""
    shelf = index.kinds["fact"]
    space = shelf.space(whitening)
    target = predictor(space.refine(query.vector), space.refine(query.earlier))
    scores = shelf.by_record(space.scan(shelf.vectors, target))
    facts, messages = index.links.T
    keyed, stated = np.zeros((2, len(index.kinds["message"])), np.float32)
    np.maximum.at(keyed, messages, scores[facts])
    stated[messages] = 1
    return {"fact": keyed, "states_fact": stated, "shelf_has_facts": 1.0}


def _situation(shelf: KindIndex, kind: str, query: Query) -> Signals:
    """The same for every candidate: these tell the ranker which of the other signals to trust."""
    length, _, about_self, about_other, *_ = style(query.text)
    return {
        "store_size": math.log(min(max(len(shelf), 8), 256)),
        "is_message": float(kind == "message"),
        "has_history": float(bool(query.history)),
        "asks_when": float(bool(_WHEN.search(query.text))),
        "query_length": length,
        "query_self": about_self,
        "query_other": about_other,
    }


def _priors(shelf: KindIndex, kind: str, query: Query, rows: Rows) -> Signals:
    days = shelf["day"][rows]
    signals: Signals = {"recency": np.expm1((days - shelf.totals.last_day) / 90) * (days > 0)}
    if kind == "fact":
        records = [shelf.records[row] for row in rows.tolist()]
        signals["importance"] = np.array([faded(r, query.now) if query.now else r.importance for r in records]) - 0.5
    return signals


def _neighbours(shelf: KindIndex, rows: Rows, z: Array, keywords: Array, matches: Matches) -> Signals:
    before, after = shelf["previous"][rows], shelf["next"][rows]
    before2 = np.where(before < 0, -1, shelf["previous"][before])
    around = np.array([before2, before, after, np.where(after < 0, -1, shelf["next"][after])])
    there = around >= 0
    signals = dict(zip(GROUPS["neighbours"], [*(z[around] * there), *(keywords[around] * there)], strict=False))
    holds = np.zeros((len(matches.weights), len(shelf) + 1), np.bool_)  # the last column stands for "no neighbour"
    holds[matches.terms, matches.rows] = True
    window = holds.take(np.array([rows, before, before2, after]), axis=1).any(axis=1)
    signals["window_coverage"] = matches.weights @ window
    signals["answers"] = shelf.styles[before, STYLE.index("asks")] * there[1]
    signals["answers_match"] = signals["answers"] * np.maximum(z[before] + keywords[before], 0)
    signals["opens"] = (shelf["session"][rows] > 0) / (1 + shelf["turn"][rows] / 2)
    return signals


def _sessions(shelf: KindIndex, rows: Rows, z: Array, keywords: Array, matches: Matches) -> Signals:
    session, sizes = shelf["session"], shelf.totals.session_sizes
    matched = session[matches.rows]
    top, top_keywords = np.zeros((2, len(sizes)), np.float32)
    np.maximum.at(top, session, z)
    np.maximum.at(top_keywords, matched, keywords[matches.rows])
    holds = np.zeros((len(sizes), len(matches.weights)), np.bool_)
    holds[matched, matches.terms] = True
    own = session[rows]
    signals = {
        "session_best": top[own],
        "session_mean": np.bincount(session, z)[own] / sizes[own],
        "session_keywords": top_keywords[own],
        "session_coverage": holds[own] @ matches.weights,
    }
    return dict(zip(signals, np.array(list(signals.values())) * (own > 0), strict=True))
