"""The replay report: one HTML file that shows what the engine made of some history."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from offnorm.alarms.events import Event
from offnorm.config.settings import Machine, Severity
from offnorm.detect.trace import Judged
from offnorm.times import format_duration, parse_time
from offnorm.web.buckets import Buckets, Piece
from offnorm.web.closeups import Closeups, Ranges
from offnorm.web.incidents import Incident, Incidents
from offnorm.web.page import build_page
from offnorm.web.signals import Caption, Rates, caption
from offnorm_drivers.block import Block

_TOTAL_BUCKETS = 200_000  # shared by the signals, within the two bounds below
_FEWEST_BUCKETS, _MOST_BUCKETS = 400, 10_000
# An alarm gets close-ups of its first signals, and of the machine's first ones for context.
_INVOLVED_SIGNALS, _CONTEXT_SIGNALS = 6, 20
_BATCH = 256  # calls of the observer that are bucketed together


class ReportData(Struct, frozen=True, kw_only=True):
    title: str
    notes: Sequence[str]
    warnings: Sequence[str]
    settings: list[str]
    since: int
    until: int
    readings: int
    bad_readings: int
    candidates: int
    signals: list[Caption]
    pieces: list[Piece]  # coarsest first: a later piece replaces the part that it covers
    incidents: list[Incident]
    tally: list[tuple[int, Severity, int]]


class Report:
    """Give it each page of readings, then let the engine judge that page, then add its events.

    `first_ms` is the time of the earliest reading. `last_ms` is that of the latest, if known.
    """

    def __init__(self, machine: Machine, first_ms: int, last_ms: int | None) -> None:
        self._machine = machine
        self._positions = {signal.name: at for at, signal in enumerate(machine.signals)}
        self._first = self._last = first_ms
        self._span_known = last_ms is not None
        width = len(machine.signals)
        count = min(max(_TOTAL_BUCKETS // max(width, 1), _FEWEST_BUCKETS), _MOST_BUCKETS) // 2 * 2
        step = 1 if last_ms is None else (last_ms - first_ms) // count + 1
        self._overview = Buckets(range(width), first_ms, step, count)
        self._closeups = Closeups(first_ms)
        self._rates = Rates(dict(enumerate(machine.signals)))
        self._incidents = Incidents()
        self._judged: list[Judged] = []
        self._readings = self._bad_readings = self._candidates = 0

    def add_readings(self, block: Block) -> None:
        self._take_judged()
        self._readings += len(block)
        self._bad_readings += int(np.isnan(block.values).sum())
        if len(block := self._rates.apply(block)):
            self._reach(int(block.times.max()))
            self._overview.add_readings(block)
            self._closeups.add_readings(block)

    def observe(self, judged: Judged) -> None:
        if len(judged.times):
            self._judged.append(judged)
        if len(self._judged) >= _BATCH:
            self._take_judged()

    def add_events(self, events: Iterable[Event]) -> None:
        self._take_judged()
        finer_than = self._overview.step if self._span_known else math.inf
        for event in events:
            self._incidents.add(event)
            if event.event in ("raised", "updated") and event.signals:
                involved = [self._positions[s.name] for s in event.signals[:_INVOLVED_SIGNALS]]
                first_page = range(min(len(self._positions), _CONTEXT_SIGNALS))
                others = [at for at in first_page if at not in involved]
                self._closeups.open(involved, others, parse_time(event.time), finer_than)

    def write(
        self, path: Path, title: str, notes: Sequence[str], warnings: Sequence[str] = ()
    ) -> None:
        """`warnings` head the page: they are why no alarm may not mean a healthy machine."""
        page = build_page("report", title, self.data(title, notes, warnings))
        path.write_text(page.html, encoding="utf-8")

    def data(self, title: str, notes: Sequence[str], warnings: Sequence[str] = ()) -> ReportData:
        self._take_judged()
        signals = self._machine.signals
        overview = [self._overview.piece(at, signal.name) for at, signal in enumerate(signals)]
        closeups = [
            buckets.piece(at, signals[at].name)
            for buckets in sorted(self._closeups.all, key=lambda buckets: -buckets.step)
            for at in buckets.positions
            if buckets.step < self._overview.step
        ]
        return ReportData(
            title=title,
            notes=notes,
            warnings=warnings,
            settings=self._settings(),
            since=self._first,
            until=self._last,
            readings=self._readings,
            bad_readings=self._bad_readings,
            candidates=self._candidates,
            signals=[
                caption(signal, self._learning(piece) if signal.detect else None)
                for signal, piece in zip(signals, overview, strict=True)
            ],
            pieces=overview + closeups,
            incidents=list(self._incidents.kept.values()),
            tally=self._incidents.tally.rows(),
        )

    def _reach(self, time: int) -> None:
        self._last = max(self._last, time)
        self._overview.reach(time)

    def _take_judged(self) -> None:
        batch, self._judged = self._judged, []
        if not batch:
            return
        ranges = Ranges(
            np.concatenate([judged.times for judged in batch]),
            np.concatenate([judged.signals for judged in batch]),
            np.concatenate([judged.low for judged in batch]),
            np.concatenate([judged.high for judged in batch]),
            np.concatenate([judged.candidate for judged in batch]).astype(np.float64),
        )
        self._candidates += int(ranges.candidates.sum())
        self._reach(int(ranges.times.max()))
        self._overview.add_ranges(*ranges)
        self._closeups.add_ranges(ranges)

    def _learning(self, piece: Piece) -> tuple[int, int] | None:
        """The time set for learning, or longer where there was still nothing to expect."""
        if not len(piece.first):
            return None
        start, ranged = int(piece.first[0]), piece.first[~np.isnan(piece.low)]
        end = int(ranged[0]) if len(ranged) else self._last
        return start, max(start + self._machine.detection.learn_ms, end)

    def _settings(self) -> list[str]:
        detection = self._machine.detection
        settings = [f"learn {format_duration(detection.learn_ms)}"]
        if levels := {signal.sensitivity for signal in self._machine.signals if signal.detect}:
            settings.append(f"sensitivity {' and '.join(sorted(levels))}")
        if running := detection.running:
            settings.append(f"running while {running.signal} is above {running.above:g}")
        return settings
