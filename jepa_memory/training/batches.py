"""Pairs as tensors in each user's whitened space, cut into batches that mix users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from jepa_memory.encoders import Array, decode
from jepa_memory.retrieval.index import best
from jepa_memory.retrieval.kind_index import KindIndex
from jepa_memory.retrieval.predictor import Inputs, Predictor
from jepa_memory.retrieval.scan import Rows, Scan
from jepa_memory.retrieval.whitening import Whitening
from jepa_memory.training.corpus import Case

_CHUNK = 16  # queries of one user that go into a batch together and share one copy of the memories
_MAX_NEGATIVES = 1024  # a larger store is sampled, so that cost grows with the pairs and not with their square
_HARD, _RANDOM = 16, 16  # negatives whose tokens are compared: hard ones for each query, random ones for each chunk


@dataclass(frozen=True)
class Store:
    """One user's part of a batch."""

    rows: slice  # their queries
    columns: slice  # their memories
    near: list[int]  # the columns whose tokens are compared
    codes: list[bytes]  # their token codes
    width: int

    def tokens(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """[M, D] the tokens, and [M] the place in `near` of each one's memory."""
        tokens, counts = decode(self.codes, self.width)
        owners = np.repeat(np.arange(len(counts)), counts)
        return torch.from_numpy(tokens).to(device), torch.from_numpy(owners).to(device)


@dataclass(frozen=True)
class Batch:
    queries: Inputs[Tensor]
    stores: list[Store]
    memories: Tensor  # [N, D]
    own: Tensor  # [B, N] whether the memory is this query's user's
    near: Tensor  # [B, N] whether it is the user's and its tokens are compared too
    positive: Tensor  # [B, N]
    refused: Tensor  # [B, N] whether it is labelled as no answer
    weights: Tensor  # [B]


@dataclass(frozen=True)
class _Pair:
    query: Inputs[Tensor]  # at half precision
    positives: list[int]
    negatives: list[int]
    echoes: list[int]
    hard: Rows
    weight: float


@dataclass(frozen=True, eq=False)
class _Memories:
    part: KindIndex
    vectors: Array  # [N, D]


class Pairs:
    """The (query, relevant memories) pairs of some cases, whitened once and batched anew for each epoch."""

    def __init__(self, cases: Sequence[Case], whitening: Whitening, device: torch.device) -> None:
        self._device = device
        by_part: dict[KindIndex, list[_Pair]] = {}
        for case in cases:
            for kind in case.kinds:
                positives = _rows(case, kind, sorted(case.label.accepted))
                if positives:
                    by_part.setdefault(case.index.kinds[kind], []).append(_pair(case, kind, positives, whitening))
        self._parts = {
            _Memories(part, part.whitener(whitening).whiten(part.vectors[part["start"]])): pairs
            for part, pairs in by_part.items()
        }

    def __len__(self) -> int:
        return sum(map(len, self._parts.values()))

    def mean_memory(self) -> Tensor:
        return torch.from_numpy(np.concatenate([memories.vectors for memories in self._parts]).mean(axis=0))

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Batch]:
        chunks = []
        for memories, pairs in self._parts.items():
            shuffled = [pairs[position] for position in random.permutation(len(pairs))]
            step = min(_CHUNK, size)
            chunks += [(memories, shuffled[start : start + step]) for start in range(0, len(pairs), step)]
        waiting = []
        for done, position in enumerate(random.permutation(len(chunks)), 1):
            waiting.append(chunks[position])
            if done == len(chunks) or sum(len(pairs) for _, pairs in waiting) >= size:
                yield self._batch(waiting, random)
                waiting = []

    def _batch(self, chunks: list[tuple[_Memories, list[_Pair]]], random: np.random.Generator) -> Batch:
        pairs = [pair for _, chunk in chunks for pair in chunk]
        drawn = [_sample_memories(len(memories.part), chunk, random) for memories, chunk in chunks]
        vectors = np.concatenate(
            [memories.vectors[rows] for (memories, _), (rows, _) in zip(chunks, drawn, strict=True)]
        )
        own, near, positive, refused = np.zeros((4, len(pairs), len(vectors)), np.bool_)
        stores = []
        row = start = 0  # of the next query, and of the next chunk's memories
        for (memories, chunk), (rows, compared) in zip(chunks, drawn, strict=True):
            store = Store(
                rows=slice(row, row + len(chunk)),
                columns=slice(start, start + len(rows)),
                near=(start + np.searchsorted(rows, compared)).tolist(),
                codes=memories.part.codes(compared, np.zeros_like(compared)),
                width=vectors.shape[1],
            )
            stores.append(store)
            own[store.rows, store.columns] = near[store.rows, store.near] = True
            for pair in chunk:
                positive[row, start + np.searchsorted(rows, pair.positives)] = True
                refused[row, start + np.searchsorted(rows, pair.negatives)] = True
                if pair.echoes:
                    ignored = start + np.flatnonzero(np.isin(rows, pair.echoes))
                    own[row, ignored] = near[row, ignored] = False
                row += 1
            start += len(rows)
        fields = zip(*(pair.query for pair in pairs), strict=True)
        padded = (pad_sequence(list(field), batch_first=True) for field in fields)
        queries = Inputs(*(field.float().to(self._device) for field in padded))
        weights = np.array([pair.weight for pair in pairs], np.float32)
        arrays = (vectors, own, near, positive, refused, weights)
        return Batch(queries, stores, *(torch.from_numpy(array).to(self._device) for array in arrays))


def _rows(case: Case, kind: str, ids: Sequence[str]) -> list[int]:
    records = filter(None, map(case.index.get, ids))
    return [case.index.row(record.id) for record in records if record.kind == kind]


def _pair(case: Case, kind: str, positives: list[int], whitening: Whitening) -> _Pair:
    scan = Scan(case.index, kind, case.query, Predictor(), whitening)
    query = Inputs(*(torch.from_numpy(values).half() for values in scan.inputs))
    hard = best(scan.rough, case.eligible(kind), _HARD)
    negatives, echoes = _rows(case, kind, case.label.negatives), _rows(case, kind, case.label.echoes)
    return _Pair(query, positives, negatives, echoes, hard, case.weight)


def _sample_memories(count: int, pairs: list[_Pair], random: np.random.Generator) -> tuple[Rows, Rows]:
    """Choose a chunk's memories: the rows whose vectors are compared, and the subset whose tokens are too."""
    wanted = [row for pair in pairs for row in (*pair.positives, *pair.negatives, *pair.hard)]
    compared = np.union1d(wanted, random.integers(count, size=_RANDOM))
    if count <= _MAX_NEGATIVES:
        return np.arange(count), compared
    return np.union1d(compared, random.integers(count, size=_MAX_NEGATIVES)), compared
