"""Finer buckets around each alarm, filled from the readings that led up to it."""

from collections import deque
from typing import NamedTuple

import numpy as np

from offnorm.web.buckets import Buckets, Floats, Positions, Times
from offnorm_drivers.block import Block

RECENT_READINGS = 400_000
MAX_CLOSEUPS = 1000  # each of one signal, at one resolution
_BUCKETS = 400
_READINGS_PER_BUCKET = (1, 16)


class Ranges(NamedTuple):
    times: Times
    signals: Positions
    low: Floats
    high: Floats
    candidates: Floats


class Closeups:
    def __init__(self, since: int) -> None:
        self.all: list[Buckets] = []
        self._filling: list[Buckets] = []
        self._readings: deque[Block] = deque()
        self._ranges: deque[Ranges] = deque()
        self._held = self._used = 0
        self._complete_since = since

    def add_readings(self, block: Block) -> None:
        self._forget()
        self._readings.append(block)
        self._held += len(block)
        for buckets in self._filling:
            buckets.add_readings(block)

    def add_ranges(self, ranges: Ranges) -> None:
        self._ranges.append(ranges)
        for buckets in self._filling:
            buckets.add_ranges(*ranges)

    def open(self, involved: list[int], others: list[int], time: int, finer_than: float) -> None:
        """Keep detail on both sides of `time`. `others` get it only while there is much room."""
        if self._used >= MAX_CLOSEUPS or (period := self._period(involved[0])) is None:
            return
        wanted = involved + others if self._used < MAX_CLOSEUPS // 2 else involved
        for readings in _READINGS_PER_BUCKET:
            step = period * readings
            positions = [at for at in wanted if not self._covered(at, time, step)]
            if positions and step < finer_than:
                since = max(time - step * _BUCKETS // 2, self._complete_since)
                self._start(Buckets(positions, since, step, _BUCKETS))

    def _start(self, buckets: Buckets) -> None:
        for block in self._readings:
            buckets.add_readings(block)
        for ranges in self._ranges:
            buckets.add_ranges(*ranges)
        self._filling.append(buckets)
        self.all.append(buckets)
        self._used += len(buckets.positions)

    def _covered(self, position: int, time: int, step: int) -> bool:
        margin = step * _BUCKETS // 8
        return any(
            position in other.positions
            and other.step < 2 * step
            and other.since <= time < other.until - margin
            for other in self._filling
        )

    def _period(self, position: int) -> int | None:
        times = np.empty(0, np.int64)
        for block in reversed(self._readings):
            times = np.union1d(times, block.times[block.signals == position][-_BUCKETS:])
            if len(times) >= _BUCKETS:
                break
        return int(np.median(np.diff(times))) if len(times) > 1 else None

    def _forget(self) -> None:
        while self._readings and self._held - len(self._readings[0]) >= RECENT_READINGS:
            block = self._readings.popleft()
            self._held -= len(block)
            self._complete_since = max(self._complete_since, int(block.times.max()) + 1)
        while self._ranges and self._ranges[0].times.max() < self._complete_since:
            self._ranges.popleft()
        self._filling = [b for b in self._filling if b.until > self._complete_since]
