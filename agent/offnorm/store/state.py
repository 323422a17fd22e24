"""The writer of state.db: alarms, the outbox, the journal and baselines."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import RLock
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from offnorm.alarms.events import Alarm, Event
from offnorm.alarms.ledger import Ledger
from offnorm.alarms.orders import JournalEntry, OrderResult
from offnorm.store import outbox
from offnorm.store.database import (
    close_for_readers,
    file_identity,
    is_damage,
    is_foreign,
    open_for_writing,
    set_aside,
)
from offnorm.store.reserve import Reserve
from offnorm.store.state_schema import FILE_NAME, MIGRATIONS
from offnorm.times import parse_time

HISTORY_ROWS = 20_000  # each of events, cleared alarms and orders


class Checkpoint(NamedTuple):
    through: int  # the last chunk of readings that these baselines hold
    body: bytes
    detector: bytes  # nearly all of its size


class _DamageError(Exception):
    pass


class StateStore:
    def __init__(self, data_dir: Path, outbox_capacity: int = outbox.CAPACITY) -> None:
        self.reserve = Reserve(data_dir)
        self.set_aside_as: Path | None = None
        self._lock = RLock()
        self._path = data_dir / FILE_NAME
        try:
            if is_foreign(self._path):
                raise _DamageError
            self._db = self.reserve.backing(self._open)
        except _DamageError:
            self.set_aside_as = set_aside(self._path)
            self._db = self.reserve.backing(self._open)
        self._file = file_identity(self._path)
        self.reserve.refill()
        self.outbox = outbox.Outbox(self._db, self._lock, self.reserve, outbox_capacity)
        self.identity = self._fact("identity")
        self.events_lost = int(self._fact("events_lost"))

    def close(self) -> None:
        with self._lock:
            close_for_readers(self._db, self._path)

    def rewrite_if_gone(self) -> bool:
        """Put the file back from the open connection, if it was deleted or replaced under it."""
        with self._lock:
            if file_identity(self._path) == self._file:
                return False
            copy = self._path.with_name(f"{FILE_NAME}.new")
            copy.unlink(missing_ok=True)
            self._db.execute("VACUUM INTO ?", [str(copy)])
            self._db.close()
            set_aside(self._path)
            copy.rename(self._path)
            self._db.conn, self._file = self._open().conn, file_identity(self._path)
            return True

    def ledgers(self) -> dict[str, Ledger]:
        with self._lock:
            return _ledgers(self._db)

    def checkpoint(self, machine: str) -> Checkpoint | None:
        with self._lock:
            query = "SELECT rowid, through, body FROM baselines WHERE machine = ?"
            if not (row := self._db.execute(query, [machine]).fetchone()):
                return None
            with self._db.conn.blobopen("baselines", "detector", row[0], readonly=True) as blob:
                return Checkpoint(row[1], row[2], blob.read())

    def last_chunk_learned(self) -> int:
        with self._lock:
            return int(self._db.execute("SELECT max(through) FROM baselines").fetchone()[0] or 0)

    def earlier_result(self, order_id: str) -> OrderResult | None:
        with self._lock:
            row = self._db.execute("SELECT body FROM orders WHERE id = ?", [order_id]).fetchone()
        return msgspec.json.decode(row[0], type=JournalEntry).result if row else None

    def commit(
        self,
        *,
        events: Sequence[Event] = (),
        alarms: Sequence[Alarm] = (),
        ledgers: Sequence[Ledger] = (),
        journal: Sequence[JournalEntry] = (),
        checkpoints: Iterable[tuple[str, Checkpoint]] | None = None,
        forget: Sequence[str] = (),
        queue: bool = True,
        events_lost: int = 0,
    ) -> None:
        """All in one synced transaction. `forget` names machines whose baselines must go."""

        def write() -> int:
            with self._db.atomic():
                self._write_history(events, alarms, journal, queue)
                self._many(
                    "INSERT OR REPLACE INTO ledgers VALUES (?, ?)",
                    [(ledger.machine, msgspec.json.encode(ledger)) for ledger in ledgers],
                )
                for machine, checkpoint in checkpoints or ():
                    self._write_checkpoint(machine, checkpoint)
                    del checkpoint  # before the next is made
                self._many("DELETE FROM baselines WHERE machine = ?", [(name,) for name in forget])
                lost = events_lost + (self.outbox.trim() if events else 0)
                if lost:
                    query = "UPDATE facts SET value = value + ? WHERE name = 'events_lost'"
                    self._db.execute(query, [lost])
            return lost

        with self._lock:
            # Baselines are large and can be learned again, so they get none of the reserve.
            self.events_lost += write() if checkpoints else self.reserve.backing(write, self._db)

    def _write_history(
        self,
        events: Sequence[Event],
        alarms: Sequence[Alarm],
        journal: Sequence[JournalEntry],
        queue: bool,
    ) -> None:
        encode = msgspec.json.encode
        self._many(
            "INSERT INTO events (machine, alarm, time, body) VALUES (?, ?, ?, ?)",
            [(e.machine, e.alarm, parse_time(e.time), encode(e)) for e in events],
        )
        self._many(
            "INSERT INTO outbox (machine, alarm, event, body) VALUES (?, ?, ?, ?)",
            [(e.machine, e.alarm, e.event, encode(e)) for e in events if queue],
        )
        self._many(
            "INSERT INTO alarms (alarm, machine, raised, cleared, body) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (alarm) DO UPDATE SET cleared = excluded.cleared, body = excluded.body",
            [
                (
                    a.alarm,
                    a.machine,
                    parse_time(a.raised),
                    a.cleared and parse_time(a.cleared),
                    encode(a),
                )
                for a in alarms
            ],
        )
        self._many(
            "INSERT OR IGNORE INTO orders (id, machine, time, body) VALUES (?, ?, ?, ?)",
            [(j.order.id, j.order.machine, parse_time(j.time), encode(j)) for j in journal],
        )
        for table, ended in (("events", "1"), ("orders", "1"), ("alarms", "cleared IS NOT NULL")):
            self._db.execute(
                f"DELETE FROM {table} WHERE row <= (SELECT max(row) FROM {table}) - ? AND {ended}",
                [HISTORY_ROWS],
            )

    def _write_checkpoint(self, machine: str, checkpoint: Checkpoint) -> None:
        """Streamed, since SQLite would make two copies of a blob that is bound to a statement."""
        statement = "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, zeroblob(?)) RETURNING rowid"
        through, body, detector = checkpoint
        [(row,)] = self._db.execute(statement, [machine, through, body, len(detector)]).fetchall()
        with self._db.conn.blobopen("baselines", "detector", row) as blob:
            blob.write(detector)

    def _many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._db.conn.executemany(statement, rows)

    def _fact(self, name: str) -> str:
        return str(self._db.table("facts").get(name)["value"])

    def _open(self) -> Database:
        db = None
        try:
            db = open_for_writing(self._path, MIGRATIONS, "FULL")
            if db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok":
                _ledgers(db)
                db.execute("PRAGMA journal_size_limit = 4194304").fetchall()
                return db
        except msgspec.DecodeError:
            pass
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
        if db:
            db.close()
        raise _DamageError


def _ledgers(db: Database) -> dict[str, Ledger]:
    rows = db.execute("SELECT machine, body FROM ledgers")
    return {machine: msgspec.json.decode(body, type=Ledger) for machine, body in rows}
