"""Wear that makes a signal ever rougher, too slowly for its records to notice."""

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member
from offnorm.alarms.measure import Measure
from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.scales import Test
from offnorm.checks.expected.relations import Relations
from offnorm.checks.weeks import REFERENCE
from offnorm.checks.words import Figures, reported
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.tracks import Track
from offnorm.times import DAY, HOUR, rough_duration

ROUGHER = 3.0  # times the typical swing of the first two weeks
COUNTS = 3.0  # as a reading may begin to flicker by one either way
SPREADS = 2.0  # at a like load: white noise moves by 0.8 from row to row, and wander by less
GROWN = 0.2  # of the range that a signal has gained, as it is rougher where it works harder
OVERSHOOT = 0.4  # of a swing, by which hunting has widened the range of the readings
LONGEST_MS = 1.5 * HOUR  # span: slower swings are the weather's and the day's


class Roughness(PerSignal):
    """Of each signal as it is, or of what its load leaves over, at each scale."""

    age = Column(0, dtype=np.int16)  # half-days of the reference
    first_ranges = Column(np.nan, 2)

    def __init__(self, count: int, baseline: Baseline, relations: Relations, at_load: bool) -> None:
        super().__init__(count)
        self._baseline, self._relations, self._at_load = baseline, relations, at_load

    def close_half_day(self) -> Floats:
        """Gives each signal's swing as a share of its tolerance, at its worst scale."""
        baseline = self._baseline
        if not baseline.ladder.ranges:
            return np.zeros(len(self.age))
        self.age += (self.age < REFERENCE) & ~np.isnan(baseline.noise)
        young = (self.age < REFERENCE) | ~baseline.ready | (baseline.pace.age < baseline.rescaled)
        if len(signals := np.flatnonzero(young & ~np.isnan(baseline.noise))):
            self._take_reference(signals)
        return np.asarray(np.fmax.reduce(np.divide(*self._swings()), axis=0, initial=0))

    def explain(self, track: Track, signal: int, share: float, time: int) -> Member:
        """`share` is that of its tolerance at which it was raised."""
        relations, ladder = self._relations, self._baseline.ladder
        swings, tolerances = (table[:, signal] for table in self._swings())
        scale = int(np.nan_to_num(swings / tolerances).argmax())
        unit = relations.usual_spreads().item(signal) if self._at_load else 1
        swing, bound = unit * swings.item(scale), unit * share * tolerances.item(scale)
        sizes = Figures(track, swing, bound)
        by, most = sizes.with_units(sizes.change(swing)), sizes.change(bound)
        span = rough_duration(round(ladder.sizes[scale, signal] * ladder.pace.period[signal]))
        how = f"swings by {by} within {span}" if scale else f"moves by {by} at a time"
        load = " at a like load" if self._at_load else ""
        value = reported(track, relations.held[signal])
        expected = reported(track, relations.expected[signal]) if self._at_load else None
        what = f"typical swings{{}}{load}"
        return Member(
            kind="drift",
            signal=SignalValue(track.signal.name, value, expected, track.units),
            since=time - 7 * DAY // 2,
            summary=f"{track.opening} has slowly become erratic:{load} it typically {how}"
            f"{sizes.past(0, bound, swing)}.",
            reason=f"{track.subject}: over the last days it typically {how}{load}, where the "
            f"first two weeks allow {most}.",
            measured=swing,
            low=0,
            high=bound,
            measure=Measure.of(track, time, what, np.array([swing]), 1, True, sizes.per_hour),
            gist=("rough", swing),
        )

    def _take_reference(self, signals: Ints) -> None:
        self.first_ranges[signals], steps = self._ranges()[signals], np.zeros(len(signals))
        for ranges in self._baseline.ladder.ranges:
            records = ranges.records(signals)
            most = np.maximum(ROUGHER * ranges.swing[signals], records[:, Test.ROUGH])
            ranges.most_swing[signals] = np.column_stack([most, np.maximum(most, steps)])
            steps = np.maximum(steps, records[:, Test.STEP])

    def _ranges(self) -> Floats:
        """Of the readings, and of the longest means judged, which hunting hardly widens."""
        levels = [one.terms[..., Test.HIGH : Test.STEP] for one in self._baseline.ladder.ranges]
        longest = np.array(levels)[self._judged().sum(axis=0) - 1, np.arange(len(self.age))]
        return np.asarray(np.array([levels[0], longest]).max(axis=2).sum(axis=2).clip(0).T)

    def _judged(self) -> Flags:
        """By scale and signal."""
        ladder = self._baseline.ladder
        spans = ladder.sizes * ladder.pace.period
        return np.asarray((ladder.sizes == 1) | (spans > 0) & (spans <= LONGEST_MS))

    def _swings(self) -> tuple[Floats, Floats]:
        """By scale and signal: the typical ones, and their tolerances."""
        ladder, relations = self._baseline.ladder, self._relations
        swings = np.array([one.swing for one in ladder.ranges], float)
        most, switching = np.stack([one.most_swing.T for one in ladder.ranges], 1, dtype=float)
        fine, slow = (self._ranges() - self.first_ranges).T
        # A machine that switches may come to do so more often, as a boiler does in winter. That
        # takes its readings no further than before, as hunting does.
        most = np.where(fine - slow > OVERSHOOT * swings, most, switching)
        least = COUNTS * relations.resolution + 1e-300
        if self._at_load:
            least = np.fmax(least / relations.usual_spreads(), SPREADS)
        most = np.maximum(most, least) + GROWN * slow.clip(0)
        return swings, np.where(self._judged(), most, np.inf)
