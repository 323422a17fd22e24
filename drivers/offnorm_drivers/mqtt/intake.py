"""Turns one broker's messages into blocks of fresh readings. No network here."""

from collections.abc import Sequence
from time import thread_time

from offnorm_drivers.block import Block, Delay
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.driver import Notes, Recall, recall_nothing
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint
from offnorm_drivers.mqtt.stream import Stream
from offnorm_drivers.mqtt.taps import FeedState
from offnorm_drivers.mqtt.topics import Topic
from offnorm_drivers.sparkplug.topics import node_filter, parse_topic


class Intake:
    def __init__(
        self, feeds: Sequence[MqttFeed], recall: Recall = recall_nothing, notes: Notes | None = None
    ) -> None:
        """`notes` are what `take_notes` gave before a restart."""
        self.feeds: list[FeedState] = []
        self.streams: dict[str, Stream] = {}  # by what is subscribed to
        times: list[int] = []
        for feed in feeds:
            stored = recall(feed.machine, feed.points, feed.source.max_age_ms)
            times += (time for time, _ in stored.values())
            self.feeds.append(state := FeedState(feed, stored))
            for tap in state.taps:
                if tap.point.topic not in self.streams:
                    self.streams[tap.point.topic] = _new_stream(tap.point, notes or {})
                self.streams[tap.point.topic].add(tap)
        self.last_stored = max(times, default=None)  # before this start
        self._touched: set[str] = set()

    def take(
        self, message: Message, now: int, moment: float, queued_since: int | None = None
    ) -> bool:
        """Whether the topic is one of ours.

        `now` is the wall clock in milliseconds, and `moment` the monotonic one in seconds.
        """
        name = message.topic if message.topic in self.streams else filter_of(message.topic)
        if (stream := self.streams.get(name)) is None:
            return False
        self._touched.add(name)
        began = thread_time()
        stream.take(message, now, moment, queued_since)
        stream.charge(thread_time() - began)
        return True

    def drain(self, now: int, delay: Delay | None = None) -> list[Block]:
        """What was taken since the last call."""
        return [block for state in self.feeds for block in state.drain(now, delay)]

    def count_undrained(self) -> int:
        return sum(len(state.gathered.times) for state in self.feeds)

    def note_loss(self) -> None:
        """The broker may have dropped messages of any topic."""
        for stream in self.streams.values():
            stream.note_loss()

    def copy_new(self, now: int) -> list[Block]:
        """What was taken since the last call or `drain`, which will still give it."""
        return [
            state.gathered.copy_new(state.feed.machine, now)
            for state in self.feeds
            if len(state.gathered.times) > state.gathered.copied
        ]

    def note_subscribed(self, name: str) -> None:
        self._touched.add(name)

    def take_notes(self) -> Notes:
        """Those that may have changed since the last call."""
        notes: Notes = {}
        while self._touched:
            notes |= self.streams[self._touched.pop()].take_notes()
        return notes


def filter_of(topic: str) -> str:
    """The subscription that brings a topic."""
    return node_filter(sparkplug.node) if (sparkplug := parse_topic(topic)) else topic


def _new_stream(point: MqttPoint, notes: Notes) -> Stream:
    if point.metric is None:
        return Topic(point.topic, notes)
    from offnorm_drivers.mqtt.node import Node  # protobuf is an extra

    return Node(point.metric.node)
