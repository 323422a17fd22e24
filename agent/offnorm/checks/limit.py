"""One side of a fixed limit, with its on-delay and deadband."""

from collections import deque
from itertools import pairwise
from typing import Literal

import numpy as np

from offnorm.alarms.findings import Change, Finding, SignalValue
from offnorm.alarms.wording import quantity
from offnorm.config.settings import Limits, Signal
from offnorm.times import MINUTE, SECOND

READINGS_IN_A_ROW = 3
DELAY_MS = 5 * SECOND
DEADBAND_SHARE = 0.01
DEADBAND_STEPS = 3  # of the usual step between readings, since 1% of a limit of 0 is nothing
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


class Limit:
    def __init__(self, signal: Signal, limits: Limits, side: Literal["high", "low"], level: float):
        self.key = f"{signal.name}:{side}"
        self.active = False
        self.due: int | None = None  # when the delay runs out if no reading says otherwise
        self.level = level
        self._signal, self._limits, self._side = signal, limits, side
        with np.errstate(over="ignore"):
            self._level_as_float32 = float(np.float32(level))
        self._sign = 1 if side == "high" else -1
        self._deadband = _deadband(limits, level)
        self._beyond, self._inside, self._clear = _Run(), _Run(), _Run()
        self._trace: deque[float] = deque(maxlen=TRACE_LENGTH)
        self._unknown_from: int | None = None
        self._unknown_ms = 0  # of the present run, which does not count towards the delay

    @property
    def busy(self) -> bool:
        return self.active or self._beyond.count > 0

    def read(self, time: int, value: float, muted: bool) -> Finding | None:
        # A device that holds 7.1 as float32 is at a limit of 7.1, not beyond it.
        excess = 0 if value == self._level_as_float32 else (value - self.level) * self._sign
        if not self._beyond.count:
            self._unknown_ms = 0
        elif self._unknown_from is not None:
            self._unknown_ms += time - self._unknown_from
        self._beyond.add(excess > 0 and not muted, time)
        self._inside.add(excess <= 0, time)
        self.due = self._unknown_from = None
        if not self.busy:
            self._trace.clear()
            return None
        self._trace.append(value)
        self._clear.add(excess <= -self._deadband and excess <= -self._noise(), time)
        if self.active:
            return self._change("cleared", time) if self._has_cleared(time) else None
        delay = self._limits.delay_ms
        self.due = self._beyond.since + self._unknown_ms + (DELAY_MS if delay is None else delay)
        if time >= self.due or (delay is None and self._beyond.count >= READINGS_IN_A_ROW):
            return self._change("raised", time)
        return None

    def miss(self, time: int) -> None:
        """A bad reading must not confirm, so it stops the timer."""
        self.due = None
        if self._unknown_from is None:
            self._unknown_from = time

    def expire(self, now: int) -> Finding | None:
        return None if self.due is None or now < self.due else self._change("raised", self.due)

    def shift(self, step: int) -> None:
        for run in (self._beyond, self._inside, self._clear):
            run.since += step
        if self._unknown_from is not None:
            self._unknown_from += step
        if self.due is not None:
            self.due += step

    def _noise(self) -> float:
        """Widens a derived deadband. A lone jump, as of a contact, is not noise."""
        steps = sorted(abs(after - before) for before, after in pairwise(self._trace))
        if self._limits.deadband is not None or len(steps) < 2:
            return 0
        return DEADBAND_STEPS * steps[(len(steps) - 1) // 2]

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
        limit = f"its {self._side} limit of {quantity(self.level, units)}"
        run = self._beyond if self.active else self._inside
        finding = Finding(
            change=change,
            kind="limit",
            key=self.key,
            at=time,
            since=run.since,
            message=f"{name} is {quantity(value, units)}, {where} {limit}.",
            signals=(SignalValue(name, value, self.level, units),),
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
