"""Figures as operators read them in a learned alarm."""

import math
from itertools import pairwise

import numpy as np

from offnorm.signals.arrays import Floats
from offnorm.signals.tracks import Track
from offnorm.times import HOUR, SECOND

TRACE = 20  # values


class Figures:
    """Writes a track's numbers with enough digits to tell these apart, or else with `digits`."""

    def __init__(self, track: Track, *numbers: float, digits: int = 4) -> None:
        known = sorted({number for number in numbers if math.isfinite(number)})
        size = max(map(abs, known), default=0)
        gap = min((gap for gap in np.diff(known) if gap > 1e-13 * size), default=0)
        self._units, self._factor, self._turn = track.units, 1.0, track.signal.wraps_at
        widest = max(size, self._turn or 0)  # an angle of -1 is written as 359
        self._digits = min(max(3, 2 + int(math.log10(widest / gap))), 12) if gap else digits
        self.per_hour = bool(track.is_rate and track.units.endswith("/s") and size < 1)
        if self.per_hour:
            self._units, self._factor = f"{track.units[:-1]}h", HOUR / SECOND

    def plain(self, number: float) -> str:
        """With no exponent at everyday sizes."""
        return self.change(number % self._turn if self._turn else number)

    def change(self, number: float) -> str:
        return f"{float(f'{number * self._factor:.{self._digits}g}') + 0.0:.12g}"

    def in_order(self, up: bool, *numbers: float) -> bool:
        """Whether each is above the one before, or else below, by enough to be written so."""
        pairs = pairwise(numbers if up else numbers[::-1])
        return all(low < high and self.plain(low) != self.plain(high) for low, high in pairs)

    def past(self, usual: float, bound: float, value: float) -> str:
        """Nothing where the bound would not be read as lying between the two."""
        between = self.in_order(value > usual, usual, bound, value)
        return f", past its bound of {self.plain(bound)}" * between

    def with_units(self, figure: str) -> str:
        return f"{figure} {self._units}".strip()

    def __call__(self, number: float) -> str:
        return self.with_units(self.plain(number))


def as_read(track: Track, number: float) -> float:
    """A value as it goes into an event: exact, and an angle within its turn."""
    return float(number % turn if (turn := track.signal.wraps_at) else number)


def reported(track: Track, number: float) -> float:
    """A worked-out figure as it goes into an event, with no digits that are only rounding."""
    return float(f"{as_read(track, number):.9g}")


def trace_of(track: Track, values: Floats) -> list[float]:
    return [reported(track, value) for value in values[~np.isnan(values)][-TRACE:]]
