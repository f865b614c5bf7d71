"""Import and search with all of LoCoMo stored: jepa-memory, mem0 and the floor, with one encoder and the same data."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from statistics import median

import numpy as np
from speed_tools import WARM_UP, Figure, apart, milliseconds, spread

from jepa_memory import JepaMemoryError, Memory
from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.registry import locomo
from jepa_memory.encoders import EncoderSpec, load_encoder
from jepa_memory.interfaces.transfer import import_file

_K = 10
_EVERY = 5  # of the questions, every fifth is asked


@dataclass(frozen=True)
class Run:
    rate: float  # turns a second
    searches: list[float]


def compare(folder: Path) -> list[Figure]:
    if not find_spec("mem0"):
        raise JepaMemoryError('This row needs mem0. In the checkout, run: pip install -e ".[benchmark]"')
    users = locomo()
    (ours, floor), theirs = apart(_ours_and_floor, users, folder), apart(_mem0, users, folder)
    rival = f"mem0 {version('mem0ai')} (dense only, no extraction)"
    faster, over = median(theirs.searches) / median(ours.searches), median(ours.searches) - median(floor.searches)
    return [
        Figure(f"Search, median of {len(ours.searches)}: jepa-memory `full`", spread(ours.searches)),
        Figure(f"Search: {rival}", spread(theirs.searches)),
        Figure("Search: the floor", spread(floor.searches)),
        Figure("Search against mem0", f"{faster:.1f} times faster", "at least 15", faster >= 15),
        Figure("Search over the floor", f"{over:.2f} ms", "at most 2 ms", over <= 2),
        Figure(f"Import of {sum(len(user.memories) for user in users):,} turns: jepa-memory", f"{ours.rate:.0f}/s"),
        Figure(f"Import: {rival}", f"{theirs.rate:.0f}/s"),
        Figure("Import: the floor", f"{floor.rate:.0f}/s"),
        Figure(
            "Import against mem0", f"{ours.rate / theirs.rate:.1f} times", "at least 4", ours.rate >= 4 * theirs.rate
        ),
    ]


def _asked(users: Sequence[User]) -> list[tuple[str, str]]:
    return [(user.name, query.text) for user in users for query in user.queries][::_EVERY]


def _ours_and_floor(users: Sequence[User], folder: Path) -> tuple[Run, Run]:
    rows = [
        {"user": user.name, "speaker": turn.speaker, "text": turn.text, "session": turn.session, "at": str(turn.at)}
        for user in users
        for turn in user.memories
    ]
    (file := folder / "locomo.jsonl").write_text("\n".join(map(json.dumps, rows)), "utf-8")
    encoder = load_encoder(EncoderSpec())
    encoder.encode([WARM_UP])
    start = time.perf_counter()
    vectors = {user.name: encoder.documents([turn.document for turn in user.memories]) for user in users}
    encoding = time.perf_counter() - start

    def scan(text: str, user: str) -> np.ndarray:
        return np.argpartition(vectors[user] @ encoder.queries([text])[0], -_K)[-_K:]

    with Memory(folder / "locomo.db", llm=None) as memory:
        start = time.perf_counter()
        stored = import_file(memory, file, extract=False).added["message"]
        ours, floor = Run(stored / (time.perf_counter() - start), []), Run(len(rows) / encoding, [])
        for user in users:
            memory.search(WARM_UP, user=user.name, kind="message")
        for name, text in _asked(users):  # in turns, so that both meet the same noise
            ours.searches.append(milliseconds(memory.search, text, user=name, kind="message", k=_K))
            floor.searches.append(milliseconds(scan, text, name))
    return ours, floor


def _mem0(users: Sequence[User], folder: Path) -> Run:
    os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder / "mem0")}  # read on import
    import mem0

    qdrant = {"path": str(folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
    memory = mem0.Memory.from_config(
        {
            "embedder": {"provider": "huggingface", "config": {"model": EncoderSpec().name}},
            "vector_store": {"provider": "qdrant", "config": qdrant},
            # It will not start without an LLM, which `infer=False` never calls.
            "llm": {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9/v1"}},
        }
    )
    memory.embedding_model.embed(WARM_UP)
    start, stored = time.perf_counter(), 0
    for user in users:
        for _, turns in groupby(user.memories, lambda turn: turn.session):
            messages = [{"role": "user", "content": turn.document} for turn in turns]
            stored += len(memory.add(messages, user_id=user.name, infer=False)["results"])
    rate = stored / (time.perf_counter() - start)

    def search(name: str, text: str) -> None:
        memory.search(text, filters={"user_id": name}, top_k=_K, threshold=0)

    for user in users:
        search(user.name, WARM_UP)
    searches = [milliseconds(search, *each) for each in _asked(users)]
    memory.vector_store.client.close()
    return Run(rate, searches)
