"""A change that goes back week after week was a season: wear never does, and a repair is a step."""

import math

import numpy as np
from msgspec import Struct

from offnorm.checks.expected.daily import HALVES
from offnorm.signals.arrays import Column, Flags, Floats, PerSignal
from offnorm.times import DAY

WEEKS, SHARE = 6, 0.15  # in a row, and how much of the change they must take back together
NEXT_YEAR = 1.5  # times as far as it went, either way


class Ebb(Struct):
    """Of one anomaly, in a signal that no load explains."""

    middle: float  # of its usual range
    weeks: list[float] = []  # how far from that it was in each of the latest, and last in this one
    ebbed: bool = False

    def follow(self, value: float, readings: int, period: float) -> None:
        weekly = math.ceil(7 * DAY / period)
        if (readings - 1) % weekly == 0 or not self.weeks:
            whole = self.weeks[-WEEKS - 1 :]
            self.ebbed = len(whole) > WEEKS and bool(_has_ebbed(np.array([whole]))[0])
            self.weeks = [*whole, 0]
        self.weeks[-1] += abs(value - self.middle) / weekly


class Seasons(PerSignal):
    """How far each signal may drift, since it once did so and ebbed."""

    weeks = Column(np.nan, WEEKS + 1, dtype=np.float32)  # the latest sizes of a standing drift
    furthest = Column(0.0, 2, dtype=np.float32)  # of the signal, and of what is left over
    allowed = Column(0.0, 2, dtype=np.float32)

    def follow(self, half_day: int, shifts: Floats, left_over: Flags, standing: Flags) -> Flags:
        """Gives the drifts that have just ebbed. `left_over` marks those found in the second."""
        self.furthest[:] = np.fmax(self.furthest, np.abs(shifts)) * standing[:, None]
        self.weeks[~standing] = np.nan
        if half_day % HALVES:
            return np.zeros(len(standing), np.bool_)
        sizes = np.abs(np.where(left_over, shifts[:, 1], shifts[:, 0]))
        self.weeks[standing] = np.column_stack([self.weeks[:, 1:], sizes])[standing]
        ebbed = _has_ebbed(self.weeks)
        self.allowed[ebbed] = np.maximum(self.allowed, NEXT_YEAR * self.furthest)[ebbed]
        return ebbed


def _has_ebbed(weeks: Floats) -> Flags:
    falls, whole = -np.diff(weeks), weeks[:, 0] - weeks[:, -1]
    gradual = (falls.min(axis=1) > 0) & (falls.max(axis=1) < whole / 2)
    return np.asarray(gradual & (whole > SHARE * weeks[:, 0]))
