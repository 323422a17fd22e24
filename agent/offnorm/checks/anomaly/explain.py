"""A confirmed signal in an operator's words, with the figures behind the decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member, Rank
from offnorm.alarms.measure import Measure
from offnorm.checks.anomaly.scales import KEPT, WINDOW, Test
from offnorm.checks.anomaly.sighting import Sighting
from offnorm.checks.anomaly.views import Way
from offnorm.checks.words import Figures, as_read, reported, trace_of
from offnorm.signals.arrays import Floats
from offnorm.signals.codes import named, word_for
from offnorm.signals.tracks import Track
from offnorm.times import HOUR, SECOND, rough_duration

Load = Sequence[tuple[Track, float]]  # the signals that one is expected from, and their values
_PACE = "length", "starts"  # of cycles
_TAKEN = {Way.OWN: "", Way.LOAD: ", taken to this load", Way.DAILY: ", taken to this time of day"}


@dataclass(frozen=True, slots=True)
class _Facts:
    """In the signal's units, at the present load."""

    value: float  # the latest
    measured: float
    expected: float
    usual: tuple[float, float]
    bounds: tuple[float, float]
    normal: float  # in the view's own numbers
    up: bool  # from that
    span: float
    turns: float  # of an angle, taken off all figures alike so that a bound stays on its side


def explain(seen: Sighting, track: Track, recent: Floats, load: Load, period: float) -> Member:
    """`period` is that of the track's readings."""
    facts = _facts(seen, track, period)
    if seen.test == Test.ROUGH:
        summary, reason = _erratic(seen, track, facts)
        measure, gist = _swings(seen, track, facts), ("rough", seen.measured)
    else:
        summary = _off_level(seen, track, facts, recent, load, period)
        reason, measure = _level_reason(seen, track, facts), _means(seen, track, facts)
        gist = "up" if facts.up else "down", abs(seen.measured - facts.normal)
    measured, low, high = (
        float(f"{figure - facts.turns:.9g}") if math.isfinite(figure) else None
        for figure in (facts.measured, *facts.bounds)
    )
    why = "it best explains a broken relation" if seen.blamed else "MGTree singled out WTM's error"
    value, expected = as_read(track, facts.value), reported(track, facts.expected)
    return Member(
        kind="anomaly",
        signal=SignalValue(track.signal.name, value, expected, track.units),
        since=_onset(seen, track, facts, period),
        summary=f"{track.opening} {summary}.",
        reason=f"{track.subject}: {reason}; {why}.",
        trace=trace_of(track, recent),
        measured=measured,
        low=low,
        high=high,
        measure=measure,
        load={other.name: reported(other, number) for other, number in load},
        gist=(f"{seen.view.way.name} {gist[0]}", gist[1]),
        rank=Rank.PACE if track.feature in _PACE else Rank.SIGNAL,
    )


def _facts(seen: Sighting, track: Track, period: float) -> _Facts:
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

    if view.residuals:  # one row is held against it, which strays further than long means do
        top, bottom = records[0, Test.HIGH : Test.STEP].tolist()
    usual = in_units(-bottom), in_units(max(top, 1e-300))
    measured, low, high = map(in_units, (seen.measured, low, high))
    if test == Test.ROUGH:
        measured, low, high = seen.measured * seen.spread(), 0, float(bounds[test]) * seen.spread()
    return _Facts(
        value=view.actual(seen.element, signal),
        measured=measured,
        expected=sum(usual) / 2 if view.way == Way.DAILY else in_units(normal),
        usual=usual if view.residuals else (-bottom, top),
        bounds=(low, high),
        normal=normal,
        up=seen.measured > normal,
        span=float(ladder.sizes[seen.scale, signal] * _row_ms(seen, period)),
        turns=0 if test == Test.ROUGH else measured - as_read(track, measured),
    )


def _latest(seen: Sighting) -> tuple[Floats, int, int]:
    """The means of the scale up to the one that was judged, and its place and time."""
    view, series = seen.view, seen.view.look.series
    place, time = int(series.places[seen.element]), int(series.times[seen.element])
    return view.baseline.ladder.means_at(view.look, seen.scale, seen.signal, place), place, time


def _figures(track: Track, facts: _Facts) -> Figures:
    return Figures(track, facts.measured, facts.bounds[facts.up], facts.expected)


def _are_means(seen: Sighting) -> bool:
    return seen.view.way != Way.OWN or seen.scale > 0


def _what(seen: Sighting, facts: _Facts) -> str:
    return f"means over {_rough(facts.span)}" if _are_means(seen) else "readings"


def _means(seen: Sighting, track: Track, facts: _Facts) -> Measure:
    means, _, time = _latest(seen)
    values = np.array([seen.view.in_units(seen.element, seen.signal, mean) for mean in means])
    what = f"{_what(seen, facts)}{{}}{_TAKEN[seen.view.way]}"
    figures = _figures(track, facts)
    last = 1 if seen.test < Test.HIGH else WINDOW
    measure = Measure.of(track, time, what, values - facts.turns, last, per_hour=figures.per_hour)
    return replace(measure, mean_ms=round(facts.span) * _are_means(seen))


def _swings(seen: Sighting, track: Track, facts: _Facts) -> Measure:
    (means, place, time), look = _latest(seen), seen.view.look
    # Of the readings' moves, the test takes every other one.
    what, swings = "alternate moves between readings{}", np.abs(np.diff(means))[::-2][::-1]
    if kept := look.windows[seen.scale].swings:
        part, known = look.until(seen.scale, seen.signal, place)
        end = kept[1][part.start] + known
        what, swings = f"swings{{}} within {_rough(facts.span)}", kept[0][end - WINDOW : end]
    return Measure.of(track, time, what, swings * seen.spread(), WINDOW, swing=True)


def _erratic(seen: Sighting, track: Track, facts: _Facts) -> tuple[str, str]:
    def how(figures: Figures) -> str:
        size = figures.with_units(figures.change(facts.measured))
        if seen.scale:
            return f"it swings by {size} within {_rough(facts.span)}"
        return f"it moves by {size} from one reading to the next"

    bound = facts.bounds[1]
    short, exact = (Figures(track, facts.measured, other) for other in (0, bound))
    return (
        f"has become erratic: {how(short)}{short.past(0, bound, facts.measured)}",
        f"{how(exact)}, and the most allowed is {exact.change(bound)}",
    )


def _has_never_changed(seen: Sighting) -> bool:
    return seen.view.way == Way.OWN and not seen.view.baseline.pace.has_changed()[seen.signal]


def _range(figures: Figures, facts: _Facts) -> str:
    return " to ".join(dict.fromkeys(map(figures.plain, facts.usual)))


def _level_reason(seen: Sighting, track: Track, facts: _Facts) -> str:
    figures = _figures(track, facts)
    what = f"the median of five {_what(seen, facts)}"
    if seen.test < Test.HIGH:
        what = f"the mean over {_rough(facts.span)}" if seen.scale else "the reading"
    taken = _TAKEN[seen.view.way]
    what += f"{taken}{',' * bool(taken)} is {figures(facts.measured)}"
    if _has_never_changed(seen):
        return f"{what}; it had stayed at {_range(figures, facts)}"
    most = f"the {'highest' if facts.up else 'lowest'} {'seen' if seen.blamed else 'allowed'}"
    most += " for a step" * (seen.test == Test.STEP)
    return f"{what}, and {most} is {figures.plain(facts.bounds[facts.up])}"


def _off_level(
    seen: Sighting, track: Track, facts: _Facts, recent: Floats, load: Load, period: float
) -> str:
    """It gives one value, and holds against it only figures that it is beyond."""
    own, up, step = seen.view.way == Way.OWN, facts.up, seen.test == Test.STEP
    value, bound, edge = facts.value, facts.bounds[up], facts.usual[up]
    is_past = value > bound if up else value < bound
    span = facts.span * (1 if seen.test < Test.HIGH else 3)
    # A mean holds a fixed number of cycles, and the fault may have changed their length.
    lasted = f"{round(span / period)} cycles" if own and track.feature else _rough(span)
    verbs = ("dropped to", "jumped to") if step else ("fell to", "rose to")
    state, run = verbs[up] if own else "is", f"has run {'high' if up else 'low'}"
    if averaged := own and (not is_past or _is_lost_in_noise(seen, facts)):
        value, state = facts.measured, "has been about"
    elif not is_past:
        state = f"{run} for {lasted}, and is"
    # A margin lies between these two, so they need no more digits than the signal has.
    has_margin = (own or (is_past and not seen.scale)) and not (step or seen.blamed)
    figures = Figures(track, value, edge if has_margin else facts.expected)
    state += f" {figures(value)}{f' for {lasted}' * averaged}"
    if _has_never_changed(seen):
        return f"{state}; until now it had stayed at {_range(figures, facts)}"

    context = "at this time of day " * (seen.view.way == Way.DAILY)
    if load:
        context = f"with {' and '.join(_setting(*one) for one in load)} "
    shown = _range(figures, facts)
    if seen.view.way == Way.LOAD and _is_far_end_doubtful(facts, recent):
        shown = f"{'at most' if up else 'at least'} {figures.plain(edge)}"
    is_unusual = figures.in_order(up, edge, value)
    if is_unusual and track.is_rate and facts.measured == value == 0:
        return f"has stopped counting; {context}it usually shows {figures.with_units(shown)}"
    if is_unusual and not (own and step):
        past = "" if seen.blamed else figures.past(edge, bound, value)
        return f"{state}{past}; {context}it usually shows {shown}"
    if own or figures.in_order(up, facts.expected, value):
        past = "" if seen.blamed else figures.past(facts.expected, bound, value)
        expected = f"about {figures.plain(facts.expected)} was expected {context}".strip()
        return f"{state}{past}, where {expected}"
    # The latest row shows nothing of it, as when the load has just changed.
    against = "its load" if seen.view.way == Way.LOAD else "the time of day"
    return f"{run} for {against} over the last {lasted}"


def _setting(track: Track, number: float) -> str:
    if word := word_for(track.signal, number):
        return f'{track.name} "{word}"'
    return f"{track.name} at {named(track.signal, number) or Figures(track, number)(number)}"


def _is_lost_in_noise(seen: Sighting, facts: _Facts) -> bool:
    """A single reading says nothing beside the figures of means that hide its noise."""
    baseline = seen.view.baseline
    high, low = baseline.records(seen.signal)[0, : Test.HIGH]
    noisy = baseline.noise[seen.signal] > np.ptp(facts.usual) / 2 or -low <= facts.value <= high
    return bool(seen.scale and noisy)


def _is_far_end_doubtful(facts: _Facts, recent: Floats) -> bool:
    """At a load, the usual range is a fit's worst errors times its present spread. The end that
    was not passed may then be one that the signal has never shown, or cannot."""
    (low, high), far = facts.usual, facts.usual[not facts.up]
    if abs(far - facts.expected) > abs(facts.value - facts.expected):
        return True
    return low < 0 < high and not (np.sign(recent) == np.sign(far)).any()


def _row_ms(seen: Sighting, period: float) -> float:
    """A view's values each rest on some whole readings."""
    row_ms = seen.view.baseline.pace.period.item(seen.signal)
    return max(round(row_ms / period), 1) * period


def _onset(seen: Sighting, track: Track, facts: _Facts, period: float) -> int:
    """Where the means began to lie a third as far out, at the finest scale that reaches there."""
    view, signal, normal = seen.view, seen.signal, facts.normal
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
    # A row or a cycle has the time of its end, and cycles that are slow took longer than usual.
    each = _row_ms(seen, period)
    if track.feature in _PACE and facts.value > 0:
        each *= (facts.value * SECOND if track.feature == "length" else HOUR / facts.value) / period
    now = int(series.times[seen.element])
    onset = now - int(readings * each - period * (not track.feature))
    resumed, gap = view.look.last_gap(signal, seen.element)
    if not onset < resumed <= now:
        return onset
    # A mean that spans the gap does not show on which side the fault began.
    return resumed if resumed - onset < facts.span else onset - gap + int(each)


def _rough(ms: float) -> str:
    return rough_duration(max(1, round(ms)))
