"""A detector's state as bytes: a version, a checksum, a header, then the records as they are."""

import struct
import zlib

import msgspec
import numpy as np

from offnorm.detect.confirm import Conditions
from offnorm.detect.intake import Timeline
from offnorm.detect.state import RECORD, Records

VERSION = 1  # changes with the header, the record or the meaning of either
_FRAME = struct.Struct("<HII")  # version, checksum of the rest, length of the header


class Header(msgspec.Struct):
    signals: list[tuple[str, str, bool]]  # each one's name, meaning, and whether it is a counter
    timeline: Timeline
    half_day: int | None
    conditions: Conditions


def encode(header: Header, records: Records) -> bytes:
    text, body = msgspec.msgpack.encode(header), records.view(np.uint8).data
    checksum = zlib.crc32(body, zlib.crc32(text))
    return b"".join([_FRAME.pack(VERSION, checksum, len(text)), text, body])


def decode(data: bytes) -> tuple[Header, Records]:
    if len(data) < _FRAME.size:
        raise ValueError("the saved baselines are cut short")
    version, checksum, length = _FRAME.unpack_from(data)
    if version != VERSION:
        raise ValueError(f"the saved baselines have version {version}, and {VERSION} is needed")
    rest = memoryview(data)[_FRAME.size :]
    if zlib.crc32(rest) != checksum:
        raise ValueError("the saved baselines are damaged")
    try:
        header = msgspec.msgpack.decode(rest[:length], type=Header)
    except msgspec.DecodeError as error:
        raise ValueError(f"the saved baselines are damaged: {error}") from error
    if len(rest) - length != len(header.signals) * RECORD.itemsize:
        raise ValueError("the saved baselines do not have the layout of this version")
    return header, np.frombuffer(rest[length:], RECORD)
