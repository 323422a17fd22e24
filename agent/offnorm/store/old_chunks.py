"""The chunks that version 0.1.0 wrote: a list of arrays, each in planes of bytes."""

import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm.store.chunks import RANGES, Table, table_of
from offnorm.store.coding import from_planes
from offnorm.times import SECOND
from offnorm_drivers.block import Block

BAND_HOLDS_MS = 150 * SECOND  # it was sampled about once a minute
_ARRAYS = msgspec.msgpack.Decoder(list[tuple[str, bytes]])


def decode_block(machine: str, body: bytes) -> Block:
    steps, hops, values, *residues = _arrays(body)
    signals = hops.cumsum(dtype=np.intp)
    return Block(
        machine, steps.cumsum(), signals, values.astype(np.float64), next(iter(residues), None)
    )


def decode_band(time: int, body: bytes) -> Table:
    low, high, candidates = _arrays(body)
    signals = np.arange(len(low))
    return table_of(RANGES, [time, BAND_HOLDS_MS, signals, low, high, np.inf, np.inf, candidates])


def _arrays(body: bytes) -> list[NDArray[Any]]:
    arrays = _ARRAYS.decode(zlib.decompress(body))
    return [from_planes(planes, np.dtype(kind)) for kind, planes in arrays]
