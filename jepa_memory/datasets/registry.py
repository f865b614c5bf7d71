"""Every data set by name. The public ones are fetched at run time, checked against pinned hashes, never shipped."""

import json
import os
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pooch

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.datasets.files import read_users
from jepa_memory.errors import DownloadError, first_line
from jepa_memory.files import bundled, cache_folder
from jepa_memory.records import Record

BUNDLED = ("personas", "assistant", "chats", "smalltalk")  # model-written, and shipped with the project
_LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def bundled_users(name: str) -> list[User]:
    """Read a bundled set. Each file is its own source, so adding one moves nobody between the parts of a split."""
    folder = bundled("data")
    paths = sorted((folder / name).glob("*.jsonl")) or [folder / f"{name}.jsonl"]
    return [user for path in paths for user in read_users(path, path.stem)]


def fetch(name: str, digest: str, url: str) -> Path:
    """The file from $JEPA_MEMORY_DATA if it is there, else from the cache, else from its address."""
    if (folder := os.environ.get("JEPA_MEMORY_DATA")) and (local := Path(folder) / name).is_file():
        if pooch.file_hash(str(local)) != digest:
            raise DownloadError(f"{local} has the wrong SHA-256 hash. Delete it, or replace it with {url}")
        return local
    target = cache_folder() / "data" / name
    try:
        return Path(pooch.retrieve(url, digest, fname=target.name, path=target.parent))
    except (OSError, ValueError) as error:
        cause = "it has the wrong SHA-256 hash" if "hash" in str(error) else first_line(error)
        raise DownloadError(f"Cannot download {url} ({cause}). Put a copy at $JEPA_MEMORY_DATA/{name}.") from error


def downloads(folder: str) -> Iterator[tuple[str, Path]]:
    """Fetch the pinned files of one public set. Each comes with its name."""
    for line in (bundled("data") / "downloads.txt").read_text().splitlines():
        name, digest, url = line.split()
        if name.startswith(f"{folder}/"):
            yield Path(name).stem, fetch(name, digest, url)


def _files(folder: str) -> Iterator[tuple[str, Any]]:
    return ((name, json.loads(path.read_bytes())) for name, path in downloads(folder))


def locomo() -> list[User]:
    """Load LoCoMo. A conversation is a user and a turn is a memory. Adversarial questions are left out."""
    return [_locomo_user(sample) for _, samples in _files("locomo") for sample in samples]


def _locomo_user(sample: dict[str, Any]) -> User:
    conversation = sample["conversation"]
    memories = []
    sessions = sorted(int(found[1]) for key in conversation if (found := re.fullmatch(r"session_(\d+)", key)))
    for number in sessions:
        at = datetime.strptime(conversation[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in conversation[f"session_{number}"]:
            text = turn["text"] + (f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else "")
            said = {"speaker": turn["speaker"], "session": f"s{number}", "at": at}
            memories.append(Record(id=turn["dia_id"], text=text, kind="message", **said))
    ids = {memory.id for memory in memories}
    queries = []
    for item in sample["qa"]:
        cited = [f"D{int(s)}:{int(t)}" for s, t in re.findall(r"D:?(\d+):(\d+)", " ".join(item["evidence"]))]
        relevant = tuple(dict.fromkeys(turn for turn in cited if turn in ids))
        if relevant and item["category"] in _LOCOMO_CATEGORIES:
            category, answer = _LOCOMO_CATEGORIES[item["category"]], str(item["answer"])
            queries.append(Query(text=item["question"], relevant=relevant, category=category, answer=answer))
    return User(name=sample["sample_id"], source="locomo", memories=tuple(memories), queries=tuple(queries))


def prefeval() -> list[User]:
    """Load PrefEval. A topic is a user, and all topics share one pool of preferences."""
    return [
        User(
            name=topic,
            source="prefeval",
            pool="prefeval",
            memories=tuple(Record(id=f"{topic}-{n}", text=item["preference"]) for n, item in enumerate(items)),
            queries=tuple(
                Query(text=item["question"], relevant=(f"{topic}-{n}",), category=topic.split("_")[0])
                for n, item in enumerate(items)
            ),
        )
        for topic, items in _files("prefeval")
    ]


def ikat() -> list[User]:
    """Load iKAT. A conversation is a user. The query is the utterance as typed, never its human rewrite."""
    return [
        User(
            name=topic["number"],
            source="ikat",
            memories=tuple(Record(id=key, text=text) for key, text in topic["ptkb"].items()),
            queries=tuple(
                Query(
                    text=turn["utterance"],
                    relevant=tuple(dict.fromkeys(map(str, turn["ptkb_provenance"]))),
                    history=tuple(earlier["utterance"] for earlier in topic["turns"][:position]),
                )
                for position, turn in enumerate(topic["turns"])
                if turn["ptkb_provenance"]
            ),
        )
        for _, topics in _files("ikat")
        for topic in topics
    ]


SETS: dict[str, Callable[[], list[User]]] = {name: partial(bundled_users, name) for name in BUNDLED}
SETS |= {"locomo": locomo, "prefeval": prefeval, "ikat": ikat}
