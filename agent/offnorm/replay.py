"""Runs a history through the engine in virtual time."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from offnorm.alarms.events import Alarm, Event
from offnorm.checks.rhythm import PATIENCE_MS, PERIODS
from offnorm.config.settings import Gateway
from offnorm.engine.engine import Engine
from offnorm.engine.signal_states import reversal
from offnorm.history.history import History
from offnorm.history.matching import Match
from offnorm.history.problems import listed
from offnorm.history.scan import Progress
from offnorm.history.survey import Series
from offnorm.signals.arrays import Floats
from offnorm.signals.tracks import tracks_of
from offnorm.times import format_duration, rough_duration
from offnorm_drivers.block import Block

if TYPE_CHECKING:
    from offnorm.web.report import Report


class Replay:
    def __init__(self, history: History, match: Match, report: "Report | None") -> None:
        self._history, self._match, self._report = history, match, report
        # One for each signal. Those of formulas are complete once all events are taken.
        self.series = match.series + [
            Series(one.name, one.units, slot=-1, count=0, bad=0, min=math.nan, max=math.nan)
            for one in match.machine.signals[len(match.series) :]
        ]
        self._engine = Engine(
            Gateway(name="replay", machines=(match.machine,)),
            now=history.survey.first,
            run_id="replay",
            observer=report.observe if report else None,
            patience_ms=max(PATIENCE_MS, PERIODS * history.period),
        )

    def events(self, progress: Progress) -> Iterator[Event]:
        first, last = self._history.survey.first, self._history.survey.last
        for block, until in self._pages():
            for at in range(len(self._match.series), len(self.series)):
                self.series[at] = _extended(self.series[at], block.values[block.signals == at])
            if self._report:
                self._report.add_readings(block)
            self._engine.advance(until)
            yield from self._take_events()
            progress("Judging", (until - first) / max(last - first, 1))
        self._engine.finish()
        yield from self._take_events()

    def readings(self) -> Iterator[Block]:
        """In place of `events`: the file's readings, with those of the formulas."""
        for block, until in self._pages():
            self._engine.advance(until)
            yield block

    def alarms(self) -> list[Alarm]:
        """In place of `events`: each alarm as it stood at the end."""
        deque(self.readings(), maxlen=0)
        return list(self._engine.take_changes().alarms.values())

    def caveats(self) -> list[str]:
        """Once all events are taken: reasons why no alarm may not mean a healthy machine."""
        machine, survey, found = self._match.machine, self._history.survey, []
        span, learn = survey.last - survey.first, machine.detection.learn_ms
        states = self._engine.monitors[machine.name].states()
        learning = [signal.name for signal in compress(machine.signals, states.learning())]
        if span < learn:
            found.append(
                f"Nothing was judged for anomalies: the file ends, after {rough_duration(span)}, "
                f"within the {format_duration(learn)} of learning. Pass a shorter --learn."
            )
        elif machine.detection.conditions and not any(one.judged for one in tracks_of(machine)):
            found.append(
                "Nothing was judged for anomalies: every signal is a condition or has "
                "detect = false. Name only what operators or the weather set."
            )
        elif learning:
            found.append(f"Still learning at the end of the file: {listed(learning)}.")
        if missing := self._match.missing:
            found.append(f"Not judged, as the file has no numbers for them: {listed(missing)}.")
        running = machine.detection.running
        for signal, series in zip(machine.signals, self._match.series, strict=False):
            if not series.count:
                continue
            drives = running and signal.name == running.signal and -series.min > series.max / 2
            if drives and (advice := reversal(machine, series.min)):
                found.append(f"{advice}.")
        if advice := states.analogue_cycle():
            found.append(f"{advice}.")
        return found

    def suggestion(self) -> list[str]:
        """Once all events are taken: the signals that seem to set the machine's load."""
        return self._engine.monitors[self._match.machine.name].likely_conditions()

    def _pages(self) -> Iterator[tuple[Block, int]]:
        positions = {series.slot: at for at, series in enumerate(self._match.series)}
        for block, until in self._history.blocks(self._match.machine.name, positions):
            yield self._engine.ingest(block), until

    def _take_events(self) -> list[Event]:
        events = self._engine.take_changes().events
        if self._report:
            self._report.add_events(events)
        return events


def _extended(series: Series, values: Floats) -> Series:
    bad = int(np.isnan(values).sum())
    return replace(
        series,
        count=series.count + len(values) - bad,
        bad=series.bad + bad,
        min=float(np.fmin.reduce(values, initial=series.min)),
        max=float(np.fmax.reduce(values, initial=series.max)),
    )
