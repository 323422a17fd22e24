"""A young machine is surprised once by its first weekend, and its first stop."""

import numpy as np

from offnorm.signals.arrays import Floats
from offnorm.times import DAY, HOUR

FIRST_WEEK_MS = 9 * DAY
SHORTEST_MS, LONGEST_MS = 18 * HOUR, 4 * DAY
STOPPED = 0.05  # of its highest level, for a signal that has fallen to 0
SHORTEST_STOP_MS = HOUR  # a briefer fall to 0 is likelier to be a fault
_SATURDAY = 2  # days after the Thursday on which time began


def may_be_the_first_stop(age: int, shares: Floats) -> bool:
    """`shares` gives the value of each signal that is out, as a share of its highest level."""
    return DAY <= age <= FIRST_WEEK_MS and bool((np.abs(shares) < STOPPED).sum() >= 2)


def may_be_the_weekend(age: int, since: int, until: int) -> bool:
    """Whether an alarm that ended by itself, at this age of its signal, is to be learned."""
    day = ((since + until) // 2 / DAY - _SATURDAY) % 7
    near = day < 2.5 or day > 6  # in any zone, and where Friday is free
    return age <= FIRST_WEEK_MS and near and SHORTEST_MS <= until - since <= LONGEST_MS
