"""Where everything is kept: all of the SQL, written once for every database."""

from jepa_memory.store.database import Database
from jepa_memory.store.rows import Pair, Retrieval, Stored, Version
from jepa_memory.store.store import (
    NoStoreError,
    Store,
    existing_database,
    existing_store,
    is_address,
    open_store,
    unchanged_store,
)
from jepa_memory.store.tables import EVERYONE, Tables

__all__ = [
    "EVERYONE",
    "Database",
    "NoStoreError",
    "Pair",
    "Retrieval",
    "Store",
    "Stored",
    "Tables",
    "Version",
    "existing_database",
    "existing_store",
    "is_address",
    "open_store",
    "unchanged_store",
]
