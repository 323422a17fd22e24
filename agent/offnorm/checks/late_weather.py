"""Whether a signal follows a cause late, or takes a course that wear could take.

A season that is taken up over weeks is as smooth as wear. But it begins, bends and ends with its
cause, and each spell of weather hastens it or holds it back, where wear goes on regardless.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offnorm.checks.expected import selection
from offnorm.signals.arrays import Flags, Floats, share_of

LAGS = 0.75 * 2.0 ** (np.arange(11) / 2)  # in means, as all times here are
LEAST_MEANS = 12
CHANGES = 3  # of wear or repair, the most in one course
CHANGE_COST = 12.0  # of each, in standard errors squared
PLAUSIBLE = 9.0  # how much worse than the best a fit may be, in the same
RAMPS = 0.5 ** np.arange(5)  # the shares of the whole time that they take
ONSETS = 24  # of each ramp
ECHO = 0.5  # of a mean's wander, that is left in the next
PASSING = 9, 8.0  # a fault: off the median of so many means, by so many times their usual change
FORCED = 1e9  # the merit of a term that must be taken


class Late(NamedTuple):
    evidence: float  # in standard errors squared
    left: Floats  # of each mean, without what the cause and the loads have given it
    plausible: Floats  # the same, by each fit that is nearly as good
    gain: float  # of the cause, once all of it is taken up
    late_gain: float  # the part of that which comes late
    owed: float  # what the signal typically has yet to take up


def follow_late(means: Floats, cause: Floats, loads: Sequence[Floats] = ()) -> Late | None:
    """Fits the means to changes alone, and to each lag of the cause with any changes on top.
    What follows at once is part of both, or wear that grows with the load would excuse itself."""
    at_once = np.column_stack([cause, *loads])
    known = np.flatnonzero(_are_steady(means) & ~np.isnan(at_once).any(axis=1))
    if len(known) < LEAST_MEANS + len(loads):
        return None
    given = np.hstack([at_once, _lagged(cause)])
    times = (known - known[0]) / (known[-1] - known[0])
    table = np.column_stack([means[known], given[known], _changes(times)])
    values, terms = np.hsplit(table[1:] - ECHO * table[:-1], [1])

    fits, prompt = 1 + len(LAGS), at_once.shape[1]  # the first fit has no lag
    merits, free = np.ones((fits, terms.shape[1])), prompt + len(LAGS)
    merits[:, :prompt], merits[:, prompt:free] = FORCED**2, FORCED * np.eye(fits)[:, 1:]
    found = selection.paths(terms, values.repeat(fits, axis=1), merits, prompt + 1 + CHANGES)
    errors = (selection.predict(terms, *found) - values[..., None])[..., 1:]
    squares, (chosen, weights, _) = (errors**2).sum(axis=0) + 1e-30, found
    count = _independent(errors.reshape(len(errors), -1)[:, squares.argmin()])
    costs = count * np.log(squares) + CHANGE_COST * (chosen >= free).cumsum(axis=1)
    best, last = divmod(int(costs[1:].argmin()) + costs.shape[1], costs.shape[1])
    gains = weights[..., 1:].swapaxes(1, 2) @ (chosen[..., None] == np.arange(given.shape[1]))
    left, late = means - gains @ given.T, gains[best, last, prompt:free]
    owed = (given[known, prompt:free] - cause[known, None]) @ late
    return Late(
        costs[0].min() - costs[best, last],
        left[best, last],
        left[costs <= costs.min() + PLAUSIBLE],
        gains[best, last, 0] + late.sum(),
        late.sum(),
        np.sqrt(np.mean(owed**2)),
    )


def _are_steady(means: Floats) -> Flags:
    """Not missing, nor in a fault that soon passed."""
    around = sliding_window_view(np.pad(means, PASSING[0] // 2, "edge"), PASSING[0])
    off = np.abs(means - share_of(around, 0.5))
    return np.asarray(off <= PASSING[1] * share_of(np.abs(np.diff(means)), 0.5))


def _lagged(cause: Floats) -> Floats:
    """By each lag. Then how each settles from wherever it was before the first mean."""
    seen = np.flatnonzero(~np.isnan(cause))
    times = np.arange(len(cause))
    start = cause[seen[: LEAST_MEANS // 2]].mean()
    moves = np.interp(times, seen, cause[seen] - start, left=0)[:, None]
    growth = np.exp((times - seen[0]).clip(0)[:, None] / LAGS)
    lagged = start + (moves * -np.expm1(-1 / LAGS) * growth).cumsum(axis=0) / growth
    return np.hstack([lagged, 1 / growth])


def _changes(times: Floats) -> Floats:
    """Steps, ramps, and wear that slows down or speeds up. `times` go from 0 to 1."""
    since = (times[:, None] - np.arange(ONSETS) / ONSETS).clip(0)
    ramps = [(since / share).clip(max=1) for share in RAMPS]
    return np.hstack([times[:, None] > times[:-1], *ramps, np.exp(-4 * since), since**2])


def _independent(errors: Floats) -> float:
    """How many they count for, less the terms fitted. Errors that last count as fewer."""
    echo = max(float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-30)), 0)
    return (len(errors) - CHANGES - 3) * (1 - echo) / (1 + echo)
