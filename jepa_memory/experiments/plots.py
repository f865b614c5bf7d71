"""The plots of an evaluation."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jepa_memory.experiments.reports import Outcomes, labelled
from jepa_memory.files import write_atomically
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.index import best
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.retrieval.scan import Scan
from jepa_memory.training.corpus import Case
from jepa_memory.training.metrics import CUTOFFS, DEPTH, recall

COLOURS = {
    "raw": "#777777",
    "bm25": "#000000",
    "tokens": "#009e73",
    "whitening": "#56b4e9",
    "history": "#cc79a7",
    "predictor": "#0072b2",
    "hybrid": "#e69f00",
    "full": "#d55e00",
}
# Retrievers often tie, so each line must show through the ones that are drawn over it.
_LINES: dict[str, dict[str, Any]] = {
    "raw": {"linewidth": 5, "alpha": 0.5},
    "bm25": {"linewidth": 1},
    "tokens": {"linestyle": "--"},
    "whitening": {"linestyle": "--"},
    "history": {"linestyle": "-."},
    "predictor": {"linewidth": 4, "alpha": 0.7},
    "hybrid": {"linestyle": ":", "linewidth": 2.5},
}
_ARROWS = 80
_RIVALS = 256


def save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    write_atomically(path, picture.getvalue())


def recall_against_k(outcomes: Outcomes, title: str) -> Figure:
    figure = Figure((7.4, 4.2), layout="constrained")
    axes, depths = figure.subplots(), range(1, DEPTH + 1)
    for name, rows in labelled(outcomes).items():
        values = [fmean(recall(each.ranking, each.case.label.answers, k) for each in rows) for k in depths]
        axes.plot(depths, values, label=name, color=COLOURS[name], **_LINES.get(name, {}))
    axes.set(xscale="log", xlabel="k", ylabel="recall@k", ylim=(0, 1.02), title=title)
    axes.set_xticks(CUTOFFS, map(str, CUTOFFS))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def training_curves(runs: Sequence[Mapping[str, Any]]) -> Figure:
    """A line for each run's metrics, with a dot at the epoch that was kept."""
    figure = Figure((10, 3.2), layout="constrained")
    titles = {"loss": "training loss", "validation_ndcg": "validation nDCG", "effective_rank": "effective rank"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for run in runs:
            values = np.array([epoch[key] for epoch in run["curve"]], float)
            axes.plot(values, marker="o", markevery=[run["best_epoch"]])
        axes.set(xlabel="epoch (dot: kept)", title=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])  # from zero, so that only a real collapse looks like one
    return figure


def movement(checkpoint: Checkpoint, cases: Sequence[Case]) -> Figure:
    """An arrow from each query to its prediction. The queries are evenly spaced through the data, not chosen."""
    answerable = [case for case in cases if case.label.relevant]
    chosen = answerable[:: max(len(answerable) // _ARROWS, 1)][:_ARROWS]
    arrows = np.array([arrow for case in chosen if (arrow := _arrow(checkpoint, case)) is not None]).reshape(-1, 2, 2)
    figure = Figure((6.4, 6.4), layout="constrained")
    axes = figure.subplots()
    start, step = arrows[:, 0], arrows[:, 1] - arrows[:, 0]
    nearer = step[:, 0] >= step[:, 1]
    for rows, colour, label in [(nearer, "predictor", "its margin rises"), (~nearer, "full", "its margin falls")]:
        axes.scatter(start[rows, 0], start[rows, 1], s=12, color=COLOURS[colour], label=f"{label} ({rows.sum()})")
        for tail, head in arrows[rows]:
            axes.annotate("", head, tail, arrowprops={"arrowstyle": "->", "color": COLOURS[colour], "shrinkB": 0})
    limits = arrows.min(initial=0) - 0.03, arrows.max(initial=0.1) + 0.03
    axes.fill_between(limits, limits[0], limits, color="#eef4f8", zorder=0, label="its memory ranks first")
    axes.set(xlim=limits, ylim=limits, aspect="equal", title="From the query (dot) to the prediction (arrow)")
    axes.set(xlabel="score of the memory that is needed", ylabel="score of its best rival")
    axes.legend(loc="upper left", frameon=False)
    return figure


def _arrow(checkpoint: Checkpoint, case: Case) -> list[tuple[float, float]] | None:
    """For the query and then the prediction: the best score among the relevant memories, and among the rest."""
    needed, others = [], []
    accepted = case.label.accepted
    for kind in case.kinds:
        plain = Scan(case.index, kind, case.query, Predictor(), checkpoint.whitening)
        own = Scan(case.index, kind, case.query, checkpoint.predictor, checkpoint.whitening)
        relevant = np.array([record.id in accepted for record in own.part.records])
        rows = np.union1d(np.flatnonzero(relevant), best(own.rough, case.eligible(kind), _RIVALS))
        cosines = np.array([plain.dense[rows], own.match(rows).score]).T  # [C, 2]
        relevant = relevant[rows]
        needed += list(cosines[relevant])
        others += list(cosines[~relevant])
    return list(zip(np.max(needed, axis=0), np.max(others, axis=0), strict=True)) if needed and others else None
