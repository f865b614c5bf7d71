"""Threads that encode at the same time share runs. Half of a short text's run goes to reading the weights."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from jepa_memory.encoders.base import Array

MAX_TOKENS = 1024  # larger batches fall out of the CPU's cache and run slower

Tokens = Sequence[int]


@dataclass
class _Batch:
    texts: list[Tokens] = field(default_factory=list)
    vectors: Future[Array] = field(default_factory=Future)


class Batches:
    """At most `lanes` batches run at once. Texts join one of their own length while it waits for its turn."""

    def __init__(self, run: Callable[[list[Tokens]], Array], lanes: int) -> None:
        self._run = run
        self._lanes = threading.Semaphore(lanes)
        self._next = threading.Lock()
        self._waiting: dict[int, _Batch] = {}  # by length
        self._guard = threading.Lock()

    def encode(self, texts: list[Tokens]) -> Array:
        """They must be of one length. Nothing waits while a lane is free."""
        length = len(texts[0])
        with self._guard:
            batch = self._waiting.get(length)
            if batch is None or batch.vectors.done() or (len(batch.texts) + len(texts)) * length > MAX_TOKENS:
                batch = self._waiting[length] = _Batch()
            start = len(batch.texts)
            batch.texts += texts
        if start == 0:
            self._lead(batch, length)
        return batch.vectors.result()[start : start + len(texts)]

    def _lead(self, batch: _Batch, length: int) -> None:
        try:
            with self._lane():
                with self._guard:
                    if self._waiting.get(length) is batch:
                        del self._waiting[length]
                batch.vectors.set_result(self._run(batch.texts))
        except BaseException as error:  # even an interrupt, or those who joined would wait for ever
            batch.vectors.set_exception(error)

    @contextmanager
    def _lane(self) -> Iterator[None]:
        with self._next:  # or an import would take the lane again at once, ahead of a waiting search
            self._lanes.acquire()
        try:
            yield
        finally:
            self._lanes.release()
