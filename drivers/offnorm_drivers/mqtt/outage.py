"""What a broker kept for us while we were away, and from when it may be."""

from zlib import crc32

from offnorm_drivers.broker.packets import Message
from offnorm_drivers.broker.session import WINDOW
from offnorm_drivers.durations import DAY, SECOND

LASTING_S = DAY // SECOND  # the session, since a sensor that reports on change says nothing twice
FULL_QUEUE = 1000  # messages; the usual brokers keep no more
QUIET_S = 0.2  # after this long without a message, the broker's queue is empty
SHORT_CATCH_UP_S, LONGEST_CATCH_UP_S = 2.0, 20.0  # on a fast link, and on the slowest
_TICKETS_KEPT = 4096


class Outage:
    """Its moments are by the monotonic clock, so that a step of the other costs no message."""

    def __init__(self, max_age_s: float, keepalive_s: int, began: float | None) -> None:
        self.catching_up = self.was_cut_short = self._is_old = False
        self.began = began  # as near as can be told
        self._max_age_s = max_age_s
        self._unnoticed_s = 2.5 * keepalive_s  # the longest that a dead link can look alive
        self._heard_at: float | None = None
        self._resumed_at = self._round_trip_s = 0.0
        self._queued = 0

    def begin(self, moment: float) -> None:
        is_recent = self._heard_at is not None and moment - self._heard_at <= self._unnoticed_s
        self.began = self._heard_at if is_recent else moment

    def is_too_long(self, moment: float, lasting_s: int, broker_expires: bool) -> bool:
        """For the session to be taken up again."""
        return not broker_expires if self.began is None else moment - self.began > lasting_s

    def resume(self, moment: float, round_trip_s: float) -> None:
        self.catching_up, self._heard_at, self._resumed_at = True, None, moment
        self._round_trip_s = round_trip_s
        if not self.was_cut_short:  # or the rest of the same queue is to come
            self._is_old, self._queued = False, 0
        self._is_old |= self.began is None or moment - self.began > self._max_age_s

    def note_heard(self, message: Message, moment: float) -> None:
        self._heard_at = moment
        self._queued += bool(message.qos and not message.retain)  # no other was in the queue

    def note_subscribed(self) -> None:
        """A broker begins on its queue before it answers anything."""
        self.catching_up &= self._heard_at is not None

    def queued_since(self, now: int, moment: float) -> int | None:
        """By the wall clock, from when what arrives now may be. None unless it was held up."""
        if not self.catching_up:
            return None
        return now if self.began is None else now - round(SECOND * (moment - self.began))

    @property
    def has_overflowed(self) -> bool:
        """A full queue takes no more, so after a long outage even its end may be far from fresh."""
        return self.catching_up and self._is_old and self._queued >= FULL_QUEUE

    def has_caught_up(self, moment: float) -> bool:
        """A broker may send only a window's worth for each round trip."""
        quiet_s = QUIET_S + 2 * self._round_trip_s
        longest_s = SHORT_CATCH_UP_S + FULL_QUEUE / WINDOW * self._round_trip_s
        is_quiet = self._heard_at is not None and moment - self._heard_at >= quiet_s
        return is_quiet or moment - self._resumed_at >= min(longest_s, LONGEST_CATCH_UP_S)


class Tickets:
    """Knows a message that is sent again because its receipt was lost."""

    def __init__(self, marks: dict[int, int]) -> None:
        self._marks = marks
        self._changed: dict[int, int | None] = {}

    def admit(self, message: Message) -> bool:
        if not message.ticket:
            return True
        slot = message.ticket % _TICKETS_KEPT
        mark = crc32(message.payload, crc32(message.topic.encode(), message.ticket))
        before, self._marks[slot], self._changed[slot] = self._marks.get(slot), mark, mark
        return not (message.again and before == mark)

    def forget(self) -> None:
        """A new session gives out the same tickets again."""
        self._changed |= dict.fromkeys(self._marks)
        self._marks = {}

    def take_notes(self) -> dict[int, int | None]:
        changed, self._changed = self._changed, {}
        return changed
