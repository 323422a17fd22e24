"""Telling news from repeats, for messages that have no timestamp."""

import math

from offnorm_drivers.mqtt.values import Reading

COPY_WINDOW_S = 0.25
MOST_COPIES = 4  # a longer run of equal readings is a fast sensor with a steady value

RetainedNote = tuple[int | None, int | None, bool, bool]
_UNKNOWN: RetainedNote = None, None, False, False


class Copies:
    """Radio bridges deliver a message once for each receiver or attempt, all within a moment.

    Only the readings are compared, since each copy may bear its own signal strength.
    """

    __slots__ = ("_dropped", "_heard_at", "_period_s", "_reading", "_seen_any", "_taken_at")

    def __init__(self) -> None:
        self._reading: Reading | None = None
        self._heard_at = self._taken_at = -math.inf
        self._period_s = math.inf
        self._dropped: list[int] = []
        self._seen_any = False

    def sift(self, reading: Reading, now: int, moment: float, queued: bool) -> list[int]:
        """The times of the readings that this message stands for: none if it is a copy."""
        gap, self._heard_at = moment - self._heard_at, moment
        times = [now]
        # What a broker has queued comes at once too, but holds copies only if this sender's do.
        is_soon = gap < min(COPY_WINDOW_S, self._period_s / 2) and (self._seen_any or not queued)
        if reading == self._reading and is_soon:
            self._dropped.append(now)
            if len(self._dropped) <= MOST_COPIES:
                return []
            times, self._dropped, self._period_s = self._dropped, [], 0
        else:
            self._period_s = moment - self._taken_at
            if self._dropped:
                self._dropped, self._seen_any = [], True
        self._reading, self._taken_at = reading, moment
        return times


class Retained:
    """Whether a topic's retained message was published while we were away. A mark is its CRC.

    A sensor that does not retain may publish over an ancient retained message, which then differs
    from the last one heard and is still no news. Subscribing again shows which kind it is.
    """

    def __init__(self, note: RetainedNote | None) -> None:
        self.listened_before = note is not None
        self.wants_asking = False  # subscribe again, and then call `asked`
        # A leftover is a retained message that is not known to have been replaced since.
        self._latest, self._leftover, self._unchecked, self._retains = note or _UNKNOWN
        self._awaited = False

    def note(self) -> RetainedNote:
        return self._latest, self._leftover, self._unchecked, self._retains

    def note_live(self, mark: int) -> None:
        self._latest = mark
        if self._unchecked and mark != self._leftover:
            self._unchecked, self.wants_asking = False, True

    def is_latest(self, mark: int) -> bool:
        return mark == self._latest

    def asked(self) -> None:
        self.wants_asking, self._awaited = False, True

    def was_asked_for(self) -> bool:
        awaited, self._awaited = self._awaited, False
        return awaited

    def note_disconnected(self) -> None:
        self.listened_before, self.wants_asking, self._awaited = True, False, False

    def is_news(self, mark: int, was_asked_for: bool) -> bool:
        is_latest, is_leftover = mark == self._latest, mark == self._leftover
        if is_latest and not is_leftover:
            self._leftover, self._unchecked, self._retains = None, False, True
            return False
        if was_asked_for and not is_latest:
            self._retains = False
        # One that retains may well have gone back to the value of the leftover.
        is_news = self.listened_before and not is_latest and (self._retains or not is_leftover)
        if is_news or is_latest or not is_leftover:
            self._leftover, self._unchecked = mark, True
        if is_news:  # so it does retain, as far as is known if the link fails before the check
            self._latest, self._retains = mark, not was_asked_for or self._retains
        return is_news
