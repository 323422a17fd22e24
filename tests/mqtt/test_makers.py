"""Payloads in the makers' forms, read by the manual's examples and by what probe offers."""

import json
import re
import time

import pytest

from offnorm_drivers.mqtt.fields import fields_of
from tests.config.folders import REPOSITORY, SENSORS, ConfigFolder
from tests.mqtt.feeds import NOW, Ear, point
from tests.support.daemon import offnorm

EXAMPLES = (REPOSITORY / "docs/mqtt.md").read_text().split("## Examples")[1].split("\n## ")[0]
PRESSURE = {"id": "Line.Pump.Pressure", "v": 4.2, "q": True, "t": NOW - 2000}
SPEED = {"id": "Line.Pump.Speed", "v": 1480, "q": True, "t": NOW - 1500}
NEURON = {"node": "plc", "group": "fast", "timestamp": NOW - 1000}
KEPWARE = [
    {"timestamp": NOW, "values": [PRESSURE, SPEED, PRESSURE | {"v": 4.4, "t": NOW - 1000}]},
    {"timestamp": NOW, "values": [SPEED | {"t": NOW}]},
    {"timestamp": NOW, "values": [PRESSURE | {"v": 0, "q": False, "t": NOW}]},
]
NEURON_TAGS = [
    NEURON | {"tags": [{"name": "level", "error": 2014}, {"name": "flow", "value": 31}]},
    NEURON | {"tags": [{"name": "flow", "error": 3002}, {"name": "level", "value": 7}]},
]
THINGSBOARD = {
    "Oven 1": [
        {"ts": NOW - 2000, "values": {"temperature": 180, "fan": True}},
        {"ts": NOW - 1000, "values": {"fan": False}},
        {"ts": NOW, "values": {"temperature": 183}},
    ],
    "Oven 2": [{"ts": NOW, "values": {"temperature": 21}}],
}
ZIGBEE = {"battery": 91, "contact": False, "last_seen": "2027-01-15T07:59:57.000Z"}
TASMOTA = {
    "Time": "2027-01-15T08:59:59",
    "ENERGY": {"TotalStartTime": "2026-03-02T10:11:12", "Total": 812.4, "Power": 1450},
}
CHIRPSTACK = {
    "deduplicationId": "0b7c1f52-6d0e-4c39-9d55-3f1a2b4c5d6e",
    "time": "2027-01-15T07:59:59.500000123+00:00",
    "deviceInfo": {"deviceName": "tank", "devEui": "70b3d50000e00012", "tags": {}},
    "fCnt": 412,
    "data": "ALY=",
    "object": {"level": 1.82},
    "rxInfo": [{"gatewayId": "00aa00bb00cc00dd", "rssi": -97, "snr": 6.5}],
}
MAKERS = {
    "pressure": (KEPWARE, [(-2, 4.2), (-1, 4.4), (0, None)]),
    "flow": (NEURON_TAGS, [(-1, 31)]),
    "oven": ([THINGSBOARD], [(-2, 180), (0, 183)]),
    "door_open": ([ZIGBEE, ZIGBEE], [(-3, 1)]),
    "power": ([TASMOTA], [(-1, 1450)]),
    "level": ([CHIRPSTACK], [(-0.5, 1.82)]),
}


def load(tmp_path, signals, source=SENSORS):
    return ConfigFolder(tmp_path).machine(source + signals).load().machines[0]


def test_the_manuals_examples_read_the_makers_payloads(tmp_path):
    toml = "".join(re.findall(r"```toml\n(.*?)```", EXAMPLES, re.DOTALL))
    machine = load(tmp_path, toml, SENSORS + 'timezone = "+01:00"\n')
    assert [signal.name for signal in machine.signals] == list(MAKERS)
    for signal in machine.signals:
        payloads, expected = MAKERS[signal.name]
        ear = Ear(signal.point, timezone=machine.sources["air"].timezone)
        assert ear.hear(*payloads, topic=signal.point.topic).readings() == expected


def offered(payload):
    encoded = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return {seen.name: seen.config for seen in fields_of("t", encoded, NOW) if seen.config}


@pytest.mark.parametrize(
    ("payloads", "name", "expected"),
    [
        (KEPWARE, "Line.Pump.Pressure", [(-2, 4.2), (-1, 4.4), (0, None)]),
        (NEURON_TAGS, "plc_flow", [(-1, 31)]),
        ([NEURON | {"values": {"flow": 3}}, NEURON | {"node": "b", "values": {"flow": 9}}],
         "plc_flow", [(-1, 3)]),
        ([THINGSBOARD], "Oven 1_temperature", [(-2, 180), (0, 183)]),
        ([THINGSBOARD["Oven 2"], THINGSBOARD["Oven 1"]], "temperature", [(0, 21), (0, 183)]),
        ([ZIGBEE], "contact", [(-3, 0)]),
        ([TASMOTA | {"Time": "1970-01-01T00:00:09"}], "ENERGY_Power", [(0, 1450)]),
        ([CHIRPSTACK], "object_level", [(-0.5, 1.82)]),
        ([{"name": "p", "data": [4]}, {"name": "temp", "data": [71]}], "p", [(0, 4)]),
        ([{"id": "P", "v": 2, "q": True}, {"id": "S", "v": 9, "q": True}], "P", [(0, 2)]),
        ([[{"id": 7, "value": 1}], [{"id": 8, "value": 2}]], "7", [(0, 1)]),
        ([[{"what": "a'b", "x": 1}, {"what": "c", "x": 2}], [{"what": "c", "x": 3}]],
         "a'b_x", [(0, 1)]),
        ([{"rows": [[NOW - 1000, 5], [NOW, 6]]}], "rows_1", [(-1, 5), (0, 6)]),
        ([{"a.b": 1, "a": {"b": 2}}], "a_b", [(0, 2)]),
        (["20.6 °C".encode()], "t", [(0, 20.6)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_what_probe_offers_for_one_message_reads_the_later_ones(payloads, name, expected):
    config = offered(payloads[0])[name]
    assert Ear(point(**config)).hear(*payloads).readings() == expected


def test_probe_offers_nothing_that_would_give_no_readings():
    assert offered(b"503 Unavailable") == offered({"at": NOW, "note": "x", "a\n": 1}) == {}


def test_what_probe_prints_can_be_pasted(tmp_path, mosquitto):
    now = time.time_ns() // 1_000_000
    odd = {"id": 'Kühler "2"\\[x]', "v": 7, "q": True, "t": now}
    tags = [PRESSURE | {"t": now}, odd, odd | {"id": "kühler 2 x", "v": 8}]
    mosquitto.publish("iotgateway", {"timestamp": now, "values": tags}, retain=True)
    mosquitto.publish("hall/a/temp", "21.5", retain=True)
    printed = offnorm("probe", mosquitto.url, "--listen", "1s").stdout
    assert "values[0]" not in printed
    source = f'[sources.air]\nurl = "{mosquitto.url}"\n'
    load(tmp_path, printed[printed.index("# Paste") :], source)
    read = json.loads(offnorm("probe", "--config", tmp_path, "--listen", "1s", "--json").stdout)
    values = {signal["name"]: signal["value"] for signal in read["sources"][0]["signals"]}
    assert values == {"a_temp": 21.5, "line_pump_pressure": 4.2, "k_hler_2_x": 7, "k_hler_2_x_2": 8}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('field = "values[id=P].v"', """write "$.values[?@.id=='P'].v\""""),
        ('field = "v"\ntime_field = "$.a["', 'time_field: "$.a[" is no path of RFC 9535'),
        ('quality_field = "q"', "add field"),
        ('field = "v"\ngood_quality = [0]', "needs quality_field"),
        ('field = "v"\nquality_field = "q"\ngood_quality = [1.5]', "whole numbers or words"),
        ('words = { open = "1" }', 'words: "open": "1" is not a number'),
        ("words = { open = 1, OPEN = 0 }", "twice"),
        ('words = ["open"]', "{ open = 1, closed = 0 }"),
    ],
)
def test_mistakes_in_the_keys_are_named(tmp_path, keys, problem):
    folder = ConfigFolder(tmp_path).machine(f'{SENSORS}[signals.x]\ntopic = "t"\n{keys}')
    assert problem in folder.problems()


def test_a_zone_that_is_none_is_refused(tmp_path):
    machine = f'{SENSORS}timezone = "CET+1"\n[signals.x]\ntopic = "t"'
    assert '"CET+1" is not a zone' in ConfigFolder(tmp_path).machine(machine).problems()
