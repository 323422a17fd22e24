"""Turns one broker's messages into blocks of fresh readings. No network here."""

from collections.abc import Sequence
from time import thread_time

from offnorm_drivers.block import Block
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.driver import Recall, recall_nothing
from offnorm_drivers.mqtt.settings import MqttFeed
from offnorm_drivers.mqtt.taps import FeedState
from offnorm_drivers.mqtt.topics import Topic


class Intake:
    def __init__(self, feeds: Sequence[MqttFeed], recall: Recall = recall_nothing) -> None:
        self.feeds: list[FeedState] = []
        self.topics: dict[str, Topic] = {}
        times: list[int] = []
        for feed in feeds:
            stored = recall(feed.machine, feed.points, feed.source.max_age_ms)
            times += (time for time, _ in stored.values())
            self.feeds.append(state := FeedState(feed, stored))
            for tap in state.taps:
                self.topics.setdefault(tap.point.topic, Topic()).add(tap)
        self.last_stored = max(times, default=None)  # before this start

    def take(self, message: Message, now: int, moment: float, queued: bool = False) -> bool:
        """Whether the topic is one of ours.

        `now` is the wall clock in milliseconds, and `moment` the monotonic one in seconds.
        """
        if (stream := self.topics.get(message.topic)) is None:
            return False
        began = thread_time()
        stream.take(message, now, moment, queued)
        stream.charge(thread_time() - began)
        return True

    def drain(self, now: int) -> list[Block]:
        """What was taken since the last call."""
        return [block for state in self.feeds for block in state.drain(now)]
