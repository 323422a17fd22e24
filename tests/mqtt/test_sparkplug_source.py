"""Sparkplug B input, with every payload made by Eclipse Tahu's encoder."""

import contextlib
import gzip
import json
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm_drivers.mqtt.settings import Metric
from offnorm_drivers.sparkplug.topics import node_filter
from tests.config.folders import SENSORS, ConfigFolder
from tests.mqtt.feeds import NOW, Ear, feed, point, readings_of
from tests.mqtt.running import LOG_SUBSCRIPTIONS, Running, wait_subscribed
from tests.support.daemon import offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.tahu import Tahu

NODE = "plant/edge"


@pytest.fixture(scope="module")
def tahu():
    with contextlib.closing(Tahu()) as tahu:
        yield tahu


def wanted(name, device="pump", **options):
    metric = Metric(node=NODE, device=device, name=name)
    return point(topic=node_filter(NODE), metric=metric, **options)


def metric(name_or_alias, value, kind="Double", **more):
    key = "name" if isinstance(name_or_alias, str) else "alias"
    return {key: name_or_alias, "value": value, "type": kind, **more}


class Edge:
    """An edge node, which numbers its messages and hands them to `send`."""

    def __init__(self, tahu, send, clock=lambda: NOW):
        self.tahu, self.send, self.clock, self.seq = tahu, send, clock, 0

    def say(self, kind, *metrics, device="pump", pack=bytes):
        self.seq = 0 if kind == "NBIRTH" else (self.seq + (kind != "NDEATH")) % 256
        payload = {"timestamp": self.clock(), "metrics": metrics}
        payload |= {} if kind == "NDEATH" else {"seq": self.seq}
        topic = f"spBv1.0/plant/{kind}/edge" + (f"/{device}" if kind[0] == "D" else "")
        self.send(topic, pack(self.tahu.encode(payload)))

    def be_born(self, *metrics, life=1):
        self.say("NBIRTH", metric("bdSeq", life, "Int64"), metric("Load", 0.5, alias=1))
        self.say("DBIRTH", *metrics)


def listen(tahu, *points, **options):
    ear = Ear(*points, **options)
    edge = Edge(tahu, lambda topic, payload: ear.hear(payload, topic=topic), lambda: ear.now)
    return ear, edge


P, S = metric("P", 4, alias=2), metric("S", 1480, alias=3)


def test_aliases_are_those_of_the_latest_birth_and_of_the_right_device(tahu):
    ear, edge = listen(tahu, wanted("P"), wanted("Load", None), wanted("P", "fan"))
    edge.be_born(P, S)
    edge.say("DBIRTH", P | {"value": 70}, device="fan")
    edge.say("DDATA", metric(3, 1490), metric(2, 5))
    edge.say("DDATA", metric(2, 71), device="fan")
    edge.say("NDATA", metric(1, 0.75))
    edge.say("DBIRTH", P | {"alias": 3, "value": 6}, S | {"alias": 2})
    edge.say("DDATA", metric(2, 1500), metric(3, 7))
    assert [ear.values(signal) for signal in range(3)] == [[4, 5, 6, 7], [0.5, 0.75], [70, 71]]
    assert all(tap.held and not tap.cause for tap in ear.taps)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        *[(kind, -100, -100) for kind in ("Int8", "Int16", "Int32", "Int64")],
        ("Int8", 0x9C, -100),
        ("UInt8", 200, 200),
        ("UInt16", 65_535, 65_535),
        ("UInt32", 2**32 - 1, 2**32 - 1),
        ("UInt64", 2**63, 2**63),
        ("Float", -2.5, -2.5),
        ("Boolean", False, 0),
        ("String", "open", 1),
        ("Double", None, None),
        ("Int32", None, None),
        ("Bytes", "AQI=", None),
    ],
)
def test_each_datatype(tahu, kind, value, expected):
    ear, edge = listen(tahu, wanted("X", words={"open": 1}))
    edge.be_born(metric("X", value, kind, alias=2))
    assert (ear.values(), ear.taps[0].held) == ([expected], expected is not None)


def test_data_without_a_datatype_has_that_of_the_birth(tahu):
    def untyped(payload):
        """The standard has data leave it out, but Tahu always sends it: field 4 becomes 6."""
        assert payload.count(b"\x20\x02") == 1
        return payload.replace(b"\x20\x02", b"\x30\x00")

    ear, edge = listen(tahu, wanted("X"))
    edge.say("DDATA", metric("X", -5, "Int16"), pack=untyped)
    edge.be_born(metric("X", 1, "Int16", alias=7))
    edge.say("DDATA", metric(7, -6, "Int16"), pack=untyped)
    assert ear.values() == [None, 1, -6]


def test_quality_and_the_members_of_a_template(tahu):
    def motor(key, speed, **more):
        return metric(key, {"metrics": [metric("Speed", speed, **more)]}, "Template")

    ear, edge = listen(tahu, wanted("Motor/Speed"))
    edge.be_born(motor("Motor", 10) | {"alias": 2})
    for speed, quality in (11, 192), (0, 0), (11, 500):
        properties = {"Quality": {"type": "Int32", "value": quality}}
        edge.say("DDATA", motor(2, speed, properties=properties))
    assert ear.values() == [10, 11, None, None]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_compressed_payloads_within_the_limit(tahu, compress):
    def pack(payload):
        return tahu.encode({"uuid": "SPBV1.0_COMPRESSED", "body": list(compress(payload))})

    ear, edge = listen(tahu, wanted("P"))
    edge.say("DBIRTH", P, pack=pack)
    edge.say("DDATA", P, metric("Note", "x" * 300_000, "String"), pack=pack)
    assert (ear.values(), ear.refusals) == ([4], {"malformed": 1})


def test_data_has_its_own_time_and_a_birth_gives_the_present(tahu):
    ear, edge = listen(tahu, wanted("P"))
    edge.be_born(P | {"timestamp": NOW - 86_400_000})
    ear.now += 10_000
    edge.say("DDATA", metric(2, 6, timestamp=NOW + 9000), metric(2, 5, timestamp=NOW + 8000))
    edge.say("DDATA", metric(2, 7, timestamp=12_000))
    assert ear.readings() == [(0, 4), (8, 5), (9, 6)]
    assert "clock says 1970" in ear.taps[0].cause
    assert not ear.taps[0].held


def test_historical_values_are_only_stored(tahu):
    ear, edge = listen(tahu, wanted("P"))
    edge.be_born(P)
    old = [metric(2, 99, timestamp=NOW - age, isHistorical=True) for age in (7_200_000, 1000)]
    edge.say("DDATA", *old)
    edge.say("DDATA", *old)
    assert readings_of([b for b in ear.blocks if b.backfill], 0) == [(-7200, 99), (-1, 99)]
    assert readings_of([b for b in ear.blocks if not b.backfill], 0) == [(0, 4)]
    assert ear.taps[0].held


def test_deaths_end_the_value_unless_they_are_of_an_earlier_life(tahu):
    ear, edge = listen(tahu, wanted("P"), wanted("Load", None))
    edge.be_born(P, life=2)
    edge.say("NDEATH", metric("bdSeq", 1, "Int64"))
    edge.say("DDATA", metric(2, 5))
    edge.say("DDEATH")
    assert [tap.cause for tap in ear.taps] == ["the node plant/edge has lost the device", None]
    edge.say("DDATA", metric(2, 6))
    edge.say("DBIRTH", P)
    edge.say("NDEATH", metric("bdSeq", 2, "Int64"))
    assert (ear.values(0), ear.values(1)) == ([4, 5, None, 4, None], [0.5, None])
    assert {(tap.cause, tap.held) for tap in ear.taps} == {
        ("the node plant/edge is offline", False)
    }


@pytest.mark.parametrize("mishap", ["lost", "disconnected", "unreadable", "too large"])
def test_aliases_are_not_trusted_after_a_birth_may_have_been_missed(tahu, mishap):
    ear, edge = listen(tahu, wanted("P"))
    edge.be_born(P, S)
    if mishap == "lost":
        edge.seq += 1
    elif mishap == "disconnected":
        ear.intake.streams[node_filter(NODE)].note_disconnected()
    else:
        edge.say("DBIRTH", pack=lambda _: b"\xff" * (9 if mishap == "unreadable" else 300_000))
    edge.say("DDATA", metric(2, 1480))
    assert (ear.values(), ear.taps[0].held, ear.refusals["no_birth"]) == ([4], False, 1)
    assert "set request_rebirth = true" in ear.taps[0].cause
    edge.say("DDATA", metric("P", 5))
    assert (ear.values(), ear.taps[0].held) == ([4, 5], False)


def test_the_sequence_wraps_and_spans_devices_that_are_not_read(tahu):
    ear, edge = listen(tahu, wanted("P"))
    edge.be_born(P)
    edge.say("DBIRTH", device="other", pack=lambda _: b"\xff" * 300_000)
    for value in range(140):
        edge.say("DDATA", metric(2, -1), device="other")
        edge.say("DDATA", metric(2, value))
    edge.seq -= 1
    edge.say("DDATA", metric(2, 139))
    assert (ear.values(), ear.refusals) == ([4, *range(140)], {"too_large": 1, "duplicate": 1})


def test_a_wrong_name_is_the_cause(tahu):
    ear, edge = listen(tahu, wanted("Typo"), wanted("P", "typo"))
    edge.be_born(P)
    assert "declares no such metric" in ear.taps[0].cause
    assert "no such device" in ear.taps[1].cause


def test_a_node_that_does_not_answer_is_asked_ever_less_often(tahu):
    ear, edge = listen(tahu, wanted("P"), request_rebirth=True)
    node, asked = ear.intake.streams[node_filter(NODE)], []
    for second in range(3000):
        if second == 2000:
            edge.be_born(P)
        node.ask(SimpleNamespace(publish=lambda _, at=second: asked.append(at)), "", NOW, second)
    assert asked == [0, 10, 30, 70, 150, 310, 630, 1230, 1830]


@given(st.sampled_from(["NBIRTH", "DBIRTH", "DDATA", "NDEATH"]), st.integers(0, 99), st.binary())
def test_damaged_payloads_are_survived(tahu, kind, at, junk):
    ear, edge = listen(tahu, wanted("P"))
    edge.say(kind, P, S, pack=lambda good: good[:at] + junk + good[at + len(junk) :])
    edge.be_born(P | {"value": 8})
    assert (ear.values()[-1], ear.taps[0].held) == (8, True)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_rebirth_is_the_only_command_and_needs_permission(tmp_path, tahu, allowed):
    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as mosquitto:
        heard = mosquitto.record("#")
        edge = Edge(tahu, heard.publish)
        running = Running([feed(wanted("P"), broker=mosquitto.broker(), request_rebirth=allowed)])
        try:
            wait_subscribed(mosquitto)
            edge.say("DDATA", metric(2, 3))
            wait_until(lambda: running.health().counts["no_birth"])
            time.sleep(0.3)
            (warning,) = running.health().warnings
            assert warning.startswith('"plant/edge/pump" metric "P": no birth has come')
            assert ("request_rebirth" in warning) != allowed
            edge.be_born(P)
            edge.say("DDATA", metric(2, 5))
            wait_until(lambda: running.values() == [4, 5])
            assert (running.health().warnings, running.driver.notes()[0].held) == ((), [0])
        finally:
            running.driver.stop()
        commands = [m for m in heard.messages if m.topic.split("/")[2][1:] not in ("BIRTH", "DATA")]
    assert [m.topic for m in commands] == ["spBv1.0/plant/NCMD/edge"] * allowed
    for command in commands:
        (asked,) = tahu.decode(command.payload)["metrics"]
        assert (asked["name"], asked["value"], command.qos) == ("Node Control/Rebirth", True, 0)


def test_probe_offers_the_metrics_of_a_birth_and_reads_them(tmp_path, tahu, mosquitto):
    edge = Edge(tahu, mosquitto.record().publish, lambda: time.time_ns() // 1_000_000)

    def probe(*arguments):
        with ThreadPoolExecutor() as pool:
            probing = pool.submit(offnorm, "probe", *arguments, "--listen", "0.5s")
            wait_until(lambda: edge.be_born(P) or time.sleep(0.05) or probing.done())
        return probing.result().stdout

    printed = probe(mosquitto.url)
    source = f'[sources.air]\nurl = "{mosquitto.url}"\n'
    ConfigFolder(tmp_path).machine(source + printed[printed.index("# Paste") :])
    signals = json.loads(probe("--config", tmp_path, "--json"))["sources"][0]["signals"]
    assert {signal["name"]: signal["value"] for signal in signals} == {"p": 4, "load": 0.5}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('metric = "P"', 'node = "plant/edge-1"'),
        ('node = "edge"\nmetric = "P"', "is not a group and a node"),
        ('node = "plant/+"\nmetric = "P"', "no Sparkplug id"),
        ('node = "a/b"\ndevice = "c"', "metric: is missing"),
        ('node = "a/b"\nmetric = "P"\ntopic = "t"', "topic: does not go with node"),
    ],
)
def test_mistakes_in_the_keys_are_named(tmp_path, keys, problem):
    assert problem in ConfigFolder(tmp_path).machine(f"{SENSORS}[signals.x]\n{keys}").problems()
