"""How much room readings have, and for how long it lasts."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from offnorm.config.settings import MEBIBYTE, Gateway, Machine, Storage
from offnorm.status import BufferStatus
from offnorm.store.chunks import FILE_NAME
from offnorm.times import MINUTE, SECOND

LARGEST_LOG_BYTES = 8 * MEBIBYTE
# What a noisy signal takes in the file, until it has been measured.
_WHOLE_NUMBER_BYTES, _FLOAT_BYTES, _RANGE_BYTES = 0.7, 2.7, 10


class Disk(NamedTuple):
    free: int
    floor: int  # under the free bytes: below half of it, no reading is written

    @classmethod
    def under(cls, folder: Path, storage: Storage) -> Self:
        disk, floor = shutil.disk_usage(folder), storage.min_free_bytes
        return cls(disk.free, min(64 * MEBIBYTE, disk.total // 5) if floor is None else floor)


class Room(NamedTuple):
    log: int
    allowed: int  # for the file, by `max_size`
    available: int  # for the file, by that and the disk

    @classmethod
    def on(cls, disk: Disk, storage: Storage, file_bytes: int) -> Self:
        log = min(LARGEST_LOG_BYTES, storage.max_bytes // 8, disk.floor // 8 or MEBIBYTE)
        allowed = storage.max_bytes - 2 * log
        # Growth stops well above the floor, so an alarm about the disk is never the buffer's doing.
        return cls(log, allowed, min(allowed, file_bytes + max(0, disk.free - disk.floor * 3 // 2)))

    def outlook(
        self, keep_ms: int, bytes_per_ms: float, held_ms: int | None = None
    ) -> BufferStatus:
        if self.available >= keep_ms * bytes_per_ms:
            return BufferStatus(keep_ms, keep_ms, "keep", held_ms)
        holds = round(self.available / bytes_per_ms)
        return BufferStatus(
            holds, keep_ms, "disk" if self.available < self.allowed else "max_size", held_ms
        )


def expected_bytes_per_ms(machine: Machine) -> float:
    """A signal that is not polled is taken to report once a second."""
    return sum(
        (_WHOLE_NUMBER_BYTES if s.point and s.point.reach else _FLOAT_BYTES)
        / (s.period_ms or SECOND)
        + _RANGE_BYTES * s.detect / max(s.period_ms or 0, MINUTE)
        for s in machine.signals
    )


def expected_outlook(gateway: Gateway) -> BufferStatus:
    """From the config alone, and the disk if the data folder is there."""
    storage, file_bytes = gateway.storage, 0
    disk = Disk(2 * storage.max_bytes, 0)
    with suppress(OSError):
        with suppress(FileNotFoundError):
            file_bytes = (gateway.data_dir / FILE_NAME).stat().st_size
        disk = Disk.under(gateway.data_dir, storage)
    rate = sum(map(expected_bytes_per_ms, gateway.machines))
    return Room.on(disk, storage, file_bytes).outlook(storage.keep_ms, rate)
