"""All the fixed limits of one machine."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Finding
from offnorm.checks.limit import Limit
from offnorm.config.settings import Machine
from offnorm_drivers.block import Block


class LimitWatch:
    """Arrays pick out the few signals that need a closer look."""

    def __init__(self, machine: Machine, standing: Mapping[str, Alarm]) -> None:
        count = len(machine.signals)
        self._machine = machine
        self._high, self._low = np.full(count, np.inf), np.full(count, -np.inf)
        self._lag = np.zeros(count, np.int64)
        self._limits: dict[int, list[Limit]] = {}
        for position, signal in enumerate(machine.signals):
            if limits := signal.limits:
                sides = self._limits[position] = []
                if limits.high is not None:
                    sides.append(Limit(signal, limits, "high", limits.high))
                    self._high[position] = limits.high
                if limits.low is not None:
                    sides.append(Limit(signal, limits, "low", limits.low))
                    self._low[position] = limits.low
        raised = {(key, alarm.signals[0].expected) for key, alarm in standing.items()}
        for sides in self._limits.values():
            for limit in sides:
                limit.active = (limit.key, limit.level) in raised
        self._busy = {at for at, sides in self._limits.items() if any(s.busy for s in sides)}
        self._gated = {
            at for at, s in enumerate(machine.signals) if s.limits and s.limits.only_running
        }
        self._settled_at = math.inf  # it may have only just started, or be stopped still

    def standing(self) -> set[str]:
        return {limit.key for limit in self._busy_limits() if limit.active}

    def ingest(self, block: Block, arrivals: NDArray[np.int64]) -> list[Finding]:
        if not self._limits:
            return []
        signals, values = block.signals, block.values
        stopped = self._stopped(block) if self._gated else np.zeros(len(block), bool)
        beyond = (values > self._high[signals]) | (values < self._low[signals])
        findings = []
        for position in self._busy.union(signals[beyond].tolist()):
            own = signals == position
            muted = stopped[own] & (position in self._gated)
            readings = zip(
                block.times[own].tolist(), values[own].tolist(), muted.tolist(), strict=True
            )
            findings += self._follow(position, readings)
        self._lag[signals] = arrivals - block.times
        return findings

    def advance(self, now: int) -> list[Finding]:
        """A delay runs on the signal's own clock, or one late reading would outlast it."""
        return [
            found
            for position in self._busy
            for limit in self._limits[position]
            if (found := limit.expire(now - int(self._lag[position])))
        ]

    def shift(self, step: int) -> None:
        self._settled_at += step
        for limit in self._busy_limits():
            limit.shift(step)

    def _busy_limits(self) -> list[Limit]:
        return [limit for position in self._busy for limit in self._limits[position]]

    def _follow(self, position: int, readings: Iterable[tuple[int, float, bool]]) -> list[Finding]:
        sides = self._limits[position]
        findings: list[Finding | None] = []
        for time, value, muted in readings:
            for limit in sides:
                if limit.due is not None:
                    findings.append(limit.expire(time - 1))
                if math.isnan(value):
                    limit.miss(time)
                elif found := limit.read(time, value, muted):
                    findings.append(found)
        self._busy.discard(position)
        if any(limit.busy for limit in sides):
            self._busy.add(position)
        return [finding for finding in findings if finding]

    def _stopped(self, block: Block) -> NDArray[np.bool_]:
        """For each reading, whether the machine was stopped or settling."""
        running = self._machine.detection.running
        if running is None:
            return np.zeros(len(block), bool)
        position = [signal.name for signal in self._machine.signals].index(running.signal)
        own = (block.signals == position) & ~np.isnan(block.values)
        times, settled_at = block.times[own], [self._settled_at]
        for time, value in zip(times.tolist(), block.values[own].tolist(), strict=True):
            if value <= running.above:
                self._settled_at = math.inf
            elif self._settled_at == math.inf:
                self._settled_at = time + running.settle_ms
            settled_at.append(self._settled_at)
        latest = np.searchsorted(times, block.times, side="right")
        return np.asarray(block.times < np.array(settled_at)[latest])
