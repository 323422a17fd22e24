"""Ways to spoil one reply."""

import struct
from collections.abc import Callable
from typing import Literal, get_args

from pymodbus.framer import FramerRTU

from offnorm_drivers.simulator.unit import exception

Fault = Literal[
    "late",  # the reply comes after the delay given
    "drop",
    "short",  # a sound frame with a register too few
    "long",
    "wrong_function",
    "wrong_unit",
    "busy",  # exception 06
    "junk",  # three junk bytes come first
    "stray",  # a broadcast frame and three junk bytes come first
    "corrupt",  # a data bit flips on RTU; on TCP, which has its own checksum, the header breaks
    "truncated",
    "resent",  # it is cut short, and comes again whole after the delay given
    "doubled",  # a copy follows after the delay given, as through some repeaters
    "dribble",  # the reply comes in pieces
    "echo",  # the request comes back first, as on some two-wire adapters
    "reset",  # of the connection; on a serial port it is a drop
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
REPEATS: tuple[Fault, ...] = ("resent", "doubled")

JUNK = b"\x01\x03\xf0"  # it looks like the start of a long reply
_BROADCAST = bytes.fromhex("10 0010 0002 04 0001 0002")  # write two registers

Framer = Callable[[int, bytes], bytes]  # a unit id and a PDU to a frame


def rtu_frame(unit: int, pdu: bytes) -> bytes:
    body = bytes([unit]) + pdu
    return body + FramerRTU.compute_CRC(body).to_bytes(2)


def tcp_frame(transaction: int, unit: int, pdu: bytes) -> bytes:
    return struct.pack(">HHHB", transaction, 0, len(pdu) + 1, unit) + pdu


def spoil(fault: Fault | None, frame: Framer, unit: int, request: bytes, pdu: bytes) -> list[bytes]:
    """The pieces to send in place of a reply. Data in a misfit is inverted, so its use shows."""
    sound = frame(unit, pdu)
    function, false_data = pdu[0], bytes(byte ^ 0xFF for byte in pdu[2:]) if fault else b""
    match fault:
        case "drop" | "reset":
            return []
        case "short" | "long":
            data = false_data[:-2] if fault == "short" else false_data + b"\xde\xad"
            return [frame(unit, bytes([function, len(data)]) + data)]
        case "wrong_function":
            other = {1: 2, 2: 1, 3: 4}.get(function, 3)
            return [frame(unit, bytes([other, len(false_data)]) + false_data)]
        case "wrong_unit":
            return [frame(unit % 247 + 1, pdu[:2] + false_data)]
        case "busy":
            return [frame(unit, exception(function, 6))]
        case "junk":
            return [JUNK + sound]
        case "stray":
            return [frame(0, _BROADCAST) + JUNK + sound]
        case "corrupt":
            return [sound[:3] + bytes([sound[3] ^ 0x10]) + sound[4:]]
        case "truncated":
            return [sound[:-3]]
        case "resent":
            return [sound[:-2], sound]
        case "doubled":
            return [sound, sound]
        case "dribble":
            return [sound[:1], sound[1:4], sound[4:-1], sound[-1:]]
        case "echo":
            return [frame(unit, request), sound]
    return [sound]
