"""paho's client with a cheaper, bounded and tolerant way in. All use of its internals is here."""

from collections.abc import Callable

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MessageType, MQTTErrorCode

from offnorm_drivers.broker import packets
from offnorm_drivers.broker.packets import Message, Packet

__all__ = ["MAX_PAYLOAD_BYTES", "LeanClient", "Message"]

MAX_PAYLOAD_BYTES = 256 * 1024
_KEPT_BYTES = 2 * MAX_PAYLOAD_BYTES  # enough that a payload cut short is still over the limit
_READ_BYTES = 64 * 1024
_PUBACK = bytes([MessageType.PUBACK, 2])
_OK = MQTTErrorCode.MQTT_ERR_SUCCESS


class LeanClient(Client):
    """Stock paho makes three system calls per message, each giving up the GIL, builds a table of
    all MQTT 5 properties for it, and holds a packet of up to 256 MB in memory several times over.
    """

    def __init__(
        self, client_id: str, version: str, lasting: bool, receive: Callable[[Packet], None]
    ) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == "5" else not lasting,
            protocol=MQTTv5 if version == "5" else MQTTv311,
            reconnect_on_failure=False,  # which also forbids falling back to MQTT 3.1
        )
        self._receive = receive
        self._has_properties = version == "5"
        self._greeted = False
        self._chunk = b""
        self._taken = 0

    @property
    def buffered(self) -> bool:
        """Bytes are waiting that `select` cannot see."""
        return self._taken < len(self._chunk)

    @property
    def bytes_awaited(self) -> int:
        """What is still to come of a packet that has begun to arrive."""
        return self._in_packet["to_process"]

    def acknowledge(self, tickets: list[int]) -> None:
        """In one write. Nothing is subscribed to at QoS 2."""
        receipts = b"".join(_PUBACK + ticket.to_bytes(2) for ticket in tickets)
        self._packet_queue(MessageType.PUBACK, receipts, 0, 0)

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._taken >= len(self._chunk):
            del self._in_packet["packet"][_KEPT_BYTES:]
            # Larger than a TLS record, so OpenSSL holds nothing back either.
            receive = self._sock.recv if self._sock and not self._ssl else super()._sock_recv
            self._chunk, self._taken = receive(_READ_BYTES), 0
            if self.bytes_awaited:
                self._ping_t = 0  # the answer to a ping cannot overtake a long packet
        start = self._taken
        self._taken += bufsize
        return self._chunk[start : self._taken]

    def _sock_send(self, buf: bytes | bytearray) -> int:
        """Here and in receiving, paho would load ssl to catch a plain socket's errors."""
        return self._sock.send(buf) if self._sock and not self._ssl else super()._sock_send(buf)

    def _packet_handle(self) -> MQTTErrorCode:
        header, body = self._in_packet["command"], self._in_packet["packet"]
        try:
            return self._take(header, body) if self._greeted else self._take_first(header, body)
        except IndexError:  # the framing is intact, so what follows can still be read
            return _OK if self._greeted else MQTTErrorCode.MQTT_ERR_PROTOCOL

    def _take_first(self, header: int, body: bytearray) -> MQTTErrorCode:
        if header != MessageType.CONNACK:
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        self._receive(connack := packets.read_connack(body))
        if connack.reason:
            return MQTTErrorCode.MQTT_ERR_CONN_REFUSED
        self._greeted = True
        self._keepalive = connack.keepalive_s or self._keepalive
        body[:] = bytes(2 + self._has_properties)  # a plain yes, for paho's own books
        return self._handle_connack()

    def _take(self, header: int, body: bytearray) -> MQTTErrorCode:
        match header & 0xF0:
            case MessageType.PUBLISH:
                self._receive(packets.read_publish(header, body, self._has_properties))
            case MessageType.PUBACK:
                self._receive(packets.read_puback(body))
                del body[2:]
                self._in_packet["command"] = MessageType.PUBACK
                return self._handle_pubackcomp("PUBACK")
            case MessageType.SUBACK:
                self._receive(packets.read_suback(body))
            case MessageType.PINGRESP:
                self._ping_t = 0
            case MessageType.DISCONNECT:
                self._receive(packets.read_disconnect(body))
                return MQTTErrorCode.MQTT_ERR_CONN_LOST
        return _OK
