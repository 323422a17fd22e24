"""What a relation cannot tell while its main input reads 0."""

import numpy as np

from offnorm.signals.arrays import Flags, Floats, Ints, share_of

IDLE = 0.03  # of a signal's range, within which it reads 0
FEW = 0.05  # of the samples


class Stops:
    """A level or a position stays wherever a stop finds it, while a signal that the machine drives
    goes to one end of its range. And two signals at 0 agree, whatever a smooth fit makes of it."""

    def __init__(self, rows: Floats, causes: Ints, zeros: Floats, wanted: Flags) -> None:
        self._causes, self._zeros = causes, zeros
        self._near = IDLE * (np.fmax.reduce(rows) - np.fmin.reduce(rows))
        stopped = self._at_zero(rows)[:, causes]
        self.known = wanted & (stopped.mean(axis=0) > FEW)
        level = share_of(np.where(stopped, rows, np.nan).T, 0.5)
        working = np.where(stopped, np.nan, rows).T
        self._stays = (share_of(working, FEW) < level) & (level < share_of(working, 1 - FEW))

    def unjudged(self, rows: Floats) -> Flags:
        """By row and signal."""
        at_zero = self._at_zero(rows)
        return np.asarray(self.known & at_zero[:, self._causes] & (self._stays | at_zero))

    def resting(self, rows: Floats) -> tuple[Flags, Flags]:
        """By row and signal: it or its main input reads 0. And surely, if the latter does so along
        with half of the machine."""
        at_zero = self._at_zero(rows)
        idle, stopped = at_zero[:, self._causes], at_zero.mean(axis=1, keepdims=True) >= 0.5
        return at_zero | idle, at_zero | idle & stopped

    def _at_zero(self, rows: Floats) -> Flags:
        return np.asarray(np.abs(rows - self._zeros) <= self._near)
