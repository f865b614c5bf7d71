"""Defaults that the environment can change, and the limits on what one call may bring."""

import os
from pathlib import Path

from platformdirs import user_data_path

from jepa_memory.errors import InputError

DEFAULT_USER = "default"

MAX_BODY_MB = 64  # of a request to the server; a chat resends all of its photos, in base64
MAX_TEXT = 1_000_000  # characters in a fact, message or query, and in a value as JSON
MAX_NAME = 256  # characters in a user, session, speaker, category, tag, key or id
MAX_BATCH = 100_000  # texts, messages or ids in one call
MAX_TAGS = 100
MAX_NESTING = 32  # levels in a value
MAX_K = 10_000


def data_folder() -> Path:
    return user_data_path("jepa-memory")


def default_db() -> str:
    return os.environ.get("JEPA_MEMORY_DB") or str(data_folder() / "memories.db")


def cache_bytes() -> int:
    """How much memory the warm users of one `Memory` may hold together."""
    megabytes = os.environ.get("JEPA_MEMORY_CACHE_MB") or "1024"
    if not megabytes.isdecimal():
        raise InputError("JEPA_MEMORY_CACHE_MB is not a whole number. Set it to a number of megabytes, such as 1024.")
    return int(megabytes) * 2**20
