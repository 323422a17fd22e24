"""Wear that makes a signal ever rougher at a like load, too slowly for its records to notice."""

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member
from offnorm.alarms.measure import Measure
from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.expected.relations import Relations
from offnorm.checks.expected.samples import REFERENCE_MS
from offnorm.checks.words import Figures, reported
from offnorm.signals.arrays import Column, Flags, Floats, PerSignal
from offnorm.signals.tracks import Track
from offnorm.times import DAY

SPREADS = 2.0  # the least tolerance: white noise moves by 0.8 from row to row, and wander by less
ROUGHER = 4.0  # times the move of the first two weeks
COUNTS = 3.0  # as a reading may begin to flicker by one either way


class Roughness(PerSignal):
    """The typical move of what is left over, in spreads, which a new season leaves as it is."""

    first = Column(np.nan, dtype=np.float32)

    def __init__(self, count: int, relations: Relations, load: Baseline) -> None:
        super().__init__(count)
        self._relations, self._load = relations, load

    def measure(self, seasonal: Flags) -> tuple[Floats, Floats]:
        """Gives each signal's move and its tolerance. A season, or a change that was accepted,
        may have made it rougher than anything that its fit has seen."""
        relations, moves = self._relations, self._load.noise
        young = self._load.pace.age < REFERENCE_MS
        self.first[young] = moves[young]
        counts = COUNTS * relations.resolution / relations.usual_spreads()
        tolerances = np.maximum(np.fmax(SPREADS, counts), ROUGHER * self.first)
        return moves, np.where(seasonal | relations.changed, np.inf, tolerances)

    def explain(self, track: Track, signal: int, tolerance: float, time: int) -> Member:
        relations = self._relations
        spread = relations.usual_spreads().item(signal)
        move, bound = spread * self._load.noise.item(signal), spread * tolerance
        sizes = Figures(track, move, bound)
        by, most = sizes.with_units(sizes.change(move)), sizes.change(bound)
        value, expected = (
            reported(track, of[signal]) for of in (relations.held, relations.expected)
        )
        what = "typical moves{}, taken to a like load"
        return Member(
            kind="drift",
            signal=SignalValue(track.signal.name, value, expected, track.units),
            since=time - 7 * DAY // 2,
            summary=f"{track.opening} has slowly become erratic: at a like load it typically moves "
            f"by {by}{sizes.past(0, bound, move)}.",
            reason=f"{track.subject}: over the last days, what its load leaves over has typically "
            f"moved by {by} at a time, where the first two weeks allow {most}.",
            measured=move,
            low=0,
            high=bound,
            measure=Measure.of(track, time, what, np.array([move]), 1, True, sizes.per_hour),
            gist=("rough", move),
        )
