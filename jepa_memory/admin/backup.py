"""Backing up a store that may be in use, and copying it into another."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from jepa_memory.errors import InputError
from jepa_memory.store import Store, copying, is_address, open_store


@dataclass(frozen=True)
class Copied:
    target: str  # without a password
    users: int
    records: int


def copy_store(store: Store, location: str) -> Copied:
    with closing(open_store(location)) as target:
        return Copied(target.database.name, *copying.copy(store.database, target.database))


def backup_store(store: Store, file: str) -> Copied:
    """The file is a SQLite store, whatever the source is, and gets its name only once it is whole."""
    if is_address(file) or not file.strip():
        raise InputError("A backup is a file. Give its path, or use `jepa-memory copy` to fill a database.")
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (pathlib's raises for an unknown ~name)
    # SQLite would take another store's write-ahead log for the backup's own.
    for taken in (str(path), f"{path}-wal"):
        if os.path.lexists(taken):
            raise InputError(f"{taken} already exists. Choose another name, or delete it first.")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f"{path.name}.partial-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            copied = copy_store(store, str(draft))
            if Path(f"{draft}-wal").exists():  # closing failed to fold it into the file, and does not say so
                raise InputError(f"Cannot finish {path}. Check the disk and its free space, and try again.")
            draft.rename(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place, or free this one.") from error
    return Copied(str(path), copied.users, copied.records)
