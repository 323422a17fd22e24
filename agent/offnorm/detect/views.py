"""The views of new readings, worked out as tables with a column per signal.

A column holds its signal's readings from the top, so a row is not a moment in time. Every step is
element-wise and in a fixed order: how readings are batched cannot change a digit.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offnorm.detect import daily
from offnorm.detect.baseline import STUCK_FACTOR
from offnorm.detect.intake import Readings
from offnorm.detect.state import MEAN, MEDIAN, SLOW, STEP, Flags, Floats, Ints, Records
from offnorm.detect.tuning import DAILY, View
from offnorm.methods.wtm import WINDOW, forecast_windows

GAP = 8  # usual periods
LEAST_LEARNED = 100  # readings
LEARNING_STEPS = 50  # no single interval counts for more than one such share of learning

# The unbroken readings that a forecast and each view need.
FORECAST_SPAN = MEDIAN + WINDOW
SPANS = {
    View.READING: 1,
    View.MEAN: MEAN,
    View.DAILY_MEAN: MEAN,
    View.DAILY_LEVEL: MEDIAN,
    View.LEVEL: MEDIAN,
    View.SLOW_LEVEL: MEDIAN + SLOW - 1,
    View.ROUGHNESS: 2 * MEDIAN,
    View.ERROR: FORECAST_SPAN + MEDIAN - 1,
    View.STEP: MEDIAN + STEP,
}
LONGEST_SPAN = max(SPANS.values())
_SPANS = np.array([SPANS[view] for view in View])[:, None, None]


@dataclass(frozen=True, slots=True)
class Table:
    readings: Readings
    signals: Ints  # of each column
    places: Ints  # of each cell in `readings`
    filled: Flags
    times: Ints
    # These three start with the signal's earlier readings; see `until`.
    values: Floats
    errors: NDArray[np.float32]
    intervals: NDArray[np.float32]
    forecasts: Floats
    around: Floats  # the lowest and highest around this time of day
    views: Floats  # NaN where unknown
    extremes: Floats  # the range of each signal's views
    watched: Flags
    unbroken: Ints
    still: Ints
    frozen: Flags

    def until(self, series: NDArray[Any], row: int, column: int, count: int) -> Floats:
        """The last `count` of a series, up to and including a cell."""
        stop = len(series) - len(self.filled) + row + 1
        return series[stop - count : stop, column].astype(np.float64)


def look(
    readings: Readings, signals: Ints, places: Ints, counts: Ints, records: Records, learn_ms: int
) -> Table:
    """Work out the views, and move `records` on past these readings."""
    length, columns = len(places), np.arange(len(signals))
    rows = np.arange(length)[:, None]
    filled, last = rows < counts, (counts - 1, columns)

    def extend(field: str, new: NDArray[Any]) -> NDArray[Any]:
        history = records[field]
        series = np.concatenate([history.T, new], dtype=history.dtype)
        if filled[-1].all():
            history[:] = series[length:].T
        else:
            history[:] = series[counts[:, None] + np.arange(history.shape[1]), columns[:, None]]
        return series

    def since(events: Flags, field: str) -> Ints:
        """Readings since the latest event, which counts as the first."""
        began = np.maximum.accumulate(np.where(events, rows, -records[field]), axis=0)
        counted: Ints = rows - began + 1
        records[field] = counted[last]
        return counted

    new, times, waits = readings.values[places], readings.times[places], readings.intervals[places]
    values, intervals = extend("values", new), extend("intervals", waits)
    moves = np.abs(np.diff(values[-length - 2 * MEDIAN + 1 :], axis=0))
    changed = (moves[-length:] > 0) & filled
    finest = np.where(changed, moves[-length:], np.inf).min(axis=0)
    records["open_resolution"] = np.minimum(records["open_resolution"], finest)
    records["changes"] += changed.sum(axis=0)

    still_before = records["still"].copy()
    still = since(changed, "still")
    resting = values[-length - 1 :] == records["rest"]
    stillness = np.where(resting, 0, np.concatenate([still_before[None], still]))
    stayed, staying = stillness[:-1], stillness[1:]
    frozen = (staying >= records["stuck_after"]) & filled
    thawed = stayed >= records["stuck_after"]
    longest = np.where(changed & ~thawed, stayed, 0).max(axis=0)
    records["longest_still"] = np.maximum(records["longest_still"], longest)
    gaps = (waits < 0) | (waits > GAP * records["period"]) | readings.resumed[places]
    unbroken = since(gaps | thawed | frozen, "unbroken")

    views = np.empty((len(View), length, len(columns)))
    views[View.READING] = new
    views[View.MEAN] = _means(values, MEAN, length)
    views[View.LEVEL] = level = _medians(values, length)
    levels = extend("levels", level)
    views[View.SLOW_LEVEL] = _means(levels, SLOW, length)
    # A glitch makes two large moves, of which every other move takes in only one.
    views[View.ROUGHNESS] = _medians(moves, length, stride=2)
    # WTM is given the levels: given a glitch, it would be wrong for the next 40 readings.
    forecasts = np.where(unbroken >= FORECAST_SPAN, forecast_windows(levels[:-1]), np.nan)
    errors = extend("errors", new - forecasts)
    views[View.ERROR] = _medians(errors, length)
    views[View.STEP] = level - levels[-length - STEP : -STEP]

    envelopes = daily.envelopes(records, times)
    if not (trusted := readings.trusted[places]).all():
        envelopes[:, ~trusted] = np.nan
    residuals = extend("residuals", new - np.minimum(np.maximum(new, envelopes[0]), envelopes[1]))
    views[View.DAILY_MEAN] = _means(residuals, MEAN, length)
    views[View.DAILY_LEVEL] = level - np.minimum(np.maximum(level, envelopes[2]), envelopes[3])

    # A signal that may have frozen is left to the check for that, which says more.
    views[DAILY, STUCK_FACTOR * staying >= records["stuck_after"]] = np.nan
    usable = np.where(filled & ~frozen, unbroken, 0)
    if usable.min() < LONGEST_SPAN:
        views[usable < _SPANS] = np.nan
    extremes = np.array([np.fmax.reduce(views, axis=1), -np.fmin.reduce(views, axis=1)])
    extremes = extremes.transpose(2, 0, 1)
    records["open"] = np.fmax(records["open"], extremes)
    records["samples"] += length - np.isnan(views).sum(axis=1).T

    watched = filled
    if not records["watching"].all():
        credit = waits.clip(0, max(1, learn_ms // LEARNING_STEPS)).cumsum(axis=0)
        learned = records["learned_ms"] + credit
        ready = (learned >= learn_ms) & (records["readings"] + rows >= LEAST_LEARNED)
        watched = filled & (ready | records["watching"])
        records["learned_ms"] = np.minimum(learned[last], learn_ms)
        records["watching"] = watched[last]
    for total in ("readings", "segment_readings"):
        records[total] += counts
    return Table(
        *(readings, signals, places, filled, times, values, errors, intervals, forecasts),
        *(envelopes[2:], views, extremes, watched, unbroken, still, frozen),
    )


def _means(series: NDArray[Any], window: int, count: int) -> Floats:
    """The last `count` running means. `window` is a multiple of four."""
    series = series[len(series) - count - window + 1 :].astype(np.float64, copy=False)
    pairs = series[1:] + series[:-1]
    fours = pairs[2:] + pairs[:-2]
    total: Floats = fours[:count].copy()
    for start in range(4, window, 4):
        total += fours[start : start + count]
    return total / window


def _medians(series: NDArray[Any], count: int, stride: int = 1) -> NDArray[Any]:
    """The last `count` running medians of nine, from sorted threes: far quicker than sorting."""
    a, b, c = _threes(series[len(series) - count - (MEDIAN - 1) * stride :], stride)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    return _middle(
        reduce(np.maximum, _threes(low, 3 * stride)),
        _middle(*_threes(_middle(a, b, c), 3 * stride)),
        reduce(np.minimum, _threes(high, 3 * stride)),
    )


def _threes(series: NDArray[Any], apart: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    return series[: -2 * apart], series[apart:-apart], series[2 * apart :]


def _middle(a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> NDArray[Any]:
    middle: NDArray[Any] = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return middle
