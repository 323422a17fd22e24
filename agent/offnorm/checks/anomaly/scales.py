"""A signal at every scale of time: means over spans of ... 4 s, 15 s, 1 min, 4 min, 16 min ...

Scale 0 is the readings themselves. Each step is element-wise and in a fixed order, so how readings
are batched cannot change a digit.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from offnorm.methods.wtm import forecast_windows
from offnorm.signals.arrays import Column, Floats, Ints, PerSignal, Runs
from offnorm.times import MINUTE

RATIO = 4  # of one scale's span to the next finer one's
WINDOW = 5  # means in a level
WTM_WINDOW, WTM_BLOCK = 8, 2
KEPT = 24  # means of each scale
STEP_REACH = 2 * WINDOW + WTM_WINDOW - 1  # the means that a step rests on


class Test(IntEnum):
    """Each is an upper bound on a number, so a low is a high of the negative."""

    SPIKE = 0  # the latest mean
    DIP = 1
    HIGH = 2  # the level: the median of the last five means
    LOW = 3
    STEP = 4  # how far the level is from what WTM forecast before those five
    ROUGH = 5  # the swing within a mean: its typical moves at each finer scale, added up


REACH = np.array([1, 1, WINDOW, WINDOW, STEP_REACH, 2 * WINDOW])  # of each test, in means


@dataclass(frozen=True, slots=True)
class Means:
    """The new means of one scale."""

    runs: Runs
    values: Floats
    moves: Floats | None  # None at scale 0
    origins: Ints  # where each one's last reading is in the series


@dataclass(frozen=True, slots=True)
class Windows:
    """The tests of one scale, for the window that ends at each new mean."""

    runs: Runs
    origins: Ints
    tests: Floats  # a row for each Test; NaN where unknown
    forecasts: Floats
    joined: Floats  # each signal's kept means, then its new ones
    places: Ints  # of the new ones in `joined`
    swings: tuple[Floats, Ints] | None  # the same two for the swings, from scale 1


class Scale(PerSignal):
    values = Column(np.nan, KEPT)
    moves = Column(np.nan, WINDOW - 1)
    size = Column(0, dtype=np.int8)  # finer means in each of these; 0 where the scale is not used
    filled = Column(0, dtype=np.int8)  # of them, in the one that is not complete
    idle = Column(0)
    unbroken = Column(0)

    def gather(self, finer: Windows) -> Means | None:
        """The means that `finer` completes."""
        runs = finer.runs
        sizes = self.size[runs.signals].astype(np.int64)
        filled, divisors = self.filled[runs.signals], np.maximum(sizes, 1)
        counts, self.filled[runs.signals] = np.divmod(filled + runs.counts, divisors)
        counts *= sizes > 0
        if not counts.any():
            return None
        new, chosen = Runs.of(runs.signals, counts), counts > 0
        sizes = new.spread(sizes[chosen])
        lasts = new.spread((runs.starts - filled - 1)[chosen]) + (new.ranks() + 1) * sizes
        ends = finer.places[lasts] + 1
        edges = np.array([ends - sizes, ends]).T.ravel()
        padded = np.append(finer.joined, 0)
        values = np.add.reduceat(padded, edges)[::2] / sizes
        moves = np.abs(padded[1:] - padded[:-1])
        moves = np.add.reduceat(moves, edges - 1)[::2] / sizes
        if finer.swings:
            swings, places = finer.swings
            moves += swings[places[lasts] - np.arange(RATIO)[:, None]].sum(axis=0) / RATIO
        return Means(new, values, moves, finer.origins[lasts])

    def look(self, means: Means, idle: Ints, spans: Floats) -> Windows:
        """`idle` is each reading's time in gaps so far, and `spans` each signal's span here."""
        runs = means.runs
        joined, places = runs.behind(means.values, self.values)
        levels = _medians(joined)
        # WTM is given the levels: given a glitch, it would be wrong for its whole window.
        forecasts = forecast_windows(levels, WTM_WINDOW, WTM_BLOCK)[places - STEP_REACH + 1]
        tests = np.empty((len(Test), len(places)))
        tests[Test.SPIKE], tests[Test.HIGH] = joined[places], levels[places - WINDOW + 1]
        np.negative(tests[Test.SPIKE : Test.LOW : 2], out=tests[Test.DIP : Test.STEP : 2])
        np.abs(tests[Test.HIGH] - forecasts, out=tests[Test.STEP])
        swings = None
        if means.moves is None:  # a glitch makes two large moves, and every other move has one
            moves = _medians(np.abs(joined[1:] - joined[:-1]), apart=2)
            tests[Test.ROUGH] = moves[places - 2 * WINDOW + 1]
        else:
            moves, at = swings = runs.behind(means.moves, self.moves)
            tests[Test.ROUGH] = _medians(moves)[at - WINDOW + 1]

        idle = idle[means.origins]
        broken = idle - runs.previous(idle, self.idle) > runs.spread(2 * spans[runs.signals])
        if broken.any() or (self.unbroken[runs.signals] < STEP_REACH).any():
            unbroken = runs.since(broken, self.unbroken)
            tests[Test.STEP :][unbroken < [[STEP_REACH], [WINDOW]]] = np.nan
        return Windows(runs, means.origins, tests, forecasts, joined, places, swings)


def first_sizes(periods: Floats) -> Ints:
    """Readings in a mean of scale 1: those of the shortest span that holds about three."""
    spans = MINUTE * RATIO ** np.ceil(np.log(2.5 * periods / MINUTE) / np.log(RATIO))
    sizes: Ints = np.floor(spans / periods + 0.5).astype(np.int64)
    return sizes


def _medians(series: Floats, apart: int = 1) -> Floats:
    """Running medians of five, from ordered pairs: far quicker than sorting."""
    low, high = (join(series[:-apart], series[apart:]) for join in (np.minimum, np.maximum))
    first, second = slice(-3 * apart), slice(2 * apart, -apart)
    a, b = np.maximum(low[first], low[second]), np.minimum(high[first], high[second])
    median: Floats = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), series[4 * apart :]))
    return median
