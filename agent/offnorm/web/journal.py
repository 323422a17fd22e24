"""Alarm events and operators' orders as one list, newest first."""

from msgspec import Struct

from offnorm.config.settings import Severity
from offnorm.store.history import AlarmHistory

ENTRIES = 100
_ANSWERS_TO_ORDERS = ("acknowledged", "shelved", "unshelved")


class Entry(Struct, frozen=True, kw_only=True):
    time: str
    machine: str
    what: str
    text: str
    alarm: str | None = None
    severity: Severity | None = None
    by: str | None = None
    reason: str | None = None


def latest_entries(history: AlarmHistory) -> list[Entry]:
    events = history.events(limit=ENTRIES)
    machines = {event.alarm: event.machine for event in events}
    entries = [
        Entry(
            time=entry.time,
            machine=entry.order.machine or machines.get(entry.order.alarm or "", ""),
            what=entry.order.action if entry.result.ok else f"{entry.order.action} refused",
            text=entry.result.message,
            alarm=entry.order.alarm if entry.result.ok else None,
            by=entry.order.by,
            reason=entry.order.reason,
        )
        for entry in history.journal(limit=ENTRIES)
    ]
    entries += [
        Entry(
            time=event.time,
            machine=event.machine,
            what=event.event,
            text=event.message,
            alarm=event.alarm,
            severity=event.severity,
        )
        for event in events
        if not (event.by and event.event in _ANSWERS_TO_ORDERS)
    ]
    return sorted(entries, key=lambda entry: entry.time)[::-1][:ENTRIES]
