"""Learns that a converter, or a firewall before it, drops idle connections."""

import math

SHORTEST_IDLE_S = 0.25  # after less, a lost reply is not put down to this
RELEARN_S = 3600.0
_TRIAL_S = 10.0
_MARGIN = 0.75


class Idleness:
    def __init__(self) -> None:
        self._suspect = math.inf  # the idle time after which only a new connection got a reply
        self._limit = math.inf
        self._until = -math.inf

    def is_too_long(self, idle: float, now: float) -> bool:
        return idle > self._limit and now < self._until

    def survived(self, idle: float) -> None:
        if idle >= _MARGIN * self._suspect:
            self._suspect = math.inf

    def forgotten(self, idle: float, now: float) -> None:
        """Once could be any lost reply, and some devices dislike a connection for each poll."""
        idle = idle if idle > SHORTEST_IDLE_S else 0  # it takes one request on a connection
        if self._suspect < math.inf:
            self._limit, self._until = _MARGIN * min(idle, self._suspect), now + RELEARN_S
        elif idle == 0:
            self._limit, self._until = 0, now + _TRIAL_S  # or the line would never get in step
        self._suspect = min(idle, self._suspect)
