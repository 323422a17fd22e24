"""A confirmed signal in an operator's words, with the figures behind the decision."""

import math

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.config.settings import Signal
from offnorm.detect.incidents import Member
from offnorm.detect.state import HALVES, MEDIAN, SEGMENT, Floats
from offnorm.detect.tuning import ABRUPT, DAILY, View
from offnorm.detect.views import Table
from offnorm.times import DAY, rough_duration

TRACE = 20  # readings

VIEW_NAMES = {
    View.READING: "reading",
    View.MEAN: "mean of 12 readings",
    View.DAILY_MEAN: "mean distance from the usual for this time of day",
    View.DAILY_LEVEL: "distance from the usual level for this time of day",
    View.LEVEL: "median of 9 readings",
    View.SLOW_LEVEL: "level over 32 readings",
    View.ROUGHNESS: "typical move between readings",
    View.ERROR: "distance from the WTM forecast",
    View.STEP: "change of level over 5 readings",
}


def before_onset(table: Table, row: int, column: int) -> float:
    """What WTM expected before the readings that were just confirmed; NaN if it had no forecast."""
    value = table.until(table.values, row, column, MEDIAN)[0]
    return float(value - table.until(table.errors, row, column, MEDIAN)[0])


def anomaly(
    signal: Signal,
    table: Table,
    cell: tuple[int, int],
    record: np.void,
    scores: Floats,
    *,
    cornered: bool,
    agreed: bool,
) -> Member:
    row, column = cell
    recent = table.until(table.values, row, column, SEGMENT)
    recent = recent[-int(table.unbroken[cell]) :]
    value, leading = float(recent[-1]), View(int(scores.argmax()))
    high, low = record["usual"][:, View.LEVEL] * (1, -1)
    if leading in list(View)[DAILY] and not np.isnan(table.around[0, row, column]):
        low, high = table.around[:, row, column]
    expected = before_onset(table, row, column)
    expected = (low + high) / 2 if math.isnan(expected) else min(max(expected, low), high)
    expected = float(expected) if math.isfinite(expected) else value

    reasons = []
    for view in np.argsort(-scores, kind="stable")[:2].tolist():
        if view == leading or scores[view] >= 1:
            top, bottom = (record["reach"][:, view] + record["margin"][view]) * (1, -1)
            seen = table.views[view, row, column]
            above = seen > (top + bottom) / 2
            found, limit = _figures(seen, top if above else bottom)
            reasons.append(
                f"{signal.name}: the {VIEW_NAMES[View(view)]} is {found}, and the "
                f"{'highest' if above else 'lowest'} that its baseline allows is {limit}."
            )
    if cornered:
        reasons.append(f"{signal.name}: MGTree singled out its error against the WTM forecast.")
    if agreed:
        reasons.append(f"{signal.name}: another signal jumped at the same time, so less is needed.")

    # The onset is where the unbroken run of readings at least half as far out as now began.
    away = np.abs(recent - expected) >= abs(value - expected) / 2
    length = int(np.append(~away[::-1], True).argmax())
    if leading == View.ROUGHNESS:
        length = MEDIAN
    waits = table.until(table.intervals, row, column, length - 1)
    now, usual = _figures(value, expected)
    units = _units(signal)
    if leading == View.ROUGHNESS:
        summary = f"has become erratic around {_with(usual, units)}"
    else:
        verb = "rose to" if value > expected else "fell to"
        if leading in list(View)[ABRUPT]:
            verb = "jumped to" if value > expected else "dropped to"
        summary = f"{verb} {_with(now, units)} where about {usual} was expected"
        if leading in list(View)[DAILY]:
            summary = f"is {_with(now, units)} where about {usual} is usual at this time of day"
    since = int(table.times[cell]) - int(waits.sum())
    observed = SignalValue(signal.name, value, expected, units)
    return Member(observed, since, summary, reasons, _trace(recent))


def stuck(signal: Signal, table: Table, cell: tuple[int, int], record: np.void) -> Member:
    recent = table.until(table.values, *cell, 2 * TRACE)
    value, still, units = float(recent[-1]), int(table.still[cell]), _units(signal)
    lasted = round((still - 1) * float(record["period"]))
    return Member(
        SignalValue(signal.name, value, None, units),
        int(table.times[cell]) - lasted,
        f"has stayed at exactly {_with(f'{value:.6g}', units)} for {rough_duration(lasted)}",
        [
            f"{signal.name}: {still} readings in a row are the same, which is several times "
            "longer than it has held still before."
        ],
        _trace(recent[::-2][::-1]),
    )


def drift(
    signal: Signal, record: np.void, time: int, reference: float, shift: float, tolerance: float
) -> Member:
    now, before = _figures(reference + shift, reference)
    units = _units(signal)
    week = np.roll(record["week"], -(time // (DAY // 2) % HALVES)) + record["origin"]
    return Member(
        SignalValue(signal.name, reference + shift, reference, units),
        time - 7 * DAY // 2,
        f"has drifted {'up' if shift > 0 else 'down'} to {_with(now, units)} from {before}",
        [
            f"{signal.name}: most half-days of the last week differ from those of the first two "
            f"weeks by {abs(shift):.3g} or more, where noise and wander allow {tolerance:.3g}."
        ],
        _trace(week),
    )


def _units(signal: Signal) -> str:
    return f"{signal.units}/s" if signal.counter else signal.units


def _with(figure: str, units: str) -> str:
    return f"{figure} {units}".strip()


def _figures(*numbers: float) -> list[str]:
    """With enough digits to tell them apart, and no exponent at everyday sizes."""
    spread, size = max(numbers) - min(numbers), max(map(abs, numbers))
    digits = min(3 + int(math.log10(size / spread)), 12) if 0 < spread < size else 3
    return [f"{float(f'{number:.{digits}g}') + 0.0:.12g}" for number in numbers]


def _trace(values: Floats) -> list[float]:
    return [float(f"{value:.9g}") for value in values[~np.isnan(values)][-TRACE:]]
