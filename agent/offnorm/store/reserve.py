"""Disk space held back for alarms, as a file that shrinks when a commit finds no room."""

import contextlib
import logging
import os
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

from offnorm.config.settings import MEBIBYTE
from offnorm.store.connection import Database
from offnorm.store.database import may_be_no_room

log = logging.getLogger(__name__)

RESERVE_BYTES = 8 * MEBIBYTE
# Steps start small, because whatever filled the disk will take all that is let go.
FIRST_STEP_BYTES = 16 * 1024
_BLOCK_BYTES = 512  # the unit of st_blocks
_WRITE_BYTES = 64 * 1024

Result = TypeVar("Result")


class Reserve:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "reserve"

    def refill(self) -> None:
        try:
            disk = shutil.disk_usage(self._path.parent)
            wanted = min(RESERVE_BYTES, disk.total // 10)
            if 0 < wanted - self._size() < disk.free // 2:
                with self._path.open("ab") as file:
                    _grow(file, wanted)
        except OSError as error:
            log.debug("cannot refill %s: %s", self._path, error)

    def backing(self, write: Callable[[], Result], db: Database | None = None) -> Result:
        """Run a transaction on `db`, giving it more of the reserve until it fits."""
        if db:
            try:
                return write()
            except sqlite3.Error as error:
                if not may_be_no_room(error):
                    raise
            # An emptied log is written over, where adding to it would soon use up the reserve.
            self.backing(lambda: db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall())
        step = FIRST_STEP_BYTES
        while True:
            try:
                return write()
            except sqlite3.Error as error:
                if not (may_be_no_room(error) and self._release(step)):
                    raise
            step += step // 2

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _release(self, step: int) -> bool:
        try:
            if size := self._size():
                os.truncate(self._path, max(0, size - step))
        except OSError:
            return False
        return size > 0


def _grow(file: BinaryIO, size: int) -> None:
    """`file` is open for appending, where glibc will not imitate fallocate by writing zeros."""
    before = file.tell()
    with contextlib.suppress(OSError):
        os.posix_fallocate(file.fileno(), 0, size)
        if os.fstat(file.fileno()).st_blocks * _BLOCK_BYTES >= size:
            return
    file.truncate(before)
    for at in range(before, size, _WRITE_BYTES):
        file.write(os.urandom(min(_WRITE_BYTES, size - at)))  # which no compression shrinks
    file.flush()
    os.fsync(file.fileno())
