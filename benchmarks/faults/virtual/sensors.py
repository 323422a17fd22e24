"""The sensors' broker, with lasting sessions, retained messages and receipts that may be lost."""

import itertools
from collections import defaultdict

from benchmarks.faults.virtual.broker import Hub
from offnorm_drivers.broker.connection import CONNECTING, Message

MOST_QUEUED = 1000  # as in Mosquitto, which drops what comes later


class SensorBroker(Hub):
    def __init__(self):
        super().__init__()
        self.sessions = defaultdict(_Kept)  # by client id
        self.on_received = lambda _messages: None  # before their receipts arrive
        self.on_acknowledged = lambda _messages: None

    def connection(self, _settings, client_id, handler, **_timing):
        return _Connection(self, client_id, handler)

    def publish(self, message):
        if message.retain:
            self.retained[message.topic] = message.payload
        for kept in self.sessions.values():
            has_room = len(kept.queue) < MOST_QUEUED and (message.qos or self.is_heard)
            if message.topic in kept.topics and has_room:
                ticket = next(kept.tickets) if message.qos else 0
                kept.queue.append(message._replace(retain=False, ticket=ticket))

    @property
    def is_full(self):
        """Or about to be. A change that it dropped would be lost to any client."""
        return any(len(kept.queue) > MOST_QUEUED - 10 for kept in self.sessions.values())

    @property
    def is_heard(self):
        return any(connection.listening for connection in self.connections)


class _Kept:
    def __init__(self):
        self.topics, self.tickets = set(), itertools.count(1)
        self.queue, self.unacknowledged = [], []


class _Connection:
    """It is its own session too."""

    url, round_trip_s = "mqtt://sensors", 0

    def __init__(self, broker, client_id, handler):
        self.problem, self.connects = CONNECTING, 0
        self.resumed = self.leaving = self.listening = False
        self._broker, self.client_id, self._handler = broker, client_id, handler
        self._kept, self._asked = None, []

    def start(self):
        self._broker.connections.append(self)

    def stop(self):
        self.hang_up()
        self._broker.connections.remove(self)

    def alive(self):
        return True

    def warnings(self):
        return ()

    def leave(self):
        self.leaving = True

    def subscribe(self, topic, _qos):
        self._asked.append(topic)

    def hang_up(self):
        if self._kept:
            self._kept, self.problem, self.listening = None, "the connection was lost", False
            self._handler.disconnected()

    def converse(self):
        broker, handler = self._broker, self._handler
        if not (self._kept or broker.down):
            self._connect()
        if not (kept := self._kept):
            return
        messages, kept.queue, asked, self._asked = kept.queue, [], self._asked, []
        kept.topics.update(asked)
        kept.unacknowledged += [message for message in messages if message.ticket]
        for message in messages:
            handler.message(self, message)
        for topic in asked:
            handler.subscribed(self, topic, None)
            if topic in broker.retained:
                handler.message(self, Message(topic, broker.retained[topic], retain=True))
        self.listening = True
        if any(message.ticket for message in messages):
            handler.acknowledging()
            broker.on_received(messages)
            if not broker.drops_receipts:
                kept.unacknowledged = []
                broker.on_acknowledged(messages)
        handler.tick(self)

    def _connect(self):
        sessions, lasting = self._broker.sessions, self._handler.session_expiry_s
        self.resumed = bool(lasting) and self.client_id in sessions
        if not lasting:
            sessions.pop(self.client_id, None)
        self._kept = kept = sessions[self.client_id] if lasting else _Kept()
        again = [message._replace(again=True) for message in kept.unacknowledged]
        kept.queue, kept.unacknowledged = again + [m for m in kept.queue if m.ticket], []
        self.problem, self.connects, self.leaving, self._asked = None, self.connects + 1, False, []
        self._handler.connected(self)
        if self.leaving:
            self.hang_up()
