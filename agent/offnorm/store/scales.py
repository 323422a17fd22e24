"""Finds the whole numbers behind readings, which take far less room than their floats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from offnorm.config.settings import Signal
from offnorm.signals.charts import Counts, Floats, Positions

_FLOAT32 = 1.0, 0.0, 0.0
_DIVISORS = np.array([float(10**decimals) for decimals in range(13)])
_SAMPLE = 12  # readings of each signal; whatever is common is among them
_LARGEST_COUNT = 2.0**53


class Scales:
    """A value is (count * factor + addend) / divisor; with no divisor, its bits as a float32."""

    def __init__(self, table: Floats) -> None:
        """`table` has those three rows, and a column per signal."""
        self.table = table
        self._factor, self._addend, self._divisor = table
        self._singles = np.count_nonzero(self._divisor == 0)

    @np.errstate(all="ignore")
    def counts(self, signals: Positions, values: Floats) -> tuple[Counts, NDArray[np.bool_]]:
        """The nearest counts, and where they give the value back bit for bit."""
        counts = values.astype(np.float32).view(np.int32).astype(np.int64)
        if (own := self._scaled(signals)) is not None:
            at = signals[own]
            nearest = (values[own] * self._divisor[at] - self._addend[at]) / self._factor[at]
            counts[own] = np.rint(np.where(np.abs(nearest) <= _LARGEST_COUNT, nearest, 0))
        same = self.values(signals, counts).view(np.int64) == values.view(np.int64)
        return counts, same & (values == values)  # processors differ in the NaN that they make

    @np.errstate(all="ignore")
    def values(self, signals: Positions, counts: Counts) -> Floats:
        values = counts.astype(np.int32).view(np.float32).astype(np.float64)
        if (own := self._scaled(signals)) is not None:
            at = signals[own]
            values[own] = (counts[own] * self._factor[at] + self._addend[at]) / self._divisor[at]
        return values

    def _scaled(self, signals: Positions) -> slice | NDArray[np.bool_] | None:
        """Which readings have a divisor. As a rule all or none do."""
        if not self._singles:
            return slice(None)
        return None if self._singles == len(self._divisor) else self._divisor[signals] != 0


def declared(signals: Sequence[Signal]) -> Scales:
    scales = [(s.point.scale, s.point.offset, 1.0) if s.point else _FLOAT32 for s in signals]
    return Scales(np.array(scales, np.float64).reshape(-1, 3).T)


@np.errstate(all="ignore")
def fit(values: Floats, sizes: NDArray[np.intp], configured: Scales) -> Scales:
    """For each signal, the scale that gives most of its values: decimal, the config's or float32.

    The values come signal by signal, with `sizes` of each.
    """
    places = sizes.cumsum() - sizes + np.arange(_SAMPLE)[:, None] * sizes // _SAMPLE
    sample, signals = values.take(places, mode="clip"), np.indices(places.shape)[1]
    single = Scales(np.repeat(_FLOAT32, len(sizes)).reshape(3, -1))
    choices = [_decimal(signals, sample), configured, single]
    best = np.argmax([scales.counts(signals, sample)[1].sum(axis=0) for scales in choices], axis=0)
    return Scales(best.choose([scales.table for scales in choices]))


def _decimal(signals: Positions, sample: Floats) -> Scales:
    fitting = [(np.rint(sample * divisor) / divisor == sample).sum(axis=0) for divisor in _DIVISORS]
    divisors = _DIVISORS[np.argmax(fitting, axis=0)]
    plain = Scales(np.array([np.ones_like(divisors), np.zeros_like(divisors), divisors]))
    # A scale of 0.25 gives hundredths, but only every 25th.
    counts, fits = plain.counts(signals, sample)
    one = counts[fits.argmax(axis=0), signals[0]]
    steps = np.maximum(np.gcd.reduce((counts - one) * fits), 1)
    return Scales(np.array([steps, one % steps, divisors]))
