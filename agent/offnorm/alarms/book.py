"""One machine's alarms through their life: raised, acknowledged, shelved and cleared."""

from typing import get_args

from msgspec.structs import asdict, replace

from offnorm.alarms.events import Alarm, Event, EventName, HeldAlarm, MachineState, Shelf
from offnorm.alarms.findings import LEARNED_KINDS, Finding, Kind
from offnorm.alarms.ledger import Booking, Changes, Ledger, Shelving, Timer
from offnorm.alarms.orders import Order
from offnorm.config.settings import Machine, Severity
from offnorm.times import format_time

DEFAULT_SEVERITY: dict[Kind, Severity] = {
    "anomaly": "advisory",
    "drift": "advisory",
    "stuck": "advisory",
    "test": "advisory",
    "no_data": "warning",
    "gateway": "warning",
    "limit": "critical",
}
UNACKNOWLEDGED_KEPT = 50


class Book:
    def __init__(
        self,
        gateway: str,
        machine: Machine,
        ledger: Ledger,
        run_id: str,
        changes: Changes,
        now: int,
    ) -> None:
        self.machine, self.ledger = machine, ledger
        self._gateway, self._run_id, self.changes = gateway, run_id, changes
        self._latest = now  # no event is timed before an earlier one
        for timer in self._timers():  # the clock may have gone back since these were set
            timer.ends = min(timer.ends, now + timer.length)
        if ledger.gateway != gateway:  # under a new name, nobody has heard of these alarms
            ledger.gateway = gateway
            for entry in ledger.active.values():
                self._note(entry, "raised" if entry.announced else None, now)

    def standing(self, kind: Kind) -> dict[str, Alarm]:
        return {e.key: e.alarm for e in self.ledger.active.values() if e.alarm.kind == kind}

    def alarms(self) -> list[Alarm]:
        return [entry.alarm for entry in self.ledger.active.values()]

    def shelf(self) -> Shelf | None:
        if not (shelving := self.ledger.shelving):
            return None
        order, until = shelving.order, format_time(shelving.timer.due)
        return Shelf(until=until, limits=order.limits, by=order.by, reason=order.reason)

    def state(self) -> MachineState:
        return MachineState(
            gateway=self._gateway,
            machine=self.machine.name,
            seq=self.ledger.seq,
            alarms=tuple(e.alarm for e in self.ledger.active.values() if e.announced),
            shelf=self.shelf(),
        )

    def record(self, finding: Finding, now: int, lasts_ms: int | None = None) -> None:
        """Raising what stands only updates it, and clearing what does not stand does nothing."""
        now = max(now, self._latest)
        if finding.kind in LEARNED_KINDS:
            self.changes.decided.add(self.machine.name)
        entry = self.ledger.active.get(_slot(finding.kind, finding.key))
        if finding.change == "cleared":
            if entry and entry.announced:  # or the record is all that shows what was wrong
                entry.evidence = finding.evidence or entry.evidence
                entry.alarm = replace(entry.alarm, signals=finding.signals or entry.alarm.signals)
            if entry:
                self._clear(entry, finding.message, now)
            return
        if entry:
            self._update(entry, finding, now)
        else:
            entry = self._raise(finding, now)
        if lasts_ms:
            entry.timer = self._timer(lasts_ms, now)

    def withdraw(self, kind: Kind, key: str, message: str, now: int) -> None:
        """Clear an alarm for a reason other than its readings."""
        if entry := self.ledger.active.get(_slot(kind, key)):
            self._clear(entry, message, now)

    def find(self, alarm_id: str) -> Booking | None:
        active = (entry for entry in self.ledger.active.values() if entry.alarm.alarm == alarm_id)
        return next(active, self.ledger.unacknowledged.get(alarm_id))

    def acknowledge(self, entry: Booking, order: Order, now: int) -> None:
        entry.alarm = replace(entry.alarm, acknowledged=format_time(now), acknowledged_by=order.by)
        self.ledger.unacknowledged.pop(entry.alarm.alarm, None)
        self._note(entry, "acknowledged" if entry.announced else None, now, order)

    def shelve(self, order: Order, duration_ms: int, now: int) -> None:
        self.ledger.shelving = Shelving(self._timer(duration_ms, now), order)
        self._apply_shelf(now, order)

    def unshelve(self, order: Order | None, now: int) -> None:
        self.ledger.shelving = None
        self._apply_shelf(now, order)

    def expires_by(self, now: int) -> bool:
        anything = (
            self.ledger.active or self.ledger.shelving
        )  # this is asked several times a second
        return bool(anything) and any(timer.due <= now for timer in self._timers())

    def expire(self, now: int) -> None:
        """End what has run out, each as of the moment when it did."""
        while self.expires_by(now):
            timer = min(self._timers(), key=lambda timer: timer.due)
            time = max(timer.due, self._latest)
            if entry := next((e for e in self.ledger.active.values() if e.timer is timer), None):
                self._clear(entry, f"Ended by itself: {entry.alarm.message}", time)
            else:
                self.unshelve(None, time)

    def shift(self, step: int) -> None:
        self._latest += step
        for timer in self._timers():
            timer.ends += step
            timer.deadline += step * (timer.run_id == self._run_id)
            self.changes.ledgers[self.machine.name] = self.ledger

    def _timer(self, length: int, now: int) -> Timer:
        return Timer(length, now + length, now + length, self._run_id)

    def _timers(self) -> list[Timer]:
        timers = [entry.timer for entry in self.ledger.active.values() if entry.timer]
        return timers + ([self.ledger.shelving.timer] if self.ledger.shelving else [])

    def _raise(self, finding: Finding, now: int) -> Booking:
        self.ledger.incidents += 1
        severity, action = self._priority(finding)
        alarm = Alarm(
            alarm=f"{self.machine.name}-{self._run_id[:8]}-{self.ledger.incidents}",
            machine=self.machine.name,
            kind=finding.kind,
            severity=severity,
            message=finding.message,
            action=action,
            since=format_time(min(finding.since, now)),
            raised=format_time(now),
            shelved=self._covered(finding.kind),
            signals=finding.signals,
        )
        entry = Booking(alarm, finding.key, finding.evidence, announced=not alarm.shelved)
        self.ledger.active[_slot(finding.kind, finding.key)] = entry
        self._note(entry, "raised" if entry.announced else None, now)
        return entry

    def _update(self, entry: Booking, finding: Finding, now: int) -> None:
        if (entry.alarm.message, entry.alarm.signals) == (finding.message, finding.signals):
            return
        severity, action = self._priority(finding)
        if {s.name for s in finding.signals} - {s.name for s in entry.alarm.signals}:
            entry.alarm = _unacknowledged(entry.alarm)  # whoever did had not seen this much
        entry.evidence = finding.evidence
        entry.alarm = replace(
            entry.alarm,
            message=finding.message,
            signals=finding.signals,
            severity=severity,
            action=action,
        )
        self._note(entry, None if entry.alarm.shelved else "updated", now)

    def _clear(self, entry: Booking, message: str, now: int) -> None:
        del self.ledger.active[_slot(entry.alarm.kind, entry.key)]
        entry.alarm = replace(entry.alarm, cleared=format_time(now))
        self._note(entry, "cleared" if entry.announced else None, now, message=message)
        waiting = self.ledger.unacknowledged
        if entry.announced and not entry.alarm.acknowledged:
            waiting[entry.alarm.alarm] = Booking(entry.alarm, entry.key, {}, announced=True)
        if len(waiting) > UNACKNOWLEDGED_KEPT:
            del waiting[next(iter(waiting))]

    def _covered(self, kind: Kind) -> bool:
        if not (shelving := self.ledger.shelving):
            return False
        return kind in LEARNED_KINDS or (kind == "limit" and shelving.order.limits)

    def _apply_shelf(self, now: int, order: Order | None) -> None:
        self.changes.ledgers[self.machine.name] = self.ledger
        for entry in self.ledger.active.values():
            covered = self._covered(entry.alarm.kind)
            if not (covered or entry.alarm.shelved):
                continue
            entry.alarm = replace(entry.alarm, shelved=covered)
            if entry.announced:
                self._note(entry, "shelved" if covered else "unshelved", now, order)
            elif not covered:
                entry.announced, entry.alarm = True, _unacknowledged(entry.alarm)
                self._note(entry, "raised", now)

    def _priority(self, finding: Finding) -> tuple[Severity, str | None]:
        """A signal's own settings come before its machine's. They describe faults of the plant."""
        default = finding.severity or DEFAULT_SEVERITY[finding.kind]
        if finding.kind in ("no_data", "gateway"):
            return default, None
        by_name = {signal.name: signal for signal in self.machine.signals}
        signals = [by_name[value.name] for value in finding.signals if value.name in by_name]
        fallback = self.machine.severity or default
        severities = [signal.severity or fallback for signal in signals]
        action = next((signal.action for signal in signals if signal.action), self.machine.action)
        return max(severities, key=get_args(Severity).index, default=fallback), action

    def _note(
        self,
        entry: Booking,
        event: EventName | None,
        now: int,
        order: Order | None = None,
        message: str | None = None,
    ) -> None:
        alarm = entry.alarm
        held = alarm.shelved and HeldAlarm(**asdict(alarm), evidence=entry.evidence)
        self.changes.alarms[alarm.alarm] = held or alarm
        self.changes.ledgers[alarm.machine] = self.ledger
        if event is None:
            return
        self.ledger.seq += 1
        self._latest = now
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
                time=format_time(now),
                since=alarm.since,
                signals=alarm.signals,
                evidence=entry.evidence,
                by=order.by if order else None,
                reason=(order.reason or None) if order else None,
            )
        )


def _unacknowledged(alarm: Alarm) -> Alarm:
    return replace(alarm, acknowledged=None, acknowledged_by=None)


def _slot(kind: Kind, key: str) -> str:
    return f"{kind}/{key}"
