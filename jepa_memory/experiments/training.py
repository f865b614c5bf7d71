"""The train job."""

import shlex
from dataclasses import replace
from typing import Literal

from jepa_memory.errors import InputError
from jepa_memory.experiments.datasets import load_users
from jepa_memory.experiments.reports import build_report, compare
from jepa_memory.experiments.settings import Job
from jepa_memory.experiments.terminal import progress, show_comparison
from jepa_memory.experiments.tracking import public_settings, tracked
from jepa_memory.store import is_address
from jepa_memory.terminal import say
from jepa_memory.training.corpus import prepare
from jepa_memory.training.data.splits import split_users
from jepa_memory.training.fit import fit

_COLLAPSE = 0.5  # of the effective rank before training


class Settings(Job):
    select: Literal["predictor", "hybrid", "full"]


def run(job: Settings) -> None:
    if job.out.is_file():
        raise InputError(f"{job.out} is a file, and a checkpoint is a folder. Choose another out=.")
    split, encoder = split_users(load_users(job.data)), job.load_encoder()
    for notice in split.notices:
        say(notice)
    with tracked(job) as log, progress("Training", quiet=job.sweep) as report:
        checkpoint = fit(split, encoder, job.recipe(), report)
        validation = build_report(compare(checkpoint, prepare(split.validation, encoder, among=split.train)))
        metrics = {**checkpoint.metrics, "validation": validation["retrievers"]}
        replace(checkpoint, config=public_settings(job), metrics=metrics).save(job.out)
        for epoch in metrics["curve"]:
            log(epoch)
        log({"validation": validation["retrievers"]})

    first, kept = metrics["curve"][0], metrics["curve"][metrics["best_epoch"]]
    if kept["effective_rank"] < _COLLAPSE * first["effective_rank"]:
        say("Warning: the predictions are collapsing onto a few directions. Raise loss.identity_pull.")
    if job.sweep:
        say(f"Finished {' '.join(public_settings(job)['overrides'])}")
        return
    say(
        f"Trained on {checkpoint.data['pairs']} pairs; kept epoch {kept['epoch']} of {len(metrics['curve']) - 1}. "
        f"Effective rank {first['effective_rank']:.0f} → {kept['effective_rank']:.0f}."
    )
    show_comparison("Validation", validation)
    data = [each for each in job.overrides if each.startswith("data") and not is_address(each)]
    say(f"\nSaved. Test it with: jepa-memory evaluate {shlex.join([f'checkpoint={job.out}', *data])}")
