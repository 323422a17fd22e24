"""Learns that a converter, or a firewall before it, silently forgets idle connections."""

import math

SHORTEST_IDLE_S = 0.25  # after less, a lost reply is not put down to this
RELEARN_S = 3600.0
_MARGIN = 0.75


class Idleness:
    def __init__(self) -> None:
        self._suspect = math.inf  # the idle time after which only a new connection got a reply
        self._limit = math.inf
        self._learned_at = -math.inf

    def is_too_long(self, idle: float, now: float) -> bool:
        return idle > self._limit and now - self._learned_at < RELEARN_S

    def survived(self, idle: float) -> None:
        if idle > _MARGIN * self._suspect:
            self._suspect = math.inf

    def forgotten(self, idle: float, now: float) -> None:
        """Once could be any lost reply, and some devices dislike a connection for each poll."""
        if self._suspect < math.inf:
            self._limit, self._learned_at = _MARGIN * min(idle, self._suspect), now
        self._suspect = min(idle, self._suspect)
