"""Brings a machine's run state and delays from when they were saved up to the present."""

from collections import deque
from dataclasses import replace

import numpy as np

from offnorm.checks.limit_watch import LimitWatch
from offnorm.config.settings import Machine
from offnorm.engine.saved import SavedStages
from offnorm.signals.running import Phases, RunState, Times
from offnorm_drivers.block import Block

MOST_HELD = 50_000  # live readings; beyond that the oldest are a gap to the learned checks


class Recovery:
    """Stored readings pass through stages of their own, so that the live ones work meanwhile.

    What these limits find is dropped: the book has it already.
    """

    def __init__(self, machine: Machine, saved: SavedStages, now: int) -> None:
        self.run, self.limits = RunState(machine, saved.run), LimitWatch(machine, {}, now)
        self.limits.rewind(saved.limits)
        self.reached = now if saved.time is None else saved.time
        self._started = now
        self._held: deque[tuple[Block, Times]] = deque()
        self._held_count = 0

    def follow_stored(self, block: Block) -> Phases:
        self.reached = int(block.times.max())
        # Readings are stored as they came, so none was heard before the newest ahead of it.
        return self._follow(block, np.maximum.accumulate(block.times))

    def hold(self, block: Block, heard: Times) -> None:
        self._held.append((block, heard))
        self._held_count += len(block)
        while self._held_count - len(self._held[0][0]) >= MOST_HELD:
            self._held_count -= len(self._held.popleft()[0])

    def shift(self, step: int) -> None:
        self._started += step
        self._held = deque((replace(b, times=b.times + step), at + step) for b, at in self._held)

    def finish(self) -> list[tuple[Block, Times, Phases]]:
        """Cross the time in which nothing was read, and go through the live readings since."""
        self.run.resume(self.reached, self._started)
        self.limits.advance(self.reached)
        self.limits.resume(self.limits.save(), self.reached, self._started)
        return [(block, heard, self._follow(block, heard)) for block, heard in self._held]

    def _follow(self, block: Block, heard: Times) -> Phases:
        phases = self.run.follow(block, heard)
        self.limits.ingest(block, heard, phases)
        return phases
