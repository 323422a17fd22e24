"""An alarm as both pages show it: what its check said, and when each signal was in it."""

from collections import Counter
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from offnorm.alarms.events import Alarm, Event
from offnorm.alarms.findings import Evidence, Kind, SignalValue
from offnorm.alarms.measure import Measure
from offnorm.alarms.orders import Verdict
from offnorm.config.settings import SEVERITIES, Severity
from offnorm.times import MINUTE, parse_time

MAX_INCIDENTS = 2000  # of each kind
_MOST_STAGES = 12
_MEANS_DRAWN = 5  # as many as a median rests on
# Only the browser knows where its days begin, but every zone's begin on a quarter of an hour.
_QUARTER = 15 * MINUTE

TallyRow = tuple[int, Severity, Kind, int]


class Stage(Struct, frozen=True, kw_only=True):
    """The explanation as the check gave it at one time."""

    time: int
    severity: Severity
    message: str
    action: str | None
    signals: tuple[SignalValue, ...]
    evidence: Evidence | None  # None where it was not kept


class Part(Struct, kw_only=True):
    """One signal's spell in an alarm, and what it was held against."""

    name: str
    units: str
    since: int
    raised: int
    ended: int | None = None
    onset: int | None = None  # tells apart the onsets of one signal, where the check gave them
    value: float | None = None
    bound: float | None = None  # the one that `value` crossed
    measure: Measure | None = None  # what `value` is, with the latest values that gave it
    at_load: bool = False  # so that the bound moves with the load
    mean: float | None = None  # of the readings for whose load `value` and `bound` are given


class Incident(Struct, kw_only=True):
    alarm: str
    machine: str
    kind: Kind
    severity: Severity  # this and the message are those of the stage that is shown
    message: str
    description: str | None  # of the machine
    verdict: Verdict | None
    since: int
    raised: int
    cleared: int | None = None
    ending: str | None = None  # what the clear said
    stages: list[Stage] = []  # the first, the fullest and the latest ones
    shown: int = 0  # the place among them of the one to show first
    fullest: int = 0  # of the last that grew graver, or spread while the first out still stood
    parts: list[Part] = []
    charted_as: dict[str, str] = {}  # the signals whose readings of then have another name now

    def add(self, event: Event) -> None:
        if event.event == "cleared":
            self.clear(parse_time(event.time), event.message)
        elif event.event in ("raised", "updated"):
            self.explain(event, parse_time(event.time), event.evidence)

    def explain(self, said: Event | Alarm, time: int, evidence: Evidence | None) -> None:
        stage = Stage(
            time=time,
            severity=said.severity,
            message=said.message,
            action=said.action,
            signals=said.signals,
            evidence=evidence,
        )
        parts = len(self.parts)
        self._follow(stage)
        spread = len(self.parts) > parts and self.parts[0].ended is None
        graver = _rank(stage) - _rank(self.stages[self.fullest]) if self.stages else 0
        if graver > 0 or (spread and not graver):
            self.fullest = len(self.stages)
        self.stages.append(stage)
        if len(self.stages) > _MOST_STAGES:
            del self.stages[2 if self.fullest == 1 else 1]
            self.fullest -= self.fullest > 1
        self._show(len(self.stages) - 1)

    def clear(self, time: int, ending: str | None) -> None:
        self.cleared, self.ending = time, ending
        self.look_back()
        for part in self.parts:
            part.ended = part.ended or time

    def look_back(self) -> None:
        """A review asks how the alarm came about, which its last updates may no longer tell."""
        self._show(self.fullest)

    def _show(self, place: int) -> None:
        self.shown, stage = place, self.stages[place]
        self.severity, self.message = stage.severity, stage.message

    def _follow(self, stage: Stage) -> None:
        """Open a part for each signal that has joined, and end those that have left."""
        known = {self._identity(part): part for part in self.parts}
        left = {key: part for key, part in known.items() if part.ended is None}
        for part in self._parts_in(stage):
            key = self._identity(part)
            if key not in known:
                self.parts.append(part)
                self.since = min(self.since, part.since)  # one confirmed later may have led
            elif part.ended is None and not left.pop(key, None):  # it had been back to normal
                self.parts.append(replace(part, since=stage.time, raised=stage.time))
        for part in left.values():
            part.ended = stage.time

    def _identity(self, part: Part) -> tuple[str, str, float | None]:
        feature = part.measure.feature if part.measure else ""
        return part.name, feature, part.bound if self.kind == "limit" else part.onset

    def _parts_in(self, stage: Stage) -> list[Part]:
        units = {part.name: part.units for part in self.parts}
        units |= {signal.name: signal.units for signal in stage.signals}
        onsets = (stage.evidence or {}).get("onsets", ())
        parts = [_onset_part(onset, units.get(onset["name"], ""), stage.time) for onset in onsets]
        means = {signal.name: signal.value for signal in stage.signals}
        parts = [replace(p, mean=means.get(p.name)) if p.at_load else p for p in parts]
        explained = {part.name for part in parts}
        since, raised = (stage.time, stage.time) if self.stages else (self.since, self.raised)
        return parts + [
            Part(
                name=signal.name,
                units=signal.units,
                since=since,
                raised=raised,
                value=signal.value,
                bound=signal.expected if self.kind == "limit" else None,
            )
            for signal in stage.signals
            if signal.name not in explained
        ]


def _rank(stage: Stage) -> int:
    return SEVERITIES.index(stage.severity)


def _onset_part(onset: dict[str, Any], units: str, now: int) -> Part:
    value, bounds = onset["value"], [b for b in (onset["low"], onset["high"]) if b is not None]
    measure = onset.get("measure")
    return Part(
        name=onset["name"],
        units=units,
        since=parse_time(onset["since"]),
        raised=parse_time(onset["raised"]),
        ended=None if onset["standing"] else now,
        onset=parse_time(onset["raised"]),
        value=value,
        bound=None if value is None else min(bounds, key=lambda b: abs(b - value), default=None),
        measure=convert(measure | {"values": measure["values"][-_MEANS_DRAWN:]}, Measure)
        if measure
        else None,
        at_load=bool(onset["load"]),
    )


def opened(said: Event | Alarm, raised: str) -> Incident:
    """An incident that has not been explained yet."""
    return Incident(
        alarm=said.alarm,
        machine=said.machine,
        kind=said.kind,
        severity=said.severity,
        message=said.message,
        description=said.description,
        verdict=said.verdict,
        since=parse_time(said.since),
        raised=parse_time(raised),
    )


class Tally:
    """How many alarms were raised in each quarter of an hour, by severity and kind."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[int, Severity, Kind]] = Counter()

    def add(self, raised: int, severity: Severity, kind: Kind) -> None:
        self._counts[raised - raised % _QUARTER, severity, kind] += 1

    def rows(self) -> list[TallyRow]:
        return [(*key, count) for key, count in self._counts.items()]


class Incidents:
    """Tallies every alarm, and keeps the first of each kind, so that one kind hides no other."""

    def __init__(self) -> None:
        self.kept: dict[str, Incident] = {}
        self.tally = Tally()
        self.counts = Counter[Kind]()

    def add(self, event: Event) -> None:
        if event.event == "raised":
            self.tally.add(parse_time(event.time), event.severity, event.kind)
            self.counts[event.kind] += 1
            if self.counts[event.kind] <= MAX_INCIDENTS:
                self.kept[event.alarm] = opened(event, event.time)
        if incident := self.kept.get(event.alarm):
            incident.add(event)
