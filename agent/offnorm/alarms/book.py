"""One machine's alarms through their life: raised, acknowledged, shelved and cleared."""

from collections.abc import Callable, Sequence

from msgspec.structs import asdict, replace

from offnorm.alarms import limit_incident, shelves
from offnorm.alarms.events import Alarm, Event, EventName, HeldAlarm, MachineState, Shelf
from offnorm.alarms.findings import LEARNED_KINDS, Finding, Kind
from offnorm.alarms.ledger import Booking, Changes, Ledger, Relearning, Shelving, Timer
from offnorm.alarms.orders import Order
from offnorm.alarms.priority import Priorities, gravest, is_graver
from offnorm.config.settings import Machine
from offnorm.times import SECOND, format_time

UNACKNOWLEDGED_KEPT = 50
UNACKNOWLEDGED_SHOWN = 5
# Between the updates of an incident that grows no more severe: of its limits, and of their values.
GATHERING_MS, VALUES_GATHERING_MS = SECOND, 20 * SECOND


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
        self._priorities = Priorities(machine)
        # What the checks would say now of what stands, for the end of a shelf.
        self.present: Callable[[int], list[Finding]] = lambda _now: []
        for entry in self._incidents():
            if not entry.limits:
                lone = limit_incident.lone_limit(entry.alarm, entry.key, entry.evidence)
                entry.limits = {entry.key: lone}
        for timer in self.ledger.timers():  # the clock may have gone back since these were set
            timer.ends = min(timer.ends, now + timer.length)
        if ledger.gateway != gateway:  # under a new name, nobody has heard of these alarms
            ledger.gateway = gateway
            for entry in ledger.active.values():
                self._note(entry, "raised" if entry.announced else None, now)

    def standing(self, kind: Kind) -> dict[str, Alarm]:
        """By the check's own key. Each limit of an incident is given as an alarm of its own."""
        if kind == "limit":
            return {
                limit.key: replace(entry.alarm, signals=limit.signals)
                for entry in self._incidents()
                for limit in limit_incident.standing(entry.limits)
            }
        return {e.key: e.alarm for e in self.ledger.active.values() if e.alarm.kind == kind}

    def alarms(self) -> list[Alarm]:
        return [entry.alarm for entry in self.ledger.active.values()]

    def shelf(self) -> Shelf | None:
        return shelves.shown(self.ledger.shelving) if self.ledger.shelving else None

    def signal_shelves(self) -> dict[str, Shelf]:
        return {name: shelves.shown(own) for name, own in self.ledger.signal_shelvings.items()}

    def state(self) -> MachineState:
        cleared = [entry.alarm for entry in self.ledger.unacknowledged.values()]
        critical = [alarm for alarm in cleared if alarm.severity == "critical"]
        return MachineState(
            gateway=self._gateway,
            machine=self.machine.name,
            seq=self.ledger.seq,
            alarms=tuple(e.alarm for e in self.ledger.active.values() if e.announced),
            template=self.machine.template,
            shelf=self.shelf(),
            shelved_signals=self.signal_shelves(),
            out_of_service=self.ledger.out_of_service,
            unacknowledged=tuple(
                replace(alarm, signals=alarm.signals[:1])
                for alarm in critical[-UNACKNOWLEDGED_SHOWN:]
            ),
        )

    def record(self, finding: Finding, now: int, lasts_ms: int | None = None) -> None:
        """Raising what stands only updates it, and clearing what does not stand does nothing."""
        now = max(now, self._latest)
        if finding.kind in LEARNED_KINDS:
            self.changes.decided.add(self.machine.name)
        entry = self.ledger.active.get(_slot(finding.kind, finding.key))
        if finding.change == "cleared":
            if entry:
                self._end(entry, finding, now)
            return
        if entry:
            self._update(entry, finding, now)
        else:
            entry = self._open(finding, now)
            self._raise(entry, finding, now)
        if lasts_ms:
            entry.timer = self._timer(lasts_ms, now)

    def record_limits(self, findings: Sequence[Finding], now: int) -> None:
        """Those of one moment, which are told in one event for each incident."""
        now = max(now, self._latest)
        known, touched = set(self.ledger.active), dict[str, Booking]()
        for finding in findings:
            if not (entry := self._incident_of(finding)):
                if finding.change != "raised":
                    continue
                entry = self._open(finding, now)
            if finding.change == "cleared" and _is_untold(entry, finding.key):  # or it never is
                self._retell(entry, now)
            earlier = entry.limits.get(finding.key, finding)
            if finding.change == "cleared":
                shown = finding if entry.announced and finding.signals else earlier
                finding = replace(shown, change="cleared", message=finding.message, at=now)
            entry.limits[finding.key] = replace(finding, since=earlier.since)
            touched[_slot("limit", entry.key)] = entry
        for slot, entry in touched.items():
            whole = limit_incident.as_one(entry.limits, self._priorities)
            if slot not in known:
                self._raise(entry, whole, now)
            if whole.change == "cleared":
                self._end(entry, whole, now)
            elif slot in known:
                values_only = all(finding.change == "updated" for finding in findings)
                self._gather(
                    entry, whole, VALUES_GATHERING_MS if values_only else GATHERING_MS, now
                )

    def withdraw(self, kind: Kind, key: str, message: str, now: int) -> None:
        """Clear an alarm for a reason other than its readings."""
        if entry := self.ledger.active.get(_slot(kind, key)):
            self._clear(entry, message, now)

    def find(self, alarm_id: str) -> Booking | None:
        active = (entry for entry in self.ledger.active.values() if entry.alarm.alarm == alarm_id)
        return next(active, self.ledger.unacknowledged.get(alarm_id))

    def acknowledge(self, entry: Booking, order: Order, now: int) -> None:
        alarm = replace(entry.alarm, verdict=order.verdict or entry.alarm.verdict)
        if not alarm.acknowledged:
            alarm = replace(alarm, acknowledged=format_time(now), acknowledged_by=order.by)
        entry.alarm = alarm
        self.ledger.unacknowledged.pop(alarm.alarm, None)
        self._note(entry, "acknowledged" if entry.announced else None, now, order)

    def shelve(self, order: Order, duration_ms: int, now: int) -> None:
        for name in order.signals:
            own = replace(order, signals=(name,))
            self.ledger.signal_shelvings[name] = Shelving(self._timer(duration_ms, now), own)
        if not order.signals:
            self.ledger.shelving = Shelving(self._timer(duration_ms, now), order)
        self._apply_shelves(now, order)

    def unshelve(self, order: Order | None, now: int) -> None:
        """The signals of the order, or else everything."""
        if order and order.signals:
            for name in order.signals:
                self.ledger.signal_shelvings.pop(name, None)
        else:
            self.ledger.shelving, self.ledger.signal_shelvings = None, {}
        self._apply_shelves(now, order)

    def set_relearning(self, job: Relearning | None) -> None:
        self.ledger.relearning, self.changes.ledgers[self.machine.name] = job, self.ledger

    def withdraw_all(self, why: str, now: int) -> None:
        for entry in list(self.ledger.active.values()):
            self._clear(entry, f"Withdrawn because {why}.", now)

    def withdraw_ended(self, later: MachineState, now: int) -> bool:
        """Those from a backup that the old gateway went on to clear. True if there were any."""
        stood = {alarm.alarm for alarm in later.alarms}
        ended = [
            entry
            for entry in self.ledger.active.values()
            if entry.announced and entry.alarm.alarm not in stood
            if entry.backed_up_at is not None and entry.backed_up_at < later.seq
        ]
        for entry in ended:
            self._clear(entry, "Withdrawn because it ended after the backup was made.", now)
            self.ledger.unacknowledged.pop(entry.alarm.alarm, None)
        return bool(ended)

    def expires_by(self, now: int) -> bool:
        ledger = self.ledger  # this is asked several times a second
        anything = ledger.active or ledger.shelving or ledger.signal_shelvings
        return bool(anything) and any(timer.due <= now for timer in ledger.timers())

    def expire(self, now: int) -> None:
        """End what has run out, each as of the moment when it did."""
        while self.expires_by(now):
            timer = min(self.ledger.timers(), key=lambda timer: timer.due)
            time = max(timer.due, self._latest)
            if entry := next((e for e in self.ledger.active.values() if e.timer is timer), None):
                self._clear(entry, f"Ended by itself: {entry.alarm.message}", time)
            elif entry := next((e for e in self._incidents() if e.untold is timer), None):
                self._retell(entry, time)
            else:
                self._end_shelves(time)

    def shift(self, step: int) -> None:
        self._latest += step
        for timer in self.ledger.timers():
            timer.ends += step
            timer.deadline += step * (timer.run_id == self._run_id)
            self.changes.ledgers[self.machine.name] = self.ledger

    def _timer(self, length: int, now: int) -> Timer:
        return Timer(length, now + length, now + length, self._run_id)

    def _incidents(self) -> list[Booking]:
        return [entry for entry in self.ledger.active.values() if entry.alarm.kind == "limit"]

    def _incident_of(self, limit: Finding) -> Booking | None:
        incidents = self._incidents()
        for entry in incidents:
            if (own := entry.limits.get(limit.key)) and own.change != "cleared":
                return entry
        if limit.change != "raised":
            return None
        found = [e for e in incidents if limit_incident.escalates(e.limits, limit)]
        shelved = shelves.covers(self.ledger, "limit", limit.signals)
        alike = (entry for entry in incidents if entry.alarm.shelved == shelved)
        found += [e for e in alike if limit_incident.came_with(e.limits, limit)]
        return next(iter(found), None)

    def _gather(self, entry: Booking, whole: Finding, spacing_ms: int, now: int) -> None:
        due = self._latest + spacing_ms
        if due <= now or is_graver(self._priorities.severity(whole), entry.alarm.severity):
            self._retell(entry, now)
        elif not entry.untold or due < entry.untold.due:
            entry.untold = self._timer(due - now, now)
        self.changes.ledgers[self.machine.name] = self.ledger

    def _retell(self, entry: Booking, now: int) -> None:
        entry.untold, self.changes.ledgers[self.machine.name] = None, self.ledger
        self._update(entry, limit_incident.as_one(entry.limits, self._priorities), now)

    def _open(self, finding: Finding, now: int) -> Booking:
        self.ledger.incidents += 1
        alarm = Alarm(
            alarm=f"{self.machine.name}-{self._run_id[:8]}-{self.ledger.incidents}",
            machine=self.machine.name,
            kind=finding.kind,
            severity=self._priorities.severity(finding),
            message=finding.message,
            since="",
            raised=format_time(now),
            shelved=shelves.covers(self.ledger, finding.kind, finding.signals),
            signals=finding.signals,
        )
        # An incident outlasts its first limit, which may be passed again meanwhile.
        key = alarm.alarm if finding.kind == "limit" else finding.key
        entry = Booking(alarm, key, finding.evidence, announced=not alarm.shelved)
        self.ledger.active[_slot(finding.kind, key)] = entry
        return entry

    def _raise(self, entry: Booking, finding: Finding, now: int) -> None:
        since = format_time(min(finding.since, now))
        entry.alarm = replace(self._saying(entry.alarm, finding), since=since)
        entry.evidence = finding.evidence
        self._note(entry, "raised" if entry.announced else None, now)

    def _saying(self, alarm: Alarm, finding: Finding) -> Alarm:
        return replace(
            alarm,
            message=finding.message,
            signals=self._priorities.described(finding.signals),
            severity=self._priorities.severity(finding),
            action=self._priorities.action(finding),
            description=self.machine.description,
            common_cause=finding.common_cause,
        )

    def _update(self, entry: Booking, finding: Finding, now: int) -> None:
        old, new = entry.alarm, self._saying(entry.alarm, finding)
        if new == old:
            return
        spread = {s.name for s in new.signals} - {s.name for s in old.signals}
        if spread or finding.anew or is_graver(new.severity, old.severity):
            new = _unacknowledged(new)  # whoever did had not seen this much
        entry.alarm, entry.evidence = new, finding.evidence
        if not self._follow_shelves(entry, now):
            self._note(entry, None if new.shelved else "updated", now)

    def _end(self, entry: Booking, finding: Finding, now: int) -> None:
        if entry.announced:  # or the record is all that shows what was wrong
            entry.evidence = finding.evidence or entry.evidence
            signals = self._priorities.described(finding.signals) or entry.alarm.signals
            entry.alarm = replace(entry.alarm, signals=signals)
        self._clear(entry, finding.message, now)

    def _clear(self, entry: Booking, message: str, now: int) -> None:
        del self.ledger.active[_slot(entry.alarm.kind, entry.key)]
        # It is remembered by the worst that it was.
        severity = entry.gravest or entry.alarm.severity
        entry.alarm = replace(entry.alarm, cleared=format_time(now), severity=severity)
        self._note(entry, "cleared" if entry.announced else None, now, message=message)
        waiting = self.ledger.unacknowledged
        if entry.announced and not entry.alarm.acknowledged:
            waiting[entry.alarm.alarm] = Booking(entry.alarm, entry.key, {}, announced=True)
        if len(waiting) > UNACKNOWLEDGED_KEPT:
            critical = [name for name, e in waiting.items() if e.alarm.severity == "critical"]
            del waiting[next(n for n in waiting if n not in critical[-UNACKNOWLEDGED_SHOWN:])]

    def _end_shelves(self, now: int) -> None:
        ledger = self.ledger
        if ledger.shelving and ledger.shelving.timer.due <= now:
            ledger.shelving = None
        own = ledger.signal_shelvings
        ledger.signal_shelvings = {name: one for name, one in own.items() if one.timer.due > now}
        self._apply_shelves(now, None)

    def _apply_shelves(self, now: int, order: Order | None) -> None:
        self.changes.ledgers[self.machine.name] = self.ledger
        self._bring_shelved_up_to_date(now)
        for entry in self.ledger.active.values():
            self._follow_shelves(entry, now, order)

    def _follow_shelves(self, entry: Booking, now: int, order: Order | None = None) -> bool:
        """True if the alarm has gone onto a shelf or come off one."""
        covered = shelves.covers(self.ledger, entry.alarm.kind, entry.alarm.signals)
        if covered == entry.alarm.shelved:
            return False
        entry.alarm = replace(entry.alarm, shelved=covered)
        if entry.announced:
            self._note(entry, "shelved" if covered else "unshelved", now, order)
        else:
            entry.announced, entry.alarm = True, _unacknowledged(entry.alarm)
            self._note(entry, "raised", now)
        return True

    def _bring_shelved_up_to_date(self, now: int) -> None:
        present = {_slot(found.kind, found.key): found for found in self.present(now)}
        for slot, entry in self.ledger.active.items():
            if not entry.alarm.shelved:
                continue
            for limit in limit_incident.standing(entry.limits):
                latest = present.get(_slot("limit", limit.key), limit)
                entry.limits[limit.key] = replace(latest, since=limit.since)
            whole = entry.limits and limit_incident.as_one(entry.limits, self._priorities)
            if finding := whole or present.get(slot):
                entry.alarm, entry.evidence = self._saying(entry.alarm, finding), finding.evidence

    def _note(
        self,
        entry: Booking,
        event: EventName | None,
        now: int,
        order: Order | None = None,
        message: str | None = None,
    ) -> None:
        alarm = entry.alarm
        entry.gravest = gravest([entry.gravest or alarm.severity, alarm.severity])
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
                description=alarm.description,
                common_cause=alarm.common_cause,
                time=format_time(now),
                since=alarm.since,
                signals=alarm.signals,
                evidence=entry.evidence,
                by=order.by if order else None,
                reason=(order.reason or None) if order else None,
                verdict=alarm.verdict,
            )
        )


def _unacknowledged(alarm: Alarm) -> Alarm:
    return replace(alarm, acknowledged=None, acknowledged_by=None, verdict=None)


def _is_untold(entry: Booking, key: str) -> bool:
    told = {value.name for value in entry.alarm.signals}
    return bool(entry.untold) and entry.limits[key].signals[0].name not in told


def _slot(kind: Kind, key: str) -> str:
    return f"{kind}/{key}"
