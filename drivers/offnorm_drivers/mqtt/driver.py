"""Sensor input over MQTT."""

import threading
from collections.abc import Sequence
from functools import partial

from offnorm_drivers.block import Block, Delay
from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.driver import Clock, Deliver, Keeper, Notes, Recall, SignalNotes, SourceHealth
from offnorm_drivers.mqtt.listener import Listener
from offnorm_drivers.mqtt.settings import MqttFeed


class MqttDriver:
    """One connection for each distinct broker, however many machines use it."""

    def __init__(
        self,
        feeds: Sequence[MqttFeed],
        deliver: Deliver,
        clock: Clock,
        client_prefix: str,
        recall: Recall,
        keeper: Keeper,
    ) -> None:
        by_broker: dict[Broker, list[MqttFeed]] = {}
        for feed in feeds:
            by_broker.setdefault(feed.source.broker, []).append(feed)
        self._deliver, self._keeper = deliver, keeper
        self._delivering = threading.Lock()
        self._stopped = False
        self._listeners = []
        # Numbered, because two spellings of an address may be one broker.
        for number, (broker, group) in enumerate(by_broker.items(), 1):
            owner = f"{number} {broker_url(broker)}"
            pass_on, notes = partial(self._pass_on, owner), keeper.notes(owner)
            self._listeners.append(
                Listener(f"{client_prefix}-in{number}", group, pass_on, clock, recall, notes)
            )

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

    def notes(self) -> list[SignalNotes]:
        return [notes for listener in self._listeners for notes in listener.notes()]

    def _pass_on(
        self, owner: str, blocks: list[Block], notes: Notes, deliver: bool, delay: Delay | None
    ) -> None:
        with self._delivering:
            if not self._stopped:
                with self._keeper.keeping(owner, blocks, notes, deliver, delay):
                    for block in blocks if deliver else ():
                        self._deliver(block)


make_driver = MqttDriver
