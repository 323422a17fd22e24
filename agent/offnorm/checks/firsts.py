"""Which alarms are learned when they end: what the learning period was too short to show.

A machine has its first weekend, stop, start or season ahead of it. Each is raised, since it may be
a fault, and is learned only if it ends or ebbs by itself.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from offnorm.checks.ebb import Ebb
from offnorm.checks.spell import Spell
from offnorm.signals.arrays import Flags, Floats
from offnorm.times import DAY, HOUR, MINUTE

YOUNG_MS = 9 * DAY
WEEKEND_MS = 18 * HOUR, 4 * DAY
SHORTEST_STOP_MS = HOUR  # a briefer stop or start is likelier to be a fault
SHUT_DOWN_MS = 10 * MINUTE  # the most that it takes, and the least stop after it
STOPPED = 0.05  # of its working level, for a signal that is at 0
WORKING = 0.3  # the same, for the mean of one that seldom is
BEYOND = 0.15, -0.01  # of its range beyond its records: at first, and once that is learned
HIGHER = 3  # signals
MODULATING = 4  # different values, which a fault bit never has
LULLS = 6
IDLE = 0.8  # of its samples at 0, for a signal that works only on demand
SLIGHT = 0.25, 0.2  # of its highest, under which so many of its other samples must lie
_SATURDAY = 2  # days after the Thursday on which time began


class First(IntEnum):
    NONE = 0
    STAGE = 1
    STOP = 2
    START = 3
    WEEKEND = 4
    SEASON = 5
    SHUT_DOWN = 6
    WEATHER = 7
    EBB = 8


_BACK = "back to normal. This is taken for"
ENDINGS = {
    First.NONE: "",
    First.STAGE: f"{_BACK} another stage, which has come twice and now counts as normal",
    First.STOP: f"{_BACK} the machine's first stop, which now counts as normal",
    First.START: f"{_BACK} the machine's first start, so it is learned afresh",
    First.WEEKEND: f"{_BACK} the machine's first weekend, which now counts as normal",
    First.SHUT_DOWN: f"{_BACK} the machine's first shut-down, which now counts as normal",
    First.SEASON: "taken to be in a first season, so this now counts as normal",
    First.WEATHER: "swaying over days as the weather does, so this now counts as normal",
    First.EBB: "going back week by week, as after a season, so this now counts as normal",
}
OF_WEATHER = First.SEASON, First.WEATHER, First.EBB
UNFITTED = First.WEEKEND, First.WEATHER, First.EBB  # no load will explain these


class Snapshot(NamedTuple):
    """By signal."""

    latest: Floats
    low: Floats  # records
    high: Floats
    usual: Floats  # its mean; NaN on a machine without a load
    causes: Flags  # one of these must show a stage: the conditions, if there are any


class Firsts(Struct):
    """What speaks for one signal's alarm being such a first."""

    earlier: First = First.NONE  # the machine's stage during its last alarm
    stage: First = First.NONE
    unstopped: bool = False  # the machine has `running`, and had never stopped
    broken: bool = False  # it began by breaking a close relation, with no other signal out
    worked: bool = False  # the machine has been seen at work since the alarm began
    started: float = 0  # the sum of the signals that had never left 0, when last looked at
    values: set[float] | None = None  # its first, if it may be starting its season of work
    peak: float = 0
    lulls: int = 0  # times that it has fallen to half of that
    ebb: Ebb | None = None
    spell: Spell | None = None

    def join(self, other: "Firsts") -> None:
        """A slow signal goes out late, when the others have stopped showing anything new."""
        if other.stage:
            self.stage, self.earlier = First.STAGE, max(self.earlier, other.earlier)

    def note_stage(self, now: Snapshot, own: int | None) -> None:
        """`own` is the signal in alarm, or None if that is out only against its load."""
        latest, low, high = now.latest, now.low, now.high
        with np.errstate(invalid="ignore"):
            reach = BEYOND[bool(self.earlier)] * (high - low)
            below, above = latest < low - reach, (latest > high + reach) & (high != 0)
            known = own is not None and (latest <= high - BEYOND[1] * (high - low))[own]
        # Others may have learned a stop that is new to this signal, or longer than any before.
        at_zero, seldom = np.abs(latest) < STOPPED * high, now.usual > WORKING * high
        self.worked |= not (at_zero & seldom).any()
        unusual = below | seldom & (known and not self.worked)
        # A fault that shows under load comes and goes as a higher stage does, but in fewer signals.
        signs = below | above & ((below | above).sum() >= HIGHER)
        self._note(First.STAGE, signs & (~np.isnan(now.usual) | bool(self.earlier)), now)
        self._note(First.STOP, unusual & at_zero, now)

    def note_start(self, now: Snapshot) -> None:
        """A fault's bit and code leave 0 together too, but then hold still."""
        started = np.isfinite(now.high)
        started &= np.fmax(now.high, -now.low) < STOPPED * np.abs(now.latest)
        if started.sum() > 1:
            before, self.started = self.started, float(now.latest[started].sum())
            self._note(First.START, started & (before not in (0, self.started)), now)

    def note_value(self, value: float) -> None:
        if self.values is None:
            return
        if len(self.values) < MODULATING:
            self.values.add(value)
        lull = value < self.peak / 2
        self.peak, self.lulls = value if lull else max(self.peak, value), self.lulls + lull

    def is_weather(self, lasted: float) -> bool:
        """The next spell may come before the signal has been calm for long enough."""
        passed = lasted >= DAY and self.spell and self.spell.has_passed()
        return bool(passed or (self.ebb and (self.ebb.ebbed or self.ebb.reach)))

    def is_in_season(self, record: float, lasted: float) -> bool:
        """It comes and goes, as a demand does and a leak does not, and may not rest for months.
        One that has worked before may be at fault, so its alarm must end by itself."""
        varies = self.lulls >= LULLS and len(self.values or ()) >= MODULATING
        return varies and lasted >= DAY and record < STOPPED * self.peak

    def lesson(self, age: int, since: int, until: int, lasted: float) -> First:
        """Of an alarm that ended by itself at this age of its signal, after so much running."""
        if self.stage >= First.STOP and lasted >= SHORTEST_STOP_MS:
            return self.stage
        if self.unstopped and lasted < SHUT_DOWN_MS and until - since > lasted + SHUT_DOWN_MS:
            return First.SHUT_DOWN
        if self.stage and self.earlier:
            return min(self.stage, First.STOP)
        as_ever = self.broken and self.worked and not self.stage  # but for this one signal
        if may_be_the_weekend(age, since, until) and not as_ever:
            return First.WEEKEND
        if self.ebb and (self.ebb.reach or self.ebb.ebbed):
            return First.WEATHER if self.ebb.reach else First.EBB
        passed = self.spell and self.spell.has_passed()
        return First.SEASON if passed or len(self.values or ()) >= MODULATING else First.NONE

    def _note(self, stage: First, signs: Flags, now: Snapshot) -> None:
        if signs.sum() > 1 and signs[now.causes].any():
            self.stage = max(self.stage, stage)


def values_on_demand(samples: Floats) -> set[float] | None:
    """Those at which a signal has worked, if it does so only as the load asks, such as a heating
    valve. So far it has then shown the very tail of its range."""
    working = samples[samples != 0]
    if not len(working):
        return set()
    slight = (working < SLIGHT[0] * working.max()).mean() >= SLIGHT[1]
    idle = len(working) <= (1 - IDLE) * len(samples)
    return set(working[:MODULATING].tolist()) if idle and slight else None


def is_young(age: float) -> bool:
    """A machine that is watched after less than a day is being tried out."""
    return DAY <= age <= YOUNG_MS


def may_be_the_weekend(age: int, since: int, until: int) -> bool:
    day = ((since + until) // 2 / DAY - _SATURDAY) % 7
    near = day < 2.5 or day > 6  # in any zone, and where Friday is free
    return age <= YOUNG_MS and near and WEEKEND_MS[0] <= until - since <= WEEKEND_MS[1]
