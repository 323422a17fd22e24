"""Which of a machine's signals would do as its conditions."""

from dataclasses import replace

import numpy as np

from offnorm.checks.expected.features import moments_of
from offnorm.checks.expected.labels import MOST_CODES
from offnorm.checks.expected.model import Model, Roles
from offnorm.signals.arrays import Flags, Floats

MOST = 3
GAIN = 0.7  # of a signal's error, for a candidate to count as explaining it
OWN = 0.8  # of its error, which the other conditions must leave
CLOSE, SET = 0.65, 0.2  # of the best score: for a measurement, and for a signal that is set
HELD, QUIET = 0.4, 0.1  # of its samples, and of its deviation


def likely_conditions(rows: Floats, lags: Floats, roles: Roles, noise: Floats) -> list[int]:
    """The few main signals that together explain the most of the others. Those without
    `noise` are known to be set."""
    chosen: list[int] = []
    left, noise = np.ones(rows.shape[1]), noise / moments_of(rows)[1]
    noise[_are_set(rows, noise)] = 0
    while len(chosen) < MOST:
        # One that follows those chosen is an effect, whose faults would go unseen.
        candidates = [at for at in roles.main if at not in chosen and left[at] > OWN]
        if not candidates:
            break
        trials = []
        for candidate in candidates:
            inputs = np.isin(np.arange(len(left)), [*chosen, candidate])
            tried = replace(roles, inputs=inputs, targets=roles.targets & ~inputs)
            gains = Model(rows, lags, tried).gains.clip(0.01, 1)
            better = np.where(tried.targets & (gains < GAIN * left), gains / left, 1)
            trials.append((float(np.log(better).sum()), int(candidate), gains))
        # Of signals that explain about as much, a cause is the least noisy.
        most = min(score for score, _, _ in trials)
        close = [one for one in trials if one[0] <= (CLOSE if noise[one[1]] else SET) * most]
        score, best, gains = min(close, key=lambda trial: noise[trial[1]])
        if score > np.log(0.5):
            break
        chosen.append(best)
        left = np.minimum(left, gains)
    return chosen


def _are_set(rows: Floats, noise: Floats) -> Flags:
    """They hold a few exact values for long spells, as a recipe does and no measurement."""
    few = (np.diff(np.sort(rows, axis=0), axis=0) > 0).sum(axis=0) < MOST_CODES
    return np.asarray(few & ((np.diff(rows, axis=0) == 0).mean(axis=0) > HELD) & (noise < QUIET))
