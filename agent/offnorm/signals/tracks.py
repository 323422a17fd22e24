"""The series that are learned: each signal or its rate, and what is measured of each cycle."""

from typing import Literal

from msgspec import Struct

from offnorm.config.settings import Machine, Signal
from offnorm.signals.counters import rate_units

Feature = Literal["", "peak", "low", "mean", "length", "starts", "share"]

OF_SIGNALS: tuple[Feature, ...] = ("peak", "low", "mean")
OF_TRIGGER: dict[Feature, str] = {"length": "s", "starts": "per hour", "share": "%"}  # with units
_SUBJECTS: dict[Feature, str] = {
    "": "{}",
    "peak": "the peak of {} in each cycle",
    "low": "the low of {} in each cycle",
    "mean": "the mean of {} over each cycle",
    "length": "the length of a cycle of {}",
    "starts": "the rate of cycles of {}",
    "share": "the share of each cycle with {} on",
}


class Track(Struct, frozen=True):
    signal: Signal
    feature: Feature
    units: str
    judged: bool  # for anomalies and drift

    @property
    def name(self) -> str:
        """No signal's name has a line break."""
        return f"{self.signal.name}\n{self.feature}" if self.feature else self.signal.name

    @property
    def subject(self) -> str:
        return _SUBJECTS[self.feature].format(self.signal.name)

    @property
    def opening(self) -> str:
        """The subject at the start of a sentence, where a signal's own name stays as it is."""
        return f"T{self.subject[1:]}" if self.feature else self.subject

    @property
    def is_rate(self) -> bool:
        return self.signal.counter and not self.feature


def tracks_of(machine: Machine) -> list[Track]:
    """The signals come first, in their own order."""
    conditions, trigger = machine.detection.conditions, machine.detection.cycle
    tracks, per_cycle = list[Track](), list[Track]()
    for signal in machine.signals:
        units = rate_units(signal.units)[0] if signal.counter else signal.units
        judged = signal.detect and signal.name not in conditions and signal.name != trigger
        tracks.append(Track(signal, "", units, judged))
        if signal.name == trigger:
            per_cycle[:0] = [
                Track(signal, *feature, signal.detect) for feature in OF_TRIGGER.items()
            ]
        elif trigger and judged and not signal.counter:
            per_cycle += [Track(signal, feature, units, True) for feature in OF_SIGNALS]
    return tracks + per_cycle
