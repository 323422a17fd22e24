"""How far a relation's inputs can be trusted, after gaps, nonsense, new loads and slow polls."""

import numpy as np

from offnorm.checks.expected.lags import LAGS_MS, lagged
from offnorm.checks.expected.model import BEYOND, DOUBTFUL
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.pace import GAP, Pace

WILD = 10  # ranges beyond its records: such a value would spoil the lags for days
SLIGHT, SURE = 0.02, 0.15  # doubts: one that is ignored, and the most in a row that is sampled
SMOOTH = 10  # times its roughness: the largest step that a signal without leaps seems to make
FRESH = 1.5  # rows
LATE = 1.1  # periods


class Trust(PerSignal):
    doubts = Column(0.0, len(LAGS_MS))  # the share of each lag that rests on unknown values
    strange = Column(0.0, len(LAGS_MS))  # the deviations by which new loads may have put each off
    tame = Column(np.nan, 2, 2, dtype=np.float32)  # from and to: while stopped, and running
    leaps = Column(False)  # and it tells of that only at its next poll
    period = Column(np.nan, dtype=np.float32)

    def review(
        self, records: Floats, zero: Floats, step: Floats, rough: Floats, pace: Pace
    ) -> None:
        """`records` are the low and the high. All values here are in the frame."""
        low, high = records
        # The records are of running time, and a stop may take a steady signal far from them.
        sizes = np.array([np.abs(records - zero).max(axis=0), np.zeros_like(zero)])
        reach = np.where(high > low, WILD * np.maximum(high - low, sizes), np.nan)
        self.tame[:], self.period[:] = np.array([low - reach, high + reach]).T, pace.period
        self.leaps[:] = pace.regular & (self.leaps | (rough >= 0) & (step > SMOOTH * rough))

    def tamed(self, main: Ints, values: Floats, running: Flags) -> Floats:
        low, high = self.tame[main].T[:, running.astype(int)]
        return np.where((values < low) | (values > high), np.nan, values)

    def follow(self, main: Ints, tamed: Floats, waits: Ints, span: int, closed: int) -> Floats:
        """The doubts by row, main signal and lag. Only the first `closed` rows are remembered."""
        unknown = np.isnan(tamed) | (waits > GAP * span)[:, None]
        return _remembered(self.doubts, main, unknown.astype(float), waits, closed)

    def follow_novelty(self, main: Ints, novelty: Floats, waits: Ints, closed: int) -> Floats:
        """The same for new loads, since heat goes on showing one after it has passed."""
        errors = BEYOND * novelty * (1 + novelty / DOUBTFUL)  # as a curve leaves a line
        return _remembered(self.strange, main, errors, waits, closed)

    def stale(self, ages: Ints, span: int) -> Flags:
        """By row, the signals that may have leapt since their latest reading."""
        return np.asarray(self.leaps & (ages > FRESH * span))

    def all_stale(self, inputs: Flags, stale: Flags, span: int) -> Flags:
        """The rows in which no slow one of these is fresh."""
        slow = inputs & self.leaps & (self.period > 2 * span)
        return np.asarray(stale.sum(axis=1) >= max(1, slow.sum()))

    def outpacing(self, ages: Ints, stale: Flags) -> Flags:
        """By row, the signals that have been read again while an input was stale."""
        return np.asarray((ages * stale).max(axis=1, keepdims=True) > LATE * self.period)


def _remembered(memory: Floats, main: Ints, values: Floats, waits: Ints, closed: int) -> Floats:
    latest = memory[main]
    if not (values.any() or (latest > SLIGHT / 100).any()):
        return np.zeros((len(values), *latest.shape))
    doubts = lagged(latest, values, waits)
    if closed:
        memory[main] = doubts[closed - 1]
    return np.maximum(doubts - SLIGHT, 0)


def are_unsure(doubts: Floats) -> Flags:
    """By row and main signal. The slowest lag is hardly ever sure where gaps are common."""
    return np.asarray((doubts[..., :-1] > SURE).any(axis=2))
