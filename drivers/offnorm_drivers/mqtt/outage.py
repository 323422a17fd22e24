"""What a broker kept for us while we were away, and from when it may be."""

import math
from zlib import crc32

from offnorm_drivers.block import Delay
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.broker.session import WINDOW
from offnorm_drivers.durations import DAY, SECOND

LASTING_S = 7 * DAY // SECOND  # the session, since a sensor may say nothing twice
FULL_QUEUE = 1000  # messages; the usual brokers keep no more
QUIET_S = 0.2  # after this long without a message, the broker's queue is empty
LAP_S = 2.0  # for a full queue's worth to arrive on a fast link
LONGEST_CATCH_UP_S = 60.0
PACE_NEEDS_S, PACE_KEEPS_S = 60, 600  # of listening; it keeps a full queue's worth too
_TICKETS_KEPT = 4096

Pace = tuple[float, float]  # seconds, and the messages in them that a broker would have kept


class Outage:
    """Its moments are by the monotonic clock, so that a step of the other costs no message."""

    def __init__(self, max_age_s: float, keepalive_s: int, began: float | None, pace: Pace) -> None:
        self.catching_up = self.was_cut_short = self._is_subscribed = False
        self.began = began  # as near as can be told
        self.pace = pace
        self._queue_began = began  # earlier, where some of this queue has been passed on
        self._max_age_s = max_age_s
        self._unnoticed_s = 2.5 * keepalive_s  # the longest that a dead link can look alive
        self._heard_at: float | None = None
        self._resumed_at = self._lap_began = self._deadline = self._round_trip_s = 0.0
        self._queued = 0

    def begin(self, moment: float) -> None:
        is_recent = self._heard_at is not None and moment - self._heard_at <= self._unnoticed_s
        self.began = self._heard_at if is_recent else moment

    def is_too_long(self, moment: float, lasting_s: int, broker_expires: bool) -> bool:
        """For the session to be taken up again."""
        return not broker_expires if self.began is None else moment - self.began > lasting_s

    def connect(self, moment: float, resumed: bool, round_trip_s: float) -> None:
        self.catching_up, self._heard_at, self._round_trip_s = resumed, None, round_trip_s
        self._resumed_at, self._lap_began = moment, moment
        self._deadline, self._is_subscribed = moment + LONGEST_CATCH_UP_S, False
        if not self.was_cut_short:  # or the rest of the same queue is to come
            self._queue_began, self._queued = self.began, 0

    def hear(self, message: Message, now: int, moment: float) -> int | None:
        """By the wall clock, from when it may be. None unless it was held up."""
        if not self.catching_up:
            self._keep_pace(message, moment)
            return None
        if not (message.qos or message.retain) and self._is_subscribed:
            return None  # the few brokers that queue these have sent them by now
        self._heard_at = moment
        if not message.retain:
            self._queued += 1
            is_fast = moment - self._lap_began < self._usual_time_s(FULL_QUEUE) / 2
            if self._queued % FULL_QUEUE == 0 and is_fast:  # so not live, and there may be more
                self._lap_began = moment
        began = moment if self._queue_began is None else self._queue_began
        return now - round(SECOND * (moment - began))

    def note_acknowledged(self, moment: float) -> None:
        """The broker may have been waiting for that, and a sync can take long."""
        if self.catching_up:
            self._heard_at = moment

    def note_passed_on(self) -> None:
        if self.catching_up and self._heard_at is not None:
            self.began = self._heard_at

    def note_subscribed(self) -> None:
        """A broker begins on its queue before it answers anything."""
        self.catching_up &= self._heard_at is not None
        self._is_subscribed = True

    @property
    def may_have_overflowed(self) -> bool:
        return self.catching_up and self._queued >= FULL_QUEUE

    def delay(self, now: int, moment: float) -> Delay | None:
        """A full queue is only a part of its outage, and the usual pace tells how long a part.

        Some brokers drop a queue's end and others its start, so nothing tells which part.
        """
        if not self.catching_up or self._heard_at is None:
            return None
        began = self._resumed_at if self.began is None else self.began
        length_s, error_s = max(0, self._heard_at - began), 0.0
        if self.may_have_overflowed:
            usual_s = self._usual_time_s(self._queued)
            error_s = math.inf if self._queue_began is None else moment - self._queue_began
            if self.began == self._queue_began:
                error_s = min(error_s, abs(error_s - usual_s))
            length_s = min(length_s, usual_s)
        since = now - round(SECOND * (moment - began))
        return Delay(since, round(SECOND * length_s), error_s <= self._max_age_s)

    def has_caught_up(self, moment: float) -> bool:
        """A broker may send only a window's worth for each round trip."""
        quiet_s = QUIET_S + 2 * self._round_trip_s
        lap_s = LAP_S + FULL_QUEUE / WINDOW * self._round_trip_s
        is_quiet = self._heard_at is not None and moment - self._heard_at >= quiet_s
        return is_quiet or moment >= min(self._lap_began + lap_s, self._deadline)

    def _keep_pace(self, message: Message, moment: float) -> None:
        before, self._heard_at = self._heard_at or moment, moment
        seconds = self.pace[0] + moment - before
        messages = self.pace[1] + bool(message.qos and not message.retain)
        is_ample = seconds > 2 * PACE_KEEPS_S and messages > 2 * FULL_QUEUE
        self.pace = (seconds / 2, messages / 2) if is_ample else (seconds, messages)

    def _usual_time_s(self, count: int) -> float:
        seconds, messages = self.pace
        return count * seconds / messages if messages and seconds >= PACE_NEEDS_S else math.inf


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
