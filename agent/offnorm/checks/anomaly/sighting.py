"""The test that a signal has failed."""

import math
from dataclasses import dataclass
from typing import Self

from offnorm.checks.anomaly.scales import Test
from offnorm.checks.anomaly.views import View, Way, Window

_SUDDEN_FIRST = (Test.STEP, Test.HIGH, Test.LOW, Test.ROUGH, Test.SPIKE, Test.DIP)
_LEVEL_FIRST = (Test.HIGH, Test.LOW, Test.STEP, Test.ROUGH)


@dataclass(frozen=True, slots=True)
class Sighting:
    """Its numbers are those of the view."""

    view: View
    signal: int
    scale: int
    element: int  # of the view's series
    test: Test
    measured: float  # the mean, the level or the move
    forecast: float = math.nan
    blamed: bool = False  # for a partner's test, as the likelier cause

    @classmethod
    def of(cls, window: Window, out: int) -> Self:
        preferred = _SUDDEN_FIRST if window.view.way == Way.OWN else _LEVEL_FIRST
        test = next(test for test in preferred if out >> test & 1)
        measured = window.mean() if test < Test.HIGH else window.level()
        if test == Test.ROUGH:
            measured = window.table.tests.item(test, window.at)
        view, signal = window.view, window.signal
        return cls(view, signal, window.scale, window.element, test, measured, window.forecast())

    def spread(self) -> float:
        """One of the view's numbers, in the signal's units."""
        return self.view.in_units(self.element, self.signal, 2) - self.view.in_units(
            self.element, self.signal, 1
        )

    def least_fault(self) -> float:
        """As much of it as it takes to pass the level's bound, in its units; 0 if it is erratic."""
        bounds = self.view.baseline.ladder.ranges[self.scale].bounds[self.signal]
        least = min(max(self.measured, -bounds.item(Test.LOW)), bounds.item(Test.HIGH))
        return 0 if self.test == Test.ROUGH else least * self.spread()
