"""Which incident a limit belongs to, and when upstream hears of a change in it."""

from collections.abc import Sequence

from msgspec.structs import replace

from offnorm.alarms import limit_incident, shelves
from offnorm.alarms.clerk import Clerk, slot_of
from offnorm.alarms.findings import Finding
from offnorm.alarms.ledger import Booking
from offnorm.alarms.priority import is_graver
from offnorm.times import SECOND

# Between the updates of an incident that grows no more severe: of its limits, and of their values.
GATHERING_MS, VALUES_GATHERING_MS = SECOND, 20 * SECOND


class LimitBookings:
    def __init__(self, clerk: Clerk) -> None:
        self._clerk = clerk
        for entry in self.bookings():
            if not entry.limits:
                lone = limit_incident.lone_limit(entry.alarm, entry.key, entry.evidence)
                entry.limits = {entry.key: lone}
            # Its severity, action or description may have been edited.
            entry.untold = entry.untold or clerk.timer(GATHERING_MS, clerk.latest)

    def record(self, findings: Sequence[Finding], now: int) -> None:
        """Those of one moment, which are told in one event for each incident."""
        now = max(now, self._clerk.latest)
        known, touched = set(self._clerk.ledger.active), dict[str, Booking]()
        for finding in findings:
            if not (entry := self._incident_of(finding)):
                if finding.change != "raised":
                    continue
                entry = self._clerk.open(finding, now)
            if finding.change == "cleared" and _is_untold(entry, finding.key):  # or it never is
                self.retell(entry, now)
            earlier = entry.limits.get(finding.key, finding)
            if finding.change == "cleared":
                shown = finding if entry.announced and finding.signals else earlier
                finding = replace(shown, change="cleared", message=finding.message, at=now)
            entry.limits[finding.key] = replace(finding, since=earlier.since)
            touched[slot_of("limit", entry.key)] = entry
        for slot, entry in touched.items():
            whole = limit_incident.as_one(entry.limits, self._clerk.priorities)
            if slot not in known:
                self._clerk.announce(entry, whole, now)
            if whole.change == "cleared":
                self._clerk.end(entry, whole, now)
            elif slot in known:
                values_only = all(finding.change == "updated" for finding in findings)
                self._gather(
                    entry, whole, VALUES_GATHERING_MS if values_only else GATHERING_MS, now
                )

    def bookings(self) -> list[Booking]:
        return [
            entry for entry in self._clerk.ledger.active.values() if entry.alarm.kind == "limit"
        ]

    def retell(self, entry: Booking, now: int) -> None:
        entry.untold = None
        self._clerk.touch()
        self._clerk.update(entry, limit_incident.as_one(entry.limits, self._clerk.priorities), now)

    def _incident_of(self, limit: Finding) -> Booking | None:
        incidents = self.bookings()
        for entry in incidents:
            if (own := entry.limits.get(limit.key)) and own.change != "cleared":
                return entry
        if limit.change != "raised":
            return None
        found = [e for e in incidents if limit_incident.escalates(e.limits, limit)]
        shelved = shelves.covers(self._clerk.ledger, "limit", limit.signals)
        # What begins under a shelf is raised when that ends, so it joins nothing that was sent.
        alike = (e for e in incidents if (not e.announced if shelved else not e.alarm.shelved))
        found += [e for e in alike if limit_incident.came_with(e.limits, limit)]
        return next(iter(found), None)

    def _gather(self, entry: Booking, whole: Finding, spacing_ms: int, now: int) -> None:
        due = self._clerk.latest + spacing_ms
        if due <= now or is_graver(self._clerk.priorities.severity(whole), entry.alarm.severity):
            self.retell(entry, now)
        elif not entry.untold or due < entry.untold.due:
            entry.untold = self._clerk.timer(due - now, now)
        self._clerk.touch()


def _is_untold(entry: Booking, key: str) -> bool:
    told = {value.name for value in entry.alarm.signals}
    return bool(entry.untold) and entry.limits[key].signals[0].name not in told
