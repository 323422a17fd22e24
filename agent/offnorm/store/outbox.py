"""Events that the broker has not yet confirmed. Safe to use from any thread."""

import logging
import sqlite3
from collections.abc import Container, Iterable, Sequence
from contextlib import closing
from itertools import count, repeat
from threading import RLock
from typing import NamedTuple

import msgspec

from offnorm.alarms.events import Event
from offnorm.store.connection import Database
from offnorm.store.reserve import Reserve
from offnorm.store.told import Told

log = logging.getLogger(__name__)

CAPACITY = 100_000
BEFORE_ALL = -(2**62)  # a row


class Queued(NamedTuple):
    row: int
    machine: str
    alarm: str
    event: str
    payload: bytes


class Outbox:
    def __init__(
        self, db: Database, lock: RLock, reserve: Reserve, told: Told, capacity: int
    ) -> None:
        self._db, self._lock, self._reserve, self._capacity = db, lock, reserve, capacity
        self._told = told
        self._undeleted: set[int] = set()  # delivered while the disk took no writes
        self._handed_out: dict[str, int] = {}  # each machine's last row that may be on its way
        self._rows: int = db.execute("SELECT count(*) FROM outbox").fetchone()[0]

    def __len__(self) -> int:
        with self._lock:
            return max(0, self._rows - len(self._undeleted))

    def machines(self) -> list[str]:
        with self._lock:
            return [row[0] for row in self._db.execute("SELECT DISTINCT machine FROM outbox")]

    def waiting(self, machine: str, after: int, limit: int) -> list[Queued]:
        with self._lock:
            rows = self._db.execute(
                "SELECT row, machine, alarm, event, body FROM outbox"
                " WHERE machine = ? AND row > ? ORDER BY row LIMIT ?",
                [machine, after, limit + len(self._undeleted)],
            )
            found = [Queued(*row) for row in rows if row[0] not in self._undeleted][:limit]
            if found:
                last = self._handed_out.get(machine, BEFORE_ALL)
                self._handed_out[machine] = max(last, found[-1].row)
            return found

    def events(self) -> list[Event]:
        with self._lock:
            rows = self._db.execute("SELECT body FROM outbox ORDER BY row")
            return [msgspec.json.decode(body, type=Event) for (body,) in rows]

    def sending(self, queued: Queued) -> None:
        if queued.event == "raised":
            self._told.raising(msgspec.json.decode(queued.payload, type=Event))
        elif queued.event == "cleared":
            self._told.ending(queued.alarm)

    def delivered(self, events: Sequence[Queued]) -> None:
        with self._lock:
            for queued in events:
                if queued.event == "cleared":
                    self._told.cleared(queued.alarm)
            self._undeleted.update(queued.row for queued in events)
            try:
                self._rows -= self._reserve.backing(self._delete_delivered, self._db)
            except sqlite3.Error as error:
                # The worst that follows is a resend under the same id after a restart.
                log.debug("cannot delete delivered events yet: %s", error)
            else:
                self._undeleted.clear()

    def loose_ends(self, wanted: Container[str]) -> tuple[set[str], set[str]]:
        """The alarms whose raise is queued, and those whose clear is. Any that has both is left
        out unless it is `wanted`, as there may be very many.
        """
        raises, clears = set(), set()
        with self._lock:
            for alarm, event in self._db.execute("SELECT alarm, event FROM outbox ORDER BY row"):
                if event == "raised":
                    raises.add(alarm)
                elif event == "cleared" and alarm in raises and alarm not in wanted:
                    raises.remove(alarm)
                elif event == "cleared":
                    clears.add(alarm)
        return raises, clears

    def put_again(self, events: Sequence[Event], *, first: bool) -> None:
        """Queues earlier events once more. They can go `first` only while nothing is sending."""

        def write() -> None:
            with self._db.atomic():
                head = self._db.execute("SELECT min(row) FROM outbox").fetchone()[0] or 0
                rows = count(min(head, 0) - len(events)) if first else repeat(None)
                self._insert(rows, sorted(events, key=lambda event: event.seq))

        if events:
            with self._lock:
                self._reserve.backing(write, self._db)
                self._rows += len(events)

    def add(self, events: Sequence[Event]) -> int:
        """Within the caller's transaction, after which it calls `grew`. Returns how many events
        were dropped to stay within the capacity.
        """
        self._insert(repeat(None), events)
        excess = len(self) + len(events) - self._capacity
        if excess <= 0 or not events:
            return 0
        return self._delete(self._expendable(excess + self._capacity // 100))

    def grew(self, by: int) -> None:
        self._rows += by

    def _expendable(self, enough: int) -> list[int]:
        """The oldest incidents that began and ended unsent, and events that neither begin nor end
        one. So every raise that is sent still gets its clear.
        """
        told, found = self._told.record.current.standing, []
        unsent: dict[str, int] = {}
        query = "SELECT row, machine, alarm, event FROM outbox ORDER BY row"
        with closing(self._db.execute(query)) as rows:
            for row, machine, alarm, event in rows:
                if row <= self._handed_out.get(machine, BEFORE_ALL):
                    continue
                if event == "raised":
                    if alarm not in told:
                        unsent[alarm] = row
                elif event != "cleared":
                    found.append(row)
                elif alarm in unsent:
                    found += unsent.pop(alarm), row
                if len(found) >= enough:
                    break
        return found

    def _insert(self, rows: Iterable[int | None], events: Sequence[Event]) -> None:
        self._db.conn.executemany(
            "INSERT INTO outbox VALUES (?, ?, ?, ?, ?)",
            [
                (row, event.machine, event.alarm, event.event, msgspec.json.encode(event))
                for row, event in zip(rows, events, strict=False)
            ],
        )

    def _delete_delivered(self) -> int:
        with self._db.atomic():
            return self._delete(list(self._undeleted))

    def _delete(self, rows: Sequence[int]) -> int:
        statement = "DELETE FROM outbox WHERE row = ?"
        return int(self._db.conn.executemany(statement, [(row,) for row in rows]).rowcount)
