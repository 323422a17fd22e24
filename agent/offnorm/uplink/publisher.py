"""The conversation on the JSON topics."""

import threading
import time
from collections import Counter
from functools import partial

import msgspec
from paho.mqtt.subscribeoptions import SubscribeOptions

from offnorm.status import Vitals
from offnorm.store.outbox import Outbox
from offnorm.uplink import topics
from offnorm.uplink.backlog import Backlog
from offnorm.uplink.heartbeat import Pulse
from offnorm.uplink.orders import OrderDesk
from offnorm.uplink.payloads import LARGEST_ARRIVAL, Heartbeat, PublishedState, decode_or_none
from offnorm.uplink.sender import Sender
from offnorm.uplink.shorten import answer_forms, heartbeat_forms, state_forms
from offnorm.uplink.states import States
from offnorm.uplink.subscriptions import Subscriptions
from offnorm.uplink.vitals import LatestVitals
from offnorm_drivers.broker.connection import Handler, Message, Session


class Publisher(Handler):
    """The hooks run on the connection's thread. The other methods are for any thread."""

    largest_arrival = LARGEST_ARRIVAL

    def __init__(
        self,
        gateway: str,
        outbox: Outbox,
        vitals: LatestVitals,
        pulse: Pulse,
        desk: OrderDesk | None,
    ) -> None:
        self._gateway = gateway
        self._own_states = topics.state(gateway, "+")
        self._vitals = vitals
        self._pulse = pulse
        self._desk = desk
        self._backlog = Backlog(outbox)
        self._sender = Sender(gateway, self._backlog)
        self._subscriptions = Subscriptions()
        self._counts: Counter[str] = Counter()
        self._config_in_will = ""
        self._lock = threading.Lock()  # guards the two fields below
        self._new_events = True
        self._flush: threading.Event | None = None
        self.states = States(pulse.instance)
        self.heard = False  # the broker has taken a message, and so its status
        self.clash: str | None = None
        self.problems: tuple[str, ...] = ()
        self.counts: dict[str, int] = {}

    def remove_machine(self, name: str) -> None:
        with self._lock:
            self.states.remove(name)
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
        ask, now = partial(self._subscriptions.ask, session), time.monotonic()
        ask(topics.status(self._gateway), SubscribeOptions(noLocal=True), now)
        stored = SubscribeOptions.RETAIN_DO_NOT_SEND if self.heard else 0
        ask(self._own_states, SubscribeOptions(noLocal=True, retainHandling=stored), now)
        if self._desk:
            ask(topics.order(self._gateway), SubscribeOptions(qos=1, retainAsPublished=True), now)
        self._pulse.connected()
        self.states.forget_published()  # the broker may have lost what it retained

    def tick(self, session: Session) -> None:
        now, sender = time.monotonic(), self._sender
        if self._subscriptions.awaited(now):
            return  # the stored status, which may be a twin's, comes before the last answer
        vitals = self._vitals.get()
        self._retain_news(vitals, now)
        with self._lock:
            new_events, self._new_events = self._new_events, False
            flush = self._flush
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
        elif message.topic == topics.status(self._gateway):
            self._hear_status(message, now)
        elif machine := topics.machine_of_state(self._gateway, message.topic):
            self._hear_state(machine, message)

    def receipt(self, session: Session, ticket: int, refusal: str | None) -> None:
        self.heard = True
        self._sender.acknowledged(ticket, refusal, time.monotonic())

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        self._subscriptions.answered(topic, refusal)

    def closing(self, session: Session) -> None:
        if self._flush is None:
            return  # back in a moment, with a new will
        if session.room:
            session.publish(self._status(self._pulse.offline(self._vitals.get(), "stopped")))
        else:
            session.abandon("stopped")  # the will has to say it

    def disconnected(self) -> None:
        now = time.monotonic()
        self._subscriptions.disconnected(now)
        self._sender.disconnected(now)
        self._backlog.settle(now, at_once=True)
        self._report()

    def _status(self, status: Heartbeat) -> Message:
        return Message(topics.status(self._gateway), msgspec.json.encode(status), 1, retain=True)

    def _retain_news(self, vitals: Vitals, now: float) -> None:
        heartbeat, contested = self._pulse.beat(vitals, now), self._pulse.contested(now)
        if self._pulse.clash():
            self.states.disown_found()
        letters = [
            (topics.state(self._gateway, state.machine), partial(state_forms, state))
            for state in self.states.due(vitals, heartbeat is not None, contested, now)
        ]
        if heartbeat:
            # With a twin about, it would for a moment vouch for states that are no longer true.
            place = len(letters) if contested else 0
            status = topics.status(self._gateway), partial(heartbeat_forms, heartbeat)
            letters.insert(place, status)
        for topic, forms in letters:
            self._sender.retain(topic, forms)

    def _hear_status(self, message: Message, now: float) -> None:
        status = decode_or_none(message.payload, Heartbeat)
        if status and status.gateway == self._gateway:
            self._pulse.heard(status, message.retain, now)
            return
        self._counts["foreign_messages"] += 1
        if not message.retain:
            self._pulse.overwritten()
        if not message.payload:  # whoever deleted it may have gone on to what cannot be read
            self.states.forget_published()

    def _hear_state(self, machine: str, message: Message) -> None:
        state = decode_or_none(message.payload, PublishedState)
        if message.retain:
            if state and (state.gateway, state.machine) == (self._gateway, machine):
                self.states.found(state)
        elif state and state.instance == self._pulse.instance:
            pass  # MQTT 3.1.1 echoes what this gateway publishes
        elif self.states.overwritten(machine) and not self._pulse.clash():
            self._pulse.overwritten()

    def _delete_removed(self) -> bool:
        with self._lock:
            gone = [] if self._new_events else self.states.take_removed(self._sender.events_gone)
        for machine in gone:
            self._sender.retain(topics.state(self._gateway, machine), lambda: [b""])
        return bool(gone)

    def _report(self) -> None:
        clash = self.clash = self._pulse.clash()
        self.problems = (
            *([clash] if clash else []),
            *self._sender.problems(),
            *(
                f"the broker refuses a subscription to {topic}: {refusal}"
                for topic, refusal in self._subscriptions.refusals.items()
                if topic != self._own_states  # a gateway can do without
            ),
        )
        orders = self._desk.counts if self._desk else {}
        self.counts = {**self._sender.counts, **self._counts, **orders}
