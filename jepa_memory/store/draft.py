"""A copy of a store in a file that has no name, so that nothing is left of it when the process is killed."""

import os
import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from tempfile import mkstemp

from jepa_memory.errors import StoreError
from jepa_memory.store import copying, migrations
from jepa_memory.store.database import PATIENCE, Connection, Database
from jepa_memory.store.sqlite import SQLite

_CHUNK = 1 << 24  # bytes moved at a time
_HEADER = 100  # bytes
_WAL_MODE = 18, b"\2\2"  # where SQLite's header says so, and how


class Draft(SQLite):
    """A SQLite store in an unlinked file, in `folder` or the system's temporary one. `name` is for messages."""

    def __init__(self, name: str, folder: Path | None = None) -> None:
        self._file, path = mkstemp(dir=folder)
        try:
            super().__init__(path)
            self._turn = threading.Lock()  # no second connection could find the file
            with self._connection() as connection:
                connection.execute("PRAGMA journal_mode = MEMORY")  # any other journal is a named file
        finally:
            with suppress(PermissionError):  # Windows cannot delete an open file, so `close` does
                Path(path).unlink()
        self.name, self._path = name, Path(path)

    def migrating(self) -> AbstractContextManager[Connection]:
        return self.writing(PATIENCE)

    def fill(self, source: Database) -> tuple[int, int]:
        """Copy a store, in the format that it has. Returns the numbers of users and records."""
        number = format_of(source)
        with self.migrating() as connection:
            for migration in migrations.MIGRATIONS[:number]:
                migration(self, connection)
            connection.execute("INSERT INTO jepa_memory VALUES ('format', ?)", (str(number),))
        try:
            return copying.copy(source, self)
        except (ValueError, TypeError):  # their messages can quote what is stored
            raise StoreError(f"{source.name} is damaged: a row cannot be read. Restore it from a backup.") from None
        except StoreError as error:
            # An error in either file is raised under this one's name.
            if source.damage():
                raise StoreError(f"{source.name} is damaged. Restore it from a backup.") from error
            if format_of(source) != number:
                raise StoreError(f"{source.name} was upgraded just as the copy began. Try again.") from error
            raise

    def move_into(self, descriptor: int) -> None:
        """Move the bytes into a file, last first: the disk needs room for one copy, and a part is no valid store."""
        super().close()
        with os.fdopen(self._file, "r+b", closefd=False) as draft, os.fdopen(descriptor, "wb", closefd=False) as file:
            draft.seek(_WAL_MODE[0])
            draft.write(_WAL_MODE[1])
            size = draft.seek(0, os.SEEK_END)
            for start in reversed([0, *range(_HEADER, size, _CHUNK)]):
                draft.seek(start)
                chunk = draft.read()
                draft.truncate(start)
                file.seek(start)
                file.write(chunk)
                file.flush()
                os.fsync(descriptor)

    def close(self) -> None:
        super().close()
        if self._file >= 0:
            os.close(self._file)
            self._file = -1
            self._path.unlink(missing_ok=True)


def format_of(database: Database) -> int:
    with database.reading() as connection:
        return migrations.require_known(database, connection)


def is_older(database: Database) -> bool:
    return format_of(database) < len(migrations.MIGRATIONS)


def upgraded_copy(source: Database) -> Draft:
    """Return a temporary copy of an older store, migrated to the latest format, under the source's name."""
    try:
        draft = Draft(f"The temporary copy of {source.name}")
    except OSError as error:
        raise StoreError(f"Cannot make a temporary copy of {source.name}: {error.strerror}. Set TMPDIR.") from error
    try:
        draft.fill(source)
        migrations.migrate(draft)
    except BaseException:
        draft.close()
        raise
    draft.name = source.name
    return draft
