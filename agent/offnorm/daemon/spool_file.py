"""The spool's records, and the two files that they are appended to."""

import logging
import os
import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal
from zlib import crc32

import msgspec
from msgspec import Struct

from offnorm.control import stand_in_places, trusted
from offnorm.daemon.clock import monotonic_ms
from offnorm.store.files import replace_file
from offnorm_drivers.block import Delay
from offnorm_drivers.driver import Notes

log = logging.getLogger(__name__)

FILE_NAME = "spool"
MOST_APPENDED, MOST_APPENDED_ON_DISK = 16 << 20, 1 << 20  # bytes
_FRAME = struct.Struct("<II")  # a record's length and CRC

Stage = Literal["stored", "judged"]


class Packed(Struct, array_like=True):
    machine: str
    epoch: int  # the wall clock less the monotonic one, which a step changes
    times: bytes
    signals: bytes
    values: bytes
    residues: bytes | None
    marks: bytes | None
    delay: Delay | None  # a broker has held them up, and they are not yet spread out
    at_stake: bool  # an alarm may hang on one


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


class Snapshot(Struct, tag=True, array_like=True):
    """In place of all earlier records, except that it adds to their notes and signals."""

    identity: str
    boot: str
    epoch: int
    notes: dict[str, Notes]
    signals: dict[str, list[str]]  # by machine and position
    last: list[Packed]
    delivered: list[Packed]
    early: dict[str, list[Packed]]
    marks: list[Mark]


Record = Snapshot | Batch | Mark


class MemoryFile:
    """It outlives the process. Whichever way it fails, readings go on."""

    def __init__(self, data_dir: Path, whole: Callable[[], Snapshot]) -> None:
        self._places = [place.with_suffix(".spool") for place in stand_in_places(data_dir)]
        self._whole = whole
        self._file: BinaryIO | None = None
        self._appended, self._failed = 0, False

    def read(self) -> list[tuple[int, Record]]:
        found = (list(_decoded(place / FILE_NAME)) for place in self._places if trusted(place))
        return next(filter(None, found), [])

    def append(self, record: Record) -> None:
        if self._file and self._appended <= MOST_APPENDED:
            self._appended += len(content := _encoded(record))
            with suppress(OSError):
                if self._file.write(content) == len(content):
                    return
        if not self._failed:
            self.rewrite()

    def rewrite(self) -> None:
        self.close()
        content, why = _encoded(self._whole()), "its folder is someone else's"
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

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def remove(self) -> None:
        for place in filter(trusted, self._places):
            shutil.rmtree(place, ignore_errors=True)


class DiskFile:
    """It outlives the power. Each write is synced, and says whether it worked."""

    def __init__(self, data_dir: Path) -> None:
        self._path, self._room = data_dir / FILE_NAME, 0

    def read(self) -> list[tuple[int, Record]]:
        return list(_decoded(self._path))

    def append(self, record: Snapshot) -> bool:
        """If not, it is to be rewritten."""
        self._room -= len(content := _encoded(record))
        if self._room > 0:
            with suppress(OSError), self._path.open("r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                return True
        return False

    def rewrite(self, record: Snapshot) -> bool:
        try:
            replace_file(self._path, _encoded(record))
        except OSError:
            self._room = 0
            with suppress(OSError):
                self._path.unlink()  # better none than an outdated one
            return False
        self._room = MOST_APPENDED_ON_DISK
        return True


def _encoded(record: Record) -> bytes:
    body = msgspec.msgpack.encode((monotonic_ms(), record))
    return _FRAME.pack(len(body), crc32(body)) + body


def _decoded(path: Path) -> Iterator[tuple[int, Record]]:
    """Each with when it was written by the monotonic clock, up to one that is cut or damaged."""
    with suppress(OSError, struct.error, msgspec.DecodeError):
        rest, decoder = memoryview(path.read_bytes()), msgspec.msgpack.Decoder(tuple[int, Record])
        while True:
            length, crc = _FRAME.unpack_from(rest)
            body, rest = rest[_FRAME.size :][:length], rest[_FRAME.size + length :]
            if crc32(body) != crc:
                return
            yield decoder.decode(body)
