"""One wandb run for each job, when asked for."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jepa_memory.errors import InputError, first_line
from jepa_memory.experiments.settings import Job
from jepa_memory.store import is_address

Log = Callable[[Mapping[str, Any]], None]


def public_settings(job: Job) -> dict[str, Any]:
    """The settings without paths and database URLs, which can hold a password, so that they can be logged."""
    values = job.model_dump(mode="json", exclude={"out": True, "sweep": True, "data": {"path", "distractors"}})
    return values | {"overrides": public_overrides(job)}


def public_overrides(job: Job) -> list[str]:
    return [each for each in job.overrides if not (is_address(each) or each.startswith(("out=", "report=", "hydra")))]


@contextmanager
def tracked(job: Job) -> Iterator[Log]:
    if job.logger.name == "none":
        yield lambda values: None
        return
    import wandb

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    config = public_settings(job)
    # wandb would otherwise record the command line, and with it a database URL.
    private = wandb.Settings(x_disable_meta=True, x_disable_machine_info=True, disable_git=True, console="off")
    try:
        run = wandb.init(
            project=job.logger.project,
            mode=job.logger.mode,
            name=" ".join(each for each in config["overrides"] if not each.startswith("logger")) or None,
            config=config,
            settings=private,
            reinit="finish_previous",
        )
    except wandb.errors.Error as error:
        raise InputError(
            f"wandb failed ({first_line(error)}). Run `wandb login`, or add logger.mode=offline."
        ) from error
    with run:
        yield run.log
