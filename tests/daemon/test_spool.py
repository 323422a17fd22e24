"""Wherever a kill or a power cut lands, what a broker has forgotten is judged once."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import time

import numpy as np
import pytest

from offnorm import control
from offnorm.alarms.orders import Order
from offnorm.config.load import load_gateway
from offnorm.daemon import spool, spool_file
from offnorm.daemon.recorder import Recorder
from offnorm.daemon.spool import Spool
from offnorm.store.buffer_writer import BufferWriter
from offnorm.store.state import StateStore
from offnorm_drivers.block import BACKFILL, ESTIMATED, Block, Delay
from offnorm_drivers.driver import LISTENED
from tests.alarms.rig import START
from tests.faults.rig import stored_readings
from tests.support.clock import VirtualClock
from tests.support.daemon import Daemon

SOURCE = '[sources.air]\nurl = "mqtt://127.0.0.1:1"\n'
X = '[signals.x]\ntopic = "x"\ndetect = false\nstale_after = "1d"\n'
Y = X.replace("x", "y")
WATCHES = {
    "a limit": X + "high = 0.5\n",
    "a limit with no delay": X + 'high = 0.5\ndelay = "0s"\n',
    "a code": X + "ok = [0]\n",
    "a formula's limit": X + '[signals.f]\nformula = "2 * x"\nhigh = 1\n',
}
FORMULA = X + Y + '[signals.f]\nformula = "x + y"\nhigh = 1.8\n'
STEPS = (Recorder, "ingest"), (BufferWriter, "commit"), (StateStore, "commit"), (Spool, "release")


class Killed(BaseException):
    pass


class Gateway:
    """Its machine `m` hears of values as from the MQTT driver, and takes a turn each second."""

    def __init__(self, folder, patches):
        self.files, self.clock, self.patches = Daemon(folder, {}), VirtualClock(START), patches
        self.recorder, self._step_ms = None, 0
        self.memory = folder / "memory"
        for place in (self.memory, self.files.data_dir):
            place.mkdir()
        patches.setattr(control, "_IN_MEMORY", [self.memory])
        patches.setattr(time, "monotonic_ns", lambda: (self.clock.time - self._step_ms) * 10**6)

    def settings(self, signals):
        if signals:
            self.files.write_machine("m", SOURCE + signals)
        return load_gateway(self.files.config)

    def start(self, signals=None, down_s=3, step_s=0):
        self.kill()
        self.clock.time += 1000 * down_s
        self.step_clock(step_s)
        self.spool = Spool(self.files.data_dir, self.clock)
        self.recorder = Recorder(self.settings(signals), self.clock, self.spool)
        self.recorder.commit_alarms()
        return self

    def step_clock(self, step_s):
        self.clock.time += 1000 * step_s
        self._step_ms += 1000 * step_s
        if self.recorder:
            self.recorder.engine.clock_stepped(1000 * step_s, self.clock.time)

    def kill(self):
        if self.recorder:
            self.recorder.close()
            self.spool.close(for_long=False)
        self.recorder = None

    def cut_power(self, down_s=60):
        """Plain files keep all that was written, so the fault run has to catch a missing sync."""
        self.kill()
        for place in list(self.memory.iterdir()):
            shutil.rmtree(place)
        boot = self.memory.with_name("boot")
        boot.write_text(f"{self.spool} {self.clock.time}")
        self.patches.setattr(spool, "BOOT_ID", boot)
        return self.start(down_s=0, step_s=down_s)

    def acknowledge(self, value, signal=0, delay=None):
        block = Block(
            "m", np.array([self.clock.time]), np.array([signal]), np.array([value], float)
        )
        block = block.marked(ESTIMATED) if delay else block
        with self.spool.keeping("air", [block], {"topic": value}, False, delay):
            return block

    def hear(self, *values, signal=0):
        return self.deliver(*(self.acknowledge(value, signal) for value in values))

    def deliver(self, *blocks):
        with self.spool.keeping("air", blocks, {}, delivered=True):
            pass
        return self.turn(*blocks)

    def turn(self, *blocks):
        with self.spool.taking():
            self.clock.time += 1000
        for block in blocks:
            self.recorder.ingest(block, np.full(len(block), self.clock.time - 1000))
        self.recorder.advance()
        self.recorder.work()
        self.recorder.commit_alarms()
        return self

    def wait(self, seconds=15):
        for _ in range(seconds):
            self.turn()
        return self

    @contextlib.contextmanager
    def failing(self, owner, name, error):
        def fail(*_, **__):
            raise error

        with self.patches.context() as patches, contextlib.suppress(Killed):
            patches.setattr(owner, name, fail)
            yield

    def story(self):
        return [event.event for event in self.files.committed("m")]

    def stored(self):
        self.recorder.commit_readings()
        found = stored_readings(self.files.data_dir, "m")
        return {name: [value for _, value in readings] for name, readings in found.items()}


EACH_STEP = pytest.mark.parametrize("step", STEPS, ids=lambda s: f"{s[0].__name__}.{s[1]}")
EACH_END = pytest.mark.parametrize("end", [Gateway.start, Gateway.cut_power], ids=["kill", "cut"])


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    yield (gateway := Gateway(tmp_path, monkeypatch))
    gateway.kill()


@EACH_STEP
@EACH_END
@pytest.mark.parametrize("watch", WATCHES)
def test_an_end_at_any_step_loses_no_change_and_repeats_none(gateway, watch, end, step):
    gateway.start(WATCHES[watch])
    for value in 1, 0, 1:
        with gateway.failing(*step, Killed):
            gateway.hear(value).wait()
        end(end(gateway)).wait()
    assert gateway.story() == ["raised", "cleared", "raised"]
    assert end is Gateway.cut_power or gateway.stored()["x"] == [1, 0, 1]


@EACH_STEP
@EACH_END
@pytest.mark.parametrize("seconds", range(8, 12), ids="{} s into a commit period".format)
def test_a_fault_that_is_over_by_the_end_is_told_once(gateway, seconds, end, step):
    gateway.start(WATCHES["a code"], down_s=0).wait(seconds)
    with gateway.failing(*step, Killed):
        gateway.hear(7, 0, 0, 0).wait()
    assert end(gateway).wait().story() == ["raised", "cleared"]
    assert end is Gateway.cut_power or gateway.stored()["x"] == [7, 0, 0, 0]


def test_kills_do_not_make_three_readings_of_a_glitch(gateway):
    gateway.start(WATCHES["a limit"]).hear(1)
    gateway.start(down_s=0).start(down_s=0).start(down_s=0).turn().hear(0).wait()
    assert gateway.story() == []


@pytest.mark.parametrize("watch", WATCHES)
def test_a_change_that_the_disk_refused_survives_a_kill(gateway, watch):
    gateway.start(WATCHES[watch])
    for value in 1, 0:
        full = sqlite3.OperationalError("full")
        with (
            gateway.failing(BufferWriter, "_write", full),
            gateway.failing(StateStore, "commit", full),
        ):
            gateway.hear(value).wait()
        gateway.start().wait()
    assert gateway.start().wait().story() == ["raised", "cleared"]


def test_readings_follow_their_signals_through_an_edit_and_a_step_of_the_clock(gateway):
    gateway.start(WATCHES["a limit"] + Y)
    gateway.acknowledge(1)
    gateway.acknowledge(5, signal=1)
    heard = gateway.clock.time
    gateway.start(Y + "scale = 10\n" + WATCHES["a limit"], step_s=-3600).wait()
    assert (gateway.story(), gateway.stored()) == (
        ["raised"],
        {"y": [], "y (earlier)": [], "x": [1]},
    )
    assert stored_readings(gateway.files.data_dir, "m")["x"] == [(heard - 3_600_000, 1)]


def test_what_was_acknowledged_is_judged_however_long_the_daemon_was_down(gateway):
    gateway.start(WATCHES["a code"])
    for value in 7, 0:
        gateway.acknowledge(value)
    gateway.start(down_s=1000).wait()
    assert (gateway.story(), gateway.stored()) == (["raised", "cleared"], {"x": [7, 0]})


def test_a_reading_that_is_handed_in_just_after_a_step_of_the_clock_is_not_overdue(gateway):
    gateway.start(WATCHES["a limit"])
    before = Block("m", np.array([gateway.clock.time]), np.array([0]), np.array([1.0]))
    gateway.step_clock(90_000)
    gateway.clock.realign = lambda times: times + 90_000_000
    with gateway.spool.keeping("air", [before], {}, delivered=False):
        pass
    assert gateway.start(down_s=1000).wait().story() == ["raised"]


def test_a_queue_that_a_kill_interrupts_is_spread_over_its_outage(gateway):
    now = gateway.start(X).clock.time
    for value in range(4):
        gateway.acknowledge(value, delay=Delay(now - 40_000, 40_000))
    gateway.start(Y + X, step_s=100).stored()
    readings = stored_readings(gateway.files.data_dir, "m")["x"]
    assert readings == [(now + 65_000 + 10_000 * value, value) for value in range(4)]


@pytest.mark.parametrize("end", [None, Gateway.start, Gateway.cut_power])
@pytest.mark.parametrize("watch", WATCHES)
def test_a_queue_of_unknown_date_is_judged_but_not_stored(gateway, watch, end):
    delay = Delay(START + 60_000, 100_000, is_dated=False)
    gateway.start(WATCHES[watch]).hear(0).wait().start(down_s=3600)
    queue = [gateway.acknowledge(value, delay=delay) for value in (0, 1, 0, 0)]
    if end:
        end(gateway)
    else:
        gateway.deliver(Block.join(queue).spread(delay))
    assert gateway.wait().start().wait().story() == ["raised", "cleared"]
    assert all(values == [0] for values in gateway.stored().values())


@pytest.mark.parametrize("stored", [False, True])
def test_a_recovery_takes_no_rate_from_estimated_times(gateway, stored):
    def count_on(readings):
        for _ in range(readings):
            gateway.hear(next(counts)).clock.time += 9000

    noise = np.random.default_rng(0)
    counts = (100 * n + noise.normal(0, 0.3) for n in itertools.count())
    gateway.start('[detection]\nlearn = "20m"\n[signals.x]\ntopic = "x"\ncounter = true\n')
    count_on(200)
    since, queue = gateway.clock.time - 10_000, np.array([[next(counts)] for _ in range(12)])
    gateway.start(down_s=115).wait(4)
    block = Block.from_rows("m", np.full(12, gateway.clock.time), queue)
    gateway.deliver(block.marked(ESTIMATED).spread(Delay(since, gateway.clock.time - since)))
    count_on(5 * stored)
    assert gateway.story() == []
    gateway.start(down_s=0)
    count_on(20)
    assert gateway.story() == []
    assert len(gateway.stored()["x"]) == 232 + 5 * stored


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_history_raises_nothing_after_a_kill_either(gateway, edited, stored):
    watch = '[detection]\nlearn = "1m"\n[signals.x]\ntopic = "x"\nstale_after = "1d"\nok = [0]\n'
    gateway.start(watch).wait(60).hear(0)
    times = gateway.clock.time - np.array([30_000, 20_000, 10_000])
    history = Block.from_rows("m", times, np.ones((3, 1))).marked(BACKFILL)
    with gateway.spool.keeping("air", [history], {}, delivered=True):
        pass
    if stored:
        gateway.turn(history).stored()
    assert gateway.start(watch + Y * edited).wait().story() == []
    assert sorted(gateway.stored()["x"]) == [0, 1, 1, 1]


@pytest.mark.parametrize("ending", [b"", b"bad"])
def test_a_record_that_is_cut_short_or_damaged_costs_no_other(gateway, ending):
    gateway.start(X).acknowledge(1)
    gateway.acknowledge(2)
    (file,) = gateway.memory.glob("*/spool")
    file.write_bytes(file.read_bytes()[:-3] + ending)
    assert (gateway.start().stored(), gateway.spool.notes("air")) == ({"x": [1]}, {"topic": 1})


def test_notes_do_not_fill_the_memory_between_commits(gateway):
    gateway.patches.setattr(spool_file, "MOST_APPENDED", 1000)
    gateway.start(X)
    for number in range(1000):
        with gateway.spool.keeping("air", [], {"topic": number}, delivered=True):
            pass
    assert next(gateway.memory.glob("*/spool")).stat().st_size < 2000
    assert gateway.start().spool.notes("air") == {"topic": 999}


def test_a_power_cut_keeps_notes_but_no_value_that_may_have_changed_unsynced(gateway):
    kept = gateway.start(X).hear(1).wait(70).cut_power().spool
    assert (list(kept.last_values()), kept.notes("air")) == ([], {"topic": 1})


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize(
    ("down_s", "story"), [(120, ["raised"]), (7200, ["raised"]), (-7200, ["raised"]), (90_000, [])]
)
def test_a_formula_has_its_quiet_input_after_a_reboot(gateway, stopped, down_s, story):
    gateway.start(FORMULA).hear(0.2).wait().hear(0.9)
    gateway.spool.close(for_long=stopped)
    assert any(gateway.memory.iterdir()) != stopped
    assert gateway.cut_power(down_s).hear(1, signal=1).wait().story() == story


@pytest.mark.parametrize(("down_s", "away_s"), [(120, 190), (-7200, 57)])
def test_a_driver_learns_how_long_the_power_was_off(gateway, down_s, away_s):
    gateway.start(X)
    with gateway.spool.keeping("air", [], {LISTENED: (time.monotonic_ns() / 1e9, "me")}, True):
        pass
    moment, _ = gateway.wait(70).cut_power(down_s).spool.notes("air")[LISTENED]
    assert time.monotonic_ns() / 1e9 - moment == pytest.approx(away_s, abs=10 * (down_s < 0) + 0.01)


def test_a_step_of_the_clock_does_not_make_a_value_overdue_after_a_power_cut(gateway):
    gateway.start(FORMULA).hear(1).wait()
    gateway.step_clock(90_000)
    assert gateway.wait(10).cut_power().hear(1, signal=1).wait().story() == ["raised"]


@pytest.mark.parametrize(
    ("signals", "values", "most"),
    [
        pytest.param(WATCHES["a limit"], lambda n: n % 7 / 20, 2, id="within a limit"),
        pytest.param(
            X + "bits = { 0 = 'trip' }\nok = [1]\n", lambda n: n % 2 * 2, 2, id="life bit"
        ),
        pytest.param(FORMULA, lambda n: n / 1000, 12, id="a formula's input"),
        pytest.param(WATCHES["a limit"], lambda n: n % 2, 120, id="flickering"),
    ],
)
def test_steady_traffic_is_not_synced_message_by_message(gateway, signals, values, most):
    """Of 600 messages in two minutes, once the first burst has been spent."""
    gateway.start(signals).hear(*map(values, range(50))).wait(2)
    syncs = []
    gateway.patches.setattr(os, "fsync", syncs.append)
    for first in range(50, 650, 5):
        gateway.hear(*map(values, range(first, first + 5)))
    assert 0 < len(syncs) <= most


def test_a_signal_that_flickers_costs_another_no_sync(gateway):
    gateway.start(X + 'high = 0.5\ndelay = "1h"\n' + Y + "ok = [0]\n")
    for _ in range(30):
        gateway.hear(*[0, 1] * 5)
    gateway.acknowledge(7, signal=1)
    assert gateway.cut_power().wait().story() == ["raised"]


def test_the_last_value_of_a_busy_input_is_synced_with_the_next_commit(gateway):
    gateway.start(FORMULA).hear(*np.linspace(0.1, 0.9, 50).tolist()).wait(10)
    assert gateway.cut_power().hear(1, signal=1).wait().story() == ["raised"]


def test_a_formula_does_not_take_an_input_that_is_overdue(gateway):
    gateway.start(X.replace("1d", "30s") + Y + '[signals.f]\nformula = "x + y"\n').hear(1)
    assert gateway.start(down_s=60).hear(1, signal=1).stored()["f"] == []


def test_with_no_room_for_it_readings_still_flow(gateway, caplog):
    gateway.memory.rmdir()
    gateway.start(WATCHES["a limit"]).hear(1).wait()
    assert (gateway.story(), caplog.text.count("want of a spool")) == (["raised"], 1)


def test_a_changed_limit_takes_up_a_value_that_will_not_come_again(gateway):
    gateway.start(X + "high = 2\n").hear(3).wait()
    gateway.recorder.configure(gateway.settings(X + "high = 1\n"))
    assert gateway.wait().story() == ["raised", "cleared", "raised"]


def test_a_reload_does_not_undo_a_change_that_came_with_it(gateway):
    block = gateway.start(WATCHES["a limit"]).hear(1).wait().acknowledge(0)
    with gateway.spool.keeping("air", [block], {}, delivered=True):
        pass
    with gateway.spool.taking():
        gateway.recorder.ingest(block)
    gateway.recorder.configure(gateway.settings(WATCHES["a limit"] + Y))
    assert gateway.wait().story() == ["raised", "cleared"]


def test_a_last_value_serves_a_machine_that_returns_to_service_after_a_restart(gateway):
    def order(action):
        assert gateway.recorder.command(Order(id=action, action=action, machine="m", by="me")).ok

    gateway.start(WATCHES["a limit"])
    order("out-of-service")
    gateway.hear(1).wait().start().wait()
    order("in-service")
    assert gateway.wait().story() == ["raised"]


def test_a_value_from_before_a_start_does_not_pass_a_limit_for_running(gateway):
    running = '[detection]\nrunning = { signal = "y", above = 0 }\n'
    gateway.start(X + "low = 5\nonly_running = true\n" + Y + running)
    gateway.hear(0, signal=1).hear(0).hear(1, signal=1).wait()
    assert gateway.start().wait().story() == []
