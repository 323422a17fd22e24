"""A signal's last week against its first two, and how far it goes of its own accord."""

from dataclasses import dataclass

import numpy as np

from offnorm.checks.expected.daily import HALVES
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, share_of

WANDERS = 8.0  # times the wander from day to day in the first two weeks
WILDER = 1.5  # times that wander, beyond which the last week's own counts
LEAST_HALVES = 5
SWAYS = 6.0, 0.6  # times its sway: at first, and more with each week
FIRST_SWAY = 1.5  # wanders, which counts as one week's
SWAY_GROWTH, MOST_SWAY = 3.0, 6.0  # times what is known, that a week counts for; and wanders
SLOWNESS = 0.6, 3.0  # the least and the most that its sway counts for, in its wanders
REFERENCE = 2 * HALVES
SEASON = 365  # half-days, for which a signal may go on wandering away


@dataclass(frozen=True)
class Shifts:
    """In each signal's frame; NaN until there is a reference and a week to hold against it."""

    reference: Floats
    shift: Floats
    tolerance: Floats
    unrest: Floats  # what it has been seen to wander and take back, with no guess at more


class Weeks(PerSignal):
    """The mean of each half-day of the week."""

    reference = Column(np.nan, 2, HALVES, dtype=np.float32)
    age = Column(0)  # half-days since the first that was seen
    least = Column(np.nan)  # tolerance, from the noise during the reference
    week = Column(np.nan, HALVES, dtype=np.float32)
    earlier = Column(np.nan, 2, dtype=np.float32)  # the shifts of the last two whole weeks
    turn = Column(0.0, dtype=np.float32)  # the largest move that the next week took back
    # Weeks, and the sums of their sways (how far each is off the line through the two before it)
    # and of their wanders
    sways = Column(0.0, 3, dtype=np.float32)
    largest = Column(0.0, dtype=np.float32)  # sway, which may have been the onset of wear

    def add(
        self, half_day: int, means: Floats, least: Floats, chance: Floats, drifting: Flags
    ) -> Shifts:
        """`chance` is the wander that noise alone gives the means."""
        position, seen = half_day % HALVES, ~np.isnan(means)
        # The reference takes two calendar weeks from the first half-day seen, and is then frozen.
        # If a stop or an alarm took one of them, it goes on until there is enough of both.
        first, second = self.reference[:, 0], self.reference[:, 1]
        building = self.age < REFERENCE
        for week, wanted in ((second, ~np.isnan(first[:, position])), (first, True)):
            empty = building & seen & wanted & np.isnan(week[:, position])
            week[empty, position] = means[empty]
        lacking = (self.age == REFERENCE - 1) & ((~np.isnan(second)).sum(axis=1) < LEAST_HALVES)
        self.age += (seen | (self.age > 0)) & ~lacking
        self.least[building] = least[building]
        self.week[:, position] = means

        if np.isnan(self.week).all() or building.all():
            return Shifts(*np.full((4, len(means)), np.nan))

        reference = (first.astype(float) + second) / 2
        weekly = second.astype(float) - first
        # Taken from one day to the next, so that wear within the reference is no wander.
        daily = _wander(weekly)
        unrest = daily + self.turn
        # One week above the other is more wander where a signal wanders, but wear if it is steady.
        rise = middle(weekly)
        wander = daily + np.minimum(np.abs(rise), daily) / 2
        first_sway = FIRST_SWAY * np.fmax(wander - chance, 0)
        shifts = self.week - reference
        # Weather is wilder in some seasons than in those two weeks.
        lately = _wander(shifts)
        wander = np.where(np.isnan(wander), wander, np.fmax(wander, lately / WILDER))
        known = ~building & ((~np.isnan(shifts)).sum(axis=1) >= LEAST_HALVES)
        shift = np.where(known, middle(shifts), np.nan)
        first_week = self.age == REFERENCE + 1
        self.earlier[first_week] = rise[first_week, None] * [-0.5, 0.5]
        due = np.flatnonzero(~building & (self.age % HALVES == 0))
        most = SWAY_GROWTH * np.fmax(
            (self.sways[:, 1] + first_sway) / (self.sways[:, 0] + 1), wander
        )
        if len(due):
            self._close_week(due, shift[due], lately[due], most[due], drifting[due])

        # A season takes a signal the further, the more it sways from week to week, and the smoother
        # it is from day to day. What a steady signal sways by was a repair, or a passing fault.
        weeks, sways, wanders = self.sways.T
        sway = (first_sway + sways - self.largest) / weeks.clip(1)
        slowness = (sway * (weeks + 1) / (daily + wanders + 1e-30)).clip(*SLOWNESS)
        season = slowness * np.minimum(sway, MOST_SWAY * np.fmax(wander - chance, 0))
        season *= SWAYS[0] + SWAYS[1] * (np.minimum(self.age, SEASON) / HALVES - 2)
        tolerance = np.maximum(self.least, np.maximum(WANDERS * wander, season))
        return Shifts(middle(reference), shift, tolerance, unrest)

    def _close_week(
        self, due: Ints, shift: Floats, wander: Floats, most: Floats, drifting: Flags
    ) -> None:
        """Weather sways and turns back from week to week, as wear never does."""
        weeks = np.column_stack([self.earlier[due], shift])
        there, back = np.diff(weeks).T
        turn = np.where((there * back < 0) & ~drifting, np.minimum(abs(there), abs(back)), 0)
        self.turn[due], self.earlier[due] = np.maximum(self.turn[due], turn), weeks[:, 1:]
        week = np.column_stack([np.ones(len(due)), np.minimum(abs(back - there), most), wander])
        week[np.isnan(week).any(axis=1)] = 0
        self.sways[due] += week
        self.largest[due] = np.maximum(self.largest[due], week[:, 1])


def _wander(differences: Floats) -> Floats:
    moves = differences - np.roll(differences, 2, axis=1)
    return middle(np.abs(moves - middle(moves)[:, None]))


def middle(rows: Floats) -> Floats:
    return share_of(rows, 0.5)
