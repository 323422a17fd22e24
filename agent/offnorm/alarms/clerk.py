"""Enters each step of an alarm's life in the ledger, and writes its event."""

from msgspec.structs import asdict, replace

from offnorm.alarms import shelves
from offnorm.alarms.events import Alarm, Event, EventName, HeldAlarm
from offnorm.alarms.findings import Finding, Kind
from offnorm.alarms.ledger import Booking, Changes, Ledger, Timer
from offnorm.alarms.orders import Order
from offnorm.alarms.priority import Priorities, is_graver
from offnorm.config.settings import Machine
from offnorm.times import format_time

UNACKNOWLEDGED_KEPT = 50
UNACKNOWLEDGED_SHOWN = 5  # critical ones, which the rest never push out


class Clerk:
    def __init__(
        self,
        gateway: str,
        machine: Machine,
        ledger: Ledger,
        run_id: str,
        changes: Changes,
        now: int,
    ) -> None:
        self.machine, self.ledger, self.priorities = machine, ledger, Priorities(machine)
        self._gateway, self._run_id, self.changes = gateway, run_id, changes
        self.latest = now  # no event is timed before an earlier one

    def touch(self) -> None:
        """The ledger has changed, and is to be committed."""
        self.changes.ledgers[self.machine.name] = self.ledger

    def timer(self, length: int, now: int) -> Timer:
        return Timer(length, now + length, now + length, self._run_id)

    def open(self, finding: Finding, now: int) -> Booking:
        self.ledger.incidents += 1
        alarm = Alarm(
            alarm=f"{self.machine.name}-{self._run_id[:8]}-{self.ledger.incidents}",
            machine=self.machine.name,
            kind=finding.kind,
            severity=self.priorities.severity(finding),
            message=finding.message,
            since="",
            raised=format_time(now),
            shelved=shelves.covers(self.ledger, finding.kind, finding.signals),
            signals=finding.signals,
        )
        # An incident outlasts its first limit, which may be passed again meanwhile.
        key = alarm.alarm if finding.kind == "limit" else finding.key
        entry = Booking(alarm, key, finding.evidence, announced=not alarm.shelved)
        self.ledger.active[slot_of(finding.kind, key)] = entry
        return entry

    def announce(self, entry: Booking, finding: Finding, now: int) -> None:
        since = format_time(min(finding.since, now))
        entry.alarm = replace(self.saying(entry.alarm, finding), since=since)
        entry.evidence = finding.evidence
        self.note(entry, "raised" if entry.announced else None, now)

    def saying(self, alarm: Alarm, finding: Finding) -> Alarm:
        return replace(
            alarm,
            message=finding.message,
            as_of=format_time(finding.at),
            signals=self.priorities.described(finding.signals),
            severity=self.priorities.severity(finding),
            action=self.priorities.action(finding),
            description=self.machine.description,
            common_cause=finding.common_cause,
        )

    def update(self, entry: Booking, finding: Finding, now: int) -> None:
        old, new = entry.alarm, self.saying(entry.alarm, finding)
        if replace(new, as_of=old.as_of) == old:
            return
        spread = {s.name for s in new.signals} - {s.name for s in old.signals}
        if spread or finding.anew or is_graver(new.severity, old.severity):
            new = _unacknowledged(new)  # whoever did had not seen this much
        entry.alarm, entry.evidence = new, finding.evidence
        if not self.follow_shelves(entry, now):
            self.note(entry, None if new.shelved else "updated", now)

    def end(self, entry: Booking, finding: Finding, now: int) -> None:
        if entry.announced:  # or the record is all that shows what was wrong
            entry.evidence = finding.evidence or entry.evidence
            if signals := self.priorities.described(finding.signals):
                entry.alarm = replace(entry.alarm, signals=signals, as_of=format_time(finding.at))
        self.clear(entry, finding.message, now)

    def clear(self, entry: Booking, message: str, now: int) -> None:
        del self.ledger.active[slot_of(entry.alarm.kind, entry.key)]
        entry.alarm = replace(_at_its_gravest(entry), cleared=format_time(now))
        self.note(entry, "cleared" if entry.announced else None, now, message=message)
        waiting = self.ledger.unacknowledged
        if entry.announced and not entry.alarm.acknowledged:
            waiting[entry.alarm.alarm] = Booking(entry.alarm, entry.key, {}, announced=True)
        if len(waiting) > UNACKNOWLEDGED_KEPT:
            critical = [name for name, e in waiting.items() if e.alarm.severity == "critical"]
            del waiting[next(n for n in waiting if n not in critical[-UNACKNOWLEDGED_SHOWN:])]

    def follow_shelves(self, entry: Booking, now: int, order: Order | None = None) -> bool:
        """True if the alarm has gone onto a shelf or come off one."""
        covered = shelves.covers(self.ledger, entry.alarm.kind, entry.alarm.signals)
        if covered == entry.alarm.shelved:
            return False
        entry.alarm = replace(entry.alarm, shelved=covered)
        if entry.announced:
            self.note(entry, "shelved" if covered else "unshelved", now, order)
        else:
            entry.announced, entry.alarm = True, _unacknowledged(entry.alarm)
            self.note(entry, "raised", now)
        return True

    def note(
        self,
        entry: Booking,
        event: EventName | None,
        now: int,
        order: Order | None = None,
        message: str | None = None,
    ) -> None:
        alarm, gravest = entry.alarm, _at_its_gravest(entry)
        entry.gravest, entry.gravest_message = gravest.severity, gravest.message
        held = alarm.shelved and HeldAlarm(
            **asdict(alarm), evidence=entry.evidence, announced=entry.announced
        )
        self.changes.alarms[alarm.alarm] = held or alarm
        self.touch()
        if event is None:
            return
        self.ledger.seq += 1
        self.latest = now
        self.changes.events.append(
            Event(
                id=f"{self._run_id}-{alarm.machine}-{self.ledger.seq}",
                seq=self.ledger.seq,
                alarm=alarm.alarm,
                event=event,
                kind=alarm.kind,
                gateway=self._gateway,
                machine=alarm.machine,
                severity=alarm.severity,
                message=message or alarm.message,
                action=alarm.action,
                description=alarm.description,
                common_cause=alarm.common_cause,
                time=format_time(now),
                since=alarm.since,
                as_of=alarm.as_of,
                signals=alarm.signals,
                evidence=entry.evidence,
                by=order.by if order else None,
                reason=(order.reason or None) if order else None,
                verdict=alarm.verdict,
            )
        )

    def shift(self, step: int) -> None:
        self.latest += step
        for timer in self.ledger.timers():
            timer.ends += step
            timer.deadline += step * (timer.run_id == self._run_id)
            self.touch()


def _at_its_gravest(entry: Booking) -> Alarm:
    """So it is remembered, whatever it has since fallen back to."""
    if entry.gravest and is_graver(entry.gravest, entry.alarm.severity):
        return replace(entry.alarm, severity=entry.gravest, message=entry.gravest_message)
    return entry.alarm


def _unacknowledged(alarm: Alarm) -> Alarm:
    return replace(alarm, acknowledged=None, acknowledged_by=None, verdict=None)


def slot_of(kind: Kind, key: str) -> str:
    return f"{kind}/{key}"
