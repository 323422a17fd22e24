"""Readings that their sender has forgotten, kept where a kill or a power cut cannot take them.

A broker forgets a message once it is acknowledged, and sends only a few that are not. Waiting for
a commit would therefore stall it, and a commit for each would wear out the flash. So the readings
are first appended to a file in memory, which outlives the process. With them go how far they have
been judged and stored, each signal's last value, and what drivers have noted. Where an alarm may
hang on a reading, all that alarms need is also synced to the data folder.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from msgspec import structs

from offnorm.config.settings import Machine
from offnorm.daemon.clock import SteadyClock
from offnorm.daemon.spool_contents import Contents
from offnorm.daemon.spool_file import Batch, DiskFile, Mark, MemoryFile, Snapshot, Stage
from offnorm.daemon.stakes import Stake, Stakes
from offnorm.times import MINUTE, SECOND
from offnorm_drivers.block import Block, Delay
from offnorm_drivers.driver import Keeper, Notes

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
        self._kept, self._stakes = Contents(clock), Stakes([])
        self.identity = ""  # for a broker to know us by. It outlasts the loss of state.db
        self._taken = 0  # of those delivered, by the engine's thread
        self._passed: dict[Stage, int] = {"stored": 0, "judged": 0}
        # The blocks from there on are judged for good only once state.db is beyond that count.
        self._doubt = 0, -1
        self._unsynced_notes: dict[str, Notes] = {}
        self._synced_at = self._synced_epoch = 0
        self._disk_is_behind = self._disk_has_unjudged = False

    def open(self, machines: Sequence[Machine], counts: Mapping[Stage, int]) -> Left:
        """`counts` are the stores' own. All but `untouched` counts as taken."""
        self._read(counts)
        self._kept.deliver_early()
        self._kept.move_to(machines)
        stored, judged = self._passed["stored"], self._passed["judged"]
        self._taken, self._doubt = max(stored, judged), (judged, -1)
        self.configure(machines)
        blocks = list(map(self._kept.unpack, self._kept.delivered))
        return Left(blocks[stored:judged], blocks[judged:stored], blocks[self._taken :])

    def configure(self, machines: Sequence[Machine]) -> None:
        """Call while no driver with other signals is running."""
        with self._lock:
            self._kept.move_to(machines)
            self._stakes = Stakes(machines)
            for block in self._kept.latest(self._kept.delivered):
                self._stakes.weigh(block, self._moment())
            if self._kept.notes:
                self._memory.rewrite()
                self._sync(anew=True)

    def notes(self, owner: str) -> Notes:
        with self._lock:
            return dict(self._kept.notes.get(owner, {}))

    @contextmanager
    def keeping(
        self,
        owner: str,
        blocks: Sequence[Block],
        notes: Notes,
        delivered: bool,
        delay: Delay | None = None,
    ) -> Iterator[None]:
        with self._lock:
            packed, moment, early = [], self._moment(), self._kept.early.get(owner, [])
            # Those that were kept early come again, and their changes are not to count twice.
            weighed = {one.machine for one in early if delivered}
            # A note that is gone, as of a session that has ended, would mislead if it came back.
            highest = Stake.NOW if None in notes.values() else Stake.NONE
            for block in blocks:
                stake = self._stakes.weigh(
                    block.latest() if block.machine in weighed else block, moment
                )
                aligned = replace(block, times=self._clock.realign(block.times))
                packed.append(self._kept.pack(aligned, delay, stake is Stake.NOW))
                highest = max(highest, stake)
            if packed and delivered and any(one.at_stake for one in early):
                packed[-1].at_stake = True
            self._kept.take_in(batch := Batch(owner, packed, notes, delivered))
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
            self._taken = len(self._kept.delivered)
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
        last = list(map(self._kept.pack, self._kept.latest(self._kept.delivered[:done])))
        with self._lock:
            self._kept.last, self._taken = last, self._taken - done
            self._passed = {stage: blocks - done for stage, blocks in self._passed.items()}
            self._doubt = max(0, self._doubt[0] - done), self._doubt[1]
            del self._kept.delivered[:done]
            if self._kept.notes:
                self._memory.rewrite()
        self.sync_if_due()

    def sync_if_due(self) -> None:
        """For changes that came too fast to sync each, and else for times and notes."""
        is_old = self._clock.uptime() - self._synced_at >= SYNC_EVERY_MS
        has_stepped = self._kept.step_since(self._synced_epoch)
        if self._kept.notes and (self._disk_is_behind or is_old or has_stepped):
            with self._lock:
                self._sync()

    def last_values(self) -> Iterator[Block]:
        """For each machine, the last reading of each signal that has been judged."""
        return self._kept.latest(self._kept.delivered[: self._passed["judged"]])

    def close(self, for_long: bool) -> None:
        """`for_long` moves it to the data folder, since the next thing may be a reboot."""
        with self._lock:
            self._memory.close()
            if for_long and self._kept.notes and self._disk.rewrite(self._snapshot()):
                self._memory.remove()

    def _read(self, counts: Mapping[Stage, int]) -> None:
        if not (records := self._memory.read() or self._disk.read()):
            return
        kept, boot, epoch, marks = self._kept, self._boot, 0, list[Mark]()
        for _, record in records:
            match record:
                case Snapshot():
                    for owner, notes in record.notes.items():
                        kept.take_in(Batch(owner, [], notes, False))
                    kept.signals |= record.signals
                    kept.last, kept.delivered = record.last, record.delivered
                    kept.early, self.identity = record.early, record.identity
                    boot, epoch, marks = record.boot, record.epoch, record.marks
                case Batch():
                    kept.take_in(record)
                case Mark():
                    marks.append(record)
        self._passed |= {m.stage: m.blocks for m in marks if counts[m.stage] > m.count}
        if boot != self._boot:  # only the wall clock has gone on, and with no battery not even it
            down_ms = self._clock.now() - epoch - records[-1][0]
            kept.carry_over_reboot(kept.epoch() - epoch - min(down_ms, 0))

    def _snapshot(self) -> Snapshot:
        kept, marks = self._kept, [Mark(stage, blocks) for stage, blocks in self._passed.items()]
        readings = kept.last, kept.delivered, kept.early
        return Snapshot(*self._origin(), kept.notes, kept.signals, *readings, marks)

    def _sync(self, anew: bool = False) -> None:
        """Only what alarms need: watched signals' last values, and a change that awaits judging."""
        kept, (first, count) = self._kept, self._doubt
        settled, unjudged, early = kept.delivered[:first], kept.delivered[first:], kept.early
        self._disk_has_unjudged = any(one.at_stake for one in unjudged + kept.undelivered())
        if not self._disk_has_unjudged:
            settled, unjudged, early = kept.delivered + kept.undelivered(), [], {}
        last = [
            kept.pack(block.take(np.isin(block.signals, watched)))
            for block in kept.latest(one for one in settled if self._stakes.watched(one.machine))
            if (watched := self._stakes.watched(block.machine))
        ]
        judged, passed = self._passed["judged"] - first, max(self._passed.values()) - first
        marks = [Mark("judged", judged, count), Mark("stored", passed)] if unjudged else []
        news = Snapshot(*self._origin(), self._unsynced_notes, {}, last, unjudged, early, marks)
        whole = structs.replace(news, notes=kept.notes, signals=kept.signals)
        done = (not anew and self._disk.append(news)) or self._disk.rewrite(whole)
        self._unsynced_notes, self._disk_is_behind = {}, not done
        self._synced_at, self._synced_epoch = self._clock.uptime(), news.epoch

    def _origin(self) -> tuple[str, str, int]:
        return self.identity, self._boot, self._kept.epoch()

    def _moment(self) -> float:
        return self._clock.uptime() / SECOND
