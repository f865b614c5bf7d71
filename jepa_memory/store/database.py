"""What differs between databases. Supporting another one means implementing `Database`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from jepa_memory.encoders import Array

PATIENCE = 120.0  # seconds that a write waits for others


class Connection(Protocol):
    """Runs SQL with `?` placeholders. A result is a DB-API cursor."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Any: ...

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> Any: ...


class Database(ABC):
    """Its transactions commit on success, roll back on any exception, and raise the driver's errors as StoreError."""

    name: str  # for messages, so without a password
    types: Mapping[str, str]  # the column types `{blob}` and `{vectors}` of the migrations

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one snapshot."""

    @abstractmethod
    def writing(self, wait: float, *, durable: bool = True) -> AbstractContextManager[Connection]:
        """A transaction that sees the latest commits, and waits `wait` seconds at most for other writers.

        A durable commit waits for the disk. Any other survives a kill, but a power cut may undo it.
        """

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Connection]:
        """A writing transaction that keeps every other writer out."""

    @abstractmethod
    def table_names(self, connection: Connection) -> set[str]: ...

    @abstractmethod
    def pack(self, vectors: Array) -> Any:
        """[P, D] vectors as a value of the type `{vectors}`."""

    @abstractmethod
    def unpack(self, value: Any, passages: int) -> Array: ...

    @abstractmethod
    def note_erasure(self, connection: Connection) -> None:
        """Record, as part of a transaction, that it leaves something for `scrub` to remove."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove erased rows from the database's files, as far as it allows. With none there, it locks nothing."""

    @abstractmethod
    def damage(self) -> list[str]:
        """What the database's own check finds wrong with its files."""

    @abstractmethod
    def close(self) -> None: ...
