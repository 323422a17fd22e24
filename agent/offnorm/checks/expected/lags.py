"""The recent past of a machine's main signals, since heat follows its cause late."""

import numpy as np

from offnorm.signals.arrays import Column, Floats, Ints, PerSignal
from offnorm.times import HOUR, MINUTE

CAPACITY = 448  # samples
LAGS_MS = np.array([0.5, 2, 7, 25, 90, 320]) * MINUTE
FINER_MS = np.sort(np.append(LAGS_MS, np.sqrt(LAGS_MS[1:] * LAGS_MS[:-1])))  # one between each two
LAGS_LAST_MS = 3 * HOUR  # for all but the slowest
# A condition is lagged as it is, squared, and as 1 while it reads 0. No mean tells which recipes
# came before, so it also has the latest values that it held, and the time since each began.
CODES, SHAPES = 3, 5
HELD = 1.5  # rows: a briefer value is a mean over a change
_PIECE, _FORGOTTEN = 64, 8  # rows and time constants, so that a piece's weights stay finite


class Lags(PerSignal):
    """Has a row for each main signal and shape."""

    latest = Column(np.nan, len(LAGS_MS))
    samples = Column(np.nan, CAPACITY, len(LAGS_MS), dtype=np.float32)

    def follow(self, shapes: Floats, waits: Ints, span: int) -> Floats:
        """`shapes` are by row, signal and shape that is lagged. Gives each row's `latest`."""
        latest = self.latest.reshape(shapes.shape[1], -1, len(LAGS_MS))
        lags = np.empty((len(shapes), *latest.shape))
        values, means = shapes.reshape(len(shapes), -1), latest[:, :CODES].reshape(-1, len(LAGS_MS))
        if (unset := np.isnan(means[:, 0])).any():  # a series starts from its first value
            first = values[np.isnan(values).argmin(axis=0), np.arange(len(unset))]
            means[unset] = first[unset, None]
        values = np.where(np.isnan(values), means[:, 0], values)
        lags[:, :, :CODES] = lagged(means, values, waits).reshape(*shapes.shape, -1)
        for at in range(len(latest)) if latest.shape[1] > CODES else ():
            lags[:, at, CODES:] = _held(latest[at, CODES:], shapes[:, at, 0], waits, span)
        latest[:] = lags[-1]
        return lags.reshape(len(lags), -1, len(LAGS_MS))


def _held(latest: Floats, values: Floats, waits: Ints, span: int) -> Floats:
    """By row: the value now and those held before it, then the time since each began."""
    codes, ages = latest[:, ::-1]
    values, times = values.round(10), waits.cumsum()
    known = np.append(codes[-1], values[~np.isnan(values)])
    changes = np.flatnonzero(~np.isnan(values))[known[1:] != known[:-1]]
    codes = np.append(codes, values[changes])
    began = np.append(-np.nan_to_num(ages), (times - waits)[changes])
    lasted = np.append(np.diff(began) > HELD * span, False)
    lasted[: len(ages) - 1] = True
    now = len(ages) - 1 + changes.searchsorted(np.arange(len(values)), "right")
    kept = np.flatnonzero(lasted)
    before = kept[kept.searchsorted(now)[:, None] - np.arange(1, len(ages))]
    spells = np.column_stack([now, before])
    return np.stack([codes[spells], times[:, None] - began[spells]], axis=1)


def shares(ages: Floats, lags_ms: Floats) -> Floats:
    """By row, value held and lag: its weight in that lag. The oldest stands for all before it."""
    older = np.exp(-ages[:, :-1, None].clip(1) / lags_ms.clip(1e-3))
    return np.asarray(-np.diff(older, axis=1, prepend=1, append=0))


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
    # Least squares, with a last equation that makes each mix add up to 1.
    known, aims = (
        np.vstack([lags / (LAGS_MS[:, None] + lags), np.full(len(lags), 1e3)])
        for lags in (LAGS_MS, FINER_MS)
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
        result[:, :, CODES] = offsets[:, None] + factors * lags[:, :, CODES]
    return result
