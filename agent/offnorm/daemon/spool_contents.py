"""The readings and notes in the spool, carried through edits and steps of the clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from offnorm.config.settings import Machine
from offnorm.daemon.clock import SMALLEST_STEP_MS, SteadyClock, monotonic_ms
from offnorm.daemon.spool_file import Batch, Packed
from offnorm.times import SECOND
from offnorm_drivers.block import Block, Delay
from offnorm_drivers.driver import LISTENED, Notes


class Contents:
    def __init__(self, clock: SteadyClock) -> None:
        self._clock = clock
        self.signals: dict[str, list[str]] = {}
        self.notes: dict[str, Notes] = {}
        self.last: list[Packed] = []  # of each signal, from before those delivered
        self.delivered: list[Packed] = []
        self.early: dict[str, list[Packed]] = {}  # by owner, kept ahead of their delivery

    def take_in(self, batch: Batch) -> None:
        notes = self.notes.setdefault(batch.owner, {})
        for key, note in batch.notes.items():
            if note is None:
                notes.pop(key, None)
            else:
                notes[key] = note
        if batch.delivered:
            self.early.pop(batch.owner, None)
            self.delivered += batch.blocks
        else:
            self.early.setdefault(batch.owner, []).extend(batch.blocks)

    def undelivered(self) -> list[Packed]:
        return [one for own in self.early.values() for one in own]

    def latest(self, since_last: Iterable[Packed]) -> Iterator[Block]:
        by_machine: dict[str, list[Block]] = {}
        for block in map(self.unpack, (*self.last, *since_last)):
            if block and not block.backfill:
                by_machine.setdefault(block.machine, []).append(block)
        return (Block.join(blocks).latest() for blocks in by_machine.values())

    def move_to(self, machines: Sequence[Machine]) -> None:
        """Readings follow their signals to their positions of today."""
        today = {m.name: [s.identity for s in m.signals] for m in machines if _is_told(m)}

        def moved(one: Packed) -> Packed:
            before, now = self.signals.get(one.machine, []), today.get(one.machine, [])
            if before == now:
                return one
            block, positions = self.unpack(one), {name: at for at, name in enumerate(now)}
            signals = np.array([positions.get(name, -1) for name in before], np.intp)[block.signals]
            block = replace(block, signals=signals).take(signals >= 0)
            return self.pack(block, one.delay, one.at_stake)

        self.last, self.delivered = [*map(moved, self.last)], [*map(moved, self.delivered)]
        self.early = {owner: [*map(moved, own)] for owner, own in self.early.items()}
        self.signals = today

    def deliver_early(self) -> None:
        """As their driver would have."""
        for early in self.early.values():
            for machine in self.signals:
                if own := [one for one in early if one.machine == machine and one.values]:
                    block, delay = Block.join(list(map(self.unpack, own))), early[-1].delay
                    if delay:
                        since = delay.since + self.step_since(early[-1].epoch)
                        block = block.spread(delay._replace(since=since))
                    self.delivered.append(self.pack(block, None, any(one.at_stake for one in own)))
        self.early = {}

    def carry_over_reboot(self, shift: int) -> None:
        """By so much the monotonic clock has been set back."""
        for one in (*self.last, *self.delivered, *self.undelivered()):
            one.epoch += shift
        for notes in self.notes.values():
            if note := notes.get(LISTENED):
                notes[LISTENED] = note[0] - shift / SECOND, *note[1:]

    def epoch(self) -> int:
        return self._clock.now() - monotonic_ms()

    def step_since(self, epoch: int) -> int:
        step = self.epoch() - epoch
        return step if abs(step) >= SMALLEST_STEP_MS else 0

    def pack(self, block: Block, delay: Delay | None = None, at_stake: bool = False) -> Packed:
        columns = block.times.tobytes(), block.signals.tobytes(), block.values.tobytes()
        residues = None if block.residues is None else block.residues.tobytes()
        marks = None if block.marks is None else block.marks.tobytes()
        return Packed(block.machine, self.epoch(), *columns, residues, marks, delay, at_stake)

    def unpack(self, one: Packed) -> Block:
        return Block(
            one.machine,
            np.frombuffer(one.times, np.int64) + self.step_since(one.epoch),
            np.frombuffer(one.signals, np.intp),
            np.frombuffer(one.values, np.float64),
            None if one.residues is None else np.frombuffer(one.residues, np.int16),
            marks=None if one.marks is None else np.frombuffer(one.marks, np.uint8),
        )


def _is_told(machine: Machine) -> bool:
    return any(source.period_ms is None for source in machine.sources.values())
