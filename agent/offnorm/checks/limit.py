"""One side of a fixed limit, with its on-delay and deadband."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise

import numpy as np
from msgspec import Struct, field

from offnorm.alarms.findings import Change, Evidence, Finding, SignalValue
from offnorm.alarms.limit_incident import limit_key
from offnorm.alarms.wording import quantity
from offnorm.checks.rhythm import PATIENCE_MS, SHORTEST_WAIT_MS
from offnorm.checks.worsening import Worsening
from offnorm.config.settings import Limits, Severity, Signal
from offnorm.signals.coasting import Coasting
from offnorm.times import HOUR, MINUTE, SECOND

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
    own_due: int = 0  # the same, for readings that were held up
    came_late: bool = False  # the latest did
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
    worsening: Worsening | None = None  # while its alarm stands


class Limit:
    def __init__(self, signal: Signal, limits: Limits, name: str, severity: Severity) -> None:
        """`name` is its key in the config. `severity` is that of the signal's outer limits."""
        self.key, level = limit_key(signal.name, name), limits.levels()[name]
        self.name, side = name, name.removeprefix("warn_")
        self._words = f"{side} limit" if name == side else f"{side} warning limit"
        self._severity: Severity | None = (
            None if name == side or severity == "advisory" else "warning"
        )
        self.state = SavedLimit(level, clearing=False)
        self._signal, self._limits, self._side = signal, limits, side
        # A sensor that is not polled may say nothing more until its value changes.
        self._holds_value = signal.period_ms is None
        with np.errstate(over="ignore"):
            self._level_as_float32 = float(np.float32(level))
        self._sign = 1 if side == "high" else -1
        self._deadband = _deadband(limits, level)
        self._scale = min(abs(level) or _span(limits), _span(limits) or abs(level))

    def stand(self, value: float, now: int) -> None:
        """Its alarm stands, and has said this value."""
        excess = self._excess(value)
        self.state.clearing = True
        self.state.worsening = Worsening(excess, now, excess, shown=excess)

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
        told, self.state = self.state.worsening, deepcopy(saved)
        state = self.state
        if told and (worsening := state.worsening):
            worsening.told, worsening.due = max(worsening.told, told.told), None
            worsening.worst = max(worsening.worst, told.worst)
            worsening.shown, worsening.move_due = told.shown, None
        state.worsening = state.worsening or told
        if now < since:
            self.shift(now - since)
        elif now > since:
            if state.unknown_from is None:
                state.unknown_ms += now - since
            if self._holds_value and state.due is not None and now < state.due + PATIENCE_MS:
                # A delay that spans several readings is not to run out before the next is heard.
                spans = not state.clearing and state.gap < (self._limits.delay_ms or 0)
                wait = max(SHORTEST_WAIT_MS, _next_reading_ms(state) * spans)
                state.due = max(state.due, now + wait)
            else:
                state.due = None

    def read(
        self, time: int, heard: int, trace: Sequence[float], muted: bool, coasting: Coasting | None
    ) -> Finding | None:
        """`trace` ends with this reading. `coasting` is given for an `only_running` limit."""
        state, excess = self.state, self._excess(trace[-1])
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
            state.due, state.own_due, state.came_late = heard + left, time + left, heard > time
        if state.worsening and not muted:
            state.worsening.follow(excess, self._scale, heard, _next_reading_ms(state))
        return self._update(heard, fresh=True)

    def hold(self, trace: Sequence[float], now: int) -> Finding | None:
        """`trace` ends with a sensor's last word, which this may or may not have read."""
        state = self.state
        if ((self._excess(trace[-1]) > 0) != state.clearing) == (state.due is not None):
            return None  # it is where that leads, or on its way there
        state.beyond.count = state.clear.count = 0
        return self.read(now, now, trace, False, None)

    def miss(self, time: int) -> None:
        """A bad reading must neither confirm nor clear, so it stops the timer."""
        self.state.due = None
        if self.state.worsening:
            self.state.worsening.move_due = None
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
        state.clearing, state.worsening = False, None
        message = f"The machine has stopped, so the {self._words} of {name} no longer applies."
        return Finding(
            change="cleared", kind="limit", key=self.key, at=heard, since=heard, message=message
        )

    def expire(self, now: int) -> Finding | None:
        if (due := self.state.due) is None:
            return self._update(now, fresh=False)
        due = max(due, self.state.held_until or due)
        return self._change(due) if due <= now else None

    def catch_up(self, time: int, heard: int) -> Finding | None:
        """Before a reading: had it and the last come on time, the timer may have run out."""
        state = self.state
        was_held_up = self.awaits_no_reading and (state.came_late or heard > time)
        is_over = state.own_due < time and heard >= (state.held_until or heard)
        return self._change(heard) if was_held_up and is_over else None

    def present(self, now: int) -> Finding | None:
        """Its standing alarm, in the words of the latest reading."""
        return self._finding("updated", now) if self.state.clearing and self.state.trace else None

    def shift(self, step: int) -> None:
        state = self.state
        if state.worsening:
            state.worsening.shift(step)
        state.latest += step
        state.own_due += step
        for streak in (state.beyond, state.inside, state.clear):
            streak.since += step
        if state.unknown_from is not None:
            state.unknown_from += step
        if state.due is not None:
            state.due += step
        if state.held_until is not None:
            state.held_until += step

    def _excess(self, value: float) -> float:
        # A device that holds 7.1 as float32 is at a limit of 7.1, not beyond it.
        return 0 if value == self._level_as_float32 else (value - self.state.level) * self._sign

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
        state.due = state.held_until = None
        if not state.clearing:
            self.stand(state.trace[-1], time)
            return self._finding("raised", time)
        cleared = self._finding("cleared", time)
        state.clearing, state.worsening = False, None
        return cleared

    def _update(self, now: int, fresh: bool) -> Finding | None:
        """Only a `fresh` reading, or one that still holds, tells that the value has moved."""
        if not (worsening := self.state.worsening):
            return None
        if (moved := worsening.move_due) and not self._holds_value:
            moved = max(moved, now) if fresh else None
        due = min(filter(None, (worsening.due, moved)), default=now + 1)
        if due > now:
            return None
        worsening.tell(self._excess(self.state.trace[-1]), self._scale, due)
        return self._finding("updated", due)

    def _finding(self, change: Change, time: int) -> Finding:
        state = self.state
        name, units, value = self._signal.name, self._signal.units, state.trace[-1]
        beyond = self._excess(value) > 0
        streak = state.beyond if beyond else state.inside
        where = ("above" if self._side == "high" else "below") if beyond else "back within"
        limit = f"its {self._words} of {quantity(state.level, units)}"
        message = f"{name} is {quantity(value, units)}, {where} {limit}"
        evidence: Evidence = {
            "reasons": [f"Readings in a row {where} {limit}: {streak.count}."],
            "trace": {name: list(state.trace)},
        }
        if change != "raised" and state.worsening:
            worst = float(f"{state.level + state.worsening.worst * self._sign:.15g}")
            evidence["worst"] = {name: worst}
            if change == "updated":
                message += f"; the worst so far is {quantity(worst, units)}"
        return Finding(
            change=change,
            kind="limit",
            key=self.key,
            at=time,
            since=streak.since,
            message=f"{message}.",
            signals=(SignalValue(name, value, state.level, units),),
            evidence=evidence,
            fixed_severity=self._severity,
        )


def _next_reading_ms(state: SavedLimit) -> int:
    """Within this, a sensor that has a period would report again."""
    return min(2 * state.gap, 2 * HOUR)


def _deadband(limits: Limits, level: float) -> float:
    if limits.deadband is not None:
        return limits.deadband
    if not (span := _span(limits)):
        return DEADBAND_SHARE * abs(level)
    return min(DEADBAND_SHARE * max(abs(level), span), span / 10)


def _span(limits: Limits) -> float:
    """Of the values that pass no limit, or 0 if they are bounded on one side only."""
    high, low = limits.first_high, limits.first_low
    return 0 if high is None or low is None else high - low
