"""Slow wear: the last week against the first two, half-day by half-day."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member, News
from offnorm.alarms.measure import Measure
from offnorm.checks.anomaly.margins import STRICTNESS
from offnorm.checks.ebb import Seasons
from offnorm.checks.expected.daily import HALF_DAY, HALVES
from offnorm.checks.expected.relations import Relations
from offnorm.checks.words import Figures, reported, trace_of
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, share_of
from offnorm.signals.frame import Frame
from offnorm.signals.tracks import Track
from offnorm.times import DAY

WANDERS = 8.0  # times the wander from day to day in the first two weeks
SCATTER, STEPS = 2.0, 1.5  # times the noise, and counts: the least tolerance
WILDER = 1.5  # times that wander, beyond which the last week's own counts
LEAST_HALVES = 5
ROAMING = 0.75  # a power of time
FIRM = 2.0, 1.5  # times the least tolerance: without conditions, and with them
UNREST = 2.0
UNEXPLAINED = 0.1  # of how far its load has lately moved a signal from the reference
FADING = 0.97  # of that, each half-day: back at the loads of the reference, a fit has no excuse
TURNS = 12.0  # times the largest move from week to week that the next week took back
LONGEST_TURN = 6.0  # wanders
SEASON = 365  # half-days, for which a signal may go on wandering away
EBBED = "going back week by week, as after a season, so that much drift now counts as normal"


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
    turn = Column(0.0, dtype=np.float32)

    def add(
        self, half_day: int, means: Floats, least: Floats, chance: Floats, drifting: Flags
    ) -> Shifts:
        """`chance` is the wander that noise alone gives the means."""
        position, seen = half_day % HALVES, ~np.isnan(means)
        # The reference takes two calendar weeks from the first half-day seen, and is then frozen.
        first, second = self.reference[:, 0], self.reference[:, 1]
        building = self.age < 2 * HALVES
        for week, wanted in ((second, ~np.isnan(first[:, position])), (first, True)):
            empty = building & seen & wanted & np.isnan(week[:, position])
            week[empty, position] = means[empty]
        self.age += seen | (self.age > 0)
        self.least[building] = least[building]
        self.week[:, position] = means

        if np.isnan(self.week).all() or building.all():
            return Shifts(*np.full((4, len(means)), np.nan))

        reference = (first.astype(float) + second) / 2
        weekly = second.astype(float) - first
        # Taken from one day to the next, so that wear within the reference is no wander.
        wander = _wander(weekly)
        unrest = wander + self.turn
        # One week above the other is more wander where a signal wanders, but wear if it is steady.
        wander += np.minimum(np.abs(_middle(weekly)), wander) / 2
        # What wanders gets further ever more slowly, while wear goes on in step with it.
        further = ((self.age - HALVES).clip(2 * HALVES, SEASON) / (2 * HALVES)) ** ROAMING - 1
        wander += further * np.fmax(wander - chance, 0)
        shifts = self.week - reference
        # Weather is wilder in some seasons than in those two weeks.
        wander = np.where(np.isnan(wander), wander, np.fmax(wander, _wander(shifts) / WILDER))
        known = ~building & ((~np.isnan(shifts)).sum(axis=1) >= LEAST_HALVES)
        shift = np.where(known, _middle(shifts), np.nan)
        first_week = self.age == 2 * HALVES + 1
        self.earlier[first_week] = _middle(weekly)[first_week, None] * [-0.5, 0.5]
        self._note_turns(np.flatnonzero(~building & (self.age % HALVES == 0)), shift, drifting)
        # What a steady signal takes back was a repair, or a passing fault.
        turn = np.minimum(self.turn, LONGEST_TURN * np.fmax(wander - chance, 0))
        tolerance = np.maximum(self.least, np.maximum(WANDERS * wander, TURNS * turn))
        return Shifts(_middle(reference), shift, tolerance, unrest)

    def _note_turns(self, due: Ints, shift: Floats, drifting: Flags) -> None:
        """Weather goes back and forth from week to week, as wear never does."""
        weeks = np.column_stack([self.earlier[due], np.where(drifting, np.nan, shift)[due]])
        there, back = np.diff(weeks).T
        turn = np.where(there * back < 0, np.minimum(np.abs(there), np.abs(back)), 0)
        self.turn[due], self.earlier[due] = np.maximum(self.turn[due], turn), weeks[:, 1:]


class Drift(PerSignal):
    crossed = Column(np.nan)  # the tolerance, while a drift stands
    of_residual = Column(False)  # it was found in what the load leaves over
    seasonal = Column(False)  # only that can drift
    carried = Column(0.0)  # how far its load has lately moved it
    shifts = Column(np.nan, 2)  # the latest: of the signal, and of what is left over

    def __init__(self, tracks: Sequence[Track], frame: Frame, relations: Relations) -> None:
        super().__init__(len(tracks))
        self._tracks, self._frame, self._relations = tracks, frame, relations
        self.own, self.residual = Weeks(len(tracks)), Weeks(len(tracks))
        self.seasons = Seasons(len(tracks))
        self.accepted: Mapping[int, Sequence[Floats]] = {}  # shifts, by signal
        self._judged = np.array([track.judged for track in tracks], np.bool_)
        self._strictness = np.array([STRICTNESS[track.signal.sensitivity] for track in tracks])

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "state", self
        yield "own", self.own
        yield "residual", self.residual
        yield "seasons", self.seasons

    def wait_for_season(self, signals: Ints) -> None:
        """Their first two weeks were spent at rest, and their level follows the year."""
        self.own.forget(signals)
        self.residual.forget(signals)
        self.seasonal[signals] = True

    def close_half_day(
        self, half_day: int, means: Floats, noise: Floats, periods: Floats, ready: Flags, time: int
    ) -> list[News]:
        """`means` are in the frame, and NaN for signals that had none or were in alarm."""
        relations, model = self._relations, self._relations.model
        least = np.maximum(SCATTER * noise, STEPS * relations.resolution) / self._frame.unit
        errors = np.where(np.isnan(means), np.nan, relations.take_errors())
        spread = SCATTER * model.usual_spreads if model else least
        floor = np.fmax(
            np.where(np.isnan(spread), least, spread),
            STEPS * relations.resolution / self._frame.unit,
        )
        chance = least * np.sqrt(np.minimum(periods / HALF_DAY, 1))
        news, standing = [], ~np.isnan(self.crossed)
        both = (
            self.own.add(half_day, means, least, chance, standing),
            self.residual.add(half_day, errors, floor, chance, standing),
        )
        self.shifts[:] = shifts = np.array([found.shift for found in both]).T
        for signal, accepted in self.accepted.items():
            normal = np.nan_to_num([np.zeros(2), *accepted])
            shifts[signal] -= shifts[signal].clip(normal.min(axis=0), normal.max(axis=0))
        tolerances = np.array([found.tolerance for found in both]).T
        # A good relation has taken out what would roam with the seasons.
        firm = FIRM[relations.declared] * floor + UNREST * both[1].unrest
        tolerances[:, 1] = np.minimum(
            tolerances[:, 1], np.where(relations.followers(), firm, np.inf)
        )
        tolerances *= self._strictness[:, None]
        self.carried[:] = np.fmax(
            FADING * self.carried, np.abs(self.shifts[:, 0] - self.shifts[:, 1])
        )
        tolerances[:, 1] += UNEXPLAINED * self.carried
        ebbed = self.seasons.follow(half_day, shifts, self.of_residual, standing)
        tolerances = np.maximum(tolerances, self.seasons.allowed)
        scores = np.nan_to_num(np.abs(shifts) / np.maximum(tolerances, 1e-30))
        scores[~(ready & self._judged)] = 0
        scores[self.seasonal, 0] = 0
        if relations.declared and model:
            scores[model.explains, 0] = 0

        for signal in np.argsort(-scores.max(axis=1), kind="stable").tolist():
            if not (standing[signal] or scores[signal].max() > 1):
                continue
            track, fresh = self._tracks[signal], not standing[signal]
            if fresh:
                if model and model.rest_on(standing)[signal]:  # a partner has drifted, not this one
                    scores[signal, 1] = 0
                if scores[signal].max() <= 1:
                    continue
                self.of_residual[signal] = scores[signal].argmax()
                self.crossed[signal] = tolerances[signal, int(self.of_residual[signal])]
                standing[signal] = True
            which = int(self.of_residual[signal])
            member = self._explain(signal, both[0], float(self.shifts[signal, which]), time)
            if ebbed[signal] or abs(shifts[signal, which]) < self.crossed[signal] / 2:
                self.crossed[signal], ending = np.nan, EBBED if ebbed[signal] else ""
                news.append(
                    News(0, "drift", track.name, HALF_DAY / 8, value=member.measured, ending=ending)
                )
            elif abs(shifts[signal, which]) > self.crossed[signal]:
                news.append(News(0, "drift", track.name, HALF_DAY / 8, member, fresh=fresh))
        return news

    def _explain(self, signal: int, own: Shifts, shift: float, time: int) -> Member:
        track, origin, unit = (
            self._tracks[signal],
            self._frame.origin[signal],
            self._frame.unit[signal],
        )
        week = origin + unit * np.roll(
            self.own.week[signal].astype(float), -(time // HALF_DAY % HALVES)
        )
        shift, tolerance = shift * unit, self.crossed[signal] * unit
        before = origin + unit * own.reference[signal]
        if by_load := self.of_residual[signal]:
            before = float(_middle(week)) - shift
        now, figures = before + shift, Figures(track, before, before + shift)
        way, load = "up" if shift > 0 else "down", " at a like load" if by_load else ""
        bound = figures.plain(before + np.copysign(tolerance, shift))
        weeks = self.residual if by_load else self.own
        shifts = weeks.week[signal] - weeks.reference[signal].astype(float).mean(axis=0)
        levels = before + unit * np.roll(shifts, -(time // HALF_DAY % HALVES))
        what = f"half-day means{{}}, taken to a like {'load' if by_load else 'time of the week'}"
        return Member(
            kind="drift",
            signal=SignalValue(
                track.signal.name, reported(track, now), reported(track, before), track.units
            ),
            since=time - 7 * DAY // 2,
            summary=f"{track.opening} has drifted {way} to {figures(now)} from "
            f"{figures.plain(before)}{load}, past its bound of {bound}.",
            reason=f"{track.subject}: most half-days of the last week differ from those of the "
            f"first two weeks{load} by {figures.change(abs(shift))} or more, where noise and "
            f"wander allow {figures.change(tolerance)}.",
            trace=trace_of(track, week),
            measured=reported(track, now),
            low=reported(track, before - tolerance),
            high=reported(track, before + tolerance),
            measure=Measure.of(track, time, what, levels, HALVES, per_hour=figures.per_hour),
            gist=(way, abs(shift)),
        )


def _wander(differences: Floats) -> Floats:
    moves = differences - np.roll(differences, 2, axis=1)
    return _middle(np.abs(moves - _middle(moves)[:, None]))


def _middle(rows: Floats) -> Floats:
    return share_of(rows, 0.5)
