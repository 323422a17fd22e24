"""The writer of readings.db. Readings are expendable: no failure here stops the daemon."""

import logging
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec

from offnorm.config.settings import Machine, Storage
from offnorm.status import BufferStatus
from offnorm.store import chunks
from offnorm.store.chunks import RANGES, Table
from offnorm.store.connection import Database
from offnorm.store.database import (
    close_for_readers,
    is_damage,
    open_for_writing,
    pragma,
    set_aside,
)
from offnorm.store.files import Home, file_identity
from offnorm.store.losses import Span, begin_noting, note_loss
from offnorm.store.packing import PACK_READINGS, Chunk, Commit, Packer
from offnorm.store.retention import MOST_DELETED_AT_ONCE, Retention
from offnorm.store.room import Disk, Room
from offnorm_drivers.block import UNDATED, Block

log = logging.getLogger(__name__)

MOST_WAITING = 200_000  # readings; a flood is committed early rather than held in memory
MOST_PACKED_AT_ONCE = 10  # beyond what keeps up, so that a commit stays short

_Row = tuple[int, int, int, int, int, int, bytes]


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
        self._packers: dict[str, Packer] = {}
        self._blocks: dict[str, list[Block]] = {}
        self._ranges: dict[str, Table] = {}
        self._unwritten: dict[str, Span] = {}
        self._waiting = 0
        self._earlier_uptime = self._uptime = 0
        self._room: Room | None = None

    @property
    def full(self) -> bool:
        return self._waiting > MOST_WAITING

    def configure(self, machines: Sequence[Machine], storage: Storage) -> None:
        """Call with nothing waiting, since blocks refer to the signals of their own time."""
        self._machines = {machine.name: machine for machine in machines}
        self._storage, self._packers = storage, {}

    def add(self, block: Block) -> None:
        if block.marks is not None:
            block = block.take(~block.has(UNDATED))
        if len(block):
            self._blocks.setdefault(block.machine, []).append(block)
            self._waiting += len(block)

    def add_ranges(self, machine: str, ranges: Table) -> None:
        if len(ranges):
            waiting = self._ranges.get(machine, ranges[:0])
            self._ranges[machine] = chunks.joined([waiting, ranges], RANGES)

    def commit(self, uptime_ms: int, synced: bool = False) -> None:
        """Write what is waiting and apply retention. `uptime_ms` counts from this run's start."""
        written = False
        try:
            if self._home.is_gone():
                raise FileNotFoundError
            disk = self._measure_disk()
            if self._db and file_identity(self._path) != self._identity:
                log.warning("%s was deleted or replaced; starting it again", self._path)
                self._db.close()
                self._db, self._packers = None, {}
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            db = self._db = self._db or self._open(uptime_ms)
            self._uptime = self._earlier_uptime + uptime_ms
            if written := disk.free >= disk.floor / 2:
                db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._write(db, disk)
        except OSError:
            self._packers = {}  # the folder is gone, which the daemon is about to notice
        except sqlite3.Error as error:
            written, self._packers = False, {}
            self.retention.rewind()
            failure = f"Readings are not being stored, because {self._path} failed: {error}."
            self.problem = self.problem or failure  # a full disk is the plainer cause
            if is_damage(error):
                self.close()
                self.set_aside_as = set_aside(self._path)
        if written:
            self.stored, self._unwritten = self.stored + self._waiting, {}
        else:
            self.dropped += self._waiting
            for machine, blocks in self._blocks.items():
                first, _ = self._unwritten.get(machine, (int(blocks[0].times.min()), 0))
                self._unwritten[machine] = first, int(blocks[-1].times.max())
        self._blocks, self._ranges, self._waiting = {}, {}, 0

    def outlook(self) -> BufferStatus | None:
        if not self._room:
            return None
        rate = sum(packer.bytes_per_ms(self._uptime) for packer in self._packers.values())
        oldest = self.retention.oldest_uptime
        held = 0 if oldest is None else self._uptime - oldest
        return self._room.outlook(self._storage.keep_ms, rate, held)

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

    def _measure_disk(self) -> Disk:
        free, floor = disk = Disk.under(self._path.parent, self._storage)
        # A margin on the way back, so that a disk hovering at the floor is one alarm.
        self.short_of_space = free < floor * (1.25 if self.short_of_space else 1)
        self.problem = None
        if self.short_of_space:
            effect = "no readings are stored" if free < floor / 2 else "fewer readings are kept"
            self.problem = (
                f"The disk of {self._path.parent} is nearly full, so {effect}, "
                "though alarms still work; free some space."
            )
        return disk

    def _write(self, db: Database, disk: Disk) -> None:
        page_bytes, uptime = pragma(db, "page_size"), self._uptime
        self._room = Room.on(disk, self._storage, pragma(db, "page_count") * page_bytes)
        log_bytes, budget = self._room.log, self._room.available // page_bytes
        with db.atomic():
            if not self._packers:
                self._register_layouts(db)
                begin_noting(db, self.last_chunk)
                db.execute(
                    f"PRAGMA wal_autocheckpoint = {max(1, log_bytes // page_bytes)}"
                ).fetchall()
                db.execute(f"PRAGMA journal_size_limit = {log_bytes}").fetchall()
            for machine, span in self._unwritten.items():
                note_loss(db, machine, self.last_chunk, self.last_chunk, span)
            rows = self._new_rows(db, uptime)
            incoming = sum(len(row[-1]) for row in rows) // page_bytes + 1
            self.retention.retire(db, uptime - self._storage.keep_ms, budget - incoming)
            db.conn.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            db.conn.executemany(
                "UPDATE layouts SET longest = ?2 WHERE id = ?1 AND longest < ?2",
                [(layout, last - first) for _, layout, _, first, last, *_ in rows],
            )
        self.last_chunk += len(rows)
        # Freed pages are reused; only a real surplus is worth the writes of giving it back.
        pages, free = pragma(db, "page_count"), pragma(db, "freelist_count")
        if free > 256 + pages // 10 or (free and pages > budget * 1.02):
            db.conn.executescript(f"PRAGMA incremental_vacuum({MOST_DELETED_AT_ONCE})")

    def _new_rows(self, db: Database, uptime: int) -> list[_Row]:
        """A chunk for each machine with something waiting. Deletes those that it packs."""
        rows: list[_Row] = []
        packs_left = MOST_PACKED_AT_ONCE + self._waiting // PACK_READINGS
        for chunk, machine in enumerate(self._blocks | self._ranges, self.last_chunk + 1):
            block = Block.join(self._blocks[machine]) if machine in self._blocks else None
            packer, commit = self._packers[machine], Commit(chunk, block, self._ranges.get(machine))
            # A packed chunk is as young as its last reading, so it must be short against `keep`.
            packer.forget(older_than=uptime - self._storage.keep_ms // 16)
            made = None
            if packs_left and packer.is_due(commit):
                made, packs_left = self._pack(db, packer, commit), packs_left - 1
            made = made or packer.add(commit, uptime)
            rows.append((chunk, packer.layout, made.kind, made.first, made.last, uptime, made.body))
        return rows

    def _pack(self, db: Database, packer: Packer, commit: Commit) -> Chunk | None:
        fresh = ", ".join(str(chunk) for chunk in packer.fresh if chunk > self.retention.passed)
        stored = db.execute(f"SELECT id, body FROM chunks WHERE id IN ({fresh}) ORDER BY id")
        try:
            packed = packer.pack(dict(stored.fetchall()), commit)
        except chunks.DAMAGE:
            packer.forget(
                older_than=self._uptime
            )  # a reader will leave out the damaged one, and say so
            return None
        db.execute(f"DELETE FROM chunks WHERE id IN ({fresh})")
        return packed

    def _register_layouts(self, db: Database) -> None:
        for name, machine in self._machines.items():
            signals = msgspec.json.encode(chunks.columns_of(machine))
            query = "SELECT id, signals FROM layouts WHERE machine = ? ORDER BY id DESC LIMIT 1"
            newest = db.execute(query, [name]).fetchone()
            if not newest or newest[1] != signals:
                db.execute("INSERT INTO layouts (machine, signals) VALUES (?, ?)", [name, signals])
                newest = db.execute(query, [name]).fetchone()
            self._packers[name] = Packer(machine, newest[0], self._uptime)
