"""The test that a signal has failed, and whether another signal is to blame for it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from offnorm.checks.anomaly.scales import WINDOW, Test
from offnorm.checks.anomaly.views import View, Way, Window
from offnorm.signals.arrays import Floats, share_of

PLAUSIBLE = 0.75  # of a signal's swing: a larger error is no likelier to be its own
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

    def culprit(self, partners: list[int], place: int, swings: Floats, noise: Floats) -> "Sighting":
        """A fault upsets each relation that its signal is part of, and its own the most. But a
        cause that does little, such as the weather, would have to be wildly off to explain it, and
        a cause is less noisy than its effect. `noise` is a share of each signal's range."""

        def guilt(one: Sighting) -> float:
            plausible = PLAUSIBLE * swings[one.signal] / one.spread() or math.inf
            return float(min(abs(one.measured), plausible) * np.sqrt(noise[one.signal] + 1e-4))

        seen, view, scale = self, self.view, self.scale
        for partner in partners if self.test != Test.ROUGH else ():
            part, known = view.look.until(0, partner, place)
            means = view.baseline.ladder.means_at(view.look, scale, partner, place)
            level = float(share_of(means[-WINDOW:], 0.5))
            test = Test.HIGH if level > 0 else Test.LOW
            record = view.baseline.records_at(scale, np.array([partner]))[0, test]
            bound = view.baseline.ladder.ranges[scale].bounds[partner, test]
            if known and np.isfinite(bound) and abs(level) > record:
                element, blamed = part.start + known - 1, bool(abs(level) <= bound)
                other = Sighting(view, partner, scale, element, test, level, blamed=blamed)
                seen = max(seen, other, key=guilt)
        return seen
