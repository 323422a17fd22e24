"""Readings thinned for drawing. Each lies in one bucket, which keeps its extremes."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.signals.charts import Counts, Floats, Rows, Samples, Times

_DIGITS = 9  # of a reading, which is all of a float32
_PARTS_BETWEEN_MERGES = 200_000  # buckets


class Buckets:
    def __init__(self) -> None:
        self._parts: list[Rows] = []
        self._merged = self._added = 0
        nothing, no_values = np.empty(0, np.int64), np.empty(0)
        self.add(Samples(nothing, nothing, no_values, no_values, nothing), 1)

    def __len__(self) -> int:
        return self._merged + self._added

    def add(self, samples: Samples, step: int | Times) -> None:
        self.extend(samples.rows(step))

    def extend(self, rows: Rows) -> None:
        self._parts.append(rows)
        self._added += len(rows.chart)
        if self._added > _PARTS_BETWEEN_MERGES:
            self._merge()

    def of(self, chart: int) -> Rows:
        if len(self._parts) > 1:
            self._merge()
        rows = self._parts[0]
        return rows.take(slice(*np.searchsorted(rows.chart, [chart, chart + 1])))

    def _merge(self) -> None:
        rows = Rows._make(map(np.concatenate, zip(*self._parts, strict=True)))
        self._parts.clear()
        self._parts = [rows.merged()]
        self._merged, self._added = len(self._parts[0].chart), 0


class Piece(Struct, frozen=True, kw_only=True):
    """One chart's readings, as columns with a row per bucket."""

    first: Times  # when the bucket's first and last readings were taken
    last: Times
    min: Floats  # NaN, which JSON carries as null, where every reading was bad
    max: Floats
    opening: Floats | None  # the reading at `first`, to set against another signal's
    good: NDArray[np.integer]
    bad: Counts
    low: Floats  # the expected range
    high: Floats
    candidates: Counts
    words: list[str | None] | None = None


def piece(
    readings: Buckets, ranges: Buckets, chart: int, paired: bool, offsets: Buckets | None = None
) -> Piece:
    """`offsets` narrows ranges that are envelopes: it has how far they reached from a reading."""
    read, expected = readings.of(chart), ranges.of(chart)
    low, high = _envelope(read, expected)
    if offsets:
        below, above = _envelope(read, offsets.of(chart))
        low, high = np.maximum(low, read.low + below), np.minimum(high, read.high + above)
        crossed = low > high  # by readings that came too late to be judged
        low[crossed] = high[crossed] = np.nan
    candidates = np.zeros(len(read.first), np.int64)
    if len(read.first):
        rows = np.maximum(np.searchsorted(read.first, expected.first, "right") - 1, 0)
        np.add.at(candidates, rows, expected.flags)
    exact = max(_digits_needed(read.high), _DIGITS)
    with np.errstate(all="ignore"):  # to a thousandth of the band's width
        needed = np.ceil(np.log10(np.fmax(abs(low), abs(high)) / (high - low))) + 4
    digits = np.fmin(needed, exact)
    return Piece(
        first=read.first,
        last=read.last,
        min=_rounded(read.low, exact),
        max=_rounded(read.high, exact),
        opening=_rounded(read.opening, exact) if paired else None,
        good=read.known,
        bad=read.flags,
        low=_rounded(low, digits),
        high=_rounded(high, digits),
        candidates=candidates,
    )


def _envelope(read: Rows, expected: Rows) -> tuple[Floats, Floats]:
    """For each bucket of readings, that of the ranges which hold at its start or begin in it."""
    low, high = np.full((2, len(read.first)), np.nan)
    if len(read.first) and len(expected.first):
        before = np.searchsorted(expected.first, read.first, "right") - 1
        holds = (before >= 0) & (read.first <= expected.last[before])
        low[holds], high[holds] = expected.low[before[holds]], expected.high[before[holds]]
        rows = np.maximum(np.searchsorted(read.first, expected.first, "right") - 1, 0)
        inside = (expected.first >= read.first[rows]) & (expected.first <= read.last[rows])
        np.fmin.at(low, rows[inside], expected.low[inside])
        np.fmax.at(high, rows[inside], expected.high[inside])
    return low, high


def _digits_needed(values: Floats) -> int:
    """Six significant digits, and more where a signal moves little for its size."""
    sizes = np.unique(np.abs(values[np.isfinite(values)]))
    if len(sizes) < 2:
        return 10
    lower, upper = sizes[len(sizes) // 4], sizes[len(sizes) * 3 // 4]
    return int(np.clip(4 + np.log10(upper / (upper - lower)), 6, 15))


def _rounded(values: Floats, digits: int | Floats) -> Floats:
    """Seventeen digits for each value would make a page three times the size."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.maximum(digits - 1 - np.floor(np.log10(np.abs(values))), 0)
        short = np.round(values * scale) / scale
    return np.where(np.isfinite(short), short, values)
