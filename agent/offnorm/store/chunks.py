"""How readings are laid out in readings.db: chunks, each of one machine and in a few parts."""

import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.store.connection import Database
from offnorm.store.database import Migration
from offnorm.times import MINUTE

FILE_NAME = "readings.db"
SUMMARY_MS = 5 * MINUTE  # that a bucket of a summary spans; static/feed.js asks in such steps

Table = NDArray[Any]
# The band over a stretch of `span` ms: within `low` to `high`, and no further from any reading
# than `below` and `above`, of which one is negative where the readings lay outside it.
RANGES = np.dtype(
    [
        *[("time", "<i8"), ("span", "<i4"), ("signal", "<i4")],
        *[(name, "<f4") for name in ("low", "high", "below", "above")],
        ("candidates", "<i4"),
    ]
)
BUCKETS = np.dtype(
    [
        *[(name, "<i4") for name in ("chart", "known", "flags")],
        *[(name, "<i8") for name in ("first", "last")],
        *[(name, "<f8") for name in ("opening", "low", "high")],
    ]
)
COMMITS = np.dtype([("chunk", "<i8"), ("readings", "<i4")])
COUNTERS = np.dtype("<i4")


class Kind(IntEnum):
    """What the column `band` holds. 0.1.0 reads the first two, and only ever deletes others."""

    OLD_READINGS = 0
    OLD_BAND = 1
    FRESH = 2  # one commit, until it is packed
    PACKED = 3


class Part(IntEnum):
    """Of a fresh or packed chunk. A long chart reads no further than the first three."""

    COUNTERS = 0  # the signals whose rates are in the summary
    SUMMARY = 1  # BUCKETS
    RANGES = 2
    COMMITS = 3  # that a packed chunk was made of
    READINGS = 4


_HEADER = struct.Struct(f"<{len(Part)}I")  # the parts' lengths


class Body(Protocol):
    """Bytes, or a blob that is still on disk."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> bytes: ...


class DamageError(Exception):
    pass


DAMAGE = DamageError, zlib.error, struct.error, msgspec.DecodeError


def _create(db: Database) -> None:
    # `longest` is the most time that one of its chunks spans, which bounds a search by time.
    layouts = {"id": "INTEGER PRIMARY KEY", "machine": "TEXT", "signals": "BLOB"}
    db.create_table("layouts", {**layouts, "longest": "INTEGER DEFAULT 0"})
    # `uptime` is the daemon's running time when the chunk was written: an age that no step of
    # the clock can change.
    numbers = dict.fromkeys(("layout", "band", "first", "last", "uptime"), "INTEGER")
    db.create_table("chunks", {"id": "INTEGER PRIMARY KEY", **numbers, "body": "BLOB"})
    # Led by time, so that a commit appends to one page of it, not to one for each machine.
    db.create_index("chunks", "last", "layout", "band", "first")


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


def columns_of(machine: Machine) -> tuple[Column, ...]:
    return tuple(
        Column(s.name, s.meaning, s.units, (s.point.scale, s.point.offset) if s.point else None)
        for s in machine.signals
    )


def table_of(kind: np.dtype[Any], columns: Sequence[Any]) -> Table:
    table = np.empty(len(columns[-1]), kind)
    with np.errstate(over="ignore", under="ignore"):
        for name, column in zip(kind.names or (), columns, strict=True):
            table[name] = column
    return table


def joined(tables: Sequence[Table], kind: np.dtype[Any]) -> Table:
    """Many times quicker than np.concatenate, which compares their fields."""
    return np.frombuffer(b"".join([table.tobytes() for table in tables]), kind)


def body_of(parts: dict[Part, bytes]) -> bytes:
    each = [parts.get(part, b"") for part in Part]
    return b"".join([_HEADER.pack(*map(len, each)), *each])


def part_of(body: Body, part: Part) -> bytes:
    lengths = _HEADER.unpack(body[: _HEADER.size])
    if _HEADER.size + sum(lengths) != len(body):
        raise DamageError("its parts do not add up")
    start = _HEADER.size + sum(lengths[:part])
    return body[start : start + lengths[part]]
