"""A retained state must never pass for a healthy machine when it is not one."""

import json
from functools import partial
from types import SimpleNamespace

import pytest
from paho.mqtt.subscribeoptions import SubscribeOptions

from offnorm.uplink.backlog import Backlog
from offnorm.uplink.payloads import PublishedState
from offnorm.uplink.sender import Sender
from offnorm.uplink.shorten import state_forms
from offnorm.uplink.subscriptions import Subscriptions
from tests.support.mosquitto import Mosquitto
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


def looks_well(held):
    """By the four checks of docs/scada.md."""
    status, state = held.get(STATUS), held.get(PUMP)
    return bool(
        status and state and status["online"] and status["instance"] == state["instance"]
    ) and not (any(state["unwatched"].values()) or state["omitted"] or state["alarms"])


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_twin_never_makes_a_machine_in_alarm_look_well(mosquitto, gateways, version):
    scada, broker = mosquitto.record("offnorm/#"), mosquitto.broker(version=version)
    first = gateways(broker, heartbeat_ms=300)
    first.set_state("pump-1", alarm())
    first.start()
    wait_until(lambda: latest(scada, PUMP))
    twin = gateways(broker, instance="two", heartbeat_ms=300).start()
    wait_until(lambda: sum(bool(status["twins"]) for status in scada.json(STATUS)) >= 6)
    assert latest(scada, PUMP)["alarms"]
    assert first.uplink.take_found() == twin.uplink.take_found() == []
    twin.stop()
    wait_until(lambda: not any(latest(scada, PUMP)["unwatched"].values()))
    held = {}
    for message in scada.messages[:]:
        held[message.topic] = json.loads(message.payload)
        assert not looks_well(held)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("payload", [b"", b"junk"])
def test_a_state_that_is_deleted_or_spoiled_is_put_back(mosquitto, gateways, version, payload):
    scada = mosquitto.record(PUMP)
    gateway = gateways(mosquitto.broker(version=version))
    gateway.set_state("pump-1", alarm())
    gateway.start()
    wait_until(scada.json)
    mosquitto.publish(PUMP, payload, retain=True)
    wait_until(lambda: len(scada.messages) == 3)
    assert json.loads(retained(mosquitto)[PUMP])["alarms"]


def test_a_gateway_that_may_not_read_its_states_is_healthy_and_restores_a_wiped_tree(
    tmp_path, gateways
):
    with Mosquitto(tmp_path, acl=f"topic write offnorm/#\ntopic read {STATUS}") as mosquitto:
        scada = mosquitto.record(PUMP)
        gateway = gateways(mosquitto.broker()).start()
        wait_until(scada.json)
        for topic in PUMP, STATUS:
            mosquitto.publish(topic, b"", retain=True)
        wait_until(lambda: len(scada.json()) == 2)
        assert gateway.problems() == ""


def test_a_subscription_that_the_broker_hangs_up_on_is_given_up():
    subscriptions, asked = Subscriptions(), []
    session = SimpleNamespace(subscribe=lambda topic, *_: asked.append(topic))
    for now in range(10):
        subscriptions.ask(session, "denied", SubscribeOptions(), now)
        subscriptions.disconnected(now)
    assert (asked, list(subscriptions.refusals)) == (["denied"] * 3, ["denied"])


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
