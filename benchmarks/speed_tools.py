"""What the rows of the speed benchmark share: clocks, fresh processes and synthetic stores."""

import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jepa_memory import Record
from jepa_memory.encoders import Embedding, EncoderSpec, unit
from jepa_memory.extraction.categories import CATEGORIES
from jepa_memory.store import Stored, open_store

T = TypeVar("T")

WARM_UP = "What did we talk about?"
_WIDTH = 384
_SESSION = 20  # messages
_START = datetime(2023, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Figure:
    measure: str
    value: str


def milliseconds(call: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - start)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """In a fresh process, so that no measurement inherits another's caches, threads or memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def questions(count: int) -> list[str]:
    """LoCoMo's, spread over its conversations. Some name a date or a person, which costs more."""
    from jepa_memory.datasets.registry import locomo

    texts = [query.text for user in locomo() for query in user.queries]
    return texts[:: len(texts) // count][:count]


def samples(kind: str) -> list[Record]:
    from jepa_memory.datasets.registry import BUNDLED, bundled_users

    records = (record for name in BUNDLED for user in bundled_users(name) for record in user.memories)
    return list({record.text: record for record in records if record.kind == kind}.values())


def fill(path: Path, users: Iterable[str], each: int, kind: str = "fact", projects: int = 0) -> None:
    """Bundled texts, reused as often as need be, with random embeddings: encoding a million would take an hour.

    With `projects`, the records have the metadata {"project": 0}, {"project": 1} and so on, a session at a time.
    """
    random, source = np.random.default_rng(0), cycle(samples(kind))
    with closing(open_store(path)) as store:
        store.adopt(EncoderSpec())
        for user in users:
            with store.writing(user) as tables:
                for start in range(0, each, 10_000):
                    records = [_placed(next(source), n, each) for n in range(start, min(start + 10_000, each))]
                    if projects:
                        scopes = [{"project": n // _SESSION % projects} for n in range(start, start + len(records))]
                        records = [replace(r, metadata=scope) for r, scope in zip(records, scopes, strict=True)]
                    vectors = unit(random.random((len(records), 1, _WIDTH), np.float32) - 0.4)
                    codes = [(random.bytes(_WIDTH // 8 * len(each.text.split())),) for each in records]
                    embeddings = map(Embedding, vectors, codes)
                    tables.insert([(Stored(r), e, None) for r, e in zip(records, embeddings, strict=True)])


def _placed(record: Record, number: int, total: int) -> Record:
    """Spread over three years."""
    at = _START + timedelta(days=1095 * number / total)
    if record.kind == "fact":
        return Record(id=f"{number:012x}", text=record.text, at=at, category=CATEGORIES[number % len(CATEGORIES)])
    return replace(record, id=f"{number:012x}", at=at, role="user", category=None, session=f"s{number // _SESSION}")


def spread(times: Sequence[float]) -> str:
    return f"{np.median(times):.2f} ms (p95 {np.percentile(times, 95):.2f})"
