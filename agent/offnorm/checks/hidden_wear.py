"""Wear that late weather hides, by cancelling it or by swaying further than it goes."""

import numpy as np

from offnorm.checks.expected.daily import HALVES
from offnorm.checks.expected.relations import Relations
from offnorm.checks.inertia import (
    ANY,
    KEPT,
    LEFT_OVER,
    LIKELY,
    OWN,
    PROMPT,
    SPAN,
    SURE,
    Inertia,
    sways,
)
from offnorm.checks.late_weather import follow_late
from offnorm.checks.weeks import REFERENCE
from offnorm.signals.arrays import Column, Flags, Floats, PerSignal

SELDOM = 4 * HALVES  # half-days between searches for a cause, and between fits that show no lag
WANDER = 8.0  # times the sways that the weather leaves, which the signal may go by itself
FADING = 0.9  # of what was owed, with each fit, since one fit may take too short a lag
HIDES = 2.0  # times the swing that comes late: more wear than that shows by itself
YEAR = 730  # half-days


class HiddenWear(PerSignal):
    shift = Column(0.0, dtype=np.float32)  # it stays where it was for as long as that is plausible
    wander = Column(0.0, dtype=np.float32)
    owed = Column(0.0, dtype=np.float32)  # to the weather before the reference, which nobody saw
    period = Column(HALVES, dtype=np.int8)  # half-days between fits
    account = Column(ANY, dtype=np.int8)  # the best, as trying all of them is dear
    calm = Column(0, dtype=np.int8)  # half-days since an alarm spoiled one, up to a week

    def __init__(self, count: int, relations: Relations, inertia: Inertia) -> None:
        super().__init__(count)
        self._relations, self._inertia = relations, inertia

    def at_load(self) -> Flags:
        return np.asarray(self._relations.followers() | self._relations.declared)

    def close_half_day(self, half_day: int, judged: Flags, spoiled: Flags, drifting: Flags) -> None:
        """The signals take turns, so that few are fitted at once."""
        self.calm[:] = np.where(spoiled, 0, (self.calm + 1).clip(max=HALVES))
        turns = half_day + np.arange(len(judged))
        self.account[turns % SELDOM == 0] = ANY
        turns %= np.where(drifting, SPAN, self.period)
        at_load = self.at_load()
        for signal in np.flatnonzero(judged & (self.calm == HALVES) & (turns == 0)).tolist():
            self._fit(signal, LEFT_OVER if at_load[signal] else OWN)

    def tolerance(self, floor: Floats, firm: Floats, unexplained: float) -> Floats:
        """`unexplained` is the share of what has moved a signal, by which a fit may be off."""
        wander = np.fmin(self.wander, np.where(self._relations.followers(PROMPT), firm, np.inf))
        moved = np.abs(self._inertia.shifts()[:, OWN] - self.shift)
        return np.asarray(np.fmax(floor, wander) + np.fmax(unexplained * moved, self.owed))

    def _fit(self, signal: int, level: int) -> None:
        inertia = self._inertia
        found = inertia.best_fit(signal, level, self.account.item(signal))
        self.period[signal] = HALVES if found and found.late.evidence > LIKELY[0] else SELDOM
        if not found:
            return
        self.account[signal], account, late = found
        shifts = inertia.last_week(signal, level, late.plausible)
        # A signal that runs ahead of its supposed cause is the cause itself.
        if late.evidence < SURE or late.gain * late.late_gain < 0:
            shifts = np.append(shifts, 0)
        else:
            self.wander[signal] = WANDER * sways(late.left)
            self.owed[signal] = max(late.owed, FADING * self.owed[signal])
            if not self._relations.followers(PROMPT)[signal]:
                loads = [*account.loads, *_year(inertia.ages.item(signal, level))]
                rival = follow_late(account.means, account.cause, loads)
                others = inertia.last_week(signal, level, rival.plausible) if rival else 0
                shifts = np.append(shifts, others)
        most = HIDES * abs(late.late_gain) * (np.nanmax(account.cause) - np.nanmin(account.cause))
        shifts = shifts.clip(-most, most)
        self.shift[signal] = self.shift[signal].clip(np.nanmin(shifts), np.nanmax(shifts))


def _year(age: int) -> tuple[Floats, Floats]:
    """A season that no spell hastens, from where it was during the reference."""
    angles = 2 * np.pi / YEAR * (age - REFERENCE / 2 - SPAN * np.arange(KEPT, 0, -1))
    return np.sin(angles), np.cos(angles) - 1
