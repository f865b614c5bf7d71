"""The Hydra entry points. A job's module is imported only when it runs, so that `--help` needs no torch."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from jepa_memory.errors import InputError, JepaMemoryError, first_line, first_problem
from jepa_memory.experiments.sweeps import FAILURE
from jepa_memory.files import bundled, write_atomically

_CONFIGS = str(bundled("configs").absolute())
_EVALUATIONS = {"retrieval": "evaluation", "replay": "replay", "results": "results"}


@hydra.main(version_base="1.3", config_path=_CONFIGS, config_name="train")
def train(config: DictConfig) -> None:
    _run("training", config)


@hydra.main(version_base="1.3", config_path=_CONFIGS, config_name="evaluate")
def evaluate(config: DictConfig) -> None:
    if config.job not in _EVALUATIONS:
        sys.exit(f"Error: There is no job {config.job!r}. Choose one of {', '.join(_EVALUATIONS)}.")
    _run(_EVALUATIONS[config.job], config)


def _run(module: str, config: DictConfig) -> None:
    run = HydraConfig.get()
    folder = Path(run.runtime.output_dir) if run.mode == RunMode.MULTIRUN else None
    try:
        job = import_module(f"jepa_memory.experiments.{module}")
        try:
            values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
            values |= {"overrides": list(run.overrides.task), "sweep": folder is not None}
            settings = job.Settings.model_validate(values | ({"out": folder} if folder else {}))
        except (ValidationError, OmegaConfBaseException) as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else first_line(error)
            raise InputError(f"Bad setting: {cause}. `--help` lists the settings.") from error
        job.run(settings)
    except JepaMemoryError as error:
        if not (folder and module == "training"):
            sys.exit(f"Error: {error}")
        write_atomically(folder / FAILURE, str(error).encode())  # the other jobs go on, and the table reports this one
    except KeyboardInterrupt:
        sys.exit(130)
