"""Whether a running machine is slowing down, as it does on its way to a stop."""

import math
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.signals.running import Times
from offnorm.times import MINUTE, SECOND

SPANS_MS = tuple(6 * SECOND * 2**power for power in range(5))  # a slow fall needs a long look
SMALLEST_FALL = 0.02  # of the speed
SLOWEST_FALL = 0.04 / MINUTE
SURE = 4.5  # standard errors
NOISE_READINGS, MOST_READINGS = 40, 1000


class SavedCoasting(Struct, frozen=True):
    times: list[int] = []
    speeds: list[float] = []


class Coasting:
    """Keeps the latest readings of the running signal, which is called speed here."""

    def __init__(self, saved: SavedCoasting) -> None:
        self._times = np.array(saved.times, np.int64)
        self._speeds = np.array(saved.speeds, float)

    def save(self) -> SavedCoasting:
        kept = self._needed(len(self._times))
        return SavedCoasting(self._times[kept].tolist(), self._speeds[kept].tolist())

    def add(self, heard: Times, speeds: NDArray[np.float64]) -> None:
        kept = self._needed(len(self._times))
        self._times = np.maximum.accumulate(np.append(self._times[kept], heard))
        self._speeds = np.append(self._speeds[kept], speeds)

    def shift(self, step: int) -> None:
        self._times += step

    def until(self, time: int) -> int | None:
        """If it is slowing at `time`, by when a reading should have said whether it still is."""
        known = self._needed(int(self._times.searchsorted(time, "right")))
        times, speeds = self._times[known], self._speeds[known]
        if len(times) < 2:
            return None
        gaps = [int(later - earlier) for earlier, later in pairwise(times[-3:])]
        regular = abs(gaps[-1] - gaps[0]) <= gaps[0] / 4
        until = int(times[-1]) + max(SPANS_MS[0], round(1.2 * gaps[-1]) * regular)
        fallen = speeds.max() - speeds[-1] >= SMALLEST_FALL * abs(speeds[-1])
        falling = fallen and time < until and is_falling(times - times[-1], speeds, regular, SURE)
        return until if falling else None

    def _needed(self, count: int) -> slice:
        """Of the first `count` readings."""
        if not count:
            return slice(0)
        first = int(self._times.searchsorted(self._times[count - 1] - SPANS_MS[-1], "right")) - 1
        return slice(max(min(first, count - NOISE_READINGS), count - MOST_READINGS, 0), count)


def is_falling(times: Times, speeds: NDArray[np.float64], regular: bool, sure: float) -> bool:
    """Over the shortest span in which it surely fell, it has not jumped or levelled off since.
    The times end at 0."""
    bends = np.abs(np.diff(speeds[-NOISE_READINGS:], 2))  # a ramp has none, so this is noise
    noise = float(np.sort(bends)[len(bends) // 2]) / 1.65 if len(bends) else 0
    level = abs(float(speeds[-1]))
    steepest = math.inf  # the fastest fall that the shorter spans allow
    for span in SPANS_MS:
        first = max(int(times.searchsorted(-span, "right")) - 1, 0)
        # A sensor that reports on change held its earlier value into this span.
        when = times[first:] if regular else np.maximum(times[first:], -span)
        offsets = when - when.mean()
        if not (spread := float(offsets @ offsets)):
            continue
        fall, doubt = -float(offsets @ speeds[first:]) / spread, sure * noise / math.sqrt(spread)
        if fall > max(doubt, SLOWEST_FALL * level):
            is_ramp = float(np.std(speeds[first:] + fall * offsets)) <= 2.5 * noise + 0.005 * level
            return span == SPANS_MS[0] or (is_ramp and fall < 3 * steepest)
        steepest = min(steepest, fall + doubt)
    return False
