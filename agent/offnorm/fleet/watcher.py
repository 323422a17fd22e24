"""Subscribes to the fleet's retained topics, and judges when they have all arrived."""

import secrets
import threading
import time
from math import inf

from offnorm.fleet.view import Fleet, FleetReport
from offnorm.uplink import topics
from offnorm_drivers.broker.connection import CONNECTING, Connection, Handler, Message, Session
from offnorm_drivers.broker.settings import Broker

# MQTT marks no end to the retained messages, so a pause has to.
QUIET_S = 0.5
DOUBTFUL_QUIET_S = 2.0  # when there is nothing, or something is known to be missing
ASKED_AT_ONCE = 10
_FILTERS = (topics.status("+"), topics.state("+", "+"))


class Watcher(Handler):
    def __init__(self, broker: Broker) -> None:
        client_id = f"offnorm-fleet-{secrets.token_hex(4)}"
        self.connection = Connection(broker, client_id, self, tick_s=0.1, max_retry_s=5, quiet=True)
        self.settled = False
        self._lock = threading.Lock()  # guards the fleet
        self._fleet = Fleet()
        self._denied: list[str] = []
        self._unanswered = 0
        self._asked_again: set[str] = set()
        self._last_news = inf

    def failure(self) -> str | None:
        problem = self.connection.problem
        return None if problem in (None, CONNECTING) else f"{self.connection.url}: {problem}"

    def report(self) -> FleetReport:
        problems = [*self._denied, *self.connection.warnings()]
        with self._lock:
            if failure := self.failure():
                problems.append(f"{failure}; what is shown is out of date")
            elif not self.settled:
                problems.append("messages are still arriving, so this list may be incomplete")
            elif not self._fleet:
                problems.append(
                    f"no gateways are seen on {self.connection.url}; check that they use this "
                    f"broker, that this login may read {topics.ROOT}/#, and that the broker gives "
                    "retained messages to wildcard subscriptions; if it does not, --live shows "
                    "each gateway at its next heartbeat"
                )
            return self._fleet.report(_now(), problems)

    def connected(self, session: Session) -> None:
        with self._lock:
            self._fleet, self.settled = Fleet(), False
        self._denied, self._asked_again, self._unanswered = [], set(), 0
        for topic in _FILTERS:
            self._subscribe(session, topic)

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        self._unanswered -= 1
        self._last_news = time.monotonic()
        if refusal and topic in _FILTERS:
            self._denied.append(f"the broker refuses a subscription to {topic}: {refusal}")

    def message(self, session: Session, message: Message) -> None:
        with self._lock:
            self._fleet.hear(message.topic, message.payload, message.retain, _now())
        if message.retain:
            self._last_news = time.monotonic()

    def tick(self, session: Session) -> None:
        quiet_s = time.monotonic() - self._last_news
        if self.settled or self._unanswered or (quiet_s < QUIET_S and not self._asked_again):
            return
        incomplete = self._fleet.incomplete()
        # A broker drops retained messages that overflow its queue for one client.
        unasked = [name for name in incomplete if name not in self._asked_again]
        for name in unasked[:ASKED_AT_ONCE]:
            self._asked_again.add(name)
            self._subscribe(session, topics.state(name, "+"))
        doubtful = incomplete or not self._fleet
        self.settled = not unasked and quiet_s >= (DOUBTFUL_QUIET_S if doubtful else QUIET_S)

    def _subscribe(self, session: Session, topic: str) -> None:
        self._unanswered += 1
        session.subscribe(topic)


def _now() -> int:
    return time.time_ns() // 1_000_000
