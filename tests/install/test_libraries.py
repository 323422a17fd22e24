"""Most libraries in one short run, which `make test-lowest` repeats on their oldest versions."""

from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.e2e.plant import LEVEL, story, tank, uplink
from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.serial import SerialPair
from tests.support.waiting import wait_until


def test_a_reading_on_a_serial_port_becomes_an_alarm_upstream(tmp_path):
    unit = Unit()
    unit.set(LEVEL, 80)
    with (
        SerialPair(tmp_path) as pair,
        Server({1: unit}, "rtu", device=pair.far),
        Mosquitto(tmp_path) as broker,
    ):
        heard = broker.record("offnorm/+/tank/event", "spBv1.0/plant/DBIRTH/#")
        settings = uplink(broker.url) + '[uplink.sparkplug]\ngroup = "plant"\n'
        with Daemon(tmp_path, {"tank": tank(f"modbus-rtu://{pair.near}")}, settings) as daemon:
            wait_until(lambda: story(heard.json("offnorm/#")) == [("limit", "raised")])
            wait_until(lambda: heard.payloads("spBv1.0/#"))
            assert "above its high limit" in daemon.run("alarms").stdout
            assert ",80" in daemon.run("export", "tank").stdout
