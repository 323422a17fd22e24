"""Readings thinned for drawing. A bucket keeps its extremes, so no spike is lost."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm_drivers.block import Block

Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Counts = NDArray[np.int64]
Positions = NDArray[np.intp]

# How each column of a bucket takes in another value.
_COMBINE: dict[str, np.ufunc] = {
    "first": np.fmin,
    "last": np.fmax,
    "min": np.fmin,
    "max": np.fmax,
    "bad": np.add,
    "low": np.fmin,
    "high": np.fmax,
    "candidates": np.add,
}


class Piece(Struct, frozen=True, kw_only=True):
    """One signal from `since` up to `until`, as columns with a row per bucket that has readings."""

    signal: str
    since: int
    until: int
    first: Times  # when the bucket's first and last readings were taken
    last: Times
    min: Floats  # NaN, which JSON carries as null, where every reading was bad
    max: Floats
    bad: Counts
    low: Floats  # the expected range
    high: Floats
    candidates: Counts


class Buckets:
    """`count` buckets of `step` ms for each of the signals at `positions`; others are ignored."""

    def __init__(self, positions: Sequence[int], since: int, step: int, count: int) -> None:
        self.positions = list(positions)
        self.since, self.step, self._count = since, step, count
        # The last entry stands for every later position.
        self._row_of = np.full(max(positions, default=0) + 2, -1, np.intp)
        self._row_of[self.positions] = np.arange(len(positions))
        self._columns = {name: self._empty(name) for name in _COMBINE}

    @property
    def until(self) -> int:
        return self.since + self.step * self._count

    def reach(self, time: int) -> None:
        """Halve the resolution until `time` fits. Needs an even count of buckets."""
        while time >= self.until:
            for name, combine in _COMBINE.items():
                old, self._columns[name] = self._columns[name], self._empty(name)
                self._columns[name][:, : self._count // 2] = combine(old[:, ::2], old[:, 1::2])
            self.step *= 2

    def add_readings(self, block: Block) -> None:
        times, values = block.times.astype(np.float64), block.values
        columns = {"first": times, "last": times, "min": values, "max": values}
        self._add(block.times, block.signals, columns | {"bad": np.isnan(values).astype(float)})

    def add_ranges(
        self, times: Times, signals: Positions, low: Floats, high: Floats, candidates: Floats
    ) -> None:
        self._add(times, signals, {"low": low, "high": high, "candidates": candidates})

    def piece(self, position: int, name: str, hold_ms: int = 0, until: int | None = None) -> Piece:
        """`hold_ms` carries a sampled range into later buckets. `until` is how far was read."""
        row = {key: column[self._row_of[position]] for key, column in self._columns.items()}
        used = np.flatnonzero(~np.isnan(row["first"]))
        known = np.where(np.isnan(row["low"]), 0, np.arange(self._count))
        source = np.maximum.accumulate(known)[used]
        source = np.where((used - source) * self.step <= hold_ms, source, used)
        digits = _digits_needed(row["max"][used])
        return Piece(
            signal=name,
            since=self.since,
            until=self.until if until is None else until,
            first=row["first"][used].astype(np.int64),
            last=row["last"][used].astype(np.int64),
            min=_rounded(row["min"][used], digits),
            max=_rounded(row["max"][used], digits),
            bad=row["bad"][used].astype(np.int64),
            low=_rounded(row["low"][source], digits - 1),
            high=_rounded(row["high"][source], digits - 1),
            # Candidates counted in a bucket with no reading belong to the readings before it.
            candidates=np.add.reduceat(row["candidates"], used).astype(np.int64),
        )

    def _empty(self, name: str) -> Floats:
        blank = 0.0 if _COMBINE[name] is np.add else np.nan
        return np.full((len(self.positions), self._count), blank)

    def _add(self, times: Times, signals: Positions, columns: dict[str, Floats]) -> None:
        rows = self._row_of.take(signals, mode="clip")
        wanted = (rows >= 0) & (times >= self.since) & (times < self.until)
        chosen = slice(None) if wanted.all() else np.flatnonzero(wanted)
        cells = rows[chosen] * self._count + (times[chosen] - self.since) // self.step
        for name, values in columns.items():
            _COMBINE[name].at(self._columns[name].reshape(-1), cells, values[chosen])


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
        scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values))))
        short = np.round(values * scale) / scale
    return np.where(np.isfinite(short), short, values)
