"""The train job."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from jepa_memory.datasets.splits import split_users
from jepa_memory.experiments.datasets import load_users
from jepa_memory.experiments.printing import progress, show_comparison, show_notices
from jepa_memory.experiments.reports import build_report, cautions, compare
from jepa_memory.experiments.settings import Job
from jepa_memory.experiments.tracking import public_overrides, public_settings, tracked
from jepa_memory.retrieval import Checkpoint
from jepa_memory.terminal import counted, say
from jepa_memory.training.corpus import prepare

_COLLAPSE = 0.5  # of the effective rank before training


class Settings(Job):
    select: Literal["predictor", "hybrid", "full"]


def run(job: Settings) -> None:
    split, encoder = split_users(load_users(job.data)), job.load_encoder()
    from jepa_memory.training.fit import fit  # torch takes seconds to load, so bad data is refused first

    with tracked(job) as log, progress("Training", quiet=job.sweep) as report:
        checkpoint = fit(split, encoder, job.recipe(), report)
        validation = build_report(compare(checkpoint, prepare(split.validation, encoder, among=split.train)))
        metrics = {**checkpoint.metrics, "validation": validation["retrievers"]}
        replace(checkpoint, config=public_settings(job), metrics=metrics).save(job.out)
        for epoch in metrics["curve"]:
            log(epoch)
        log({"validation": validation["retrievers"]})

    if job.sweep:
        say(" ".join(["Finished", *public_overrides(job)]))
        show_notices([*split.notices, *_warnings(job, checkpoint)])
        return
    first, kept = metrics["curve"][0], metrics["curve"][metrics["best_epoch"]]
    say(
        f"Trained on {counted(checkpoint.data['pairs'], 'pair')}; kept epoch {kept['epoch']} of "
        f"{len(metrics['curve']) - 1}. Effective rank {first['effective_rank']:.0f} → {kept['effective_rank']:.0f}."
    )
    show_comparison("Validation", validation)
    show_notices([*split.notices, *cautions(validation), *_warnings(job, checkpoint)])
    data = [_as_typed(each) for each in public_overrides(job) if each.startswith(("data=", "data."))]
    say(f"\nSaved. Test it: jepa-memory evaluate {shlex.join([f'checkpoint={job.out}', *data])}")
    say(f"       Use it:  jepa-memory chat --checkpoint {shlex.quote(str(job.out))}")


def _as_typed(override: str) -> str:
    """Without the quotes that a path was given on its way to Hydra."""
    return re.sub(r"='([^'\\]*)'$", r"=\1", override)


def _warnings(job: Settings, checkpoint: Checkpoint) -> Iterator[str]:
    curve, best = checkpoint.metrics["curve"], checkpoint.metrics["best_epoch"]
    if curve[best]["effective_rank"] < _COLLAPSE * curve[0]["effective_rank"]:
        yield "Warning: the predictions are collapsing onto a few directions. Raise loss.identity_pull."
    if best == 0 and len(curve) > 1:
        mixed = ", or mix in the bundled ones with data=mix data.weights.file=1" if job.data.name == "file" else ""
        yield f"Warning: no epoch did better on validation, so the predictor is saved untrained. Add pairs{mixed}."
