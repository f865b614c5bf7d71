"""The signals of pooled vectors, keywords, neighbouring turns, speakers, dates and style."""

import math
import re
from datetime import date

import numpy as np

from jepa_memory.records import faded
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.retrieval.kind_index import STYLE, style
from jepa_memory.retrieval.predictor import decayed_mean
from jepa_memory.retrieval.scan import Rows, Scan
from jepa_memory.retrieval.signals import Signals, group
from jepa_memory.text.dates import query_days

_PLACES = ("before2", "before", "after", "after2")
_AROUND = tuple(f"{score}_{place}" for score in ("dense", "keywords") for place in _PLACES)
_SESSION = ("session_best", "session_mean", "session_keywords", "session_coverage")
_QUERY_STYLE = {"query_length": "length", "query_self": "about_self", "query_other": "about_other"}
_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|week))\b|いつ", re.IGNORECASE)


@group("dense", "raw", "refined", "history", "predictor", "predictor_z", "predictor_gap", "distinct")
def _dense(scan: Scan, rows: Rows) -> Signals:
    part, dense = scan.part, scan.dense[rows]
    vector, earlier = scan.inputs.vector, scan.inputs.earlier
    probes = np.array([vector, decayed_mean(earlier)] if scan.query.history else [vector])
    cosines = part.cosines(scan.whitener, scan.query.vector, probes, rows)
    signals: Signals = dict(zip(("raw", "refined", "history"), cosines, strict=False))
    if scan.kind == "message":
        signals["distinct"] = scan.whitener.lengths(part.vectors)[part["start"][rows]]
    return signals | {"predictor": dense, "predictor_z": scan.z[rows], "predictor_gap": dense - scan.dense.max()}


@group("keywords", "keywords", "keywords_relative", "coverage", "history_keywords")
def _keywords(scan: Scan, rows: Rows) -> Signals:
    matches = scan.matches
    signals: Signals = {"keywords": matches.scores[rows], "keywords_relative": scan.keywords[rows]}
    signals["coverage"] = np.bincount(matches.rows, matches.weights[matches.terms], len(scan.part))[rows]
    if scan.query.history:
        words = list(dict.fromkeys(terms(" ".join(scan.query.history))))
        signals["history_keywords"] = scan.part.keywords.match(words).scores[rows]
    return signals


@group("neighbours", *_AROUND, "window_coverage", "answers", "answers_match", "opens", *_SESSION)
def _neighbours(scan: Scan, rows: Rows) -> Signals:
    if scan.kind != "message":
        return {}
    part, z, keywords, matches = scan.part, scan.z, scan.keywords, scan.matches
    before, after = part["previous"][rows], part["next"][rows]
    before2 = np.where(before < 0, -1, part["previous"][before])
    after2 = np.where(after < 0, -1, part["next"][after])
    around = np.array([before2, before, after, after2])  # [4, C], as in _PLACES
    exists = around >= 0
    signals = dict(zip(_AROUND, [*(z[around] * exists), *(keywords[around] * exists)], strict=True))
    has_term = np.zeros((len(matches.weights), len(part) + 1), np.bool_)  # the last column stands for "no neighbour"
    has_term[matches.terms, matches.rows] = True
    window = has_term.take(np.array([rows, before, before2, after]), axis=1).any(axis=1)  # [T, C]
    signals["window_coverage"] = matches.weights @ window
    signals["answers"] = part.styles[before, STYLE.index("asks")] * (before >= 0)
    signals["answers_match"] = signals["answers"] * np.maximum(z[before] + keywords[before], 0)
    signals["opens"] = (part["session"][rows] > 0) / (1 + part["turn"][rows] / 2)
    return signals | _sessions(scan, rows)


def _sessions(scan: Scan, rows: Rows) -> Signals:
    """Score each candidate's session as a whole."""
    session, sizes, matches = scan.part["session"], scan.part.totals.session_sizes, scan.matches
    of_match, of_candidate = session[matches.rows], session[rows]
    top, top_keywords = np.zeros((2, len(sizes)), np.float32)
    np.maximum.at(top, session, scan.z)
    np.maximum.at(top_keywords, of_match, scan.keywords[matches.rows])
    has_term = np.zeros((len(sizes), len(matches.weights)), np.bool_)
    has_term[of_match, matches.terms] = True
    mean = np.bincount(session, scan.z)[of_candidate] / sizes[of_candidate]
    coverage = has_term[of_candidate] @ matches.weights
    values = np.array([top[of_candidate], mean, top_keywords[of_candidate], coverage])
    return dict(zip(_SESSION, values * (of_candidate > 0), strict=True))


@group("speaker", "speaker", "other_speaker", "assistant")
def _speaker(scan: Scan, rows: Rows | slice) -> Signals:
    signals = {"assistant": scan.part["assistant"][rows]}
    if scan.named:
        is_named = np.zeros(len(scan.part.speakers), np.float32)
        is_named[list(scan.named)] = 1 / len(scan.named)
        signals["speaker"] = is_named[scan.part["speaker"][rows]]
        signals["other_speaker"] = signals["speaker"] == 0
    return signals


@group("dates", "date", "date_after", "date_before")
def _dates(scan: Scan, rows: Rows | slice) -> Signals:
    query, totals = scan.query, scan.part.totals
    if not totals.last_day:
        return {}
    year = date.fromordinal(totals.last_day).year
    found = query_days(query.text, query.now, range(max(year - 4, 1), year + 1))
    if not found:
        return {}
    days, row = totals.days
    first, final = np.array(found).T[:, :, None]  # [P, 1]
    sharpness = 1 / (1 + np.log1p((final - first) / 30))  # a year says less than a day
    late, early = np.maximum(days - final, 0), np.maximum(first - days, 0)
    by_day = {
        "date": (late == 0) & (early == 0),
        "date_after": np.exp(-late / 7) * (early == 0),  # people tell of things in the days that follow
        "date_before": np.exp(-early / 7) * (late == 0),
    }
    return {name: (values * sharpness).max(axis=0).astype(np.float32)[row[rows]] for name, values in by_day.items()}


@group("style", *STYLE, "when_told")
def _style(scan: Scan, rows: Rows) -> Signals:
    """Style features of messages, which tell news from small talk. On facts they would only learn a writer's habits."""
    if scan.kind != "message":
        return {}
    signals = dict(zip(STYLE, scan.part.styles[rows].T, strict=True))
    return signals | {"when_told": signals["tells_time"] if _WHEN.search(scan.query.text) else 0}


@group("centroid", "centroid")
def _centroid(scan: Scan, rows: Rows) -> Signals:
    return {"centroid": scan.part.by_category(scan.z)[scan.part["category"][rows]]}


@group("facts", "fact", "states_fact", "shelf_has_facts")
def _facts(scan: Scan, rows: Rows | slice) -> Signals:
    """Score each message by the facts that it stated."""
    if scan.kind != "message" or not len(scan.index.links):
        return {}
    scores = scan.of("fact").dense
    fact_rows, message_rows = scan.index.links.T
    best_fact, states_fact = np.zeros((2, len(scan.part)), np.float32)
    np.maximum.at(best_fact, message_rows, scores[fact_rows])
    states_fact[message_rows] = 1
    return {"fact": best_fact[rows], "states_fact": states_fact[rows], "shelf_has_facts": 1.0}


@group("situation", "store_size", "is_message", "has_history", "asks_when", *_QUERY_STYLE)
def _situation(scan: Scan, rows: Rows) -> Signals:
    """Describe the query and the store, which tells the ranker which of the other signals to trust."""
    features = dict(zip(STYLE, style(scan.query.text), strict=True))
    return {name: features[feature] for name, feature in _QUERY_STYLE.items()} | {
        "store_size": math.log(min(max(len(scan.part), 8), 256)),
        "is_message": float(scan.kind == "message"),
        "has_history": float(bool(scan.query.history)),
        "asks_when": float(bool(_WHEN.search(scan.query.text))),
    }


@group("priors", "importance", "recency")
def _priors(scan: Scan, rows: Rows) -> Signals:
    days, now = scan.part["day"][rows], scan.query.now
    signals = {"recency": np.expm1((days - scan.part.totals.last_day) / 90) * (days > 0)}
    if scan.kind == "fact":
        facts = [scan.part.records[row] for row in rows.tolist()]
        signals["importance"] = np.array([faded(fact, now) if now else fact.importance for fact in facts]) - 0.5
    return signals
