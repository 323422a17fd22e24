"""A counter's rate, for checks and charts alike."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from offnorm.config.settings import Signal
from offnorm.signals.arrays import Column, Floats, PerSignal, Series
from offnorm.times import HOUR, SECOND
from offnorm_drivers.block import ESTIMATED, Block

WRONG_READINGS = 10  # for which a count that fell and then stays may be a wrong one
_ENERGY = ("Wh", "VAh", "varh", "VArh", "VARh")


def rate_units(units: str) -> tuple[str, int]:
    """The units of a counter's rate, and the milliseconds that it is taken over."""
    return (units[:-1], HOUR) if units.endswith(_ENERGY) else (f"{units}/s", SECOND)


class Rates(PerSignal):
    time = Column(0)
    count = Column(np.nan)
    residue = Column(0.0)
    rise = Column(np.nan)
    fall = Column(0.0)  # the latest, until the count has changed again
    still = Column(0)  # readings since the count changed
    step = Column(np.inf)  # the least by which two rises have differed

    def __init__(self, signals: Mapping[int, Signal], count: int) -> None:
        super().__init__(count)
        self.counters = np.zeros(count, np.bool_)
        self._wraps, self._per_ms = np.full(count, np.nan), np.ones(count)
        for at, signal in signals.items():
            self.counters[at] = signal.counter and signal.detect
            self._wraps[at] = signal.counter_wrap or np.nan
            self._per_ms[at] = rate_units(signal.units)[1]

    def apply(self, block: Block) -> Floats:
        """The block's values with counts turned into rates, and NaN where a rate is unknown."""
        counted = self.counters[block.signals]
        if block.marks is not None:
            unknown = counted & block.has(ESTIMATED)
            block = replace(block, values=np.where(unknown, np.nan, block.values))
        own = np.flatnonzero(counted & ~np.isnan(block.values))
        if not len(own):
            return block.values
        series = Series.grouped(block.signals[own], block.values[own], block.times[own], own)
        runs, counts = series.runs, series.values
        residues = np.zeros(len(own)) if block.residues is None else block.residues[series.places]
        elapsed = series.times - runs.previous(series.times, self.time)
        moves = counts - runs.previous(counts, self.count)
        moves += residues - runs.previous(residues.astype(float), self.residue)

        # A fall is a wrap if that gives a rise like the one before. Otherwise it is a reset or a
        # wrong reading, and so is the jump back.
        wraps = runs.spread(self._wraps[runs.signals])
        rises = np.where(moves < 0, moves + wraps, moves)
        rises[rises > wraps / 2] = np.nan
        before = runs.previous(rises, self.rise)
        rises[(moves < 0) & ~(rises <= 2 * before)] = np.nan
        falls = np.where(np.isnan(rises), -moves, 0)
        still = runs.since(moves != 0, self.still)
        here = still <= runs.ranks() + 1
        latest = falls[np.maximum(np.arange(len(own)) - still + 1, 0)]
        lasting = np.where(here, latest, runs.spread(self.fall[runs.signals]))
        fell = runs.previous(lasting, self.fall)
        wrong = (moves > fell / 2) | ((moves == 0) & (still <= WRONG_READINGS))
        rises[((fell > 0) & wrong) | (elapsed <= 0)] = np.nan

        steps = np.abs(rises - before)
        least = np.fmin.reduceat(np.where(steps > 0, steps, np.inf), runs.starts)
        self.step[runs.signals] = np.minimum(self.step[runs.signals], least)
        values = block.values.copy()
        per_ms = runs.spread(self._per_ms[runs.signals])
        values[series.places] = rises / np.maximum(elapsed, 1) * per_ms
        return values

    def resolution(self, periods: Floats) -> Floats:
        """What one step of each count does to its rate. A float's steps grow with the count."""
        if not self.counters.any():
            return 0 / periods
        with np.errstate(over="ignore"):
            single = self.count.astype(np.float32)
        coming = np.where(single == self.count, 2 * np.abs(np.spacing(single)), 0)
        step = np.maximum(np.nan_to_num(self.step, posinf=0), np.nan_to_num(coming))
        resolution: Floats = step * self._per_ms / periods
        return resolution
