"""The installed daemon between simulated sensors and real Mosquitto."""

import json
import random
import threading
from contextlib import ExitStack, contextmanager

import pytest

from offnorm_drivers.simulator.machines import PUMP, SimulatedMachine
from offnorm_drivers.simulator.server import Server
from tests.e2e.plant import QUICK, learning_machine, story, uplink, wait_polls, wait_watching
from tests.support.daemon import Daemon, offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.serial import SerialPair
from tests.support.waiting import wait_until

EVENTS = "offnorm/hall-a/pump/event"
RAISED, CLEARED = ("anomaly", "raised"), ("anomaly", "cleared")


@pytest.mark.parametrize("transport", ["tcp", "rtu", "rtu-tcp"])
def test_a_step_on_modbus_is_one_anomaly_and_its_export_replays_alike(tmp_path, transport):
    pump = SimulatedMachine(PUMP, seed=1)
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(tmp_path))
        heard = broker.record("offnorm/#")
        if transport == "rtu":
            pair = stack.enter_context(SerialPair(tmp_path))
            stack.enter_context(Server({1: pump.unit}, transport, device=pair.far))
            url = f"modbus-rtu://{pair.near}"
        else:
            url = stack.enter_context(Server({1: pump.unit}, transport)).url
        machines = {"pump": learning_machine(url, pump)}
        daemon = stack.enter_context(Daemon(tmp_path, machines, uplink(broker.url)))
        wait_watching(daemon)
        wait_polls(pump, 150)
        assert heard.json(EVENTS) == []

        pump.inject("vibration", 1.5)
        raised = wait_until(lambda: heard.json(EVENTS), "the alarm")[0]
        assert raised["signals"][0]["name"] == "vibration"
        assert raised["signals"][0]["value"] == pytest.approx(3.9, abs=0.5)
        assert raised["signals"][0]["expected"] == pytest.approx(2.4, abs=0.3)
        wait_polls(pump, 100)
        assert story(heard.json(EVENTS)) == [RAISED]
        assert [alarm["alarm"] for alarm in daemon.json("alarms", "--active")] == [raised["alarm"]]

        pump.repair()
        wait_until(lambda: story(heard.json(EVENTS)) == [RAISED, CLEARED], "the clear", 90)
        daemon.stop()
        wait_until(lambda: not heard.json("offnorm/hall-a/status")[-1]["online"], "the goodbye")
        assert {m.topic.rpartition("/")[2] for m in heard.messages} <= {
            "event",
            "state",
            "status",
        }

    (tmp_path / "export.csv").write_text(daemon.run("export", "pump").stdout)
    settings, replayed = daemon.config / "machines/pump.toml", tmp_path / "events.jsonl"
    offnorm("replay", tmp_path / "export.csv", "--machine", settings, "--events", replayed)
    again = [json.loads(line) for line in replayed.read_text().splitlines()]
    for field in ("event", "since", "signals", "message"):
        assert [event[field] for event in again] == [event[field] for event in heard.json(EVENTS)]


@contextmanager
def sensor(broker, level):
    client, done, noise = broker.record(), threading.Event(), random.Random(1)

    def publish():
        for _ in range(6000):
            client.publish("sensors/pump", {"rms": {"x": noise.gauss(level[0], 0.1)}})
            if done.wait(0.02):
                return

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_step_on_mqtt_is_one_anomaly_and_silence_does_not_clear_it(tmp_path):
    level = [2.0]
    with Mosquitto(tmp_path) as broker:
        heard = broker.record(EVENTS)
        machine = f'[sources.air]\nurl = "{broker.url}"\n{QUICK}'
        machine += '[signals.vibration]\ntopic = "sensors/pump"\nfield = "rms.x"\n'
        with Daemon(tmp_path, {"pump": machine}, uplink(broker.url)) as daemon:
            with sensor(broker, level):
                wait_watching(daemon)
                assert heard.json() == []
                level[0] = 4.0
                wait_until(heard.json, "the alarm")
            wait_until(lambda: len(story(heard.json())) == 2, "no_data")
            assert story(heard.json()) == [RAISED, ("no_data", "raised")]
            assert daemon.json("status")["health"] == "degraded"


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_does_not_start_learning_again(tmp_path, ending):
    pump = SimulatedMachine(PUMP, seed=1)
    with Server({1: pump.unit}, "tcp") as server:
        with Daemon(tmp_path, {"pump": learning_machine(server.url, pump)}) as daemon:
            wait_watching(daemon)
            daemon.run("export", "pump")
            getattr(daemon, ending)()
        pump.inject("pressure", 1.0)  # learning again would take this for normal
        with daemon:
            wait_until(daemon.printed, "the alarm")
            assert story(daemon.printed()) == [RAISED]
