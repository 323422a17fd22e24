"""A drift of a signal's level, in words and figures."""

from dataclasses import dataclass

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member
from offnorm.alarms.measure import Measure
from offnorm.checks.expected.daily import HALF_DAY, HALVES
from offnorm.checks.words import Figures, reported, trace_of
from offnorm.signals.arrays import Floats
from offnorm.signals.tracks import Track
from offnorm.times import DAY


@dataclass(frozen=True, slots=True)
class Drifted:
    """In the signal's units. The weeks begin where the calendar's does."""

    before: float
    shift: float
    tolerance: float
    week: Floats  # of half-day means
    shifts: Floats  # of each of those
    like: str  # what was taken out: the load, the weather, both or nothing
    rival: str  # a partner that may be the one


def explain(track: Track, drifted: Drifted, time: int) -> Member:
    before, shift, tolerance = drifted.before, drifted.shift, drifted.tolerance
    now, figures = before + shift, Figures(track, before, before + shift)
    way, like = "up" if shift > 0 else "down", drifted.like and f" at {drifted.like}"
    past = figures.past(before, before + np.copysign(tolerance, shift), now)
    sizes = Figures(track, abs(shift), tolerance)
    week, shifts = np.roll([drifted.week, drifted.shifts], -(time // HALF_DAY % HALVES), axis=1)
    doubt = drifted.rival and f" Or else {drifted.rival}, from which it is expected, has drifted."
    what = f"half-day means{{}}, taken to {drifted.like or 'a like time of the week'}"
    return Member(
        kind="drift",
        signal=SignalValue(
            track.signal.name, reported(track, now), reported(track, before), track.units
        ),
        since=time - 7 * DAY // 2,
        summary=f"{track.opening} has drifted {way} to {figures(now)} from "
        f"{figures.plain(before)}{like}{past}.{doubt}",
        reason=f"{track.subject}: most half-days of the last week differ from those of the "
        f"first two weeks{like} by {sizes.with_units(sizes.change(abs(shift)))} or more, "
        f"where noise and wander allow {sizes.change(tolerance)}.",
        trace=trace_of(track, week),
        measured=reported(track, now),
        low=reported(track, before - tolerance),
        high=reported(track, before + tolerance),
        measure=Measure.of(track, time, what, before + shifts, HALVES, per_hour=figures.per_hour),
        gist=(way, abs(shift)),
    )
