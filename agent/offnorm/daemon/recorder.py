"""Keeps the engine's state on disk, and brings it back after a restart.

Baselines are too large to write often, so each checkpoint names the last chunk of readings in
it, and after a crash the later chunks are judged again. A checkpoint also goes with every
learned decision, so judging again can only find what had not yet been committed.
"""

import logging
import secrets
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.ledger import Booking, Changes, booking_of
from offnorm.alarms.orders import Order, OrderResult, outcome_id
from offnorm.checks.judged import Judged
from offnorm.config.settings import Gateway, Machine
from offnorm.daemon.bands import Bands
from offnorm.daemon.catch_up import CatchUp
from offnorm.daemon.clock import Every, SteadyClock
from offnorm.daemon.config_journal import journal_config
from offnorm.daemon.footprint import release_free_memory
from offnorm.daemon.set_aside import SetAside
from offnorm.daemon.spool import Left, Spool
from offnorm.daemon.tutor import Tutor
from offnorm.engine.engine import NOTICE_MS, Engine
from offnorm.engine.saved import SavedMachine
from offnorm.errors import OffnormError
from offnorm.store.buffer_writer import BufferWriter
from offnorm.store.database import is_damage
from offnorm.store.squaring import square
from offnorm.store.state import Checkpoint, StateStore
from offnorm.times import HOUR, SECOND, parse_time
from offnorm_drivers.block import Block

log = logging.getLogger(__name__)

CHECKPOINT_MS = 2 * HOUR
CHECKPOINT_RETRY_MS = 30 * SECOND
URGENT_EVERY_MS = SECOND  # at most, so that a sensor that flickers cannot wear out the flash
MOST_UNCOMMITTED = 10_000
MOST_JUDGED = 10  # machines in a turn, so that a limit never waits for hundreds


class Recorder:
    def __init__(self, gateway: Gateway, clock: SteadyClock, spool: Spool | None = None) -> None:
        self.problem: str | None = None  # why alarms cannot be committed
        self.uncommitted = Changes()
        self._gateway, self._clock = gateway, clock
        self._commit_timer = Every(clock)
        self._checkpoint_due: dict[str, int] = {}  # in uptime; a machine not listed is due now
        self._bands: dict[str, Bands] = {}
        self._catch_up, self._tutor = CatchUp(gateway.data_dir), Tutor(gateway.data_dir)
        self.baselines_problem: str | None = None
        self._events_dropped = self._next_urgent = 0
        self._spool, self._spool_outdated = spool or Spool(gateway.data_dir, clock), False
        try:
            self.state = StateStore(gateway.data_dir)
            commits = self.state.commits
            square(self.state, gateway, clock.now())
        except sqlite3.Error as error:
            raise OffnormError(f"{gateway.data_dir / 'state.db'}: {error}") from None
        self._events_lost = self.state.events_lost
        self.buffer = BufferWriter(
            gateway.data_dir, gateway.storage, self.state.last_chunk_learned()
        )
        with suppress(sqlite3.Error, msgspec.DecodeError), self.state.alarms_since(0) as alarms:
            self._keep_readings_around(alarms)
        journal_config(self.state, gateway, clock.now())
        self.buffer.configure(gateway.machines, gateway.storage)
        self.buffer.commit(clock.uptime())
        left = self._spool.open(
            gateway.machines, {"judged": commits, "stored": self.buffer.last_chunk}
        )
        for block in left.unstored:  # now, so that the recovery goes through them
            self.buffer.add(block)
        self._store()
        ledgers, self._set_aside = self.state.ledgers(), SetAside(self.state)
        self._set_aside.expire(clock.now())
        run_id = secrets.token_hex(8)
        self.began = clock.now()  # from which the engine expects readings
        self.engine = Engine(
            gateway,
            self.began,
            run_id,
            self._observe,
            ledgers=ledgers,
            saved=self._saved,
            past=self._past,
        )
        self._bands = {name: Bands() for name in self.engine.monitors}
        for name in self.engine.removed():
            if checkpoint := self.state.checkpoint(name):
                self._set_aside.keep_removed(name, SavedMachine(*checkpoint[1:]), clock.now())
        if aside := self.state.set_aside_as:
            self._notice(
                "state.db",
                f"state.db was damaged and is now {aside}; active alarms, "
                "unsent events, shelves and baselines are lost, so learning starts again.",
            )
        if loss := self.state.told.record.loss:
            self._notice("state.db", loss)
        self._catch_up.plan(self.engine.monitors, self.buffer.last_chunk, clock.now())
        self._take_up(left)

    @property
    def catching_up(self) -> bool:
        """There is work to go on with, without waiting for more readings."""
        return bool(self._catch_up) or self.engine.behind

    def ingest(self, block: Block, arrivals: NDArray[np.int64] | None = None) -> None:
        self.buffer.add(block if block.backfill else self.engine.ingest(block, arrivals))

    def advance(self, most_judged: int | None = MOST_JUDGED) -> None:
        self.engine.advance(self._clock.now(), most_judged)
        self._collect()
        self._spool.mark("judged", self.state.commits if self.uncommitted else -1)

    def command(self, order: Order) -> OrderResult:
        # Or readings from before the order would be judged as if they came after it.
        if order.action in ("accept", "relearn", "out-of-service", "in-service"):
            for name in filter(None, (self.engine.machine_of(order), order.like)):
                self._catch_up.finish(name, self._clock.now())
        result = self.engine.command(order, self._clock.now())
        if order.action == "in-service":
            self._hold_last_values()
        return result

    def configure(self, gateway: Gateway) -> None:
        self.advance(most_judged=None)  # so that the last values are the very last
        self._hand_over_bands(self._bands)
        self._bands = {}  # until the engine and the buffer agree on the signals' positions
        self.commit_readings()
        self.buffer.configure(gateway.machines, gateway.storage)
        now, names = self._clock.now(), {machine.name for machine in gateway.machines}
        for name in self.engine.monitors.keys() - names:
            self._set_aside.keep_removed(name, self.engine.monitors[name].save(now), now)
        self.engine.configure(gateway, now, partial(self._set_aside.carry_over, now=now))
        self._bands = {name: Bands() for name in names}
        self._catch_up.plan(self.engine.monitors, self.buffer.last_chunk, self._clock.now())
        self._spool.configure(gateway.machines)
        self._hold_last_values()
        self._gateway = gateway
        journal_config(self.state, gateway, now)
        for name in self.engine.removed():
            self._checkpoint_due.pop(name, None)

    def work(self) -> None:
        """A short piece of whatever is due."""
        self._catch_up.work(self._clock.now())
        if outcome := self._tutor.take_outcome():
            self._catch_up.finish(outcome[0], self._clock.now())
            self.engine.end_relearning(*outcome, self._clock.now())
        self._tutor.begin_next(self.engine, self.commit_readings)
        if self.state.events_lost > self._events_lost:
            self._events_lost = self.state.events_lost
            self._notice(
                "outbox",
                f"{self._events_lost} events have been lost for want of room to "
                "queue them; restore the link to the broker and check the disk.",
            )
        if self._commit_timer.due(self._gateway.storage.commit_every_ms) or self.buffer.full:
            self._hand_over_bands(self._bands, self._clock.now())
            self.commit_readings()
            self.state.reserve.refill()

    def commit_readings(self, synced: bool = False) -> None:
        self._store(synced)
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
        changes, uptime = self.uncommitted, self._clock.uptime()
        settled = [name for name, m in self.engine.monitors.items() if not m.recovering]
        due = [name for name in settled if self._checkpoint_due.get(name, 0) <= uptime]
        # One routine checkpoint at a time, so that they never delay an alarm.
        routine = settled if final else due[:1]
        self._collect()
        urgent = uptime >= self._next_urgent and self.engine.take_urgency()
        if urgent:
            self._next_urgent = uptime + URGENT_EVERY_MS
        if routine or changes.decided or urgent:
            self._hand_over_bands(self._bands if final else changes.decided & self._bands.keys())
            self.commit_readings(synced=urgent)
            self._collect()
        # Decisions go in one transaction with their baselines; the rest one by one.
        decided = [name for name in self.engine.monitors if name in changes.decided]
        changes.decided.clear()
        committed = self._commit(changes, decided) if changes or decided else Changes()
        for name in routine:
            if name not in decided:
                self._commit(Changes(), [name])
        if committed.events:
            self._spool.sync_if_due()
        if self._spool_outdated:
            self._spool_outdated = False
            self._spool.release()
        return committed

    def earlier_result(self, order_id: str) -> OrderResult | None:
        self._collect()
        waiting = (entry.result for entry in self.uncommitted.journal if entry.order.id == order_id)
        result = next(waiting, None) or self.state.earlier_result(order_id)
        return (result and result.pending and self.earlier_result(outcome_id(order_id))) or result

    def close(self) -> None:
        self._tutor.close()
        self._catch_up.close()
        self.buffer.close()
        self.state.close()

    def _store(self, synced: bool = False) -> None:
        self._spool.mark("stored", self.buffer.last_chunk)
        self._spool_outdated = True
        self.buffer.commit(self._clock.uptime(), synced)

    def _take_up(self, left: Left) -> None:
        self._hold_last_values()
        now = self._clock.now()
        with self._spool.taking():
            for block in left.unjudged:
                if not block.backfill:
                    self.engine.ingest(block, np.full(len(block), now))
            for block in left.untouched:
                self.ingest(block, np.full(len(block), now))
        if left.unjudged or left.untouched:
            self.advance()
            self._store()  # drivers know a repeated message by what is stored

    def _hold_last_values(self) -> None:
        for block in self._spool.last_values():
            self.engine.monitors[block.machine].hold(block, self._clock.now())

    def _collect(self) -> None:
        changes = self.engine.take_changes()
        for event in changes.events:  # at once, as the commit may fail
            log.info("%s %s %s: %s", event.alarm, event.kind, event.event, event.message)
        self._keep_readings_around(changes.alarms.values())
        self.uncommitted.add(changes)

    def _keep_readings_around(self, alarms: Iterable[Alarm]) -> None:
        for alarm in alarms:
            for time in (alarm.since, alarm.raised, alarm.cleared) if alarm.signals else ():
                if time:
                    self.buffer.retention.keep_around(alarm.machine, parse_time(time))

    def _saved(self, machine: Machine) -> SavedMachine | None:
        saved = None
        if checkpoint := self.state.checkpoint(machine.name):
            self._catch_up.through[machine.name] = checkpoint.through
            saved = SavedMachine(checkpoint.body, checkpoint.detector)
        return self._set_aside.carry_over(machine, saved, self._clock.now())

    def _past(self, alarm: str) -> Booking | None:
        self._collect()
        if not (record := self.uncommitted.alarms.get(alarm) or self.state.alarm(alarm)):
            return None
        announced = not record.shelved or bool(self.state.find_events([alarm], "raised"))
        return booking_of(record, announced)

    def _checkpoint(self, machine: str) -> Checkpoint:
        release_free_memory()  # a checkpoint is too large to reuse it
        through = self._catch_up.through.get(machine, self.buffer.last_chunk)
        return Checkpoint(through, *self.engine.monitors[machine].save(self._clock.now()))

    def _commit(self, changes: Changes, machines: list[str]) -> Changes:
        saved = bool(machines) and self._write(changes, machines)
        wait = CHECKPOINT_MS if saved else CHECKPOINT_RETRY_MS
        for name in machines:
            self._checkpoint_due[name] = self._clock.uptime() + wait
        if not (saved or (changes and self._write(changes, []))):
            self._events_dropped += len(changes.events[:-MOST_UNCOMMITTED])
            del changes.events[:-MOST_UNCOMMITTED], changes.journal[:-MOST_UNCOMMITTED]
            return Changes()
        return changes.take()

    def _write(self, changes: Changes, machines: list[str]) -> bool:
        checkpoints = ((name, self._checkpoint(name)) for name in machines)
        try:
            self.state.commit(
                events=changes.events,
                alarms=list(changes.alarms.values()),
                ledgers=list(changes.ledgers.values()),
                journal=changes.journal,
                checkpoints=checkpoints if machines else None,
                forget=self.engine.removed(),
                queue=self._gateway.uplink is not None,
                events_lost=self._events_dropped,
            )
        except sqlite3.Error as error:
            if is_damage(error):
                raise OffnormError(f"state.db: {error}; a restart will set it aside.") from None
            if machines and not self.baselines_problem:
                self.baselines_problem = (
                    f"baselines cannot be saved to state.db, and wait in memory: {error}"
                )
                log.error(self.baselines_problem)
            if not machines and not self.problem:
                self.problem = f"alarms cannot be committed to state.db and wait in memory: {error}"
                log.error(self.problem)
            return False
        if machines and self.baselines_problem:
            self.baselines_problem = None
            log.info("baselines are being saved again")
        if self.problem and changes:
            log.info("alarms are being committed again")
            self.problem = None
        if changes:
            self.state.told.loss_reported()
        self._events_dropped = 0
        return True

    def _observe(self, judged: Judged) -> None:
        name = judged.machine
        if name in self._bands and not self.engine.monitors[name].recovering:  # or it is a repeat
            self._bands[name].add(judged)

    def _hand_over_bands(self, machines: Iterable[str], now: int | None = None) -> None:
        for name in machines:
            self.buffer.add_ranges(name, self._bands[name].take(now))

    def _notice(self, key: str, message: str) -> None:
        self.engine.report_trouble(key, message, self._clock.now(), NOTICE_MS)
