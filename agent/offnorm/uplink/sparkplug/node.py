"""The edge node's session: births, data, deaths, rebirth and the primary host."""

import time
from collections import Counter
from math import inf
from typing import Annotated

from msgspec import Meta, Struct

from offnorm.config.settings import Sparkplug
from offnorm.store.state import StateStore
from offnorm.uplink.allowance import Allowance
from offnorm.uplink.payloads import LARGEST_ARRIVAL, decode
from offnorm.uplink.sparkplug.picture import NODE, Change, Picture
from offnorm.uplink.vitals import LatestVitals
from offnorm_drivers.broker.connection import Handler, Message, Session
from offnorm_drivers.driver import Clock
from offnorm_drivers.sparkplug import codec
from offnorm_drivers.sparkplug.codec import DataType, Metrics, Value
from offnorm_drivers.sparkplug.topics import NAMESPACE

SEQUENCE_SPAN = 256
# A flapping signal or a confused host must not fill the link. Alarms are never held back.
HEALTH_BURST, HEALTH_EVERY_S = 10, 10.0
REBIRTH_BURST, REBIRTH_EVERY_S = 5, 5.0
# A broker need not announce its size limit, and hangs up on a birth that is over it.
STILLBORN_WITHIN_S = 5.0
STILLBIRTHS_TO_PAUSE = 3
FIRST_PAUSE_S, LONGEST_PAUSE_S = 60.0, 3600.0
_STILLBORN = "the broker hangs up after each birth; let it take packets of {} bytes on these topics"
_TOO_LARGE = "a birth has {} bytes, and the broker takes no packet over {}; raise that limit"
_BD_SEQ = "bdSeq"


class _HostState(Struct):
    online: bool
    timestamp: Annotated[int, Meta(ge=0)]


class EdgeNode(Handler):
    largest_arrival = LARGEST_ARRIVAL

    def __init__(
        self,
        gateway: str,
        settings: Sparkplug,
        vitals: LatestVitals,
        clock: Clock,
        store: StateStore,
    ) -> None:
        self.picture = Picture(vitals, clock)
        self.counts: Counter[str] = Counter()
        self.problem: str | None = None
        self._gateway = gateway
        self._group = settings.group
        self._host = settings.primary_host
        self._clock = clock
        self._store = store
        self._bd_seq = -1
        self._born_at = self._paused_until = -inf
        self._stillbirths = self._largest_bytes = 0
        self._pause_cause = ""
        self._seq = 0
        self._outgoing: list[Message] = []
        self._host_online = False
        self._host_time = -1
        self._born = False
        self._rebirth_wanted = False
        self._devices: dict[str, bool] = {}  # those born in this session, to whether they live
        self._denied: str | None = None
        self._session: Session | None = None
        self._health = Allowance(HEALTH_BURST, 1 / HEALTH_EVERY_S)
        self._rebirths = Allowance(REBIRTH_BURST, 1 / REBIRTH_EVERY_S)

    def will(self) -> Message:
        # Stored, so that a host can tell the late will of an earlier run from this one's.
        last = self._bd_seq if self._bd_seq >= 0 else int(self._store.fact(_BD_SEQ) or -1)
        self._bd_seq = (last + 1) % SEQUENCE_SPAN
        self._store.remember(_BD_SEQ, self._bd_seq)
        return self._death()

    def connected(self, session: Session) -> None:
        self._born = self._rebirth_wanted = False
        self._denied, self._session = None, session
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
        now = time.monotonic()
        paused = now < self._paused_until
        self.problem = self._denied or waiting or (self._pause_cause if paused else None)
        # While the socket is full, changes wait in the picture, whose size is bounded.
        if paused or session.leaving or not (self._host_online and session.settled):
            return
        if self.picture.health_changed() and self._health.take(now):
            self.picture.refresh_health()
        fresh_start = not self._born or (self._rebirth_wanted and self._rebirths.take(now))
        if fresh_start or (changes := self.picture.take_changes()) is None:
            self._give_birth(session, now)
            return
        for change in changes:
            self._report(change)
        if not self._flush(session, now):
            session.leave()  # or a host would go on trusting what it last heard

    def disconnected(self) -> None:
        now, cut = time.monotonic(), self._session and self._session.closed_by_broker
        if self._born:
            stillborn = cut and now - self._born_at < STILLBORN_WITHIN_S
            self._stillbirths = self._stillbirths + 1 if stillborn else 0
        if self._born and (over := self._stillbirths - STILLBIRTHS_TO_PAUSE) >= 0:
            self._pause_cause = _STILLBORN.format(self._largest_bytes)
            self._paused_until = now + min(FIRST_PAUSE_S * 2 ** min(over, 8), LONGEST_PAUSE_S)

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

    def _give_birth(self, session: Session, now: float) -> None:
        views, history, dropped = self.picture.take_all()
        self.counts["sparkplug_changes_dropped"] += dropped
        self._rebirth_wanted, self._seq = False, 0
        control = {**self._session_metric(), codec.REBIRTH: Value(DataType.BOOLEAN, False)}
        self._queue("BIRTH", NODE, {**control, **views.pop(NODE).metrics})
        for machine, view in views.items():
            self._queue("BIRTH", machine, view.metrics)
        for machine, at, _, changed in history:
            if changed and (machine == NODE or machine in views):
                self._queue("DATA", machine, changed, at, historical=True)
        for machine, view in views.items():
            if view.dead:
                self._queue("DEATH", machine, {})
        self._devices = {machine: not view.dead for machine, view in views.items()}
        if self._flush(session, now):
            self._born, self._born_at = True, now
        elif self._born:
            session.leave()

    def _report(self, change: Change) -> None:
        machine, at, view, changed = change
        lives = machine == NODE or self._devices.get(machine)
        if not lives:
            if view.dead and machine in self._devices:
                return
            self._queue("BIRTH", machine, view.metrics)
        elif changed:
            self._queue("DATA", machine, changed, at)
        if view.dead:
            self._queue("DEATH", machine, {})
        self._devices[machine] = not view.dead

    def _queue(
        self,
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
        self._outgoing.append(Message(topic, payload))

    def _flush(self, session: Session, now: float) -> bool:
        """Sends all that is outgoing or, if any of it is over the broker's limit, none."""
        outgoing, self._outgoing = self._outgoing, []
        limit = session.max_packet_bytes
        sizes = [limit - session.payload_room(m.topic) + len(m.payload) for m in outgoing]
        self._largest_bytes = max([self._largest_bytes, *sizes])
        if max(sizes, default=0) > limit:
            self.problem = self._pause_cause = _TOO_LARGE.format(max(sizes), limit)
            self._paused_until = now + FIRST_PAUSE_S
            return False
        for message in outgoing:
            session.publish(message)
            size = len(message.topic) + len(message.payload)
            self.counts.update(sparkplug_messages_sent=1, sparkplug_bytes_sent=size)
        return True

    def _death(self) -> Message:
        payload = codec.encode(self._session_metric(), self._clock(), seq=None)
        return Message(self._topic("NDEATH"), payload, qos=1)

    def _session_metric(self) -> Metrics:
        return {_BD_SEQ: Value(DataType.INT64, self._bd_seq)}

    def _topic(self, kind: str) -> str:
        return f"{NAMESPACE}/{self._group}/{kind}/{self._gateway}"
