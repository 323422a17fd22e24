"""Orders given at a desk, through real Mosquitto."""

from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.e2e.plant import tank, uplink
from tests.support.daemon import Daemon, offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until


def test_an_order_that_cannot_arrive_says_why(tmp_path):
    with Mosquitto(tmp_path) as broker, Server({1: Unit()}, "tcp") as plc:
        heard = broker.record("offnorm/hall-a/status", "offnorm/hall-a/order")

        def refusal(gateway="hall-a"):
            desk = "--broker", broker.url, "--gateway", gateway, "--timeout", "3s"
            done = offnorm("test-alarm", "tank", *desk, check=False)
            assert done.returncode == 1
            return done.stderr

        with Daemon(tmp_path, {"tank": tank(plc.url)}, uplink(broker.url)) as daemon:
            wait_until(heard.json)
            assert "set accept_orders = true" in refusal()
            daemon.stop()
        assert "hall-a is offline (stopped)" in refusal()
        assert "check the name" in refusal("hall-z")
        assert heard.json("offnorm/hall-a/order") == []
