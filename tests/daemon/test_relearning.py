"""Learning at once from the buffer, in a child process, and from a file."""

from contextlib import closing, nullcontext

import numpy as np
import pytest

from offnorm.alarms.orders import LocalOrder, Order
from offnorm.config.load import load_gateway
from offnorm.daemon.recorder import Recorder
from offnorm.errors import InputError
from offnorm.history.history import read_history
from offnorm.history.options import ReadOptions
from offnorm.teaching.from_file import learn_from_file
from offnorm.times import DAY, format_time
from offnorm_drivers.block import Block
from tests.alarms.rig import START, noise
from tests.config.folders import PLC, ConfigFolder
from tests.e2e.plant import modbus_source
from tests.history.test_states import OVEN, WORDS, oven
from tests.support.clock import VirtualClock
from tests.support.daemon import Daemon
from tests.support.waiting import wait_until

SIGNAL = "[signals.t]\naddress = 0\nhigh = 80\n"
FAULTY = [*noise(900), *noise(200, 90, 1), *noise(900, seed=2)]
LAST = Order(id="1", action="relearn", by="ana", machine="pump-1", last_ms=DAY)


class Gateway:
    def __init__(self, path):
        self.settings = ConfigFolder(path).gateway('data_dir = "."').machine(PLC + SIGNAL).load()
        self.clock = VirtualClock(START)
        self.recorder = Recorder(self.settings, self.clock)

    def anomalies(self, values):
        times = self.clock.time + 1000 * np.arange(1, len(values) + 1)
        self.clock.time = int(times[-1]) + 1
        self.recorder.ingest(Block.from_rows("pump-1", times, np.reshape(values, (-1, 1))))
        self.recorder.advance()
        events = self.recorder.commit_alarms().events
        return [event for event in events if (event.kind, event.event) == ("anomaly", "raised")]

    def restart(self):
        self.recorder.commit_readings()
        self.recorder.commit_alarms()
        self.recorder.close()
        self.recorder = Recorder(self.settings, self.clock)

    def outcome(self):
        def ended():
            self.recorder.work()
            return not self.recorder.earlier_result("1").pending

        wait_until(ended, "the lesson", 60)
        return self.recorder.earlier_result("1")


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    yield gateway
    gateway.recorder.close()


def export(path, values, period_ms=1000):
    rows = (f"{format_time(START - 9 * DAY + n * period_ms)};{v:.2f}" for n, v in enumerate(values))
    path.write_text("Zeit;T\n" + "\n".join(rows))
    return path


def test_the_buffer_is_learned_without_its_alarms_even_across_a_restart(gateway):
    gateway.anomalies(FAULTY)
    assert gateway.recorder.command(LAST).pending
    gateway.recorder.work()
    assert "still learning" in gateway.recorder.command(LAST).message
    gateway.restart()
    assert "were in alarm" in gateway.outcome().message
    gateway.restart()
    gateway.outcome()
    assert gateway.anomalies(noise(300, seed=3)) == []
    assert gateway.anomalies(noise(60, 70))


@pytest.mark.parametrize("verdict", ["real", "false"])
def test_an_alarm_is_learned_only_if_it_was_found_false(gateway, verdict):
    gateway.anomalies(noise(900, 90))
    (alarm,) = gateway.recorder.engine.books["pump-1"].alarms()
    gateway.recorder.command(Order(id="0", action="ack", by="", alarm=alarm.alarm, verdict=verdict))
    gateway.recorder.commit_alarms()
    gateway.recorder.command(LAST)
    outcome = gateway.outcome()
    assert outcome.ok == (verdict == "false")
    assert outcome.ok or "keeps its baselines" in outcome.message


def test_the_build_up_to_an_alarm_that_still_stands_is_not_learned(gateway):
    gateway.anomalies([*noise(1800), *np.linspace(55, 79, 600), *noise(100, 90, 1)])
    assert gateway.recorder.engine.books["pump-1"].alarms()
    gateway.recorder.command(LAST)
    assert "40% of the readings were in alarm" in gateway.outcome().message


@pytest.mark.parametrize("period_ms", [1000, 60_000])
def test_a_file_is_learned_without_what_passes_a_limit(gateway, tmp_path, period_ms):
    with read_history(export(tmp_path / "a.csv", FAULTY, period_ms), ReadOptions()) as file:
        lesson = learn_from_file(file, "a.csv", tmp_path, gateway.settings.machines[0], ())
    order = LocalOrder(id="1", action="relearn", by="ana", machine="pump-1", lesson=lesson)
    assert "were in alarm" in gateway.recorder.command(order).message
    assert gateway.anomalies(noise(120, seed=3)) == []
    assert gateway.anomalies(noise(60, 70))


def test_the_command_reads_a_file_as_replay_does_and_its_lesson_survives_a_kill(tmp_path):
    machine = modbus_source("modbus-tcp://127.0.0.1:1", poll="1s") + SIGNAL
    file = export(tmp_path / "a.csv", FAULTY)
    with Daemon(tmp_path, {"pump": machine}) as daemon:
        wrong = daemon.run("relearn", "pump", "--from", file, "--ignore", "T", check=False)
        assert (wrong.returncode, "a.csv" in wrong.stderr) == (2, True)
        assert (
            "watching t as learned from a.csv"
            in daemon.run("relearn", "pump", "--from", file).stdout
        )
        daemon.kill()
    with closing(Recorder(load_gateway(daemon.config), VirtualClock(START))) as recorder:
        assert recorder.engine.monitors["pump"].states().learning() == [False]


def test_a_recipe_in_words_is_learned_from_a_file(tmp_path):
    machine = f'[sources.air]\nurl = "mqtt://127.0.0.1:1"\n{OVEN}topic = "r"\n{WORDS}'
    (file := tmp_path / "a.csv").write_text("\n".join(oven()[:3000]))
    with Daemon(tmp_path, {"oven": machine.replace("heat]", 'heat]\ntopic = "h"')}) as daemon:
        assert "watching heat and recipe" in daemon.run("relearn", "oven", "--from", file).stdout


@pytest.mark.parametrize(
    ("own", "theirs", "refused"),
    [
        *(("A", "mA", True), ("degC", "°F", True), ("bar", "psi", True), ("m3/h", "l/s", True)),
        *(("degC", "°C", False), ("m3/h", "m³/h", False), ("rpm", "1/min", False)),
        *(("kvar", "kVAr", False), ("l", "L", False), ("hPa", "mbar", False), ("kPa", "bar", True)),
    ],
)
def test_a_file_in_other_units_is_not_learned(gateway, tmp_path, own, theirs, refused):
    machine = ConfigFolder(tmp_path).machine(f'{PLC}{SIGNAL}units = "{own}"').load().machines[0]
    path = export(tmp_path / "a.csv", noise(900))
    path.write_text(path.read_text().replace(";T", f";T [{theirs}]"))
    refusal = pytest.raises(InputError, match=f"is in {theirs}, but t is in {own}")
    with read_history(path, ReadOptions()) as file, refusal if refused else nullcontext():
        assert learn_from_file(file, "a.csv", tmp_path, machine, ()).meanings
