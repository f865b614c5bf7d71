"""Backing up a store that may be in use, and copying it into another. Neither changes the source."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jepa_memory.errors import InputError
from jepa_memory.store import Database, Store, copying, is_address, open_store
from jepa_memory.store.draft import Draft

_DESCRIPTORS = Path("/proc/self/fd")


@dataclass(frozen=True)
class Copied:
    target: str  # without a password
    users: int
    records: int


def copy_store(store: Store, location: str) -> Copied:
    with closing(open_store(location)) as target:
        return Copied(target.database.name, *copying.copy(store.database, target.database))


def backup_store(source: Database, file: str) -> Copied:
    """Write a store of either kind to a new SQLite file, in the format that the source has."""
    if is_address(file) or not file.strip():
        raise InputError("A backup is a file. Give its path, or use `jepa-memory copy` to fill a database.")
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (pathlib's raises for an unknown ~name)
    # SQLite would take another store's write-ahead log for the backup's own.
    for taken in (str(path), f"{path}-wal"):
        if os.path.lexists(taken):
            raise InputError(f"{taken} already exists. Choose another name, or delete it first.")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(Draft(str(path), path.parent)) as draft:
            users, records = draft.fill(source)
            with _new_file(path) as descriptor:
                draft.move_into(descriptor)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place, or free this one.") from error
    return Copied(str(path), users, records)


@contextmanager
def _new_file(path: Path) -> Iterator[int]:
    """Yield the descriptor of a new file, which is named only afterwards where the system allows that.

    It never replaces a file.
    """
    descriptor = _nameless(path.parent)
    named = descriptor is None
    if descriptor is None:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    try:
        with os.fdopen(descriptor, "wb"):  # closes it
            yield descriptor
            if not named:
                _link(descriptor, path)
    except BaseException:
        if named:
            path.unlink()
        raise


def _nameless(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):  # not every file system has them
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def _link(descriptor: int, path: Path) -> None:
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.link(_DESCRIPTORS / str(descriptor), path.name, dst_dir_fd=folder)
        os.fsync(folder)
    finally:
        os.close(folder)
