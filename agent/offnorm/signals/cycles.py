"""What is measured of each cycle of a machine: its length, and each signal's peak, low and mean."""

import math
from collections.abc import Sequence

import numpy as np

from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import OF_SIGNALS, Track
from offnorm.times import HOUR, SECOND

LEAST_LEAD = 3  # more cycles with a stop than without, for stops to be part of the cycle
LEAST_DIPS, RISES_PER_DIP = 5, 10  # more than readings that come out of order give a count


class Cycles(PerSignal):
    """Holds the open cycle."""

    highest = Column(-np.inf)
    lowest = Column(np.inf)
    total = Column(0.0)
    count = Column(0)
    # The trigger's alone
    last = Column(np.nan)
    began = Column(np.nan)
    fell = Column(np.nan)
    phases = Column(False, 2)  # whether the machine has stood in this cycle, and has run
    lead = Column(0)

    def __init__(self, tracks: Sequence[Track], trigger: int) -> None:
        super().__init__(len(tracks))
        self._trigger = trigger
        positions = {track.name: at for at, track in enumerate(tracks)}
        self._tracks = np.flatnonzero([bool(track.feature) for track in tracks])
        self._features = [tracks[at].feature for at in self._tracks.tolist()]
        self._owners = [positions[tracks[at].signal.name] for at in self._tracks.tolist()]

    def measure(self, readings: Readings, triggers: Floats) -> Readings:
        """A reading of each per-cycle track for each cycle that ends.

        `triggers` holds the values as read, as a counter's have become rates in `readings`.
        """
        trigger, moments = self._trigger, readings.moments
        own = np.flatnonzero(readings.signals == trigger)
        values = np.append(self.last[trigger], triggers[own])
        self.last[trigger], moves = values[-1], np.diff(values)
        rises, falls = own[moves > 0], moments[own[moves < 0]]
        cycles = moments[rises].searchsorted(moments, "right")

        began = np.append(self.began[trigger], moments[rises])
        fell = np.append(self.fell[trigger], np.full(len(rises), np.nan))
        np.fmin.at(fell, moments[rises].searchsorted(falls, "right"), falls)
        self.began[trigger], self.fell[trigger] = began[-1], fell[-1]
        lengths = moments[rises] - began[:-1]
        lengths[(lengths <= 0) | self._interrupted(cycles, readings.running, len(rises))] = np.nan
        found = {
            "length": lengths / SECOND,
            "starts": HOUR / lengths,
            "share": 100 * (fell - began)[:-1] / lengths,
        }

        known = ~np.isnan(readings.values) & readings.running
        cells, tables = (cycles[known], readings.signals[known]), []
        for name, join in zip(
            ("highest", "lowest", "total", "count"),
            (np.maximum, np.minimum, np.add, np.add),
            strict=True,
        ):
            carried = getattr(self, name)
            table = np.full((len(began), len(carried)), self.columns()[name].blank)
            table[0] = carried
            join.at(table, cells, 1 if name == "count" else readings.values[known])
            carried[:] = table[-1]
            tables.append(table[:-1])
        highest, lowest, total, count = tables
        whole = (count > 0) & ~np.isnan(lengths)[:, None]
        measures = highest, lowest, total / np.maximum(count, 1)
        found |= {f: np.where(whole, m, np.nan) for f, m in zip(OF_SIGNALS, measures, strict=True)}

        columns = [
            found[feature][:, owner] if feature in OF_SIGNALS else found[feature]
            for feature, owner in zip(self._features, self._owners, strict=True)
        ]
        at = rises.repeat(len(columns))
        signals = np.tile(self._tracks, len(rises))
        running = np.ones(len(at), np.bool_)
        return Readings(
            readings.times[at], moments[at], signals, np.array(columns).T.ravel(), running
        )

    def _interrupted(self, cycles: Ints, running: Flags, ended: int) -> Flags:
        """A stop spoils a cycle, unless most have one, as those of a pump on a float switch do."""
        trigger, phases = self._trigger, np.zeros((ended + 1, 2), np.bool_)
        phases[0] = self.phases[trigger]
        phases[cycles, running.astype(np.intp)] = True
        stood, ran = phases[:-1].T
        leads = np.append(self.lead[trigger], np.where(stood, 1, -1) * ran).cumsum()
        self.phases[trigger], self.lead[trigger] = phases[-1], leads[-1]
        interrupted: Flags = stood & (leads[1:] < LEAST_LEAD)
        return interrupted


class Trigger:
    """Whether the readings of the signal that begins each cycle are fit for that."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.low = self.high = self._last = math.nan
        self._rises = self._falls = self._dips = 0

    def follow(self, values: Floats) -> None:
        values = np.append(self._last, values[np.isfinite(values)])
        lows = np.fmin(self.low, np.fmin.accumulate(values))
        highs = np.fmax(self.high, np.fmax.accumulate(values))
        falls = values[1:] < values[:-1]
        self._rises += int((values[1:] > values[:-1]).sum())
        self._falls += int(falls.sum())
        self._dips += int((falls & (values > lows / 2 + highs / 2)[1:]).sum())
        self.low, self.high, self._last = float(lows[-1]), float(highs[-1]), float(values[-1])

    def is_analogue(self) -> bool:
        """A count or a bit is whole, and never dips: it falls only to the foot of its range."""
        dips = self._dips >= max(LEAST_DIPS, self._rises / RISES_PER_DIP)
        return dips or bool(self._falls and (self.low % 1 or self.high % 1))

    def middle(self) -> float:
        """To three digits of the range, which may be narrow beside the values."""
        if not (half := self.high / 2 - self.low / 2):
            return self.low
        return round(self.low + half, 2 - math.floor(math.log10(half) + math.log10(2)))
