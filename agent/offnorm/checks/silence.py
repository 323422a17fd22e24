"""Signals that stay silent or bad, grouped into one `no_data` condition per machine."""

import math
from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Finding
from offnorm.checks.no_data import NoData
from offnorm.checks.pauses import Pauses
from offnorm.checks.rhythm import FAILING_PATIENCE_MS, PATIENCE_MS, Rhythm
from offnorm.config.settings import Machine
from offnorm.signals.running import LONG_AGO, Times
from offnorm.status import SignalState
from offnorm_drivers.block import Block


class SavedSilence(Struct, frozen=True):
    usual_gaps: dict[str, float] = {}
    pauses: dict[str, Pauses] = {}
    long_quiets: dict[str, int] = {}  # waits that restarts could otherwise keep from running out
    latest: dict[str, tuple[int, int, float]] = {}  # as `_waiting_from`, `last_good`, `last_value`
    returned: tuple[str, ...] = ()  # heard again, which the book does not yet know


class SilenceWatch:
    def __init__(
        self,
        machine: Machine,
        standing: Mapping[str, Alarm],
        saved: SavedSilence,
        since: int,
        now: int,
        patience_ms: int,
        stopped: bool,
    ) -> None:
        """Nothing was read between `since` and `now`. At a reload they are the same."""
        signals = machine.signals
        self._machine, self._started = machine, now
        self._rhythm = Rhythm(machine, patience_ms, saved.usual_gaps, saved.pauses)
        self.last_good = np.full(len(signals), now, np.int64)
        self.last_value = np.full(len(signals), np.nan)
        quiets = [saved.long_quiets.get(signal.name, 0) for signal in signals]
        self._waiting_from: Times = now - np.array(quiets, np.int64)
        for at, signal in enumerate(signals):
            if since == now and (latest := saved.latest.get(signal.identity)):
                self._waiting_from[at], self.last_good[at], self.last_value[at] = latest
        self._bad = np.zeros(len(signals), bool)  # the latest reading was bad
        self._held = np.zeros(len(signals), bool)  # its source vouches for the last value
        self._was_held = np.zeros(len(signals), bool)  # since its latest good reading
        self._origins = {at: machine.origins(at) for at, s in enumerate(signals) if s.formula}
        self._silent_from: dict[int, int] = {}
        self._ended: list[tuple[int, int, int]] = []  # silences, since the last advance
        self._why: dict[int, str] = {}
        self._source_causes: dict[str, tuple[str | None, Mapping[int, str]]] = {}
        self._source_held: dict[str, Collection[int]] = {}
        self.no_data = NoData(machine, standing, self._waiting_from, stopped, self._cause)
        self._silent = np.zeros(len(signals), bool)
        self._silent[self.no_data.reported()] = True
        for at in self.no_data.reported():
            if signals[at].name in saved.returned:
                self._silent[at] = False
                self.no_data.turn(now, at, None)

    def report_source(
        self, source: str, problem: str | None, causes: Mapping[int, str], held: Collection[int]
    ) -> None:
        self._source_causes[source] = problem, causes
        if held != (earlier := self._source_held.get(source, ())):
            self._source_held[source] = held
            self._held[list(earlier)] = False
            signals = self._machine.signals
            self._held[[at for at in held if signals[at].stale_after_ms is None]] = True

    def ingest(self, block: Block, heard: Times) -> None:
        """Silence goes by arrival, so a sensor whose own clock lags is not taken for dead."""
        bad = np.isnan(block.values)
        self._bad[block.signals] = bad
        self._why.update(block.problems)
        (good,) = (~bad).nonzero()
        if not len(good):
            return
        short = np.min_scalar_type(len(self._bad))  # which sorts in linear time
        good = good[block.signals[good].astype(short).argsort(kind="stable")]
        signals, times = block.signals[good], heard[good]
        first, before = np.empty(len(good), bool), self._waiting_from[signals]
        first[0], first[1:] = True, signals[1:] != signals[:-1]
        np.copyto(before[1:], times[:-1], where=~first[1:])
        # Neither the wait for a first reading nor a value that was held shows a period.
        measured = ~(first & (np.isnan(self.last_value[signals]) | self._was_held[signals]))
        waits = self._rhythm.observe(signals, before, times, measured)
        returning = first & self._silent[signals]
        for at in (returning | (times - before > waits)).nonzero()[0].tolist():
            position, since = int(signals[at]), int(before[at])
            if not returning[at]:
                self.no_data.turn(since + int(waits[at]), position, since)
            self.no_data.turn(int(times[at]), position, None)
            began = (
                self._silent_from.pop(position, LONG_AGO) if returning[at] else since + waits[at]
            )
            self._ended.append((position, int(began), int(times[at])))
        self._silent[signals] = self._was_held[signals] = False
        self.last_good[signals] = self._waiting_from[signals] = times
        self.last_value[signals] = block.values[good]

    def advance(self, now: int) -> list[Finding]:
        self._notice_silence(now)
        self._ended.clear()
        return self.no_data.advance(now)

    def was_silent(self, position: int, times: Times) -> NDArray[np.bool_]:
        """At times within the block just ingested. A formula is silent if any input is."""
        origins, silent = self._origins.get(position, [position]), np.zeros(len(times), bool)
        if len(times) and (times[-1] - self._waiting_from >= self._rhythm.shortest_wait).any():
            self._notice_silence(int(times[-1]))
        for origin, began, ended in self._ended:
            if origin in origins:
                silent |= (began <= times) & (times < ended)
        for origin in origins:
            if self._silent[origin]:
                silent |= self._silent_from.get(origin, LONG_AGO) <= times
        return silent

    def save(self, now: int) -> SavedSilence:
        signals, reported = self._machine.signals, self.no_data.reported()
        quiet_for = now - self._waiting_from
        quiet_for[reported] = 0
        long = np.flatnonzero(quiet_for > PATIENCE_MS).tolist()
        columns = self._waiting_from.tolist(), self.last_good.tolist(), self.last_value.tolist()
        return SavedSilence(
            *self._rhythm.save(),
            long_quiets={signals[at].name: int(quiet_for[at]) for at in long},
            latest=dict(
                zip((s.identity for s in signals), zip(*columns, strict=True), strict=True)
            ),
            returned=tuple(signals[at].name for at in reported if not self._silent[at]),
        )

    def recall_heard(self, stored: Block) -> None:
        """These came after it was saved, so their signals have not been quiet for so long."""
        heard = stored.signals[~np.isnan(stored.values)]
        self._waiting_from[heard] = np.maximum(self._waiting_from[heard], self._started)

    def still_holding(self, last: Block, now: int) -> Block:
        """Those of these last readings whose signals would not have fallen silent since."""
        waits = self._rhythm.waits(last.signals, last.times, np.zeros(len(last), bool))
        return last.take((now - last.times < waits) & ~self._silent[last.signals])

    def vouched_values(self) -> NDArray[np.float64] | None:
        """NaN where no source says that the last value still holds, or None if none does."""
        if not any(self._source_held.values()):
            return None
        held = self._held & ~self._silent
        for position, origins in self._origins.items():
            held[position] = held[origins].all()
        return np.where(held & ~self._bad, self.last_value, np.nan)

    def excuse(self, span_ms: int) -> None:
        """For so long the gateway was not listening."""
        self._waiting_from[~self._silent] += span_ms

    def shift(self, step: int) -> None:
        self._started += step
        self.last_good += step
        self._waiting_from += step
        self._silent_from, self._ended = {}, []
        self._rhythm.shift(step)
        self.no_data.shift(step)

    def unwell(self) -> dict[int, tuple[SignalState, str]]:
        """The signals with no current value, and why."""
        unheard = np.isnan(self.last_value)
        found: dict[int, tuple[SignalState, str]] = {}
        for position in (self._bad | self._silent | unheard).nonzero()[0].tolist():
            quiet = "nothing received yet" if unheard[position] else "no new reading"
            state: SignalState = "bad" if self._bad[position] else "stale"
            found[position] = state, self._cause(position) or quiet
        for position, origins in self._origins.items():
            if position not in found and self._silent[origins].any():
                found[position] = "stale", "an input has no new reading"
        return found

    def _cause(self, position: int) -> str | None:
        source = self._machine.signals[position].source
        problem, causes = self._source_causes.get(source, (None, {}))
        own = self._why.get(position) if self._bad[position] else None
        return problem or causes.get(position) or own

    def _notice_silence(self, now: int) -> None:
        if any(self._source_held.values()):
            held = self._held & ~self._bad & ~self._silent
            self._waiting_from[held], self._was_held[held] = now, True
        quiet_for = now - self._waiting_from
        (overdue,) = ((quiet_for >= self._rhythm.shortest_wait) & ~self._silent).nonzero()
        if not len(overdue):
            return
        failing = np.array([bool(self._cause(at)) for at in overdue.tolist()])
        waits = self._rhythm.waits(overdue, self._waiting_from[overdue], failing)
        announced = self._was_held[overdue] & (failing | self._bad[overdue])
        waits = np.minimum(waits, np.where(announced, FAILING_PATIENCE_MS, math.inf)).astype(int)
        for position, wait in zip(overdue.tolist(), waits.tolist(), strict=True):
            if quiet_for[position] >= wait:
                since = int(self._waiting_from[position])
                self._silent[position], self._silent_from[position] = True, since + wait
                self.no_data.turn(since + wait, position, since)
