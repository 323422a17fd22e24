"""The doubt about what is expected of a signal while it moves from one state to another."""

import numpy as np

from offnorm.checks.expected.model import Model
from offnorm.signals.arrays import Column, Floats, Ints, PerSignal
from offnorm.times import DAY, MINUTE

IN_GAP = 3.0  # times how deep it lies between two states, in which the signal is never seen
OUTSIDE = 0.4  # of how far it lies outside all samples
JUMP = 0.8  # of a rare jump; the more common they are, the more the records know of them
COMMON, LATELY_MS = 25, 3 * DAY
MISSED = 0.25  # of the way between two states
LEAST_JUMP = 0.5, 4  # of its swing, and spreads
FADING_MS, FADING_SHARE = 15 * MINUTE, 0.2  # or of the learning period, if that is less


class Transit(PerSignal):
    """A fit is smooth, so it is wrong by a whole step where its signal switches a little sooner or
    later. All figures are in the signals' frames."""

    expected = Column(np.nan)
    doubt = Column(0.0)
    jumps = Column(0.0)  # lately

    def __init__(self, count: int, learn_ms: int) -> None:
        super().__init__(count)
        self._fading_ms = min(FADING_MS, FADING_SHARE * learn_ms)

    def follow(
        self, model: Model, actual: Floats, expected: Floats, waits: Ints, closed: int
    ) -> Floats:
        """The least spread, by row and signal. Only the first `closed` rows are remembered."""
        least, below, above, most = model.edges
        inside = expected.clip(least, most)
        jumps = np.abs(np.diff(inside, axis=0, prepend=self.expected[None]))
        jumps -= LEAST_JUMP[0] * model.swings + LEAST_JUMP[1] * model.usual_spreads
        jumps = np.fmax(jumps, 0) * (model.gains < 1)
        strays = IN_GAP * np.fmax(np.minimum(expected - below, above - expected), 0)
        strays += OUTSIDE * np.fmax(np.abs(expected - inside), 0)
        kept = np.exp(-np.minimum(waits, FADING_MS).cumsum() / LATELY_MS)[:, None]
        seen = kept * (self.jumps + ((jumps > 0) / kept).cumsum(axis=0))
        doubts = JUMP * jumps / (1 + seen / COMMON) ** 2
        doubts += strays * (np.abs(actual - expected) > MISSED * (above - below))
        faded = np.minimum(waits / self._fading_ms, 1).cumsum()[:, None]
        with np.errstate(divide="ignore"):
            peaks = np.maximum(np.maximum.accumulate(np.log(doubts) + faded), np.log(self.doubt))
        doubts = np.exp(peaks - faded)
        if closed:
            self.expected[:], self.doubt[:] = inside[closed - 1], doubts[closed - 1]
            self.jumps[:] = seen[closed - 1]
        return np.asarray(np.maximum(doubts, strays))
