"""What each signal did at each time of day, over the last week or two."""

from collections.abc import Iterator

import numpy as np

from offnorm.checks.expected.residuals import Residuals
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.frame import Frame
from offnorm.signals.rows import Aligner, Readings
from offnorm.times import DAY, HOUR, MINUTE

SLOTS = 48
SLOT_MS, HALF_DAY = DAY // SLOTS, DAY // 2
HALVES = 14  # half-days in a week
LEEWAY = np.arange(-2, 3)  # slots: shifts start late, and summer time moves them by an hour
PATTERN = 0.2  # of its range
# A pattern that is absent for weeks is the weather's, and no schedule. The second is the most kept.
LAPSES = 4 * HALVES, 12 * HALVES
CLOCK_STEP_MS = 45 * MINUTE
# After what may have been a step of the clock, the time of day means nothing until a whole day of
# the new time has been learned.
DISTRUST_MS = 48 * HOUR


class Daily(PerSignal):
    recent = Column(np.nan, SLOTS, dtype=np.float32)  # means that are not learned yet
    weeks = Column(np.nan, 2, 2, SLOTS, dtype=np.float32)  # this and the last: lowest, highest
    halves = Column(0)  # that it has learned
    patterned = Column(False)  # it is reliably high at some time of day, and low at another
    lapses = Column(0, dtype=np.int16)  # half-days without a pattern, less those with one since
    moment = Column(0)  # of the latest row, and the wait before it
    wait = Column(0)
    distrusted = Column(0)  # for how much longer

    def __init__(self, judged: Flags, frame: Frame) -> None:
        super().__init__(len(judged))
        self._judged, self._frame, self.aligner = judged, frame, Aligner(len(judged))
        self.leeway = np.zeros(len(judged))  # that an operator has accepted

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "state", self
        yield "row", self.aligner

    def follow(self, readings: Readings) -> Residuals | None:
        rows = self.aligner.add(readings, SLOT_MS)
        if not (closed := len(rows.places)):
            return None
        moments, trusted = rows.moments[:closed], self._trusted(rows.moments[:closed])
        means = np.where(rows.running[:closed, None], rows.means[:closed], np.nan)
        slots = moments // SLOT_MS % SLOTS
        self.recent[:, slots] = self._frame.inside(means).T
        if not (judged := self._judged & self.patterned).any():
            return None
        around = self.weeks[..., (slots[:, None] + LEEWAY) % SLOTS].astype(float)
        low = np.fmin.reduce(around[:, :, 0], axis=(1, 3)).T
        high = np.fmax.reduce(around[:, :, 1], axis=(1, 3)).T
        known = ~np.isnan(self.weeks[:, :, 0][..., slots]).all(axis=1).T  # neighbours say little
        means = np.where(known & judged & trusted[:, None], means, np.nan)
        low, high = self._frame.outside(low), self._frame.outside(high)
        band = low - self.leeway, high + self.leeway
        spread = np.broadcast_to(self._frame.unit, means.shape)
        return Residuals.of(means, (low + high) / 2, band, spread, moments, rows.places)

    def close_half_day(self, half_day: int) -> Floats:
        """Learn the half-day before this one. Gives each signal's mean in this one, or NaN."""
        halves = self.recent.reshape(len(self.recent), 2, -1)
        ended, ripe = halves[:, half_day % 2].astype(float), halves[:, 1 - half_day % 2]
        slots = slice((1 - half_day % 2) * SLOTS // 2, (2 - half_day % 2) * SLOTS // 2)
        seen = ~np.isnan(ripe).all(axis=1)
        new_week = seen & (self.halves % HALVES == 0)
        self.weeks[new_week, 1], self.weeks[new_week, 0] = self.weeks[new_week, 0], np.nan
        for side, join in enumerate((np.fmin, np.fmax)):
            self.weeks[:, 0, side, slots] = join(self.weeks[:, 0, side, slots], ripe)
        self.halves += seen
        ripe[:] = np.nan
        low, high = (
            np.fmin.reduce(self.weeks[:, :, 0], axis=1),
            np.fmax.reduce(self.weeks[:, :, 1], axis=1),
        )
        apart = np.fmax.reduce(low, axis=1) - np.fmin.reduce(high, axis=1)
        whole = np.fmax.reduce(high, axis=1) - np.fmin.reduce(low, axis=1)
        holds, learned = apart > PATTERN * whole, self.halves >= HALVES
        self.lapses[:] = (self.lapses + learned * np.where(holds, -1, 1)).clip(0, LAPSES[1])
        self.patterned[:] = learned & holds & (self.lapses <= LAPSES[0])
        known = (~np.isnan(ended)).sum(axis=1)
        return np.asarray(np.nansum(ended, axis=1) / np.where(known, known, np.nan))

    def wait_a_week(self, signals: Flags) -> None:
        """Some of their round was an alarm, so it is not among the days learned."""
        self.halves[signals], self.patterned[signals] = 0, False

    def _trusted(self, moments: Ints) -> Flags:
        latest, usual, left = (
            int(column.max()) for column in (self.moment, self.wait, self.distrusted)
        )
        trusted = []
        for moment in moments.tolist():
            wait = moment - latest if latest else 0
            if wait < 0 or wait > max(usual, SLOT_MS) + CLOCK_STEP_MS:
                left = DISTRUST_MS
            else:
                left = max(0, left - wait)
            latest, usual = moment, abs(wait)
            trusted.append(not left)
        self.moment[:], self.wait[:], self.distrusted[:] = latest, usual, left
        return np.array(trusted)
