"""Runs the daemon in this thread. Whenever it waits, a second passes and the script goes on."""

import json
import logging
import random
import secrets
import signal
import sqlite3
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace

import msgspec

from benchmarks.faults.checks import Evidence
from benchmarks.faults.virtual.broker import Broker
from benchmarks.faults.virtual.plant import Plant
from benchmarks.faults.virtual.power import Power
from offnorm import control
from offnorm.config.load import load_gateway
from offnorm.daemon import last_config, service, sources, upstream
from offnorm.daemon.inbox import Inbox
from offnorm.daemon.spool import Spool
from offnorm.errors import OffnormError
from offnorm.store import reserve
from offnorm.store.outbox import Outbox
from offnorm.store.state import StateStore
from offnorm.store.told import Told
from offnorm.uplink import uplink
from tests.modbus.virtual import ENDPOINTS
from tests.support.daemon import Daemon

TODAY_S = 1_800_000_000
KILL_POINTS = {
    "before a commit": (StateStore, "commit"),
    "just after a commit": (Told, "committed"),
    "before events are struck off": (Outbox, "delivered"),
    "before the spool is emptied": (Spool, "release"),
}
JUST_ACKNOWLEDGED = "just after a lone message is acknowledged"
LONE_KILL_POINTS = {
    "before a lone message is acknowledged": "on_received",
    JUST_ACKNOWLEDGED: "on_acknowledged",
}
CATCHING_UP = "as the broker's queue comes in"


class _Killed(BaseException):
    pass


class World:
    def __init__(self, folder, seed, patches):
        self.evidence, self.random = Evidence(), random.Random(seed)
        self.monotonic, self.clock_offset_s = 1000.0, TODAY_S
        self.broker = Broker(self._hear)
        transport = self.random.choice(list(ENDPOINTS))
        self.plant = Plant(patches, seed, transport, lambda: self.monotonic)
        self.files = Daemon(folder, {}, '[uplink]\nurl = "mqtt://virtual"\nheartbeat = "10s"\n')
        self.kill_point = None  # one of the kill points, or "now"
        self.disk_fails = self.held_down = self.running = False
        self.status = None  # as of the last `ask_status`
        self._seen, self._script, self._inbox, self._on_signal = set(), iter(()), None, None
        self._stand_ins = folder / "memory"
        self._stand_ins.mkdir()
        self.power = Power(patches, folder, self.files.data_dir, self._stand_ins)
        self._patch(patches, random.Random(f"{seed} ids"))

    def play(self, script):
        """The script is a generator that yields to let a second pass. It ends the daemon."""
        self._script = script
        while self._tick():
            if not self.held_down:
                self._live()

    def send(self, number):
        self._on_signal(number, None)

    def ask_status(self):
        self.status = None
        self._inbox.ask("status", lambda status: setattr(self, "status", status))

    @property
    def standing_in(self):
        return any(not place.suffix for place in self._stand_ins.iterdir())

    def _live(self):
        try:
            service.run(self.files.config, *last_config.read_or_recall(self.files.config))
        except _Killed:
            pass
        except OffnormError as error:
            self.evidence.exits.append(str(error))
        self.running, self.kill_point = False, None
        self.plant.forget_readers()
        self.broker.forget_clients()

    def _tick(self):
        self.monotonic += 1
        self.broker.tick()
        going_on = next(self._script, self) is not self
        if self.kill_point == "now" or (self.running and not going_on):
            raise _Killed
        self.plant.tick()
        return going_on

    def _hear(self, event):
        self.evidence.received.append(event)
        if event["id"] not in self._seen and event["machine"] in self.plant.machines:
            self.plant.machines[event["machine"]].hear(event)
        self._seen.add(event["id"])

    def _patch(self, patches, ids):
        def wait(inbox, *_seconds):
            self.running, self._inbox = True, inbox
            self._tick()

        def catch(_number, handler):
            self._on_signal = handler

        def do_nothing(*_):
            pass

        for target, name, value in [
            (time, "monotonic", lambda: self.monotonic),
            (time, "monotonic_ns", lambda: int(self.monotonic) * 10**9),
            (time, "time_ns", lambda: int(self.monotonic + self.clock_offset_s) * 10**9),
            (secrets, "token_hex", lambda size: ids.randbytes(size).hex()),
            (signal, "signal", catch),
            (Inbox, "wait", wait),
            (service, "read_settings", load_gateway),
            (last_config, "read_settings", load_gateway),
            (sources, "runtime_of", self.plant.runtime_of),
            (uplink, "Connection", self.broker.connection),
            (uplink, "FLUSH_S", 0),
            (upstream, "instance_of", lambda identity: identity[:12]),
            (service, "instance_of", lambda identity: identity[:12]),
            (control, "_IN_MEMORY", [self._stand_ins]),
            (reserve, "RESERVE_BYTES", 0),
            (logging.root, "handlers", [logging.NullHandler()]),
        ]:
            patches.setattr(target, name, value)
        socket = SimpleNamespace(refused=0, alive=lambda: True, mend=do_nothing, stop=do_nothing)
        patches.setattr(service, "ControlServer", lambda *_: socket)
        self._watch_commits(patches)
        for point, (owner, name) in KILL_POINTS.items():
            patches.setattr(owner, name, self._deadly(point, getattr(owner, name)))
        for point, hook in LONE_KILL_POINTS.items():
            setattr(self.plant.broker, hook, partial(self._kill_on_change, point))

    def _kill_on_change(self, point, messages):
        topics = Counter(message.topic for message in messages if message.ticket)
        del topics["sensors/gauge"]
        is_queue = topics.pop("sensors/meter", 0) > 1 and point == JUST_ACKNOWLEDGED
        if (self.kill_point == point and topics) or (self.kill_point == CATCHING_UP and is_queue):
            raise _Killed

    def _deadly(self, point, method):
        def call(*arguments, **options):
            if self.kill_point == point:
                raise _Killed
            return method(*arguments, **options)

        return call

    def _watch_commits(self, patches):
        real = StateStore.commit

        def commit(store, **changes):
            if self.disk_fails and not self.standing_in:
                self.evidence.unsaved |= {(e.machine, e.seq) for e in changes.get("events", ())}
                raise sqlite3.OperationalError("disk I/O error")
            before = store.commits
            try:
                real(store, **changes)
            finally:
                if store.commits > before:
                    events = msgspec.json.encode(changes.get("events", []))
                    self.evidence.committed += json.loads(events)

        patches.setattr(StateStore, "commit", commit)
