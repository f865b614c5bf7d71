"""Everything one user has stored, retired records included, ready to rank."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array, Embedding, Encoder
from jepa_memory.records import Kind, Record
from jepa_memory.retrieval.kind_index import GrowableArray, KindIndex
from jepa_memory.retrieval.passages import embed


class Index:
    """One `KindIndex` for each kind of record. Searches fill caches, so hold a lock around every use."""

    def __init__(self, encoder: Encoder) -> None:
        self.kinds: dict[str, KindIndex] = {kind: KindIndex(partial(embed, encoder)) for kind in get_args(Kind)}
        self._places: dict[str, tuple[KindIndex, int]] = {}
        self._links = GrowableArray()
        self._linked: set[tuple[int, int]] = set()

    def add(self, records: Sequence[Record], embeddings: Sequence[Embedding]) -> None:
        for kind, part in self.kinds.items():
            chosen = [position for position, record in enumerate(records) if record.kind == kind]
            for row, position in enumerate(chosen, len(part)):
                self._places[records[position].id] = part, row
            if chosen:
                part.extend([records[p] for p in chosen], [embeddings[p] for p in chosen])
        self._link(records)

    def replace(self, record: Record) -> None:
        """Update a record whose text is unchanged, and link a fact to the sources that were added after it."""
        part, row = self._places[record.id]
        part.replace(row, record)
        self._link([record])

    def _link(self, records: Sequence[Record]) -> None:
        facts = [record for record in records if record.sources and record.kind == "fact"]
        links = {link for fact in facts for link in self._sources(fact)} - self._linked
        if links:
            self._linked |= links
            self._links.extend(np.array(sorted(links), np.intp))

    def _sources(self, record: Record) -> set[tuple[int, int]]:
        """The (fact row, message row) links of a fact."""
        places = [self._places[source] for source in record.sources if source in self._places]
        return {(self.row(record.id), row) for part, row in places if part is self.kinds["message"]}

    @property
    def links(self) -> NDArray[np.intp]:
        """[L, 2] the row of a fact, and the row of a message that stated it."""
        return self._links.values

    def get(self, id: str) -> Record | None:
        if id not in self._places:
            return None
        part, row = self._places[id]
        return part.records[row]

    def row(self, id: str) -> int:
        """A record's position among those of its kind, in the order that they were stored."""
        return self._places[id][1]

    def among(self, kind: str, ids: Iterable[str]) -> NDArray[np.bool_]:
        """[N] whether each record of a kind has one of these ids."""
        part = self.kinds[kind]
        places = (self._places[id] for id in ids if id in self._places)
        found = np.zeros(len(part), np.bool_)
        found[[row for owner, row in places if owner is part]] = True
        return found

    def vector(self, id: str) -> Array:
        part, row = self._places[id]
        return part.vectors[part["start"][row]]

    def records(self, kind: Kind) -> Sequence[Record]:
        return self.kinds[kind].records

    def nearest(self, vector: Array, kind: Kind, k: int, scope: str | None = None) -> list[tuple[Record, float]]:
        """Find the k nearest current records, of one scope or of all, by plain cosine."""
        part = self.kinds[kind]
        if not part:
            return []
        scores = (part.vectors @ vector)[part["start"]]
        eligible = part["current"] if scope is None else part["current"] & part.in_scope(scope)
        return [(part.records[row], float(scores[row])) for row in best(scores, eligible, k)]

    @property
    def nbytes(self) -> int:
        return 4096 + sum(part.nbytes for part in self.kinds.values())


def best(scores: Array, eligible: NDArray[np.bool_], k: int) -> NDArray[np.intp]:
    """The rows of the k highest eligible scores, best first. Of equals, the earlier row wins."""
    rows = np.flatnonzero(eligible)
    if len(rows) > k > 0:
        eligible_scores = scores if len(rows) == len(scores) else scores[rows]
        kth_best = np.partition(eligible_scores, -k)[-k]
        rows = rows[eligible_scores >= kth_best]
    return rows[np.argsort(-scores[rows], kind="stable")[:k]]
