"""Reading state.db from another process, whether or not the daemon runs."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from sqlite_utils import Database

from offnorm.alarms.events import Alarm, Event
from offnorm.alarms.orders import JournalEntry
from offnorm.errors import OffnormError
from offnorm.store.database import open_for_reading
from offnorm.store.state_schema import FILE_NAME, MIGRATIONS, WATCHING_SINCE

Body = TypeVar("Body")

NO_LIMIT = -1
_STOOD_SINCE = "(cleared IS NULL OR cleared >= ?)"


class AlarmHistory:
    """Lists come oldest first; a limit keeps the newest."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / FILE_NAME
        self._db = Database(open_for_reading(self._path, MIGRATIONS).conn, execute_plugins=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error | msgspec.DecodeError):
            raise OffnormError(f"{self._path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    def events(
        self,
        machine: str | None = None,
        since: int | None = None,
        alarm: str | None = None,
        limit: int = NO_LIMIT,
    ) -> list[Event]:
        conditions = {"machine = ?": machine, "time >= ?": since, "alarm = ?": alarm}
        return self._select(Event, "events", conditions, limit)

    def alarms(
        self,
        machine: str | None = None,
        since: int | None = None,
        active: bool | None = None,
        limit: int = NO_LIMIT,
    ) -> list[Alarm]:
        """`since` keeps the alarms that stood at that time or later."""
        conditions = {
            "machine = ?": machine,
            _STOOD_SINCE: since,
            "(cleared IS NULL) = ?": active,
        }
        return self._select(Alarm, "alarms", conditions, limit)

    def journal(
        self, machine: str | None = None, since: int | None = None, limit: int = NO_LIMIT
    ) -> list[JournalEntry]:
        """Operators' orders, with who gave them and why."""
        return self._select(
            JournalEntry, "orders", {"machine = ?": machine, "time >= ?": since}, limit
        )

    def records(
        self, body: type[Body], since: int, until: int, machine: str | None = None
    ) -> list[Body]:
        """The alarms that stood at some time in a span, each read as `body`."""
        conditions = {"machine = ?": machine, "raised <= ?": until, _STOOD_SINCE: since}
        return self._select(body, "alarms", conditions, NO_LIMIT)

    def record(self, body: type[Body], alarm: str) -> Body | None:
        return next(iter(self._select(body, "alarms", {"alarm = ?": alarm}, 1)), None)

    def page(self, until: int, size: int) -> tuple[list[Event], list[JournalEntry], int | None]:
        """Events and orders up to `until`, and the time from which they are, if any are older.

        A page has about `size` of them, as it never parts those of one moment.
        """
        times = self._db.execute(
            "SELECT time FROM (SELECT time FROM events UNION ALL SELECT time FROM orders)"
            " WHERE time <= ? ORDER BY time DESC LIMIT 2 OFFSET ?",
            [until, size - 1],
        ).fetchall()
        since = times[0][0] if len(times) > 1 else None
        span = {"time >= ?": since, "time <= ?": until}
        events = self._select(Event, "events", span, NO_LIMIT)
        return events, self._select(JournalEntry, "orders", span, NO_LIMIT), since

    def alarms_with_events(self, since: int) -> set[str]:
        query = "SELECT DISTINCT alarm FROM events WHERE time >= ?"
        return {row[0] for row in self._db.execute(query, [since])}

    def machines(self) -> list[str]:
        return [row[0] for row in self._db.execute("SELECT machine FROM ledgers ORDER BY machine")]

    def saved_stages(self) -> dict[str, bytes]:
        """By machine: its checkpoint without the baselines themselves."""
        return dict(
            self._db.execute("SELECT machine, body FROM baselines WHERE machine NOT LIKE '%/%'")
        )

    def watching_since(self) -> int | None:
        row = self._db.execute(
            "SELECT value FROM facts WHERE name = ?", [WATCHING_SINCE]
        ).fetchone()
        return int(row[0]) if row else None

    def copy_to(self, path: Path) -> None:
        """The whole file as of one moment."""
        self._db.execute("VACUUM INTO ?", [str(path)])

    def queued_events(self) -> int:
        return self._db.table("outbox").count

    def _select(
        self, body: type[Body], table: str, conditions: Mapping[str, str | int | None], limit: int
    ) -> list[Body]:
        given = {clause: value for clause, value in conditions.items() if value is not None}
        rows = self._db.execute(
            f"SELECT body FROM {table} WHERE {' AND '.join(given) or 1} ORDER BY row DESC LIMIT ?",
            [*given.values(), limit],
        ).fetchall()
        return [msgspec.json.decode(row[0], type=body) for row in reversed(rows)]
