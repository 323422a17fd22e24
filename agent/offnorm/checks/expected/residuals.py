"""What is left of some signals once what was expected is taken off."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from offnorm.signals.arrays import Floats, Ints, Series


@dataclass(frozen=True, slots=True)
class Residuals:
    """A residual of 0 is anything from `low` to `high`, and one of 1 is `spread` above that.

    The tables are in each signal's units, by row and signal.
    """

    series: Series
    rows: Ints  # of each residual
    actual: Floats
    expected: Floats
    low: Floats
    high: Floats
    spread: Floats

    @classmethod
    def of(
        cls,
        actual: Floats,
        expected: Floats,
        band: tuple[Floats, Floats],
        spread: Floats,
        times: Ints,
        places: Ints,
    ) -> Self | None:
        low, high = band
        with np.errstate(over="ignore"):
            left = ((actual - np.minimum(np.maximum(actual, low), high)) / spread).clip(-1e15, 1e15)
        if np.isnan(left).all():
            return None
        series = Series.of_table(left, times, np.arange(len(times)))
        placed = Series(series.runs, series.values, series.times, places[series.places])
        return cls(placed, series.places, actual, expected, low, high, spread)

    def in_units(self, element: int, signal: int, residual: float) -> float:
        cell = self.rows[element], signal
        return float((self.high if residual > 0 else self.low)[cell] + residual * self.spread[cell])
