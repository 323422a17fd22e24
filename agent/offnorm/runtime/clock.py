"""Wall time that moves only with the monotonic clock, until a step is taken on purpose."""

import time

from offnorm.times import SECOND

SMALLEST_STEP_MS = SECOND
_NS_PER_MS = 1_000_000


class SteadyClock:
    def __init__(self) -> None:
        self._started = _monotonic()
        self._offset = time.time_ns() // _NS_PER_MS - self._started

    def now(self) -> int:
        return _monotonic() + self._offset

    def uptime(self) -> int:
        return _monotonic() - self._started

    def pending_step(self) -> int:
        """How far the wall clock has jumped away from this one, or 0."""
        before, wall, after = self.now(), time.time_ns() // _NS_PER_MS, self.now()
        # Between two looks, so that being descheduled here is not taken for a jump.
        agrees = before - SMALLEST_STEP_MS < wall < after + SMALLEST_STEP_MS
        return 0 if agrees else wall - after

    def step(self, by: int) -> None:
        self._offset += by


class Every:
    """Due once per period of uptime, without making up for missed turns."""

    def __init__(self, clock: SteadyClock) -> None:
        self._clock, self._last = clock, clock.uptime()

    def due(self, period_ms: int) -> bool:
        before, self._last = self._last, self._clock.uptime()
        return self._last // period_ms != before // period_ms


def _monotonic() -> int:
    return time.monotonic_ns() // _NS_PER_MS
