"""A researcher's own model, loss or data set: one Python file, named in a setting."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from jepa_memory.errors import InputError

T = TypeVar("T")


def is_file(name: str) -> bool:
    return name.endswith(".py")


def choose(name: str, built_in: Mapping[str, T], attribute: str) -> T:
    """A built-in part by its name, or what a Python file defines as `attribute`."""
    if name in built_in:
        return built_in[name]
    path = Path(name).expanduser()
    if not (is_file(name) and path.is_file()):
        raise InputError(f"There is no {name!r}. Choose from {', '.join(built_in)}, or give the path of a Python file.")
    part: T | None = getattr(_run(path.resolve()), attribute, None)
    if part is None:
        raise InputError(f"{name} defines no `{attribute}`. Give that name to what it should use.")
    return part


@cache
def _run(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"jepa_memory_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
