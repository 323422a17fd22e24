"""Exponential means of a machine's main signals, since heat follows its cause late."""

import numpy as np

from offnorm.signals.arrays import Column, Floats, Ints, PerSignal
from offnorm.times import HOUR, MINUTE

CAPACITY = 448  # samples
LAGS_MS = np.array([0.5, 2, 7, 25, 90, 320]) * MINUTE
LAGS_LAST_MS = 3 * HOUR  # for all but the slowest
SHAPES = 3  # a condition is lagged as it is, squared, and as 1 while it reads 0
_PIECE, _FORGOTTEN = 64, 8  # rows and time constants, so that a piece's weights stay finite


class Lags(PerSignal):
    """Has a row for each main signal and shape."""

    latest = Column(np.nan, len(LAGS_MS))
    samples = Column(np.nan, CAPACITY, len(LAGS_MS), dtype=np.float32)

    def follow(self, values: Floats, waits: Ints) -> Floats:
        """By row, series and lag. A series starts from its first value."""
        if (unset := np.isnan(self.latest[:, 0])).any():
            first = values[np.isnan(values).argmin(axis=0), np.arange(len(unset))]
            self.latest[unset] = first[unset, None]
        values = np.where(np.isnan(values), self.latest[:, 0], values)
        return lagged(self.latest, values, waits)


def lagged(latest: Floats, values: Floats, waits: Ints) -> Floats:
    """By row, series and lag. `latest` is where they start, and is brought up to date."""
    lags = np.empty((*values.shape, len(LAGS_MS)))
    for start in range(0, len(values), _PIECE):
        piece = slice(start, start + _PIECE)
        steps = np.minimum(waits[piece, None, None] / LAGS_MS, _FORGOTTEN)
        growth = np.exp(steps.cumsum(axis=0))
        added = (values[piece, :, None] * (-np.expm1(-steps) * growth)).cumsum(axis=0)
        lags[piece] = (latest + added) / growth
        latest[:] = lags[piece][-1]
    return lags


def blends() -> Floats:
    """The lags and one between each two, as the mix of them whose step response is nearest."""
    wanted = np.sort(np.append(LAGS_MS, np.sqrt(LAGS_MS[1:] * LAGS_MS[:-1])))
    # Least squares, with a last equation that makes each mix add up to 1.
    known, aims = (
        np.vstack([lags / (LAGS_MS[:, None] + lags), np.full(len(lags), 1e3)])
        for lags in (LAGS_MS, wanted)
    )
    # By elimination, since this one use of LAPACK would cost the daemon 0.8 MiB.
    system = known.T @ np.hstack([known, aims])
    for at, unit in enumerate(np.eye(len(LAGS_MS))):
        system -= np.outer(system[:, at] - unit, system[at] / system[at, at])
    return np.asarray(system[:, len(LAGS_MS) :])


def moved(lags: Floats, offsets: Floats, factors: Floats) -> Floats:
    """The lags of each signal times a factor, plus an offset. By row, signal, shape and lag."""
    result, factors = lags.copy(), factors[:, None]
    result[:, :, 0] = offsets[:, None] + factors * lags[:, :, 0]
    if lags.shape[2] > 1:
        result[:, :, 1] = result[:, :, 0] ** 2 + factors**2 * (lags[:, :, 1] - lags[:, :, 0] ** 2)
    return result
