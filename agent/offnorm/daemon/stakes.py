"""Which of sensors' readings an alarm may hang on, and which of those the flash can afford to sync.

No one can tell whether a message is a sensor's last for days. So every change counts, and only a
signal that changes too often to sync each time has to wait for the next commit.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial

from offnorm.checks.limit import DELAY_MS
from offnorm.config.settings import Codes, Machine
from offnorm.signals.codes import faults_in
from offnorm.times import SECOND
from offnorm.uplink.allowance import Allowance
from offnorm_drivers.block import Block

BURST = 20  # changes of one signal
CROSSING_EVERY_S = DELAY_MS / SECOND  # slower ones raise alarms, each of which is a sync anyway
INPUT_EVERY_S = 10  # for all of the formulas' inputs together
GATEWAY_BURST, GATEWAY_PER_S = 100, 1

Gist = Callable[[float], object]  # of a good reading, all that an alarm can tell


class Stake(IntEnum):
    NONE = 0
    SOON = 1
    NOW = 2


class _Watch:
    __slots__ = ("_allowance", "_gist", "_latest")

    def __init__(self, gist: Gist, every_s: float) -> None:
        self._gist, self._allowance = gist, Allowance(BURST, 1 / every_s, strict=True)
        self._latest: object = self  # which no reading is like

    def weigh(self, value: float, moment: float) -> Stake:
        before, self._latest = self._latest, None if math.isnan(value) else self._gist(value)
        if before == self._latest:
            return Stake.NONE
        return Stake.NOW if self._allowance.take(moment) else Stake.SOON


class Stakes:
    """Polled signals have none, since they are read again."""

    def __init__(self, machines: Sequence[Machine]) -> None:
        self._allowance = Allowance(GATEWAY_BURST, GATEWAY_PER_S)
        self._watches: dict[str, dict[int, list[_Watch]]] = defaultdict(lambda: defaultdict(list))
        inputs = {(machine.name, at) for machine in machines for at in _inputs(machine)}
        for name, at in inputs:
            any_change = _Watch(float, INPUT_EVERY_S * len(inputs))
            self._watches[name][at] += any_change, _Watch(_contact, CROSSING_EVERY_S)
        for machine in machines:
            for at, gist in _gists(machine):
                self._watches[machine.name][at].append(_Watch(gist, CROSSING_EVERY_S))

    def watched(self, machine: str) -> list[int]:
        return list(self._watches.get(machine, ()))

    def weigh(self, block: Block, moment: float) -> Stake:
        """Give it each signal's readings in order. One that comes twice is no change."""
        stake = Stake.NONE
        if (watches := self._watches.get(block.machine)) and not block.backfill:
            for at, value in zip(block.signals.tolist(), block.values.tolist(), strict=True):
                for watch in watches.get(at, ()):
                    if own := watch.weigh(value, moment):
                        stake = max(stake, own)
        return stake

    def afford_sync(self, moment: float) -> bool:
        return self._allowance.take(moment)


def _inputs(machine: Machine) -> set[int]:
    formulas = (at for at, signal in enumerate(machine.signals) if signal.formula)
    origins = {origin for at in formulas for origin in machine.origins(at)}
    return {at for at in origins if machine.signals[at].period_ms is None}


def _gists(machine: Machine) -> Iterator[tuple[int, Gist]]:
    running = machine.detection.running
    for at, signal in enumerate(machine.signals):
        if signal.period_ms is not None or signal.formula:
            continue
        levels = [running.above] if running and running.signal == signal.name else []
        for name, level in signal.limits.levels().items() if signal.limits else ():
            deadband = (signal.limits and signal.limits.deadband) or 0
            levels += level, level - deadband if "high" in name else level + deadband
        if levels:
            yield at, partial(_place, sorted(levels))
        if signal.codes:
            yield at, partial(_faults, signal.codes)


def _place(levels: list[float], value: float) -> int:
    """Being at a level is a place too."""
    return bisect_left(levels, value) + bisect_right(levels, value)


def _contact(value: float) -> float:
    return value if value in (0, 1) else math.inf


def _faults(codes: Codes, value: float) -> object:
    return faults_in(codes, value).keys()
