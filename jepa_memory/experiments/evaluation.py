"""The evaluate job: every retriever on held-out users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.splits import by_source, split_users, testable
from jepa_memory.errors import InputError
from jepa_memory.experiments import plots
from jepa_memory.experiments.datasets import held_out, load_users
from jepa_memory.experiments.printing import (
    progress,
    show_comparison,
    show_details,
    show_differences,
    show_finished,
    show_notices,
)
from jepa_memory.experiments.reports import build_report, cautions, compare, differences, write_json, write_trec
from jepa_memory.experiments.settings import Job
from jepa_memory.experiments.tracking import Log, public_overrides, tracked
from jepa_memory.retrieval import Checkpoint
from jepa_memory.terminal import say
from jepa_memory.training.corpus import Case, prepare, with_fact_keys
from jepa_memory.training.metrics import Outcome

_FOR_FOLDS = ("model", "loss", "trainer", "ranker", "target", "whitening", "seed", "seeds")
_UNTRAINED = "Warning: in one fold or more no epoch did better on validation, so its predictor is untrained. Add pairs."


class Settings(Job):
    job: Literal["evaluation", "replay", "results"] = "evaluation"  # an experiment chooses it
    checkpoint: str
    baseline: str | None
    folds: Annotated[int, Field(ge=2)] | None
    seeds: PositiveInt
    fact_keys: bool
    report: Path | None

    @property
    def report_path(self) -> Path:
        return self.report or self.out / "report.json"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sweep and self.report:
            raise ValueError("a sweep's jobs would overwrite one report=. Leave it out: each writes its own in out")
        if self.report and self.report.is_dir():
            raise ValueError(f"report={self.report} is a folder. Name a file, or give the folder as out=")
        if self.baseline and self.folds:
            raise ValueError("baseline= compares two saved checkpoints, so it cannot go with folds=")
        return self


@dataclass(frozen=True)
class Trial:
    """A checkpoint, and users to test it on."""

    checkpoint: Checkpoint
    users: list[User]
    notices: list[str]


def trials(job: Settings, users: Sequence[User], log: Log = lambda values: None) -> Iterator[Trial]:
    """The loaded checkpoint, or with `folds` one trained for each fold and seed."""
    if job.folds is None:
        checkpoint = Checkpoint.load(job.checkpoint)
        if job.overridden("encoder"):
            checkpoint.require(job.encoder)
        others = [Checkpoint.load(job.baseline)] if job.baseline else []
        chosen, notices = held_out(users, job.data.evaluated, checkpoint, *others)
        if unused := job.overridden(*_FOR_FOLDS):
            notices.append(f"Warning: {' '.join(unused)} had no effect, as nothing is trained without folds=.")
        yield Trial(checkpoint, chosen, notices)
        return
    if job.checkpoint != "default":
        raise InputError("folds= trains a checkpoint for each fold, so it cannot use checkpoint=. Give one of the two.")
    groups = by_source(list(filter(testable, users))).values()
    if few := [len(group) for group in groups if 1 < len(group) < job.folds]:
        raise InputError(f"{few[0]} users cannot fill {job.folds} folds. Use folds={few[0]}.")
    # torch takes seconds to load, and only folds need it
    from jepa_memory.experiments.dry_run import check_custom_parts
    from jepa_memory.training.fit import Watcher, fit_with_target

    check_custom_parts(job, users)
    for seed in range(job.seed, job.seed + job.seeds):
        for fold in range(job.folds):
            split = split_users(users, fold, job.folds)
            recipe = job.recipe().model_copy(update={"seed": seed})
            with progress(f"Fold {fold + 1} of {job.folds}, seed {seed}", quiet=job.sweep) as report:
                watcher = Watcher(report, log)
                checkpoint = fit_with_target(split, job.load_encoder, job.encoder, recipe, job.out, watcher)
            untrained = checkpoint.metrics["best_epoch"] == 0 and len(checkpoint.metrics["curve"]) > 1
            yield Trial(checkpoint, split.test, split.notices + ([_UNTRAINED] if untrained else []))


def cases_of(job: Settings, trial: Trial, users: Sequence[User]) -> list[Case]:
    encoder = job.load_encoder(trial.checkpoint.encoder)
    cases = prepare(trial.users, encoder, among=users)
    if job.fact_keys:
        return [case for case in cases if case.kinds != ("message",)] + with_fact_keys(cases, encoder)
    return cases


def run(job: Settings) -> None:
    users = load_users(job.data)
    outcomes: dict[str, list[Outcome]] = {}
    done = []
    has_history = any(query.history for user in users for query in user.queries)
    with tracked(job) as log:
        for trial in trials(job, users, log):
            with progress("Searching", quiet=job.sweep):
                cases = cases_of(job, trial, users)
                for name, rows in compare(trial.checkpoint, cases, history=has_history).items():
                    outcomes.setdefault(name, []).extend(rows)
            done.append((trial, cases))
        report = build_report(outcomes)
        if job.baseline:
            other = replace(trial, checkpoint=Checkpoint.load(job.baseline))
            base = compare(other.checkpoint, cases_of(job, other, users), history=has_history)
            report["comparison"] = {"baseline": job.baseline, "retrievers": differences(outcomes, base)}
        notices = [
            *dict.fromkeys(notice for trial, _ in done for notice in trial.notices),
            *cautions(report, folds=bool(job.folds)),
        ]
        report |= {"overrides": public_overrides(job), "notices": notices}
        log({"test": report["retrievers"]})

    folds = f", {job.folds} folds" if job.folds else ""
    if job.sweep:
        show_finished(report["overrides"], notices)
    else:
        show_comparison(job.data.title + folds, report)
        show_details(report)
        show_differences(job.checkpoint, report)
        show_notices(notices)
    write_json(report, job.report_path)
    write_trec(outcomes, job.out / "trec")
    plots.save(plots.recall_against_k(outcomes, f"data={job.data.name}{folds}"), job.out / "recall.png")
    trial, cases = done[0]
    plots.save(plots.movement(trial.checkpoint, cases), job.out / "movement.png")
    if curves := [trial.checkpoint.metrics for trial, _ in done if "curve" in trial.checkpoint.metrics]:
        plots.save(plots.training_curves(curves), job.out / "training.png")
    if not job.sweep:
        say(f"\nReport: {job.report_path}\nPlots and TREC files: {job.out}")
