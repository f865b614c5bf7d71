"""One query against one user's records of one kind: the scores that retrievers and signals share."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.encoders.tokens import stacked, unpacked
from jepa_memory.retrieval.bm25 import Matches, terms
from jepa_memory.retrieval.index import Index
from jepa_memory.retrieval.predictor import Inputs, Prediction, Predictor
from jepa_memory.retrieval.query import TURNS, Query
from jepa_memory.retrieval.whitening import Whitening

Rows = NDArray[np.intp]

_MAX_TOKENS = 24  # of a long query, the rarest
_COMMON, _RAREST = 1.0, 4.0  # the rarity of a stop word or a speaker's name, and the most that a word's can be
_ONE_THREAD = 500_000  # multiplications in a product, up to which OpenBLAS runs it on one thread


class Match(NamedTuple):
    """How well some records fit the prediction."""

    pooled: Array  # [C] the cosine with the predicted vector
    by_token: Array  # [C, T] each predicted token's best cosine among a record's tokens
    tokens: Array  # [C] their weighted mean
    score: Array  # [C] `pooled` and `tokens`, interpolated by the predictor's trust


class Scan:
    """Each score is computed when it is first asked for."""

    def __init__(self, index: Index, kind: str, query: Query, predictor: Predictor, whitening: Whitening) -> None:
        self.index, self.kind, self.query, self.predictor, self.whitening = index, kind, query, predictor, whitening
        self.part = index.kinds[kind]
        self.whitener = self.part.whitener(whitening)
        self._others: dict[str, Scan] = {}

    def of(self, kind: str) -> "Scan":
        """The same query against the records of a kind."""
        if kind != self.kind and kind not in self._others:
            self._others[kind] = Scan(self.index, kind, self.query, self.predictor, self.whitening)
        return self._others.get(kind, self)

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(terms(self.query.text)))

    @cached_property
    def named(self) -> dict[int, frozenset[str]]:
        """The speakers whom the query names, by code."""
        return {code: name for code, name in enumerate(self.part.names) if not name.isdisjoint(self.terms)}

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset().union(*self.named.values())

    @cached_property
    def matches(self) -> Matches:
        """BM25 matches, without speakers' names: as a keyword, "Ana" would find the other speaker's "Hi, Ana"."""
        return self.part.keywords.match([term for term in self.terms if term not in self._names])

    @cached_property
    def keywords(self) -> Array:
        """[N] BM25, as a share of the best."""
        scores: Array = self.matches.scores / max(self.matches.scores.max(), 0.1)
        return scores

    @cached_property
    def read_tokens(self) -> tuple[Rows, Array]:
        """The places of the query's tokens that the predictor reads, and the rarity of each."""
        keywords = self.part.keywords
        by_word = {}
        for word in set(self.query.words):
            rarities = [keywords.rarity(term) for term in terms(word) if term not in self._names]
            by_word[word] = min(max(rarities, default=_COMMON), _RAREST)
        rarity = np.array([by_word[word] for word in self.query.words], np.float32)
        places = np.sort(np.argsort(-rarity, kind="stable")[:_MAX_TOKENS])
        return places, rarity[places]

    @cached_property
    def inputs(self) -> Inputs[Array]:
        query = self.query
        places, rarity = self.read_tokens
        whitened = self.whitener.whiten(np.concatenate([query.vector[None], query.earlier, query.tokens[places]]))
        first_token = 1 + len(query.earlier)
        earlier = np.zeros((TURNS, len(query.vector)), np.float32)
        earlier[TURNS - len(query.earlier) :] = whitened[1:first_token]
        store = np.array([self.kind == "message", Whitening().strength(len(self.part))], np.float32)
        return Inputs(whitened[0], earlier, whitened[first_token:], rarity, store)

    @cached_property
    def prediction(self) -> Prediction[Array]:
        return self.predictor(self.inputs)

    @cached_property
    def _by_passage(self) -> Array:
        return self.whitener.scan(self.part.vectors, self.prediction.vector)

    @cached_property
    def dense(self) -> Array:
        """[N] the cosine with the predicted vector."""
        return self.part.by_record(self._by_passage)

    @cached_property
    def z(self) -> Array:
        """[N] `dense`, standardised."""
        z: Array = self.dense - self.dense.sum() / len(self.part)
        z /= math.sqrt((z * z).sum() / len(z)) + 0.02
        return z

    @cached_property
    def rough(self) -> Array:
        """[N] a score that is cheap for every record, to pick the candidates by."""
        return self.z + 2 * self.keywords

    def passages(self, rows: Rows) -> Rows:
        """For each record, which of its passages is nearest to the predicted vector."""
        return self.part.best_passages(self._by_passage, rows)

    def match(self, rows: Rows) -> Match:
        """Compare these records' tokens with the predicted ones. A long record counts as its nearest passage."""
        prediction = self.prediction
        pooled = self.dense[rows]
        passages = self.passages(rows)
        width = len(prediction.vector)
        packed, counts = stacked(self.part.codes(rows, passages), width)
        if self.predictor.projects:
            vectors = self.whitener.whiten(self.part.vectors[self.part["start"][rows] + passages])
            vectors, tokens = self.predictor.project(vectors, unpacked(packed, width))
            pooled = vectors @ prediction.vector
            cosines = tokens @ prediction.tokens.T
        else:
            cosines = _cosines(packed, prediction.tokens)
        by_token = np.maximum.reduceat(cosines, np.cumsum(counts) - counts)
        mean = by_token @ prediction.weights
        return Match(pooled, by_token, mean, pooled + prediction.trust * (mean - pooled))

    @property
    def reranks(self) -> bool:
        """Whether `match` can give other scores than `dense`."""
        return bool(self.prediction.trust) or self.predictor.projects


def _cosines(packed: NDArray[np.uint8], predicted: Array) -> Array:
    """[M, T] cosines of packed and predicted tokens, in blocks that stay in the CPU's cache when unpacked.

    A larger block would also wake a second BLAS thread, which spins on and slows the next query's encoding.
    """
    cosines = np.empty((len(packed), len(predicted)), np.float32)
    columns = np.ascontiguousarray(predicted.T)
    block = max(_ONE_THREAD // predicted.size, 1)
    for start in range(0, len(packed), block):
        tokens = unpacked(packed[start : start + block], len(columns))
        np.matmul(tokens, columns, out=cosines[start : start + block])
    return cosines
