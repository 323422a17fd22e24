"""What a broker kept for us while we were away, and from when it may be."""

from array import array

from offnorm_drivers.broker.packets import Message

QUIET_S = 0.2  # after this long without a message, the broker's queue is empty
LONGEST_CATCH_UP_S = 2.0
_TICKETS_KEPT = 4096


class Outage:
    def __init__(self, max_age_ms: int, keepalive_s: int, last_stored: int | None) -> None:
        self.catching_up = False
        self.began = last_stored  # as near as can be told
        self._max_age_ms = max_age_ms
        self._unnoticed_ms = 2500 * keepalive_s  # the longest that a dead link can look alive
        self._heard: int | None = None
        self._heard_at = self._resumed_at = 0.0
        self._has_queue = False
        self._marks = array("q", bytes(8 * _TICKETS_KEPT))

    def begin(self, now: int) -> None:
        is_recent = self._heard is not None and now - self._heard <= self._unnoticed_ms
        self.began = self._heard if is_recent else now

    def is_too_long(self, now: int, broker_expires: bool) -> bool:
        """For what the broker has queued to count as fresh."""
        return not broker_expires if self.began is None else now - self.began > self._max_age_ms

    def resume(self, moment: float) -> None:
        self.catching_up, self._has_queue, self._resumed_at = True, False, moment

    def admits(self, message: Message, now: int, moment: float) -> bool:
        """False for a message that is sent again because its receipt was lost."""
        self._heard, self._heard_at, self._has_queue = now, moment, True
        if not message.ticket:
            return True
        slot = message.ticket % _TICKETS_KEPT
        mark = hash((message.ticket, message.topic, message.payload))
        before, self._marks[slot] = self._marks[slot], mark
        return not (message.again and before == mark)

    def note_subscribed(self) -> None:
        """A broker begins on its queue before it answers anything."""
        self.catching_up &= self._has_queue

    def has_caught_up(self, moment: float) -> bool:
        is_quiet = self._has_queue and moment - self._heard_at >= QUIET_S
        return is_quiet or moment - self._resumed_at >= LONGEST_CATCH_UP_S
