"""A retained state must never pass for a healthy machine when it is not one."""

import json

from tests.support.waiting import wait_until
from tests.uplink.bench import alarm, latest, retained

PUMP, FAN = "offnorm/hall-a/pump-1/state", "offnorm/hall-a/fan-2/state"


def test_a_state_says_what_is_not_being_watched(mosquitto, gateways):
    scada = mosquitto.record("offnorm/#")
    gateway = gateways(mosquitto.broker()).start()
    wait_until(lambda: latest(scada, PUMP))
    assert latest(scada, FAN)["unwatched"] == {"learning": 1, "stale": 0, "bad": 0}
    assert latest(scada, PUMP)["unwatched"] == {"learning": 0, "stale": 0, "bad": 0}

    gateway.set_vitals(signals={"pump-1": {"stale": 3}, "fan-2": {"stopped": 1, "learning": 1}})
    wait_until(lambda: latest(scada, PUMP)["unwatched"]["stale"] == 3)
    assert len(scada.json(FAN)) == 1  # a stop is no news

    gateway.set_state("press-3")
    assert wait_until(lambda: latest(scada, "offnorm/hall-a/press-3/state"))["unwatched"] is None


def test_what_a_twin_wrote_over_is_put_back_when_it_goes(mosquitto, gateways):
    scada = mosquitto.record("offnorm/#")
    first = gateways(mosquitto.broker())
    first.set_state("pump-1", alarm())
    first.start()
    wait_until(lambda: latest(scada, PUMP))
    twin = gateways(mosquitto.broker(), instance="two").start()
    wait_until(lambda: first.problems() and not latest(scada, PUMP)["alarms"])
    twin.stop()
    wait_until(lambda: json.loads(retained(mosquitto)[PUMP])["alarms"], "the alarm", timeout=10)
