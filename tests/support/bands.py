"""Bands as the buffer holds them."""

import numpy as np

from offnorm.store.chunks import RANGES, table_of
from offnorm.times import MINUTE


def steady_band(time, low, high, candidates=0):
    """For the minute from `time`, with an element for each signal."""
    signals = np.arange(len(low))
    columns = [time, MINUTE - 1, signals, low, high, np.inf, np.inf, candidates + 0 * signals]
    return table_of(RANGES, columns)
