"""The writer of readings.db. Readings are expendable: no failure here stops the daemon."""

import logging
import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec
from sqlite_utils import Database

from offnorm.config.settings import MEBIBYTE, Machine, Storage
from offnorm.store import chunks
from offnorm.store.chunks import Band
from offnorm.store.database import (
    close_for_readers,
    is_damage,
    open_for_writing,
    pragma,
    set_aside,
)
from offnorm.store.files import Home, file_identity
from offnorm.store.retention import MOST_DELETED_AT_ONCE, Retention
from offnorm_drivers.block import Block

log = logging.getLogger(__name__)

MOST_WAITING = 200_000  # readings; a flood is committed early rather than held in memory
LARGEST_LOG_BYTES = 4 * MEBIBYTE


class BufferWriter:
    def __init__(self, data_dir: Path, storage: Storage, last_chunk: int = 0) -> None:
        """Chunk ids stay above `last_chunk`, even if the file was lost since that was written."""
        self.last_chunk = last_chunk
        self.stored = self.dropped = 0
        self.problem: str | None = None
        self.short_of_space = False
        self.retention = Retention()
        self.set_aside_as: Path | None = None
        self._path, self._storage = data_dir / chunks.FILE_NAME, storage
        self._home = Home(data_dir)
        self._db: Database | None = None
        self._identity: int | None = None
        self._machines: dict[str, Machine] = {}
        self._layouts: dict[str, int] = {}
        self._blocks: dict[str, list[Block]] = {}
        self._bands: dict[str, Band] = {}
        self._waiting = 0
        self._earlier_uptime = 0

    @property
    def full(self) -> bool:
        return self._waiting > MOST_WAITING

    def configure(self, machines: Sequence[Machine], storage: Storage) -> None:
        """Call with nothing waiting, since blocks refer to the signals of their own time."""
        self._machines = {machine.name: machine for machine in machines}
        self._storage, self._layouts = storage, {}

    def add(self, block: Block) -> None:
        if len(block):
            self._blocks.setdefault(block.machine, []).append(block)
            self._waiting += len(block)

    def add_band(self, machine: str, band: Band) -> None:
        self._bands[machine] = band

    def commit(self, uptime_ms: int) -> None:
        """Write what is waiting and apply retention. `uptime_ms` counts from this run's start."""
        written = False
        try:
            if self._home.is_gone():
                raise FileNotFoundError
            free, floor = self._measure_disk()
            if self._db and file_identity(self._path) != self._identity:
                log.warning("%s was deleted or replaced; starting it again", self._path)
                self._db.close()
                self._db, self._layouts = None, {}
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            db = self._db = self._db or self._open(uptime_ms)
            if written := free >= floor / 2:
                self._write(db, self._earlier_uptime + uptime_ms, free, floor)
        except OSError:
            pass  # the folder is gone, which the daemon is about to notice
        except sqlite3.Error as error:
            written, self._layouts = False, {}
            self.retention.rewind()
            failure = f"Readings are not being stored, because {self._path} failed: {error}."
            self.problem = self.problem or failure  # a full disk is the plainer cause
            if is_damage(error):
                self.close()
                self.set_aside_as = set_aside(self._path)
        if written:
            self.stored += self._waiting
        else:
            self.dropped += self._waiting
        self._blocks, self._bands, self._waiting = {}, {}, 0

    def close(self) -> None:
        if self._db:
            close_for_readers(self._db, self._path)
        self._db = None

    def _open(self, uptime_ms: int) -> Database:
        db = open_for_writing(self._path, chunks.MIGRATIONS, "NORMAL")
        self._identity = file_identity(self._path)
        self.retention.rewind()
        newest = db.execute("SELECT id, uptime FROM chunks ORDER BY id DESC LIMIT 1").fetchone()
        if newest:
            self.last_chunk = max(self.last_chunk, newest[0])
            self._earlier_uptime = newest[1] - uptime_ms
        return db

    def _measure_disk(self) -> tuple[int, int]:
        """Free bytes, and the floor under them: below half of that, nothing is written."""
        disk = shutil.disk_usage(self._path.parent)
        floor = self._storage.min_free_bytes
        if floor is None:
            floor = min(64 * MEBIBYTE, disk.total // 5)
        # A margin on the way back, so that a disk hovering at the floor is one alarm.
        self.short_of_space = disk.free < floor * (1.25 if self.short_of_space else 1)
        self.problem = None
        if self.short_of_space:
            effect = (
                "no readings are stored" if disk.free < floor / 2 else "fewer readings are kept"
            )
            self.problem = (
                f"The disk of {self._path.parent} is nearly full, so {effect}, "
                "though alarms still work; free some space."
            )
        return disk.free, floor

    def _write(self, db: Database, uptime: int, free_bytes: int, floor: int) -> None:
        log_bytes = min(LARGEST_LOG_BYTES, self._storage.max_bytes // 8, floor // 8 or MEBIBYTE)
        page_bytes = pragma(db, "page_size")
        # Growth stops well above the floor, so an alarm about the disk is never the buffer's doing.
        may_add = max(0, free_bytes - floor * 3 // 2) // page_bytes
        allowed = (self._storage.max_bytes - 2 * log_bytes) // page_bytes
        budget = min(allowed, pragma(db, "page_count") + may_add)
        with db.atomic():
            if not self._layouts:
                self._register_layouts(db)
                db.execute(
                    f"PRAGMA wal_autocheckpoint = {max(1, log_bytes // page_bytes)}"
                ).fetchall()
                db.execute(f"PRAGMA journal_size_limit = {log_bytes}").fetchall()
            rows = []
            for machine, blocks in self._blocks.items():
                block = Block.join(blocks)
                span = int(block.times.min()), int(block.times.max())
                rows.append(
                    (self._layouts[machine], False, *span, uptime, chunks.encode_block(block))
                )
                query = "UPDATE layouts SET longest = :span WHERE id = :id AND longest < :span"
                db.execute(query, {"span": span[1] - span[0], "id": self._layouts[machine]})
            for machine, band in self._bands.items():
                body = chunks.encode_band(band)
                rows.append((self._layouts[machine], True, band.time, band.time, uptime, body))
            incoming = sum(len(row[-1]) for row in rows) // page_bytes + 1
            self.retention.retire(db, uptime - self._storage.keep_ms, budget - incoming)
            db.conn.executemany(
                "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(chunk, *row) for chunk, row in enumerate(rows, self.last_chunk + 1)],
            )
        self.last_chunk += len(rows)
        # Freed pages are reused; only a real surplus is worth the writes of giving it back.
        pages, free = pragma(db, "page_count"), pragma(db, "freelist_count")
        if free > 256 + pages // 10 or (free and pages > budget * 1.02):
            db.executescript(f"PRAGMA incremental_vacuum({MOST_DELETED_AT_ONCE})")

    def _register_layouts(self, db: Database) -> None:
        for name, machine in self._machines.items():
            signals = msgspec.json.encode(chunks.columns_of(machine))
            query = "SELECT id, signals FROM layouts WHERE machine = ? ORDER BY id DESC LIMIT 1"
            newest = db.execute(query, [name]).fetchone()
            if not newest or newest[1] != signals:
                insert = "INSERT INTO layouts (machine, signals) VALUES (?, ?) RETURNING id"
                newest = db.execute(insert, [name, signals]).fetchall()[0]
            self._layouts[name] = newest[0]
