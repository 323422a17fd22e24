"""The plant behind the data folder in v0_1_0. It imports nothing that version 0.1.0 lacks."""

import numpy as np

from offnorm_drivers.block import Block

MINUTE = 60_000
END = 1_767_960_000_000  # 2026-01-09T12:00:00Z, when the folder was last written
PERIODS = {"pump": 10_000, "fan": MINUTE}
LEVELS = {"pump": [2.4, 62], "fan": [11.5, 5200, 140]}
NOISES = {"pump": [0.05, 0.3], "fan": [0.1, 30, 2]}
STEPS = {"pump": [0.01, 0.1], "fan": [0.01, 1, 1]}
FAULTS = {"pump": [3.5, 0], "fan": [6, 0, 160]}


def minute_of(machine, end, faulty=False):
    """The readings of the minute up to `end`."""
    period, steps = PERIODS[machine], np.array(STEPS[machine])
    times = np.arange(end - MINUTE + period, end + 1, period)
    random = np.random.default_rng([end, period])
    rows = random.normal(LEVELS[machine], NOISES[machine], (len(times), len(steps)))
    rows += faulty * np.array(FAULTS[machine])
    return Block.from_rows(machine, times, (rows / steps).round() * steps)
