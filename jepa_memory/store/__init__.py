"""Where everything is kept: all of the SQL, written once for every database."""

from jepa_memory.store.rows import Pair, Retrieval, State, Stored
from jepa_memory.store.store import Store, open_store
from jepa_memory.store.tables import EVERYONE, Tables

__all__ = ["EVERYONE", "Pair", "Retrieval", "State", "Store", "Stored", "Tables", "open_store"]
