"""One machine's alarms through their life: raised, acknowledged, shelved and cleared."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from offnorm.alarms import limit_incident, shelves
from offnorm.alarms.clerk import UNACKNOWLEDGED_SHOWN, Clerk, slot_of
from offnorm.alarms.events import Alarm, MachineState, Shelf
from offnorm.alarms.findings import LEARNED_KINDS, Finding, Kind
from offnorm.alarms.ledger import Booking, Changes, Ledger, Relearning, Shelving
from offnorm.alarms.limit_bookings import LimitBookings
from offnorm.alarms.orders import Order
from offnorm.config.settings import Machine
from offnorm.times import format_time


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
        self._gateway, self.changes = gateway, changes
        self._clerk = Clerk(gateway, machine, ledger, run_id, changes, now)
        self._limits = LimitBookings(self._clerk)
        # What the checks would say now of what stands, for the end of a shelf.
        self.present: Callable[[int], list[Finding]] = lambda _now: []
        for timer in self.ledger.timers():  # the clock may have gone back since these were set
            timer.ends = min(timer.ends, now + timer.length)
        if ledger.gateway != gateway:  # under a new name, nobody has heard of these alarms
            ledger.gateway = gateway
            for entry in ledger.active.values():
                self._clerk.note(entry, "raised" if entry.announced else None, now)

    def standing(self, kind: Kind) -> dict[str, Alarm]:
        """By the check's own key. Each limit of an incident is given as an alarm of its own."""
        if kind == "limit":
            return {
                limit.key: replace(entry.alarm, signals=limit.signals)
                for entry in self._limits.bookings()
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
        now = max(now, self._clerk.latest)
        if finding.kind in LEARNED_KINDS:
            self.changes.decided.add(self.machine.name)
        entry = self.ledger.active.get(slot_of(finding.kind, finding.key))
        if finding.change == "cleared":
            if entry:
                self._clerk.end(entry, finding, now)
            return
        if entry:
            self._clerk.update(entry, finding, now)
        else:
            entry = self._clerk.open(finding, now)
            self._clerk.announce(entry, finding, now)
        if lasts_ms:
            entry.timer = self._clerk.timer(lasts_ms, now)

    def record_limits(self, findings: Sequence[Finding], now: int) -> None:
        """A limit that held-up readings pass and leave at one moment is told each time."""
        start, changed = 0, set[str]()
        for at, finding in enumerate(findings):
            if finding.change != "updated":
                if finding.key in changed:
                    self._limits.record(findings[start:at], now)
                    start, changed = at, set()
                changed.add(finding.key)
        self._limits.record(findings[start:], now)

    def withdraw(self, kind: Kind, key: str, message: str, now: int) -> None:
        """Clear an alarm for a reason other than its readings."""
        if entry := self.ledger.active.get(slot_of(kind, key)):
            self._clerk.clear(entry, message, now)

    def find(self, alarm_id: str) -> Booking | None:
        active = (entry for entry in self.ledger.active.values() if entry.alarm.alarm == alarm_id)
        return next(active, self.ledger.unacknowledged.get(alarm_id))

    def acknowledge(self, entry: Booking, order: Order, now: int) -> None:
        alarm = replace(entry.alarm, verdict=order.verdict or entry.alarm.verdict)
        if not alarm.acknowledged:
            alarm = replace(alarm, acknowledged=format_time(now), acknowledged_by=order.by)
        entry.alarm = alarm
        self.ledger.unacknowledged.pop(alarm.alarm, None)
        self._clerk.note(entry, "acknowledged" if entry.announced else None, now, order)

    def shelve(self, order: Order, duration_ms: int, now: int) -> None:
        for name in order.signals:
            own = replace(order, signals=(name,))
            self.ledger.signal_shelvings[name] = Shelving(self._clerk.timer(duration_ms, now), own)
        if not order.signals:
            self.ledger.shelving = Shelving(self._clerk.timer(duration_ms, now), order)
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
        self.ledger.relearning = job
        self._clerk.touch()

    def withdraw_all(self, why: str, now: int) -> None:
        for entry in list(self.ledger.active.values()):
            self._clerk.clear(entry, f"Withdrawn because {why}.", now)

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
            self._clerk.clear(entry, "Withdrawn because it ended after the backup was made.", now)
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
            time = max(timer.due, self._clerk.latest)
            if entry := next((e for e in self.ledger.active.values() if e.timer is timer), None):
                self._clerk.clear(entry, f"Ended by itself: {entry.alarm.message}", time)
            elif entry := next((e for e in self._limits.bookings() if e.untold is timer), None):
                self._limits.retell(entry, time)
            else:
                self._end_shelves(time)

    def shift(self, step: int) -> None:
        self._clerk.shift(step)

    def _end_shelves(self, now: int) -> None:
        ledger = self.ledger
        if ledger.shelving and ledger.shelving.timer.due <= now:
            ledger.shelving = None
        own = ledger.signal_shelvings
        ledger.signal_shelvings = {name: one for name, one in own.items() if one.timer.due > now}
        self._apply_shelves(now, None)

    def _apply_shelves(self, now: int, order: Order | None) -> None:
        self._clerk.touch()
        self._bring_shelved_up_to_date(now)
        for entry in self.ledger.active.values():
            self._clerk.follow_shelves(entry, now, order)

    def _bring_shelved_up_to_date(self, now: int) -> None:
        present = {slot_of(found.kind, found.key): found for found in self.present(now)}
        for slot, entry in self.ledger.active.items():
            if not entry.alarm.shelved:
                continue
            for limit in limit_incident.standing(entry.limits):
                latest = present.get(slot_of("limit", limit.key), limit)
                entry.limits[limit.key] = replace(latest, since=limit.since)
            whole = entry.limits and limit_incident.as_one(entry.limits, self._clerk.priorities)
            if finding := whole or present.get(slot):
                entry.alarm, entry.evidence = (
                    self._clerk.saying(entry.alarm, finding),
                    finding.evidence,
                )
