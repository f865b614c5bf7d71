"""From the `data` settings to users."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from jepa_memory.datasets.beir import read_beir
from jepa_memory.datasets.custom import load_custom
from jepa_memory.datasets.dataset import User, with_real_queries
from jepa_memory.datasets.files import read_users, with_distractors
from jepa_memory.datasets.registry import SETS
from jepa_memory.datasets.seen import recover_names, unseen
from jepa_memory.datasets.splits import presplit, split_users
from jepa_memory.errors import InputError
from jepa_memory.experiments.settings import DataSettings
from jepa_memory.learning.feedback import logged_users
from jepa_memory.plugins import is_file
from jepa_memory.retrieval import Checkpoint
from jepa_memory.store import existing_store


def load_users(data: DataSettings) -> list[User]:
    weights = data.shares
    if not weights:
        raise InputError("Every weight of the mix is 0. Set one, such as data.weights.personas=1.")
    sets = {name: _load(name, data.path) for name in weights}
    sizes = {name: sum(len(user.labelled) for user in users) for name, users in sets.items()}
    if empty := [name for name, size in sizes.items() if not size]:
        raise InputError(f"{empty[0]} holds no query with a relevant memory. Add some.")
    per_share = sum(sizes.values()) / sum(weights.values())
    users = [replace(user, weight=weights[name] * per_share / sizes[name]) for name in sets for user in sets[name]]
    return with_distractors(users, data.distractors) if data.distractors else users


def _load(name: str, path: str | None) -> list[User]:
    if name in SETS:
        return [replace(user, fixed=True) for user in SETS[name]()]
    if is_file(name):
        return load_custom(name, path)
    if not path:
        raise InputError(f"data={name} needs a path. Add data.path=FILE.")
    if name == "beir":
        return read_beir(Path(path))
    return read_users(Path(path), Path(path).name) if name == "file" else _logged(path)


def _logged(path: str) -> list[User]:
    with closing(existing_store(path)) as store:
        users = logged_users(store)
    if not _count(with_real_queries(users)):
        raise InputError("The store has logged no pairs yet. Chat for a while, or give feedback, and try again.")
    return users


def held_out(users: Sequence[User], split: str, *checkpoints: Checkpoint) -> tuple[list[User], list[str]]:
    """Choose the users to evaluate checkpoints on. Also returns notices about that choice, such as leaks."""
    seen: list[str] = []
    doubts: list[str] = []
    for checkpoint in checkpoints:
        hashes, warnings = _seen(users, checkpoint)
        seen += hashes
        doubts += warnings
    chosen, notices = with_real_queries(users), []
    if split not in ("all", "unseen"):
        parts = split_users(users)
        chosen, notices = getattr(parts, split), parts.notices
    elif split == "unseen":
        if presplit(users) and (parts := split_users(users)).test:
            chosen, notices = parts.test, parts.notices
        new = unseen(chosen, seen)
        if 0 < _count(new) < _count(chosen):
            left_out = _count(chosen) - _count(new)
            notices.append(f"{left_out} queries that the checkpoint was trained or validated on are left out.")
        chosen = new if _count(new) else chosen
    if not _count(chosen):
        raise InputError(f"The {split} part of this data has no labelled query. Try data.split=all.")
    if known := _count(chosen) - _count(unseen(chosen, seen)):
        notices.append(
            f"Warning: the checkpoint was trained or validated on the users behind {known} of these "
            f"{_count(chosen)} queries, so its figures are too high. Use other users, or folds=5."
        )
    return chosen, notices + doubts


def _seen(users: Sequence[User], checkpoint: Checkpoint) -> tuple[list[str], list[str]]:
    """The hashes of what the checkpoint saw, and a warning if they cannot tell whether it saw these users."""
    seen = checkpoint.data.get("seen", "").split()
    data = checkpoint.config.get("data", {})
    sets = [name for name, weight in data["weights"].items() if weight] if data.get("name") == "mix" else []
    if checkpoint.data.get("seen_by_name") or all(name in SETS for name in sets or [data.get("name")]):
        return seen, []  # the bundled and public sets never change
    names, complete = recover_names(users, seen)
    doubt = (
        "Warning: the checkpoint knows its users only by their data as it was then, so whether it saw these "
        "cannot be known, and its figures may be too high. Train it again, or use folds=5."
    )
    return seen + names, [] if complete else [doubt]


def _count(users: Sequence[User]) -> int:
    return sum(len(user.labelled) for user in users)
