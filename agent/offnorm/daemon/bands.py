"""Sums up the band of every reading in a few rows a minute, which is all that can be stored.

A row covers a stretch of one signal's readings that all lay on one side of their band, or inside.
It has two envelopes of the band: as it lay, which is exact for a steady one, and as seen from each
reading, which stays close to one that moves with the load. A chart draws what the two share.
"""

import numpy as np

from offnorm.checks.judged import Judged
from offnorm.signals.arrays import Flags, Floats
from offnorm.signals.charts import grouped
from offnorm.store.chunks import RANGES, Table, table_of
from offnorm.times import MINUTE

MOST_STRETCHES = 10  # of a signal in a minute; the last takes in all that are left
_MOST_AT_ONCE = 2000  # readings, so that the working arrays stay small
_OFFSET_BITS = 8  # finer than a pixel, and the rest would not compress
_EXPONENTS = 1100  # added to that of any float, it is positive
_SIGNAL, _MINUTE, _SIDE, _CANDIDATES, _EXTENTS = range(5)


class Bands:
    """Of one machine."""

    def __init__(self) -> None:
        # A column per stretch. Each least is negated, so that merging takes only maxima.
        self._stretches = np.empty((_EXTENTS + 9, 0))

    def add(self, judged: Judged) -> None:
        for start in range(0, len(judged.times), _MOST_AT_ONCE):
            self._add(judged, slice(start, start + _MOST_AT_ONCE))

    def _add(self, judged: Judged, part: slice) -> None:
        times, low, high = judged.times[part], judged.low[part], judged.high[part]
        below, above = judged.values[part] - low, high - judged.values[part]
        # Outside the band, where a reader looks closely, its width is followed to a factor of two.
        width = np.frexp(high - low)[1] + _EXPONENTS
        side = ((below < 0) - 1 * (above < 0)) * width + np.isnan(low) / 2 + np.isnan(high) / 4
        keys = judged.signals[part], times // MINUTE, side, judged.candidate[part]
        new = np.array(
            [*keys, -times, times, low, -high, (below < 0) | (above < 0), -low, high, below, above]
        )
        table = np.hstack([self._stretches, new])
        table = table.take(grouped(table[_SIGNAL].astype(np.intp)), axis=1)
        changes = np.ones((_CANDIDATES, table.shape[1]), np.bool_)
        changes[:, 1:] = table[:_CANDIDATES, 1:] != table[:_CANDIDATES, :-1]
        starts = np.flatnonzero(changes.any(axis=0))
        ranks, opens = np.arange(len(starts)), changes[:_SIDE, starts].any(axis=0)
        starts = starts[ranks - np.maximum.accumulate(ranks * opens) < MOST_STRETCHES]
        self._stretches = np.maximum.reduceat(table, starts, axis=1)
        self._stretches[_CANDIDATES] = np.add.reduceat(table[_CANDIDATES], starts)

    def take(self, now: int | None = None) -> Table:
        """With `now`, the stretches of that minute stay, since they may grow."""
        stays: Flags = self._stretches[_MINUTE] == (np.nan if now is None else now // MINUTE)
        if stays.all():
            return np.empty(0, RANGES)
        ended, self._stretches = self._stretches[:, ~stays], self._stretches[:, stays]
        first, last, inner_low, inner_high, any_out, low, high, below, above = ended[_EXTENTS:]
        # Where a band moved and the readings flickered, no envelope has each on its side.
        moved = (inner_low > -low) | (inner_high > -high)
        ended[-4:, moved & (any_out > 0) & ~(below < 0) & ~(above < 0)] = np.nan
        envelopes = -_rounded_up(low), _rounded_up(high), *_rounded_up(ended[-2:], _OFFSET_BITS)
        columns = [-first, first + last, ended[_SIGNAL], *envelopes, ended[_CANDIDATES]]
        worth_keeping = ~np.isnan(np.fmax(low, high)) | (ended[_CANDIDATES] > 0)
        return table_of(RANGES, columns).compress(worth_keeping)


def _rounded_up(values: Floats, bits: int = 24) -> Floats:
    """So that a float32 holds it, and no reading changes sides by that."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.ceil(fractions * 2**bits), exponents - bits))
