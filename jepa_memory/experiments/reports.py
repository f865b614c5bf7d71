"""From outcomes to the JSON report and TREC files."""

import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from jepa_memory.files import write_atomically
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.corpus import Case
from jepa_memory.training.metrics import CUTOFFS, FEW_USERS, Outcome, interval, recall, reciprocal_rank, run, systems

Outcomes = Mapping[str, Sequence[Outcome]]  # by retriever; the same cases in the same order

_BASES = {"predictor": ("tokens", "whitening", "history"), "full": ("hybrid",)}
_PAIRED = ("recall@3", "recall@10", "mrr", "ndcg@10")
_SMALL_POOL = 64  # under this, recall@10 is mostly chance, and recall@3 leads the report
_MOVERS = 10
_FEW_QUERIES = 30


def compare(checkpoint: Checkpoint, cases: Sequence[Case], *, history: bool = False) -> dict[str, list[Outcome]]:
    """Run every system on the cases. `history` is left out where it would repeat `whitening`, unless asked for."""
    has_history = history or any(case.query.history for case in cases)
    return {
        name: run(system, cases) for name, system in systems(checkpoint).items() if has_history or name != "history"
    }


def gain(outcomes: Sequence[Outcome], base: Sequence[Outcome], metric: str) -> dict[str, float]:
    differences = [a.metrics[metric] - b.metrics[metric] for a, b in zip(outcomes, base, strict=True)]
    return with_interval(differences, [_user(each) for each in outcomes], [id(each.case.label) for each in outcomes])


def differences(outcomes: Outcomes, base: Outcomes) -> dict[str, Any]:
    """By retriever and metric: one checkpoint's gain over another's, on the same queries."""
    ours, theirs = labelled(outcomes), labelled(base)
    return {name: {metric: gain(rows, theirs[name], metric) for metric in _PAIRED} for name, rows in ours.items()}


def with_interval(
    differences: Sequence[float], users: Sequence[Hashable], queries: Sequence[Hashable]
) -> dict[str, float]:
    """The mean, with a 95% interval that resamples users, or queries where the users are few."""
    low, high = interval(differences, users if len(set(users)) >= FEW_USERS else queries)
    return {"mean": fmean(differences), "low": low, "high": high}


def labelled(outcomes: Outcomes) -> Outcomes:
    return {name: [each for each in rows if each.case.label.answers] for name, rows in outcomes.items()}


def build_report(everything: Outcomes) -> dict[str, Any]:
    outcomes = labelled(everything)
    first = outcomes["raw"]
    sizes = [sum(len(each.case.index.kinds[kind]) for kind in each.case.kinds) for each in first]
    headline = "recall@3" if fmean(sizes) < _SMALL_POOL else "recall@10"
    gains = {
        name: {
            base: {metric: gain(rows, outcomes[base], metric) for metric in _PAIRED}
            for base in ("raw", *_BASES.get(name, ()))
            if base in outcomes
        }
        for name, rows in outcomes.items()
        if name != "raw"
    }
    return {
        **_means(outcomes),
        "users": len({_user(each) for each in first}),
        "headline": headline,
        "pool": {"size": fmean(sizes), "chance": {f"recall@{k}": fmean(min(k / n, 1) for n in sizes) for k in CUTOFFS}},
        "gains": gains,
        "categories": _grouped(outcomes, lambda case: case.label.category),
        "datasets": _grouped(outcomes, lambda case: case.user.source),
        "floor": _floor(everything["full"]),
        **_movers(first, outcomes["predictor"]),
    }


def cautions(report: Mapping[str, Any], *, folds: bool = False) -> list[str]:
    """Why a report's figures may say less than they seem to."""
    found = []
    if report["pool"]["chance"][report["headline"]] > 0.9:
        found.append("Each user has so few memories that any order finds them. Add some with data.distractors=FILE.")
    if report["queries"] < _FEW_QUERIES:
        remedy = "Add some." if folds else "`evaluate folds=5` tests every query."
        found.append(f"Figures from under {_FEW_QUERIES} queries are rough. {remedy}")
    elif report["users"] < FEW_USERS:
        found.append(f"With under {FEW_USERS} users the intervals resample queries, and hold for these users only.")
    return found


def _user(outcome: Outcome) -> tuple[str, str]:
    return outcome.case.user.source, outcome.case.user.name


def _means(outcomes: Outcomes) -> dict[str, Any]:
    means = {
        name: {metric: fmean(each.metrics[metric] for each in rows) for metric in rows[0].metrics}
        for name, rows in outcomes.items()
    }
    return {"retrievers": means, "queries": len({id(each.case.label) for each in outcomes["raw"]})}


def _grouped(outcomes: Outcomes, key: Callable[[Case], str | None]) -> dict[str, Any]:
    groups = sorted({group for each in outcomes["raw"] if (group := key(each.case))})
    return {
        group: _means({name: [each for each in rows if key(each.case) == group] for name, rows in outcomes.items()})
        for group in groups
    }


def _floor(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """Measure the relevance threshold: how often it silences queries that need nothing, and the recall it costs."""
    if all(each.above_floor == each.ranking for each in outcomes):
        return None
    idle = [each for each in outcomes if not each.case.label.answers]
    needy = [each for each in outcomes if each.case.label.answers]
    return {
        "queries": len({id(each.case.label) for each in idle}),
        "silent": fmean(not each.above_floor for each in idle) if idle else None,
        "cost": fmean(e.metrics["recall@10"] - recall(e.above_floor, e.case.label.answers, 10) for e in needy),
    }


def _movers(raw: Sequence[Outcome], predictor: Sequence[Outcome]) -> dict[str, Any]:
    """List the queries whose reciprocal rank the predictor raises most, and lowers most."""
    moves = {}
    for before, after in zip(raw, predictor, strict=True):
        case = before.case
        old = reciprocal_rank(before.ranking, case.label.answers)
        new = reciprocal_rank(after.ranking, after.case.label.answers)
        better = after if new > old else before
        found = next((each for each in better.ranking if each in case.label.answers), None)
        memory = case.index.get(found) if found else None
        if memory and new != old:
            entry = {"user": case.user.name, "query": case.label.text, "memory": memory.document}
            ranks = {"raw": round(1 / old) if old else None, "predictor": round(1 / new) if new else None}
            moves[case.label.text, memory.document] = (new - old, entry | ranks)
    ordered = sorted(moves.values(), key=lambda move: move[0])
    return {
        "gained": [entry for change, entry in ordered[::-1][:_MOVERS] if change > 0],
        "lost": [entry for change, entry in ordered[:_MOVERS] if change < 0],
    }


def write_json(report: Mapping[str, Any], path: Path) -> None:
    write_atomically(path, json.dumps(report, indent=1).encode() + b"\n")


def write_trec(outcomes: Outcomes, folder: Path) -> None:
    """Write the qrels, and a run for each retriever. Scores follow the ranks, so no tool breaks a tie its own way."""
    outcomes = labelled(outcomes)
    labels = [each.case.label for each in outcomes["raw"]]
    queries = [_trec_id(label.id) for label in labels if label.id]
    if len(set(queries)) < len(labels):  # the data has no ids, or several seeds repeat them
        queries = [f"q{n}" for n in range(len(labels))]
    qrels = [
        f"{query} 0 {_trec_id(id)} {grade}\n"
        for query, label in zip(queries, labels, strict=True)
        for id, grade in label.answers.items()
    ]
    write_atomically(folder / "qrels.txt", "".join(qrels).encode())
    for name, rows in outcomes.items():
        lines = [
            f"{query} Q0 {_trec_id(id)} {rank} {len(each.ranking) - rank + 1} {name}\n"
            for query, each in zip(queries, rows, strict=True)
            for rank, id in enumerate(each.ranking, 1)
        ]
        write_atomically(folder / f"{name}.run", "".join(lines).encode())


def _trec_id(id: str) -> str:
    """Escape only whitespace, which would break the format, so that a run fits the data's own qrels."""
    return re.sub(r"\s", lambda space: quote(space[0]), id)
