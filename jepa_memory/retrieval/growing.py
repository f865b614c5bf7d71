"""An array that a write extends in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Growing:
    def __init__(self) -> None:
        self._buffer: NDArray[Any] = np.empty(0, np.float32)
        self.values = self._buffer
        self.expected = 0  # rows in all, where that is known: growing to it step by step would hold them twice

    def extend(self, rows: NDArray[Any]) -> None:
        """The first rows are kept, not copied."""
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
