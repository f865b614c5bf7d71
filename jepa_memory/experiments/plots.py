"""The plots of an evaluation."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA

from jepa_memory.experiments.reports import Outcomes, labelled
from jepa_memory.experiments.terminal import printable
from jepa_memory.files import write_atomically
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.corpus import Case
from jepa_memory.training.metrics import CUTOFFS, DEPTH, recall

COLOURS = {
    "raw": "#777777",
    "whitening": "#56b4e9",
    "history": "#cc79a7",
    "predictor": "#0072b2",
    "hybrid": "#e69f00",
    "full": "#d55e00",
}
_ARROWS = 6


def save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a label in a script that the font lacks
        figure.savefig(picture, format="png", dpi=120)
    write_atomically(path, picture.getvalue())


def recall_against_k(outcomes: Outcomes, title: str) -> Figure:
    figure = Figure((6.4, 4.2), layout="constrained")
    axes, depths = figure.subplots(), range(1, DEPTH + 1)
    for name, rows in labelled(outcomes).items():
        values = [fmean(recall(each.ranking, each.case.label.relevant, k) for each in rows) for k in depths]
        axes.plot(depths, values, label=name, color=COLOURS[name])
    axes.set(xscale="log", xlabel="k", ylabel="recall@k", ylim=(0, 1.02), title=title)
    axes.set_xticks(CUTOFFS, map(str, CUTOFFS))
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right", frameon=False)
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
    axes.set_ylim(bottom=0)
    return figure


def movement(checkpoint: Checkpoint, cases: Sequence[Case]) -> Figure:
    """Evenly spaced queries, not chosen ones, each in the plane through its query, prediction and memory."""
    figure = Figure((10, 6.4), layout="constrained")
    needy = [case for case in cases if case.label.relevant]
    chosen = needy[:: max(len(needy) // _ARROWS, 1)][:_ARROWS]
    for position, case in enumerate(chosen, 1):
        memory = case.index.get(case.label.relevant[0])
        if memory is None:
            continue
        shelf = case.index.shelves[memory.kind]
        space = shelf.space(checkpoint.whitening)
        query, target = space.refine(case.query.vector), space.refine(case.index.vector(memory.id))
        predicted = checkpoint.predictor(query, space.refine(case.query.earlier))
        with np.errstate(invalid="ignore"):
            plane = PCA(2).fit(np.stack([query, predicted, target]))
        start, end, goal = plane.transform(np.stack([query, predicted, target]))
        axes = figure.add_subplot(2, 3, position)
        axes.scatter(
            *plane.transform(space.refine(shelf.vectors[:1000])).T, s=8, color="#cccccc", label="other memories"
        )
        axes.scatter(*goal, s=160, marker="*", color=COLOURS["full"], label="the memory needed")
        axes.scatter(*start, color=COLOURS["raw"], label="query")
        axes.scatter(*end, color=COLOURS["predictor"], label="prediction")
        axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": COLOURS["predictor"]})
        title = f"{printable(case.label.text, 48)}\n★ {printable(memory.text, 46)}"
        axes.set_title(title, fontsize=8, loc="left", parse_math=False)
        axes.set(xticks=[], yticks=[], xlabel=f"cosine to ★: {query @ target:.2f} → {predicted @ target:.2f}")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure
