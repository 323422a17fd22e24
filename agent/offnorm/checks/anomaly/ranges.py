"""The records that a signal's tests have set at one scale, and the bounds beyond them."""

import numpy as np

from offnorm.checks.anomaly.scales import Test, Windows
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal

MEASURES = [Test.SPIKE, Test.HIGH, Test.STEP, Test.ROUGH]  # a low shares its high's
OF_TESTS = np.array([0, 0, 1, 1, 2, 3])
MEAN, LEVEL = 0, 1

LEAST_IN_BLOCK = np.array([1, 3, 3, 3])  # windows; with fewer, the block stays open
NEWEST = 0.25  # the latest block's share in what is typical
MOST_RISE = 3  # times what is typical, that one block or window can count for


class Ranges(PerSignal):
    """Time is learned in blocks. A block waits through the next before it counts."""

    open = Column(-np.inf, len(Test))
    waiting = Column(-np.inf, len(Test))
    terms = Column(-np.inf, 2, len(Test))  # the records of this term and of the one before
    bounds = Column(np.inf, len(Test))
    typical = Column(np.nan, len(MEASURES))  # the width of one block
    in_block = Column(0, len(MEASURES), dtype=np.int32)
    seen = Column(0, len(MEASURES), dtype=np.float32)
    # The roughness of the open block: its sum, that with outliers cut down, and the windows over 0
    swings = Column(0.0, 3, dtype=np.float64)
    swing = Column(np.nan)  # the typical mean of those
    most_swing = Column(np.nan, 2)  # that the first weeks allow, and the same if it switches

    def records(self, signals: Ints | int) -> Floats:
        records: Floats = self.terms[signals].max(axis=-2).astype(float)
        return records

    def collect(self, windows: Windows) -> None:
        runs, tests = windows.runs, windows.tests
        extremes = np.fmax.reduceat(tests, runs.starts, axis=1).T
        self.open[runs.signals] = np.fmax(self.open[runs.signals], extremes)
        unknown = np.isnan(tests)
        counts, swings = runs.counts[:, None], tests[Test.ROUGH]
        if unknown.any():
            counts = counts - runs.sums(unknown[MEASURES].astype(np.int32)).T
            swings = np.where(unknown[Test.ROUGH], 0, swings)
        self.in_block[runs.signals] += counts
        cut = np.fmin(swings, runs.spread(MOST_RISE * self.swing[runs.signals]))
        self.swings[runs.signals] += runs.sums(np.array([swings, cut, swings > 0])).T

    def mean_move(self, signals: Ints) -> Floats:
        """In the open block."""
        counts = self.in_block[signals, -1]
        return np.asarray(self.swings[signals, 0] / np.where(counts, counts, np.nan))

    def close(self, signals: Ints, at_once: Flags, fineness: Floats, judged: bool) -> None:
        """End a block. A change of `fineness` is too small to tell anything. Where the series is
        `judged`, nothing past a bound is learned, even if it raised no alarm."""
        extremes, typical = self.open[signals], self.typical[signals]
        whole = self.in_block[signals] >= LEAST_IN_BLOCK
        blended = blend(typical, widths(extremes), 2 * fineness[:, None])
        self.typical[signals] = np.where(whole, blended, typical)
        closed = whole | at_once[:, None]
        _, total, count = self.swings[signals].T
        swings = total / np.where(count >= LEAST_IN_BLOCK[-1], count, np.nan)
        self.swing[signals] = blend(self.swing[signals], swings, fineness)
        self.swings[signals[closed[:, -1]]] = 0
        self.seen[signals] += self.in_block[signals] * closed
        self.in_block[signals] *= ~closed

        if judged:
            extremes = np.where(extremes > self.bounds[signals], -np.inf, extremes)
        closed, waiting = closed[:, OF_TESTS], self.waiting[signals]
        # A ramp is held by the level, so spikes need not wait.
        at_once = at_once[:, None] | (OF_TESTS == MEAN)
        ripe = np.where(at_once, np.maximum(waiting, extremes), waiting)
        self.terms[signals, 0] = np.maximum(self.terms[signals, 0], np.where(closed, ripe, -np.inf))
        self.waiting[signals] = np.where(closed, extremes, waiting)
        self.open[signals] = np.where(closed, -np.inf, extremes)

    def begin_term(self, signals: Ints) -> None:
        """A test that this term never saw keeps its older record."""
        latest, earlier = self.terms[signals, 0], self.terms[signals, 1]
        self.terms[signals, 1] = np.where(np.isinf(latest), earlier, latest)
        self.terms[signals, 0] = -np.inf

    def stretch_roughness(self, signals: Ints, factors: Floats) -> None:
        for table in (self.open, self.waiting, self.terms, self.typical):
            table.T[-1][..., signals] *= factors
        for column in (*self.swings.T[:2], self.swing, *self.most_swing.T):
            column[signals] *= factors

    def discard(self, signals: Ints | int) -> None:
        self.open[signals] = self.waiting[signals] = -np.inf
        self.in_block[signals] = self.swings[signals] = 0

    def drop_moves(self, signals: Ints) -> None:
        """Forget steps and roughness, which are the last two of the tests and of the measures."""
        for name, column in self.columns().items():
            table = getattr(self, name)
            (table[..., -2:] if column.shape else table)[signals] = column.blank
        self.swings[signals] = 0


def blend(typical: Floats, found: Floats, fineness: Floats) -> Floats:
    """What is typical, after one more block."""
    found = np.minimum(found, np.nan_to_num(MOST_RISE * typical + fineness, nan=np.inf))
    blended = typical + NEWEST * (found - typical)
    return np.where(np.isnan(blended), np.fmin(typical, found), blended)


def widths(extremes: Floats) -> Floats:
    """For each measure; 0 where nothing was seen."""
    spans = [
        extremes[..., Test.SPIKE] + extremes[..., Test.DIP],
        extremes[..., Test.HIGH] + extremes[..., Test.LOW],
        2 * extremes[..., Test.STEP],
        extremes[..., Test.ROUGH],
    ]
    return np.maximum(np.stack(spans, axis=-1), 0)
