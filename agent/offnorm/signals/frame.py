"""A centre and a unit for each signal, in which single precision is enough to keep its values."""

import numpy as np

from offnorm.signals.arrays import Column, Floats, PerSignal, share_of

FARTHEST = 1e15  # units, so that squares fit too


class Frame(PerSignal):
    origin = Column(np.nan)
    unit = Column(np.nan)

    def settle(self, latest: Floats) -> None:
        """Fix it for the signals that have none yet, from a row of values for each."""
        if len(new := np.flatnonzero(np.isnan(self.origin))):
            low, origin, high = (share_of(latest[new], share) for share in (0.3, 0.5, 0.7))
            unit = np.where(high > low, high - low, np.abs(origin))
            self.origin[new], self.unit[new] = origin, np.where(unit == 0, 1, unit)

    def inside(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled: Floats = ((rows - self.origin) / self.unit).clip(-FARTHEST, FARTHEST)
        return scaled

    def outside(self, rows: Floats) -> Floats:
        values: Floats = self.origin + self.unit * rows
        return values
