"""The model-written data sets that ship with the project."""

from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.files import read_users
from jepa_memory.files import bundled

NAMES = ("personas", "assistant", "chats")


def bundled_users(name: str) -> list[User]:
    """Each file is a source of its own, so that adding one moves nobody between the parts of a split."""
    folder = bundled("data")
    paths = sorted((folder / name).glob("*.jsonl")) or [folder / f"{name}.jsonl"]
    return [user for path in paths for user in read_users(path, path.stem)]
