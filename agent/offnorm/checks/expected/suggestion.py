"""Which of a machine's signals would do as its conditions."""

from dataclasses import replace

import numpy as np

from offnorm.checks.expected.features import moments_of
from offnorm.checks.expected.model import Model, Roles
from offnorm.signals.arrays import Floats

MOST = 3
GAIN = 0.7  # of a signal's error, for a candidate to count as explaining it
OWN = 0.8  # of its error, which the other conditions must leave
CLOSE = 0.65  # of the best score


def likely_conditions(rows: Floats, lags: Floats, roles: Roles, noise: Floats) -> list[int]:
    """The few main signals that together explain the most of the others."""
    chosen: list[int] = []
    left, noise = np.ones(rows.shape[1]), noise / moments_of(rows)[1]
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
        close = [trial for trial in trials if trial[0] <= CLOSE * most]
        score, best, gains = min(close, key=lambda trial: noise[trial[1]])
        if score > np.log(0.5):
            break
        chosen.append(best)
        left = np.minimum(left, gains)
    return chosen
