"""The way down to a stop, where learning has not shown it."""

from dataclasses import replace

import numpy as np

from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.scales import Test
from offnorm.signals.arrays import Column, PerSignal
from offnorm.signals.rows import Readings
from offnorm.times import MINUTE, SECOND

STEADY_MS = 20 * SECOND  # without a new low
LONGEST_MS = 15 * MINUTE  # a fall that goes on is no way to a stop


class RunDown(PerSignal):
    """While the running signal falls below all that it has shown, the machine counts as stopped."""

    floor = Column(-np.inf)
    lowest = Column(np.inf)  # since it went below the floor
    began = Column(0)
    fell = Column(0)
    falling = Column(False)

    def __init__(self, count: int, signal: int) -> None:
        super().__init__(count)
        self._signal = signal

    def review(self, own: Baseline) -> None:
        if own.ready[at := self._signal]:
            record = own.records_at(0, np.array([at]))[0, Test.DIP]
            self.floor[at] = -min(record, own.ladder.ranges[0].bounds[at, Test.LOW])

    def follow(self, readings: Readings) -> Readings:
        at = self._signal
        own = np.flatnonzero(readings.signals == at)
        values, moments = readings.values[own], readings.moments[own]
        below = readings.running[own] & (values < self.floor[at])
        goes_on = np.append(np.isfinite(self.lowest[at]), below)
        if not goes_on.any():
            return readings
        falling = np.append(self.falling[at], np.zeros_like(below))
        for row in np.flatnonzero(below).tolist():
            moment = moments[row]
            if not goes_on[row]:
                self.began[at], self.lowest[at] = moment, np.inf
            if values[row] < self.lowest[at]:
                self.fell[at], self.lowest[at] = moment, values[row]
            falling[row + 1] = (
                moment - self.fell[at] < STEADY_MS and moment - self.began[at] < LONGEST_MS
            )
        self.falling[at] = falling[-1]
        if not goes_on[-1]:
            self.lowest[at] = np.inf
        latest = moments.searchsorted(readings.moments, "right")
        return replace(readings, running=readings.running & ~falling[latest])
