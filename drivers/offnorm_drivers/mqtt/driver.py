"""Sensor input over MQTT."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence

from offnorm_drivers.block import Block
from offnorm_drivers.broker.connection import Connection, Handler, Message, Session
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.driver import Clock, Deliver, SourceHealth
from offnorm_drivers.mqtt.intake import EXPLANATIONS, FeedState, Intake
from offnorm_drivers.mqtt.payload import Refusal
from offnorm_drivers.mqtt.settings import MqttFeed

log = logging.getLogger(__name__)

GATHER_S = 0.1
MAX_RETRY_S = 5.0  # readings sent meanwhile are lost, and the sensors' broker is near
RESUBSCRIBE_S = 30.0
PATIENCE_S = 60.0  # with no reading, before health says why
_MAX_WARNINGS = 5


class MqttDriver:
    """One connection for each distinct broker, however many machines use it."""

    def __init__(
        self, feeds: Sequence[MqttFeed], deliver: Deliver, clock: Clock, client_prefix: str
    ) -> None:
        by_broker: dict[Broker, list[MqttFeed]] = {}
        for feed in feeds:
            by_broker.setdefault(feed.source.broker, []).append(feed)
        self._deliver = deliver
        self._delivering = threading.Lock()
        self._stopped = False
        # Numbered, because two spellings of an address may be one broker.
        self._listeners = [
            _Listener(broker, f"{client_prefix}-in{number}", group, self._pass_on, clock)
            for number, (broker, group) in enumerate(by_broker.items(), 1)
        ]

    def start(self) -> None:
        for listener in self._listeners:
            listener.connection.start()

    def stop(self) -> None:
        for listener in self._listeners:
            listener.connection.stop()
        with self._delivering:
            self._stopped = True

    def alive(self) -> bool:
        return all(listener.connection.alive() for listener in self._listeners)

    def health(self) -> list[SourceHealth]:
        return [health for listener in self._listeners for health in listener.health()]

    def _pass_on(self, block: Block) -> None:
        with self._delivering:
            if not self._stopped:
                self._deliver(block)


class _Listener(Handler):
    def __init__(
        self, broker: Broker, client_id: str, feeds: list[MqttFeed], deliver: Deliver, clock: Clock
    ) -> None:
        self.connection = Connection(
            broker, client_id, self, tick_s=GATHER_S, max_retry_s=MAX_RETRY_S
        )
        self._intake = Intake(feeds)
        self._deliver = deliver
        self._clock = clock
        self._denied: dict[str, str] = {}
        self._connected_at = self._subscribed_at = self._flushed_at = time.monotonic()

    def connected(self, session: Session) -> None:
        self._connected_at = self._subscribed_at = time.monotonic()
        # QoS 1 would add nothing in a clean session but duplicates and a round trip.
        for topic in self._intake.topics:
            session.subscribe(topic)

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        if refusal is not None:
            denial = f'the broker denied the subscription to "{topic}" ({refusal})'
            if topic not in self._denied:
                log.warning("%s: %s", self.connection.url, denial)
            self._denied[topic] = denial
        elif self._denied.pop(topic, None):
            log.info('%s: subscribed to "%s"', self.connection.url, topic)

    def message(self, session: Session, message: Message) -> None:
        self._intake.take(message, self._clock(), time.monotonic())

    def tick(self, session: Session) -> None:
        moment = time.monotonic()
        if moment - self._flushed_at >= GATHER_S:
            self._flushed_at = moment
            self._flush()
        if moment - self._subscribed_at >= RESUBSCRIBE_S:
            self._subscribed_at = moment
            for topic in self._denied:
                session.subscribe(topic)

    def disconnected(self) -> None:
        self._flush()

    def _flush(self) -> None:
        for block in self._intake.drain(self._clock()):
            self._deliver(block)

    def health(self) -> Iterator[SourceHealth]:
        connection, denied = self.connection, self._denied.copy()
        about_connection = connection.warnings()
        for state in self._intake.feeds:
            problem = connection.problem
            notes = [denied[topic] for topic in state.taps if topic in denied]
            if problem is None and notes and len(notes) == len(state.taps):
                problem, notes = notes[0], notes[1:]
            if problem is None:
                notes += self._explain_gaps(state, denied)
            if len(notes) > _MAX_WARNINGS:
                notes[_MAX_WARNINGS:] = [f"and {len(notes) - _MAX_WARNINGS} more like these"]
            yield SourceHealth(
                machine=state.feed.machine,
                source=state.feed.name,
                problem=problem,
                warnings=(*about_connection, *notes),
                counts={**state.counts, "connects": connection.connects},
            )

    def _explain_gaps(self, state: FeedState, denied: dict[str, str]) -> Iterator[str]:
        long_ago = time.monotonic() - PATIENCE_S
        for name, taps in state.taps.items():
            topic = self._intake.topics[name]
            if topic.flooded_at > long_ago:
                yield f'"{name}": {EXPLANATIONS[Refusal.OVER_RATE]}'
            elif not topic.heard and name not in denied and self._connected_at < long_ago:
                # Many brokers grant a subscription that their ACL denies, and send nothing.
                yield f'"{name}": nothing has arrived yet; check the topic and the broker\'s ACL'
            for tap in taps:
                refusal = tap.refusal
                if refusal is Refusal.RETAINED and self._connected_at > long_ago:
                    continue
                if refusal is not None and tap.read_at < long_ago:
                    field = f' field "{tap.point.field}"' if tap.point.field else ""
                    yield f'"{name}"{field}: {EXPLANATIONS[refusal]}'


make_driver = MqttDriver
