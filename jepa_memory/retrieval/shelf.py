"""One user's records of one kind, laid out in arrays for ranking."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.records import Record
from jepa_memory.retrieval.growing import Growing
from jepa_memory.retrieval.keywords import Keywords
from jepa_memory.retrieval.space import Space, Whitening

_COLUMNS = np.dtype(
    [
        ("start", "i4"),  # the record's first row among the vectors
        ("current", "?"),
        ("assistant", "?"),
        ("category", "i4"),  # these three are codes; 0 is none
        ("speaker", "i4"),
        ("session", "i4"),
        ("previous", "i4"),  # rows of the neighbouring turns in the session; -1 is none
        ("next", "i4"),
        ("turn", "i4"),
        ("day", "i4"),  # an ordinal; 0 is undated
    ],
    align=True,
)
_WORD = re.compile(r"[a-z]+")
_SELF = frozenset({"i", "my", "me", "we", "our", "im", "ive"})
_OTHER = frozenset({"you", "your", "u", "ur"})
_TIME_WORDS = """yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year
years monday tuesday wednesday thursday friday saturday sunday"""
_TIME = frozenset(_TIME_WORDS.split())
_PROPER = re.compile(r"[a-z,] [\"“]?[A-Z][a-z]")
STYLE = ("length", "asks", "about_self", "about_other", "tells_time", "names")


def style(text: str) -> tuple[float, ...]:
    """What sort of sentence this is, whatever its subject."""
    words = _WORD.findall(text.lower())
    return (
        math.log1p(len(text.encode()) / 40),
        float("?" in text or "？" in text),
        math.log1p(sum(map(_SELF.__contains__, words))),
        math.log1p(sum(map(_OTHER.__contains__, words))),
        float(not _TIME.isdisjoint(words)),
        math.log1p(len(_PROPER.findall(text))),
    )


class Shelf:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.speakers: dict[str | None, int] = {None: 0}
        self._categories: dict[str | None, int] = {None: 0}
        self._sessions: dict[str | None, int] = {None: 0}
        self._last_turn: dict[int, tuple[int, int]] = {}  # session: row, turn
        self._vectors, self._columns, self._styles = Growing(), Growing(), Growing()
        self._keywords = Keywords()
        self._space: Space | None = None
        self._text_bytes = 0

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns.values[column]

    def extend(self, records: Sequence[Record], vectors: Sequence[Array]) -> None:
        first, start, rows = len(self), len(self.vectors), []
        for row, (record, passages) in enumerate(zip(records, vectors, strict=True), first):
            session = _code(self._sessions, record.session) if record.kind == "message" else 0
            previous, turn = self._last_turn.get(session, (-1, -1))
            if session:
                self._last_turn[session] = (row, turn + 1)
            rows.append((start, *self._labels(record), session, previous, -1, turn + 1, _day(record)))
            start += len(passages)
            self._text_bytes += len(record.text)
        self.records += records
        self._vectors.extend(np.concatenate(vectors, dtype=np.float32))
        self._columns.extend(np.array(rows, _COLUMNS))
        following = first + np.flatnonzero(self["previous"][first:] >= 0)
        self["next"][self["previous"][following]] = following

    def replace(self, row: int, record: Record) -> None:
        self.records[row] = record
        self["current"][row], self["assistant"][row], self["category"][row], self["speaker"][row] = self._labels(record)
        self["day"][row] = _day(record)

    def _labels(self, record: Record) -> tuple[bool, bool, int, int]:
        category, speaker = _code(self._categories, record.category), _code(self.speakers, record.speaker)
        return record.until is None, record.role == "assistant", category, speaker

    @property
    def vectors(self) -> Array:
        """[V, D], the passages of long texts included."""
        return self._vectors.values

    def by_record(self, scores: Array) -> Array:
        """[..., V] to [..., N]: a record scores as its best passage."""
        return scores if scores.shape[-1] == len(self) else np.maximum.reduceat(scores, self["start"], axis=-1)

    # What follows is brought up to date when a search needs it, so that writes stay cheap.

    def space(self, whitening: Whitening) -> Space:
        if self._space is None or self._space.key != (whitening, whitening.basis(len(self.vectors))):
            self._space = Space(self.vectors, whitening)
        return self._space

    @property
    def keywords(self) -> Keywords:
        self._keywords.extend(record.text for record in self.records[len(self._keywords) :])
        return self._keywords

    @property
    def styles(self) -> Array:
        """[N, len(STYLE)]"""
        if new := self.records[len(self._styles.values) :]:
            self._styles.extend(np.array([style(record.text) for record in new], np.float32))
        return self._styles.values

    @property
    def nbytes(self) -> int:
        """An estimate, with room for the space and the keywords whether or not they are built yet."""
        return self._vectors.nbytes + self.vectors[:64].nbytes + 4 * self._text_bytes + 800 * len(self)


def _code(codes: dict[str | None, int], name: str | None) -> int:
    return codes.setdefault(name, len(codes))


def _day(record: Record) -> int:
    return record.at.toordinal() if record.at else 0
