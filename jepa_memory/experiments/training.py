"""The train job."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, Literal

from jepa_memory.datasets.splits import presplit, split_users
from jepa_memory.errors import InputError
from jepa_memory.experiments.datasets import load_users
from jepa_memory.experiments.printing import progress, show_comparison, show_finished, show_notices
from jepa_memory.experiments.reports import build_report, cautions, compare
from jepa_memory.experiments.settings import Job
from jepa_memory.experiments.tracking import public_overrides, public_settings, tracked
from jepa_memory.plugins import is_file
from jepa_memory.retrieval import Checkpoint
from jepa_memory.terminal import counted, say
from jepa_memory.training.corpus import prepare
from jepa_memory.training.recipe import ModelSettings

_COLLAPSE = 0.5  # of the effective rank before training
_RANKER_SHAPE = re.compile(r"\W*ranker(=(?!none)|\.(hidden|members|without|lean)=)")


class Settings(Job):
    select: Literal["predictor", "hybrid", "full"]
    checkpoint: str | None


def _starting_from(job: Settings, start: Checkpoint) -> Settings:
    """Take the encoder, whitening and model from the checkpoint, except for the settings that were given."""
    if job.overridden("encoder"):
        start.require(job.encoder)
    fixed = [each for each in job.overridden("ranker") if _RANKER_SHAPE.match(each)]
    if start.rankers and fixed:
        raise InputError(f"{fixed[0]} cannot change the ranker of checkpoint=. Give one of the two.")
    model = start.config.get("model", job.model.model_dump())
    if is_file(model["name"]) and not is_file(job.model.name):  # a checkpoint never chooses code to run
        raise InputError(f"The checkpoint's model is a Python file. Add model.name={model['name']}.")
    if is_file(job.model.name):
        model = job.model.model_dump() | model | {"name": job.model.name}
    try:
        whitening = replace(start.whitening, **_given(job, "whitening", asdict(job.whitening)))
    except ValueError as error:
        raise InputError(f"With the checkpoint's other whitening settings, {error}. Give those too.") from error
    model = ModelSettings.model_validate(model | _given(job, "model", job.model.model_dump()))
    return job.model_copy(update={"encoder": start.encoder, "whitening": whitening, "model": model})


def _given(job: Settings, group: str, values: dict[str, Any]) -> dict[str, Any]:
    """The values of a group that were typed: all of them for `model=mlp`, and one for `model.dropout=0`."""
    keys = {each.partition("=")[0].lstrip("+") for each in job.overridden(group)}
    return {name: value for name, value in values.items() if keys & {group, f"{group}.{name}"}}


def run(job: Settings) -> None:
    start = Checkpoint.load(job.checkpoint) if job.checkpoint else None
    job = _starting_from(job, start) if start else job
    users = load_users(job.data)
    split = split_users(users)
    if presplit(users) and not split.train:
        raise InputError(f"{job.data.title} puts no query in its train split. Add some, or use `evaluate folds=5`.")
    # torch takes seconds to load, so bad data is refused first
    from jepa_memory.experiments.dry_run import check_custom_parts
    from jepa_memory.training.fit import Watcher, fit_with_target

    check_custom_parts(job, split.train)
    with tracked(job) as log, progress("Training", quiet=job.sweep) as report:
        watcher = Watcher(report, log)
        checkpoint = fit_with_target(split, job.load_encoder, job.encoder, job.recipe(), job.out, watcher, start)
        encoder = job.load_encoder(checkpoint.encoder)
        validation = build_report(compare(checkpoint, prepare(split.validation, encoder, among=split.train)))
        metrics = {**checkpoint.metrics, "validation": validation["retrievers"]}
        replace(checkpoint, config=public_settings(job), metrics=metrics).save(job.out)
        log({"validation": validation["retrievers"]})

    if job.sweep:
        show_finished(public_overrides(job), [*split.notices, *_warnings(job, checkpoint)])
        return
    first, kept = metrics["curve"][0], metrics["curve"][metrics["best_epoch"]]
    say(
        f"Trained on {counted(checkpoint.data['pairs'], 'pair')}; kept epoch {kept['epoch']} of "
        f"{len(metrics['curve']) - 1}. Effective rank {first['effective_rank']:.0f} → {kept['effective_rank']:.0f}."
    )
    if ranks := metrics.get("encoder_ranks"):
        say(f"The encoder learned too, and is saved with it. Its effective rank {ranks[0]:.0f} → {ranks[-1]:.0f}.")
    show_comparison("Validation", validation)
    show_notices([*split.notices, *cautions(validation), *_warnings(job, checkpoint)])
    data = [_as_typed(each) for each in public_overrides(job) if each.startswith(("data=", "data."))]
    say(f"\nSaved. Test it: jepa-memory evaluate {shlex.join([f'checkpoint={job.out}', *data])}")
    say(f"       Use it:  jepa-memory chat --checkpoint {shlex.quote(str(job.out))}")


def _as_typed(override: str) -> str:
    """Remove the quotes that a path was given on its way to Hydra."""
    return re.sub(r"='([^'\\]*)'$", r"=\1", override)


def _warnings(job: Settings, checkpoint: Checkpoint) -> Iterator[str]:
    curve, best = checkpoint.metrics["curve"], checkpoint.metrics["best_epoch"]
    if curve[best]["effective_rank"] < _COLLAPSE * curve[0]["effective_rank"]:
        yield "Warning: the predictions are collapsing onto a few directions. Raise loss.identity_pull."
    if best == 0 and len(curve) > 1:
        mixed = ", or mix in the bundled ones with data=mix data.weights.file=1" if job.data.name == "file" else ""
        state = "as it came" if job.checkpoint else "untrained"
        yield f"Warning: no epoch did better on validation, so the predictor is saved {state}. Add pairs{mixed}."
