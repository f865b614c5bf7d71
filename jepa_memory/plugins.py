"""A researcher's own model, loss or data set: one Python file, named in a setting."""

import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from jepa_memory.errors import InputError, JepaMemoryError, first_line

T = TypeVar("T")


def is_file(name: str) -> bool:
    return name.endswith(".py")


def choose(name: str, built_in: Mapping[str, T], attribute: str) -> T:
    """A built-in part by its name, or what a Python file defines as `attribute`."""
    if name in built_in:
        return built_in[name]
    if not is_file(name):
        raise InputError(f"There is no {name!r}. Choose from {', '.join(built_in)}, or give the path of a Python file.")
    part: T = defined_in(name, attribute)
    return part


def defined_in(name: str, attribute: str) -> Any:
    """What a Python file defines as `attribute`."""
    if not _path(name).is_file():
        raise InputError(f"There is no {name!r}. Check the path.")
    with located(name):
        module = _run(_path(name))
    if not hasattr(module, attribute):
        raise InputError(f"{name} defines no `{attribute}`. Give that name to what it should use.")
    return getattr(module, attribute)


@contextmanager
def located(name: str, remedy: str = "Correct that file.") -> Iterator[None]:
    """Report a failure of a file's code in one line, with the last of its lines that ran."""
    try:
        yield
    except JepaMemoryError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(_path(name))]
        where = f"{name}, line {lines[-1]}" if lines else name
        raise InputError(f"{where}: {type(error).__name__}: {first_line(error)}. {remedy}") from error


def _path(name: str) -> Path:
    return Path(name).expanduser().resolve()


@cache
def _run(path: Path) -> ModuleType:
    sys.path.append(str(path.parent))  # like a script, it may import the files beside it
    spec = spec_from_file_location(f"jepa_memory_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
