"""Readings as charts take them: a counter's rate beside its count, and buckets with extremes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offnorm.config.settings import Signal
from offnorm.signals.counters import Rates
from offnorm_drivers.block import Block

Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Counts = NDArray[np.int64]
Positions = NDArray[np.intp]


class Samples(NamedTuple):
    """Readings, or the ranges expected of them, with each chart's in order of time."""

    times: Times
    charts: Positions  # twice the signal's position, and one more for its rate
    low: Floats  # both are the value, for a reading
    high: Floats
    flags: Counts  # a bad reading, or a range's candidates

    def take(self, chosen: Positions | NDArray[np.bool_]) -> "Samples":
        return Samples._make(column[chosen] for column in self)

    def rows(self, step: int | Times) -> "Rows":
        """A bucket spans at most `step` ms. Steps that differ must be powers of two."""
        times, charts, low, high, flags = self
        known = (~np.isnan(low)).view(np.int8)
        cells = cell_of(times, step)
        return Rows(charts, cells, times, times, low, low, high, known, flags).merged()


class Rows(NamedTuple):
    """A row per bucket, with each chart's in order of time."""

    chart: Positions
    cell: Times  # neighbours that share it are one bucket
    first: Times
    last: Times
    opening: Floats  # the value at `first`
    low: Floats
    high: Floats
    known: NDArray[np.integer]  # how many had a value
    flags: Counts

    def take(self, chosen: slice | Positions) -> "Rows":
        return Rows._make(column[chosen] for column in self)

    def merged(self) -> "Rows":
        """In order of chart, with one row for each bucket."""
        if not len(self.chart):
            return self
        order = grouped(self.chart)
        chart, cell = self.chart[order], self.cell[order]
        parted = (chart[1:] != chart[:-1]) | (cell[1:] != cell[:-1])
        starts = np.flatnonzero(np.append(True, parted))
        chart, cell = chart[starts], cell[starts]
        return Rows(
            chart,
            cell,
            np.minimum.reduceat(self.first[order], starts),
            np.maximum.reduceat(self.last[order], starts),
            self.opening[order[starts]],
            np.fmin.reduceat(self.low[order], starts),
            np.fmax.reduceat(self.high[order], starts),
            np.add.reduceat(self.known[order], starts, dtype=np.int64),
            np.add.reduceat(self.flags[order], starts, dtype=np.int64),
        )


def grouped(keys: Positions) -> Positions:
    """The order that brings equal keys together. Short keys sort in linear time."""
    return keys.astype(np.min_scalar_type(keys.max(initial=0))).argsort(kind="stable")


def cell_of(times: Times, step: int | Times) -> Times:
    return np.asarray(times // step * (2 * step) + step, np.int64)


def shown_as_rate(signal: Signal) -> bool:
    return signal.counter and signal.detect


class Charts:
    """Sorts what is known of some signals, given by position, onto their charts."""

    def __init__(self, signals: Mapping[int, Signal]) -> None:
        self.counters = [at for at, signal in signals.items() if shown_as_rate(signal)]
        counters = {at: signals[at] for at in self.counters}
        self._rates = Rates(counters, max(counters, default=0) + 1)

    def readings(self, block: Block) -> Samples:
        times, charts, values = block.times, 2 * block.signals, block.values
        if self.counters:
            counts = block.take(np.isin(block.signals, self.counters))
            rates = self._rates.apply(counts)
            shown = ~np.isnan(rates) | np.isnan(counts.values)  # a reset is no bad reading
            times, values = np.append(times, counts.times[shown]), np.append(values, rates[shown])
            charts = np.append(charts, 2 * counts.signals[shown] + 1)
        return Samples(times, charts, values, values, np.isnan(values).view(np.int8))

    def ranges(
        self, times: Times, signals: Positions, low: Floats, high: Floats, candidates: Counts
    ) -> Samples:
        return Samples(times, 2 * signals + np.isin(signals, self.counters), low, high, candidates)
