import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.alarms.orders import Order, OrderResult
from offnorm.uplink.orders import LARGEST_ORDER, ORDER_BURST, ORDERS_PER_S, OrderDesk
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import STATUS, now, reload_acl

ORDER, RESULT = "offnorm/hall-a/order", "offnorm/hall-a/result"
ACK = {"id": "o1", "action": "ack", "by": "ana", "alarm": "a1"}
SHELVE = {"id": "o2", "action": "shelve", "by": "ana", "machine": "pump-1", "duration_ms": 60_000}


def listening(mosquitto, gateways, version="5", **settings):
    scada = mosquitto.record(RESULT, STATUS)
    gateway = gateways(mosquitto.broker(version=version), **settings).start()
    wait_until(lambda: scada.json(STATUS))
    return scada, gateway


def desk():
    submitted = []

    def submit(order, done):
        submitted.append(order)
        done(OrderResult(ok=True, message="Done."))

    return OrderDesk("hall-a", submit, now, lambda: None), submitted


def test_orders_are_off_by_default(mosquitto, gateways):
    scada, gateway = listening(mosquitto, gateways)
    scada.publish(ORDER, ACK)
    scada.publish(STATUS, "a marker that comes after the order")
    wait_until(lambda: gateway.count("foreign_messages"))
    assert (gateway.orders, scada.payloads(RESULT)) == ([], [])


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_an_order_is_carried_out_and_answered(mosquitto, gateways, version):
    scada, gateway = listening(mosquitto, gateways, version, accept_orders=True)
    scada.publish(ORDER, ACK)
    (answer,) = wait_until(lambda: scada.json(RESULT))
    assert gateway.orders == [Order(**ACK)]
    assert (answer["id"], answer["ok"], answer["message"]) == ("o1", True, "Did ack.")


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_an_order_retained_earlier_is_refused(mosquitto, gateways, version):
    mosquitto.publish(ORDER, ACK, retain=True)
    scada, gateway = listening(mosquitto, gateways, version, accept_orders=True)
    (answer,) = wait_until(lambda: scada.json(RESULT))
    assert (answer["id"], answer["ok"]) == ("o1", False)
    assert "retained" in answer["message"]
    assert gateway.orders == []


def test_bad_orders_are_refused_with_the_cause_and_counted(mosquitto, gateways):
    scada, gateway = listening(mosquitto, gateways, accept_orders=True)
    causes = [
        (b"ack a1", "malformed"),
        (b'{"id": "\xff"}', "UTF-8"),
        ([ACK], "Expected `object`"),
        (ACK | {"action": "write"}, "$.action"),
        (ACK | {"alram": "a1"}, "alram"),
        (ACK | {"id": ""}, "$.id"),
        (ACK | {"by": "x" * 129}, "$.by"),
        (ACK | {"alarm": None}, "ack needs `alarm`"),
        (ACK | {"action": "unshelve"}, "unshelve needs `machine`"),
        (ACK | {"signals": ["level"]}, "`signals` is only for shelve"),
        (SHELVE | {"action": "relearn", "file": "/etc/passwd"}, "unknown field `file`"),
        (SHELVE | {"alarm": "a1"}, "`alarm` is only for ack"),
        ('{"deep":' + "[" * 50_000, "deep"),
        (b" " * (LARGEST_ORDER + 1), "at most 65536 bytes"),
        (b"x" * 2_000_000, "at most 65536 bytes"),
    ]
    for payload, _ in causes:
        scada.publish(ORDER, payload)
    scada.publish(ORDER, ACK, retain=True)
    causes.append((ACK, "retained"))
    wait_until(lambda: len(scada.json(RESULT)) == len(causes))
    for answer, (_, cause) in zip(scada.json(RESULT), causes, strict=True):
        assert not answer["ok"]
        assert cause in answer["message"]
    assert scada.json(RESULT)[3]["id"] == "o1"
    wait_until(lambda: gateway.count("orders_refused") == len(causes))
    assert gateway.orders == []
    assert gateway.uplink.alive()


def test_no_order_is_carried_out_while_two_gateways_share_the_name(mosquitto, gateways):
    scada, first = listening(mosquitto, gateways, accept_orders=True)
    second = gateways(mosquitto.broker(), instance="two", accept_orders=True).start()
    wait_until(lambda: first.problems() and second.problems())
    scada.publish(ORDER, ACK)
    wait_until(lambda: len(scada.json(RESULT)) == 2)
    assert first.orders == second.orders == []


def test_a_denied_answer_is_kept_until_it_may_go(tmp_path, gateways):
    acl = f"topic readwrite offnorm/#\ntopic deny {RESULT}"
    with Mosquitto(tmp_path, acl=acl) as mosquitto:
        scada, gateway = listening(mosquitto, gateways, accept_orders=True)
        scada.publish(ORDER, ACK)
        wait_until(lambda: RESULT in gateway.problems())
        reload_acl(mosquitto, "topic readwrite offnorm/#")
        assert wait_until(lambda: scada.json(RESULT))[0]["id"] == "o1"
        wait_until(lambda: gateway.problems() == "")


def test_a_flood_is_cut_to_the_rate_and_is_not_echoed():
    orders, submitted = desk()
    for n in range(10_000):
        orders.receive(json.dumps(ACK).encode(), False, None, now=n / 1000)
    allowed = ORDER_BURST + 10 * ORDERS_PER_S
    assert allowed - 1 <= len(submitted) <= allowed
    assert orders.counts["orders_refused"] == 10_000 - len(submitted)
    assert len(orders.take_answers()) <= 2 * allowed


JSON = st.recursive(st.none() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=4)
NEARLY_ORDERS = st.dictionaries(st.sampled_from(Order.__struct_fields__), JSON, max_size=2).map(
    lambda changes: json.dumps(ACK | changes).encode()
)


@given(st.binary(min_size=1) | NEARLY_ORDERS)
def test_any_bytes_get_exactly_one_answer(payload):
    orders, submitted = desk()
    orders.receive(payload, False, None, now=0)
    (answer,) = orders.take_answers()
    assert answer.ok == bool(submitted)


def test_no_retained_order_stops_alarms(mosquitto, gateways):
    scada = mosquitto.record("offnorm/#")
    broker = ["-h", "127.0.0.1", "-p", str(mosquitto.port), "-V", "5", "-q", "1", "-r"]
    odd = ["-D", "publish", "user-property", "\ufeffkey", "value"]
    order = ["-t", "offnorm/hall-a/order", "-m", '{"id": "1"}']
    subprocess.run(["mosquitto_pub", *broker, *odd, *order], check=True, timeout=30)
    gateway = gateways(mosquitto.broker(), accept_orders=True).start()
    gateway.emit()
    gateway.wait_drained()
    assert "retained" in wait_until(lambda: scada.json("offnorm/hall-a/result"))[0]["message"]
    assert gateway.count("connections") == 1
