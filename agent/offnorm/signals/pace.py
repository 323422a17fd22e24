"""Each signal's period, age and resolution, from its readings."""

import numpy as np

from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, Series

GAP = 8  # usual periods
LEARNING_STEPS = 50  # no interval counts for more than one such share of learning
LEAST_INTERVALS = 12
LEAST_CHANGES = 3
UNCHANGED = 0.05  # of its value: the resolution of a signal that has hardly ever changed


class Pace(PerSignal):
    last_time = Column(0)
    last_value = Column(np.nan)
    readings = Column(0)
    age = Column(0)  # running time
    idle = Column(0)  # time in gaps
    last_gap = Column(0, 2)  # when it ended, and its length
    period = Column(np.nan)
    patience = Column(np.inf)  # how long a reading holds
    regular = Column(False)  # or else it may report on change
    # Since the period was last measured: the intervals' number, sum and sum of squares
    intervals = Column(0.0, 3)
    # The smallest change and the number of changes: learned, and not learned yet
    finest = Column(np.inf, 2)
    changes = Column(0, 2)

    def __init__(self, count: int, learn_ms: int) -> None:
        super().__init__(count)
        self._most_credit = max(1, learn_ms // LEARNING_STEPS)

    def follow(self, series: Series) -> tuple[Ints, Ints]:
        """For each value: the gap before it or 0, and its signal's time in gaps until then."""
        runs, signals = series.runs, series.runs.signals
        moves = np.abs(series.values - runs.previous(series.values, self.last_value))
        waits = np.abs(series.times - runs.previous(series.times, self.last_time))
        waits[runs.starts[self.readings[signals] == 0]] = 0
        longest = runs.spread(GAP * self.period[signals])
        usual = np.fmin(waits, longest)
        counts = runs.counts - (self.readings[signals] == 0)
        self.intervals[signals] += np.array([counts, runs.sums(usual), runs.sums(usual**2)]).T
        self.readings[signals] += runs.counts
        self.age[signals] += runs.sums(np.minimum(waits, self._most_credit))
        changed = moves > 0
        finest = np.minimum.reduceat(np.where(changed, moves, np.inf), runs.starts)
        self.finest[signals, 1] = np.minimum(self.finest[signals, 1], finest)
        self.changes[signals, 1] += runs.sums(changed.astype(np.int64))
        gaps = waits * (waits > longest)
        if len(at := np.flatnonzero(gaps)):
            self.last_gap[runs.owners(at)] = np.column_stack([series.times[at], gaps[at]])
        return gaps, runs.totals(gaps, self.idle)

    def measure(self) -> Ints:
        """Update the periods. Gives the signals whose period has become a quite different one."""
        signals = np.flatnonzero(self.intervals[:, 0] >= LEAST_INTERVALS)
        count, total, squares = self.intervals[signals].T
        self.intervals[signals] = 0
        found, known = np.maximum(total / count, 1), self.period[signals]
        weighted = np.maximum(squares / np.maximum(total, 1), 1)  # long intervals count for more
        regular = weighted < 1.5 * found
        different = regular & ((found > 4 * known) | (known > 4 * found))
        changed = np.isnan(known) | different
        self.period[signals] = np.where(changed, found, (known + found) / 2)
        self.regular[signals] = regular
        earlier = np.where(changed, 0, 0.75 * self.patience[signals])
        self.patience[signals] = np.maximum(3 * weighted, earlier)
        return np.compress(different, signals)

    def learn(self, signals: Ints) -> None:
        self.finest[signals, 0] = self.finest[signals].min(axis=1)
        self.changes[signals, 0] += self.changes[signals, 1]
        self.discard(signals)

    def discard(self, signals: Ints | int) -> None:
        self.finest[signals, 1], self.changes[signals, 1] = np.inf, 0

    def has_changed(self) -> Flags:
        changed: Flags = self.changes[:, 0] >= LEAST_CHANGES
        return changed

    def resolution(self, levels: Floats) -> Floats:
        return np.where(self.has_changed(), self.finest[:, 0], UNCHANGED * np.abs(levels))
