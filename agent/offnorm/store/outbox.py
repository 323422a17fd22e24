"""Events that the broker has not yet confirmed. Safe to use from any thread."""

import logging
import sqlite3
from collections.abc import Sequence
from threading import RLock
from typing import NamedTuple

from sqlite_utils import Database

from offnorm.store.reserve import Reserve

log = logging.getLogger(__name__)

CAPACITY = 100_000
MAY_BE_IN_FLIGHT = 256  # of each machine's oldest events; the broker may already have these


class Queued(NamedTuple):
    row: int
    machine: str
    payload: bytes


class Outbox:
    def __init__(self, db: Database, lock: RLock, reserve: Reserve, capacity: int) -> None:
        self._db, self._lock, self._reserve, self._capacity = db, lock, reserve, capacity
        self._undeleted: set[int] = set()  # delivered while the disk took no writes

    def __len__(self) -> int:
        with self._lock:
            return self._db.table("outbox").count - len(self._undeleted)

    def machines(self) -> list[str]:
        with self._lock:
            return [row[0] for row in self._db.execute("SELECT DISTINCT machine FROM outbox")]

    def waiting(self, machine: str, after: int, limit: int) -> list[Queued]:
        with self._lock:
            rows = self._db.execute(
                "SELECT row, machine, body FROM outbox"
                " WHERE machine = ? AND row > ? ORDER BY row LIMIT ?",
                [machine, after, limit + len(self._undeleted)],
            )
            return [Queued(*row) for row in rows if row[0] not in self._undeleted][:limit]

    def delivered(self, rows: Sequence[int]) -> None:
        with self._lock:
            self._undeleted.update(rows)
            try:
                self._reserve.backing(self._delete_delivered, self._db)
            except sqlite3.Error as error:
                # The worst that follows is a resend under the same id after a restart.
                log.debug("cannot delete delivered events yet: %s", error)
            else:
                self._undeleted.clear()

    def trim(self) -> int:
        """Within the caller's transaction, make room if the queue is over its capacity.

        The oldest incidents that began and ended in the queue go whole, as do mere updates, so
        every raise that is sent still gets its clear. Returns how many events went.
        """
        excess = len(self) - self._capacity
        if excess <= 0:
            return 0
        before = self._db.conn.total_changes
        self._db.execute(
            """
            WITH placed AS MATERIALIZED (
                SELECT row, alarm, event,
                    row_number() OVER (PARTITION BY machine ORDER BY row) AS place
                FROM outbox
            ), finished AS (
                SELECT alarm FROM placed GROUP BY alarm
                HAVING min(place) > :spared AND sum(event = 'raised') AND sum(event = 'cleared')
            ), oldest AS (
                SELECT row, alarm, alarm IN finished AS whole FROM placed
                WHERE alarm IN finished OR (event = 'updated' AND place > :spared)
                ORDER BY row LIMIT :count
            )
            DELETE FROM outbox
            WHERE row IN (SELECT row FROM oldest) OR alarm IN (SELECT alarm FROM oldest WHERE whole)
            """,
            {"spared": MAY_BE_IN_FLIGHT, "count": excess + self._capacity // 100},
        )
        return self._db.conn.total_changes - before

    def _delete_delivered(self) -> None:
        with self._db.atomic():
            rows = [(row,) for row in self._undeleted]
            self._db.conn.executemany("DELETE FROM outbox WHERE row = ?", rows)
