"""Readings thinned for drawing. Each lies in one bucket, which keeps its extremes."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Counts = NDArray[np.int64]
Positions = NDArray[np.intp]

_DIGITS = 9  # of a reading, which is all of a float32
_PARTS_BETWEEN_MERGES = 200_000  # buckets


class Samples(NamedTuple):
    """Readings, or the ranges expected of them, with each chart's in order of time."""

    times: Times
    charts: Positions
    low: Floats  # both are the value, for a reading
    high: Floats
    flags: Counts  # a bad reading, or a range's candidates

    def take(self, chosen: Positions | NDArray[np.bool_]) -> "Samples":
        return Samples._make(column[chosen] for column in self)


class _Rows(NamedTuple):
    chart: Positions
    cell: Times  # neighbours that share it are one bucket
    first: Times
    last: Times
    opening: Floats  # the value at `first`
    low: Floats
    high: Floats
    known: Counts  # how many had a value
    flags: Counts

    def take(self, chosen: slice | Positions) -> "_Rows":
        return _Rows._make(column[chosen] for column in self)

    def merged(self) -> "_Rows":
        if not len(self.chart):
            return self
        parted = (self.chart[1:] != self.chart[:-1]) | (self.cell[1:] != self.cell[:-1])
        starts = np.flatnonzero(np.append(True, parted))
        return _Rows(
            self.chart[starts],
            self.cell[starts],
            np.minimum.reduceat(self.first, starts),
            np.maximum.reduceat(self.last, starts),
            self.opening[starts],
            np.fmin.reduceat(self.low, starts),
            np.fmax.reduceat(self.high, starts),
            np.add.reduceat(self.known, starts, dtype=np.int64),
            np.add.reduceat(self.flags, starts, dtype=np.int64),
        )


class Buckets:
    def __init__(self) -> None:
        self._parts: list[_Rows] = []
        self._merged = self._added = 0
        nothing, no_values = np.empty(0, np.int64), np.empty(0)
        self.add(Samples(nothing, nothing, no_values, no_values, nothing), 1)

    def __len__(self) -> int:
        return self._merged + self._added

    def add(self, samples: Samples, step: int | Times) -> None:
        """A bucket spans at most `step` ms. Steps that differ must be powers of two."""
        order = _by_chart(samples.charts)
        times, charts, low, high, flags = samples.take(order)
        step = step if isinstance(step, int) else step[order]
        cells = np.asarray(times // step * (2 * step) + step, np.int64)
        rows = _Rows(
            charts, cells, times, times, low, low, high, (~np.isnan(low)).view(np.int8), flags
        )
        self._parts.append(rows.merged())
        self._added += len(self._parts[-1].chart)
        if self._added > _PARTS_BETWEEN_MERGES:
            self._merge()

    def of(self, chart: int) -> _Rows:
        if len(self._parts) > 1:
            self._merge()
        rows = self._parts[0]
        return rows.take(slice(*np.searchsorted(rows.chart, [chart, chart + 1])))

    def _merge(self) -> None:
        rows = _Rows._make(map(np.concatenate, zip(*self._parts, strict=True)))
        self._parts.clear()
        rows = rows.take(_by_chart(rows.chart))
        self._parts = [rows.merged()]
        self._merged, self._added = len(self._parts[0].chart), 0


def _by_chart(charts: Positions) -> Positions:
    return np.argsort(charts.astype(np.uint16), kind="stable")  # short keys sort in linear time


class Piece(Struct, frozen=True, kw_only=True):
    """One chart's readings, as columns with a row per bucket."""

    first: Times  # when the bucket's first and last readings were taken
    last: Times
    min: Floats  # NaN, which JSON carries as null, where every reading was bad
    max: Floats
    opening: Floats | None  # the reading at `first`, to set against another signal's
    good: Counts
    bad: Counts
    low: Floats  # the expected range
    high: Floats
    candidates: Counts
    words: list[str | None] | None = None


def piece(readings: Buckets, ranges: Buckets, chart: int, paired: bool, hold_ms: int = 0) -> Piece:
    """`hold_ms` carries a sampled range on to later readings."""
    read, expected = readings.of(chart), ranges.of(chart)
    low, high = np.full((2, len(read.first)), np.nan)
    candidates = np.zeros(len(read.first), np.int64)
    if len(read.first) and len(expected.first):
        before = np.searchsorted(expected.first, read.first, "right") - 1
        holds = (before >= 0) & (read.first <= expected.last[before] + hold_ms)
        low[holds], high[holds] = expected.low[before[holds]], expected.high[before[holds]]
        rows = np.maximum(np.searchsorted(read.first, expected.first, "right") - 1, 0)
        inside = (expected.first >= read.first[rows]) & (expected.first <= read.last[rows])
        np.fmin.at(low, rows[inside], expected.low[inside])
        np.fmax.at(high, rows[inside], expected.high[inside])
        np.add.at(candidates, rows, expected.flags)
    digits = _digits_needed(read.high)
    exact = max(digits, _DIGITS)
    return Piece(
        first=read.first,
        last=read.last,
        min=_rounded(read.low, exact),
        max=_rounded(read.high, exact),
        opening=_rounded(read.opening, exact) if paired else None,
        good=read.known,
        bad=read.flags,
        low=_rounded(low, digits - 1),
        high=_rounded(high, digits - 1),
        candidates=candidates,
    )


def _digits_needed(values: Floats) -> int:
    """Six significant digits, and more where a signal moves little for its size."""
    sizes = np.unique(np.abs(values[np.isfinite(values)]))
    if len(sizes) < 2:
        return 10
    lower, upper = sizes[len(sizes) // 4], sizes[len(sizes) * 3 // 4]
    return int(np.clip(4 + np.log10(upper / (upper - lower)), 6, 15))


def _rounded(values: Floats, digits: int) -> Floats:
    """Seventeen digits for each value would make a page three times the size."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.maximum(digits - 1 - np.floor(np.log10(np.abs(values))), 0)
        short = np.round(values * scale) / scale
    return np.where(np.isfinite(short), short, values)
