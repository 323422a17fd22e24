"""Which of sensors' readings an alarm may hang on, and which of those the flash can afford to sync.

No one can tell whether a message is a sensor's last for days. So every change counts, and only a
signal that changes too often to sync each time has to wait for the next commit.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from enum import IntEnum

from offnorm.checks.limit import DELAY_MS
from offnorm.config.settings import Codes, Limits, Machine, Signal
from offnorm.signals.codes import faults_in
from offnorm.times import SECOND
from offnorm.uplink.allowance import Allowance
from offnorm_drivers.block import Block

BURST = 20  # changes of one signal
CROSSING_EVERY_S = DELAY_MS / SECOND  # slower ones raise alarms, each of which is a sync anyway
INPUT_EVERY_S = 10  # for all of the formulas' inputs together
GATEWAY_BURST, GATEWAY_PER_S = 100, 1
CONTACT = 0, 1  # an input with these values is allowed as much as a limit
_UNHEARD = object()

Levels = tuple[float, ...]


class Stake(IntEnum):
    NONE = 0
    SOON = 1
    NOW = 2


class _Watch(Allowance):
    """For a change in all that an alarm can tell of a reading: its faults, its place among
    levels, or with neither its value.
    """

    __slots__ = ("_by", "_latest")

    def __init__(self, by: Codes | Levels | None, every_s: float = CROSSING_EVERY_S) -> None:
        super().__init__(BURST, 1 / every_s, strict=True)
        self._by = by
        self._latest: object = _UNHEARD

    def weigh(self, value: float, moment: float) -> Stake:
        before, self._latest = self._latest, None if math.isnan(value) else self._gist(value)
        if before == self._latest:
            return Stake.NONE
        return Stake.NOW if self.take(moment) else Stake.SOON

    def _gist(self, value: float) -> object:
        if isinstance(by := self._by, tuple):  # being at a level is a place too
            return bisect_left(by, value) + bisect_right(by, value)
        return faults_in(by, value).keys() if by else value


class Stakes:
    """Polled signals have none, since they are read again."""

    def __init__(self, machines: Sequence[Machine]) -> None:
        self._allowance = Allowance(GATEWAY_BURST, GATEWAY_PER_S)
        inputs = {machine.name: _inputs(machine) for machine in machines}
        input_every_s = INPUT_EVERY_S * sum(map(len, inputs.values()))
        self._watches: dict[str, dict[int, tuple[_Watch, ...]]] = {}
        for machine in machines:
            own = self._watches[machine.name] = {}
            for at, signal in enumerate(machine.signals):
                if signal.period_ms is None and not signal.formula:
                    watches = [_Watch(by) for by in (signal.codes, _levels(machine, signal)) if by]
                    if at in inputs[machine.name]:
                        watches += _Watch(CONTACT), _Watch(None, input_every_s)
                    if watches:
                        own[at] = tuple(watches)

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


def _levels(machine: Machine, signal: Signal) -> Levels:
    running, limits = machine.detection.running, signal.limits or Limits()
    levels = {running.above} if running and running.signal == signal.name else set()
    for name, level in limits.levels().items():
        levels |= {level, level + (limits.deadband or 0) * (-1 if "high" in name else 1)}
    return tuple(sorted(levels))
