"""The edge node's session: births, data, deaths, rebirth and the primary host."""

import time
from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from offnorm.config.settings import Sparkplug
from offnorm.uplink.allowance import Allowance
from offnorm.uplink.payloads import decode
from offnorm.uplink.sparkplug import codec
from offnorm.uplink.sparkplug.codec import DataType, Metrics, Value
from offnorm.uplink.sparkplug.picture import NODE, Change, Picture
from offnorm.uplink.vitals import LatestVitals
from offnorm_drivers.broker.connection import Handler, Message, Session
from offnorm_drivers.driver import Clock

NAMESPACE = "spBv1.0"
SEQUENCE_SPAN = 256
# A flapping signal or a confused host must not fill the link. Alarms are never held back.
HEALTH_BURST, HEALTH_EVERY_S = 10, 10.0
REBIRTH_BURST, REBIRTH_EVERY_S = 5, 5.0


class _HostState(Struct):
    online: bool
    timestamp: Annotated[int, Meta(ge=0)]


class EdgeNode(Handler):
    def __init__(
        self, gateway: str, settings: Sparkplug, vitals: LatestVitals, clock: Clock
    ) -> None:
        self.picture = Picture(vitals, clock)
        self.counts: Counter[str] = Counter()
        self.problem: str | None = None
        self._gateway = gateway
        self._group = settings.group
        self._host = settings.primary_host
        self._clock = clock
        self._bd_seq = -1
        self._seq = 0
        self._host_online = False
        self._host_time = -1
        self._born = False
        self._rebirth_wanted = False
        self._devices: dict[str, bool] = {}  # those born in this session, to whether they live
        self._denied: str | None = None
        self._health = Allowance(HEALTH_BURST, 1 / HEALTH_EVERY_S)
        self._rebirths = Allowance(REBIRTH_BURST, 1 / REBIRTH_EVERY_S)

    def will(self) -> Message:
        self._bd_seq = (self._bd_seq + 1) % SEQUENCE_SPAN
        return self._death()

    def connected(self, session: Session) -> None:
        self._born = self._rebirth_wanted = False
        self._denied = None
        self._host_online = self._host is None
        session.subscribe(self._topic("NCMD"), 1)
        if self._host:
            session.subscribe(f"{NAMESPACE}/STATE/{self._host}", 1)

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        if refusal:
            self._denied = f"the broker refuses a subscription to {topic}: {refusal}"

    def message(self, session: Session, message: Message) -> None:
        if message.topic != self._topic("NCMD"):
            self._hear_host(session, message.payload)
        elif not message.retain and codec.asks_for_rebirth(message.payload):
            self._rebirth_wanted = True
        else:
            self.counts["sparkplug_messages_refused"] += 1

    def tick(self, session: Session) -> None:
        waiting = None if self._host_online else f'waiting for the primary host "{self._host}"'
        self.problem = self._denied or waiting
        # While the socket is full, changes wait in the picture, whose size is bounded.
        if session.leaving or not (self._host_online and session.settled):
            return
        now = time.monotonic()
        if self.picture.health_changed() and self._health.take(now):
            self.picture.refresh_health()
        fresh_start = not self._born or (self._rebirth_wanted and self._rebirths.take(now))
        if fresh_start or (changes := self.picture.take_changes()) is None:
            self._give_birth(session)
            return
        for change in changes:
            self._report(session, change)

    def closing(self, session: Session) -> None:
        session.publish(self._death())
        # On MQTT 5, Sparkplug forbids a DISCONNECT that cancels the will. None is needed.
        session.abandon("the edge node went offline")

    def _hear_host(self, session: Session, payload: bytes) -> None:
        try:
            state = decode(payload, _HostState)
        except ValueError:
            self.counts["sparkplug_messages_refused"] += 1
            return
        if state.timestamp < self._host_time:
            return  # such as the late will of a host that has since come back
        self._host_online = state.online
        if state.online:
            self._host_time = state.timestamp
        elif self._born:
            session.leave()

    def _give_birth(self, session: Session) -> None:
        views, history, dropped = self.picture.take_all()
        self.counts["sparkplug_changes_dropped"] += dropped
        self._born, self._rebirth_wanted, self._seq = True, False, 0
        control = {**self._session_metric(), codec.REBIRTH: Value(DataType.BOOLEAN, False)}
        self._send(session, "BIRTH", NODE, {**control, **views.pop(NODE).metrics})
        for machine, view in views.items():
            self._send(session, "BIRTH", machine, view.metrics)
        for machine, at, _, changed in history:
            if changed and (machine == NODE or machine in views):
                self._send(session, "DATA", machine, changed, at, historical=True)
        for machine, view in views.items():
            if view.dead:
                self._send(session, "DEATH", machine, {})
        self._devices = {machine: not view.dead for machine, view in views.items()}

    def _report(self, session: Session, change: Change) -> None:
        machine, at, view, changed = change
        lives = machine == NODE or self._devices.get(machine)
        if not lives:
            if view.dead and machine in self._devices:
                return
            self._send(session, "BIRTH", machine, view.metrics)
        elif changed:
            self._send(session, "DATA", machine, changed, at)
        if view.dead:
            self._send(session, "DEATH", machine, {})
        self._devices[machine] = not view.dead

    def _send(
        self,
        session: Session,
        kind: str,
        machine: str,
        metrics: Metrics,
        changed_at: int | None = None,
        historical: bool = False,
    ) -> None:
        topic = (
            self._topic(f"N{kind}") if machine == NODE else f"{self._topic(f'D{kind}')}/{machine}"
        )
        payload = codec.encode(metrics, self._clock(), self._seq, changed_at, historical)
        self._seq = (self._seq + 1) % SEQUENCE_SPAN
        session.publish(Message(topic, payload))
        self.counts.update(
            sparkplug_messages_sent=1, sparkplug_bytes_sent=len(topic) + len(payload)
        )

    def _death(self) -> Message:
        payload = codec.encode(self._session_metric(), self._clock(), seq=None)
        return Message(self._topic("NDEATH"), payload, qos=1)

    def _session_metric(self) -> Metrics:
        return {"bdSeq": Value(DataType.INT64, self._bd_seq)}

    def _topic(self, kind: str) -> str:
        return f"{NAMESPACE}/{self._group}/{kind}/{self._gateway}"
