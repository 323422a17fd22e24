"""Requests as bytes, and the replies among the bytes heard.

pymodbus accepts a reply of the wrong function or length, and loses a good one that follows junk.
"""

import contextlib
import re
import struct
from collections.abc import Container
from enum import Enum, auto
from typing import NamedTuple

from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU

from offnorm_drivers.modbus.failures import BadReplyError
from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.settings import FUNCTIONS, ModbusSource

EXCEPTION_FLAG = 0x80
NOT_MODBUS_TCP = "the reply is not Modbus TCP"
CUT_SHORT = "a reply was cut short, and more came in its place"

_MBAP_PREFIX = 6  # transaction id, protocol id and length
_TCP_HEAD = 8  # with the unit and the function
_MAX_MBAP_LENGTH = 254
_RTU_EXCEPTION_BYTES = 5
_TCP, _RTU = FramerSocket(DecodePDU(is_server=False)), FramerRTU(DecodePDU(is_server=False))


class Frame(NamedTuple):
    transaction: int | None  # None on RTU
    body: bytes  # the unit, the function, and then an exception code or a byte count and the data

    @property
    def is_exception(self) -> bool:
        return bool(self.body[1] & EXCEPTION_FLAG)


class Heard(Enum):
    """What a frame is to the request that waits."""

    REPLY = auto()
    EARLIER = auto()  # another request's
    STRAY = auto()


def request_frame(source: ModbusSource, request: Request, transaction: int) -> bytes:
    framer = _TCP if source.endpoint.transport == "tcp" else _RTU
    pdu = struct.pack(">BHH", FUNCTIONS[request.table], request.address, request.count)
    return framer.encode(pdu, source.unit_id, transaction)


def reply_head(source: ModbusSource, request: Request) -> bytes:
    """How the body of a reply with data begins."""
    return bytes([source.replying_unit, FUNCTIONS[request.table], request.reply_bytes])


def misfit(body: bytes, head: bytes) -> str | None:
    """Why a body is neither a reply that begins with `head`, nor an exception in its place."""
    unit, function, count = body[:3]
    if unit != head[0]:
        return f"a reply from unit {unit} instead of {head[0]}"
    if function == head[1] | EXCEPTION_FLAG:
        return None
    if function != head[1]:
        return f"a reply with function {function} instead of {head[1]}"
    if (size := len(body) - 3) != head[2]:
        is_double = size == 2 * head[2] and function >= FUNCTIONS["holding"]
        remedy = "; if its registers hold four bytes, set register_bytes = 4" * is_double
        return f"a reply with {size} data bytes instead of {head[2]}{remedy}"
    if count != size:
        return f"a reply with byte count {count} instead of {size}"
    return None


def next_tcp_frame(heard: bytes) -> tuple[Frame, bytes] | None:
    """The first frame once it is whole, and the bytes after it."""
    if len(heard) < _MBAP_PREFIX:
        return None
    length = int.from_bytes(heard[4:6])
    if heard[2:4] != b"\0\0" or not 2 <= length <= _MAX_MBAP_LENGTH:
        raise BadReplyError(NOT_MODBUS_TCP)
    if len(heard) < _TCP_HEAD:
        return None
    if heard[7] & EXCEPTION_FLAG:
        length = 3  # some devices get the length of an exception wrong
    elif length < 3:
        raise BadReplyError(NOT_MODBUS_TCP)
    if len(heard) < (end := _MBAP_PREFIX + length):
        return None
    if _holds_another_start(heard, end):
        raise BadReplyError(CUT_SHORT)
    return Frame(int.from_bytes(heard[:2]), heard[_MBAP_PREFIX:end]), heard[end:]


def final_overlap(heard: bytes) -> int:
    """If `heard` ends with a whole TCP frame, how much of that could be the start of its repeat."""
    with contextlib.suppress(BadReplyError):  # junk is for the caller to judge
        while found := next_tcp_frame(heard):
            if not found[1]:
                return _overlap(heard)
            heard = found[1]
    return 0


def next_rtu_frame(heard: bytes, units: Container[int], head: bytes) -> tuple[Frame, bytes] | None:
    """The first sound frame from one of `units`, whatever surrounds it, and the bytes after it.

    Nothing is looked for inside a reply that begins with `head` and is still coming.
    """
    for start in range(len(heard) - _RTU_EXCEPTION_BYTES + 1):
        if heard[start] not in units:
            continue
        size = 0 if heard[start + 1] & EXCEPTION_FLAG else heard[start + 2]
        if (end := start + _RTU_EXCEPTION_BYTES + size) > len(heard):
            if head and heard.startswith(head, start):
                return None
        elif FramerRTU.check_CRC(heard[start : end - 2], int.from_bytes(heard[end - 2 : end])):
            return Frame(None, heard[start : end - 2]), heard[end:]
    return None


def _overlap(heard: bytes) -> int:
    if heard[-1] not in heard[:_TCP_HEAD]:
        return 0
    return next((size for size in range(_TCP_HEAD, 0, -1) if heard.endswith(heard[:size])), 0)


def _holds_another_start(heard: bytes, end: int) -> bool:
    """TCP frames have no checksum, so what follows a cut one would pass for its data."""
    if heard.find(heard[:_TCP_HEAD], 1, end + _TCP_HEAD - 1) > 0:
        return True
    if len(heard) == end:
        return False
    if _overlap(heard) > len(heard) - end:
        return True
    others = re.finditer(rb"(?s)(?=..\0\0\0(.)" + re.escape(heard[6:7]) + b")", heard)
    return any(0 < m.start() < end < m.start() + _MBAP_PREFIX + m[1][0] for m in others)
