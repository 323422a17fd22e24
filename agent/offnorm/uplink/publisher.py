"""The conversation on the JSON topics."""

import threading
import time
from collections import Counter
from functools import partial

import msgspec
from msgspec.structs import asdict
from paho.mqtt.subscribeoptions import SubscribeOptions

from offnorm.alarms.events import MachineState
from offnorm.status import Vitals
from offnorm.store.outbox import Outbox
from offnorm.uplink import topics
from offnorm.uplink.backlog import Backlog
from offnorm.uplink.heartbeat import Pulse
from offnorm.uplink.orders import OrderDesk
from offnorm.uplink.payloads import Heartbeat, PublishedState, decode
from offnorm.uplink.sender import Sender
from offnorm.uplink.shorten import answer_forms, heartbeat_forms, state_forms
from offnorm.uplink.vitals import LatestVitals, unwatched
from offnorm_drivers.broker.connection import Handler, Message, Session


class Publisher(Handler):
    """The hooks run on the connection's thread. The other methods are for any thread."""

    def __init__(
        self,
        gateway: str,
        outbox: Outbox,
        vitals: LatestVitals,
        pulse: Pulse,
        desk: OrderDesk | None,
    ) -> None:
        self._gateway = gateway
        self._vitals = vitals
        self._pulse = pulse
        self._desk = desk
        self._backlog = Backlog(outbox)
        self._sender = Sender(gateway, self._backlog)
        self._subscription_problems: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._config_in_will = ""
        self._published: dict[str, PublishedState] = {}  # on this connection
        self._twins_gone = 0
        self._lock = threading.Lock()  # guards the five fields below
        self._states: dict[str, MachineState] = {}
        self._changed: set[str] = set()
        self._removed: set[str] = set()
        self._new_events = True
        self._flush: threading.Event | None = None
        self.problems: tuple[str, ...] = ()
        self.counts: dict[str, int] = {}

    def set_state(self, state: MachineState) -> None:
        with self._lock:
            self._changed.add(state.machine)
            self._states[state.machine] = state
            self._removed.discard(state.machine)

    def remove_machine(self, name: str) -> None:
        with self._lock:
            self._removed.add(name)
            self._new_events = True  # its last ones may not have been announced yet

    def note_events(self) -> None:
        with self._lock:
            self._new_events = True

    def flush(self) -> threading.Event:
        """Set once everything that can be sent has been acknowledged."""
        with self._lock:
            self._new_events = True
            self._flush = threading.Event()
            return self._flush

    def will(self) -> Message:
        will = self._pulse.offline(self._vitals.get(), "lost")
        self._config_in_will = will.config_hash
        return self._status(will)

    def connected(self, session: Session) -> None:
        session.subscribe(topics.status(self._gateway), options=SubscribeOptions(noLocal=True))
        if self._desk:
            options = SubscribeOptions(qos=1, retainAsPublished=True)
            session.subscribe(topics.order(self._gateway), 1, options)
        self._pulse.connected()
        self._published.clear()  # the broker may have lost what it retained

    def tick(self, session: Session) -> None:
        now, vitals, sender = time.monotonic(), self._vitals.get(), self._sender
        if heartbeat := self._pulse.beat(vitals, now):
            sender.retain(topics.status(self._gateway), partial(heartbeat_forms, heartbeat))
            if self._twins_gone != self._pulse.twins_gone:
                self._twins_gone = self._pulse.twins_gone
                self._published.clear()  # the twin may have written over them
        with self._lock:
            # Signal counts are brought up to date with each heartbeat, which limits their rate.
            due = self._states.keys() if heartbeat else self._changed
            states = [self._states[machine] for machine in sorted(due)]
            self._changed.clear()
            new_events, self._new_events = self._new_events, False
            flush = self._flush
        for state in states:
            self._retain_state(state, vitals)
        if new_events:
            self._backlog.refresh()
        for answer in self._desk.take_answers() if self._desk else ():
            sender.answer(partial(answer_forms, answer))
        sender.send(session, now)
        if self._delete_removed():
            sender.send(session, now)
        self._backlog.settle(now, at_once=not sender.busy())
        self._report()
        if not sender.busy():
            if flush:
                flush.set()
            elif vitals.config_hash != self._config_in_will:
                session.leave()  # only a new connection can bring a new will

    def message(self, session: Session, message: Message) -> None:
        now = time.monotonic()
        if self._desk and message.topic == topics.order(self._gateway):
            self._desk.receive(message.payload, message.retain, self._pulse.clash(), now)
            return
        try:
            status = decode(message.payload, Heartbeat)
        except ValueError:
            status = None
        if status and status.gateway == self._gateway:
            self._pulse.heard(status, message.retain, now)
        else:
            self._counts["foreign_messages"] += 1
            if not message.retain:
                self._pulse.overwritten()

    def receipt(self, session: Session, ticket: int, refusal: str | None) -> None:
        self._sender.acknowledged(ticket, refusal, time.monotonic())

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        self._subscription_problems.pop(topic, None)
        if refusal:
            problem = f"the broker refuses a subscription to {topic}: {refusal}"
            self._subscription_problems[topic] = problem

    def closing(self, session: Session) -> None:
        if self._flush is None:
            return  # back in a moment, with a new will
        if session.room:
            session.publish(self._status(self._pulse.offline(self._vitals.get(), "stopped")))
        else:
            session.abandon("stopped")  # the will has to say it

    def disconnected(self) -> None:
        now = time.monotonic()
        self._sender.disconnected(now)
        self._backlog.settle(now, at_once=True)
        self._report()

    def _status(self, status: Heartbeat) -> Message:
        return Message(topics.status(self._gateway), msgspec.json.encode(status), 1, retain=True)

    def _retain_state(self, state: MachineState, vitals: Vitals) -> None:
        counts = unwatched(vitals, state.machine)
        whole = PublishedState(**asdict(state), instance=self._pulse.instance, unwatched=counts)
        if whole != self._published.get(state.machine):
            self._published[state.machine] = whole
            topic = topics.state(self._gateway, state.machine)
            self._sender.retain(topic, partial(state_forms, whole))

    def _delete_removed(self) -> bool:
        with self._lock:
            if self._new_events:
                return False
            gone = {name for name in self._removed if self._sender.events_gone(name)}
            self._removed -= gone
            self._changed -= gone
            for name in gone:
                self._states.pop(name, None)
                self._published.pop(name, None)
                self._sender.retain(topics.state(self._gateway, name), lambda: [b""])
        return bool(gone)

    def _report(self) -> None:
        clash = self._pulse.clash()
        self.problems = (
            *([clash] if clash else []),
            *self._sender.problems(),
            *self._subscription_problems.values(),
        )
        orders = self._desk.counts if self._desk else {}
        self.counts = {**self._sender.counts, **self._counts, **orders}
