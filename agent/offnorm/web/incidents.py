"""Events folded into one entry for each alarm, with the evidence that raised it."""

from collections import Counter

from msgspec import Struct

from offnorm.alarms.events import Alarm, Event
from offnorm.alarms.findings import Evidence, Kind, SignalValue
from offnorm.config.settings import Severity
from offnorm.times import MINUTE, parse_time

MAX_INCIDENTS = 2000
_MOST_REASONS = 24
# Only the browser knows where its days begin, but every zone's begin on a quarter of an hour.
_QUARTER = 15 * MINUTE


class Incident(Struct, kw_only=True):
    alarm: str
    machine: str
    kind: Kind
    severity: Severity
    message: str
    action: str | None
    since: int
    raised: int
    cleared: int | None = None
    signals: list[SignalValue]
    evidence: Evidence


def incident_of(alarm: Alarm) -> Incident:
    """An alarm's record has all but the evidence."""
    return Incident(
        alarm=alarm.alarm,
        machine=alarm.machine,
        kind=alarm.kind,
        severity=alarm.severity,
        message=alarm.message,
        action=alarm.action,
        since=parse_time(alarm.since),
        raised=parse_time(alarm.raised),
        cleared=parse_time(alarm.cleared) if alarm.cleared else None,
        signals=list(alarm.signals),
        evidence={},
    )


def _with_later(first: Evidence, later: Evidence) -> Evidence:
    """What raised the alarm stands; signals that joined add their reasons and lead-ups."""
    reasons = dict.fromkeys([*first.get("reasons", ()), *later.get("reasons", ())])
    trace = later.get("trace", {}) | first.get("trace", {})
    return first | {"reasons": list(reasons)[:_MOST_REASONS], "trace": trace}


class Tally:
    """How many alarms were raised in each quarter of an hour, by severity."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[int, Severity]] = Counter()

    def add(self, raised: int, severity: Severity) -> None:
        self._counts[raised - raised % _QUARTER, severity] += 1

    def rows(self) -> list[tuple[int, Severity, int]]:
        return [(time, severity, count) for (time, severity), count in self._counts.items()]


class Incidents:
    """Tallies every alarm, and keeps the first MAX_INCIDENTS."""

    def __init__(self) -> None:
        self.kept: dict[str, Incident] = {}
        self.tally = Tally()

    def add(self, event: Event) -> None:
        if event.event == "raised":
            self._raise(event)
        elif (incident := self.kept.get(event.alarm)) is None:
            return
        elif event.event == "cleared":
            incident.cleared = parse_time(event.time)
        elif event.event == "updated":
            known = {signal.name for signal in incident.signals}
            if joined := [signal for signal in event.signals if signal.name not in known]:
                incident.signals += joined
                incident.evidence = _with_later(incident.evidence, event.evidence)
            incident.severity = event.severity

    def _raise(self, event: Event) -> None:
        raised = parse_time(event.time)
        self.tally.add(raised, event.severity)
        if len(self.kept) < MAX_INCIDENTS:
            self.kept[event.alarm] = Incident(
                alarm=event.alarm,
                machine=event.machine,
                kind=event.kind,
                severity=event.severity,
                message=event.message,
                action=event.action,
                since=parse_time(event.since),
                raised=raised,
                signals=list(event.signals),
                evidence=event.evidence,
            )
