"""What plain topics and Sparkplug nodes share: their signals, counts and ration."""

import math

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.broker.session import Session
from offnorm_drivers.driver import Notes
from offnorm_drivers.mqtt.refusals import MAX_RATE, Refusal, RefusedError
from offnorm_drivers.mqtt.taps import FeedState, Tap

BURST_S = 3.0  # worth of messages may come at once, as they do after a stall
CPU_SHARE = 0.5  # of a core, for one topic
SLOW_S, SLOW_BURST_S = 0.05, 0.5  # a burst of messages as slow as this would hold up other topics


class Stream:
    """The messages of one subscription."""

    qos = 1  # a broker keeps nothing for a subscription at QoS 0

    def __init__(self) -> None:
        self.taps: list[Tap] = []
        self.feeds: list[FeedState] = []
        self.heard = False
        self.may_be_outdated = False  # a later message than the last one heard may have been lost
        self.flooded_at = self._paid_until = -math.inf
        self._price, self._burst_s = 0.0, BURST_S

    def add(self, tap: Tap) -> None:
        self.taps.append(tap)
        if tap.state not in self.feeds:
            self.feeds.append(tap.state)

    def take(self, message: Message, now: int, moment: float, queued_since: int | None) -> None:
        """`queued_since` is the start of the outage that has held it up, if one has."""
        raise NotImplementedError

    def note_disconnected(self) -> None:
        """After a connection on which the subscription was granted."""
        raise NotImplementedError

    def ask(self, session: Session, topic: str, now: int, moment: float) -> None:
        """Asks the broker or the sender for whatever is lacking. Called often."""
        raise NotImplementedError

    def note_loss(self) -> None:
        """The broker may have dropped some of what it was to keep."""

    def take_notes(self) -> Notes:
        """For the next process, each under its subscription's name and anything after a `#`."""
        return {}

    def charge(self, cpu_s: float) -> None:
        """For the latest message, where it took longer than its size would say."""
        if self._price:  # or else it was refused unread
            self._paid_until += max(0, cpu_s / CPU_SHARE - self._price)
            self._price, self._burst_s = 0.0, SLOW_BURST_S if cpu_s > SLOW_S else BURST_S

    def _admit(self, size: int, moment: float, is_queued: bool = False) -> None:
        """Counts a message, and raises RefusedError if it is not to be read."""
        self.heard = True
        self._count("messages")
        if size > MAX_PAYLOAD_BYTES:
            raise RefusedError(Refusal.TOO_LARGE)
        if is_queued:  # a queue comes at once, however slowly it was sent
            return
        start = max(self._paid_until, moment)
        if start - moment > self._burst_s:
            self.flooded_at = moment
            raise RefusedError(Refusal.OVER_RATE)
        self._price = max(1, size / 1024) / MAX_RATE
        self._paid_until = start + self._price

    def _count(self, name: str) -> None:
        for state in self.feeds:
            state.counts[name] += 1

    def _refuse_whole(self, error: RefusedError) -> None:
        self._count(error.refusal)
        for tap in self.taps:
            tap.refuse(error, counted=True)
