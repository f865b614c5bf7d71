"""The key that the server makes for itself when the environment has none."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from jepa_memory.errors import InputError


def read_or_create(path: Path) -> str:
    """The key in a file that only its owner can read. A missing file gets a random one."""
    try:
        if not path.exists():
            _create(path)
        status = path.stat()
        key = path.read_text("ascii", "replace").strip()
    except OSError as error:
        raise InputError(f"Cannot keep a key in {path}: {error.strerror}. Set JEPA_MEMORY_API_KEY.") from error
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
        raise InputError(f"Other accounts can reach the key in {path}. Delete the file to get a new key.")
    if not (key and key.isascii() and key.isprintable()):
        raise InputError(f"{path} holds no usable key. Delete the file to get a new key.")
    return key


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:  # its mode is 0600
        print(secrets.token_hex(24), file=draft, flush=True)
        os.fsync(draft.fileno())
        # A link never replaces a file, so servers that start together get the same key.
        with suppress(FileExistsError):
            os.link(draft.name, path)
