"""How readings are laid out in readings.db: a compressed chunk per machine and commit."""

import zlib
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from offnorm.config.settings import Machine
from offnorm.store.database import Migration
from offnorm_drivers.block import Block

FILE_NAME = "readings.db"


def _create(db: Database) -> None:
    # `longest` is the most time that one of its chunks spans, which bounds a search by time.
    layouts = {"id": int, "machine": str, "signals": bytes, "longest": int}
    db.create_table("layouts", layouts, pk="id", defaults={"longest": 0})
    # `uptime` is the daemon's running time when the chunk was written: an age that no step of
    # the clock can change.
    columns = {"id": int, "layout": int, "band": int, "first": int, "last": int, "uptime": int}
    chunks = db.create_table("chunks", {**columns, "body": bytes}, pk="id")
    # Led by time, so that a commit appends to one page of it, not to one for each machine.
    chunks.create_index(["last", "layout", "band", "first"])


MIGRATIONS: list[Migration] = [_create]


class Column(msgspec.Struct, frozen=True, array_like=True):
    name: str
    meaning: str
    units: str
    scaling: tuple[float, float] | None = None  # scale and offset, where they are known

    def reads_like(self, other: "Column") -> bool:
        """Whether their numbers can share an axis."""
        if self.units and other.units:
            return self.units == other.units
        return self.scaling == other.scaling or None in (self.scaling, other.scaling)


@dataclass(frozen=True, slots=True)
class Band:
    """The range that was expected of each signal at one time, NaN where there was none."""

    time: int
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    candidates: NDArray[np.int64]  # since the band before


def columns_of(machine: Machine) -> tuple[Column, ...]:
    return tuple(
        Column(s.name, s.meaning, s.units, (s.point.scale, s.point.offset) if s.point else None)
        for s in machine.signals
    )


def encode_block(block: Block) -> bytes:
    with np.errstate(over="ignore", under="ignore"):
        narrow = block.values.astype("<f4")
    exact = np.array_equal(narrow, block.values, equal_nan=True)
    arrays: list[NDArray[Any]] = [
        np.diff(block.times, prepend=0).astype("<i8"),
        np.diff(block.signals, prepend=0).astype("<i4"),
        narrow if exact else block.values.astype("<f8"),
    ]
    if block.residues is not None:
        arrays.append(block.residues.astype("<i2"))
    return _pack(arrays)


def decode_block(machine: str, body: bytes) -> Block:
    steps, hops, values, *residues = _unpack(body)
    signals = np.cumsum(hops, dtype=np.intp)
    return Block(
        machine, np.cumsum(steps), signals, values.astype(np.float64), next(iter(residues), None)
    )


def encode_band(band: Band) -> bytes:
    with np.errstate(over="ignore", under="ignore"):
        return _pack(
            [band.low.astype("<f4"), band.high.astype("<f4"), band.candidates.astype("<i4")]
        )


def decode_band(time: int, body: bytes) -> Band:
    low, high, candidates = _unpack(body)
    return Band(time, low.astype(np.float64), high.astype(np.float64), candidates.astype(np.int64))


def _pack(arrays: list[NDArray[Any]]) -> bytes:
    """All first bytes, then all second bytes: neighbouring numbers differ only in a few."""
    planes = [(a.dtype.str, a.view(np.uint8).reshape(-1, a.itemsize).T.tobytes()) for a in arrays]
    return zlib.compress(msgspec.msgpack.encode(planes), level=1)


def _unpack(body: bytes) -> list[NDArray[Any]]:
    planes = msgspec.msgpack.decode(zlib.decompress(body), type=list[tuple[str, bytes]])
    return [
        np.frombuffer(data, np.uint8)
        .reshape(np.dtype(kind).itemsize, -1)
        .T.copy()
        .view(kind)
        .ravel()
        for kind, data in planes
    ]
