"""Keeps the engine's state on disk, and brings it back after a restart.

Baselines are too large to write often, so each checkpoint names the last chunk of readings in
it, and after a crash the later chunks are judged again. A checkpoint also goes with every
learned decision, so judging again can only find what had not yet been committed.
"""

import logging
import secrets
import sqlite3
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.alarms.ledger import Changes
from offnorm.alarms.orders import OrderResult
from offnorm.config.settings import Gateway
from offnorm.daemon.clock import Every, SteadyClock
from offnorm.engine.engine import Engine
from offnorm.engine.monitor import Baselines, Monitor
from offnorm.errors import OffnormError
from offnorm.store.buffer import BufferReader
from offnorm.store.buffer_writer import BufferWriter
from offnorm.store.chunks import Band
from offnorm.store.database import is_damage
from offnorm.store.state import Checkpoint, StateStore
from offnorm.times import HOUR, MINUTE, SECOND

log = logging.getLogger(__name__)

CHECKPOINT_MS = HOUR
CHECKPOINT_RETRY_MS = 30 * SECOND
BAND_MS = MINUTE
NOTICE_MS = HOUR  # how long an alarm about a one-off loss stands
MOST_UNCOMMITTED = 10_000


class Recorder:
    def __init__(self, gateway: Gateway, clock: SteadyClock) -> None:
        self.problem: str | None = None  # why alarms cannot be committed
        self._gateway, self._clock = gateway, clock
        self._commit_timer, self._band_timer = Every(clock), Every(clock)
        self._checkpoint_due: dict[str, int] = {}  # in uptime; a machine not listed is due now
        self._candidates: dict[Monitor, NDArray[np.int64]] = {}
        self._backlog_reader: BufferReader | None = None
        self._events_dropped = self._events_logged = 0
        try:
            self.state = StateStore(gateway.data_dir)
        except sqlite3.Error as error:
            raise OffnormError(f"{gateway.data_dir / 'state.db'}: {error}") from None
        self._events_lost = self.state.events_lost
        self.buffer = BufferWriter(
            gateway.data_dir, gateway.storage, self.state.last_chunk_learned()
        )
        self.buffer.configure(gateway.machines, gateway.storage)
        self.buffer.commit(clock.uptime())
        ledgers = self.state.ledgers()
        self.engine = Engine(gateway, clock.now(), secrets.token_hex(8), ledgers=ledgers)
        self._restore()

    @property
    def catching_up(self) -> bool:
        return self._backlog_reader is not None

    def configure(self, gateway: Gateway) -> None:
        self.commit_readings()
        self.buffer.configure(gateway.machines, gateway.storage)
        self.engine.configure(gateway, self._clock.now())
        self._gateway = gateway
        for name in self.engine.removed():
            self._checkpoint_due.pop(name, None)

    def work(self) -> None:
        """A short piece of whatever is due."""
        if self._backlog_reader:
            self._catch_up(self._backlog_reader)
        if self.state.events_lost > self._events_lost:
            self._events_lost = self.state.events_lost
            self._notice(
                "outbox",
                f"{self._events_lost} events have been lost for want of room to "
                "queue them; restore the link to the broker and check the disk.",
            )
        if self._band_timer.due(BAND_MS):
            self._sample_bands()
        if self._commit_timer.due(self._gateway.storage.commit_every_ms) or self.buffer.full:
            self.commit_readings()
            self.state.reserve.refill()
            with suppress(sqlite3.Error):  # with no room for the copy, the next turn tries again
                if self.state.rewrite_if_gone():
                    log.warning("state.db was deleted or replaced, and has been written again")

    def commit_readings(self) -> None:
        self.buffer.commit(self._clock.uptime())
        now = self._clock.now()
        self.engine.report_trouble("disk", self.buffer.problem, now)
        if aside := self.buffer.set_aside_as:
            self.buffer.set_aside_as = None
            self._notice(
                "readings.db",
                f"readings.db was damaged and is now {aside}; the readings "
                "in it are lost, while alarms and baselines are not affected.",
            )

    def commit_alarms(self, final: bool = False) -> Changes:
        """Commit the engine's changes, and return those that are now safely on disk."""
        changes, uptime = self.engine.changes, self._clock.uptime()
        settled = [m for m in self.engine.monitors.values() if not m.catching_up]
        due = [m for m in settled if self._checkpoint_due.get(m.machine.name, 0) <= uptime]
        # One routine checkpoint at a time, so that they never delay an alarm.
        routine = settled if final else due[:1]
        chosen = [m for m in self.engine.monitors.values() if m.unsaved_decision or m in routine]
        committed = Changes()
        if chosen:
            self.commit_readings()
        for monitor in chosen:
            monitor.judge_waiting(self._clock.now())
        # Decisions go in one transaction with their baselines; the rest one by one.
        decided = [monitor for monitor in chosen if monitor.unsaved_decision]
        if changes or decided:
            for event in changes.events[self._events_logged :]:  # first, as the commit may fail
                log.info("%s %s %s: %s", event.alarm, event.kind, event.event, event.message)
            committed = self._commit(changes, decided)
            self._events_logged = len(changes.events)
        for monitor in chosen:
            if monitor not in decided:
                self._commit(Changes(), [monitor])
        return committed

    def earlier_result(self, order_id: str) -> OrderResult | None:
        waiting = (
            entry.result for entry in self.engine.changes.journal if entry.order.id == order_id
        )
        return next(waiting, None) or self.state.earlier_result(order_id)

    def close(self) -> None:
        if self._backlog_reader:
            self._backlog_reader.close()
        self.buffer.close()
        self.state.close()

    def _commit(self, changes: Changes, monitors: list[Monitor]) -> Changes:
        saved = bool(monitors) and self._write(changes, monitors)
        wait = CHECKPOINT_MS if saved else CHECKPOINT_RETRY_MS
        for monitor in monitors:
            monitor.unsaved_decision = False
            self._checkpoint_due[monitor.machine.name] = self._clock.uptime() + wait
        if not (saved or (changes and self._write(changes, []))):
            self._events_dropped += len(changes.events[:-MOST_UNCOMMITTED])
            del changes.events[:-MOST_UNCOMMITTED], changes.journal[:-MOST_UNCOMMITTED]
            return Changes()
        return changes.take()

    def _write(self, changes: Changes, monitors: list[Monitor]) -> bool:
        now, through = self._clock.now(), self.buffer.last_chunk
        checkpoints = ((m.machine.name, to_checkpoint(m.baselines(now), through)) for m in monitors)
        try:
            self.state.commit(
                events=changes.events,
                alarms=list(changes.alarms.values()),
                ledgers=list(changes.ledgers.values()),
                journal=changes.journal,
                checkpoints=checkpoints if monitors else None,
                forget=self.engine.removed(),
                queue=self._gateway.uplink is not None,
                events_lost=self._events_dropped,
            )
        except sqlite3.Error as error:
            if is_damage(error):
                raise OffnormError(f"state.db: {error}; a restart will set it aside.") from None
            if not monitors and not self.problem:
                self.problem = f"alarms cannot be committed to state.db and wait in memory: {error}"
                log.error(self.problem)
            return False
        if self.problem and changes:
            log.info("alarms are being committed again")
            self.problem = None
        self._events_dropped = 0
        return True

    def _restore(self) -> None:
        if aside := self.state.set_aside_as:
            self._notice(
                "state.db",
                f"state.db was damaged and is now {aside}; active alarms, "
                "unsent events, shelves and baselines are lost, so learning starts again.",
            )
        learned_through = {}
        for name, monitor in self.engine.monitors.items():
            if checkpoint := self.state.checkpoint(name):
                try:
                    monitor.restore(_from_checkpoint(checkpoint))
                except (ValueError, msgspec.DecodeError) as error:
                    self._notice(
                        f"baselines/{name}",
                        f"The baselines of {name} cannot be read "
                        f"({error}), so it is learning again.",
                    )
                else:
                    learned_through[name] = checkpoint.through
        # Without the buffer, the readings since each checkpoint are only a gap.
        with suppress(OffnormError, sqlite3.Error):
            reader = self._backlog_reader = BufferReader(self._gateway.data_dir)
            for name, backlog in reader.backlogs(self._gateway.machines, learned_through).items():
                self.engine.monitors[name].backlog = backlog
        for monitor in self.engine.monitors.values():
            if not monitor.catching_up:
                monitor.reconcile(self._clock.now())

    def _catch_up(self, reader: BufferReader) -> None:
        if monitor := next((m for m in self.engine.monitors.values() if m.catching_up), None):
            monitor.catch_up(self._clock.now())
        else:
            reader.close()
            self._backlog_reader = None

    def _sample_bands(self) -> None:
        earlier, self._candidates = self._candidates, {}
        for name, monitor in self.engine.monitors.items():
            low, high, candidates = monitor.detector.expectation()
            self._candidates[monitor] = candidates.copy()
            new = np.maximum(candidates - earlier.get(monitor, candidates), 0)
            if not (monitor.catching_up or np.isnan(low).all()):
                self.buffer.add_band(name, Band(self._clock.now(), low, high, new))

    def _notice(self, key: str, message: str) -> None:
        self.engine.report_trouble(key, message, self._clock.now(), NOTICE_MS)


def to_checkpoint(baselines: Baselines, through: int) -> Checkpoint:
    rest = msgspec.msgpack.encode(replace(baselines, detector=b""))
    return Checkpoint(through, rest, baselines.detector)


def _from_checkpoint(checkpoint: Checkpoint) -> Baselines:
    rest = msgspec.msgpack.decode(checkpoint.body, type=Baselines)
    return replace(rest, detector=checkpoint.detector)
