"""What a broker sends, read for only what is needed of it.

paho rejects a whole packet for one reason code, property or character that it does not expect,
and brokers do send those. They also pass on whatever properties another client attached.
"""

from typing import NamedTuple

from paho.mqtt.reasoncodes import ReasonCode

FIRST_FAILURE = 0x80  # of the reason codes
_SESSION_PRESENT = 0b0001
_RETAIN, _AGAIN = 0b0001, 0b1000
_KEEPALIVE, _RECEIVE_MAXIMUM, _MAXIMUM_QOS, _RETAIN_AVAILABLE, _MAXIMUM_PACKET = 19, 33, 36, 37, 39
_NUMBER_BYTES = {17: 4, 19: 2, 33: 2, 34: 2, 36: 1, 37: 1, 39: 4, 40: 1, 41: 1, 42: 1}
_USER_PROPERTY = 38  # two texts, where every other property of a CONNACK is a number or one text
_OLD_CONNACK_REASONS = {1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: 0x87}


class Message(NamedTuple):
    """One that arrives with more than MAX_PAYLOAD_BYTES may have been cut short."""

    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False  # on arrival: the broker had stored it, so its age is unknown
    ticket: int = 0  # on arrival at QoS 1: what it is acknowledged by
    again: bool = False  # on arrival: the broker has tried to send it before


class Connack(NamedTuple):
    reason: int  # as MQTT 5 numbers them
    resumed: bool = False
    keepalive_s: int | None = None
    window: int | None = None
    max_packet_bytes: int | None = None
    has_qos_1: bool = True
    has_retain: bool = True


class Puback(NamedTuple):
    ticket: int
    reason: int


class Suback(NamedTuple):
    ticket: int
    reason: int


class Disconnect(NamedTuple):
    reason: int


Packet = Message | Connack | Puback | Suback | Disconnect

# Each reader raises IndexError for a packet that ends too soon.


def read_connack(body: bytearray) -> Connack:
    numbers = _numeric_properties(body, 2) if len(body) > 2 else {}
    return Connack(
        reason=_OLD_CONNACK_REASONS.get(body[1], body[1]),
        resumed=bool(body[0] & _SESSION_PRESENT),
        keepalive_s=numbers.get(_KEEPALIVE) or None,
        window=numbers.get(_RECEIVE_MAXIMUM) or None,
        max_packet_bytes=numbers.get(_MAXIMUM_PACKET) or None,
        has_qos_1=numbers.get(_MAXIMUM_QOS) != 0,
        has_retain=numbers.get(_RETAIN_AVAILABLE) != 0,
    )


def read_publish(header: int, body: bytearray, has_properties: bool) -> Message:
    qos, ticket = header >> 1 & 0b11, 0
    at = 2 + _two_bytes(body, 0)
    topic = body[2:at].decode(errors="replace")
    if qos:
        ticket, at = _two_bytes(body, at), at + 2
    if has_properties:
        at = _properties(body, at)[1]
    retain, again = bool(header & _RETAIN), bool(header & _AGAIN)
    return Message(topic, bytes(body[at:]), qos, retain, ticket, again)


def read_puback(body: bytearray) -> Puback:
    return Puback(_two_bytes(body, 0), body[2] if len(body) > 2 else 0)


def read_suback(body: bytearray) -> Suback:
    """Each subscription is for one topic, so its answer is the last byte."""
    return Suback(_two_bytes(body, 0), body[-1])


def read_disconnect(body: bytearray) -> Disconnect:
    return Disconnect(body[0] if body else 0)


def reason_text(reason: int) -> str:
    names = ReasonCode.names.get(reason) if reason >= FIRST_FAILURE else None
    return next(iter(names)).lower() if names else f"reason code {reason:#04x}"


def _two_bytes(body: bytearray, at: int) -> int:
    return body[at] << 8 | body[at + 1]


def _properties(body: bytearray, at: int) -> tuple[int, int]:
    """Where they start and end."""
    length = 0
    for shift in (0, 7, 14, 21):
        length |= (body[at] & 0x7F) << shift
        at += 1
        if body[at - 1] < 0x80:
            break
    return at, at + length


def _numeric_properties(body: bytearray, at: int) -> dict[int, int]:
    numbers = {}
    at, end = _properties(body, at)
    while at + 1 < min(end, len(body)):
        name, at = body[at], at + 1
        if size := _NUMBER_BYTES.get(name):
            numbers[name] = int.from_bytes(body[at : at + size])
            at += size
        else:
            for _ in range(2 if name == _USER_PROPERTY else 1):
                at += 2 + int.from_bytes(body[at : at + 2])
    return numbers
