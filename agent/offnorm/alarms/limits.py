"""Fixed high and low limits, with an on-delay and a deadband."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.findings import Change, Finding, SignalValue
from offnorm.alarms.wording import quantity
from offnorm.config.settings import Limits, Machine, Signal
from offnorm.times import MINUTE, SECOND
from offnorm_drivers.block import Block

READINGS_IN_A_ROW = 3
DELAY_MS = 5 * SECOND
DEADBAND_SHARE = 0.01
# A derived deadband can cover the normal value (50.0 Hz under a limit of 50.2), and an alarm
# that could never clear would hide the next one.
QUIET_READINGS, QUIET_MS = 10, 5 * MINUTE
TRACE_LENGTH = 10


class _Run:
    """Readings in a row that meet some condition."""

    def __init__(self) -> None:
        self.count = 0
        self.since = 0

    def add(self, holds: bool, time: int) -> None:
        if holds and not self.count:
            self.since = time
        self.count = self.count + 1 if holds else 0


class _Limit:
    def __init__(self, signal: Signal, limits: Limits, side: Literal["high", "low"], level: float):
        self.key = f"{signal.name}:{side}"
        self.active = False
        self.due: int | None = None  # when the delay runs out if no reading says otherwise
        self._signal, self._limits, self._side, self._level = signal, limits, side, level
        self._sign = 1 if side == "high" else -1
        self._deadband = _deadband(limits, level)
        self._beyond, self._inside, self._clear = _Run(), _Run(), _Run()
        self._trace: deque[float] = deque(maxlen=TRACE_LENGTH)
        self._next_expected = 0

    @property
    def busy(self) -> bool:
        return self.active or self._beyond.count > 0

    def read(self, time: int, value: float, interval: int, muted: bool) -> Finding | None:
        excess = (value - self._level) * self._sign
        self._beyond.add(excess > 0 and not muted, time)
        self._inside.add(excess <= 0, time)
        self._clear.add(excess <= -self._deadband, time)
        self._next_expected = time + interval // 2
        self.due = None
        if not self.busy:
            self._trace.clear()
            return None
        self._trace.append(value)
        if self.active:
            return self._change("cleared", time) if self._has_cleared(time) else None
        delay = self._limits.delay_ms
        self.due = self._beyond.since + (DELAY_MS if delay is None else delay)
        if time >= self.due or (delay is None and self._beyond.count >= READINGS_IN_A_ROW):
            return self._change("raised", time)
        return None

    def miss(self, time: int) -> None:
        """A bad reading must not confirm, so it stops the timer.

        An empty cell well before the signal's next reading is only another source's row.
        """
        if time >= self._next_expected:
            self.due = None

    def expire(self, now: int) -> Finding | None:
        return None if self.due is None or now < self.due else self._change("raised", self.due)

    def shift(self, step: int) -> None:
        for run in (self._beyond, self._inside, self._clear):
            run.since += step
        self._next_expected += step
        if self.due is not None:
            self.due += step

    def _has_cleared(self, time: int) -> bool:
        clear, inside = self._clear, self._inside
        if clear.count >= READINGS_IN_A_ROW or (clear.count and time - clear.since >= DELAY_MS):
            return True
        quiet = inside.count >= QUIET_READINGS and time - inside.since >= QUIET_MS
        return quiet and self._limits.deadband is None

    def _change(self, change: Change, time: int) -> Finding:
        self.active, self.due = change == "raised", None
        name, units, value = self._signal.name, self._signal.units, self._trace[-1]
        where = ("above" if self._side == "high" else "below") if self.active else "back within"
        limit = f"its {self._side} limit of {quantity(self._level, units)}"
        run = self._beyond if self.active else self._inside
        finding = Finding(
            change=change,
            kind="limit",
            key=self.key,
            at=time,
            since=run.since,
            message=f"{name} is {quantity(value, units)}, {where} {limit}.",
            signals=(SignalValue(name, value, self._level, units),),
            evidence={
                "reasons": [f"Readings in a row {where} {limit}: {run.count}."],
                "trace": {name: list(self._trace)},
            },
        )
        if not self.active:
            self._trace.clear()
        return finding


def _deadband(limits: Limits, level: float) -> float:
    if limits.deadband is not None:
        return limits.deadband
    if limits.high is None or limits.low is None:
        return DEADBAND_SHARE * abs(level)
    span = limits.high - limits.low
    return min(DEADBAND_SHARE * max(abs(level), span), span / 10)


class LimitWatch:
    """One machine's limits. Arrays pick out the few signals that need a closer look."""

    def __init__(self, machine: Machine, standing: Iterable[str]) -> None:
        count = len(machine.signals)
        self._machine = machine
        self._high, self._low = np.full(count, np.inf), np.full(count, -np.inf)
        self._last_good, self._lag = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._limits: dict[int, list[_Limit]] = {}
        for position, signal in enumerate(machine.signals):
            if limits := signal.limits:
                sides = self._limits[position] = []
                if limits.high is not None:
                    sides.append(_Limit(signal, limits, "high", limits.high))
                    self._high[position] = limits.high
                if limits.low is not None:
                    sides.append(_Limit(signal, limits, "low", limits.low))
                    self._low[position] = limits.low
        raised = set(standing)
        for sides in self._limits.values():
            for limit in sides:
                limit.active = limit.key in raised
        self._busy = {at for at, sides in self._limits.items() if any(s.busy for s in sides)}
        self._gated = {
            at for at, s in enumerate(machine.signals) if s.limits and s.limits.only_running
        }
        self._settled_at = -math.inf  # until a stop is seen, no limit is muted

    def standing(self) -> set[str]:
        return {limit.key for limit in self._busy_limits() if limit.active}

    def ingest(self, block: Block, arrivals: NDArray[np.int64]) -> list[Finding]:
        if not self._limits:
            return []
        signals, values = block.signals, block.values
        stopped = self._stopped(block) if self._gated else np.zeros(len(block), bool)
        beyond = (values > self._high[signals]) | (values < self._low[signals])
        findings = []
        for position in self._busy.union(signals[beyond].tolist()):
            own = signals == position
            muted = stopped[own] & (position in self._gated)
            readings = zip(
                block.times[own].tolist(), values[own].tolist(), muted.tolist(), strict=True
            )
            findings += self._follow(position, readings)
        good = ~np.isnan(values)
        self._last_good[signals[good]] = block.times[good]
        self._lag[signals] = arrivals - block.times
        return findings

    def advance(self, now: int) -> list[Finding]:
        """A delay runs on the signal's own clock, or one late reading would outlast it."""
        return [
            found
            for position in self._busy
            for limit in self._limits[position]
            if (found := limit.expire(now - int(self._lag[position])))
        ]

    def shift(self, step: int) -> None:
        self._last_good[self._last_good != 0] += step
        self._settled_at += step
        for limit in self._busy_limits():
            limit.shift(step)

    def _busy_limits(self) -> list[_Limit]:
        return [limit for position in self._busy for limit in self._limits[position]]

    def _follow(self, position: int, readings: Iterable[tuple[int, float, bool]]) -> list[Finding]:
        sides, last_good = self._limits[position], int(self._last_good[position])
        findings: list[Finding | None] = []
        for time, value, muted in readings:
            for limit in sides:
                if limit.due is not None:
                    findings.append(limit.expire(time - 1))
                if math.isnan(value):
                    limit.miss(time)
                elif found := limit.read(time, value, time - (last_good or time), muted):
                    findings.append(found)
            if not math.isnan(value):
                last_good = time
        self._busy.discard(position)
        if any(limit.busy for limit in sides):
            self._busy.add(position)
        return [finding for finding in findings if finding]

    def _stopped(self, block: Block) -> NDArray[np.bool_]:
        """For each reading, whether the machine was stopped or settling."""
        running = self._machine.detection.running
        if running is None:
            return np.zeros(len(block), bool)
        position = [signal.name for signal in self._machine.signals].index(running.signal)
        own = (block.signals == position) & ~np.isnan(block.values)
        times, settled_at = block.times[own], [self._settled_at]
        for time, value in zip(times.tolist(), block.values[own].tolist(), strict=True):
            if value <= running.above:
                self._settled_at = math.inf
            elif self._settled_at == math.inf:
                self._settled_at = time + running.settle_ms
            settled_at.append(self._settled_at)
        latest = np.searchsorted(times, block.times, side="right")
        return np.asarray(block.times < np.array(settled_at)[latest])
