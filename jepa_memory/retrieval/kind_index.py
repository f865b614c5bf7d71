"""One user's records of one kind, laid out in arrays for ranking."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array, Embedding
from jepa_memory.records import Record, Where, typed
from jepa_memory.retrieval.bm25 import Keywords, terms
from jepa_memory.retrieval.labels import LabelSets
from jepa_memory.retrieval.whitening import Whitener, Whitening

Embed = Callable[[Sequence[Record]], list[Embedding]]

_COLUMNS = {
    "start": np.intp,  # the record's first row among the vectors
    "current": np.bool_,
    "assistant": np.bool_,
    "category": np.intp,  # these three are codes; 0 is none
    "speaker": np.intp,
    "session": np.intp,
    "previous": np.intp,  # rows of the neighbouring turns in the session; -1 is none
    "next": np.intp,
    "turn": np.int32,
    "day": np.int32,  # an ordinal; 0 is undated
    "at": np.float64,  # the rest are for filters. A timestamp; NaN is undated
    "labels": np.intp,  # the code of the category, the session and the tags together
    "scope": np.intp,
}
_LETTERS_ONLY = bytes(code if bytes([code]).islower() else 32 for code in range(256))  # all but a to z become spaces
_SELF = frozenset(b"i my me we our im ive".split())
_OTHER = frozenset(b"you your u ur".split())
_TIME_WORDS = b"""yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year
years monday tuesday wednesday thursday friday saturday sunday"""
_TIME = frozenset(_TIME_WORDS.split())
_PROPER = re.compile(r"[a-z,] [\"“]?[A-Z][a-z]")
STYLE = ("length", "asks", "about_self", "about_other", "tells_time", "names")


def style(text: str) -> tuple[float, ...]:
    """Measure the `STYLE` features: what sort of sentence this is, whatever its subject."""
    words = text.lower().encode().translate(_LETTERS_ONLY).split()
    return (
        math.log1p(len(text.encode()) / 40),
        float("?" in text or "？" in text),
        math.log1p(sum(map(_SELF.__contains__, words))),
        math.log1p(sum(map(_OTHER.__contains__, words))),
        float(not _TIME.isdisjoint(words)),
        math.log1p(len(_PROPER.findall(text))),
    )


class GrowableArray:
    """An array that grows in place, with amortised copying."""

    def __init__(self) -> None:
        self._buffer: NDArray[Any] = np.empty(0, np.float32)
        self.values = self._buffer
        self.expected = 0  # the final row count, if known: it saves reallocations, which hold the rows twice

    def extend(self, rows: NDArray[Any]) -> None:
        """Append rows. The first ones are kept, not copied."""
        size = len(self.values)
        end = size + len(rows)
        if not size:
            self._buffer = rows
        else:
            if end > len(self._buffer):
                self._buffer = np.empty((max(end, self.expected) * 5 // 4, *rows.shape[1:]), rows.dtype)
                self._buffer[:size] = self.values
            self._buffer[size:end] = rows
        self.values = self._buffer[:end]

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes


class Totals:
    """Counts that searches share, cached until the next write."""

    def __init__(self, category: NDArray[np.intp], session: NDArray[np.intp], day: NDArray[np.int32]) -> None:
        self.category_sizes = np.maximum(np.bincount(category), 1)
        self.session_sizes = np.bincount(session)
        self.last_day = int(day.max())
        self._day = day

    @cached_property
    def days(self) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """The distinct days, and each record's place among them."""
        return np.unique(self._day, return_inverse=True)


class KindIndex:
    def __init__(self, embed: Embed) -> None:
        self.records: list[Record] = []
        self._embed = embed
        self._codes: list[tuple[bytes, ...]] = []
        self._code_bytes = 0
        self.speakers: dict[str | None, int] = {None: 0}
        self._categories: dict[str | None, int] = {None: 0}
        self._sessions: dict[str | None, int] = {None: 0}
        self._label_sets, self._scopes = LabelSets(), LabelSets()
        self._last_turn: dict[int, tuple[int, int]] = {}  # session: row, turn
        self._vectors, self._styles = GrowableArray(), GrowableArray()
        self._columns = {name: GrowableArray() for name in _COLUMNS}
        self._names: list[frozenset[str]] = []
        self._keywords = Keywords()
        self._whitener: Whitener | None = None
        self._text_bytes = 0

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column].values

    def expect(self, vectors: int) -> None:
        self._vectors.expected = vectors

    def extend(self, records: Sequence[Record], embeddings: Sequence[Embedding]) -> None:
        first, start = len(self), len(self.vectors)
        rows = []
        for row, (record, embedding) in enumerate(zip(records, embeddings, strict=True), first):
            session = _code(self._sessions, record.session) if record.kind == "message" else 0
            previous, turn = self._last_turn.get(session, (-1, -1))
            if session:
                self._last_turn[session] = (row, turn + 1)
            ranking, filters = self._ranking_fields(record), self._filter_fields(record)
            rows.append((start, *ranking, session, previous, -1, turn + 1, _day(record), *filters))  # as in _COLUMNS
            start += len(embedding.vectors)
            self._code_bytes += sum(map(len, embedding.codes))
            self._text_bytes += len(record.text) + len(record.scope)
        self.records += records
        self._codes += [each.codes for each in embeddings]
        self._vectors.extend(np.concatenate([each.vectors for each in embeddings], dtype=np.float32))
        for (name, dtype), values in zip(_COLUMNS.items(), zip(*rows, strict=True), strict=True):
            self._columns[name].extend(np.array(values, dtype))
        vars(self).pop("totals", None)
        following = first + np.flatnonzero(self["previous"][first:] >= 0)
        self["next"][self["previous"][following]] = following

    def replace(self, row: int, record: Record) -> None:
        self.records[row] = record
        ranking = self._ranking_fields(record)
        self["current"][row], self["assistant"][row], self["category"][row], self["speaker"][row] = ranking
        self["day"][row] = _day(record)
        self["at"][row], self["labels"][row], self["scope"][row] = self._filter_fields(record)
        vars(self).pop("totals", None)

    def _ranking_fields(self, record: Record) -> tuple[bool, bool, int, int]:
        category, speaker = _code(self._categories, record.category), _code(self.speakers, record.speaker)
        return record.until is None, record.role == "assistant", category, speaker

    def _filter_fields(self, record: Record) -> tuple[float, int, int]:
        labels = self._label_sets.code((record.category, record.session, record.tags), _filter_labels(record))
        scope = self._scopes.code(record.scope, _metadata_labels(record))
        return record.at.timestamp() if record.at else math.nan, labels, scope

    def labelled(self, field: str, value: str) -> NDArray[np.bool_]:
        """[N] whether each record has this "category", "session" or "tag"."""
        return self._label_sets.has((field, value)).take(self["labels"])

    def in_scope(self, scope: str) -> NDArray[np.bool_]:
        """[N] whether each record has exactly this metadata."""
        return np.equal(self["scope"], self._scopes.find(scope))

    def matching(self, where: Where) -> NDArray[np.bool_]:
        """[N] whether each record's metadata passes `where`, as in `records.matches`. `where` is not empty."""
        scopes = self._scopes
        each = [~scopes.has(key) if value is None else scopes.has((key, typed(value))) for key, value in where.items()]
        passing: NDArray[np.bool_] = np.logical_and.reduce(each)
        return passing.take(self["scope"])

    @property
    def vectors(self) -> Array:
        """[V, D], the passages of long texts included."""
        return self._vectors.values

    def by_record(self, scores: Array) -> Array:
        """Reduce scores [..., V] to [..., N], taking each record's best passage."""
        return scores if scores.shape[-1] == len(self) else np.maximum.reduceat(scores, self["start"], axis=-1)

    def best_passages(self, scores: Array, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """For each of these records, which of its passages has the highest of the scores [V]."""
        passages = np.zeros(len(rows), np.intp)
        if len(self.vectors) > len(self):
            starts, ends = self._extents(rows)
            for place in np.flatnonzero(ends - starts > 1):
                passages[place] = scores[starts[place] : ends[place]].argmax()
        return passages

    def _extents(self, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The start and the end of each record's rows among the vectors."""
        following = self["start"].take(rows + 1, mode="clip")
        return self["start"][rows], np.where(rows + 1 < len(self), following, len(self.vectors))

    def codes(self, rows: NDArray[np.intp], passages: NDArray[np.intp]) -> list[bytes]:
        """The token codes of one passage of each record. Those that an older store still lacks are made here."""
        missing = [row for row in rows.tolist() if not self._codes[row]]
        if missing:
            for row, embedding in zip(missing, self._embed([self.records[row] for row in missing]), strict=True):
                self._codes[row] = embedding.codes
        chosen = zip((self._codes[row] for row in rows.tolist()), passages.tolist(), strict=True)
        # A record that was embedded again just now may have fewer passages than its stored vectors.
        return [codes[passage] if passage < len(codes) else codes[0] for codes, passage in chosen]

    def by_category(self, scores: Array) -> NDArray[np.floating]:
        """Average scores [N] by category, which gives the score of each category's centroid."""
        means = np.bincount(self["category"], scores) / self.totals.category_sizes
        means[0] = 0
        return means

    def cosines(self, whitener: Whitener, raw: Array, whitened: Array, rows: NDArray[np.intp]) -> Array:
        """[1 + Q, rows]: `Whitener.cosines` for a few records, each as its best passage."""
        if len(self.vectors) == len(self):
            return whitener.cosines(self.vectors, raw, whitened, rows)
        starts, ends = self._extents(rows)
        counts = ends - starts
        firsts = np.cumsum(counts) - counts
        passages = np.arange(counts.sum()) + np.repeat(starts - firsts, counts)
        return np.maximum.reduceat(whitener.cosines(self.vectors, raw, whitened, passages), firsts, axis=-1)

    # What follows is brought up to date when a search needs it, so that writes stay cheap.

    def whitener(self, whitening: Whitening) -> Whitener:
        if self._whitener is None or self._whitener.key != (whitening, whitening.basis(len(self.vectors))):
            self._whitener = Whitener(self.vectors, whitening)
        return self._whitener

    @cached_property
    def totals(self) -> Totals:
        return Totals(self["category"], self["session"], self["day"])

    @property
    def names(self) -> list[frozenset[str]]:
        """The terms of each speaker's name, by speaker code."""
        self._names += [frozenset(terms(name or "")) for name in islice(self.speakers, len(self._names), None)]
        return self._names

    @property
    def keywords(self) -> Keywords:
        self._keywords.extend(record.text for record in self.records[len(self._keywords) :])
        return self._keywords

    @property
    def styles(self) -> Array:
        """[N, len(STYLE)] the style features of each record."""
        new = self.records[len(self._styles.values) :]
        if new:
            self._styles.extend(np.array([style(record.text) for record in new], np.float32))
        return self._styles.values

    @property
    def nbytes(self) -> int:
        """An estimate, with room for the whitener and the keywords whether or not they are built yet."""
        embedded = self._vectors.nbytes + self._code_bytes
        return embedded + self.vectors[:64].nbytes + 4 * self._text_bytes + 900 * len(self)


def _code(codes: dict[str | None, int], name: str | None) -> int:
    return codes.setdefault(name, len(codes))


def _filter_labels(record: Record) -> Iterator[Hashable]:
    yield "category", record.category
    yield "session", record.session
    for tag in record.tags:
        yield "tag", tag


def _metadata_labels(record: Record) -> Iterator[Hashable]:
    for key, value in record.metadata.items():
        yield key
        yield key, typed(value)


def _day(record: Record) -> int:
    return record.at.toordinal() if record.at else 0
