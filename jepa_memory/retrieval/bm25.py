"""Stemmed BM25 over one user's texts. Scripts without spaces are matched by pairs of characters."""

import math
import threading
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.text.words import word_pattern

_SATURATION = 1.2  # BM25's k1
_LENGTH_PENALTY = 0.5  # BM25's b
_MAX_TERMS = 32  # of a long query, the rarest

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = regex.compile(word_pattern(_UNSPACED), regex.V1)
# A translation table that lower-cases ASCII and turns its punctuation into spaces: far quicker than `_WORD`.
_ASCII_WORDS = bytes(code if chr(code).isalnum() else 32 for code in range(256)).lower()
_RUN = regex.compile(rf"[{_UNSPACED}]+")
_STOP_WORDS = """a about after again all also am an and any are as at be because been before being both but by can could
d did didn do does doesn doing don for from had has have having he her here hers him his how i if im in into is isn it
its ive just ll m me more most much my no not of on or our out re s she should so some such t than that the their them
then there these they this those to too up us ve very was wasn we were what whats when where which while who whom why
will with would you your"""
_STOP = frozenset(_STOP_WORDS.split())
_local = threading.local()  # a stemmer is not safe across threads


def terms(text: str) -> list[str]:
    """Split a text into index terms: stems without stop words, and character bigrams for scripts without spaces."""
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)  # no cache, which would keep erased words
    if text.isascii():
        words, runs = text.encode().translate(_ASCII_WORDS).decode().split(), []
    else:
        text = unicodedata.normalize("NFKC", text).casefold()
        words, runs = _WORD.findall(text), _RUN.findall(text)
    found: list[str] = _local.stemmer.stemWords([word for word in words if word not in _STOP])
    for run in runs:
        found += [run[start : start + 2] for start in range(len(run) - 1)]
        found += [character for character in run if "\u3400" <= character <= "\u9fff"]  # an ideograph is a word too
    return found


@dataclass(frozen=True)
class Matches:
    scores: Array  # [N] BM25, as a share of the query's whole weight
    weights: Array  # [T] each matched term's share of that weight
    terms: NDArray[np.intp]  # [M] with `rows`: which term occurs in which text
    rows: NDArray[np.intp]  # [M]


class Keywords:
    """An inverted index that texts can be appended to."""

    def __init__(self) -> None:
        self._postings: dict[str, array[int]] = {}  # row, count, row, count...
        self._lengths = array("f")
        self._total = 0

    def __len__(self) -> int:
        return len(self._lengths)

    def extend(self, texts: Iterable[str]) -> None:
        for row, text in enumerate(texts, len(self)):
            found = terms(text)
            self._lengths.append(len(found))
            self._total += len(found)
            for term in found:
                posting = self._postings.get(term)
                if posting is None:
                    self._postings[term] = array("i", (row, 1))
                elif posting[-2] == row:
                    posting[-1] += 1
                else:
                    posting.fromlist([row, 1])

    def rarity(self, term: str) -> float:
        """The inverse document frequency, which is above zero."""
        return math.log((len(self) + 1) / (len(self._postings.get(term, ())) / 2 + 0.5))

    def match(self, query: Sequence[str]) -> Matches:
        size = len(self)
        postings = sorted((self._postings[term] for term in query if term in self._postings), key=len)
        unseen = len(query) - len(postings)
        postings = postings[:_MAX_TERMS]
        frequency = np.array([len(posting) // 2 for posting in postings], np.intp)
        rarity = np.log1p((size - frequency + 0.5) / (frequency + 0.5))
        weights = rarity / max(rarity.sum() + min(unseen, _MAX_TERMS) * np.log1p(size), 1e-9)
        entries = np.frombuffer(b"".join(postings), np.int32)
        rows = entries[::2].astype(np.intp)  # converted once, not at each lookup by row
        counts = entries[1::2]
        term = np.repeat(np.arange(len(postings)), frequency)
        length = np.frombuffer(self._lengths, np.float32)[rows] * size / max(self._total, 1)
        saturated = counts * (_SATURATION + 1) / (counts + _SATURATION * (1 + _LENGTH_PENALTY * (length - 1)))
        scores = np.bincount(rows, weights[term] * saturated, minlength=size)
        return Matches(scores.astype(np.float32), weights.astype(np.float32), term, rows)
