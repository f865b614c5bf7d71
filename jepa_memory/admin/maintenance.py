"""Work on a whole store that may be in use: backing it up, copying it, and moving it to another encoder."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from jepa_memory.encoders import Encoder
from jepa_memory.errors import InputError
from jepa_memory.retrieval import embed
from jepa_memory.store import Store, copying, is_address, open_store
from jepa_memory.store.reindex import Move, call_off


@dataclass(frozen=True)
class Copied:
    target: str  # without a password
    users: int
    records: int


@dataclass(frozen=True)
class Reindexed:
    records: int  # embedded by this run
    checkpoints: int  # promoted ones that were dropped, since they fit only the old encoder


def copy(store: Store, location: str) -> Copied:
    with closing(open_store(location)) as target:
        return Copied(target.database.name, *copying.copy(store.database, target.database))


def backup(store: Store, file: str) -> Copied:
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
            copied = copy(store, str(draft))
            if Path(f"{draft}-wal").exists():  # closing failed to fold it into the file, and does not say so
                raise InputError(f"Cannot finish {path}. Check the disk and its free space, and try again.")
            draft.rename(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place, or free this one.") from error
    return Copied(str(path), copied.users, copied.records)


def reindex(store: Store, encoder: Encoder, progress: Callable[[int, int], None]) -> Reindexed | None:
    """None if the store has this encoder already. `progress` hears how many records are done, and of how many."""
    if store.encoder() == encoder.spec:
        call_off(store.database)
        return None
    encoder.encode(["test"])  # a misspelt name must fail before it replaces an unfinished move
    move = Move(store.database, encoder.spec, partial(embed, encoder))
    done, left = 0, move.start()
    for user in store.users():
        for count in move.prepare(user):
            done += count
            progress(done, max(done, left))
    return Reindexed(done, move.finish())
