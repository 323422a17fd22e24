"""Deals faults from a seeded deck, lets them overlap, then lets everything settle.

The seed fixes the faults, their order and their lengths. Where each lands in the daemon's work
is up to the scheduler, so two runs of one seed are alike but not identical.
"""

import itertools
import json
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial

import msgspec

from benchmarks.faults.checks import Evidence, every_raise_cleared
from benchmarks.faults.dealing import HOUR_S, JUNK_PAYLOADS, clock_offsets, shuffled
from benchmarks.faults.machines import NUMBERED, UNHEARD
from benchmarks.faults.plant import QUIET_S, TIMEOUT_S, TRANSPORTS, Plant
from offnorm.errors import OffnormError
from offnorm_drivers.simulator.faults import FAULTS, REPEATS
from tests.faults.rig import RiggedDaemon
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.uplink.bench import reload_acl

MEAN_GAP_S = 0.6
SETTLE_S = 90
ALLOW_ALL = "topic readwrite #"
# Whether 50 ms polls keep up depends on the computer's load, and the rest lingers for minutes.
LINGERING = ("polls are being skipped", "replies come ", "keeps closing the connection")


def run_faults(folder, count, seed):
    """Returns the evidence, and how many faults of each kind were dealt."""
    with ExitStack() as stack:
        mosquitto = stack.enter_context(Mosquitto(folder, persistence=True, acl=ALLOW_ALL))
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
    excused = LINGERING + UNHEARD
    return [text for text in status.problems if not any(part in text for part in excused)]


class _Run:
    def __init__(self, seed, daemon, plant, mosquitto, link, heard):
        self.evidence, self.dealt = Evidence(), Counter()
        self._daemon, self._plant, self._mosquitto = daemon, plant, mosquitto
        self._link, self._heard = link, heard
        self._random = random.Random(seed)
        self._seen, self._committed = set(), {}
        self._standing = {}  # a lasting fault's name to its end, and what undoes it
        malformed = [fault for fault in FAULTS if fault not in ("late", *REPEATS)]
        self._malformed = {
            transport: itertools.cycle(self._random.sample(malformed, len(malformed)))
            for transport in TRANSPORTS
        }
        self._offsets = clock_offsets(self._random, 0, 60 - time.time())
        self._copy = {}  # of state.db and its log

    def deal(self, count):
        deck = [
            ("SIGKILL", self._kill),
            ("SIGKILL after a lone message", self._kill_after_message),
            ("SIGKILL at a commit", self._kill_at_commit),
            ("SIGHUP", self._reload),
            ("refused reload, then SIGKILL", self._refuse_reload),
            ("files deleted under the daemon", self._delete_in_use),
            ("state.db deleted or restored", self._lose_state),
            ("broker denies a topic", self._deny),
            ("broker restart", self._restart_broker),
            ("link swallows packets", self._swallow),
            ("link drops PUBACKs", self._drop_pubacks),
            ("full disk", self._fill_disk),
            *[("clock step", self._step_clock)] * 2,
            ("junk MQTT payload", self._publish_junk),
            *[(f"late reply, {name}", partial(self._delay, name)) for name in TRANSPORTS],
            *[(f"malformed reply, {name}", partial(self._spoil, name)) for name in TRANSPORTS] * 2,
            *[(f"doubled reply, {n}", partial(self._repeat, n, "doubled")) for n in TRANSPORTS],
            *[(f"cut reply, {n}", partial(self._repeat, n, "resent")) for n in TRANSPORTS],
        ]
        self._daemon.start()
        self._until_listening()
        self._plant.doors_wait = False
        self._pass(60, until=lambda: self.evidence.received)
        for name, fault in shuffled(deck, count, self._random):
            self._pass(self._random.uniform(0, 2 * MEAN_GAP_S))
            fault()
            self.dealt[name] += 1

    def settle(self):
        self._pass(SETTLE_S, until=lambda: not self._standing)
        for machine in self._plant.machines.values():
            machine.calm = True
        self._stop()
        self._write_config()
        self._daemon.set_clock(10_000 * HOUR_S)  # so that alarms about a loss have run out
        self._start()
        # Twice, because a reading taken just before the calm may still raise an alarm.
        if self._pass(SETTLE_S, until=self._quiet, step_s=0.2):
            self._pass(1)
            self._pass(SETTLE_S, until=self._quiet, step_s=0.2)
        assert not any(server.faults_waiting for server in self._plant.servers.values())
        self.evidence.problems = _problems(self._daemon.status())
        self._stop()
        awaited = self._committed.keys() - self.evidence.destroyed
        self._pass(5, until=lambda: awaited <= self._seen, running=False)
        self._note_stored()
        self.evidence.note_machines(self._plant.machines.values())

    def _quiet(self):
        return (
            all(machine.at_rest for machine in self._plant.machines.values())
            and not any(server.faults_waiting for server in self._plant.servers.values())
            and not every_raise_cleared(self.evidence)
            and (status := self._status())
            and not (_problems(status) or status.queued_events)
            and not any(machine.alarms for machine in status.machines)
        )

    def _pass(self, seconds, until=lambda: False, step_s=0.02, running=True):
        """Keeps the plant going for a while. Returns the condition's result if that came first."""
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
            if result := until():
                return result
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
        self.evidence.committed = list(self._committed.values())

    def _note_stored(self):
        for name in self._plant.machines:
            with suppress(OffnormError):  # there is no file yet
                for own, readings in self._daemon.stored(name).items():
                    values = self.evidence.stored.setdefault((name, own), [])
                    values += [value for _, value in readings]

    def _status(self):
        with suppress(OffnormError):  # it is starting over
            return self._daemon.status()

    def _write_config(self, more=""):
        for name, machine in self._plant.machines.items():
            self._daemon.write_machine(name, more + machine.config())

    def _start(self):
        self._daemon.start(wait=False)  # so that the next kill may land during the start

    def _until_listening(self):
        """Until the daemon has read messages of the meter that were sent from now on."""

        def has_heard():
            machines = status.machines if (status := self._status()) else ()
            return any((m.signals[0].value or 0) > sent for m in machines if m.name == "meter")

        sent = len(self._plant.machines["meter"].served[NUMBERED])
        self._pass(30, until=has_heard, step_s=0.1)

    def _stop(self):
        self._pass(30, until=self._status)
        self._daemon.stop()
        self._note_committed()

    def _last_for(self, name, shortest_s, longest_s, undo):
        self._standing[name] = time.monotonic() + self._random.uniform(shortest_s, longest_s), undo

    def _kill(self):
        self._daemon.kill()
        self._note_committed()
        self._start()

    def _kill_after_message(self):
        def reports():
            return [door.reports for door in self._plant.doors]

        before = reports()
        self._pass(3, until=lambda: reports() != before, step_s=0.005)
        time.sleep(self._random.uniform(0, 0.4))
        self._kill()

    def _kill_at_commit(self):
        def written():
            with suppress(FileNotFoundError):
                return (self._daemon.data_dir / "state.db-wal").stat().st_mtime_ns

        self._pass(10, until=self._status)
        before = written()
        self._pass(2, until=lambda: written() != before, step_s=0.0005)
        self._kill()

    def _reload(self):
        # As under systemd, which holds a reload back until the service is ready.
        if self._pass(10, until=self._status):
            self._daemon.process.send_signal(signal.SIGHUP)

    def _refuse_reload(self):
        def refused():
            return (status := self._status()) and any("hihg" in text for text in status.problems)

        self._pass(30, until=self._status)
        self._write_config("hihg = 1\n")
        self._reload()
        self._pass(10, until=refused)
        self._kill()
        self._pass(10, until=self._status)
        self._write_config()
        self._reload()

    def _with_room(self):
        """A file that is deleted from a full disk cannot be written again."""
        self._standing.pop("disk", None)
        self._daemon.disk.free()
        self._pass(30, until=self._status)
        self._pass(1.5)

    def _delete_in_use(self):
        self._with_room()
        data_dir = self._daemon.data_dir
        with self._daemon.paused():
            if pattern := self._random.choice(["state.db", "state.db-wal", "*.sock", "told*", ""]):
                for file in list(data_dir.glob(pattern)):
                    file.unlink()
            else:
                self._note_stored()
                shutil.rmtree(data_dir)
        if self._random.random() < 0.5:
            self._daemon.stop()
            self._start()
        else:
            self._pass(1.5)
        self._pass(30, until=self._status)

    def _lose_state(self):
        """Each time it also takes the copy that the next may put back."""
        self._with_room()
        self._daemon.kill()
        self._note_committed()
        files = list(self._daemon.data_dir.glob("state.db*"))
        older, self._copy = self._copy, {file: file.read_bytes() for file in files}
        for file in files:
            file.unlink()
        for file, content in older.items() if self._random.random() < 0.6 else ():
            file.write_bytes(content)
        self.evidence.note_loss()
        self._start()
        status = self._pass(30, until=self._status)
        self.evidence.note_report(alarm.message for alarm in status.alarms)

    def _deny(self):
        def enforce(acl):
            if "broker" in self._standing:
                self._mosquitto.set_acl(acl)  # for its next start
            else:
                reload_acl(self._mosquitto, acl)

        topic = self._random.choice(["+/event", "rtu-1/event", "+/state", "#"])
        enforce(f"{ALLOW_ALL}\ntopic deny offnorm/+/{topic}")
        self.evidence.refusals += 1
        self._last_for("acl", 1, 4, partial(enforce, ALLOW_ALL))

    def _restart_broker(self):
        self._plant.stop_broker()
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
        self._daemon.set_clock(next(self._offsets)(self._daemon.clock_offset_s))

    def _publish_junk(self):
        self._plant.publish(self._random.choice(JUNK_PAYLOADS))

    def _delay(self, transport):
        """Past the timeout and often the quiet period, and often twice in a row."""
        for _ in range(self._random.randint(1, 2)):
            delay_s = self._random.uniform(1.1 * TIMEOUT_S, 2 * (TIMEOUT_S + QUIET_S))
            self._plant.servers[transport].misbehave("late", delay_s)

    def _repeat(self, transport, fault):
        gap_s = self._random.choice([0.001, 0.02, self._random.uniform(0, 2 * TIMEOUT_S)])
        self._plant.servers[transport].misbehave(fault, gap_s)

    def _spoil(self, transport):
        self._plant.servers[transport].misbehave(next(self._malformed[transport]))
