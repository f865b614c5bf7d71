"""Where the package's own files are, and how files are read and written safely."""

import codecs
import io
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from platformdirs import user_cache_path

from jepa_memory.errors import InputError, first_line

_PACKAGE = Path(__file__).parent


def bundled(name: str) -> Path:
    """`configs`, `data` or `checkpoints`: inside an installed wheel, or at the top of a checkout."""
    inside = _PACKAGE / "bundled"
    return (inside if inside.is_dir() else _PACKAGE.parent) / name


def cache_folder() -> Path:
    return Path(os.environ.get("JEPA_MEMORY_CACHE") or user_cache_path("jepa-memory"))


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


@contextmanager
def open_text(path: Path | zipfile.Path) -> Iterator[io.TextIOWrapper]:
    """A text file as editors and spreadsheets save it: UTF-8, UTF-16 with its mark, or Windows-1252."""
    try:
        with path.open("rb") as raw:
            # Finding the encoding takes a reading of its own, which a pipe allows only from a copy.
            data: Any = raw if raw.seekable() else io.BytesIO(raw.read())
            marked = data.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            for encoding in ["utf-16"] if marked else ["utf-8-sig", "cp1252"]:
                if _decodes(data, encoding):
                    data.seek(0)
                    with io.TextIOWrapper(data, encoding) as file:
                        yield file
                    return
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or first_line(error)}. Check the path.") from error
    raise InputError(f"{path} is not a text file in a known encoding, or holds NUL characters. Save it as UTF-8.")


def _decodes(data: IO[bytes], encoding: str) -> bool:
    data.seek(0)
    try:
        return not any("\0" in text for text in codecs.iterdecode(iter(lambda: data.read(2**20), b""), encoding))
    except UnicodeError:
        return False


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Readers see the old file or the new one, whole, whenever the process stops."""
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
