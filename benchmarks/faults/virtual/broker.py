"""A broker, and connections to it that run their handlers when they are woken."""

import itertools
import json

from paho.mqtt.client import topic_matches_sub

from offnorm_drivers.broker.connection import CONNECTING, Message

WINDOW = 20


class Hub:
    """What every played broker has. Set the faults at any time."""

    def __init__(self):
        self.down = self.drops_receipts = False
        self.retained, self.connections = {}, []

    def tick(self):
        for connection in self.connections:
            connection.converse()

    def cut(self):
        for connection in self.connections:
            connection.hang_up()


class Broker(Hub):
    def __init__(self, on_event):
        super().__init__()
        self.swallows = False
        self.denied = None  # a topic filter
        self.size_limit = None  # which it does not announce
        self._on_event = on_event

    def connection(self, _settings, client_id, handler, **_timing):
        return Connection(self, client_id, handler)

    def take(self, message, sender=None):
        """Returns why it is refused, if it is."""
        if self.denied and topic_matches_sub(self.denied, message.topic):
            return "not authorized"
        if self.size_limit and len(message.payload) > self.size_limit:
            return "packet too large"
        if message.retain:
            self.retained[message.topic] = message.payload
        if message.topic.endswith("/event"):
            self._on_event(json.loads(message.payload))
        for session in (c.session for c in self.connections if c.session not in (None, sender)):
            session.offer(message._replace(retain=False))
        return None

    def forget_clients(self):
        """Their process has died, so their wills are sent and no handler hears of it."""
        connections, self.connections = self.connections, []
        for connection in connections:
            if connection.session:
                self.take(connection.session.will)


class Connection:
    url = "mqtt://virtual"

    def __init__(self, broker, client_id, handler):
        self.client_id, self.problem, self.connects, self.session = client_id, CONNECTING, 0, None
        self._broker, self._handler = broker, handler

    def start(self):
        self._broker.connections.append(self)

    def stop(self):
        self.converse()
        self._say_goodbye()
        self._broker.connections.remove(self)

    def wake(self):
        pass

    def alive(self):
        return True

    def warnings(self):
        return ()

    def converse(self):
        if self._broker.down or (self._broker.swallows and not self.session):
            return
        if not self.session:
            self.session = Session(self._broker, self._handler)
            self.problem, self.connects = None, self.connects + 1
            self._handler.connected(self.session)
        for _ in range(10):  # round trips to a turn
            self.session.deliver()
            self._handler.tick(self.session)
            if not self.session.arrivals:
                break
        if self.session.leaving:
            self._say_goodbye()

    def hang_up(self, with_will=True):
        if session := self.session:
            self.session, self.problem = None, "the connection was lost"
            if with_will:
                self._broker.take(session.will)
            self._handler.disconnected()

    def _say_goodbye(self):
        if self.session:
            self._handler.closing(self.session)
            self.hang_up(with_will=self._broker.swallows)


class Session:
    max_packet_bytes = 2**28

    def __init__(self, broker, handler):
        self.will, self.room, self.leaving, self.arrivals = handler.will(), WINDOW, False, []
        self._broker, self._handler = broker, handler
        self._tickets, self._filters = itertools.count(1), []

    def payload_room(self, _topic):
        return self.max_packet_bytes

    def publish(self, message):
        ticket, self.room = next(self._tickets), self.room - 1
        if not self._broker.swallows:
            refusal = self._broker.take(message, self)
            if not self._broker.drops_receipts:
                self.arrivals.append(lambda: self._receipt(ticket, refusal))
        return ticket

    def subscribe(self, topic, _qos, options):
        self._filters.append(topic)
        self.arrivals.append(lambda: self._handler.subscribed(self, topic, None))
        if options.retainHandling != options.RETAIN_DO_NOT_SEND:
            for held, payload in self._broker.retained.items():
                if payload and topic_matches_sub(topic, held):
                    self.offer(Message(held, payload, retain=True))

    def offer(self, message):
        if any(topic_matches_sub(topic, message.topic) for topic in self._filters):
            self.arrivals.append(lambda: self._handler.message(self, message))

    def deliver(self):
        arrivals, self.arrivals = self.arrivals, []
        for arrival in arrivals:
            arrival()

    def leave(self):
        self.leaving = True

    def abandon(self, _why):
        pass

    def _receipt(self, ticket, refusal):
        self.room += 1
        self._handler.receipt(self, ticket, refusal)
