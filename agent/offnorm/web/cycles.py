"""Charts of what is judged of a machine's cycles as such: their length, rate and share on."""

from collections.abc import Mapping

import numpy as np

from offnorm.config.settings import Detection, Signal
from offnorm.signals.charts import Charts, Samples
from offnorm.signals.cycles import Cycles
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import OF_TRIGGER, Feature, Track
from offnorm_drivers.block import Block

_FIRST_CHART = 2**16 - len(OF_TRIGGER)  # beyond those of any signal


def feature_chart(feature: Feature) -> int:
    return _FIRST_CHART + list(OF_TRIGGER).index(feature)


class CycleCharts(Charts):
    """Adds a reading to each of those charts as a cycle ends."""

    def __init__(self, signals: Mapping[int, Signal], detection: Detection) -> None:
        super().__init__(signals)
        positions = {signal.name: at for at, signal in signals.items()}
        self.trigger, rule = positions[detection.cycle or ""], detection.running
        self._run, self._above = (positions[rule.signal], rule.above) if rule else (-1, 0.0)
        features: list[Feature] = [*OF_TRIGGER, ""]
        tracks = [Track(signals[self.trigger], feature, "", True) for feature in features]
        self._cycles = Cycles(tracks, len(OF_TRIGGER))

    def readings(self, block: Block) -> Samples:
        others = super().readings(block)
        stopped = (block.signals == self._run) & (block.values <= self._above)
        triggers = (block.signals == self.trigger) & np.isfinite(block.values)
        own = np.flatnonzero(stopped | triggers)
        times, values, tracks = (
            block.times[own],
            block.values[own],
            len(OF_TRIGGER) * triggers[own],
        )
        ended = self._cycles.measure(Readings(times, times, tracks, values, ~stopped[own]), values)
        ended = ended.take(~np.isnan(ended.values))
        charts, good = _FIRST_CHART + ended.signals, np.zeros(len(ended), np.int64)
        cycles = Samples(ended.times, charts, ended.values, ended.values, good)
        return Samples._make(np.append(*pair) for pair in zip(others, cycles, strict=True))
