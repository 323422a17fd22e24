"""The ways in which a signal is seen: as it is, against its load, and against the time of day."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.ladder import Look
from offnorm.checks.anomaly.scales import WINDOW, Test, Windows
from offnorm.checks.expected.residuals import Residuals
from offnorm.signals.arrays import Flags, Floats

# Of the margin: a test that was out is back within this. A step is followed on its own.
HOLD = np.array([0.3, 0.3, 0.3, 0.3, np.inf, 0.05])

SHARP = 1.5  # times its bound, for a step that leaves no doubt

KEYS = 32  # a key is a view's way times this, plus the scale
BITS = 1 << np.arange(len(Test))  # a set of tests is a number
STEP, ROUGH, SPIKES = 1 << Test.STEP, 1 << Test.ROUGH, 1 << Test.SPIKE | 1 << Test.DIP
_AT_ONCE = 4096


class Way(IntEnum):
    OWN = 0
    LOAD = 1
    DAILY = 2


@dataclass(frozen=True, slots=True)
class View:
    """Some new readings, seen in one way."""

    way: Way
    baseline: Baseline
    look: Look
    residuals: Residuals | None

    def in_units(self, element: int, signal: int, value: float) -> float:
        """A value of this view, at the load and time of an element of its series."""
        return self.residuals.in_units(element, signal, value) if self.residuals else float(value)

    def actual(self, element: int, signal: int) -> float:
        if self.residuals:
            return float(self.residuals.actual[self.residuals.rows[element], signal])
        return float(self.look.series.values[element])

    def suspects(self) -> Iterator[Flags]:
        """For each scale, the signals that have a test out."""
        for ranges, windows in zip(self.baseline.ladder.ranges, self.look.windows, strict=False):
            runs, out = windows.runs, np.zeros(len(ranges.bounds), np.bool_)
            extremes = np.fmax.reduceat(windows.tests, runs.starts, axis=1).T
            out[runs.signals] = (extremes > ranges.bounds[runs.signals]).any(axis=1)
            yield out


class Window(NamedTuple):
    """One signal's tests at one scale and moment."""

    view: View
    key: int
    at: int
    signal: int
    place: int  # of the reading that completed it

    @property
    def scale(self) -> int:
        return self.key % KEYS

    @property
    def table(self) -> Windows:
        return self.view.look.windows[self.key % KEYS]

    @property
    def element(self) -> int:
        return int(self.table.origins[self.at])

    @property
    def span(self) -> float:
        """Of one mean."""
        ladder = self.view.baseline.ladder
        return float(ladder.sizes[self.scale, self.signal] * ladder.pace.period[self.signal])

    def mean(self, back: int = 0) -> float:
        table = self.table
        return table.joined.item(table.places.item(self.at) - back)

    def level(self) -> float:
        return sorted(self.mean(back) for back in range(WINDOW))[WINDOW // 2]

    def side(self) -> int:
        """1 where the latest mean is above the middle of its records, and -1 below."""
        records = self.records()
        return 1 if 2 * self.mean() > records[Test.HIGH] - records[Test.LOW] else -1

    def is_sharp(self) -> bool:
        return bool(self.table.tests[Test.STEP, self.at] >= SHARP * self.bounds()[Test.STEP])

    def least_swing(self) -> float:
        """Of the window's means; infinite for readings, which have none."""
        if not self.table.swings:
            return math.inf
        swings, places = self.table.swings
        return float(swings[places[self.at] - np.arange(WINDOW)].min())

    def forecast(self) -> float:
        return self.table.forecasts.item(self.at)

    def records(self) -> Floats:
        records: Floats = self.view.baseline.records_at(self.scale, np.array([self.signal]))[0]
        return records

    def bounds(self) -> Floats:
        return np.asarray(self.view.baseline.ladder.ranges[self.scale].bounds[self.signal], float)

    def is_still_away(self, away: int) -> bool:
        """Whether the latest mean alone keeps a level from being back, or all five roughness."""
        if away & ROUGH and self.least_swing() > self.bounds()[Test.ROUGH]:
            return True
        test, sign = (Test.HIGH, 1) if away >> Test.HIGH & 1 else (Test.LOW, -1)
        record, bound = self.records()[test], self.bounds()[test]
        return bool(
            away >> test & 1 and sign * self.mean() > record + HOLD[test] * (bound - record)
        )

    def known(self) -> int:
        return int(BITS @ ~np.isnan(self.table.tests[:, self.at]))


def in_order(views: Iterable[View], wanted: Flags) -> Iterator[tuple[int, int, int, int, int, int]]:
    """Some signals' windows as they were completed: key, at, signal and place, then the tests that
    are out, and those that are not back."""
    parts = []
    for view in views:
        for scale, windows in enumerate(view.look.windows):
            runs, chosen = windows.runs, wanted[windows.runs.signals]
            if not len(at := np.flatnonzero(runs.spread(chosen))):
                continue
            signals, counts, tests = runs.signals[chosen], runs.counts[chosen], windows.tests[:, at]
            bounds = view.baseline.ladder.ranges[scale].bounds[signals].astype(float)
            records = np.where(np.isinf(bounds), 0, view.baseline.records_at(scale, signals))
            back = records + HOLD * np.maximum(bounds - records, 1e-300)
            out, away = (BITS @ (tests > one.T.repeat(counts, axis=1)) for one in (bounds, back))
            keys = np.full(len(at), view.way * KEYS + scale)
            places = view.look.series.places[windows.origins[at]]
            parts.append(np.array([keys, at, signals.repeat(counts), places, out, away]))
    if parts:
        table = np.hstack(parts)
        table = table[:, table[3].argsort(kind="stable")]
        for start in range(0, table.shape[1], _AT_ONCE):
            yield from zip(*table[:, start : start + _AT_ONCE].tolist(), strict=True)
