"""Readings that their sender has forgotten, kept where a kill cannot take them.

A broker forgets a message once it is acknowledged, and sends only a few that are not. Waiting for
a commit would therefore stall it, and a commit for each would wear out the flash. So the readings
are first appended to a file in memory, which outlives the process. With them go how far they have
been judged and stored, each signal's last value, and what drivers have noted.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from msgspec import structs

from offnorm.checks.rhythm import PATIENCE_MS
from offnorm.config.settings import Machine
from offnorm.daemon.clock import SMALLEST_STEP_MS, SteadyClock, monotonic_ms
from offnorm.daemon.spool_file import Batch, Head, Mark, Packed, Record, SpoolFile, Stage
from offnorm.times import MINUTE, SECOND
from offnorm_drivers.block import Block
from offnorm_drivers.driver import Keeper, Notes

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
NOTES_TO_DISK_MS, URGENT_NOTES_MS = 10 * MINUTE, 10 * SECOND


class Left(NamedTuple):
    """By the last process."""

    unstored: list[Block]
    unjudged: list[Block]
    untouched: list[Block]


class Spool(Keeper):
    """Drivers use it from their threads. It makes no file until one of them does."""

    def __init__(self, data_dir: Path, clock: SteadyClock) -> None:
        self._file, self._boot, self._lock = SpoolFile(data_dir), BOOT_ID.read_text(), Lock()
        self._clock, self._notes_saved, self._notes_wait_ms = clock, 0, NOTES_TO_DISK_MS
        self._signals: dict[str, list[str]] = {}
        self._notes: dict[str, Notes] = {}
        self._last: dict[str, Packed] = {}
        self._early: dict[str, list[Packed]] = {}
        self._delivered: list[Packed] = []
        self._taken = 0  # of those, by the engine's thread
        self._passed: dict[Stage, int] = {"stored": 0, "judged": 0}

    def open(self, machines: Sequence[Machine], counts: Mapping[Stage, int]) -> Left:
        """`counts` are the stores' own. All but `untouched` counts as taken."""
        down_ms = 0
        for written, record in self._file.read():
            down_ms = monotonic_ms() - written
            match record:
                case Head() if record.boot != self._boot:  # only the wall clock has gone on
                    self._notes, self._signals = record.notes, record.signals
                    self._last = {
                        b.machine: structs.replace(b, epoch=self._epoch()) for b in record.last
                    }
                    down_ms = self._clock.now() - record.time
                    break
                case Head():
                    self._notes, self._signals = record.notes, record.signals
                    self._last = {one.machine: one for one in record.last}
                case Batch():
                    self._take_in(record)
                case Mark() if counts[record.stage] > record.count:
                    self._passed[record.stage] = record.blocks
        for owner in list(self._early):
            self._delivered += self._early.pop(owner)
        if not 0 <= down_ms <= PATIENCE_MS:  # so nothing is taken to hold
            self._last.clear()
            self._delivered = [structs.replace(b, backfill=True) for b in self._delivered]
        self.configure(machines)
        self._save_notes()
        blocks = list(map(self._unpack, self._delivered))
        stored, judged = self._passed["stored"], self._passed["judged"]
        self._taken = max(stored, judged)
        return Left(blocks[stored:judged], blocks[judged:stored], blocks[self._taken :])

    def configure(self, machines: Sequence[Machine]) -> None:
        """Call while no driver with other signals is running."""
        today = {m.name: [signal.identity for signal in m.signals] for m in machines}

        def moved(one: Packed) -> Packed:
            before, now = self._signals.get(one.machine, []), today.get(one.machine, [])
            if before == now:
                return one
            block, positions = self._unpack(one), {name: at for at, name in enumerate(now)}
            signals = np.array([positions.get(name, -1) for name in before], np.intp)[block.signals]
            return self._pack(replace(block, signals=signals).take(signals >= 0))

        with self._lock:
            self._delivered = list(map(moved, self._delivered))
            self._last = {name: moved(one) for name, one in self._last.items() if name in today}
            self._signals = {m.name: today[m.name] for m in machines if _is_told(m)}
            self._rewrite()

    def notes(self, owner: str) -> Notes:
        with self._lock:
            return dict(self._notes.get(owner, {}))

    @contextmanager
    def keeping(
        self, owner: str, blocks: Sequence[Block], notes: Notes, delivered: bool
    ) -> Iterator[None]:
        aligned = (replace(block, times=self._clock.realign(block.times)) for block in blocks)
        batch = Batch(owner, list(map(self._pack, aligned)), notes, delivered)
        with self._lock:
            self._take_in(batch)
            self._append(batch)
            yield

    @contextmanager
    def taking(self) -> Iterator[None]:
        """Within this, the engine's thread takes all that was delivered."""
        with self._lock:
            self._taken = len(self._delivered)
            yield

    def mark(self, stage: Stage, count: int = -1) -> None:
        """What was taken has passed this stage, or will have once its store is beyond `count`."""
        if self._passed[stage] != self._taken:
            with self._lock:
                self._passed[stage] = self._taken
                self._append(Mark(stage, self._taken, count))

    def release(self) -> None:
        """Of what has been both judged and stored, keep only each signal's last reading."""
        done = min(self._passed.values())
        last = {block.machine: self._pack(block) for block in self._latest(done)}
        with self._lock:
            self._last, self._taken = last, self._taken - done
            self._passed = {stage: blocks - done for stage, blocks in self._passed.items()}
            del self._delivered[:done]
            self._rewrite()
        if self._clock.uptime() - self._notes_saved >= self._notes_wait_ms:
            self._save_notes()

    def hurry_notes(self) -> None:
        """An alarm hangs on them: by outdated ones, a value that changes back is no news."""
        self._notes_wait_ms = URGENT_NOTES_MS

    def last_values(self) -> Iterator[Block]:
        """For each machine, the last reading of each signal that has been judged."""
        return self._latest(self._passed["judged"])

    def close(self, for_long: bool) -> None:
        """`for_long` moves it to the data folder, since the next thing may be a reboot."""
        with self._lock:
            self._file.close()
            if for_long and self._in_use:
                self._file.write_to_disk(self._snapshot(), leave_memory=True)

    @property
    def _in_use(self) -> bool:
        return bool(self._notes)

    def _latest(self, through: int) -> Iterator[Block]:
        by_machine: dict[str, list[Block]] = {}
        for one in (*self._last.values(), *self._delivered[:through]):
            if one.values and not one.backfill:
                by_machine.setdefault(one.machine, []).append(self._unpack(one))
        return (Block.join(blocks).latest() for blocks in by_machine.values())

    def _take_in(self, batch: Batch) -> None:
        notes = self._notes.setdefault(batch.owner, {})
        for key, note in batch.notes.items():
            if note is None:
                notes.pop(key, None)
            else:
                notes[key] = note
        if batch.delivered:
            self._early.pop(batch.owner, None)
            self._delivered += batch.blocks
        else:
            self._early.setdefault(batch.owner, []).extend(batch.blocks)

    def _snapshot(self) -> list[Record]:
        last = list(self._last.values())
        return [
            Head(self._boot, self._clock.now(), self._notes, self._signals, last),
            Batch("", self._delivered, {}, True),
            *(Batch(owner, blocks, {}, False) for owner, blocks in self._early.items()),
            *(Mark(stage, blocks) for stage, blocks in self._passed.items()),
        ]

    def _rewrite(self) -> None:
        if self._in_use:
            self._file.rewrite(self._snapshot())

    def _append(self, record: Record) -> None:
        if not self._file.append(record):
            self._rewrite()

    def _save_notes(self) -> None:
        """For a power cut. Last values would be outdated by then, and are left out."""
        self._notes_saved, self._notes_wait_ms = self._clock.uptime(), NOTES_TO_DISK_MS
        with self._lock:
            notes = {owner: dict(own) for owner, own in self._notes.items()}
        if self._in_use:
            self._file.write_to_disk([Head("", 0, notes)], leave_memory=False)

    def _epoch(self) -> int:
        return self._clock.now() - monotonic_ms()

    def _pack(self, block: Block) -> Packed:
        columns = block.times.tobytes(), block.signals.tobytes(), block.values.tobytes()
        residues = None if block.residues is None else block.residues.tobytes()
        return Packed(block.machine, self._epoch(), *columns, residues, block.backfill)

    def _unpack(self, one: Packed) -> Block:
        step = self._epoch() - one.epoch
        return Block(
            one.machine,
            np.frombuffer(one.times, np.int64) + step * (abs(step) >= SMALLEST_STEP_MS),
            np.frombuffer(one.signals, np.intp),
            np.frombuffer(one.values, np.float64),
            None if one.residues is None else np.frombuffer(one.residues, np.int16),
            backfill=one.backfill,
        )


def _is_told(machine: Machine) -> bool:
    return any(source.period_ms is None for source in machine.sources.values())
