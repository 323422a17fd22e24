"""Wall time that moves only with the monotonic clock, until a step is taken on purpose."""

import time

import numpy as np
from numpy.typing import NDArray

from offnorm.times import SECOND

SMALLEST_STEP_MS = SECOND
STRAGGLERS_MS = 5 * SECOND
_NS_PER_MS = 1_000_000


class SteadyClock:
    def __init__(self) -> None:
        self._started = monotonic_ms()
        self._offset = time.time_ns() // _NS_PER_MS - self._started
        self._last_step = 0, 0  # the time just before it, and its size

    def now(self) -> int:
        return monotonic_ms() + self._offset

    def uptime(self) -> int:
        return monotonic_ms() - self._started

    def pending_step(self) -> int:
        """How far the wall clock has jumped away from this one, or 0."""
        before, wall, after = self.now(), time.time_ns() // _NS_PER_MS, self.now()
        # Between two looks, so that being descheduled here is not taken for a jump.
        agrees = before - SMALLEST_STEP_MS < wall < after + SMALLEST_STEP_MS
        return 0 if agrees else wall - after

    def step(self, by: int) -> None:
        self._last_step = self.now(), by
        self._offset += by

    def realign(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Move times that were read off just before a step, but handed in after it."""
        before, step = self._last_step
        if not step or self.now() - before - step > STRAGGLERS_MS:
            return times
        straggling = abs(times - before) < abs(times - before - step)
        return np.minimum(np.where(straggling, times + step, times), self.now())


class Every:
    """Due once per period of uptime, without making up for missed turns."""

    def __init__(self, clock: SteadyClock) -> None:
        self._clock, self._last = clock, clock.uptime()

    def due(self, period_ms: int) -> bool:
        before, self._last = self._last, self._clock.uptime()
        return self._last // period_ms != before // period_ms


def monotonic_ms() -> int:
    return time.monotonic_ns() // _NS_PER_MS
