"""Shares the cores among runs, and runs among threads. Half of a short run goes to reading the weights."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from jepa_memory.encoders.base import Array

MAX_TOKENS = 1024  # larger batches fall out of the CPU's cache and run slower
_MOST_WORKERS = 16  # each holds a batch's activations

Tokens = Sequence[int]
Run = Callable[[list[Tokens]], Array]


@dataclass
class _Batch:
    texts: list[Tokens] = field(default_factory=list)
    vectors: Future[Array] = field(default_factory=Future)


class Batches:
    """At most `lanes` batches run at once, each on `threads` cores.

    Texts join a batch of their own length while it waits for its turn.
    """

    def __init__(self, run: Run, lanes: int, threads: int = 1) -> None:
        self._run, self._threads = run, threads
        self._cores = threading.Semaphore(lanes * threads)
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

    def side_by_side(self, run: Run, batches: Sequence[list[Tokens]]) -> Iterator[Array]:
        """Each batch's result, in order, from a one-thread `run` on each of a lane's cores."""

        def on_one_core(texts: list[Tokens]) -> Array:
            with self._taken(1):
                return run(texts)

        workers = min(self._threads, _MOST_WORKERS)
        pool = ThreadPoolExecutor(workers, "jepa-memory-encoder")
        started: deque[Callable[[], Array]] = deque()
        try:
            for texts in batches:
                try:
                    started.append(pool.submit(on_one_core, texts).result)
                except RuntimeError:  # no thread starts once Python is exiting, as in an atexit handler
                    started.append(partial(on_one_core, texts))
                if len(started) > 2 * workers:  # or an import would hold every token's state at once
                    yield started.popleft()()
            while started:
                yield started.popleft()()
        finally:
            pool.shutdown(cancel_futures=True)

    def _lead(self, batch: _Batch, length: int) -> None:
        try:
            with self._taken(self._threads):
                with self._guard:
                    if self._waiting.get(length) is batch:
                        del self._waiting[length]
                batch.vectors.set_result(self._run(batch.texts))
        except BaseException as error:  # even an interrupt, or those who joined would wait for ever
            batch.vectors.set_exception(error)

    @contextmanager
    def _taken(self, cores: int) -> Iterator[None]:
        with ExitStack() as held:
            with self._next:  # or an import would take the cores again at once, ahead of a waiting search
                for _ in range(cores):
                    held.enter_context(self._cores)
            yield
