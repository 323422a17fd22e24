"""What a signal takes up of the weather over days or weeks, as the ground or a building does.

Such a season is as smooth as wear. But each warm spell hastens its rise and each cold one holds it
back, where wear goes on regardless. So it is measured on surges: how much faster a series has moved
in the last days than in the last weeks.
"""

import numpy as np

from offnorm.checks.weeks import REFERENCE
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal

LEVELS = 2  # a signal as it is, and what its load leaves over
LAGS = np.array([1, 2, 8, 32])  # half-days, of which the first is none
# The slowest lag would fit the onset of wear too. It must lead by a share, or by errors squared.
LEAD = 0.15, 4.0
RECENT = np.array([4, 16])  # half-days, between which a surge is measured
MOST_CHANGE = 4.0  # times the usual one, as a fault or a repair is no surge
KEPT = 0.998  # of the sums, each half-day
PRIOR = 20  # half-days, for which a gain counts as 0
# A gain's standard errors, squared: at which half of it is likely, and over which it becomes sure
HALF_LIKELY, SURE = 2.0, (16.0, 36.0)


class Surges(PerSignal):
    """Of each level, and then of the signal as a cause."""

    halves = Column(np.nan, LEVELS + 1, 2, dtype=np.float32)  # the latest of each half of the day
    usual = Column(np.nan, LEVELS + 1, dtype=np.float32)  # size of a change
    speeds = Column(0.0, LEVELS + 1, len(RECENT), dtype=np.float32)

    def add(self, half_day: int, means: Floats) -> Floats:
        latest, most = self.halves[..., half_day % 2], MOST_CHANGE * self.usual
        change = np.fmax(np.fmin(np.nan_to_num(means - latest), most), -most)
        latest[:], size = np.where(np.isnan(means), latest, means), np.abs(change)
        usual = np.where(np.isnan(most), size, self.usual + (size - self.usual) / RECENT[-1])
        self.usual[size > 0] = usual[size > 0]
        self.speeds += (change[..., None] - self.speeds) / RECENT
        return np.asarray(self.speeds[..., 0] - self.speeds[..., 1], float)


class Inertia(PerSignal):
    """A signal's causes are the main inputs and, for any other, what is expected of it."""

    # As a cause, by lag: its mean and its surge. Then the sums of that squared, and times the first
    lagged = Column(np.nan, 2, len(LAGS), dtype=np.float32)
    sums = Column(0.0, 2, len(LAGS), dtype=np.float32)
    count = Column(0.0, LEVELS, dtype=np.float32)  # of half-days
    squares = Column(0.0, LEVELS, dtype=np.float32)  # the sum of its surges, squared
    # By cause: the sums of its surges times each lag's, and where that was during its reference
    products = Column(0.0, LEVELS, 1, len(LAGS), dtype=np.float32)
    first = Column(np.nan, LEVELS, 1, dtype=np.float32)

    def __init__(self, count: int, main: Ints) -> None:
        super().__init__(count)
        self._main, self.surges = main, Surges(count)
        self.products = self.products.repeat(len(main) + 1, axis=2)
        self.first = self.first.repeat(len(main) + 1, axis=2)

    def add(self, half_day: int, levels: Floats, spoiled: Flags, ages: Ints) -> None:
        """`levels` are a half-day's means, and `ages` those of their references. An alarm has
        `spoiled` some, which may then be far from where the weather is."""
        causes = levels[:, 0] - levels[:, 1]
        causes[self._main] = levels[self._main, 0]
        surges = self.surges.add(half_day, np.column_stack([levels, causes]))
        now = np.column_stack([np.where(spoiled, np.nan, causes), surges[:, LEVELS]])[..., None]
        moved = self.lagged + np.nan_to_num(now - self.lagged) / LAGS
        self.lagged[:] = np.where(np.isnan(moved), now, moved)
        surge, surges = self.lagged[:, 1], surges[:, :LEVELS]
        self.sums[:] = KEPT * self.sums + np.stack([surge**2, surge * surge[:, :1]], axis=1)
        self.count[:] = KEPT * self.count + ~np.isnan(levels)
        self.squares[:] = KEPT * self.squares + surges**2
        self.products[:] = KEPT * self.products + surges[..., None, None] * self._of_causes(surge)
        mean, shares = self._of_causes(self.lagged[:, 0, 0]), (ages < REFERENCE) / (ages + 1)
        first = self.first + shares[..., None] * (mean - self.first)
        self.first[:] = np.where(np.isnan(first), mean, first)

    def forget(self, signals: Ints | int) -> None:
        super().forget(signals)
        causes = np.flatnonzero(np.isin(self._main, signals))
        self.products[:, :, causes], self.first[:, :, causes] = 0, np.nan

    def reaches(self, shifts: Floats, causes: Flags) -> tuple[Floats, Floats]:
        """How far one of these has taken each level the way of its shift: likely, and surely."""
        gains, evidence = self._gains()
        lately = np.where(causes[:, None], self.lagged[:, 0, 1:], np.nan)
        moved = self._of_causes(lately) - self.first[..., None]
        reaches = np.fmax.reduce((gains * np.sign(shifts)[..., None])[..., None] * moved, axis=-1)
        reaches[self._main, :, np.arange(len(self._main))] = reaches[self._main, :, -1] = 0
        sure = reaches * np.interp(evidence, SURE, [0, 1])
        return np.fmax.reduce(reaches, axis=-1, initial=0), np.fmax.reduce(sure, axis=-1, initial=0)

    def _gains(self) -> tuple[Floats, Floats]:
        """By signal, level and cause: that of the best lag, and its standard errors squared. What
        follows at once is taken out, or wear that grows with the load would excuse itself."""
        squares, shared = (self._of_causes(self.sums[:, at]) + 1e-30 for at in range(2))
        at_once, products = shared / squares[..., :1], self.products.astype(float)
        later = (products - at_once * products[..., :1])[..., 1:]
        gains = later / (np.abs(squares - at_once * shared)[..., 1:] + 1e-30)
        explained, count = gains * later, self.count[..., None]
        best = explained.max(axis=-1)
        left = self.squares[..., None] - products[..., 0] ** 2 / squares[..., 0] - best
        scatter = np.abs(left) / (count / 2 + 1e-30) + 1e-30
        explained[..., -1] -= np.minimum(LEAD[0] * best, LEAD[1] * scatter)
        gain = np.take_along_axis(gains, explained.argmax(axis=-1)[..., None], -1)[..., 0]
        evidence = best / scatter
        return gain * evidence / (evidence + HALF_LIKELY) * count / (count + PRIOR), evidence

    def _of_causes(self, rows: Floats) -> Floats:
        """By signal, level and cause, from what each signal has as a cause."""
        main = np.broadcast_to(rows[self._main], (len(rows), len(self._main), *rows.shape[1:]))
        return np.concatenate([main, rows[:, None]], axis=1, dtype=float)[:, None]
