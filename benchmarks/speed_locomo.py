"""Storing and searching all of LoCoMo: jepa-memory, mem0 and the encoder alone, with one model and the same data."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from statistics import median

import numpy as np
from speed_tools import WARM_UP, Figure, apart, milliseconds, spread

from jepa_memory import JepaMemoryError, Memory, Record
from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.registry import locomo
from jepa_memory.encoders import Array, EncoderSpec, load_encoder
from jepa_memory.memory import workspace_of

_K = 10
_STORE = "locomo.db"
_EVERY = 5  # of the questions, every fifth is asked


@dataclass(frozen=True)
class Run:
    rate: float  # turns a second
    searches: list[float]


def compare(folder: Path) -> list[Figure]:
    if not find_spec("mem0"):
        raise JepaMemoryError('This row needs mem0. In the checkout, run: pip install -e ".[benchmark]"')
    users = locomo()
    ours, baseline = apart(_ours_and_baseline, users, folder)
    theirs = apart(_mem0, users, folder)
    rival = f"mem0 {version('mem0ai')} (dense only, no extraction)"
    faster, over = median(theirs.searches) / median(ours.searches), median(ours.searches) - median(baseline.searches)
    turns = sum(len(user.memories) for user in users)
    size = (folder / _STORE).stat().st_size
    return [
        Figure(f"Search, median of {len(ours.searches)}: jepa-memory `full`", spread(ours.searches)),
        Figure(f"Search: {rival}", spread(theirs.searches)),
        Figure("Search: encoder-only baseline", spread(baseline.searches)),
        Figure("Search against mem0", f"{faster:.1f} times faster"),
        Figure("Search over the encoder-only baseline", f"{over:.2f} ms"),
        Figure(f"Storing {turns:,} turns, a session a call: jepa-memory", f"{ours.rate:.0f}/s"),
        Figure(f"Storing: {rival}", f"{theirs.rate:.0f}/s"),
        Figure("Storing: encoder-only baseline", f"{baseline.rate:.0f}/s"),
        Figure("Storing against mem0", f"{ours.rate / theirs.rate:.1f} times faster"),
        Figure("The store's size", f"{size / 1e6:.1f} MB, {size / turns / 1000:.1f} KB a turn"),
    ]


def _asked(users: Sequence[User]) -> list[tuple[str, str]]:
    return [(user.name, query.text) for user in users for query in user.queries][::_EVERY]


def _sessions(users: Sequence[User]) -> list[tuple[str, list[Record]]]:
    by_session = attrgetter("session")
    return [(user.name, list(turns)) for user in users for _, turns in groupby(user.memories, by_session)]


def _ours_and_baseline(users: Sequence[User], folder: Path) -> tuple[Run, Run]:
    sessions = _sessions(users)
    first = [turn.document for turn in sessions[0][1]]  # a warm-up of several batches, which loads all the models
    encoder = load_encoder(EncoderSpec())
    encoder.documents(first)
    encoder.documents([WARM_UP])
    parts: dict[str, list[Array]] = {user.name: [] for user in users}
    stored, storing, encoding = 0, 0.0, 0.0
    with Memory(folder / _STORE, llm=None) as memory:
        workspace_of(memory).encoder.documents(first)
        for name, turns in sessions:  # in turns, so that both meet the same noise
            messages = [{"role": "user", "name": turn.speaker, "content": turn.text, "at": turn.at} for turn in turns]
            start = time.perf_counter()
            stored += memory.observe(messages, user=name, session=turns[0].session, extract=False).added
            middle = time.perf_counter()
            parts[name].append(encoder.documents([turn.document for turn in turns]))
            storing += middle - start
            encoding += time.perf_counter() - middle
        vectors = {name: np.concatenate(own) for name, own in parts.items()}
        ours, baseline = Run(stored / storing, []), Run(sum(map(len, vectors.values())) / encoding, [])

        def scan(text: str, user: str) -> np.ndarray:
            return np.argpartition(vectors[user] @ encoder.queries([text])[0], -_K)[-_K:]

        for user in users:
            memory.search(WARM_UP, user=user.name, kind="message")
        for name, text in _asked(users):
            ours.searches.append(milliseconds(memory.search, text, user=name, kind="message", k=_K))
            baseline.searches.append(milliseconds(scan, text, name))
    return ours, baseline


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
    for name, turns in _sessions(users):
        messages = [{"role": "user", "content": turn.document} for turn in turns]
        stored += len(memory.add(messages, user_id=name, infer=False)["results"])
    rate = stored / (time.perf_counter() - start)

    def search(name: str, text: str) -> None:
        memory.search(text, filters={"user_id": name}, top_k=_K, threshold=0)

    for user in users:
        search(user.name, WARM_UP)
    searches = [milliseconds(search, *each) for each in _asked(users)]
    memory.vector_store.client.close()
    return Run(rate, searches)
