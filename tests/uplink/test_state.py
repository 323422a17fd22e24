"""A retained state must never pass for a healthy machine when it is not one."""

import json
from functools import partial

import pytest

from offnorm.uplink.backlog import Backlog
from offnorm.uplink.payloads import PublishedState
from offnorm.uplink.sender import Sender
from offnorm.uplink.shorten import state_forms
from tests.support.waiting import wait_until
from tests.uplink.bench import STATUS, alarm, latest, retained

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


class BreakingLink:
    """A session that carries the first message of each connection, if that is the status."""

    room, max_packet_bytes = 20, 2**28

    def __init__(self):
        self.sent = []

    def payload_room(self, topic):
        return self.max_packet_bytes

    def publish(self, message):
        self.sent.append(message)
        return len(self.sent)


@pytest.mark.parametrize("action", [None, "Call the fitter. " * 100])
def test_a_link_that_keeps_breaking_never_empties_a_state(action):
    state = PublishedState(
        gateway="hall-a",
        machine="pump-1",
        seq=1,
        alarms=(alarm(action=action),),
        instance="one",
        unwatched=None,
    )
    sender, link = Sender("hall-a", Backlog(None)), BreakingLink()
    for now in range(0, 2000, 100):
        sender.retain(STATUS, lambda: [b"{}"])
        sender.retain(PUMP, partial(state_forms, state))
        first = len(link.sent)
        sender.send(link, now)
        if link.sent[first].topic == STATUS:
            sender.acknowledged(first + 1, None, now)
            sender.send(link, now)
        sender.disconnected(now)
    states = [json.loads(message.payload) for message in link.sent if message.topic == PUMP]
    assert len(states) > 15
    assert all(state["alarms"] for state in states)
