import json
import time

import pytest
from msgspec.structs import replace

from offnorm.status import Vitals
from offnorm.uplink import heartbeat, vitals
from offnorm.uplink.heartbeat import Pulse
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import STATUS, TIME, latest, now, retained

HEALTHY = Vitals(
    version="1.2.3",
    config_hash="0123456789abcdef",
    degraded=False,
    signals={f"compressor-{n}": {"watching": 100} for n in range(10)},
    shelved={},
    queued_events=0,
    lost_events=0,
)


def pulse(instance="one"):
    return Pulse("hall-a", instance, 60_000, now, on_copy=lambda: None)


def test_heartbeat_is_retained_repeats_and_counts_signals(mosquitto, gateways):
    scada = mosquitto.record(STATUS)
    gateways(mosquitto.broker(), heartbeat_ms=100).start()
    wait_until(lambda: len(scada.messages) >= 3)
    status = json.loads(retained(mosquitto)[STATUS])
    assert status["signals"] == {"learning": 1, "watching": 4, "stopped": 0, "stale": 0, "bad": 0}
    assert status["online"] is True
    assert (status["version"], status["config_hash"]) == ("1.2.3", "c0ffee")
    assert (status["period_ms"], status["machines"]) == (100, 2)


def test_a_shelf_is_reported_long_before_the_next_period(mosquitto, gateways):
    scada = mosquitto.record(STATUS)
    gateway = gateways(mosquitto.broker(), heartbeat_ms=3_600_000).start()
    wait_until(scada.json)
    gateway.set_vitals(shelved={"pump-1": "2026-03-01T10:00:00.000Z"})
    wait_until(lambda: "pump-1" in latest(scada)["shelved"])


def test_a_flapping_signal_cannot_flood_the_link():
    own = pulse()
    flapping = [HEALTHY, replace(HEALTHY, signals={"pump-1": {"bad": 1}})]
    sent = [own.beat(flapping[second % 2], second) for second in range(3600)]
    assert (
        60 <= sum(map(bool, sent)) <= 3600 / heartbeat.PROMPT_EVERY_S + heartbeat.PROMPT_BURST + 1
    )


def test_each_stopped_machine_is_named_and_a_standby_does_not_pass_for_watched():
    signals = {"duty": {"watching": 3}, "standby": {"stopped": 3}}
    standing_by = replace(HEALTHY, signals=signals, unlearned={"standby": 2})
    assert pulse().beat(standing_by, 0).stopped == ("standby",)
    assert vitals.unwatched(standing_by, "standby") == {"learning": 2, "stale": 0, "bad": 0}


def test_starts_stops_and_passing_events_are_no_news():
    own = pulse()
    assert own.beat(replace(HEALTHY, signals={"pump-1": {"watching": 3}}), 0)
    stopped = replace(HEALTHY, signals={"pump-1": {"stopped": 3}}, queued_events=1)
    assert own.beat(stopped, 1) is None
    assert own.beat(stopped, 60).signals["stopped"] == 3


def test_a_healthy_gateway_of_1000_signals_sends_under_900_bytes_a_period(
    mosquitto, link, gateways
):
    scada = mosquitto.record(STATUS)
    broker = mosquitto.broker(port=link.port)
    gateway = gateways(broker, instance="0123456789ab", heartbeat_ms=100)
    gateway.uplink.set_vitals(HEALTHY)
    gateway.start()
    wait_until(lambda: len(scada.messages) >= 2)
    beats, traffic = len(scada.messages), link.bytes_up + link.bytes_down
    wait_until(lambda: len(scada.messages) >= beats + 10)
    traffic = link.bytes_up + link.bytes_down - traffic
    assert 100 < traffic / (len(scada.messages) - beats) < 600  # leaves 300 for TCP and pings


def test_a_lost_gateway_leaves_its_will_and_a_stopped_one_says_so(mosquitto, link, gateways):
    scada = mosquitto.record(STATUS)
    gateway = gateways(mosquitto.broker(port=link.port)).start()
    wait_until(scada.json)
    link.cut()
    wait_until(lambda: len(scada.messages) >= 3)
    _, will, back = scada.json()[:3]
    assert (will["online"], will["reason"], back["online"]) == (False, "lost", True)
    assert will["signals"] == {"learning": 0, "watching": 0, "stopped": 0, "stale": 5, "bad": 0}
    gateway.stop()
    goodbye = json.loads(retained(mosquitto)[STATUS])
    assert (goodbye["online"], goodbye["reason"]) == (False, "stopped")


def test_the_will_follows_a_new_config(mosquitto, link, gateways):
    scada = mosquitto.record(STATUS)
    gateway = gateways(mosquitto.broker(port=link.port)).start().wait_connected()
    gateway.set_vitals(config_hash="new")
    wait_until(lambda: gateway.count("connections") == 2)
    assert all(status["online"] for status in scada.json())
    link.close()
    wait_until(lambda: not latest(scada)["online"])
    assert latest(scada)["config_hash"] == "new"


def test_a_stop_just_after_a_new_config_still_says_goodbye(mosquitto, gateways):
    scada = mosquitto.record(STATUS)
    gateway = gateways(mosquitto.broker()).start().wait_connected()
    gateway.set_vitals(config_hash="new")
    wait_until(lambda: not gateway.uplink.status().connected or gateway.count("connections") == 2)
    gateway.stop()
    wait_until(lambda: latest(scada)["reason"] == "stopped")


def test_a_silent_engine_is_not_reported_as_healthy(mosquitto, gateways, monkeypatch):
    scada = mosquitto.record(STATUS)
    gateways(mosquitto.broker(), heartbeat_ms=100).start()
    assert not wait_until(scada.json)[0]["degraded"]
    monkeypatch.setattr(vitals, "GOOD_FOR_S", 0)
    wait_until(lambda: latest(scada)["degraded"])
    assert latest(scada)["signals"]["stale"] == 5


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_two_gateways_of_one_name_both_stay_connected_and_say_so(mosquitto, gateways, version):
    scada = mosquitto.record(STATUS)
    broker = mosquitto.broker(version=version)
    first = gateways(broker, instance="one").start()
    wait_until(scada.json)
    second = gateways(broker, instance="two").start()
    wait_until(lambda: all("also named" in gateway.problems() for gateway in (first, second)))
    wait_until(lambda: latest(scada)["twins"])
    assert (first.count("connections"), second.count("connections")) == (1, 1)
    second.stop()
    wait_until(lambda: any(not status["online"] for status in scada.json()))
    wait_until(lambda: latest(scada)["online"] and not latest(scada)["twins"])
    assert latest(scada)["instance"] == "one"
    wait_until(lambda: first.problems() == "")
    assert first.count("foreign_messages") == 0


def test_clones_of_one_disk_stop_evicting_each_other(mosquitto, gateways):
    first = gateways(mosquitto.broker()).start().wait_connected()
    time.sleep(0.01)
    second = gateways(mosquitto.broker()).start()
    wait_until(lambda: all("also named" in gateway.problems() for gateway in (first, second)))
    assert first.uplink.status().connected
    assert second.uplink.status().connected


def test_a_replaced_gateway_is_no_clash_even_when_its_will_comes_late(mosquitto, link, gateways):
    scada = mosquitto.record(STATUS)
    gateways(mosquitto.broker(port=link.port), instance="old").start()
    wait_until(scada.json)
    link.swallow()
    new = gateways(mosquitto.broker(), instance="new").start()
    wait_until(lambda: latest(scada)["instance"] == "new")
    link.close()
    wait_until(lambda: any(status["reason"] == "lost" for status in scada.json()))
    wait_until(lambda: latest(scada)["online"])
    assert not any(status["twins"] for status in scada.json())
    assert new.problems() == ""


def test_a_twin_that_falls_silent_is_forgotten():
    own = pulse()
    own.heard(pulse("two").beat(HEALTHY, 0), retained=False, now=0)
    assert own.beat(HEALTHY, 179).twins == ("two",)
    assert own.beat(HEALTHY, 181).twins == ()
    assert own.clash() is None


def test_a_foreign_status_is_counted_and_written_over(mosquitto, gateways):
    scada = mosquitto.record(STATUS)
    gateway = gateways(mosquitto.broker()).start()
    wait_until(scada.json)
    mosquitto.publish(STATUS, '{"online": false}', retain=True)
    wait_until(lambda: len(scada.messages) == 3)
    assert latest(scada)["online"]
    wait_until(lambda: gateway.count("foreign_messages") == 1)
    assert gateway.problems() == ""


def test_many_shelves_do_not_make_the_will_too_large_to_connect(tmp_path, gateways):
    with Mosquitto(tmp_path, config="max_packet_size 1500") as mosquitto:
        scada = mosquitto.record(STATUS)
        gateway = gateways(mosquitto.broker())
        gateway.set_vitals(shelved={f"compressor-{n}": TIME for n in range(40)})
        gateway.start()
        assert wait_until(scada.json, "a heartbeat", timeout=10)[0]["shelved"]
        gateway.stop()
        wait_until(lambda: latest(scada)["reason"] == "stopped")
