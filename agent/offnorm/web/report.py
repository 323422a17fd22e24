"""The replay report: one HTML file that shows what the engine made of some history."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from offnorm.alarms.events import Event
from offnorm.alarms.findings import LEARNED_KINDS
from offnorm.checks.judged import Judged
from offnorm.config.settings import Machine
from offnorm.signals.charts import Charts
from offnorm.web.buckets import Piece, piece
from offnorm.web.closeups import Closeups
from offnorm.web.cycles import CycleCharts
from offnorm.web.incidents import Incident, Incidents, TallyRow
from offnorm.web.page import build_page
from offnorm.web.signals import Caption, captions, chart_of, worded
from offnorm_drivers.block import Block

_TOTAL_BUCKETS = 200_000  # shared by the signals, within the two bounds below
_FEWEST_BUCKETS, _MOST_BUCKETS = 400, 10_000
# Single readings on each side of an onset, at least. Cycles take more to compare.
_SHARPNESS, _SHARPNESS_FOR_CYCLES = 100, 600
MOST_DETAIL = 600_000  # buckets in all, after which no close-up is added
_OTHER_CLOSEUPS = 200  # alarms of each kind that is not learned
# The first learned alarms get lesser close-ups of the machine's first signals too, for context.
_CONTEXT_CLOSEUPS, _CONTEXT_SIGNALS, _CONTEXT_SHARPNESS = 400, 20, 20
_BATCH = 256  # calls of the observer that are bucketed together


class Account(Struct, frozen=True):
    """What replay has to say about its input."""

    title: str
    rows: int
    notes: Sequence[str] = ()  # how the file was read
    doubts: Sequence[str] = ()  # what was left out of it, or assumed
    warnings: Sequence[str] = ()  # why no alarm may not mean a healthy machine


class Trace(Struct, frozen=True, kw_only=True):
    caption: Caption
    piece: Piece
    judged: int  # how many readings were held against a baseline
    learning: tuple[int, int] | None


class ReportData(Struct, frozen=True, kw_only=True):
    account: Account
    settings: list[str]
    since: int
    until: int
    traces: list[Trace]
    incidents: list[Incident]
    tally: list[TallyRow]


class Report:
    """Give it each page of readings, then let the engine judge that page, then add its events."""

    def __init__(self, machine: Machine, first_ms: int, last_ms: int) -> None:
        self._machine, self._first, self._last = machine, first_ms, last_ms
        self._captions = {
            chart_of(at, caption): caption
            for at, signal in enumerate(machine.signals)
            for caption in captions(signal, machine.detection)
        }
        signals, detection = dict(enumerate(machine.signals)), machine.detection
        self._charts = CycleCharts(signals, detection) if detection.cycle else Charts(signals)
        count = min(max(_TOTAL_BUCKETS // len(self._captions), _FEWEST_BUCKETS), _MOST_BUCKETS)
        widest = (last_ms - first_ms) // count
        self._readings, self._ranges = Closeups(widest), Closeups(widest)
        self._incidents = Incidents()
        self._judged: list[Judged] = []

    def add_readings(self, block: Block) -> None:
        self._take_judged()
        self._readings.add(self._charts.readings(block))

    def observe(self, judged: Judged) -> None:
        if len(judged.times):
            self._judged.append(judged)
        if len(self._judged) >= _BATCH:
            self._take_judged()

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            known = self._incidents.kept.get(event.alarm)
            seen = len(known.parts) if known else 0
            self._incidents.add(event)
            if incident := self._incidents.kept.get(event.alarm):
                self._focus(incident, seen)

    def write(self, path: Path, account: Account) -> None:
        page = build_page("report", account.title, self.data(account))
        path.write_text(page.html, encoding="utf-8")

    def data(self, account: Account) -> ReportData:
        self._take_judged()
        readings, ranges = self._readings.finish(), self._ranges.finish()
        for incident in self._incidents.kept.values():
            if incident.kind != "no_data":  # there, what counts is which signals stay silent
                incident.look_back()
        traces, paired = [], bool(self._machine.detection.conditions)
        for chart, caption in self._captions.items():
            own, judged = piece(readings, ranges, chart, paired), int(ranges.of(chart).known.sum())
            own = worded(own, self._machine.signals[self._machine.position(caption.name)], caption)
            learning = self._learning(own) if caption.judged else None
            traces.append(Trace(caption=caption, piece=own, judged=judged, learning=learning))
        return ReportData(
            account=account,
            settings=self._machine.settings_told(),
            since=self._first,
            until=self._last,
            traces=traces,
            incidents=list(self._incidents.kept.values()),
            tally=self._incidents.tally.rows(),
        )

    def _focus(self, incident: Incident, seen: int) -> None:
        """Ask for detail where signals have joined. Silence has none to show."""
        number, learned = self._incidents.counts[incident.kind], incident.kind in LEARNED_KINDS
        spent = len(self._readings) > MOST_DETAIL or (number > _OTHER_CLOSEUPS and not learned)
        if spent or incident.kind == "no_data" or not (joined := incident.parts[seen:]):
            return
        times = {part.name: {part.since, part.raised, incident.since} for part in joined}
        bases = (caption.name for caption in self._captions.values() if caption.role)
        times |= dict.fromkeys(bases, set[int]().union(*times.values()))
        sharpness = _SHARPNESS_FOR_CYCLES if self._machine.detection.cycle else _SHARPNESS
        foci = [
            (chart, time, sharpness)
            for chart, caption in self._captions.items()
            for time in times.get(caption.name, ())
        ]
        context = list(self._captions)[:_CONTEXT_SIGNALS]
        if learned and not seen and number * len(context) <= _CONTEXT_CLOSEUPS:
            foci += [(chart, incident.since, _CONTEXT_SHARPNESS) for chart in context]
        for focus in foci:
            self._readings.focus(*focus)
            self._ranges.focus(*focus)

    def _take_judged(self) -> None:
        batch, self._judged = self._judged, []
        if batch:
            fields = ("times", "signals", "low", "high", "candidate")
            columns = (np.concatenate([getattr(one, field) for one in batch]) for field in fields)
            self._ranges.add(self._charts.ranges(*columns))

    def _learning(self, own: Piece) -> tuple[int, int] | None:
        """Until there was first something to expect."""
        if not len(own.first):
            return None
        ranged = own.first[~np.isnan(own.low)]
        return int(own.first[0]), int(ranged[0] if len(ranged) else own.last[-1])
