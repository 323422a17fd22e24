"""paho's client with a cheaper and bounded way in. All use of paho's internals is here."""

from collections.abc import Callable
from typing import NamedTuple

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

MAX_PAYLOAD_BYTES = 256 * 1024
_KEPT_BYTES = 2 * MAX_PAYLOAD_BYTES  # enough that a payload cut short is still over the limit
_READ_BYTES = 64 * 1024
_QOS_BITS = 0b0110
_RETAIN_BIT = 0b0001


class Message(NamedTuple):
    """One that arrives with more than MAX_PAYLOAD_BYTES may have been cut short."""

    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False  # on arrival: the broker had stored it, so its age is unknown


class LeanClient(Client):
    """Stock paho makes three system calls per message, each giving up the GIL, builds a table of
    all MQTT 5 properties for it, and holds a packet of up to 256 MB in memory several times over.
    """

    def __init__(self, client_id: str, version: str, receive: Callable[[Message], None]) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=MQTTv5 if version == "5" else MQTTv311,
            reconnect_on_failure=False,  # which also forbids falling back to MQTT 3.1
        )
        self._receive = receive
        self._has_properties = version == "5"
        self._chunk = b""
        self._taken = 0

    @property
    def buffered(self) -> bool:
        """Bytes are waiting that `select` cannot see."""
        return self._taken < len(self._chunk)

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._taken >= len(self._chunk):
            del self._in_packet["packet"][_KEPT_BYTES:]
            # Larger than a TLS record, so OpenSSL holds nothing back either.
            self._chunk, self._taken = super()._sock_recv(_READ_BYTES), 0
        start = self._taken
        self._taken += bufsize
        return self._chunk[start : self._taken]

    def _handle_publish(self) -> MQTTErrorCode:
        header, packet = self._in_packet["command"], self._in_packet["packet"]
        if header & _QOS_BITS:
            return super()._handle_publish()
        try:
            at = 2 + (packet[0] << 8 | packet[1])
            topic = packet[2:at].decode(errors="replace")
            if self._has_properties:
                at = _after_properties(packet, at)
        except IndexError:
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        self._receive(Message(topic, bytes(packet[at:]), 0, bool(header & _RETAIN_BIT)))
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _after_properties(packet: bytearray, at: int) -> int:
    length = 0
    for shift in (0, 7, 14, 21):
        length |= (packet[at] & 0x7F) << shift
        at += 1
        if packet[at - 1] < 0x80:
            break
    return at + length
