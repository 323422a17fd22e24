"""Some series at each of their scales, with the ranges of each scale's tests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from offnorm.checks.anomaly.margins import SPIKE_SCALES
from offnorm.checks.anomaly.ranges import Ranges
from offnorm.checks.anomaly.scales import (
    KEPT,
    RATIO,
    REACH,
    Means,
    Scale,
    Windows,
    first_sizes,
)
from offnorm.signals.arrays import Column, Floats, Ints, PerSignal, Series
from offnorm.signals.pace import Pace


@dataclass(frozen=True, slots=True)
class Look:
    """Some new values, and their windows at the scales where they complete any."""

    series: Series
    windows: list[Windows]
    gaps: Ints  # before each value
    earlier_gaps: Ints  # each signal's last before these

    def until(self, scale: int, signal: int, place: int) -> tuple[slice, int]:
        """A signal's windows of one scale, and how many were complete at a place."""
        windows = self.windows[scale]
        part = windows.runs.part(signal)
        return part, int(self.series.places[windows.origins[part]].searchsorted(place, "right"))

    def last_gap(self, signal: int, element: int) -> tuple[int, int]:
        """When the last one before a value ended, and its length."""
        start = self.series.runs.part(signal).start
        if len(found := start + np.flatnonzero(self.gaps[start : element + 1])):
            return int(self.series.times[found[-1]]), int(self.gaps[found[-1]])
        return int(self.earlier_gaps[signal, 0]), int(self.earlier_gaps[signal, 1])


class Ladder(PerSignal):
    resumes = Column(0)  # no window that begins before this reading counts

    def __init__(self, count: int, learn_ms: int, floats: DTypeLike, longest: float) -> None:
        """`longest` is the span at which the scales end; with 0 there are only the readings."""
        super().__init__(count)
        self.pace = Pace(count, learn_ms)
        self._count, self._floats, self._longest = count, floats, longest
        self.scales: list[Scale] = []
        self.ranges: list[Ranges] = []
        self.sizes = np.empty((0, count))  # the readings in a mean, by scale and signal

    def deepen(self, depth: int) -> None:
        """A scale takes memory only once it is needed."""
        for _ in range(len(self.scales), depth):
            self.scales.append(Scale(self._count, self._floats))
            self.ranges.append(Ranges(self._count, self._floats))
        sizes = np.array([scale.size for scale in self.scales], float).reshape(-1, self._count)
        sizes[:1] = 1
        self.sizes = sizes.cumprod(axis=0)

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "ladder", self
        yield "pace", self.pace
        for depth, (scale, ranges) in enumerate(zip(self.scales, self.ranges, strict=True)):
            yield f"means {depth}", scale
            yield f"ranges {depth}", ranges

    def look(self, series: Series) -> Look:
        if not self.scales:
            self.deepen(1)
        runs, pace, found = series.runs, self.pace, list[Windows]()
        earlier_gaps = pace.last_gap.copy()
        gaps, idle = pace.follow(series)
        means: Means | None = Means(runs, series.values, None, np.arange(len(series)))
        for scale, sizes in zip(self.scales, self.sizes, strict=True):
            if not (means := scale.gather(found[-1]) if found else means):
                break
            found.append(scale.look(means, idle, sizes * pace.period))
        look = Look(series, found, gaps, earlier_gaps)
        if (resumes := self.resumes[runs.signals]).any():
            lately = pace.readings[runs.signals] - runs.counts - resumes
            reach = REACH.max() * self.sizes[: len(found)].max(axis=0)[runs.signals]
            self._mask(look, runs.signals[(resumes > 0) & (lately < reach)])
        return look

    def means_at(self, look: Look | None, scale: int, signal: int, place: int) -> Floats:
        """A signal's latest means as they were at a place in the readings."""
        if look and scale < len(look.windows):
            part, known = look.until(scale, signal, place)
            if part.stop:
                end = look.windows[scale].places[part.start] + known
                return look.windows[scale].joined[end - KEPT : end]
        return np.asarray(self.scales[scale].values[signal], float)

    def nearest(self, signal: int, span_ms: float) -> tuple[int, float]:
        """The signal's scale that is nearest a span, and its own."""
        spans = self.sizes[:, signal] * self.pace.period[signal]
        scale = int(np.abs(spans - span_ms).argmin())
        return scale, spans.item(scale)

    def mean(self, signal: int, span_ms: int) -> float:
        """Of its latest readings."""
        scale, span = self.nearest(signal, span_ms / (KEPT / 2))
        count = int(np.nan_to_num(span_ms / np.float64(span)).clip(1, KEPT))
        return float(self.scales[scale].values[signal, -count:].mean())

    def skip(self, look: Look | None, signal: int, place: int, calm_ms: float = 0) -> Floats:
        """Learn nothing of a signal up to a place, nor judge a window that reaches back before the
        calm. Gives the extremes of what is dropped, by scale."""
        dropped = np.array(
            [np.maximum(r.open[signal], r.waiting[signal]) for r in self.ranges], float
        )
        for ranges in self.ranges:
            ranges.discard(signal)
        calm = np.nan_to_num(calm_ms / self.pace.period[signal])
        resumes = self.pace.readings[signal] - int(calm)
        for scale in range(len(look.windows) if look else 0):
            assert look
            part, known = look.until(scale, signal, place)
            tests = look.windows[scale].tests[:, part.start : part.start + known]
            dropped[scale] = np.fmax(dropped[scale], np.fmax.reduce(tests, axis=1, initial=-np.inf))
            tests[:] = np.nan
            resumes -= 0 if scale else part.stop - part.start - known
        self.resumes[signal] = max(resumes, 1)
        if look:
            self._mask(look, np.array([signal]))
        return dropped

    def drop_open(self, look: Look, place: int) -> None:
        """Learn nothing of any signal from the open block up to a place."""
        for ranges in self.ranges:
            ranges.open[:], ranges.in_block[:], ranges.swings[:] = -np.inf, 0, 0
        for windows in look.windows:
            windows.tests[:, look.series.places[windows.origins] <= place] = np.nan

    def rescale(self, signals: Ints) -> None:
        """At another period only the range of the readings and of their level still holds."""
        for table in (*self.scales[1:], *self.ranges[1:]):
            table.forget(signals)
        for ranges in self.ranges[:1]:
            ranges.drop_moves(signals)

    def extend(self) -> None:
        """Give each signal the scales that its period allows and its age has reached."""
        pace = self.pace
        known = np.flatnonzero(~np.isnan(pace.period))
        sizes, readings = first_sizes(pace.period[known]), np.ones(len(known))
        for scale in itertools.count(1) if self._longest else ():
            if scale < len(self.scales):
                present = self.scales[scale].size[known]
                sizes = np.where(present, present, sizes)
            readings = readings * sizes
            wanted = (readings * pace.period[known] <= self._longest) | (scale < SPIKE_SCALES)
            wanted &= readings <= 2 * RATIO * pace.readings[known]
            if not len(known := known[wanted]):
                break
            if scale == len(self.scales):
                self.deepen(scale + 1)
            self.scales[scale].size[known] = sizes[wanted]
            sizes, readings = np.full(len(known), RATIO), readings[wanted]
        self.deepen(0)

    def _mask(self, look: Look, signals: Ints) -> None:
        if not len(signals):
            return
        runs = look.series.runs
        # With a value's place in the series, this gives the readings since its signal resumed.
        offsets = (self.pace.readings - self.resumes)[runs.signals] - runs.ends + 1
        chosen = np.zeros(self._count, np.bool_)
        chosen[signals] = True
        for windows, sizes in zip(look.windows, self.sizes, strict=False):
            own = windows.runs
            if len(at := np.flatnonzero(own.spread(chosen[own.signals]))):
                owners = own.owners(at)
                lately = offsets[runs.signals.searchsorted(owners)] + windows.origins[at]
                early = lately < REACH[:, None] * sizes[owners]
                windows.tests[:, at] = np.where(early, np.nan, windows.tests[:, at])
