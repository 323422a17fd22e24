"""One attempt to connect, and the conversation that follows it."""

import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from paho.mqtt.client import MQTT_LOG_ERR, DisconnectFlags
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from offnorm_drivers.broker.client import LeanClient
from offnorm_drivers.broker.packets import (
    FIRST_FAILURE,
    Connack,
    Disconnect,
    Message,
    Packet,
    Puback,
    Suback,
    reason_text,
)
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.broker.tls import Expiries, make_context, read_password, require_credentials

CONNECT_TIMEOUT_S = 20.0  # for each of TCP, TLS and the broker's answer
WINDOW = 20  # unacknowledged messages at a time
_PACKETS_PER_TURN = 500
_TAKEN_OVER = 0x8E
_BAD_VERSION, _BAD_CLIENT_ID = 0x84, 0x85
_BAD_LOGIN = (0x86, 0x87)
_NO_RETAIN, _NO_QOS = 0x9A, 0x9B
_HEADER_BYTES = 10  # of a QoS 1 PUBLISH, at most, besides its topic
_LARGEST_PACKET = 2**28
_LACKS_RETAIN = "the broker does not offer retained messages, which alarms need; turn them on"
_LACKS_QOS_1 = "the broker does not offer QoS 1, which alarms need; turn it on"


class Handler:
    """What a connection is for. Every hook runs on the connection's thread and outside paho, one
    at a time, so hooks share state without locks. One that raises kills the connection for good,
    and `alive` says so.
    """

    session_expiry_s = 0  # above 0, the broker keeps subscriptions and their messages this long
    largest_arrival: int | None = None  # on MQTT 5, the broker leaves out any larger packet

    def will(self) -> Message | None:
        """Asked just before each CONNECT is sent."""
        return None

    def connected(self, session: "Session") -> None:
        """Subscribe, and publish again whatever had no receipt."""

    def tick(self, session: "Session") -> None:
        """While connected: after each batch of arrivals, on `wake`, and at least every `tick_s`."""

    def message(self, session: "Session", message: Message) -> None:
        """A message on a subscribed topic."""

    def acknowledging(self) -> None:
        """Just before the broker is told that it may forget the messages so far."""

    def receipt(self, session: "Session", ticket: int, refusal: str | None) -> None:
        """The PUBACK of a QoS 1 publish. `refusal` is None where the broker took it."""

    def subscribed(self, session: "Session", topic: str, refusal: str | None) -> None:
        """The broker's answer to `subscribe`."""

    def closing(self, session: "Session") -> None:
        """Before a clean goodbye, which cancels the will. Receipts are awaited for a moment."""

    def disconnected(self) -> None:
        """Follows every `connected`. Tickets with no receipt will get none."""


class Session:
    """Has its own paho client, so nothing is queued or sent again behind the handler's back.

    Use it only from the handler's hooks.
    """

    def __init__(self, broker: Broker, client_id: str, handler: Handler, proven: bool) -> None:
        self.accepted = False
        self.resumed = False  # the broker had kept this client's subscriptions and messages
        self.round_trip_s = 0.0  # as the CONNECT took
        self.ended: str | None = None  # why, in plain words
        self.will: Message | None = None
        self.unanswered = False  # the broker hung up on the CONNECT without a word
        self.closed_by_broker = False
        self.leaving = False
        self.max_packet_bytes = _LARGEST_PACKET  # the broker hangs up on a larger one
        self._broker = broker
        self._client_id = client_id
        self._handler = handler
        self._proven = proven  # these settings have connected before
        self._window = WINDOW
        self._unacknowledged: list[int] = []
        self._subscribing: dict[int, str] = {}
        self._answer_due = 0.0  # of the CONNECT, then of the oldest unacknowledged message
        self._dialled_at = 0.0
        self._socket_error = ""
        self._arrivals: deque[Message | Callable[[], None]] = deque()
        lasting = handler.session_expiry_s > 0
        self._client = client = LeanClient(client_id, broker.version, lasting, self._on_packet)
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.on_disconnect = self._on_disconnect
        client.on_log = self._on_log

    @property
    def room(self) -> int:
        """How many more QoS 1 messages the broker takes before it has acknowledged some."""
        return 0 if self.ended else max(0, self._window - len(self._unacknowledged))

    @property
    def settled(self) -> bool:
        """Everything published has been written, and acknowledged if QoS 1."""
        return not self._unacknowledged and not self._client.want_write()

    def payload_room(self, topic: str) -> int:
        """The most bytes that the broker has said it takes in one message on this topic."""
        return self.max_packet_bytes - _HEADER_BYTES - len(topic.encode())

    def publish(self, message: Message) -> int:
        """Returns the ticket that a QoS 1 message's receipt will bear. Mind `room`."""
        ticket = self._client.publish(*message[:4]).mid
        if message.qos:
            if not self._unacknowledged:
                self._expect_answer(self._broker.keepalive_s)
            self._unacknowledged.append(ticket)
        return ticket

    def subscribe(self, topic: str, qos: int = 0, options: SubscribeOptions | None = None) -> None:
        """`options` replaces `qos` on MQTT 5, and is not used on 3.1.1."""
        if options is not None and self._broker.version == "5":
            _, ticket = self._client.subscribe(topic, options=options)
        else:
            _, ticket = self._client.subscribe(topic, qos)
        if ticket is not None:
            self._subscribing[ticket] = topic

    def unsubscribe(self, topic: str) -> None:
        self._client.unsubscribe(topic)

    def leave(self) -> None:
        """Says goodbye, as on `stop`, and then connects again."""
        self.leaving = True

    def abandon(self, why: str) -> None:
        """Hangs up with no goodbye, so the will is sent, and then connects again."""
        self.ended = self.ended or why

    def dial(self, expiries: Expiries, proceed: Callable[[], None]) -> None:
        """Blocks until CONNECT is sent. `proceed` is called just before, and may raise."""
        broker, client = self._broker, self._client
        require_credentials(broker)
        if broker.tls:
            client.tls_set_context(make_context(broker))
            expiries.note_own()
        if broker.username is not None:
            password = read_password(broker.password_file) if broker.password_file else None
            client.username_pw_set(broker.username, password)  # type: ignore[arg-type]

        def opened(_client: object, _userdata: object, stream: object) -> None:
            proceed()
            if broker.tls and isinstance(stream, ssl.SSLSocket):
                expiries.note_peer(stream)
            if will := self._handler.will():
                self.will = will
                client.will_set(*will[:4])

        client.on_socket_open = opened
        options = self._connect_options() if broker.version == "5" else {}
        client.connect(broker.host, broker.port, broker.keepalive_s, **options)
        self._dialled_at = time.monotonic()
        self._expect_answer(CONNECT_TIMEOUT_S)

    def turn(self, waker: socket.socket, timeout_s: float) -> None:
        """Waits for traffic or the waker, moves what can be moved, and calls the hooks."""
        client = self._client
        if (stream := client.socket()) is not None:
            poller = select.poll()
            poller.register(waker, select.POLLIN)
            poller.register(stream, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
            poller.poll(0 if client.buffered else timeout_s * 1000)
        awaited = client.bytes_awaited
        for _ in range(_PACKETS_PER_TURN):
            if client.loop_read() != MQTTErrorCode.MQTT_ERR_SUCCESS or not client.buffered:
                break
        if self.accepted and 0 < client.bytes_awaited < awaited:
            self._expect_answer(self._broker.keepalive_s)  # receipts wait behind a long packet
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        tickets = []
        while self._arrivals:
            arrival = self._arrivals.popleft()
            if isinstance(arrival, Message):
                self._handler.message(self, arrival)
                if arrival.ticket:
                    tickets.append(arrival.ticket)
            else:
                arrival()
        if tickets:
            self._handler.acknowledging()
            client.acknowledge(tickets)
        if client.socket() is None:
            self.abandon("the connection was lost")
        elif time.monotonic() > self._answer_due:
            if not self.accepted:
                self.abandon("the port is open, but no MQTT broker answers on it")
            elif self._unacknowledged:
                self.abandon("the broker stopped acknowledging messages")

    def say_goodbye(self) -> None:
        self.abandon("disconnected on purpose")
        self._client.disconnect()

    def close(self) -> None:
        if (stream := self._client.socket()) is not None:
            stream.close()

    def _connect_options(self) -> dict[str, Any]:
        handler, properties = self._handler, Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        if handler.session_expiry_s:
            properties.SessionExpiryInterval = handler.session_expiry_s
            properties.ReceiveMaximum = 65_535  # Mosquitto's own 20 cannot carry a fast topic
        if handler.largest_arrival:
            properties.MaximumPacketSize = handler.largest_arrival
        return {"clean_start": not handler.session_expiry_s, "properties": properties}

    def _expect_answer(self, within_s: float) -> None:
        self._answer_due = time.monotonic() + within_s

    def _on_log(self, _client: object, _userdata: object, level: int, text: str) -> None:
        # Under TLS 1.3 a refused client certificate shows only here, after the handshake.
        if level == MQTT_LOG_ERR:
            self._socket_error = text

    def _on_packet(self, packet: Packet) -> None:
        match packet:
            case Message():
                self._arrivals.append(packet)
            case Connack():
                self._on_connack(packet)
            case Puback(ticket, reason) if ticket in self._unacknowledged:
                if ticket == self._unacknowledged[0]:
                    self._expect_answer(self._broker.keepalive_s)
                self._unacknowledged.remove(ticket)
                receipt = partial(self._handler.receipt, self, ticket, _refusal(reason))
                self._arrivals.append(receipt)
            case Suback(ticket, reason) if ticket in self._subscribing:
                topic = self._subscribing.pop(ticket)
                answer = partial(self._handler.subscribed, self, topic, _refusal(reason))
                self._arrivals.append(answer)
            case Disconnect(reason) if not self.ended:
                self.closed_by_broker = True
                if reason == _TAKEN_OVER:
                    self.abandon(f'evicted by another client with the id "{self._client_id}"')
                else:
                    why = f": {reason_text(reason)}" if reason else ""
                    self.abandon(f"the broker ended the connection{why}")

    def _on_connack(self, connack: Connack) -> None:
        if refusal := self._explain_refusal(connack):
            self.abandon(refusal)
            return
        self.accepted, self.resumed = True, connack.resumed
        self.round_trip_s = time.monotonic() - self._dialled_at
        self._client.on_log = None
        self._window = min(WINDOW, connack.window or WINDOW)
        self.max_packet_bytes = connack.max_packet_bytes or _LARGEST_PACKET
        self._arrivals.append(partial(self._handler.connected, self))

    def _explain_refusal(self, connack: Connack) -> str | None:
        broker, reason, will = self._broker, connack.reason, self.will
        if reason == _NO_RETAIN or (will and will.retain and not connack.has_retain):
            return _LACKS_RETAIN
        if reason == _NO_QOS or (will and will.qos and not connack.has_qos_1):
            return _LACKS_QOS_1
        if reason in _BAD_LOGIN:
            who = f'of "{broker.username}"' if broker.username else "with no username"
            return (
                f"the broker refused the login {who}; check username and password_file, "
                f'and client_id if the broker wants another than "{self._client_id}"'
            )
        if reason == _BAD_CLIENT_ID:
            return f'the broker refused the client id "{self._client_id}"; set client_id'
        if reason == _BAD_VERSION and broker.version == "5":
            return 'the broker does not speak MQTT 5; upgrade it, or choose version "3.1.1"'
        if reason == _BAD_VERSION:
            return 'the broker does not speak MQTT 3.1.1; choose version "5"'
        return f"the broker refused the connection: {reason_text(reason)}" if reason else None

    def _on_disconnect(
        self,
        _client: object,
        _userdata: object,
        _flags: DisconnectFlags,
        reason: ReasonCode,
        _properties: Properties | None,
    ) -> None:
        if self.ended:
            return
        if not self.accepted:
            self.unanswered = True
            self.abandon(self._explain_hang_up())
        elif reason == "Keep alive timeout":
            self.abandon("the broker stopped answering")
        else:
            self.closed_by_broker = True
            self.abandon("the connection was lost")

    def _explain_hang_up(self) -> str:
        if "alert" in self._socket_error.lower():
            return "the broker wants a TLS client certificate that it trusts; check cert_file"
        if self._proven and not self._broker.tls:
            return "the broker is unreachable: the connection ended with no answer"
        needs = "a TLS client certificate (cert_file)" if self._broker.tls else "TLS (mqtts://)"
        return (
            f"the connection ended with no answer; check whether this port needs {needs}, "
            f"that it speaks MQTT {self._broker.version}, and whether it wants a certain client_id"
        )


def _refusal(reason: int) -> str | None:
    return reason_text(reason) if reason >= FIRST_FAILURE else None
