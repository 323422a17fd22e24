"""The writer of state.db: alarms, the outbox, the journal and baselines."""

import logging
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import NamedTuple

import msgspec

from offnorm.alarms.events import Alarm, Event, EventName, HeldAlarm
from offnorm.alarms.ledger import Ledger
from offnorm.alarms.orders import JournalEntry, OrderResult
from offnorm.errors import OffnormError
from offnorm.store import chunks, outbox
from offnorm.store.connection import Database
from offnorm.store.database import (
    close_for_readers,
    is_damage,
    is_foreign,
    open_for_writing,
    set_aside,
)
from offnorm.store.files import Home, file_identity, move_into_place
from offnorm.store.reserve import Reserve
from offnorm.store.state_schema import FILE_NAME, MIGRATIONS
from offnorm.store.told import Told
from offnorm.times import parse_time

log = logging.getLogger(__name__)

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
        self._path, self._home = data_dir / FILE_NAME, Home(data_dir)
        self.was_missing = not self._path.exists() and (data_dir / chunks.FILE_NAME).exists()
        try:
            if is_foreign(self._path):
                raise _DamageError
            self._db = self.reserve.backing(self._open)
        except _DamageError:
            self.set_aside_as = set_aside(self._path)
            self._db = self.reserve.backing(self._open)
        self._files = self._identify_files()
        self.reserve.refill()
        self.told = Told(data_dir, self._lock)
        self.outbox = outbox.Outbox(self._db, self._lock, self.reserve, self.told, outbox_capacity)
        self.identity = self.fact("identity") or ""
        self.events_lost = int(self.fact("events_lost") or 0)
        self.commits = int(self.fact("commits") or 0)  # an old copy has fewer

    def close(self) -> None:
        with self._lock:
            self.mend()
            if self._home.is_gone():
                self._db.close()
            else:
                close_for_readers(self._db, self._path)

    def mend(self) -> None:
        """Put the files back from memory, if any was deleted or replaced under the daemon."""
        with self._lock:
            if self._home.is_gone():
                return
            self.told.mend()
            if self._identify_files() == self._files:
                return
            try:
                self._rewrite()
            except (OSError, sqlite3.Error) as error:  # the next call tries again
                log.debug("cannot write %s again: %s", self._path, error)
            else:
                log.warning("state.db was deleted or replaced, and has been written again")

    def copy_to(self, folder: Path) -> None:
        """In place of any state that is there."""
        with self._lock:
            _install(self._draft(folder), folder / FILE_NAME)
            self.told.save(folder)

    def relocate(self, folder: Path) -> None:
        """Go on in a copy of itself there."""
        with self._lock:
            self.copy_to(folder)
            self._path, self._home = folder / FILE_NAME, Home(folder)
            self.told.relocate(folder)
            self._reopen()

    def fact(self, name: str) -> str | None:
        with self._lock:
            row = self._db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return str(row[0]) if row else None

    def remember(self, name: str, value: int) -> None:
        """A fact that is worth no failure if the disk will not take it."""

        def write() -> None:
            with self._db.atomic():
                self._set_fact(name, value)

        with self._lock, suppress(sqlite3.Error):
            self.reserve.backing(write, self._db)

    def alarm(self, alarm: str) -> HeldAlarm | None:
        with self._lock:
            row = self._db.execute("SELECT body FROM alarms WHERE alarm = ?", [alarm]).fetchone()
        return msgspec.json.decode(row[0], type=HeldAlarm) if row else None

    @contextmanager
    def alarms_since(self, since: int) -> Iterator[Iterator[HeldAlarm]]:
        """Those that stood at that time or later, read as they are taken."""
        query = "SELECT body FROM alarms WHERE cleared IS NULL OR cleared >= ?"
        with self._lock, closing(self._db.execute(query, [since])) as rows:
            yield (msgspec.json.decode(body, type=HeldAlarm) for (body,) in rows)

    def find_events(self, alarms: Collection[str], name: EventName) -> dict[str, Event]:
        """By alarm, the latest such event that the history still holds."""
        if not alarms:
            return {}
        with self._lock:
            rows = self._db.execute("SELECT alarm, body FROM events ORDER BY row")
            own = (msgspec.json.decode(body, type=Event) for alarm, body in rows if alarm in alarms)
            return {event.alarm: event for event in own if event.event == name}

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

    def checkpoint_names(self) -> list[str]:
        with self._lock:
            return [name for (name,) in self._db.execute("SELECT machine FROM baselines")]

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
        facts: Mapping[str, str] | None = None,
        queue: bool = True,
        events_lost: int = 0,
    ) -> None:
        """All in one synced transaction. `forget` names machines whose baselines must go."""
        queued = events if queue else ()

        def write() -> int:
            with self._db.atomic():
                self._write_history(events, alarms, journal)
                self._many(
                    "INSERT OR REPLACE INTO ledgers VALUES (?, ?)",
                    [(ledger.machine, msgspec.json.encode(ledger)) for ledger in ledgers],
                )
                for machine, checkpoint in checkpoints or ():
                    self._write_checkpoint(machine, checkpoint)
                    del checkpoint  # before the next is made
                self._many("DELETE FROM baselines WHERE machine = ?", [(name,) for name in forget])
                for name, value in (facts or {}).items():
                    self._set_fact(name, value)
                dropped = self.outbox.add(queued)
                self._set_fact("events_lost", self.events_lost + events_lost + dropped)
                self._set_fact("commits", self.commits + 1)
            return dropped

        with self._lock:
            # Baselines are large and can be learned again, so they get none of the reserve.
            dropped = write() if checkpoints else self.reserve.backing(write, self._db)
            self.outbox.grew(len(queued) - dropped)
            self.events_lost += events_lost + dropped
            self.commits += 1
            self.told.committed(self.commits, events)
            self.mend()

    def _write_history(
        self, events: Sequence[Event], alarms: Sequence[Alarm], journal: Sequence[JournalEntry]
    ) -> None:
        encode = msgspec.json.encode
        self._many(
            "INSERT INTO events (machine, alarm, time, body) VALUES (?, ?, ?, ?)",
            [(e.machine, e.alarm, parse_time(e.time), encode(e)) for e in events],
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
        statement = "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, zeroblob(?))"
        through, body, detector = checkpoint
        row = self._db.execute(statement, [machine, through, body, len(detector)]).lastrowid or 0
        with self._db.conn.blobopen("baselines", "detector", row) as blob:
            blob.write(detector)

    def _many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._db.conn.executemany(statement, rows)

    def _set_fact(self, name: str, value: int | str) -> None:
        self._db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, str(value)])

    def _identify_files(self) -> list[int | None]:
        return [file_identity(Path(f"{self._path}{suffix}")) for suffix in ("", "-wal", "-shm")]

    def _draft(self, folder: Path) -> Path:
        draft = folder / f"{FILE_NAME}.new"
        draft.unlink(missing_ok=True)
        try:
            self._db.execute("VACUUM INTO ?", [str(draft)])
        except sqlite3.Error:
            draft.unlink(missing_ok=True)
            raise
        return draft

    def _rewrite(self) -> None:
        draft = self._draft(self._path.parent)
        if file_identity(self._path) not in (None, self._files[0]):
            set_aside(self._path)
        _install(draft, self._path)
        self._reopen()

    def _reopen(self) -> None:
        self._db.close()  # if SQLite's file is gone, it leaves alone the one in its place
        try:
            self._db.conn = self.reserve.backing(self._open).conn
        except (sqlite3.Error, _DamageError) as error:
            raise OffnormError(f"{self._path} cannot be opened again: {error}") from None
        self._files = self._identify_files()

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


def _install(draft: Path, path: Path) -> None:
    for suffix in ("-wal", "-shm"):  # SQLite would lay the old file's log over the new one
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    move_into_place(draft, path)
