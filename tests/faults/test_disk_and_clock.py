"""A really full disk and a really stepped clock, under the real daemon."""

import itertools
import random
import shutil
import time

import numpy as np
import paho.mqtt.client as paho
import pytest

from offnorm.times import parse_time
from offnorm_drivers.modbus.settings import ModbusPoint
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.faults.rig import RiggedDaemon
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until

POLL_MS = 50
MACHINE = """
[sources.plc]
url = "{url}"
poll = "50ms"
timeout = "5s"
[sources.radio]
url = "{broker}"
[detection]
every = "200ms"
learn = "1s"
[signals.poll]
source = "plc"
address = 0
type = "float32"
detect = false
[signals.flow]
source = "plc"
address = 2
type = "float32"
[signals.temperature]
source = "plc"
address = 4
type = "float32"
high = 70
detect = false
[signals.echo]
source = "radio"
topic = "echo"
stale_after = "30s"
detect = false
"""


class Site:
    def __init__(self):
        self.temperature = 20
        self.polled_at = []
        self._random = random.Random(1)

    def on_read(self, unit, *_):
        values = len(self.polled_at), self._random.gauss(50, 1), self.temperature
        self.polled_at.append(time.monotonic())
        self.sender.publish("echo", "1")
        for position, value in enumerate(values):
            unit.set(ModbusPoint(address=2 * position, type="float32"), value)

    def wait_polls(self, count):
        wanted = len(self.polled_at) + count
        wait_until(lambda: len(self.polled_at) >= wanted, f"{count} polls")

    def events(self):
        return list({event["id"]: event for event in self.heard.json()}.values())

    def story(self):
        return [(event["kind"], event["event"]) for event in self.events()]

    def wait_for(self, *happenings):
        wait_until(lambda: set(happenings) <= set(self.story()), happenings)


@pytest.fixture
def site(tmp_path):
    site = Site()
    with Mosquitto(tmp_path) as mosquitto, Server({1: Unit(site.on_read)}) as device:
        site.sender = paho.Client(paho.CallbackAPIVersion.VERSION2)
        site.sender.connect("127.0.0.1", mosquitto.port, keepalive=0)
        site.heard = mosquitto.record("offnorm/+/+/event")
        gateway = (
            f'[uplink]\nurl = "{mosquitto.url}"\n[storage]\nkeep = "1h"\ncommit_every = "1s"\n'
        )
        machines = {"pump": MACHINE.format(url=device.url, broker=mosquitto.url)}
        with RiggedDaemon(tmp_path, machines, gateway) as site.daemon:
            yield site
            print(site.daemon.log())


def test_alarms_pass_on_a_full_disk_and_recovery_needs_no_restart(site):
    daemon = site.daemon.start()
    site.wait_polls(5)
    daemon.disk.fill()
    assert shutil.disk_usage(daemon.data_dir).free < 1 << 20
    site.temperature = 90
    wanted = {("limit", "raised"), ("gateway", "raised")}
    wait_until(lambda: daemon.disk.fill() or wanted <= set(site.story()), "both alarms")
    assert daemon.status().health == "degraded"
    daemon.disk.free()
    site.temperature = 20
    site.wait_for(("limit", "cleared"), ("gateway", "cleared"))
    recovered_at = len(site.polled_at)
    site.wait_polls(5)
    assert daemon.status().health == "ok"
    daemon.stop()
    # The disk's alarm is updated if the daemon looks while it is only partly freed.
    assert len([step for step in site.story() if step != ("gateway", "updated")]) == 4
    assert {event.id for event in daemon.committed()} == {event["id"] for event in site.events()}
    assert daemon.stored("pump")["poll"][-1][1] >= recovered_at


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_it_starts_on_a_full_disk_and_its_alarms_survive_a_kill(site, ending):
    daemon = site.daemon.start()
    site.wait_polls(5)
    getattr(daemon, ending)()
    daemon.disk.fill()
    site.temperature = 90
    daemon.start()
    site.wait_for(("limit", "raised"), ("gateway", "raised"))
    daemon.kill()
    assert {event.kind for event in daemon.committed()} == {"limit", "gateway"}
    daemon.disk.free()
    site.temperature = 20
    daemon.start()
    site.wait_for(("limit", "cleared"), ("gateway", "cleared"))
    assert len(site.story()) == 4


def test_clock_steps_change_no_cadence_raise_nothing_and_purge_nothing(site):
    daemon = site.daemon
    offsets = [60 - time.time(), 0, 8 * 3600, 7 * 3600]  # 1970, today, +8 h, -1 h
    daemon.set_clock(offsets[0])
    daemon.start()
    site.wait_polls(60)
    for steps, offset in enumerate(offsets[1:], 1):
        daemon.set_clock(offset)
        wait_until(lambda steps=steps: daemon.log().count("the clock stepped") == steps)
        site.wait_polls(40)
    assert site.story() == []
    site.temperature = 90
    site.wait_for(("limit", "raised"))
    assert parse_time(site.events()[0]["time"]) / 1000 - time.time() == pytest.approx(25200, abs=60)
    daemon.stop()
    assert site.story() == [("limit", "raised")]

    stored = sorted(daemon.stored("pump")["poll"], key=lambda reading: reading[1])
    assert [poll for _, poll in stored] == list(range(len(stored)))
    assert len(stored) >= len(site.polled_at) - 1
    jumps = [gap / 1000 for gap in np.diff([at for at, _ in stored]) if abs(gap) > 60_000]
    expected = [after - before for before, after in itertools.pairwise(offsets)]
    assert jumps == pytest.approx(expected, abs=30)
    # A stall would have timed out above; this rules out polls made up in a rush.
    assert len(site.polled_at) <= (site.polled_at[-1] - site.polled_at[0]) * 1000 / POLL_MS + 3


def test_a_restart_in_1970_keeps_the_readings_and_the_active_alarm(site):
    site.temperature = 90
    daemon = site.daemon.start()
    site.wait_for(("limit", "raised"))
    daemon.stop()
    before = daemon.stored("pump")["poll"]
    daemon.set_clock(60 - time.time())
    daemon.start()
    site.wait_polls(30)
    site.temperature = 20
    site.wait_for(("limit", "cleared"))
    daemon.stop()
    raised, cleared = site.events()
    assert (cleared["alarm"], cleared["time"][:4]) == (raised["alarm"], "1970")
    assert set(before) < set(daemon.stored("pump")["poll"])
