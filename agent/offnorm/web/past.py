"""Incidents from state.db, where each alarm has a record and, unless shelved, its events."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from offnorm.alarms.events import Event, HeldAlarm
from offnorm.alarms.findings import Kind
from offnorm.store.history import AlarmHistory
from offnorm.times import HOUR, parse_time
from offnorm.web.incidents import MAX_INCIDENTS, Incident, opened

_RAISED_LATE = HOUR  # so that a span also shows the onsets of alarms raised just after it


class Outlines(Struct, frozen=True):
    """The alarms that stood in a span, without their explanations."""

    incidents: list[Incident]  # the newest of each kind, so that one kind hides no other
    left_out: int


class PastAlarms:
    def __init__(self) -> None:
        # Events are many, so they are read again only for an alarm whose record has changed.
        self._outlines: dict[str, tuple[HeldAlarm, Incident]] = {}

    def incident(self, history: AlarmHistory, alarm: str) -> Incident | None:
        record = history.record(HeldAlarm, alarm)
        return _incident(record, history.events(alarm=alarm)) if record else None

    def outlines(
        self, history: AlarmHistory, machine: str | None, since: int, until: int
    ) -> Outlines:
        found, later = (
            history.records(HeldAlarm, since, until + _RAISED_LATE, machine),
            Counter[Kind](),
        )
        records = []
        for record in reversed(found):
            later[record.kind] += 1
            if later[record.kind] <= MAX_INCIDENTS:
                records.append(record)
        records.reverse()
        known = self._outlines if len(self._outlines) < len(records) + 2 * MAX_INCIDENTS else {}
        if changed := [r for r in records if r.alarm not in known or known[r.alarm][0] != r]:
            events = defaultdict(list)
            for event in history.events(machine, min(parse_time(r.raised) for r in changed)):
                events[event.alarm].append(event)
            for record in changed:
                outline = replace(_incident(record, events[record.alarm]), stages=[])
                known[record.alarm] = record, outline
        self._outlines = known
        return Outlines([known[record.alarm][1] for record in records], len(found) - len(records))


def _incident(record: HeldAlarm, events: Sequence[Event]) -> Incident:
    incident = opened(record, record.raised)
    for event in events:
        if event.event != "cleared":
            incident.add(event)
    if not incident.stages or (record.shelved and incident.message != record.message):
        # A shelf held its events back, or they have aged out.
        if record.cleared and record.evidence is None:  # then these are the recovered values
            record = replace(record, signals=tuple(replace(s, value=None) for s in record.signals))
        times = [incident.raised, *(parse_time(e.time) for e in events if e.event != "cleared")]
        incident.explain(record, max(times), record.evidence)
    if record.cleared:
        ending = next((event.message for event in events if event.event == "cleared"), None)
        incident.clear(parse_time(record.cleared), ending)
    return incident
