"""From a command line, through Hydra, to a job. A mistake in it ends in one line."""

import os
import re
import sys
from contextlib import suppress
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException
from pydantic import ValidationError

from jepa_memory.errors import InputError, JepaMemoryError, first_line, first_problem
from jepa_memory.experiments.sweeps import FAILURE, typed_overrides
from jepa_memory.files import bundled, write_atomically
from jepa_memory.plugins import is_file
from jepa_memory.store import is_address
from jepa_memory.terminal import printable
from jepa_memory.text.secrets import mask

_PATHS = ("data.path", "data.distractors", "checkpoint", "baseline", "out", "report")
_OWN_DATA = "For your own pairs, write data=file data.path=FILE."
_ALL_SETTINGS = "`--cfg job` lists the settings."
_NOT_HYDRAS = re.compile(
    r"^--(?!cfg|config-|experimental|hydra|info|multirun|package|resolve|run|shell|version)(\w[\w.-]*)"
)


def launch(command: str) -> None:
    sweep = not {"-m", "--multirun"}.isdisjoint(sys.argv)
    if sweep and any(is_address(argument) and mask(argument) != argument for argument in sys.argv):
        sys.exit("Error: A sweep prints and saves its settings. Move the URL's password to PGPASSWORD or ~/.pgpass.")
    if keys := [key for argument in sys.argv[1:] for key in _NOT_HYDRAS.findall(argument)]:
        sys.exit(f"Error: There is no option --{keys[0]}. Settings are written KEY=VALUE. {_hint(keys[0], command)}")
    sys.argv[1:] = [_with_plain_path(argument, sweep) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises its errors, and does not print them
    configs = str(bundled("configs").absolute())
    try:
        hydra.main(configs, command, version_base="1.3")(_train if command == "train" else _evaluate)()
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(printable(f"Error: {_explained(error, command)}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _with_plain_path(argument: str, sweep: bool) -> str:
    """Quote a path, since Hydra refuses `pairs (1).csv`, `~/données.csv` and most URLs, and reads `2024_01` as int."""
    key, _, value = argument.partition("=")
    if key not in _PATHS:
        return argument
    with suppress(HydraException):
        parsed = OverridesParser.create().parse_override(argument)
        understood = sweep if parsed.is_sweep_override() else isinstance(parsed.value(), str | None)
        if understood and not value.startswith("~"):
            return argument
    return f"{key}={QuotedString(os.path.expanduser(value), Quote.single).with_quotes()}"  # noqa: PTH111 (keeps a URL)


def _explained(error: Exception, command: str) -> str:
    if isinstance(error, OverrideParseException):
        name, equals, _ = error.override.partition("=")
        if equals:
            return f"Cannot read the value of {name}. Quote it twice: \"{name}='VALUE'\"."
        return f"{name!r} is not a setting, which is written KEY=VALUE. {_OWN_DATA}"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = (error.missing_cfg_file or "").partition("/")
        if is_file(choice):
            return f"{group}= chooses a YAML file. For a Python file, write {group}.name={choice}."
        choices = f"There is no {error.missing_cfg_file}. Choose one of {', '.join(error.options)}."
        return f"{choices} {_OWN_DATA}" if group == "data" else choices
    if isinstance(error.__cause__, ConfigAttributeError | ConfigKeyError):
        key = str(error.__cause__.full_key)
        if key.startswith(("model.", "loss.")) and any(map(is_file, sys.argv)):
            return f"There is no setting {key} here. For one that your own file reads, write +{key}=VALUE."
        return f"There is no setting {key} here. {_hint(key, command)}"
    if str(error).startswith("Ambiguous value"):
        return "A setting has several values. Add -m to sweep over them, or quote it twice: \"KEY='A,B'\"."
    return f"{first_line(error)}. {_ALL_SETTINGS}"


def _hint(key: str, command: str) -> str:
    """What was probably meant by a key that the command does not take."""
    other = "evaluate" if command == "train" else "train"
    keys = _keys(command)
    if key not in keys and key in _keys(other):
        return f"It belongs to `jepa-memory {other}`."
    meant = [each for each in keys if key in (each, each.rpartition(".")[2])] or get_close_matches(key, keys, 1, 0.75)
    return f"Did you mean {'=VALUE or '.join(meant)}=VALUE? {_ALL_SETTINGS}" if meant else _ALL_SETTINGS


def _keys(command: str) -> list[str]:
    with hydra.initialize_config_dir(str(bundled("configs").absolute()), version_base="1.3"):
        config = cast(dict[str, Any], OmegaConf.to_container(hydra.compose(command)))
    groups = {name: each for name, each in config.items() if isinstance(each, dict)}
    return [*config, *(f"{name}.{key}" for name, group in groups.items() for key in group)]


def _train(config: DictConfig) -> None:
    if config.get("job") in ("replay", "results"):
        sys.exit(f"Error: experiment={config.job} trains no checkpoint. Run it with `jepa-memory evaluate`.")
    _run("reader_training" if config.get("job") == "reader" else "training", config)


def _evaluate(config: DictConfig) -> None:
    modules = {"replay": "replay", "results": "results", "reader": "reader_evaluation"}
    _run(modules.get(str(config.get("job")), "evaluation"), config)  # an experiment's config names its job


def _run(module: str, config: DictConfig) -> None:
    run = HydraConfig.get()
    job = import_module(f"jepa_memory.experiments.{module}")
    folder = Path(run.runtime.output_dir) if run.mode == RunMode.MULTIRUN else None
    given: dict[str, Any] = {"overrides": typed_overrides(run), "sweep": bool(folder)}
    if folder:
        given["out"] = folder
    try:
        job.run(_checked(job.Settings, config, given))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would complain too
        sys.exit(1)
    except JepaMemoryError as error:
        if not folder:
            sys.exit(printable(f"Error: {error}"))  # of an exception, Hydra would print the overrides, passwords too
        write_atomically(folder / FAILURE, str(error).encode())  # the other jobs go on, and the sweep reports this one


def _checked(settings: Any, config: DictConfig, given: dict[str, Any]) -> Any:
    try:
        return settings.model_validate(cast(dict[str, Any], OmegaConf.to_container(config, resolve=True)) | given)
    except (ValidationError, OmegaConfBaseException) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else first_line(error)
        raise InputError(f"Bad setting: {cause}. {_ALL_SETTINGS}") from error
