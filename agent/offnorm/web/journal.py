"""Alarm events and operators' orders as one list, newest first."""

from collections.abc import Iterator

from msgspec import Struct

from offnorm.alarms.events import Alarm
from offnorm.config.settings import Severity
from offnorm.store.history import AlarmHistory
from offnorm.times import parse_time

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


class Journal(Struct, frozen=True):
    entries: list[Entry] = []
    older: int | None = None  # where the next page ends, if there is one


def read_journal(history: AlarmHistory, until: int) -> Journal:
    events, orders, since = history.page(until, ENTRIES)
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
        for entry in orders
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
    entries += _unsent(history, since or 0, until)
    entries.sort(key=lambda entry: entry.time)
    if len(entries) > 2 * ENTRIES and entries[0].time < (cut := entries[-ENTRIES].time):
        entries, since = [entry for entry in entries if entry.time >= cut], parse_time(cut)
    return Journal(entries[::-1], since and since - 1)


def _unsent(history: AlarmHistory, since: int, until: int) -> Iterator[Entry]:
    """A shelf holds back the events of an alarm that begins under it, so its record tells."""
    shelved = [alarm for alarm in history.records(Alarm, since, until) if alarm.shelved]
    if not shelved:
        return
    earliest = min(parse_time(alarm.raised) for alarm in shelved)
    sent = history.alarms_with_events(earliest)
    for alarm in shelved:
        for what, time in (("raised", alarm.raised), ("cleared", alarm.cleared)):
            if alarm.alarm not in sent and time and since <= parse_time(time) <= until:
                yield Entry(
                    time=time,
                    machine=alarm.machine,
                    what=f"{what} under a shelf",
                    text=alarm.message,
                    alarm=alarm.alarm,
                )
