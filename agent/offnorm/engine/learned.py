"""The engine's one way to the learned checks: anomaly, drift and stuck."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Finding, Kind, withdrawal
from offnorm.config.settings import Machine
from offnorm.detect.detector import Detector
from offnorm.detect.detector import Observer as Observer
from offnorm_drivers.block import Block

Flags = NDArray[np.bool_]
Expectation = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]


class LearnedChecks:
    def __init__(
        self,
        machine: Machine,
        saved: bytes | None,
        standing: Mapping[tuple[Kind, str], Alarm],
        now: int,
        observer: Observer | None,
    ) -> None:
        """`standing` holds the book's learned alarms. Raises ValueError if `saved` is damaged."""
        self._detector, self._observer = Detector(machine), observer
        if saved:
            self._detector.restore(saved)
        # What has to be recorded at once, so that no alarm is left without a check to clear it.
        backed = self._detector.standing(now)
        why = "its signal's settings changed or its baseline was lost"
        self.opening = [found for slot, found in backed.items() if slot not in standing]
        self.opening += [withdrawal(*slot, why, now) for slot in standing if slot not in backed]

    def judge(self, block: Block, running: Flags) -> list[Finding]:
        """Readings come in order of time. A finding's `at` is that of the one that settled it."""
        return self._detector.judge(block, self._observer, running)

    def states(self) -> list[Literal["learning", "watching"]]:
        return self._detector.states()

    def expectation(self) -> Expectation:
        """The range in which each signal is expected now, and its candidates so far."""
        return self._detector.expectation()

    def relearn(self, signals: Sequence[str], now: int) -> list[Finding]:
        return self._detector.relearn(signals, now)

    def shift(self, step: int) -> None:
        """The clock has stepped. The detector sees that in the times of its readings."""

    def save(self) -> bytes:
        return self._detector.snapshot()
