"""Where the package's own files are, and how files are read and written safely."""

import codecs
import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path

from jepa_memory.errors import InputError

_PACKAGE = Path(__file__).parent


def bundled(name: str) -> Path:
    """`configs`, `data` or `checkpoints`: inside an installed wheel, or at the top of a checkout."""
    inside = _PACKAGE / "bundled"
    return (inside if inside.is_dir() else _PACKAGE.parent) / name


def cache_folder() -> Path:
    return Path(os.environ.get("JEPA_MEMORY_CACHE") or user_cache_path("jepa-memory"))


def read_text(path: Path) -> str:
    """A text file as editors and spreadsheets save it: UTF-8, UTF-16 with its mark, or Windows-1252."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if marked else ["utf-8-sig", "cp1252"]:
        try:
            if "\0" not in (text := data.decode(encoding)):
                return text
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path} is not a text file in a known encoding. Save it as UTF-8.")


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, whole, whenever the process stops."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place, or free this one.") from error
