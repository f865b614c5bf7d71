"""Picks the candidates for a query, and computes their signals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jepa_memory.encoders import Array
from jepa_memory.retrieval.index import best
from jepa_memory.retrieval.kind_index import KindIndex
from jepa_memory.retrieval.scan import Rows, Scan
from jepa_memory.retrieval.signals import COLUMN, FUNCTIONS, NAMES, Signals

SHORTLIST = 128
_CHEAP_GROUPS = ("speaker", "dates", "facts")  # computed for every record, to help pick the candidates
_CHEAP_WEIGHTS = {"speaker": 1, "date_after": 3, "fact": 2}  # by signal


@dataclass(frozen=True)
class Shortlist:
    part: KindIndex
    rows: Rows  # [C]
    signals: Array  # [C, len(NAMES)]


def shortlist(scan: Scan, eligible: NDArray[np.bool_], size: int = SHORTLIST) -> Shortlist:
    """Pick candidates by a few cheap signals, and compute the other signals for those alone."""
    cheap = {name: values for group in _CHEAP_GROUPS for name, values in FUNCTIONS[group](scan, slice(None)).items()}
    rows = _candidates(scan, cheap, eligible, size)
    signals = {name: values[rows] if isinstance(values, np.ndarray) else values for name, values in cheap.items()}
    for group, compute in FUNCTIONS.items():
        if group not in _CHEAP_GROUPS:
            signals |= compute(scan, rows)
    table = np.zeros((len(NAMES), len(rows)), np.float32)
    for name, values in signals.items():
        table[COLUMN[name]] = values
    return Shortlist(scan.part, rows, table.T)


def _candidates(scan: Scan, cheap: Signals, eligible: NDArray[np.bool_], size: int) -> Rows:
    rough = sum((weight * cheap[name] for name, weight in _CHEAP_WEIGHTS.items() if name in cheap), scan.rough)
    if scan.kind == "message":  # a turn gains from its neighbours' scores
        padded = np.zeros(len(rough) + 1, np.float32)  # the last entry is for -1, "no neighbour"
        np.maximum(scan.rough, 0, out=padded[:-1])
        rough = rough + (0.5 * padded[scan.part["previous"]] + 0.25 * padded[scan.part["next"]])
    if not scan.query.encodable:  # z is then mostly noise, and must not crowd a match out
        rough = rough + 100 * scan.keywords
    return best(rough, eligible, size)
