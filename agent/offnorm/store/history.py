"""Reading state.db from another process, whether or not the daemon runs."""

import sqlite3
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from offnorm.alarms.events import Alarm, Event
from offnorm.alarms.orders import JournalEntry
from offnorm.errors import OffnormError
from offnorm.store.database import open_for_reading
from offnorm.store.state_schema import FILE_NAME, MIGRATIONS

Body = TypeVar("Body")

NO_LIMIT = -1


class AlarmHistory:
    """Lists come oldest first; a limit keeps the newest."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / FILE_NAME
        self._db = open_for_reading(self._path, MIGRATIONS)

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
            "(cleared IS NULL OR cleared >= ?)": since,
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

    def machines(self) -> list[str]:
        return [row[0] for row in self._db.execute("SELECT machine FROM ledgers ORDER BY machine")]

    def queued_events(self) -> int:
        return self._db.table("outbox").count

    def _select(
        self, body: type[Body], table: str, conditions: dict[str, str | int | None], limit: int
    ) -> list[Body]:
        given = {clause: value for clause, value in conditions.items() if value is not None}
        rows = self._db.execute(
            f"SELECT body FROM {table} WHERE {' AND '.join(given) or 1} ORDER BY row DESC LIMIT ?",
            [*given.values(), limit],
        ).fetchall()
        return [msgspec.json.decode(row[0], type=body) for row in reversed(rows)]
