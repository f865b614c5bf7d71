"""Where everything is kept: all of the SQL, written once for every database."""

from jepa_memory.store.rows import Pair, Retrieval, Stored, Version
from jepa_memory.store.store import NoStoreError, Store, existing_store, is_address, open_store
from jepa_memory.store.tables import EVERYONE, Tables

__all__ = [
    "EVERYONE",
    "NoStoreError",
    "Pair",
    "Retrieval",
    "Store",
    "Stored",
    "Tables",
    "Version",
    "existing_store",
    "is_address",
    "open_store",
]
