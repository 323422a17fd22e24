"""The gateway's link to the central broker, as the daemon sees it."""

import secrets
from dataclasses import replace
from typing import TYPE_CHECKING

from offnorm.alarms.events import MachineState
from offnorm.config.settings import Sparkplug, UplinkSettings
from offnorm.errors import InputError
from offnorm.status import UplinkStatus, Vitals
from offnorm.store.state import StateStore
from offnorm.times import SECOND
from offnorm.uplink.heartbeat import Pulse
from offnorm.uplink.orders import OrderDesk, Submit
from offnorm.uplink.payloads import Heartbeat, PublishedState
from offnorm.uplink.publisher import Publisher
from offnorm.uplink.vitals import LatestVitals
from offnorm_drivers.broker.connection import CONNECTING, Connection
from offnorm_drivers.driver import Clock

if TYPE_CHECKING:
    from offnorm.uplink.sparkplug.node import EdgeNode

FLUSH_S = 1.5


class Uplink:
    """Only `stop` waits, and only for seconds. Call `set_vitals` before `start`."""

    def __init__(
        self,
        gateway: str,
        settings: UplinkSettings,
        store: StateStore,
        submit: Submit,
        clock: Clock,
        instance: str,
    ) -> None:
        self._vitals = vitals = LatestVitals()
        sparkplug, broker = settings.sparkplug, settings.broker
        self._node = sparkplug and _edge_node(gateway, sparkplug, vitals, clock, store)
        self._pulse = Pulse(
            gateway,
            instance,
            settings.heartbeat_ms,
            clock,
            self._take_own_ids,
            settings.accept_orders,
        )
        desk = OrderDesk(gateway, submit, clock, self._rouse) if settings.accept_orders else None
        self._publisher = Publisher(gateway, store.outbox, vitals, self._pulse, desk)
        # The instance keeps two gateways of one name from evicting each other.
        client_id = broker.client_id or f"offnorm-{gateway}-{instance}"
        self._own_suffix = "" if broker.client_id else f"-{secrets.token_hex(3)}"
        tick_s = settings.heartbeat_ms / SECOND / 5
        self._json = Connection(broker, client_id, self._publisher, tick_s=tick_s)
        self._connections = [self._json]
        if sparkplug and self._node:
            second = replace(broker, client_id=sparkplug.client_id)
            self._connections.append(Connection(second, f"{client_id}-spb", self._node))

    def start(self) -> None:
        for connection in self._connections:
            connection.start()

    def stop(self) -> None:
        flushed = self._publisher.flush()
        self._rouse()
        if self._json.problem in (None, CONNECTING):
            flushed.wait(FLUSH_S)
        for connection in self._connections:
            connection.stop()

    def alive(self) -> bool:
        return all(connection.alive() for connection in self._connections)

    def status(self) -> UplinkStatus:
        trouble = self._json.problem
        problems = [trouble] if trouble and trouble != CONNECTING else []
        problems += [*self._json.warnings(), *self._publisher.problems]
        counts = {"connections": self._json.connects, "messages_sent": 0, "bytes_sent": 0}
        counts |= self._publisher.counts
        if self._node:
            own = self._connections[1].problem or self._node.problem
            if own not in (None, CONNECTING, trouble):
                problems.append(f"Sparkplug: {own}")
            counts |= self._node.counts.copy()
        return UplinkStatus(
            url=self._json.url, connected=trouble is None, problems=tuple(problems), counts=counts
        )

    @property
    def heard(self) -> bool:
        """The broker has had this gateway's status."""
        return self._publisher.heard

    @property
    def clash(self) -> str | None:
        """In words, if another gateway is running under this name."""
        return self._publisher.clash

    def wrote(self, status: Heartbeat) -> bool:
        return self._pulse.wrote(status)

    def take_found(self) -> list[PublishedState]:
        """The states of this name that the broker held from before."""
        return self._publisher.states.take_found()

    def wake(self) -> None:
        """New events were committed to the outbox."""
        self._publisher.note_events()
        self._json.wake()

    def set_state(self, state: MachineState) -> None:
        self._publisher.states.update(state)
        if self._node:
            self._node.picture.set_state(state)
        self._rouse()

    def remove_machine(self, name: str) -> None:
        """Deletes its retained state once its queued events have gone."""
        self._publisher.remove_machine(name)
        if self._node:
            self._node.picture.remove_machine(name)
        self._rouse()

    def set_vitals(self, vitals: Vitals) -> None:
        self._vitals.set(vitals)  # each connection looks at least once a second

    def _take_own_ids(self) -> None:
        """Gateways cloned from one disk image share their instance, and so their client ids."""
        for connection in self._connections:
            if not connection.client_id.endswith(self._own_suffix):
                connection.client_id += self._own_suffix

    def _rouse(self) -> None:
        for connection in self._connections:
            connection.wake()


def _edge_node(
    gateway: str, settings: Sparkplug, vitals: LatestVitals, clock: Clock, store: StateStore
) -> "EdgeNode":
    try:
        from offnorm.uplink.sparkplug.node import EdgeNode
    except ModuleNotFoundError as error:
        raise InputError(
            f"gateway.toml: uplink.sparkplug: needs the protobuf library ({error}); "
            "install offnorm with its extra, as offnorm[sparkplug], or remove that table"
        ) from None
    return EdgeNode(gateway, settings, vitals, clock, store)
