"""From a machine's readings to its tracks: one line of time, rates, angles and cycles."""

from collections.abc import Sequence

import numpy as np

from offnorm.config.settings import Machine
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.counters import Rates
from offnorm.signals.cycles import Cycles
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import Track
from offnorm_drivers.block import Block

LARGEST = 1e250  # so that sums and bounds stay finite


class Deriver(PerSignal):
    heard = Column(0)  # the time of each signal's latest reading
    heading = Column(np.nan)  # of an angle: the first, within half a turn of which all are put

    def __init__(self, machine: Machine, tracks: Sequence[Track]) -> None:
        super().__init__(len(tracks))
        self.rates = Rates(dict(enumerate(machine.signals)), len(tracks))
        trigger = machine.detection.cycle
        self.cycles = Cycles(tracks, machine.position(trigger)) if trigger else None
        self._turns = {at: s.wraps_at for at, s in enumerate(machine.signals) if s.wraps_at}

    def derive(self, block: Block, running: Flags) -> Readings | None:
        """The block is in order of time. A bad reading is the same as none."""
        times, signals = block.times, block.signals
        if ((times[1:] == times[:-1]) & (signals[1:] < signals[:-1])).any():
            order = np.lexsort((signals, times))
            block, running = block.take(order), running[order]
        if not (good := np.isfinite(block.values)).all():
            block, running = block.take(good), running[good]
        if not len(block):
            return None
        values = self.rates.apply(block).clip(-LARGEST, LARGEST)
        self._turn_angles(block.signals, values)
        readings = Readings(block.times, self._moments(block), block.signals, values, running)
        if self.cycles:
            both = readings, self.cycles.measure(readings, block.values)
            readings = Readings(
                *(
                    np.concatenate([getattr(one, name) for one in both])
                    for name in Readings.__slots__
                )
            )
            readings = readings.take(readings.times.argsort(kind="stable"))
        if (unknown := np.isnan(readings.values)).any():
            readings = readings.take(~unknown)
        return readings if len(readings) else None

    def _moments(self, block: Block) -> Ints:
        """A signal that lags never goes back on its own times, but one whose clock was set does."""
        if (block.times < self.heard[block.signals]).any():
            self.heard[:] = np.minimum(self.heard, block.times[0])
        moments: Ints = np.maximum(block.times, self.heard.max())
        self.heard[block.signals] = block.times
        return moments

    def _turn_angles(self, signals: Ints, values: Floats) -> None:
        for position, turn in self._turns.items():
            if len(own := np.flatnonzero(signals == position)):
                if np.isnan(self.heading[position]):
                    self.heading[position] = values[own[0]]
                values[own] -= turn * np.round((values[own] - self.heading[position]) / turn)
