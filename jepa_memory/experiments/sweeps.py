"""Ends a sweep with one table, ranked on validation."""

import json
import sys
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

FAILURE = "error.txt"


class RankedTable(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        from jepa_memory.experiments.terminal import show_table
        from jepa_memory.terminal import say

        folder = Path(config.hydra.sweep.dir)
        groups: dict[str, list[tuple[Path, dict[str, Any]]]] = {}
        fixed = set(config.hydra.overrides.task)  # a swept override stands there as a list, so it matches no job's
        for path in _written(folder, "checkpoint.json"):
            described = json.loads(path.read_bytes())
            varied = [each for each in described["config"]["overrides"] if each not in fixed]
            label = " ".join(each for each in varied if not each.startswith("seed="))
            groups.setdefault(label or "as given", []).append((path.parent, described["metrics"]["validation"]))

        def scores(label: str, retriever: str) -> list[float]:
            return [validation[retriever]["ndcg@10"] for _, validation in groups[label]]

        if ranked := sorted(groups, key=lambda label: -fmean(scores(label, config.select))):
            shown = ["raw", "whitening", "predictor", "hybrid", "full"]
            rows = [[label, len(groups[label]), *(_spread(scores(label, name)) for name in shown)] for label in ranked]
            show_table(f"Validation nDCG@10 (± across seeds), ranked by {config.select}", ["", "runs", *shown], rows)
            best, _ = max(groups[ranked[0]], key=lambda run: run[1][config.select]["ndcg@10"])
            say(f"\nBest: checkpoint={best}")
        if failures := _written(folder, FAILURE):
            sys.exit("\n".join(f"Error in job {path.parent.name}: {path.read_text()}" for path in failures))


def _written(folder: Path, name: str) -> list[Path]:
    """This sweep's files, not those of an earlier one in the same folder."""
    started = (folder / "multirun.yaml").stat().st_mtime
    return sorted(path for path in folder.glob(f"*/{name}") if path.stat().st_mtime >= started)


def _spread(values: list[float]) -> str:
    return f"{fmean(values):.3f}" + (f"±{stdev(values):.3f}" if len(set(values)) > 1 else "")
