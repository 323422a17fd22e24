"""Signals that stay silent or bad, grouped into one `no_data` condition per machine."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Change, Finding, SignalValue, withdrawal
from offnorm.alarms.wording import name_list
from offnorm.checks.rhythm import PATIENCE_MS, Rhythm
from offnorm.config.settings import Machine
from offnorm.status import SignalState
from offnorm.times import SECOND, rough_duration
from offnorm_drivers.block import Block

KEY = "silent"


class SavedSilence(Struct, frozen=True):
    usual_gaps: dict[str, float] = {}
    long_quiets: dict[str, int] = {}


class SilenceWatch:
    def __init__(
        self,
        machine: Machine,
        standing: Mapping[str, Alarm],
        saved: SavedSilence,
        since: int,
        now: int,
        patience_ms: int,
    ) -> None:
        """Nothing was read between `since`, when it was saved, and `now`."""
        count, names = len(machine.signals), [signal.name for signal in machine.signals]
        silent = [signal.name for signal in standing[KEY].signals] if standing else []
        self._started = now
        self.rhythm = Rhythm(machine, patience_ms)
        self.last_good = np.full(count, now, np.int64)  # or when listening began
        self.last_value = np.full(count, np.nan)
        self._machine = machine
        self._bad = np.zeros(count, bool)  # the latest reading was bad
        self._why: dict[int, str] = {}
        self._source_problems: dict[str, str] = {}
        # Position to the time of its last good reading, first out first.
        self._reported = {names.index(name): now for name in silent if name in names}
        self._names_gone = len(self._reported) < len(silent)
        self._silent = np.zeros(count, bool)
        self._silent[list(self._reported)] = True
        self._turns: list[tuple[int, int, int | None]] = []  # time, position, silent since
        self.rhythm.recall(saved.usual_gaps)
        self.last_good -= [saved.long_quiets.get(name, 0) for name in names]

    def report_source(self, source: str, problem: str | None) -> None:
        if problem:
            self._source_problems[source] = problem
        else:
            self._source_problems.pop(source, None)

    def ingest(self, block: Block, arrivals: NDArray[np.int64]) -> None:
        """Silence goes by arrival, so a sensor whose own clock lags is not taken for dead."""
        bad = np.isnan(block.values)
        self._bad[block.signals] = bad
        self._why.update(block.problems)
        good = np.flatnonzero(~bad)
        if not len(good):
            return
        good = good[np.argsort(block.signals[good], kind="stable")]
        signals, times = block.signals[good], arrivals[good]
        first = np.ones(len(good), bool)
        first[1:] = signals[1:] != signals[:-1]
        before = np.where(first, self.last_good[signals], np.roll(times, 1))
        # The wait for a signal's first reading says nothing about its period.
        measured = ~(first & np.isnan(self.last_value[signals]))
        waits = self.rhythm.observe(signals, before, times, measured)
        returning = first & self._silent[signals]
        for at in np.flatnonzero(returning | (times - before > waits)).tolist():
            position, since = int(signals[at]), int(before[at])
            if not returning[at]:
                self._turn(since + int(waits[at]), position, since)
            self._turn(int(times[at]), position, None)
        self._silent[signals] = False
        self.last_good[signals] = times
        self.last_value[signals] = block.values[good]

    def advance(self, now: int) -> list[Finding]:
        self._notice_silence(now)
        findings = []
        if self._names_gone:
            gone = withdrawal("no_data", KEY, "its signals were removed", now)
            findings.append(self._finding(now, self._reported) if self._reported else gone)
        self._names_gone = False
        self._turns.sort(key=lambda turn: turn[:2])
        due = [turn for turn in self._turns if turn[0] <= now]
        del self._turns[: len(due)]
        for time, turns in groupby(due, key=lambda turn: turn[0]):
            before = dict(self._reported)
            for _, position, since in turns:
                if since is None:
                    self._reported.pop(position, None)
                else:
                    self._reported[position] = since
            if before.keys() != self._reported.keys():
                findings.append(self._finding(time, before))
        return findings

    def save(self, now: int) -> SavedSilence:
        """With the waits under way that restarts could otherwise keep from ever running out."""
        quiet_for = now - self.last_good
        waiting = np.flatnonzero((quiet_for > PATIENCE_MS) & ~self._silent).tolist()
        quiets = {self._machine.signals[at].name: int(quiet_for[at]) for at in waiting}
        return SavedSilence(self.rhythm.usual_gaps(), quiets)

    def recall_heard(self, stored: Block) -> None:
        """These came after it was saved, so their signals have not been quiet for so long."""
        heard = stored.signals[~np.isnan(stored.values)]
        self.last_good[heard] = np.maximum(self.last_good[heard], self._started)

    def shift(self, step: int) -> None:
        self._started += step
        self.last_good += step
        self._reported = {position: since + step for position, since in self._reported.items()}
        self._turns = [
            (time + step, position, None if since is None else since + step)
            for time, position, since in self._turns
        ]

    def unwell(self) -> Mapping[int, tuple[SignalState, str]]:
        """The signals with no current value, and why."""
        unheard = np.isnan(self.last_value)
        found: dict[int, tuple[SignalState, str]] = {}
        for position in np.flatnonzero(self._bad | self._silent | unheard).tolist():
            quiet = "nothing received yet" if unheard[position] else "no new reading"
            state: SignalState = "bad" if self._bad[position] else "stale"
            found[position] = state, self._cause(position) or quiet
        return found

    def _cause(self, position: int) -> str | None:
        problem = self._source_problems.get(self._machine.signals[position].source)
        return problem or (self._why.get(position) if self._bad[position] else None)

    def _notice_silence(self, now: int) -> None:
        quiet_for = now - self.last_good
        overdue = np.flatnonzero((quiet_for >= self.rhythm.shortest_wait) & ~self._silent)
        if not len(overdue):
            return
        failing: NDArray[np.bool_] = np.array([bool(self._cause(at)) for at in overdue.tolist()])
        waits = self.rhythm.waits(overdue, failing)
        for position, wait in zip(overdue.tolist(), waits.tolist(), strict=True):
            if quiet_for[position] >= wait:
                since = int(self.last_good[position])
                self._silent[position] = True
                self._turn(since + wait, position, since)

    def _turn(self, time: int, position: int, since: int | None) -> None:
        # Whole seconds, so that signals which fail together are reported together.
        self._turns.append((-(-time // SECOND) * SECOND, position, since))

    def _finding(self, time: int, before: Mapping[int, int]) -> Finding:
        change: Change = "raised" if not before else "updated" if self._reported else "cleared"
        concerned = self._reported or before
        signals = [self._machine.signals[position] for position in concerned]
        names, since = name_list([signal.name for signal in signals]), min(concerned.values())
        causes = list(dict.fromkeys(filter(None, map(self._cause, self._reported))))[:3]
        if change == "cleared":
            message = f"Readings of {names} are arriving again."
        else:
            remedy = causes[0].rstrip(".") if causes else "check the sensor and its connection"
            message = f"No good reading of {names} for {rough_duration(time - since)}: {remedy}."
        return Finding(
            change=change,
            kind="no_data",
            key=KEY,
            at=time,
            since=since,
            message=message,
            signals=tuple(SignalValue(s.name, None, None, s.units) for s in signals),
            evidence={
                "reasons": [
                    f"{len(self._reported)} of {len(self._machine.signals)} signals have had no "
                    "good reading for several of their usual periods.",
                    *causes,
                ]
            },
        )
