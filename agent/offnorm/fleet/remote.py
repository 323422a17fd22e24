"""Gives one gateway an order through the broker, and waits for its answer."""

import secrets
import time
from collections.abc import Callable
from math import inf
from queue import Empty, SimpleQueue

import msgspec

from offnorm.alarms.orders import Order, OrderResult
from offnorm.errors import OffnormError
from offnorm.uplink import topics
from offnorm.uplink.payloads import Answer, Heartbeat, decode_or_none
from offnorm_drivers.broker.connection import CONNECTING, Connection, Handler, Message, Session
from offnorm_drivers.broker.settings import Broker

Begun = Callable[[OrderResult], None]  # hears each answer that is still pending

RESEND_S = 3.0  # which is safe, as a gateway carries out an id only once


def give_remote_order(
    broker: Broker, gateway: str, order: Order, timeout_s: float, begun: Begun
) -> OrderResult:
    courier = _Courier(gateway, order)
    client_id = f"offnorm-desk-{secrets.token_hex(4)}"
    connection = Connection(broker, client_id, courier, tick_s=0.1, max_retry_s=2, quiet=True)
    connection.start()
    try:
        return _wait(connection, courier, timeout_s, begun)
    finally:
        connection.stop()


def _wait(
    connection: Connection, courier: "_Courier", timeout_s: float, begun: Begun
) -> OrderResult:
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        try:
            outcome = courier.outcomes.get(timeout=0.05)
        except Empty:
            if not courier.sent and connection.problem not in (None, CONNECTING):
                raise OffnormError(f"{connection.url}: {connection.problem}") from None
            continue
        if isinstance(outcome, str):
            raise OffnormError(outcome)
        if not outcome.pending:
            return outcome
        begun(outcome)
        deadline = time.monotonic() + max(timeout_s, 2 * RESEND_S)
    if not courier.sent:
        raise OffnormError(f"{connection.url}: no MQTT broker answered in time")
    name = courier.gateway
    hint = (
        f"it needs accept_orders = true, and this login must be able to read {topics.result(name)}"
        if courier.known
        else f"{connection.url} has no status of it, so check the name with `offnorm fleet`"
    )
    raise OffnormError(f"{name} did not answer, and may or may not have had the order; {hint}.")


class _Courier(Handler):
    def __init__(self, gateway: str, order: Order) -> None:
        self.gateway, self._id = gateway, order.id
        self.sent = self.known = False
        self.outcomes: SimpleQueue[OrderResult | str] = SimpleQueue()  # or why there is none
        # Only what is set, so that an earlier version takes the orders that it knows.
        defaults = {field.name: field.default for field in msgspec.structs.fields(Order)}
        fields = {k: v for k in defaults if (v := getattr(order, k)) != defaults[k]}
        self._message = Message(topics.order(gateway), msgspec.json.encode(fields), 1, retain=False)
        self._due = inf

    def connected(self, session: Session) -> None:
        self._due = inf
        session.subscribe(topics.status(self.gateway))  # first, so that it comes before any order
        session.subscribe(topics.result(self.gateway), qos=1)

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        if topic != topics.result(self.gateway):
            return
        if refusal:
            self.outcomes.put(f"The broker refuses a subscription to {topic}: {refusal}.")
        elif self.sent or self.outcomes.empty():
            self._due = 0

    def tick(self, session: Session) -> None:
        if session.room and time.monotonic() >= self._due:
            session.publish(self._message)
            self.sent, self._due = True, time.monotonic() + RESEND_S

    def receipt(self, session: Session, ticket: int, refusal: str | None) -> None:
        if refusal:
            self.outcomes.put(f"The broker refuses orders on {self._message.topic}: {refusal}.")

    def message(self, session: Session, message: Message) -> None:
        if message.topic == topics.status(self.gateway):
            if (status := decode_or_none(message.payload, Heartbeat)) and not self.sent:
                self._heed(status)
        elif (answer := decode_or_none(message.payload, Answer)) and answer.id == self._id:
            self.outcomes.put(msgspec.convert(answer, OrderResult, from_attributes=True))

    def _heed(self, status: Heartbeat) -> None:
        self.known = True
        if not status.online:
            self.outcomes.put(f"{self.gateway} is offline ({status.reason}); no order was sent.")
        elif status.accepts_orders is False:
            remedy = "set accept_orders = true under [uplink] in its gateway.toml"
            self.outcomes.put(f"{self.gateway} takes no orders over MQTT; {remedy}.")
        else:
            return
        self._due = inf
