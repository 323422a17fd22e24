"""Readings that wait for the learned checks' next turn."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from offnorm.config.settings import Machine
from offnorm.engine.learned import Flags
from offnorm.signals.running import Times
from offnorm_drivers.block import UNDATED, Block

_ROW = np.dtype(
    [
        *[("time", "<i8"), ("turn", "<i8"), ("at", "<i4"), ("value", "<f8")],
        *[("on", "?"), ("marks", "u1")],
    ]
)


class SavedWaiting(Struct, frozen=True):
    signals: list[str] = []  # by position
    rows: bytes = b""


class Waiting:
    """Turns fall on multiples of `every`. A reading belongs to the first after it was heard."""

    def __init__(self, machine: Machine, saved: SavedWaiting, now: int) -> None:
        self._machine, self._every = machine, machine.detection.every_ms
        self._parts: list[tuple[Block, Times, Flags]] = []
        self.count = 0
        self.first_turn: int | None = None
        today = {signal.identity: position for position, signal in enumerate(machine.signals)}
        positions = np.array([today.get(signal, -1) for signal in saved.signals], np.intp)
        rows = np.frombuffer(saved.rows, _ROW)
        if len(rows := rows[positions[rows["at"]] >= 0]):
            signals = positions[rows["at"]]
            block = Block(machine.name, rows["time"], signals, rows["value"], marks=rows["marks"])
            self.add(block, np.minimum(rows["turn"], now), rows["on"])

    def turn_of(self, time: int) -> int:
        return -(-time // self._every) * self._every

    def add(self, block: Block, heard: Times, running: Flags) -> None:
        if block.marks is not None:
            if not (dated := ~block.has(UNDATED)).any():
                return
            block, heard, running = block.take(dated), heard[dated], running[dated]
        self._parts.append((block, heard, running))
        self.count += len(block)
        turn = self.turn_of(int(heard.min()))
        self.first_turn = turn if self.first_turn is None else min(turn, self.first_turn)

    def take(self, until: int | None) -> Iterator[tuple[Block, Flags, int | None]]:
        """Those whose turn has come, in order of time, however they were batched.

        With each block comes its turn, or None where every reading's own time tells its turn.
        """
        if not self._parts:
            return
        block, turns, running = self._joined()
        self._parts, self.count, self.first_turn = [], 0, None
        if until is not None and (later := turns > until).any():
            self.add(block.take(later), turns[later], running[later])
            block, turns, running = block.take(~later), turns[~later], running[~later]
        on_time = np.array_equal(turns, self._turns(block.times))
        if not (on_time and (block.times[1:] >= block.times[:-1]).all()):
            order = np.lexsort((block.times, turns))
            block, turns, running = block.take(order), turns[order], running[order]
        if on_time:
            yield block, running, None
            return
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(turns)) + 1), len(turns)]):
            yield block.take(slice(start, stop)), running[start:stop], int(turns[start])

    def save(self) -> SavedWaiting:
        if not self._parts:
            return SavedWaiting()
        block, turns, running = self._joined()
        rows = np.empty(len(block), _ROW)
        rows["time"], rows["at"], rows["value"] = block.times, block.signals, block.values
        rows["turn"], rows["on"] = turns, running
        rows["marks"] = 0 if block.marks is None else block.marks
        return SavedWaiting([signal.identity for signal in self._machine.signals], rows.tobytes())

    def _turns(self, times: Times) -> Times:
        return -(-times // self._every) * self._every

    def _joined(self) -> tuple[Block, Times, Flags]:
        blocks, heard, running = zip(*self._parts, strict=True)
        return Block.join(blocks), self._turns(np.concatenate(heard)), np.concatenate(running)
