"""Deals faults from a seeded deck, lets them overlap, then lets everything settle.

The seed fixes the faults, their order and their lengths. Where each lands in the daemon's work
is up to the scheduler, so two runs of one seed are alike but not identical.
"""

import itertools
import json
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial

import msgspec

from benchmarks.faults.checks import Evidence, every_raise_cleared
from benchmarks.faults.plant import TIMEOUT_S, TRANSPORTS, Plant
from offnorm_drivers.simulator.faults import FAULTS
from tests.faults.rig import RiggedDaemon
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto

MEAN_GAP_S = 0.6
SETTLE_S = 90
HOUR_S = 3600
JUNK_PAYLOADS = (b"", b"\xff\x00", b'{"held": 1', b'{"held": nan}', b"[" * 9999, b"7" * 300_000)


def run_faults(folder, count, seed):
    """Returns the evidence, and how many faults of each kind were dealt."""
    with ExitStack() as stack:
        mosquitto = stack.enter_context(Mosquitto(folder, persistence=True))
        link = stack.enter_context(Link(mosquitto.port))
        plant = stack.enter_context(Plant(folder, mosquitto, seed))
        machines = {name: machine.config() for name, machine in plant.machines.items()}
        gateway = (
            f'[uplink]\nurl = "{link.url}"\nkeepalive = "5s"\n[storage]\ncommit_every = "200ms"\n'
        )
        heard = mosquitto.record("offnorm/+/+/event", lasting=True)
        daemon = stack.enter_context(RiggedDaemon(folder, machines, gateway))
        run = _Run(seed, daemon, plant, mosquitto, link, heard)
        run.deal(count)
        run.settle()
        return run.evidence, run.dealt


def _problems(status):
    """Whether 50 ms polls keep up depends on the load of the computer, not on the faults."""
    return [problem for problem in status.problems if "polls are being skipped" not in problem]


class _Run:
    def __init__(self, seed, daemon, plant, mosquitto, link, heard):
        self.evidence, self.dealt = Evidence(), Counter()
        self._daemon, self._plant, self._mosquitto = daemon, plant, mosquitto
        self._link, self._heard = link, heard
        self._random = random.Random(seed)
        self._seen, self._committed = set(), {}
        self._standing = {}  # a lasting fault's name to its end, and what undoes it
        malformed = [fault for fault in FAULTS if fault != "late"]
        self._malformed = {
            transport: itertools.cycle(self._random.sample(malformed, len(malformed)))
            for transport in TRANSPORTS
        }
        self._clock_steps = itertools.cycle(["+8 h", "-1 h", "1970", "today", "random"])

    def deal(self, count):
        deck = [
            *[("SIGKILL", self._kill)] * 2,
            ("SIGKILL at a commit", self._kill_at_commit),
            ("SIGHUP", self._reload),
            ("broker restart", self._restart_broker),
            ("link swallows packets", self._swallow),
            ("link drops PUBACKs", self._drop_pubacks),
            ("full disk", self._fill_disk),
            *[("clock step", self._step_clock)] * 2,
            ("junk MQTT payload", self._publish_junk),
            *[(f"late reply, {name}", partial(self._delay, name)) for name in TRANSPORTS],
            *[(f"malformed reply, {name}", partial(self._spoil, name)) for name in TRANSPORTS] * 2,
        ]
        rounds = (self._random.sample(deck, len(deck)) for _ in itertools.count())
        self._daemon.start()
        self._pass(60, until=lambda: self.evidence.received)
        for name, fault in itertools.islice(itertools.chain.from_iterable(rounds), count):
            self._pass(self._random.uniform(0, 2 * MEAN_GAP_S))
            fault()
            self.dealt[name] += 1

    def settle(self):
        self._pass(SETTLE_S, until=lambda: not self._standing)
        for machine in self._plant.machines.values():
            machine.calm = True
        # Twice, because a reading taken just before the calm may still raise an alarm.
        if self._pass(SETTLE_S, until=self._quiet, step_s=0.2):
            self._pass(1)
            self._pass(SETTLE_S, until=self._quiet, step_s=0.2)
        assert not any(server.faults_waiting for server in self._plant.servers.values())
        self.evidence.problems = _problems(self._daemon.status())
        self._daemon.stop()
        self._note_committed()
        self._pass(5, until=lambda: self._committed.keys() <= self._seen, running=False)
        evidence = self.evidence
        evidence.committed = list(self._committed.values())
        for name, machine in self._plant.machines.items():
            evidence.excursions[name, "held"] = machine.excursions
            for own, readings in self._daemon.stored(name).items():
                evidence.stored[name, own] = [value for _, value in readings]
            evidence.served |= {(name, own): values for own, values in machine.served.items()}

    def _quiet(self):
        return (
            all(machine.at_rest for machine in self._plant.machines.values())
            and not any(server.faults_waiting for server in self._plant.servers.values())
            and not every_raise_cleared(self.evidence)
            and (status := self._daemon.status())
            and not (_problems(status) or status.queued_events)
            and not any(machine.alarms for machine in status.machines)
        )

    def _pass(self, seconds, until=lambda: False, step_s=0.02, running=True):
        """Keeps the plant going for a while. True if the condition came first."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._plant.tick()
            self._listen()
            for name, (end, undo) in list(self._standing.items()):
                if time.monotonic() >= end:
                    del self._standing[name]
                    undo()
            if "disk" in self._standing:
                self._daemon.disk.fill()  # like a runaway log, it takes whatever is let go
            if running and (status := self._daemon.process.poll()) is not None:
                self.evidence.exits.append(status)
                self._kill()
            if until():
                return True
            time.sleep(step_s)
        return False

    def _listen(self):
        for message in self._heard.messages[len(self.evidence.received) :]:
            self.evidence.received.append(event := json.loads(message.payload))
            if event["id"] not in self._seen and event["machine"] in self._plant.machines:
                self._plant.machines[event["machine"]].hear(event)
            self._seen.add(event["id"])

    def _note_committed(self):
        for event in self._daemon.committed():
            if event.id not in self._committed:
                self._committed[event.id] = msgspec.to_builtins(event)

    def _last_for(self, name, shortest_s, longest_s, undo):
        self._standing[name] = time.monotonic() + self._random.uniform(shortest_s, longest_s), undo

    def _kill(self):
        self._daemon.kill()
        self._note_committed()
        self._daemon.start(wait=False)  # so that the next kill may land during the start

    def _kill_at_commit(self):
        def written():
            with suppress(FileNotFoundError):
                return (self._daemon.data_dir / "state.db-wal").stat().st_mtime_ns

        self._pass(10, until=self._daemon.status)
        before = written()
        self._pass(2, until=lambda: written() != before, step_s=0.0005)
        self._kill()

    def _reload(self):
        # As under systemd, which holds a reload back until the service is ready.
        if self._pass(10, until=self._daemon.status):
            self._daemon.process.send_signal(signal.SIGHUP)

    def _restart_broker(self):
        self._mosquitto.stop()
        self._last_for("broker", 0, 2, self._mosquitto.start)

    def _swallow(self):
        up, down = self._random.choice([(True, True), (True, False), (False, True)])
        self._link.swallow_up, self._link.swallow_down = up, down
        self._last_for("link", 0.5, 3, partial(self._heal, self._random.random() < 0.7))

    def _drop_pubacks(self):
        self._link.drop_pubacks = True
        self._last_for("link", 0.5, 2, partial(self._heal, self._random.random() < 0.7))

    def _heal(self, with_reset):
        self._link.heal()
        if with_reset:
            self._link.cut()

    def _fill_disk(self):
        self._daemon.disk.fill()
        self._last_for("disk", 1.5, 5, self._daemon.disk.free)

    def _step_clock(self):
        offset = self._daemon.clock_offset_s
        offsets = {
            "+8 h": offset + 8 * HOUR_S,
            "-1 h": offset - HOUR_S,
            "1970": 60 - time.time(),
            "today": 0,
            "random": self._random.choice([-1, 1]) * 10 ** self._random.uniform(0.5, 7.5),
        }
        self._daemon.set_clock(offsets[next(self._clock_steps)])

    def _publish_junk(self):
        self._plant.publish(self._random.choice(JUNK_PAYLOADS))

    def _delay(self, transport):
        """Past the timeout, and within the quiet period on which RTU's promise rests."""
        self._plant.servers[transport].misbehave("late", TIMEOUT_S * self._random.uniform(1.1, 2.5))

    def _spoil(self, transport):
        self._plant.servers[transport].misbehave(next(self._malformed[transport]))
