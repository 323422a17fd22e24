"""Deals faults from a seeded deck to a virtual world, lets them overlap, then lets it settle."""

import json
import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import pytest

from benchmarks.faults.checks import every_raise_cleared
from benchmarks.faults.dealing import JUNK_PAYLOADS, clock_offsets, shuffled
from benchmarks.faults.machines import NUMBERED, UNHEARD
from benchmarks.faults.virtual.world import (
    CATCHING_UP,
    JUST_ACKNOWLEDGED,
    KILL_POINTS,
    LONE_KILL_POINTS,
    TODAY_S,
    World,
)
from offnorm.errors import OffnormError
from offnorm_drivers.broker.connection import Message
from tests.faults.rig import stored_readings
from tests.modbus.virtual import TURNAROUND_S

MEAN_GAP_S = 5
SETTLE_S = 900
FAULTS_TO_A_LULL = 10


def run_faults(folder, count, seed, only=""):
    """Returns the evidence, and the counts of the faults dealt, whose names begin with `only`."""
    with pytest.MonkeyPatch.context() as patches:
        run = _Run(World(folder, seed, patches), folder / "copy.db", seed)
        run.world.play(run.script(count, only))
    return run.world.evidence, run.dealt


class _Run:
    """Whatever takes time is a generator, which yields once a second."""

    def __init__(self, world, copy, seed):
        self._losses = 0 if seed % 2 else 2  # or the detector would never finish learning
        self.world, self.dealt, self._copy = world, Counter(), copy
        self._random, self._broker, self._plant = world.random, world.broker, world.plant
        self._data_dir, self._evidence = world.files.data_dir, world.evidence
        self._standing = {}  # a lasting fault's name to its end, and what undoes it
        self._offsets = clock_offsets(self._random, TODAY_S)
        self._write_config()

    def script(self, count, only):
        sensors = self._plant.broker
        deck = [
            ("kill", partial(self._kill, "now")),
            *[
                (f"kill {point}", partial(self._kill, point))
                for point in KILL_POINTS | LONE_KILL_POINTS
            ],
            (f"kill {CATCHING_UP}", self._kill_in_catch_up),
            ("down until the queue overflows", self._overflow_queue),
            ("power cut", self._cut_power),
            (f"power cut {JUST_ACKNOWLEDGED}", partial(self._cut_power, JUST_ACKNOWLEDGED)),
            ("reload", self._reload),
            ("refused reload, then a kill", self._refuse_reload),
            ("files deleted under the daemon", self._delete_in_use),
            *[("state.db deleted or restored", self._lose_state)] * self._losses,
            ("disk takes no writes", self._fail_disk),
            *[("clock step", self._step_clock)] * 2,
            ("broker outage", partial(self._spoil_link, "down")),
            ("link swallows packets", partial(self._spoil_link, "swallows")),
            ("link drops PUBACKs", partial(self._spoil_link, "drops_receipts")),
            ("sensors' broker outage", partial(self._spoil_link, "down", sensors)),
            ("sensors' link drops PUBACKs", partial(self._spoil_link, "drops_receipts", sensors)),
            ("broker denies a topic", self._deny),
            ("broker limits size", self._limit_size),
            ("retained state deleted", self._delete_retained),
            ("junk MQTT payload", self._publish_junk),
            *[("late reply", self._delay)] * 2,
            ("doubled reply", partial(self._repeat, cut=False)),
            ("cut reply, sent again", partial(self._repeat, cut=True)),
            ("dropped or corrupt reply", self._corrupt),
        ]
        deck = [card for card in deck if card[0].startswith(only)]
        yield from self._until_listening()
        self._plant.doors_wait = False
        yield from self._pass(60, until=lambda: self._evidence.received)
        for name, fault in shuffled(deck, count, self._random):
            yield from self._pass(self._random.randint(1, 2 * MEAN_GAP_S))
            yield from self._until_running()
            yield from fault() or ()
            self.dealt[name] += 1
            if self.dealt.total() % FAULTS_TO_A_LULL == 0:
                for door in self._plant.doors:
                    yield from self._lull(door)
        yield from self._settle()

    def _lull(self, door):
        """A sensor that reports on change gets its event without having to say it twice."""
        yield from self._until_at_home()
        reports = door.reports

        def answered():
            latest = (e for e in reversed(self._evidence.committed) if e["machine"] == door.name)
            last = next((e["event"] for e in latest if e["kind"] == "limit"), "cleared")
            return door.reports != reports or (last != "cleared") == door.reported

        yield from self._pass(SETTLE_S // 3, until=answered)
        if not answered():
            what = "raise" if door.reported else "clear"
            self._evidence.unanswered.append(
                f"no {what} of {door.name} by fault {self.dealt.total()}"
            )

    def _settle(self):
        yield from self._pass(SETTLE_S, until=lambda: not self._standing)
        yield from self._until_at_home()
        machines = self._plant.machines.values()
        for machine in machines:
            machine.calm = True
        yield from self._end("stop")
        self._write_config()
        self.world.clock_offset_s = 2 * TODAY_S  # so that alarms about a loss have run out
        yield from self._start()
        yield from self._pass(SETTLE_S, until=lambda: all(m.at_rest for m in machines))
        yield from self._pass(30)
        yield from self._pass(SETTLE_S, until=lambda: not every_raise_cleared(self._evidence))
        problems = (yield from self._status()).problems
        self._evidence.problems += [text for text in problems if not text.startswith(UNHEARD)]
        for name in ("_gateway", *self._plant.machines):
            state = self._broker.retained.get(f"offnorm/hall-a/{name}/state")
            if not state or json.loads(state)["alarms"]:
                self._evidence.problems.append(f"the retained state of {name} is {state}")
        yield from self._end("stop")
        self._note_stored()
        self._evidence.note_machines(machines)

    def _pass(self, seconds, until=lambda: False):
        for _ in range(seconds):
            for name, (end, undo) in list(self._standing.items()):
                if self.world.monotonic >= end:
                    del self._standing[name]
                    undo()
            if until():
                return
            yield

    def _until_running(self):
        yield from self._pass(SETTLE_S, until=lambda: self.world.running)
        assert self.world.running, self._evidence.exits[-1:]

    def _until_listening(self):
        yield from self._pass(SETTLE_S, until=lambda: self._plant.broker.is_heard)
        yield from self._pass(1)

    def _until_at_home(self):
        self.world.disk_fails = False
        yield from self._pass(3)
        yield from self._pass(SETTLE_S, until=lambda: not self.world.standing_in)
        yield from self._until_running()

    def _status(self):
        self.world.ask_status()
        yield from self._pass(5, until=lambda: self.world.status)
        return self.world.status or (yield from self._status())

    def _end(self, how):
        """It stays down until `_start`."""
        self.world.held_down = True
        if how == "stop":
            self.world.send(signal.SIGTERM)
        else:
            self.world.kill_point = how
        yield from self._pass(30, until=lambda: not self.world.running)
        if self.world.running:
            yield from self._end("now")

    def _start(self):
        self.world.held_down = False
        yield from self._until_running()

    def _last_for(self, name, longest_s, undo):
        self._standing[name] = self.world.monotonic + self._random.randint(1, longest_s), undo

    def _write_config(self, more=""):
        for name, machine in self._plant.machines.items():
            self.world.files.write_machine(name, more + machine.config())

    def _note_stored(self):
        for name in self._plant.machines:
            with suppress(OffnormError):  # there is no file yet
                for own, readings in stored_readings(self._data_dir, name).items():
                    values = self._evidence.stored.setdefault((name, own), [])
                    values += [value for _, value in readings]
                    if own == NUMBERED:
                        self._evidence.numbered_times |= {value: time for time, value in readings}

    def _kill(self, point):
        yield from self._end(point)
        yield from self._pass(self._random.randint(0, 8))
        yield from self._start()

    def _kill_in_catch_up(self):
        yield from self._until_listening()
        self._spoil_link("down", self._plant.broker)
        yield from self._kill(CATCHING_UP)

    def _overflow_queue(self):
        """An excursion begins and ends in what the broker keeps."""
        gauge = self._plant.gauge
        yield from self._until_at_home()
        yield from self._until_listening()
        yield from self._pass(5)
        yield from self._end(self._random.choice(["stop", "now"]))
        gauge.swell()
        yield from self._pass(self._random.randint(1400, 1700))
        clears = gauge.clears
        yield from self._start()
        yield from self._pass(60, until=lambda: gauge.clears > clears)

    def _cut_power(self, point=None):
        """The brokers have their own supply. What a stand-in holds is lost by design."""
        yield from self._until_at_home()
        self.world.power.flush()
        yield from self._pass(self._random.randint(0, 30))
        yield from self._end(point or self._random.choice(["now", *KILL_POINTS, *LONE_KILL_POINTS]))
        self.world.power.cut()
        yield from self._pass(self._random.randint(0, 90))
        yield from self._start()

    def _reload(self):
        self._write_config(f'action = "Look at valve {self._random.randrange(100)}."\n')
        self.world.send(signal.SIGHUP)

    def _refuse_reload(self):
        self._write_config("hihg = 1\n")
        self.world.send(signal.SIGHUP)
        yield from self._pass(self._random.randint(1, 3))
        yield from self._kill("now")
        self._reload()

    def _delete_in_use(self):
        yield from self._until_at_home()
        if pattern := self._random.choice(["state.db", "state.db-wal", "state.db*", "told*", ""]):
            for file in list(self._data_dir.glob(pattern)):
                file.unlink()
        else:
            self._note_stored()
            shutil.rmtree(self._data_dir)
        if self._random.random() < 0.5:
            yield from self._end("stop")
            yield from self._start()
        yield from self._pass(2)

    def _lose_state(self):
        """Each time it also takes the copy that the next may put back."""
        yield from self._until_at_home()
        yield from self._end(self._random.choice(["stop", "now"]))
        older = self._copy.read_bytes() if self._copy.exists() else None
        self._copy.unlink(missing_ok=True)
        with closing(sqlite3.connect(self._data_dir / "state.db")) as db:
            db.execute("VACUUM INTO ?", [str(self._copy)])
        for file in list(self._data_dir.glob("state.db*")):
            file.unlink()
        if older and self._random.random() < 0.6:
            (self._data_dir / "state.db").write_bytes(older)
        self._evidence.note_loss()
        yield from self._start()
        self._evidence.note_report(alarm.message for alarm in (yield from self._status()).alarms)

    def _fail_disk(self):
        self.world.disk_fails = True
        self._last_for("disk", 20, partial(setattr, self.world, "disk_fails", False))

    def _step_clock(self):
        self.world.clock_offset_s = next(self._offsets)(self.world.clock_offset_s)

    def _spoil_link(self, fault, broker=None):
        def heal():
            setattr(broker, fault, False)
            broker.cut()

        broker = broker or self._broker
        setattr(broker, fault, True)
        if fault == "down":
            broker.cut()
        self._last_for((broker, fault), 40, heal)

    def _deny(self):
        topics = ["+/event", "pump/event", "+/state", "#"]
        self._broker.denied = f"offnorm/+/{self._random.choice(topics)}"
        self._evidence.refusals += 1
        self._last_for("denial", 20, partial(setattr, self._broker, "denied", None))

    def _limit_size(self):
        self._broker.size_limit = self._random.randint(400, 1000)
        self._evidence.refusals += 1
        self._last_for("size", 20, partial(setattr, self._broker, "size_limit", None))

    def _delete_retained(self):
        machine = self._random.choice(list(self._plant.machines))
        self._broker.take(Message(f"offnorm/hall-a/{machine}/state", b"", retain=True))

    def _publish_junk(self):
        self._plant.broker.publish(Message("sensors/radio", self._random.choice(JUNK_PAYLOADS)))

    def _delay(self):
        """Past the timeout of a second and the quiet period after it, and often twice in a row."""
        for _ in range(self._random.randint(1, 2)):
            delay_s = self._random.uniform(1.1, 5)
            self._plant.spoilers.append(lambda reply, delay_s=delay_s: [(delay_s, reply)])

    def _repeat(self, cut):
        gap_s = self._random.choice([0.001, 0.02, self._random.uniform(0, 2)])
        end = -self._random.randint(1, 6) if cut else None
        self._plant.spoilers.append(lambda reply: [(TURNAROUND_S, reply[:end]), (gap_s, reply)])

    def _corrupt(self):
        def flip(reply):
            return [(TURNAROUND_S, reply[:3] + bytes([reply[3] ^ 0x10]) + reply[4:])]

        self._plant.spoilers.append(self._random.choice([flip, lambda _: []]))
