"""An open store: transactions over one user's tables."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from jepa_memory.encoders import EncoderSpec
from jepa_memory.errors import InputError, StoreError
from jepa_memory.store.database import PATIENCE, Database
from jepa_memory.store.draft import is_older, upgraded_copy
from jepa_memory.store.locks import Locks
from jepa_memory.store.log import Log
from jepa_memory.store.migrations import migrate, require_known
from jepa_memory.store.sqlite import SQLite
from jepa_memory.store.tables import EVERYONE, Tables

# Taken for a path, a mistyped address would become the name of a file, password and all.
_ADDRESS = re.compile(r"://|postgres(ql)?(\+\w+)?:|\b(password|dbname)\s*=", re.IGNORECASE)


class NoStoreError(StoreError):
    """A place that holds no store yet."""


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.log = Log(database)
        self.locks = Locks(database)
        try:
            migrate(database)
        except BaseException:
            database.close()
            raise

    @contextmanager
    def reading(self, user: str) -> Iterator[Tables]:
        with self.database.reading() as connection:
            require_known(self.database, connection)
            yield Tables(self.database, connection, user)

    @contextmanager
    def writing(self, user: str) -> Iterator[Tables]:
        """Yield the user's tables in a write transaction. The user's writers take turns."""
        with self.database.writing(PATIENCE) as connection:
            require_known(self.database, connection)
            tables = Tables(self.database, connection, user)
            tables.claim()
            yield tables
            if user != EVERYONE and (version := tables.version()) and not version.revision:
                tables.delete_user()  # work that ends after its user was erased must not bring the name back

    def users(self) -> list[str]:
        with self.reading(EVERYONE) as tables:
            return tables.users()

    def withhold(self, user: str, digests: Iterable[str]) -> None:
        """Note turns not to store, without claiming the user, which would put their name in the file."""
        with self.database.writing(PATIENCE) as connection:
            require_known(self.database, connection)
            Tables(self.database, connection, user).withhold(digests)

    def encoder(self) -> EncoderSpec | None:
        with self.reading(EVERYONE) as tables:
            return self._encoder(tables)

    def weights(self) -> str:
        """The hash of the encoder's weights, if it is in a local folder."""
        with self.reading(EVERYONE) as tables:
            return tables.setting("weights") or ""

    def adopt(self, spec: EncoderSpec, weights: str = "") -> None:
        """Tie a store to an encoder, unless it has one."""
        with self.writing(EVERYONE) as tables:
            tables.set_encoder(spec, weights)
            self.require(tables, spec)
            if weights and tables.setting("weights") != weights:
                raise StoreError(
                    f"The encoder in {spec.name} has changed since it made the vectors in {self.database.name}. "
                    "Restore its files, or move the store to it with `jepa-memory reindex`."
                )

    def require(self, tables: Tables, spec: EncoderSpec) -> None:
        if (own := self._encoder(tables)) != spec:
            raise StoreError(
                f"{self.database.name} holds vectors from the encoder {own}, not {spec}. "
                "Open it without naming an encoder, or move it to the other with `jepa-memory reindex`."
            )

    def close(self) -> None:
        self.log.flush()
        self.database.close()

    def _encoder(self, tables: Tables) -> EncoderSpec | None:
        value = tables.setting("encoder")
        try:
            return None if value is None else EncoderSpec(**json.loads(value))
        except (ValueError, TypeError) as error:
            raise StoreError(f"{self.database.name} is damaged. Restore it from a backup.") from error


def open_store(location: str | os.PathLike[str]) -> Store:
    return Store(connect(_checked(location)))


def existing_store(location: str | os.PathLike[str]) -> Store:
    """Open a store that must exist, so that a misspelt path does not create an empty one."""
    return Store(existing_database(location))


def unchanged_store(database: Database) -> Store:
    """Open a store for reading only. An older store is not migrated: a temporary copy of it is."""
    return Store(upgraded_copy(database) if is_older(database) else database)


def existing_database(location: str | os.PathLike[str]) -> Database:
    """Open the database of a store that must exist, without migrating it."""
    name = _checked(location)
    if is_address(name) or os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113 (these never raise)
        with ExitStack() as stack:
            database = stack.enter_context(closing(connect(name)))
            with database.reading() as connection:
                name, tables = database.name, database.table_names(connection)
            if tables and "jepa_memory" not in tables:
                raise StoreError(f"{name} is not a jepa-memory store. Choose another path.")
            if tables:
                stack.pop_all()
                return database
    raise NoStoreError(f"There is no store at {name}. Check the path, or add a memory first.")


def is_address(name: str) -> bool:
    """Whether a location is meant for a server, and so may hold a password."""
    return _ADDRESS.search(name) is not None


def _checked(location: object) -> str:
    name = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if not isinstance(name, str) or not name.strip():
        raise InputError("The store's path is empty or not a path. Give a file name, or leave it out for the default.")
    if is_address(name) and not name.startswith(("postgresql://", "postgres://")):
        raise StoreError("This kind of store URL is not supported. Give a SQLite file's path or a postgresql:// URL.")
    return name


def connect(name: str) -> Database:
    if not is_address(name):
        return SQLite(name)
    from jepa_memory.store.postgres import Postgres

    return Postgres(name)
