"""Ends a sweep with one table. Training is ranked on validation; test figures are only listed."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, cast

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from jepa_memory.experiments.printing import show_table
from jepa_memory.terminal import printable, say

FAILURE = "error.txt"
_SHOWN = ("raw", "tokens", "whitening", "predictor", "hybrid", "full")
_SAME_QUERIES = "To compare checkpoints on the same ones, use baseline= or data.split=test."


@dataclass(frozen=True)
class _Run:
    folder: Path
    overrides: list[str]
    retrievers: dict[str, dict[str, float]]
    queries: int | None = None  # that it was tested on


class SweepTable(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        fixed = set(typed_overrides(config.hydra))  # a swept one stands there as a list, so it matches no job's
        if trained := _by_label([_trained(path) for path in _written(folder, "checkpoint.json")], fixed):
            ranked = sorted(trained.items(), key=lambda group: -fmean(_scores(group[1], config.select)))
            _show(f"Validation nDCG@10, ranked by {config.select}", dict(ranked))
            best = max(ranked[0][1], key=lambda run: _scores([run], config.select))
            say(f"\nBest: checkpoint={best.folder}")
        tested = [] if "job" in config else [_tested(path) for path in _written(folder, "report.json")]
        if tested:
            _show("Test nDCG@10", _by_label(tested, fixed))
            if len({run.queries for run in tested}) > 1:
                counts = ", ".join(f"job {run.folder.name} on {run.queries}" for run in tested)
                say(f"\nWarning: the jobs were tested on different queries ({counts}). {_SAME_QUERIES}")
            say(f"\nEach job's report and plots: {folder}")
        if failures := _written(folder, FAILURE):
            lines = [f"Error in job {path.parent.name}: {path.read_text('utf-8')}" for path in failures]
            sys.exit(printable("\n".join(lines)))


def typed_overrides(hydra: Any) -> list[str]:
    """The overrides as they were typed. Reading the list itself would resolve a `${...}` in them."""
    return cast(list[str], OmegaConf.to_container(hydra.overrides.task))


def _written(folder: Path, name: str) -> list[Path]:
    """This sweep's files in the order of its jobs, and not those of an earlier one in the same folder."""
    started = (folder / "multirun.yaml").stat().st_mtime
    paths = [path for path in folder.glob(f"*/{name}") if path.stat().st_mtime >= started]
    return sorted(paths, key=lambda path: (len(path.parent.name), path.parent.name))


def _trained(path: Path) -> _Run:
    checkpoint = json.loads(path.read_bytes())
    return _Run(path.parent, checkpoint["config"]["overrides"], checkpoint["metrics"]["validation"])


def _tested(path: Path) -> _Run:
    report = json.loads(path.read_bytes())
    return _Run(path.parent, report["overrides"], report["retrievers"], report["queries"])


def _by_label(runs: list[_Run], fixed: set[str]) -> dict[str, list[_Run]]:
    """Group runs by the overrides that vary, so that those that differ only in their seed share a row."""
    groups: dict[str, list[_Run]] = {}
    for run in runs:
        varied = [each for each in run.overrides if each not in fixed and not each.startswith("seed=")]
        groups.setdefault(" ".join(varied) or "as given", []).append(run)
    return groups


def _scores(runs: list[_Run], retriever: str) -> list[float]:
    return [run.retrievers[retriever]["ndcg@10"] for run in runs]


def _show(title: str, groups: dict[str, list[_Run]]) -> None:
    rows = [
        [label, " ".join(run.folder.name for run in runs), *(_spread(_scores(runs, name)) for name in _SHOWN)]
        for label, runs in groups.items()
    ]
    seeds = any(len(runs) > 1 for runs in groups.values())
    show_table(title + (" (mean ± deviation over seeds)" if seeds else ""), ["", "jobs", *_SHOWN], rows)


def _spread(values: list[float]) -> str:
    return f"{fmean(values):.3f}" + (f"±{stdev(values):.3f}" if len(set(values)) > 1 else "")
