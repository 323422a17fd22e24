"""A confirmed signal in an operator's words, with the figures behind the decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member
from offnorm.checks.anomaly.scales import KEPT, WINDOW, Test
from offnorm.checks.anomaly.sighting import Sighting
from offnorm.checks.anomaly.views import Way
from offnorm.checks.words import Figures, as_read, reported, trace_of
from offnorm.signals.arrays import Floats
from offnorm.signals.tracks import Track
from offnorm.times import rough_duration

Load = Sequence[tuple[Track, float]]  # the signals that one is expected from, and their values


@dataclass(frozen=True, slots=True)
class _Facts:
    """In the signal's units, at the present load."""

    value: float  # the latest
    measured: float
    expected: float
    usual: tuple[float, float]
    bounds: tuple[float, float]
    normal: float  # in the view's own numbers
    span: float


def explain(seen: Sighting, track: Track, recent: Floats, load: Load) -> Member:
    facts = _facts(seen)
    if seen.test == Test.ROUGH:
        summary, reason = _erratic(seen, track, facts)
        measured, limits, gist = facts.value, [], ("rough", seen.measured)
    else:
        summary, reason = _off_level(seen, track, facts, load)
        up = seen.measured > facts.normal
        measured, gist = facts.measured, ("up" if up else "down", abs(seen.measured - facts.normal))
        # Only bounds that fit the signal's own chart
        plain = not (track.feature or track.signal.wraps_at) and math.isfinite(sum(facts.bounds))
        limits = [reported(track, bound) for bound in facts.bounds if plain]
    why = "it is further out than its partners" if seen.blamed else "MGTree singled out WTM's error"
    value, expected = as_read(track, facts.value), reported(track, facts.expected)
    return Member(
        kind="anomaly",
        signal=SignalValue(track.signal.name, value, expected, track.units),
        since=_onset(seen, facts.normal),
        summary=f"{track.opening} {summary}.",
        reason=f"{track.subject}: {reason}; {why}.",
        trace=trace_of(track, recent),
        measured=reported(track, measured),
        low=limits[0] if limits else None,
        high=limits[1] if limits else None,
        load={other.name: reported(other, number) for other, number in load},
        gist=(f"{seen.view.way.name} {gist[0]}", gist[1]),
    )


def _facts(seen: Sighting) -> _Facts:
    view, signal, test, ladder = seen.view, seen.signal, seen.test, seen.view.baseline.ladder
    records, bounds = view.baseline.records(signal), ladder.ranges[seen.scale].bounds[signal]
    side = Test.SPIKE if test < Test.HIGH else Test.HIGH
    top, bottom = records[seen.scale if test < Test.STEP else 0, side : side + 2].tolist()
    normal = (top - bottom) / 2 if view.way == Way.OWN else 0.0
    low, high = (-bottom, top) if seen.blamed else (-float(bounds[side + 1]), float(bounds[side]))
    if test == Test.STEP:
        normal = seen.forecast
        low, high = normal - float(bounds[test]), normal + float(bounds[test])

    def in_units(value: float) -> float:
        return view.in_units(seen.element, signal, value)

    usual = in_units(-bottom), in_units(max(top, 1e-300))
    return _Facts(
        value=view.actual(seen.element, signal),
        measured=in_units(seen.measured),
        expected=sum(usual) / 2 if view.way == Way.DAILY else in_units(normal),
        usual=usual if view.residuals else (-bottom, top),
        bounds=(in_units(low), in_units(high)),
        normal=normal,
        span=float(ladder.sizes[seen.scale, signal] * ladder.pace.period[signal]),
    )


def _erratic(seen: Sighting, track: Track, facts: _Facts) -> tuple[str, str]:
    view, signal = seen.view, seen.signal
    spread = seen.spread()
    bound = float(view.baseline.ladder.ranges[seen.scale].bounds[signal, Test.ROUGH]) * spread
    figures = Figures(track, seen.measured * spread, bound)
    size = figures.with_units(figures.change(seen.measured * spread))
    how = f"it moves by {size} from one reading to the next"
    if seen.scale:
        how = f"it swings by {size} within {_rough(facts.span)}"
    allowed = figures.change(bound)
    return (
        f"has become erratic: {how}, past its bound of {allowed}",
        f"{how}, and the most allowed is {allowed}",
    )


def _off_level(seen: Sighting, track: Track, facts: _Facts, load: Load) -> tuple[str, str]:
    own, brief, up = seen.view.way == Way.OWN, seen.test < Test.HIGH, seen.measured > facts.normal
    bound = facts.bounds[up]
    figures = Figures(track, facts.measured, bound, facts.expected)
    shown = " to ".join(dict.fromkeys(map(figures.plain, facts.usual)))
    means = "readings" if own and not seen.scale else f"means over {_rough(facts.span)}"
    what = f"the median of five {means}"
    if brief:
        what = f"the mean over {_rough(facts.span)}" if seen.scale else "the reading"
    what += f"{'' if own else ', taken to this load,'} is {figures(facts.measured)}"

    verbs = ("dropped to", "jumped to") if seen.test == Test.STEP else ("fell to", "rose to")
    state = f"{verbs[up] if own else 'is'} {figures(facts.value)}"
    if own and not seen.view.baseline.pace.has_changed()[seen.signal]:
        return f"{state}; until now it had stayed at {shown}", f"{what}; it had stayed at {shown}"
    most = f"the {'highest' if up else 'lowest'} {'seen' if seen.blamed else 'allowed'}"
    reason = f"{what}, and {most} is {figures.plain(bound)}"

    past = "" if seen.blamed else f", past its bound of {figures.plain(bound)}"
    if facts.value <= bound if up else facts.value >= bound:
        lasted = _rough(facts.span * (1 if brief else 3))
        state = f"has been about {figures(facts.measured)} for {lasted}"
        if not own:
            state = f"has run {'high' if up else 'low'} for {lasted}, and is {figures(facts.value)}"
            past = ""
    context = "at this time of day " * (seen.view.way == Way.DAILY)
    if load:
        levels = (f"{other.name} at {Figures(other, value)(value)}" for other, value in load)
        context = f"with {' and '.join(levels)} "
    if track.is_rate and facts.measured == facts.value == 0:
        state, past, shown = "has stopped counting", "", figures.with_units(shown)
    elif own and seen.test == Test.STEP:
        return f"{state}{past}, where about {figures.plain(facts.expected)} was expected", reason
    return f"{state}{past}; {context}it usually shows {shown}", reason


def _onset(seen: Sighting, normal: float) -> int:
    """Where the means began to lie a third as far out, at the finest scale that reaches there."""
    view, signal = seen.view, seen.signal
    ladder, series = view.baseline.ladder, view.look.series
    place, sizes = int(series.places[seen.element]), ladder.sizes[:, signal]
    readings = (3 if seen.scale else WINDOW) * sizes[seen.scale]
    for scale in range(seen.scale, -1, -1) if seen.test != Test.ROUGH else ():
        if scale < seen.scale and readings + sizes[scale + 1] > KEPT * sizes[scale]:
            break
        means = ladder.means_at(view.look, scale, signal, place)
        with np.errstate(over="ignore"):
            shares = np.nan_to_num((means - normal) / (seen.measured - normal or 1)).clip(-2, 2)
        readings = (int((shares - 1 / 3)[::-1].cumsum().argmax()) + 1) * sizes[scale]
    return int(series.times[seen.element]) - int((readings - 1) * ladder.pace.period[signal])


def _rough(ms: float) -> str:
    return rough_duration(max(1, round(ms)))
