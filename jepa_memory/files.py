"""Where the package's own files are, and how files are read and written safely."""

import io
import math
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from jepa_memory.errors import InputError, first_line

_PACKAGE = Path(__file__).parent
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]


def bundled(name: str) -> Path:
    """Finds `configs`, `data` or `checkpoints`: inside an installed wheel, or at the top of a checkout."""
    inside = _PACKAGE / "bundled"
    return (inside if inside.is_dir() else _PACKAGE.parent) / name


def cache_folder() -> Path:
    return Path(os.environ.get("JEPA_MEMORY_CACHE") or user_cache_path("jepa-memory"))


def open_table(path: Path | zipfile.Path) -> io.TextIOWrapper:
    """Opens a table as editors and spreadsheets save it: UTF-8, UTF-16 with its mark, or Windows-1252."""
    from charset_normalizer import from_bytes

    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or first_line(error)}. Check the path.") from error
    # The library's scores misjudge short files ("café" as Urdu, "£5" in UTF-8 as Windows-1252), so our order decides.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file in a known encoding, or holds NUL characters. Save it as UTF-8.")
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig" if match.encoding == "utf_8" else match.encoding)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Opens a draft that replaces the file when it is complete, so that readers never see a part."""
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch(mode)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place, or free this one.") from error
