import random
import time
import tracemalloc

import pytest

from offnorm.uplink import backlog
from offnorm_drivers.broker import connection
from offnorm_drivers.broker.session import WINDOW
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import EVENTS, alarm, first_seen, ids, latest, reload_acl, retained, signals

PUMP_DENIED = "topic readwrite offnorm/#\ntopic deny offnorm/hall-a/pump-1/event"
BULKY = {"signals": signals(60), "evidence": {"trace": list(range(2000))}}


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_events_arrive_once_in_order_and_leave_the_outbox(mosquitto, gateways, version):
    scada = mosquitto.record(EVENTS)
    gateway = gateways(mosquitto.broker(version=version)).start()
    pump, fan = gateway.emit("pump-1", 50), gateway.emit("fan-2", 50)
    gateway.wait_drained()
    wait_until(lambda: len(scada.messages) >= 100)
    assert (ids(scada, "pump-1"), ids(scada, "fan-2")) == (pump, fan)
    assert {message.qos for message in scada.messages} == {1}
    assert not retained(mosquitto, EVENTS)
    assert f"(p{5 if version == '5' else 2}, c1, k60" in mosquitto.log()


def test_having_no_subscriber_is_not_a_failure(mosquitto, gateways):
    gateway = gateways(mosquitto.broker()).start()
    gateway.emit(count=3)
    gateway.wait_drained()
    assert gateway.problems() == ""


def test_after_an_outage_state_goes_before_the_backlog(mosquitto, gateways):
    scada = mosquitto.record("offnorm/#", lasting=True)
    mosquitto.stop()
    gateway = gateways(mosquitto.broker()).start()
    sent = gateway.emit(count=40)
    gateway.set_state("pump-1", alarm())
    wait_until(lambda: "unreachable" in gateway.problems())
    assert gateway.uplink.alive()
    assert len(gateway.outbox) == 40
    mosquitto.start()
    wait_until(lambda: ids(scada) == sent)
    kinds = [message.topic.rsplit("/", 1)[1] for message in scada.messages]
    assert kinds == ["status"] + 3 * ["state"] + 40 * ["event"]
    assert latest(scada, "offnorm/hall-a/pump-1/state")["seq"] == 40


def test_retained_state_returns_to_a_broker_that_lost_it(tmp_path, gateways):
    with Mosquitto(tmp_path) as mosquitto:
        gateways(mosquitto.broker()).start()
        wait_until(lambda: len(retained(mosquitto)) == 4)
        mosquitto.restart()
        scada = mosquitto.record("offnorm/#")
        wait_until(lambda: len({message.topic for message in scada.messages}) == 4)


def test_unacknowledged_events_are_resent_with_their_ids_and_drained_ones_never(
    mosquitto, link, gateways
):
    scada = mosquitto.record(EVENTS)
    link.drop_pubacks = True
    first = gateways(mosquitto.broker(port=link.port), "data").start()
    sent = first.emit(count=5)
    wait_until(lambda: ids(scada) == sent)
    link.close()
    first.stop()
    assert len(first.outbox) == 5

    second = gateways(mosquitto.broker(), "data").start()
    second.wait_drained()
    second.stop()
    third = gateways(mosquitto.broker(), "data").start()
    last = third.emit("fan-2")
    wait_until(lambda: last[0] in ids(scada))
    assert ids(scada) == sent + sent + last


def test_a_link_that_swallows_packets_is_noticed_and_memory_stays_flat(mosquitto, link, gateways):
    scada = mosquitto.record(EVENTS)
    gateway = gateways(mosquitto.broker(port=link.port, keepalive_s=2)).start().wait_connected()
    link.swallow()
    tracemalloc.start()
    try:
        for _ in range(50):
            gateway.emit(count=100, evidence={"note": "x" * 1000})
        wait_until(lambda: not gateway.uplink.status().connected, "the silence to be noticed")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1_500_000  # the events are 7 MB
    assert gateway.count("messages_sent") <= 4 + WINDOW
    assert len(gateway.outbox) == 5000
    link.heal()
    link.cut()
    gateway.wait_drained()
    wait_until(lambda: len(scada.messages) >= 5000)
    assert first_seen(scada) == [f"pump-1-{seq}" for seq in range(1, 5001)]


def test_acknowledgements_are_written_in_batches(mosquitto, gateways, monkeypatch):
    monkeypatch.setattr(backlog, "BATCH_S", 60)
    gateway = gateways(mosquitto.broker())
    batches, delivered = [], gateway.outbox.delivered
    gateway.outbox.delivered = lambda rows: (batches.append(len(rows)), delivered(rows))
    gateway.emit(count=1000)
    gateway.start().wait_drained()
    assert sum(batches) == 1000
    assert 4 <= len(batches) <= 6


def test_queued_events_survive_reconnects_and_new_uplinks(mosquitto, link, gateways):
    scada = mosquitto.record(EVENTS)
    link.drop_pubacks = True
    sent = gateways(mosquitto.broker(), "data").emit(count=100)
    for _ in range(10):
        gateway = gateways(mosquitto.broker(port=link.port), "data").start()
        wait_until(lambda gateway=gateway: gateway.count("messages_sent") == WINDOW)
        link.cut()
        wait_until(gateway.problems)
        gateway.stop()
    gateways(mosquitto.broker(), "data").start().wait_drained()
    wait_until(lambda: first_seen(scada) == sent)


def test_a_link_that_keeps_breaking_reorders_and_shortens_nothing(
    mosquitto, link, gateways, monkeypatch
):
    monkeypatch.setattr(connection, "FIRST_RETRY_S", 0.0001)
    chance = random.Random(1)
    scada = mosquitto.record(EVENTS)
    gateway = gateways(mosquitto.broker(port=link.port)).start()
    sent = {"pump-1": [], "fan-2": []}
    for _ in range(20):
        gateway.wait_connected()
        for machine in sent:
            sent[machine] += gateway.emit(machine, 30, signals=signals(chance.randrange(15)))
        time.sleep(chance.uniform(0, 0.005))
        link.cut()
    gateway.wait_drained()
    wait_until(lambda: {machine: first_seen(scada, machine) for machine in sent} == sent)
    assert gateway.count("connections") > 1
    assert gateway.count("messages_shortened") == 0


def test_a_denied_topic_waits_holds_up_nothing_and_resumes_in_order(tmp_path, gateways):
    with Mosquitto(tmp_path, acl=PUMP_DENIED, persistence=True) as mosquitto:
        scada = mosquitto.record(EVENTS, lasting=True)
        gateway = gateways(mosquitto.broker()).start()
        pump, fan = gateway.emit("pump-1", 60), gateway.emit("fan-2", 60)
        wait_until(lambda: ids(scada) == fan and len(gateway.outbox) == 60)
        wait_until(lambda: gateway.count("messages_refused") >= 2, "a retry")
        assert "refuses offnorm/hall-a/pump-1/event: not authorized" in gateway.problems()
        assert gateway.uplink.status().connected
        pump += gateway.emit("pump-1", 5)
        reload_acl(mosquitto, "topic readwrite offnorm/#")
        gateway.wait_drained()
        wait_until(lambda: ids(scada, "pump-1") == pump)
        wait_until(lambda: gateway.problems() == "")
        assert gateway.count("connections") == 1


def test_a_small_receive_maximum_is_honoured(tmp_path, gateways):
    with Mosquitto(tmp_path, config="max_inflight_messages 1") as mosquitto:
        scada = mosquitto.record(EVENTS)
        gateway = gateways(mosquitto.broker())
        sent = gateway.emit(count=30)
        gateway.start()
        wait_until(lambda: ids(scada) == sent)
        assert (gateway.count("connections"), gateway.count("messages_refused")) == (1, 0)


@pytest.mark.parametrize(
    ("limit", "version"),
    [
        ("max_packet_size 6000", "5"),  # announced
        ("message_size_limit 6000", "5"),  # refused in the PUBACK
        ("max_packet_size 6000", "3.1.1"),  # hung up on
    ],
)
def test_an_event_too_large_for_the_broker_goes_shortened(
    tmp_path, gateways, limit, version, monkeypatch
):
    monkeypatch.setattr(connection, "FIRST_RETRY_S", 0.05)
    with Mosquitto(tmp_path, config=limit) as mosquitto:
        scada = mosquitto.record(EVENTS)
        gateway = gateways(mosquitto.broker(version=version))
        sent = gateway.emit(**BULKY) + gateway.emit(evidence={"kept": 1})
        gateway.start().wait_drained()
        wait_until(lambda: ids(scada)[-2:] == sent)
        large, small = scada.json()[-2:]
        assert large["evidence"] == {"shortened": True}
        assert large["signals"][0]["name"] == "signal-0"
        assert small["evidence"] == {"kept": 1}
        assert first_seen(scada) == sent


def test_a_state_too_large_for_the_broker_keeps_its_worst_alarms(tmp_path, gateways):
    with Mosquitto(tmp_path, config="max_packet_size 1000") as mosquitto:
        scada = mosquitto.record("offnorm/hall-a/pump-1/state")
        gateway = gateways(mosquitto.broker())
        minor = [alarm(alarm=f"m{n}", severity="advisory", signals=signals(9)) for n in range(20)]
        gateway.set_state("pump-1", *minor, alarm(alarm="worst"))
        gateway.start()
        (state,) = wait_until(scada.json)
        assert state["alarms"][0]["alarm"] == "worst"
        assert state["omitted"] == 21 - len(state["alarms"]) > 0


def test_a_removed_machine_loses_its_state_only_after_its_events(tmp_path, gateways):
    topic = "offnorm/hall-a/pump-1/state"
    with Mosquitto(tmp_path, acl=PUMP_DENIED, persistence=True) as mosquitto:
        scada = mosquitto.record("offnorm/hall-a/pump-1/+", lasting=True)
        gateway = gateways(mosquitto.broker())
        sent = gateway.emit(count=3)
        gateway.uplink.remove_machine("pump-1")
        gateway.start()
        wait_until(gateway.problems)
        assert topic in retained(mosquitto)
        reload_acl(mosquitto, "topic readwrite offnorm/#")
        wait_until(lambda: b"" in scada.payloads())
        assert ids(scada) == sent
        assert scada.payloads()[-1] == b""
        assert topic not in retained(mosquitto)


def test_stop_flushes_what_is_queued(mosquitto, gateways):
    gateway = gateways(mosquitto.broker()).start().wait_connected()
    gateway.emit(count=30)
    gateway.stop()
    assert len(gateway.outbox) == 0


def test_stop_returns_on_a_dead_link_and_keeps_the_events(mosquitto, link, gateways):
    gateway = gateways(mosquitto.broker(port=link.port)).start().wait_connected()
    link.swallow()
    gateway.emit(count=3)
    began = time.monotonic()
    gateway.stop()
    assert time.monotonic() - began < 20  # the keepalive would take 60
    assert len(gateway.outbox) == 3


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_crashed_worker_is_not_alive(mosquitto, gateways):
    gateway = gateways(mosquitto.broker()).start().wait_connected()
    assert gateway.uplink.alive()
    gateway.store.close()
    gateway.uplink.wake()
    wait_until(lambda: not gateway.uplink.alive())
    assert not gateway.uplink.status().connected


def test_a_refused_login_shows_without_the_password(tmp_path, gateways):
    (tmp_path / "password").write_text("mistyped")
    with Mosquitto(tmp_path, passwords={"hall-a": "right"}) as mosquitto:
        broker = mosquitto.broker(username="hall-a", password_file=tmp_path / "password")
        gateway = gateways(broker).start()
        wait_until(lambda: "refused the login" in gateway.problems())
        assert "mistyped" not in str(gateway.uplink.status())


def test_a_size_limit_that_the_broker_names_only_in_receipts_costs_no_connection(
    tmp_path, gateways
):
    with Mosquitto(tmp_path, config="message_size_limit 2048") as mosquitto:
        scada = mosquitto.record("offnorm/#")
        gateway = gateways(mosquitto.broker()).start()
        gateway.set_state("pump-1", *(alarm(alarm=f"a{n}") for n in range(12)))
        sent = gateway.emit(signals=signals(60)) + gateway.emit()
        wait_until(lambda: ids(scada) == sent)
        wait_until(lambda: latest(scada, "offnorm/hall-a/pump-1/state").get("omitted"))
        assert gateway.count("connections") == 1


def test_a_clear_never_overtakes_its_refused_raise(tmp_path, gateways):
    with Mosquitto(tmp_path, acl=PUMP_DENIED) as mosquitto, Link(mosquitto.port) as link:
        scada = mosquitto.record(EVENTS)
        link.drop_pubacks = True
        gateway = gateways(mosquitto.broker(port=link.port)).start()
        sent = gateway.emit(alarm="a")
        wait_until(lambda: link.pubacks_dropped == 5)  # the status, three states and the raise
        reload_acl(mosquitto, "topic readwrite offnorm/#")
        wait_until(lambda: "Reloading" in mosquitto.log())
        sent += gateway.emit(alarm="a", event="cleared")
        gateway.emit("fan-2")
        wait_until(lambda: ids(scada, "fan-2"))
        link.heal()
        link.cut()
        gateway.wait_drained()
        wait_until(lambda: first_seen(scada, "pump-1") == sent)
