"""The spool's records, and the file in memory that they are appended to."""

import logging
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal
from zlib import crc32

import msgspec
from msgspec import Struct

from offnorm.control import stand_in_places, trusted
from offnorm.daemon.clock import monotonic_ms
from offnorm.store.files import replace_file
from offnorm_drivers.driver import Notes

log = logging.getLogger(__name__)

FILE_NAME = "spool"
MOST_APPENDED = 16 << 20  # bytes
_FRAME = struct.Struct("<II")  # a record's length and CRC

Stage = Literal["stored", "judged"]


class Packed(Struct, array_like=True):
    machine: str
    epoch: int  # the wall clock less the monotonic one, which a step changes
    times: bytes
    signals: bytes
    values: bytes
    residues: bytes | None
    backfill: bool


class Head(Struct, tag=True, array_like=True):
    boot: str
    time: int
    notes: dict[str, Notes]
    signals: dict[str, list[str]] = {}  # by machine and position
    last: list[Packed] = []


class Batch(Struct, tag=True, array_like=True):
    owner: str
    blocks: list[Packed]
    notes: Notes
    delivered: bool  # and so in place of the owner's batches that were not


class Mark(Struct, tag=True, array_like=True):
    """So many blocks have passed a stage, provided that its store's count has gone up since."""

    stage: Stage
    blocks: int
    count: int = -1


Record = Head | Batch | Mark


class SpoolFile:
    """It has a copy in the data folder, which is read only if the one in memory is gone."""

    def __init__(self, data_dir: Path) -> None:
        self._places = [place.with_suffix(".spool") for place in stand_in_places(data_dir)]
        self._on_disk = data_dir / FILE_NAME
        self._file: BinaryIO | None = None
        self._appended, self._failed = 0, False

    def read(self) -> list[tuple[int, Record]]:
        """Each record, with when it was written by the monotonic clock."""
        paths = [place / FILE_NAME for place in self._places if trusted(place)]
        return next(filter(None, (list(_decoded(path)) for path in (*paths, self._on_disk))), [])

    def append(self, record: Record) -> bool:
        """False if it is to be rewritten instead."""
        if self._file is None or self._appended > MOST_APPENDED:
            return self._failed
        content = _encoded([record])
        self._appended += len(content)
        try:
            return self._file.write(content) == len(content)
        except OSError:
            return False

    def rewrite(self, records: Iterable[Record]) -> None:
        self.close()
        content, why = _encoded(records), "its folder is someone else's"
        for place in self._places:
            try:
                with suppress(FileExistsError):
                    place.mkdir(mode=0o700)
                if trusted(place):
                    (draft := place / "draft").write_bytes(content)
                    self._file = draft.replace(place / FILE_NAME).open("ab", buffering=0)
                    self._appended, self._failed = 0, False
                    return
            except OSError as error:
                why = str(error)
                shutil.rmtree(place, ignore_errors=True)  # what it holds is outdated
        if not self._failed:
            log.warning("a kill would lose sensors' last messages, for want of a spool: %s", why)
        self._failed = True

    def write_to_disk(self, records: Iterable[Record], leave_memory: bool) -> None:
        with suppress(OSError):
            self._on_disk.unlink(missing_ok=True)  # better none than an outdated one
            replace_file(self._on_disk, _encoded(records))
            for place in filter(trusted, self._places) if leave_memory else ():
                shutil.rmtree(place)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _encoded(records: Iterable[Record]) -> bytes:
    bodies = (msgspec.msgpack.encode((monotonic_ms(), record)) for record in records)
    return b"".join(_FRAME.pack(len(body), crc32(body)) + body for body in bodies)


def _decoded(path: Path) -> Iterator[tuple[int, Record]]:
    """Up to a record that is damaged, or that a kill has cut short."""
    with suppress(OSError, struct.error, msgspec.DecodeError):
        rest, decoder = memoryview(path.read_bytes()), msgspec.msgpack.Decoder(tuple[int, Record])
        while True:
            length, crc = _FRAME.unpack_from(rest)
            body, rest = rest[_FRAME.size :][:length], rest[_FRAME.size + length :]
            if crc32(body) != crc:
                return
            yield decoder.decode(body)
