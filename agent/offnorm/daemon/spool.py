"""Readings that their sender has forgotten, kept where a kill or a power cut cannot take them.

A broker forgets a message once it is acknowledged, and sends only a few that are not. Waiting for
a commit would therefore stall it, and a commit for each would wear out the flash. So the readings
are first appended to a file in memory, which outlives the process. With them go how far they have
been judged and stored, each signal's last value, and what drivers have noted. Where an alarm may
hang on a reading, all that alarms need is also synced to the data folder.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from msgspec import structs

from offnorm.checks.rhythm import PATIENCE_MS
from offnorm.config.settings import Machine
from offnorm.daemon.clock import SMALLEST_STEP_MS, SteadyClock, monotonic_ms
from offnorm.daemon.spool_file import Batch, DiskFile, Mark, MemoryFile, Packed, Snapshot, Stage
from offnorm.daemon.stakes import Stake, Stakes
from offnorm.times import MINUTE, SECOND
from offnorm_drivers.block import BACKFILL, Block
from offnorm_drivers.driver import LISTENED, Keeper, Notes

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
SYNC_EVERY_MS = MINUTE  # at least, so that a driver knows about when the power failed


class Left(NamedTuple):
    """By the last process."""

    unstored: list[Block]
    unjudged: list[Block]
    untouched: list[Block]


class Spool(Keeper):
    """Drivers use it from their threads. It makes no file until one of them does."""

    def __init__(self, data_dir: Path, clock: SteadyClock) -> None:
        self._memory, self._disk = MemoryFile(data_dir, self._snapshot), DiskFile(data_dir)
        self._clock, self._boot, self._lock = clock, BOOT_ID.read_text(), Lock()
        self._stakes = Stakes([])
        self.identity = ""  # for a broker to know us by. It outlasts the loss of state.db
        self._signals: dict[str, list[str]] = {}
        self._notes: dict[str, Notes] = {}
        self._last: list[Packed] = []
        self._delivered: list[Packed] = []
        self._early: dict[str, list[Packed]] = {}  # by owner, kept ahead of their delivery
        self._taken = 0  # of those delivered, by the engine's thread
        self._passed: dict[Stage, int] = {"stored": 0, "judged": 0}
        # The blocks from there on are judged for good only once state.db is beyond that count.
        self._doubt = 0, -1
        self._unsynced_notes: dict[str, Notes] = {}
        self._synced_at = self._synced_epoch = 0
        self._disk_is_behind = self._disk_has_unjudged = False

    def open(self, machines: Sequence[Machine], counts: Mapping[Stage, int]) -> Left:
        """`counts` are the stores' own. All but `untouched` counts as taken."""
        down_ms = self._read(counts)
        self._move_to(machines)
        for owner in list(self._early):
            self._delivered += self._as_delivered(self._early.pop(owner), machines)
        if down_ms > PATIENCE_MS:  # too late for an alarm, unless the value still holds
            self._last = list(map(self._pack, self._latest(self._delivered)))
            late = (self._unpack(one).marked(BACKFILL) for one in self._delivered)
            self._delivered = list(map(self._pack, late))
        stored, judged = self._passed["stored"], self._passed["judged"]
        self._taken, self._doubt = max(stored, judged), (judged, -1)
        self.configure(machines)
        blocks = list(map(self._unpack, self._delivered))
        return Left(blocks[stored:judged], blocks[judged:stored], blocks[self._taken :])

    def configure(self, machines: Sequence[Machine]) -> None:
        """Call while no driver with other signals is running."""
        with self._lock:
            self._move_to(machines)
            self._stakes = Stakes(machines)
            for block in self._latest(self._delivered):
                self._stakes.weigh(block, self._moment())
            if self._notes:
                self._memory.rewrite()
                self._sync(anew=True)

    def notes(self, owner: str) -> Notes:
        with self._lock:
            return dict(self._notes.get(owner, {}))

    @contextmanager
    def keeping(
        self,
        owner: str,
        blocks: Sequence[Block],
        notes: Notes,
        delivered: bool,
        queued_since: int | None = None,
    ) -> Iterator[None]:
        with self._lock:
            packed, moment, early = [], self._moment(), self._early.get(owner, [])
            # Those that were kept early come again, and their changes are not to count twice.
            weighed = {one.machine for one in early if delivered}
            # A note that is gone, as of a session that has ended, would mislead if it came back.
            highest = Stake.NOW if None in notes.values() else Stake.NONE
            for block in blocks:
                stake = self._stakes.weigh(
                    block.latest() if block.machine in weighed else block, moment
                )
                aligned = replace(block, times=self._clock.realign(block.times))
                packed.append(self._pack(aligned, queued_since, stake is Stake.NOW))
                highest = max(highest, stake)
            if packed and delivered and any(one.at_stake for one in early):
                packed[-1].at_stake = True
            self._take_in(batch := Batch(owner, packed, notes, delivered))
            self._memory.append(batch)
            self._unsynced_notes.setdefault(owner, {}).update(notes)
            self._disk_is_behind |= highest is not Stake.NONE
            if highest is Stake.NOW and self._stakes.afford_sync(moment):
                self._sync()
            yield

    @contextmanager
    def taking(self) -> Iterator[None]:
        """Within this, the engine's thread takes all that was delivered."""
        with self._lock:
            self._taken = len(self._delivered)
            yield

    def mark(self, stage: Stage, count: int = -1) -> None:
        """What was taken has passed this stage, or will have once its store is beyond `count`."""
        if (before := self._passed[stage]) == self._taken:
            return
        with self._lock:
            self._passed[stage] = self._taken
            self._memory.append(Mark(stage, self._taken, count))
            if stage == "judged":
                self._doubt = self._taken if count < 0 else before, count
                if self._disk_has_unjudged:  # or a power cut would have them judged twice
                    self._sync()

    def release(self) -> None:
        """Of what has been both judged and stored, keep only each signal's last reading."""
        done = min(self._passed.values())
        last = list(map(self._pack, self._latest(self._delivered[:done])))
        with self._lock:
            self._last, self._taken = last, self._taken - done
            self._passed = {stage: blocks - done for stage, blocks in self._passed.items()}
            self._doubt = max(0, self._doubt[0] - done), self._doubt[1]
            del self._delivered[:done]
            if self._notes:
                self._memory.rewrite()
        self.sync_if_due()

    def sync_if_due(self) -> None:
        """For changes that came too fast to sync each, and else for times and notes."""
        is_old = self._clock.uptime() - self._synced_at >= SYNC_EVERY_MS
        if self._notes and (self._disk_is_behind or is_old or self._step_since(self._synced_epoch)):
            with self._lock:
                self._sync()

    def last_values(self) -> Iterator[Block]:
        """For each machine, the last reading of each signal that has been judged."""
        return self._latest(self._delivered[: self._passed["judged"]])

    def close(self, for_long: bool) -> None:
        """`for_long` moves it to the data folder, since the next thing may be a reboot."""
        with self._lock:
            self._memory.close()
            if for_long and self._notes and self._disk.rewrite(self._snapshot()):
                self._memory.remove()

    def _read(self, counts: Mapping[Stage, int]) -> int:
        """Returns how long ago the last record was written."""
        if not (records := self._memory.read() or self._disk.read()):
            return 0
        boot, epoch, marks = self._boot, 0, list[Mark]()
        for _, record in records:
            match record:
                case Snapshot():
                    for owner, notes in record.notes.items():
                        self._take_in(Batch(owner, [], notes, False))
                    self._signals |= record.signals
                    self._last, self._delivered = record.last, record.delivered
                    self._early, self.identity = record.early, record.identity
                    boot, epoch, marks = record.boot, record.epoch, record.marks
                case Batch():
                    self._take_in(record)
                case Mark():
                    marks.append(record)
        self._passed |= {m.stage: m.blocks for m in marks if counts[m.stage] > m.count}
        written = records[-1][0]
        if boot == self._boot:
            return monotonic_ms() - written
        # Only the wall clock has gone on. One with no battery may even be behind.
        down_ms = self._clock.now() - epoch - written
        shift = self._epoch() - epoch - min(down_ms, 0)
        for one in chain(self._last, self._delivered, *self._early.values()):
            one.epoch += shift
        for notes in self._notes.values():
            if note := notes.get(LISTENED):
                notes[LISTENED] = note[0] - shift / SECOND, note[1]
        return down_ms

    def _move_to(self, machines: Sequence[Machine]) -> None:
        """Readings follow their signals to their positions of today."""
        today = {m.name: [s.identity for s in m.signals] for m in machines if _is_told(m)}

        def moved(one: Packed) -> Packed:
            before, now = self._signals.get(one.machine, []), today.get(one.machine, [])
            if before == now:
                return one
            block, positions = self._unpack(one), {name: at for at, name in enumerate(now)}
            signals = np.array([positions.get(name, -1) for name in before], np.intp)[block.signals]
            since = one.queued_since and one.queued_since + self._step_since(one.epoch)
            block = replace(block, signals=signals).take(signals >= 0)
            return self._pack(block, since, one.at_stake)

        self._last, self._delivered = [*map(moved, self._last)], [*map(moved, self._delivered)]
        self._early = {owner: [*map(moved, own)] for owner, own in self._early.items()}
        self._signals = today

    def _as_delivered(self, early: list[Packed], machines: Sequence[Machine]) -> Iterator[Packed]:
        """What their driver would have made of them."""
        for machine in machines:
            if own := [one for one in early if one.machine == machine.name and one.values]:
                block = Block.join(list(map(self._unpack, own)))
                if (since := own[0].queued_since) is not None:
                    points = enumerate(signal.point for signal in machine.signals)
                    untimed = [at for at, point in points if point and not point.is_timed]
                    block = block.spread(since + self._step_since(own[0].epoch), untimed)
                yield self._pack(block, at_stake=any(one.at_stake for one in own))

    def _latest(self, since_last: Iterable[Packed]) -> Iterator[Block]:
        by_machine: dict[str, list[Block]] = {}
        for block in map(self._unpack, (*self._last, *since_last)):
            if block and not block.backfill:
                by_machine.setdefault(block.machine, []).append(block)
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

    def _snapshot(self) -> Snapshot:
        marks = [Mark(stage, blocks) for stage, blocks in self._passed.items()]
        readings = self._last, self._delivered, self._early
        return Snapshot(*self._origin(), self._notes, self._signals, *readings, marks)

    def _sync(self, anew: bool = False) -> None:
        """Only what alarms need: watched signals' last values, and a change that awaits judging."""
        first, count = self._doubt
        settled, unjudged, early = self._delivered[:first], self._delivered[first:], self._early
        self._disk_has_unjudged = any(one.at_stake for one in chain(unjudged, *early.values()))
        if not self._disk_has_unjudged:
            settled, unjudged, early = [*self._delivered, *chain(*early.values())], [], {}
        last = [
            self._pack(block.take(np.isin(block.signals, watched)))
            for block in self._latest(one for one in settled if self._stakes.watched(one.machine))
            if (watched := self._stakes.watched(block.machine))
        ]
        judged, passed = self._passed["judged"] - first, max(self._passed.values()) - first
        marks = [Mark("judged", judged, count), Mark("stored", passed)] if unjudged else []
        news = Snapshot(*self._origin(), self._unsynced_notes, {}, last, unjudged, early, marks)
        whole = structs.replace(news, notes=self._notes, signals=self._signals)
        done = (not anew and self._disk.append(news)) or self._disk.rewrite(whole)
        self._unsynced_notes, self._disk_is_behind = {}, not done
        self._synced_at, self._synced_epoch = self._clock.uptime(), news.epoch

    def _origin(self) -> tuple[str, str, int]:
        return self.identity, self._boot, self._epoch()

    def _moment(self) -> float:
        return self._clock.uptime() / SECOND

    def _epoch(self) -> int:
        return self._clock.now() - monotonic_ms()

    def _step_since(self, epoch: int) -> int:
        step = self._epoch() - epoch
        return step if abs(step) >= SMALLEST_STEP_MS else 0

    def _pack(self, block: Block, since: int | None = None, at_stake: bool = False) -> Packed:
        columns = block.times.tobytes(), block.signals.tobytes(), block.values.tobytes()
        residues = None if block.residues is None else block.residues.tobytes()
        marks = None if block.marks is None else block.marks.tobytes()
        return Packed(block.machine, self._epoch(), *columns, residues, marks, since, at_stake)

    def _unpack(self, one: Packed) -> Block:
        return Block(
            one.machine,
            np.frombuffer(one.times, np.int64) + self._step_since(one.epoch),
            np.frombuffer(one.signals, np.intp),
            np.frombuffer(one.values, np.float64),
            None if one.residues is None else np.frombuffer(one.residues, np.int16),
            marks=None if one.marks is None else np.frombuffer(one.marks, np.uint8),
        )


def _is_told(machine: Machine) -> bool:
    return any(source.period_ms is None for source in machine.sources.values())
