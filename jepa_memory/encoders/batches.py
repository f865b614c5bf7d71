"""Groups texts into batches, and shares the cores among them. Half of a short run goes to reading the weights."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from jepa_memory.encoders.base import Array

MAX_TOKENS = 1024  # larger batches fall out of the CPU's cache and run slower
_PADDING = 10  # extra padding tokens that cost less than a separate run would
_MAX_WORKERS = 16  # each holds a batch's activations

Tokens = Sequence[int]
Run = Callable[[list[Tokens]], list[Array]]  # each text's last states, [T, D]


def batched(texts: Sequence[Tokens]) -> list[list[int]]:
    """Group the texts' indices into batches of like length, the largest first, so that the cores finish together."""
    batches: list[list[int]] = []
    last: list[Tokens] = []
    for row in sorted(range(len(texts)), key=lambda row: -len(texts[row])):
        if not (last and _can_share(last, [texts[row]])):
            batches.append([])
            last = []
        batches[-1].append(row)
        last.append(texts[row])
    return sorted(batches, key=lambda rows: -len(rows) * len(texts[rows[0]]))


def _can_share(some: list[Tokens], others: list[Tokens]) -> bool:
    return _size(some + others) <= min(_size(some) + _size(others) + _PADDING, MAX_TOKENS)


def _size(texts: list[Tokens]) -> int:
    """The number of tokens in a batch of these texts, with the padding."""
    return len(texts) * max(map(len, texts))


@dataclass(eq=False)
class _Batch:
    texts: list[Tokens] = field(default_factory=list)
    states: Future[list[Array]] = field(default_factory=Future)


class Batches:
    """Schedules the encoder's runs. At most `lanes` batches run at once, each on `threads` cores.

    Texts join a batch of about their own length while it waits for its turn.
    """

    def __init__(self, run: Run, lanes: int, threads: int = 1) -> None:
        self._run, self._threads = run, threads
        self._cores = threading.Semaphore(lanes * threads)
        self._acquire_lock = threading.Lock()
        self._waiting: list[_Batch] = []
        self._waiting_lock = threading.Lock()

    def encode(self, texts: list[Tokens]) -> list[Array]:
        """Run the texts at once if a lane is free, or else in a batch with others that wait."""
        with self._waiting_lock:
            batch = next((each for each in self._waiting if _can_share(each.texts, texts)), None)
            if batch is None:
                batch = _Batch()
                self._waiting.append(batch)
            start = len(batch.texts)
            batch.texts += texts
        if start == 0:
            self._run_batch(batch)
        return batch.states.result()[start : start + len(texts)]

    def side_by_side(self, run: Run, batches: Sequence[list[Tokens]]) -> Iterator[list[Array]]:
        """Run batches in parallel, one on each of a lane's cores, and yield their results in order."""

        def on_one_core(texts: list[Tokens]) -> list[Array]:
            with self._holding(1):
                return run(texts)

        workers = min(self._threads, _MAX_WORKERS)
        pool = ThreadPoolExecutor(workers, "jepa-memory-encoder")
        started: deque[Callable[[], list[Array]]] = deque()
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

    def _run_batch(self, batch: _Batch) -> None:
        try:
            with self._holding(self._threads):
                self._close(batch)
                batch.states.set_result(self._run(batch.texts))
        except BaseException as error:  # even an interrupt, or those who joined would wait for ever
            self._close(batch)
            batch.states.set_exception(error)

    def _close(self, batch: _Batch) -> None:
        with self._waiting_lock:
            self._waiting = [each for each in self._waiting if each is not batch]

    @contextmanager
    def _holding(self, cores: int) -> Iterator[None]:
        with ExitStack() as held:
            with self._acquire_lock:  # or an import would take the cores again at once, ahead of a waiting search
                for _ in range(cores):
                    held.enter_context(self._cores)
            yield
