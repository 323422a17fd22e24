"""Finds a request's reply among the bytes heard.

pymodbus accepts a reply of the wrong function or length, and loses a good one that follows
junk, so it is handed only a frame that fits.
"""

from pymodbus.framer import FramerRTU

from offnorm_drivers.modbus.failures import BadReplyError

EXCEPTION_FLAG = 0x80
_MBAP_PREFIX = 6  # transaction id, protocol id and length
_MAX_MBAP_LENGTH = 254


def tcp_reply(heard: bytes, sent: bytes, size: int) -> bytes | None:
    """The frame with the request's transaction id, once it is whole. Late ones are passed over."""
    while len(heard) >= _MBAP_PREFIX:
        length = int.from_bytes(heard[4:6])
        if heard[2:4] != b"\0\0" or not 3 <= length <= _MAX_MBAP_LENGTH:
            raise BadReplyError("the reply is not Modbus TCP")
        end = _MBAP_PREFIX + length
        if len(heard) < end:
            break
        if heard[:2] == sent[:2]:
            if misfit := _misfit(heard[_MBAP_PREFIX:end], sent[_MBAP_PREFIX:], size):
                raise BadReplyError(misfit)
            return heard[:end]
        heard = heard[end:]
    return None


def rtu_reply(heard: bytes, sent: bytes, size: int) -> bytes | None:
    """The first sound frame that fits the request, whatever surrounds it."""
    heard = _without_echo(heard, sent)
    start = -1
    while (start := heard.find(sent[0], start + 1)) >= 0:
        frame = _rtu_frame_at(heard, start)
        if frame and not _misfit(frame[:-2], sent, size):
            return frame
    return None


def rtu_attempted(heard: bytes, sent: bytes) -> bool:
    """Whether the unit at least began a reply."""
    heard = _without_echo(heard, sent)
    return sent[:2] in heard or bytes([sent[0], sent[1] | EXCEPTION_FLAG]) in heard


def rtu_complaint(heard: bytes, sent: bytes, size: int) -> str | None:
    """What is wrong with bytes that held no fitting reply; None if there were none."""
    heard = _without_echo(heard, sent)
    for start in range(len(heard)):
        if frame := _rtu_frame_at(heard, start):
            return _misfit(frame[:-2], sent, size)
    return "a garbled reply; check wiring, baud rate and parity" if heard else None


def _without_echo(heard: bytes, sent: bytes) -> bytes:
    """Two-wire adapters may hear themselves, and some requests parse as a sound reply."""
    return heard.replace(sent, b"", 1)


def _rtu_frame_at(heard: bytes, start: int) -> bytes | None:
    if len(heard) < start + 5:
        return None
    length = 5 if heard[start + 1] & EXCEPTION_FLAG else 5 + heard[start + 2]
    frame = heard[start : start + length]
    sound = len(frame) == length and FramerRTU.check_CRC(frame[:-2], int.from_bytes(frame[-2:]))
    return frame if sound else None


def _misfit(reply: bytes, request: bytes, size: int) -> str | None:
    """Both begin at the unit id and have no checksum; `size` is the data bytes due."""
    unit, function, count = reply[:3]
    if unit != request[0]:
        return f"a reply from unit {unit} instead of {request[0]}"
    if function == request[1] | EXCEPTION_FLAG:
        return None
    if function != request[1]:
        return f"a reply with function {function} instead of {request[1]}"
    if len(reply) - 3 != size:
        return f"a reply with {len(reply) - 3} data bytes instead of {size}"
    if count != size:
        return f"a reply with byte count {count} instead of {size}"
    return None
