"""Whether a machine was running at each reading."""

from enum import IntEnum

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.times import MINUTE
from offnorm_drivers.block import Block

Times = NDArray[np.int64]
Phases = NDArray[np.int8]

LONG_AGO = -(2**62)
# A gateway that was down for longer may have shared a power cut with its machine.
BRIEF_DOWNTIME_MS = MINUTE
BREAK = 4  # usual gaps without a reading of a regular signal


class Phase(IntEnum):
    UNKNOWN = 0  # the running signal has not been heard
    STOPPED = 1
    SETTLING = 2
    RUNNING = 3


def is_running(phases: Phases) -> NDArray[np.bool_]:
    return phases >= int(Phase.RUNNING)  # numpy is slow to take an enum


class SavedRun(Struct):
    signal: str = ""
    above: float = 0
    on: bool | None = None
    # The start, by the gateway's clock and by the running signal's own. Settling must be over by
    # both, since a signal that lags may have a slow clock or a slow link.
    start_heard: int = LONG_AGO
    start_own: int = LONG_AGO
    latest: tuple[int, ...] = ()  # when the last three readings of the running signal were heard


class RunState:
    """A machine with no `running` setting always runs."""

    def __init__(self, machine: Machine, saved: SavedRun | None = None) -> None:
        self._running = running = machine.detection.running
        self._state = SavedRun()
        if running:
            self._position = machine.position(running.signal)
            self._polled = machine.signals[self._position].period_ms is not None
            self._state = SavedRun(running.signal, running.above)
            if saved and (saved.signal, saved.above) == (running.signal, running.above):
                self._state = replace(saved)

    def save(self) -> SavedRun:
        return replace(self._state)

    def resume(self, since: int, now: int) -> None:
        """Nothing was read between these times, so the machine may have stopped or started."""
        state = self._state
        if state.on and not 0 <= now - since <= BRIEF_DOWNTIME_MS:
            state.on = None if self._polled else True
            state.start_heard = state.start_own = now
            state.latest = ()

    def shift(self, step: int) -> None:
        state = self._state
        state.start_heard += step
        state.start_own += step
        state.latest = tuple(time + step for time in state.latest)

    def phase(self, now: int) -> Phase:
        if not self._running:
            return Phase.RUNNING
        if not self._state.on:
            return Phase.UNKNOWN if self._state.on is None else Phase.STOPPED
        settled = now - self._state.start_heard >= self._running.settle_ms
        return Phase.RUNNING if settled else Phase.SETTLING

    def follow(self, block: Block, heard: Times) -> Phases:
        """The phase at each reading. `heard` is when each came in, by the gateway's clock."""
        if not self._running:
            return np.full(len(block), int(Phase.RUNNING), np.int8)
        state, settle = self._state, self._running.settle_ms
        own = np.flatnonzero((block.signals == self._position) & ~np.isnan(block.values))
        times = np.maximum.accumulate(heard[own])
        # From here on, an element for the state before this block and one for each of `own`.
        on = np.append(bool(state.on), block.values[own] > self._running.above)
        starts = np.flatnonzero(on[1:] & ~on[:-1])
        start_heard = np.append(state.start_heard, times[starts])
        start_own = np.append(state.start_own, block.times[own[starts]])
        run = np.append(0, np.cumsum(on[1:] & ~on[:-1]))
        start_heard, start_own = start_heard[run], start_own[run]
        for at, before, lost in self._breaks(times):
            if on[at] and on[at + 1] and before - start_heard[at] < settle:
                rest = slice(at + 1, run.searchsorted(run[at], "right"))
                start_heard[rest] += lost
                start_own[rest] += lost

        # Complex numbers sort as pairs: what was heard together goes by its own times.
        pairs = heard + 1j * block.times
        latest = np.maximum.accumulate(pairs[own]).searchsorted(pairs, "right")
        phases = np.where(on[latest], Phase.RUNNING, Phase.STOPPED).astype(np.int8)
        if settle:
            running_for = np.minimum(heard - start_heard[latest], block.times - start_own[latest])
            phases[on[latest] & (running_for < settle)] = Phase.SETTLING
        if state.on is None:
            phases[latest == 0] = Phase.UNKNOWN
        if len(own):
            state.on, state.latest = bool(on[-1]), (*state.latest, *times[-3:].tolist())[-3:]
            state.start_heard, state.start_own = int(start_heard[-1]), int(start_own[-1])
        return phases

    def _breaks(self, times: Times) -> list[tuple[int, int, int]]:
        """Where a regular signal skips, as at a step of the clock, the time is no running time.

        Gives the index of the reading after each break, the time before it, and the time lost.
        """
        known = len(self._state.latest)
        times = np.append(np.array(self._state.latest, np.int64), times)
        gaps = np.diff(times)
        first, usual, last = gaps[:-2], gaps[1:-1], gaps[2:]
        regular = (usual > 0) & (first < 2 * usual) & (usual < 2 * first)
        return [
            (at + 3 - known, int(times[at + 2]), int(last[at] - usual[at]))
            for at in np.flatnonzero(regular & ((last > BREAK * usual) | (last < 0))).tolist()
        ]
