import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jepa_memory.encoders import EncoderSpec
from jepa_memory.encoders.batches import MAX_TOKENS, Batches, batched
from jepa_memory.encoders.onnx import OnnxEncoder


def queued(requests, fail=False):
    """Each request's future, and the runs, when all of them arrive while the one lane is taken."""
    runs, taken, free = [], threading.Event(), threading.Event()

    def run(texts):
        if not taken.is_set():
            taken.set()
            free.wait(60)
        elif fail:
            raise MemoryError
        else:
            runs.append(texts)
        return texts

    batches = Batches(run, lanes=1)
    with ThreadPoolExecutor(len(requests) + 1) as threads:
        threads.submit(batches.encode, [[0]])
        taken.wait(60)
        futures = []
        for texts in requests:
            futures.append(threads.submit(batches.encode, texts))
            while not any(texts[0] in batch.texts for batch in list(batches._waiting)):
                time.sleep(0.001)
        free.set()
    return futures, runs


def test_waiting_texts_of_like_lengths_share_a_run_up_to_the_limit():
    long = [[[number] * (MAX_TOKENS // 2)] for number in range(3)]
    requests = [[[1, 2]], [[3] * 40], [[6, 7, 8], [9]], *long]
    futures, runs = queued(requests)
    assert [future.result() for future in futures] == requests
    assert sorted(runs) == sorted([[[1, 2], [6, 7, 8], [9]], [[3] * 40], long[0] + long[1], long[2]])


def test_texts_of_like_lengths_are_batched_with_the_largest_batch_first():
    lengths = [20, 90, 18, 200, 85, 200, 200, 200, 200, 200]
    assert batched([[1] * length for length in lengths]) == [[3, 5, 6, 7, 8], [9], [1, 4], [0, 2]]


def test_padding_changes_no_vector_and_no_token(encoder):
    texts = ["The locker is full" + " again" * number for number in (0, 1, 4, 9, 121, 127, 130, 248, 300)]
    for text, together in zip(texts, encoder.document_tokens(texts), strict=True):
        (alone,) = encoder.document_tokens([text])
        np.testing.assert_allclose(together.vector, alone.vector, atol=1e-6)
        np.testing.assert_allclose(together.tokens, alone.tokens, atol=1e-5)


def test_a_failed_run_fails_for_all_who_joined_it():
    for future in queued([[[1, 2]], [[3, 4]]], fail=True)[0]:
        with pytest.raises(MemoryError):
            future.result()


def test_a_long_job_lets_a_waiting_text_go_before_its_next_run():
    runs, taken, free = [], threading.Event(), threading.Event()

    def run(texts):
        runs.append(texts[0])
        taken.set()
        free.wait(60)
        return np.array(texts, np.float32)

    batches = Batches(run, lanes=1)
    with ThreadPoolExecutor(2) as threads:
        threads.submit(lambda: [batches.encode([[number]]) for number in range(3)])
        taken.wait(60)
        threads.submit(batches.encode, [[7] * 40])
        while not batches._acquire_lock.locked():
            time.sleep(0.001)
        free.set()
    assert runs == [[0], [7] * 40, [1], [2]]


def test_a_vector_does_not_depend_on_other_threads(encoder):
    texts = [f"Locker {number} is full" for number in range(16)]
    with ThreadPoolExecutor(16) as threads:
        together = list(threads.map(lambda text: encoder.encode([text]), texts))
    np.testing.assert_allclose(together, [encoder.encode([text]) for text in texts], atol=1e-6)


def test_batches_run_side_by_side_on_no_more_cores_than_allowed():
    running, most, together = [], [], threading.Barrier(2, timeout=60)

    def run(texts):
        running.append(texts)
        together.wait()
        most.append(len(running))
        together.wait()
        running.remove(texts)
        return np.array(texts, np.float32)

    batches, requests = Batches(run, lanes=1, threads=2), [[[number]] for number in range(12)]
    assert [each.tolist() for each in batches.side_by_side(run, requests)] == requests
    assert set(most) == {2}


def test_side_by_side_runs_give_the_same_tokens_and_a_query_starts_none(monkeypatch):
    texts = ["The locker is full" + " and red" * number for number in range(12)]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    encoder = OnnxEncoder(EncoderSpec())
    alone = [encoder.document_tokens([text])[0] for text in texts]
    assert "_one_thread_session" not in vars(encoder)
    for one, other in zip(alone, encoder.document_tokens(texts), strict=True):
        np.testing.assert_allclose(one.vector, other.vector, atol=1e-6)
        np.testing.assert_allclose(one.tokens, other.tokens, atol=1e-5)
    assert "_one_thread_session" in vars(encoder)
