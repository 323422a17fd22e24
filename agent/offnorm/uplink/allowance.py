"""A rate limit that permits a burst."""

from math import inf


class Allowance:
    __slots__ = ("_burst", "_counted_at", "_left", "_per_second", "_strict")

    def __init__(self, burst: int, per_second: float, strict: bool = False) -> None:
        """A `strict` one gives nothing to whoever keeps asking faster than its rate."""
        self._burst, self._per_second, self._strict = burst, per_second, strict
        self._left = float(burst)
        self._counted_at = -inf

    def take(self, now: float) -> bool:
        self._left = min(self._burst, self._left + (now - self._counted_at) * self._per_second)
        self._counted_at = now
        if self._left < 1:
            self._left *= not self._strict
            return False
        self._left -= 1
        return True
