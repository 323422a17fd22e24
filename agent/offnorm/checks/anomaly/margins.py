"""How far a test must pass its record: as far as a healthy record can be expected to grow.

    margin = share x half the range x growth x youth x chances

Arrays run over signals, scales and measures, in that order.
"""

from dataclasses import dataclass

import numpy as np

from offnorm.checks.anomaly.ranges import LEVEL, MEAN
from offnorm.config.settings import Sensitivity
from offnorm.signals.arrays import Flags, Floats
from offnorm.times import HOUR, MINUTE, SECOND

STRICTNESS: dict[Sensitivity, float] = {"low": 1.6, "normal": 1.0, "high": 0.6}

# For the latest mean, the level, the step and the roughness
SHARES = np.array([0.08, 0.92, 0.6, 1.25])
OWN_GROWTH = np.array([0.3, 0.0, 1.0, 1.0])  # powers
LEVEL_GROWTH = np.array([0.0, 0.7, 0.7, 0.7])
CHANCES = np.array([1.0, 0.2, 0.2, 0.2])  # it takes three glitches of five to move a median
YOUTH = np.array([4.0, 8.5, 8.5, 8.5])
SWING_MS, SWING_POWER = 4 * HOUR, 2.6
MOST_UNSEEN, NOISE_SMOOTHNESS = 50, 0.2

MOST_GROWTH, SEASON_GROWTH = 8.0, 2.0
LONGEST_MS = 5 * HOUR  # span; with conditions there is one scale more, and slower is drift
SLOW_GROWTH = np.array([1, 2, 1, 1])  # the most at that one: a season creeps, but hardly steps
LEAST_WINDOWS = 20
SPIKE_SCALES = 3  # a mean of a coarser scale is no spike
ONE_CHANCE_MS = np.array([5 * MINUTE, 15 * SECOND, 15 * SECOND, 15 * SECOND])
SPIKINESS = 0.5
NOISES = np.array([2.5, 1.0, 1.0, 0.45])
COUNTS = 1.1  # so that one count is never enough


@dataclass(frozen=True, slots=True)
class Experience:
    """What some signals have shown."""

    widths: Floats  # of their records
    typical: Floats  # the same within one block
    windows: Floats
    spans: Floats  # of a mean at each scale
    noise: Floats  # for each signal
    smoothness: Floats  # from 0 for noise to 1 where the last reading predicts far better than WTM
    resolution: Floats  # at each scale
    seasonal: Flags  # the weather excuses it, where it goes further


def growths(seen: Experience) -> Floats:
    """How many times wider the range of all the time is than that of one block."""
    least = seen.resolution[..., None] / 2 + 1e-300
    most = np.where(seen.seasonal, SEASON_GROWTH, MOST_GROWTH)[:, None, None]
    with np.errstate(over="ignore"):
        return ((seen.widths + least) / (seen.typical + least)).clip(1, most)


def wander(seen: Experience) -> tuple[Floats, Floats]:
    """The growth of each signal's level, and the youth of a signal that is smooth.

    The least growth of any scale counts, so that a burst of nonsense does not. A smooth signal that
    was seen for only minutes may be partway through a swing, however many readings it gave.
    """
    known = seen.windows[..., LEVEL] >= LEAST_WINDOWS
    known[:, 0] = True
    growth = np.fmin.reduce(np.where(known, growths(seen)[..., LEVEL], np.nan), axis=1)
    unseen = (SWING_MS / (seen.windows[:, 0, LEVEL].clip(1) * seen.spans[:, 0])).clip(
        1, MOST_UNSEEN
    )
    return growth, unseen ** (SWING_POWER * np.maximum(seen.smoothness - NOISE_SMOOTHNESS, 0))


def margins(seen: Experience, signals: int, strictness: Floats) -> Floats:
    """Infinite where too little has been seen. `signals` is how many the machine has."""
    growth, smoothness = (factor[:, None, None] for factor in wander(seen))
    growth = growths(seen) ** OWN_GROWTH * growth**LEVEL_GROWTH
    # Or else one fault that was learned would leave every scale wide open for two years.
    growth = np.where(seen.spans[..., None] > LONGEST_MS, np.minimum(growth, SLOW_GROWTH), growth)
    youth = np.exp(YOUTH / np.sqrt(np.maximum(seen.windows, 1))) * smoothness
    spans = seen.spans[..., None].repeat(len(SHARES), axis=-1)
    spans[..., MEAN] = seen.spans[:, :1]
    chances = (signals * np.maximum(ONE_CHANCE_MS / spans.clip(SECOND), 1)) ** CHANCES

    # A median hides spikes, until three come together.
    spikes = seen.typical[..., MEAN] - seen.typical[..., LEVEL]
    half = np.fmax(seen.widths, SPIKINESS * spikes[..., None]) / 2
    noise = NOISES * seen.noise[:, None, None]
    margin = np.maximum(SHARES * half * growth * youth * chances, noise)
    margin = np.maximum(margin * strictness, COUNTS * seen.resolution[..., None])
    margin[(seen.windows < LEAST_WINDOWS) | np.isnan(margin)] = np.inf
    margin[:, SPIKE_SCALES:, MEAN] = np.inf
    return np.asarray(np.maximum(margin, 1e-300))
