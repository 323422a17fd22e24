"""All the fixed limits of one machine."""

import math
from collections.abc import Iterable, Mapping
from copy import deepcopy

import numpy as np

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Finding, withdrawal
from offnorm.checks.limit import Limit, SavedLimit
from offnorm.config.settings import Machine
from offnorm.signals.running import Phase, Phases, Times
from offnorm_drivers.block import Block


class LimitWatch:
    """Arrays pick out the few signals that need a closer look."""

    def __init__(self, machine: Machine, standing: Mapping[str, Alarm], now: int) -> None:
        count = len(machine.signals)
        self._high, self._low = np.full(count, np.inf), np.full(count, -np.inf)
        self._sides: dict[int, list[Limit]] = {}
        for position, signal in enumerate(machine.signals):
            if limits := signal.limits:
                sides = self._sides[position] = []
                if limits.high is not None:
                    sides.append(Limit(signal, limits, "high", limits.high))
                    self._high[position] = limits.high
                if limits.low is not None:
                    sides.append(Limit(signal, limits, "low", limits.low))
                    self._low[position] = limits.low
        self._gated = {
            at for at, s in enumerate(machine.signals) if s.limits and s.limits.only_running
        }
        self._limits = {limit.key: limit for sides in self._sides.values() for limit in sides}
        self._findings: list[Finding] = []
        for key, alarm in standing.items():
            if (limit := self._limits.get(key)) and limit.state.level == alarm.signals[0].expected:
                limit.state.clearing = True
            else:
                self._findings.append(
                    withdrawal("limit", key, "its signal's settings changed", now)
                )
        self._find_busy()

    def save(self) -> dict[str, SavedLimit]:
        return {key: deepcopy(one.state) for key, one in self._limits.items() if one.state.trace}

    def rewind(self, saved: Mapping[str, SavedLimit]) -> None:
        """Be as it was when saved, whatever stands now, so as to go through stored readings."""
        for key, limit in self._limits.items():
            if key in saved and saved[key].level == limit.state.level:
                limit.state = deepcopy(saved[key])
        self._find_busy()

    def resume(self, saved: Mapping[str, SavedLimit], since: int, now: int) -> None:
        """Take up the delays that were under way. Nothing was read between these times."""
        for key in saved.keys() & self._limits.keys():
            self._limits[key].resume(saved[key], since, now)
        self._find_busy()

    def ingest(self, block: Block, heard: Times, phases: Phases) -> None:
        if not self._limits:
            return
        signals, values = block.signals, block.values
        beyond = (values > self._high[signals]) | (values < self._low[signals])
        for position in self._busy.union(signals[beyond].tolist()):
            own = signals == position
            muted = (phases[own] < Phase.RUNNING) & (position in self._gated)
            columns = block.times[own], heard[own], values[own], muted
            self._follow(position, zip(*(column.tolist() for column in columns), strict=True))

    def advance(self, now: int) -> list[Finding]:
        """All that has been found by `now`, each at its time by the gateway's clock."""
        findings, self._findings = self._findings, []
        for position in self._busy:
            findings += filter(None, (limit.expire(now) for limit in self._sides[position]))
        return sorted(findings, key=lambda found: (found.at, found.key))

    def shift(self, step: int) -> None:
        for position in self._busy:
            for limit in self._sides[position]:
                limit.shift(step)

    def _find_busy(self) -> None:
        self._busy = {at for at, sides in self._sides.items() if any(one.busy for one in sides)}

    def _follow(self, position: int, readings: Iterable[tuple[int, int, float, bool]]) -> None:
        sides = self._sides[position]
        for time, heard, value, muted in readings:
            for limit in sides:
                if found := limit.expire(heard - 1):
                    self._findings.append(found)
                if math.isnan(value):
                    limit.miss(time)
                elif found := limit.read(time, heard, value, muted):
                    self._findings.append(found)
        self._busy.discard(position)
        if any(limit.busy for limit in sides):
            self._busy.add(position)
