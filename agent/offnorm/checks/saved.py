"""The learned checks' state as bytes: a format, a checksum, then every array by its name."""

import struct
import zlib
from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from offnorm.signals.arrays import Array, PerSignal

Notes = TypeVar("Notes")

FORMAT = 2
FRAME = struct.Struct("<HII")  # format, checksum of the rest, length of the header


class Header(Struct):
    notes: msgspec.Raw
    arrays: list[tuple[str, str, tuple[int, ...]]]  # name, type and shape, in the order stored


def encode(notes: Struct, tables: Sequence[tuple[str, PerSignal]]) -> bytes:
    arrays = {
        f"{prefix}/{name}": getattr(table, name)
        for prefix, table in tables
        for name in table.columns()
    }
    described = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = msgspec.msgpack.encode(
        Header(msgspec.Raw(msgspec.msgpack.encode(notes, enc_hook=np.generic.item)), described)
    )
    parts = [header, *(array.reshape(-1).view(np.uint8).data for array in arrays.values())]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([FRAME.pack(FORMAT, checksum, len(header)), *parts])


def unpack(data: bytes) -> tuple[int, memoryview, memoryview]:
    """The format, the header and the body."""
    if len(data) < FRAME.size:
        raise ValueError("the saved baselines are cut short")
    version, checksum, length = FRAME.unpack_from(data)
    rest = memoryview(data)[FRAME.size :]
    if zlib.crc32(rest) != checksum:
        raise ValueError("the saved baselines are damaged")
    if not 1 <= version <= FORMAT:
        raise ValueError(f"the saved baselines have format {version}, and {FORMAT} is the newest")
    return version, rest[:length], rest[length:]


def decode(
    header: memoryview, body: memoryview, notes: type[Notes]
) -> tuple[Notes, dict[str, Array]]:
    try:
        found, arrays, offset = msgspec.msgpack.decode(header, type=Header), {}, 0
        for name, dtype, shape in found.arrays:
            arrays[name] = np.frombuffer(body, dtype, int(np.prod(shape)), offset).reshape(shape)
            offset += arrays[name].nbytes
        return msgspec.msgpack.decode(found.notes, type=notes), arrays
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise ValueError(f"the saved baselines are damaged: {error}") from error


def restore(table: PerSignal, prefix: str, arrays: dict[str, Array], rows: dict[int, int]) -> None:
    """`rows` gives the saved row of each that is taken. A column that was not saved stays blank."""
    for name in table.columns():
        array, saved = getattr(table, name), arrays.get(f"{prefix}/{name}")
        if saved is not None and saved.shape[1:] == array.shape[1:]:
            array[list(rows)] = saved[list(rows.values())]
