"""When the ranges of some series are learned, and the bounds that follow from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from offnorm.checks.anomaly import margins
from offnorm.checks.anomaly.ladder import Ladder, Look
from offnorm.checks.anomaly.ranges import LEVEL, MEAN, OF_TESTS, blend, widths
from offnorm.checks.anomaly.scales import WINDOW, Test
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.pace import LEAST_INTERVALS
from offnorm.times import DAY, HOUR

LEAST_LEARNED = 100  # readings
BLOCKS = 8  # a block is this share of the signal's age, and at most a day
BLOCK_READINGS = 32, 96  # the fewest in a block: of a young signal, and of an old one
TERM_MS, TERM_READINGS = 365 * DAY, 2000  # a record lasts one to two terms, to meet its season
SPIKE_GROWTH = 0.5  # times what its range has beyond that of noise, that one alarm can teach
NOISE_WIDTH = 8
BRIEF_TESTS = np.array([1, 1, 1, 1, 1, 0.3])
CARRIED = 0.6  # of the level's margin
WEEK_MS, SHIFT_MS = 8 * DAY, 3 * HOUR
LONGEST_SWING_MS = 6 * HOUR  # slower ones are the days' own
LOAD_SWING = 10  # times the noise: a level that ranges over more follows a load


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the check adds to each signal's margins."""

    tests: Flags  # those that apply
    strictness: Floats
    by_scale: Floats  # the same by scale and measure; the last scale holds for the rest
    least: Floats  # margin
    least_brief: Floats  # the same where a mean spans less than a shift
    step: Floats  # a resolution that averages out, as a counter's does; NaN to measure it
    crowd: int  # the signals of the machine
    dwells: Flags  # its load decides for how long it keeps any of its levels
    seasonal: Flags


class Baseline(PerSignal):
    ready = Column(False)
    noise = Column(np.nan)  # the typical move between readings
    smooth = Column(0.0, 2)  # the sum and number of its windows' smoothness
    open_smooth = Column(0.0, 2)  # the same in the open block
    block_began = Column(0, 2)  # at what age, and after how many readings
    term_began = Column(0, 2)
    rescaled = Column(0)  # the age until which the tests that a new period spoiled learn again
    taught = Column(False)  # by an alarm since the last review
    doubt = Column(1.0)  # how much the signal's wander widens its margins

    def __init__(self, count: int, learn_ms: int, floats: DTypeLike, longest: float) -> None:
        super().__init__(count)
        self.ladder, self._learn_ms = Ladder(count, learn_ms, floats, longest), learn_ms
        self.pace = self.ladder.pace
        self.judged = True  # False for one that is only fallen back on
        self.accepted: Mapping[int, Floats] = {}  # by signal: added to its records
        self.frozen = np.zeros(count, np.bool_)

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "baseline", self
        yield from self.ladder.tables()

    def collect(self, look: Look) -> None:
        """Add the windows to the open block."""
        for ranges, windows in zip(self.ladder.ranges, look.windows, strict=False):
            ranges.collect(windows)
        runs, moves = look.series.runs, look.windows[0].tests[Test.ROUGH]
        if (self.block_began[runs.signals, 0] < 2 * margins.SWING_MS).any():
            steps = look.windows[0].tests[Test.STEP]
            smooth = np.nan_to_num(
                1 - np.minimum(moves, steps) / np.where(steps > 0, steps, np.nan)
            )
            self.open_smooth[runs.signals] += runs.sums(np.array([smooth, ~np.isnan(steps)])).T

    def skip(self, look: Look | None, signal: int, place: int, calm_ms: float = 0) -> Floats:
        self.open_smooth[signal] = 0
        return self.ladder.skip(look, signal, place, calm_ms)

    def drop_open(self, look: Look, place: int) -> None:
        self.open_smooth[:] = 0
        self.ladder.drop_open(look, place)

    def discard(self, signals: Ints) -> None:
        for ranges in self.ladder.ranges:
            ranges.discard(signals)

    def teach(self, signal: int, extremes: Floats, whole: bool, within: float) -> None:
        """A fault is not learned, so that it alarms when it returns. But a spiky signal learns
        its spikes, and any signal learns what stayed `within` so many margins."""
        if not len(extremes):
            return
        if whole:  # the next one may last longer
            lasting = slice(Test.HIGH, Test.ROUGH)
            extremes[:, lasting] = np.fmax(extremes[:, lasting], extremes[0, lasting])
        records = self.records(signal)
        bounds = np.array([ranges.bounds[signal] for ranges in self.ladder.ranges], float)
        with np.errstate(invalid="ignore"):
            whole |= within > 0 and not (extremes > records + within * (bounds - records)).any()
        for ranges, seen, record in zip(self.ladder.ranges, extremes, records, strict=True):
            spiky = max(widths(record)[MEAN] - NOISE_WIDTH * self.noise[signal], 0)
            most = record + SPIKE_GROWTH * np.nan_to_num(spiky) * (np.arange(len(Test)) < Test.HIGH)
            taught = seen if whole else np.where(most > record, np.minimum(seen, most), -np.inf)
            ranges.terms[signal, 0] = np.maximum(ranges.terms[signal, 0], taught)
        self.taught[signal] = True

    def records(self, signal: int) -> Floats:
        """By scale and test."""
        scales = range(len(self.ladder.scales))
        return np.vstack([self.records_at(scale, np.array([signal])) for scale in scales])

    def records_at(self, scale: int, signals: Ints) -> Floats:
        """By signal and test."""
        records = self.ladder.ranges[scale].records(signals)
        for signal, more in self.accepted.items():
            if len(more):
                records[signals == signal] += more[min(scale, len(more) - 1)]
        return records

    def lasting_level(self, signals: Ints, span_ms: int) -> Floats:
        """The furthest from 0 that the level of means over at least that span has been."""
        found = np.zeros(len(signals))
        for scale, ranges in enumerate(self.ladder.ranges):
            long = (self.ladder.sizes[scale] * self.pace.period)[signals] >= span_ms
            levels = ranges.records(signals)[:, Test.HIGH : Test.STEP].max(axis=1)
            found = np.maximum(found, np.where(long, levels, 0))
        return found

    def resolution(self) -> Floats:
        levels = self.ladder.ranges[0].terms[:, :, Test.HIGH].max(axis=1)
        return self.pace.resolution(np.nan_to_num(levels.astype(float), neginf=0))

    def review(self, held: Flags, ending: bool = False) -> Ints:
        """End the blocks that are due, but for `held` signals. Gives those whose bounds are to be
        set again. With `ending`, learning is over for each signal that has enough readings."""
        pace = self.pace
        if not self.ladder.scales:
            return np.empty(0, np.int64)
        self.rescale(pace.measure())
        self.ladder.extend()
        now = np.array([pace.age, pace.readings]).T
        age, readings = (now - self.block_began).T
        due = age >= 0.9 * np.minimum(pace.age / BLOCKS, DAY)
        due &= readings >= (pace.readings // BLOCKS).clip(*BLOCK_READINGS)
        grown = (pace.age >= self._learn_ms) | ending
        grown &= pace.readings >= LEAST_LEARNED
        for ranges in self.ladder.ranges if held.any() else ():  # so `open` shows how it is now
            ranges.waiting[held] = np.maximum(ranges.waiting[held], ranges.open[held])
            ranges.open[held] = -np.inf
        signals = np.flatnonzero((due | (grown & ~self.ready)) & ~held)
        if len(signals):
            self._close_blocks(signals, now[signals])
            self.ready[signals] |= grown[signals]
        self.taught[signals] = True
        changed, self.taught[:] = np.flatnonzero(self.taught & self.ready & ~held), False
        return changed

    def set_bounds(self, signals: Ints, allowance: Allowance) -> None:
        if not len(signals):
            return
        ladder = self.ladder
        terms, typical, windows = (
            np.stack([getattr(ranges, name)[signals] for ranges in ladder.ranges], 1).astype(float)
            for name in ("terms", "typical", "seen")
        )
        records, sizes = terms.max(axis=2), ladder.sizes.T[signals].clip(1)
        step = allowance.step[signals, None]
        resolution = np.where(np.isnan(step), self.resolution()[signals, None], step / sizes)
        rounding = 1e-12 * np.abs(np.nan_to_num(records[:, :1, Test.HIGH], neginf=0))
        seen = margins.Experience(
            widths=widths(records),
            typical=typical,
            windows=windows,
            spans=sizes * self.pace.period[signals, None],
            noise=np.nan_to_num(self.noise[signals]),
            smoothness=self.smooth[signals, 0] / self.smooth[signals, 1].clip(1),
            resolution=np.maximum(resolution, rounding),
            seasonal=allowance.seasonal[signals],
        )
        growth, smoothness = margins.wander(seen)
        self.doubt[signals] = np.nan_to_num(growth * smoothness, nan=1)
        by_scale = allowance.by_scale.take(np.arange(sizes.shape[1]), 0, mode="clip")
        strictness = allowance.strictness[signals, None, None] * by_scale
        margin = margins.margins(seen, allowance.crowd, strictness)
        margin = np.maximum(margin[..., OF_TESTS], allowance.least[signals, None, None])
        brief = allowance.least_brief[signals, None] * (seen.spans < SHIFT_MS)
        margin = np.maximum(margin, brief[..., None] * BRIEF_TESTS)
        # Until a week has been seen, any level that its load has shown may last for days.
        swings = widths(records)[:, 0, LEVEL] > LOAD_SWING * seen.noise
        lasting = (swings & (self.pace.age[signals] < WEEK_MS))[:, None]
        lasting = lasting & (WINDOW * seen.spans > SHIFT_MS)
        levels = records[..., Test.HIGH : Test.STEP]
        levels[lasting] = np.broadcast_to(levels[:, :1], levels.shape)[lasting]
        dwells = allowance.dwells[signals]
        records[dwells, :, Test.HIGH : Test.ROUGH] = records[dwells, :1, Test.HIGH : Test.ROUGH]
        judged = allowance.tests[signals, None] & np.isfinite(records)
        judged[:, 2:, Test.ROUGH] &= seen.spans[:, 2:] < LONGEST_SWING_MS
        relearning = self.pace.age[signals] < self.rescaled[signals]
        judged[relearning, 1:] = judged[relearning, 0, Test.STEP :] = False
        for row in np.flatnonzero(np.isin(signals, list(self.accepted))):
            records[row] = self.records(int(signals[row]))
        records = np.where(np.isinf(records), 0, records)
        bounds = np.where(judged, records + margin, np.inf)
        # A record that the level itself has carried a mean to is no spike.
        reach = records[..., Test.HIGH : Test.STEP] + CARRIED * margin[..., Test.HIGH : Test.STEP]
        bounds[..., : Test.HIGH] = np.fmax(
            bounds[..., : Test.HIGH], np.where(np.isinf(reach), np.nan, reach)
        )
        # A noisy spell that never lasted a long window has still been seen in a short one.
        bounds[..., Test.ROUGH] = np.maximum(bounds[..., Test.ROUGH], records[:, :1, Test.ROUGH])
        with np.errstate(over="ignore"):
            for scale, ranges in enumerate(ladder.ranges):
                ranges.bounds[signals] = bounds[:, scale]

    def room(self) -> Floats:
        """The readings that each signal may give before it wants a review."""
        pace = self.pace
        block = np.maximum(pace.readings / BLOCKS, BLOCK_READINGS[0])
        wanted = np.maximum(block - (pace.readings - self.block_began[:, 1]), block / 2)
        left = np.maximum((self._learn_ms - pace.age) / pace.period, LEAST_LEARNED - pace.readings)
        wanted = np.where(self.ready, wanted, np.minimum(wanted, np.maximum(left, 1)))
        return np.where(np.isnan(pace.period), LEAST_INTERVALS + 1, wanted)

    def rescale(self, signals: Ints) -> None:
        """Their period has changed."""
        if len(signals):
            self.ladder.rescale(signals)
            self.rescaled[signals] = (self.pace.age + self._learn_ms)[signals] * self.ready[signals]

    def _close_blocks(self, signals: Ints, now: Ints) -> None:
        pace = self.pace
        pace.learn(signals)
        fineness = np.nan_to_num(pace.finest[signals, 0], posinf=0)
        self.smooth[signals] += self.open_smooth[signals]
        noise = blend(self.noise[signals], self.ladder.ranges[0].mean_move(signals), fineness)
        self.noise[signals], self.open_smooth[signals], self.block_began[signals] = noise, 0, now
        lasted = now - self.term_began[signals] >= (max(TERM_MS, self._learn_ms), TERM_READINGS)
        aged = lasted.all(axis=1) & self.ready[signals]
        self.term_began[signals[aged]] = now[aged]
        at_once = ~self.ready[signals] | (pace.age[signals] < self.rescaled[signals])
        # What was accepted has records of its own, so that it does not widen the margins.
        frozen = self.frozen[signals] & ~at_once
        for ranges in self.ladder.ranges:
            ranges.discard(signals[frozen])
            ranges.close(signals, at_once, fineness + np.nan_to_num(noise) / 2, self.judged)
            if aged.any():
                ranges.begin_term(signals[aged])
