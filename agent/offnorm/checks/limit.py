"""One side of a fixed limit, with its on-delay and deadband."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Literal

import numpy as np
from msgspec import Struct, field

from offnorm.alarms.findings import Change, Finding, SignalValue
from offnorm.alarms.wording import quantity
from offnorm.checks.rhythm import PATIENCE_MS, SHORTEST_WAIT_MS
from offnorm.config.settings import Limits, Signal
from offnorm.signals.coasting import Coasting
from offnorm.times import HOUR, MINUTE, SECOND

Side = Literal["high", "low"]

READINGS_IN_A_ROW = 3
DELAY_MS = 5 * SECOND
DEADBAND_SHARE = 0.01
# A signal that hovers at its limit widens a derived deadband to this many of its usual steps,
# since 1% of a limit of 0 is nothing. That is judged by its latest readings around the limit.
DEADBAND_STEPS, HOVERING_READINGS, HOVERING_CROSSINGS = 6, 30, 3
# A derived deadband can cover the normal value (50.0 Hz under a limit of 50.2), and an alarm
# that could never clear would hide the next one.
QUIET_READINGS, QUIET_MS = 10, 5 * MINUTE


class Streak(Struct):
    """Readings in a row that meet some condition."""

    count: int = 0
    since: int = 0

    def add(self, holds: bool, time: int) -> None:
        if holds and not self.count:
            self.since = time
        self.count = self.count + 1 if holds else 0


class SavedLimit(Struct):
    """`due` is by the gateway's clock, and the other times by the signal's own."""

    level: float
    clearing: bool  # whether these readings were followed in order to clear, or to raise
    due: int | None = None  # when that happens if no reading says otherwise
    beyond: Streak = field(default_factory=Streak)
    inside: Streak = field(default_factory=Streak)
    clear: Streak = field(default_factory=Streak)
    unknown_from: int | None = None
    unknown_ms: int = 0  # of the present streak, which does not count towards the delay
    # While a machine slows down, a limit that holds only for running is passed as a matter of
    # course. So a streak that began then is held back until the speed is steady.
    held_until: int | None = None
    latest: int = 0
    gap: int = 0  # before the latest reading
    trace: list[float] = []
    excesses: list[float] = []  # how far beyond it they were, also in earlier alarms


class Limit:
    def __init__(self, signal: Signal, limits: Limits, side: Side, level: float) -> None:
        self.key = f"{signal.name}:{side}"
        self.state = SavedLimit(level, clearing=False)
        self._signal, self._limits, self._side = signal, limits, side
        # A sensor that is not polled may say nothing more until its value changes.
        self._holds_value = signal.period_ms is None
        with np.errstate(over="ignore"):
            self._level_as_float32 = float(np.float32(level))
        self._sign = 1 if side == "high" else -1
        self._deadband = _deadband(limits, level)

    @property
    def awaits_no_reading(self) -> bool:
        """Its timer may run out with nothing more being said."""
        return self._holds_value and self.state.due is not None

    @property
    def busy(self) -> bool:
        return self.state.clearing or self.state.beyond.count > 0

    def resume(self, saved: SavedLimit, since: int, now: int) -> None:
        """Go on from `saved`, although nothing was read between these times."""
        if (saved.level, saved.clearing) != (self.state.level, self.state.clearing):
            return
        self.state = state = deepcopy(saved)
        if now < since:
            self.shift(now - since)
        elif now > since:
            if state.unknown_from is None:
                state.unknown_ms += now - since
            if self._holds_value and state.due is not None and now < state.due + PATIENCE_MS:
                state.due = max(state.due, now + max(SHORTEST_WAIT_MS, _next_reading_ms(state)))
            else:
                state.due = None

    def read(
        self, time: int, heard: int, trace: Sequence[float], muted: bool, coasting: Coasting | None
    ) -> Finding | None:
        """`trace` ends with this reading. `coasting` is given for an `only_running` limit."""
        state, value = self.state, trace[-1]
        # A device that holds 7.1 as float32 is at a limit of 7.1, not beyond it.
        excess = 0 if value == self._level_as_float32 else (value - state.level) * self._sign
        was_busy = self.busy
        if not state.beyond.count:
            state.unknown_ms = 0
        elif state.unknown_from is not None:
            state.unknown_ms += time - state.unknown_from
        state.beyond.add(excess > 0 and not muted, time)
        state.due = state.unknown_from = None
        if not self.busy:
            return None
        if not was_busy:
            state.latest, state.held_until = time, coasting.until(heard) if coasting else None
        state.gap, state.latest = time - state.latest, time
        state.trace = list(trace)
        state.excesses = [*state.excesses, excess][-HOVERING_READINGS:]
        state.inside.add(excess <= 0, time)
        noise = self._noise() if excess <= -self._deadband else 0
        state.clear.add(excess <= -max(self._deadband, noise), time)
        left = self._left_to_clear(time, noise) if state.clearing else self._left_to_raise(time)
        if left is not None and left <= 0 and heard >= (state.held_until or heard):
            return self._change(heard)
        if left is not None and (self._holds_value or not state.clearing):
            state.due = heard + left
        return None

    def miss(self, time: int) -> None:
        """A bad reading must neither confirm nor clear, so it stops the timer."""
        self.state.due = None
        if self.state.unknown_from is None:
            self.state.unknown_from = time

    def follow_speed(self, heard: int, coasting: Coasting) -> None:
        state = self.state
        if state.beyond.count and state.held_until is not None:
            state.held_until = coasting.until(heard) if heard <= state.held_until else None
            if state.due is not None:
                state.due = max(state.due, heard)

    def stop(self, heard: int) -> Finding | None:
        state, name = self.state, self._signal.name
        state.beyond.count, state.due = 0, None
        if not state.clearing:
            return None
        state.clearing = False
        message = f"The machine has stopped, so the {self._side} limit of {name} no longer applies."
        return Finding(
            change="cleared", kind="limit", key=self.key, at=heard, since=heard, message=message
        )

    def expire(self, now: int) -> Finding | None:
        if (due := self.state.due) is None:
            return None
        due = max(due, self.state.held_until or due)
        return self._change(due) if due <= now else None

    def shift(self, step: int) -> None:
        state = self.state
        state.latest += step
        for streak in (state.beyond, state.inside, state.clear):
            streak.since += step
        if state.unknown_from is not None:
            state.unknown_from += step
        if state.due is not None:
            state.due += step
        if state.held_until is not None:
            state.held_until += step

    def _noise(self) -> float:
        """0 unless it hovers. A jump across the limit, as of a contact, is not noise."""
        excesses = self.state.excesses
        crossings = sum((one > 0) != (other > 0) for one, other in pairwise(excesses))
        if self._limits.deadband is not None or crossings < HOVERING_CROSSINGS:
            return 0
        sides = ([one for one in excesses if (one > 0) == beyond] for beyond in (True, False))
        steps = sorted(abs(one - other) for side in sides for one, other in pairwise(side))
        step = steps[(len(steps) - 1) // 2]
        return DEADBAND_STEPS * step if 2 * min(map(abs, excesses)) < step else 0

    def _left_to_raise(self, time: int) -> int:
        state, delay = self.state, self._limits.delay_ms
        if delay is None and state.beyond.count >= READINGS_IN_A_ROW:
            return 0
        return state.beyond.since + state.unknown_ms + (DELAY_MS if delay is None else delay) - time

    def _left_to_clear(self, time: int, noise: float) -> int | None:
        clear, inside = self.state.clear, self.state.inside
        derived = self._limits.deadband is None
        if derived and inside.count >= QUIET_READINGS and time - inside.since >= QUIET_MS:
            return 0
        if clear.count >= READINGS_IN_A_ROW or (clear.count and time - clear.since >= DELAY_MS):
            return 0
        if clear.count and not noise:
            return clear.since + DELAY_MS - time
        return max(QUIET_MS, _next_reading_ms(self.state)) if derived and inside.count else None

    def _change(self, time: int) -> Finding:
        state = self.state
        change: Change = "cleared" if state.clearing else "raised"
        streak = state.inside if state.clearing else state.beyond
        side = "above" if self._side == "high" else "below"
        where = "back within" if state.clearing else side
        state.clearing, state.due, state.held_until = not state.clearing, None, None
        name, units, value = self._signal.name, self._signal.units, state.trace[-1]
        limit = f"its {self._side} limit of {quantity(state.level, units)}"
        return Finding(
            change=change,
            kind="limit",
            key=self.key,
            at=time,
            since=streak.since,
            message=f"{name} is {quantity(value, units)}, {where} {limit}.",
            signals=(SignalValue(name, value, state.level, units),),
            evidence={
                "reasons": [f"Readings in a row {where} {limit}: {streak.count}."],
                "trace": {name: list(state.trace)},
            },
        )


def _next_reading_ms(state: SavedLimit) -> int:
    """Within this, a sensor that has a period would report again."""
    return min(2 * state.gap, 2 * HOUR)


def _deadband(limits: Limits, level: float) -> float:
    if limits.deadband is not None:
        return limits.deadband
    if limits.high is None or limits.low is None:
        return DEADBAND_SHARE * abs(level)
    span = limits.high - limits.low
    return min(DEADBAND_SHARE * max(abs(level), span), span / 10)
