"""The latest good readings of each signal that has a limit, to show how it came to pass it."""

from collections.abc import Collection

import numpy as np

from offnorm_drivers.block import Block

TRACE_LENGTH = 20


class LeadUp:
    def __init__(self, count: int, limited: Collection[int]) -> None:
        self._rows = np.full(count, -1)
        self._rows[list(limited)] = np.arange(len(limited))
        self._rings = np.full((len(limited), TRACE_LENGTH), np.nan)
        self._counts = np.zeros(len(limited), np.int64)

    def add(self, block: Block) -> None:
        rows = self._rows[block.signals]
        kept = np.flatnonzero((rows >= 0) & ~np.isnan(block.values))
        kept = kept[np.argsort(rows[kept], kind="stable")]
        rows = rows[kept]
        places = self._counts[rows] + np.arange(len(rows)) - rows.searchsorted(rows)
        self._rings[rows, places % TRACE_LENGTH] = block.values[kept]
        self._counts[rows] = places + 1

    def of(self, position: int) -> list[float]:
        row = self._rows[position]
        ring, count = self._rings[row].tolist(), int(self._counts[row])
        oldest = count % TRACE_LENGTH
        return list(ring[:count] if count < TRACE_LENGTH else ring[oldest:] + ring[:oldest])
