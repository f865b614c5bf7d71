"""Pairs as tensors in each user's whitened space, cut into batches that mix users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jepa_memory.encoders import Array
from jepa_memory.retrieval.kind_index import KindIndex
from jepa_memory.retrieval.predictor import TURNS
from jepa_memory.retrieval.whitening import Whitening
from jepa_memory.training.corpus import Case

_CHUNK = 16  # queries of one user that travel together and share one copy of the memories
_MOST_NEGATIVES = 1024  # a larger store is sampled, so that cost grows with the pairs and not with their square


@dataclass(frozen=True)
class Batch:
    queries: Tensor  # [B, D]
    earlier: Tensor  # [B, TURNS, D]
    memories: Tensor  # [N, D]
    own: Tensor  # [B, N] whether the memory is this query's user's
    positive: Tensor  # [B, N]
    weights: Tensor  # [B]


@dataclass(frozen=True)
class _Pair:
    query: Array  # [D]
    earlier: Array  # [H, D]
    positives: list[int]
    weight: float


_Chunk = tuple[Array, list[_Pair]]  # one index's memories, and pairs that point into them


class Pairs:
    def __init__(self, cases: Sequence[Case], whitening: Whitening, device: torch.device) -> None:
        self._device = device
        by_part: dict[KindIndex, list[Case]] = {}
        for case in cases:
            for kind in case.kinds if case.label.relevant else ():
                by_part.setdefault(case.index.kinds[kind], []).append(case)
        chunks = [_whitened(part, own, whitening) for part, own in by_part.items()]
        self._parts = [(memories, pairs) for memories, pairs in chunks if pairs]

    def __len__(self) -> int:
        return sum(len(pairs) for _, pairs in self._parts)

    def mean_memory(self) -> Tensor:
        return torch.from_numpy(np.concatenate([memories for memories, _ in self._parts]).mean(axis=0))

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Batch]:
        chunks = []
        for memories, pairs in self._parts:
            shuffled = [pairs[position] for position in random.permutation(len(pairs))]
            step = min(_CHUNK, size)
            chunks += [(memories, shuffled[start : start + step]) for start in range(0, len(pairs), step)]
        waiting: dict[int, _Chunk] = {}
        for done, position in enumerate(random.permutation(len(chunks)), 1):
            memories, pairs = chunks[position]
            waiting.setdefault(id(memories), (memories, []))[1].extend(pairs)
            if done == len(chunks) or sum(len(pairs) for _, pairs in waiting.values()) >= size:
                yield self._batch(list(waiting.values()), random)
                waiting = {}

    def _batch(self, chunks: list[_Chunk], random: np.random.Generator) -> Batch:
        pairs = [pair for _, chunk in chunks for pair in chunk]
        columns = [_columns(*chunk, random) for chunk in chunks]
        memories = np.concatenate([chunk[0][rows] for chunk, rows in zip(chunks, columns, strict=True)])
        earlier = np.zeros((len(pairs), TURNS, memories.shape[1]), np.float32)
        own, positive = np.zeros((2, len(pairs), len(memories)), np.bool_)
        row = start = 0
        for (_, chunk), rows in zip(chunks, columns, strict=True):
            own[row : row + len(chunk), start : start + len(rows)] = True
            for pair in chunk:
                positive[row, start + np.searchsorted(rows, pair.positives)] = True
                earlier[row, TURNS - len(pair.earlier) :] = pair.earlier
                row += 1
            start += len(rows)
        queries, weights = np.stack([pair.query for pair in pairs]), np.array([p.weight for p in pairs], np.float32)
        arrays = (queries, earlier, memories, own, positive, weights)
        return Batch(*(torch.from_numpy(array).to(self._device) for array in arrays))


def _whitened(part: KindIndex, cases: list[Case], whitening: Whitening) -> _Chunk:
    whitener, rows = part.whitener(whitening), {record.id: row for row, record in enumerate(part.records)}
    pairs = [
        _Pair(whitener.whiten(case.query.vector), whitener.whiten(case.query.earlier), positives, case.weight)
        for case in cases
        if (positives := [rows[each] for each in case.label.relevant if each in rows])
    ]
    return whitener.whiten(part.vectors[part["start"]]), pairs


def _columns(memories: Array, pairs: list[_Pair], random: np.random.Generator) -> np.ndarray:
    if len(memories) <= _MOST_NEGATIVES:
        return np.arange(len(memories))
    return np.union1d(random.integers(len(memories), size=_MOST_NEGATIVES), [r for p in pairs for r in p.positives])
