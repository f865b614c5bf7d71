"""Finds the records that have a label, such as a tag or an entry of metadata, without visiting each record."""

from array import array
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray


class LabelSets:
    """Gives each distinct set of labels a code, and lists the codes that have each label."""

    def __init__(self) -> None:
        self._codes: dict[Hashable, int] = {}
        self._having: dict[Hashable, array[int]] = {}

    def code(self, name: Hashable, labels: Iterable[Hashable]) -> int:
        """The code of the set with this name. `labels` is read only if the name is new."""
        if name not in self._codes:
            for label in labels:
                self._having.setdefault(label, array("q")).append(len(self._codes))
            self._codes[name] = len(self._codes)
        return self._codes[name]

    def find(self, name: Hashable) -> int:
        """The code of a set, or -1 if no record has it."""
        return self._codes.get(name, -1)

    def has(self, label: Hashable) -> NDArray[np.bool_]:
        """By code, whether the set has this label."""
        found = np.zeros(len(self._codes), np.bool_)
        if label in self._having:
            found[np.array(self._having[label])] = True
        return found
