import json
import struct

import pytest
import serial
from click.testing import CliRunner

from offnorm.cli.group import commands
from offnorm_drivers.simulator.unit import Unit
from tests.modbus.rig import RTU_TRANSPORTS, TRANSPORTS
from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import free_port, wait_until

SIGNALS = """
[signals.voltage]
address = 100
type = "float32"
units = "V"

[signals.temperature]
reference = 44597
type = "int16"
scale = 0.1

[signals.energy]
address = 200
type = "uint64"
"""


def probe(*arguments, code=0):
    result = CliRunner().invoke(commands, ["probe", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def meter():
    unit = Unit()
    unit.set_words(100, [0x0000, 0x4368])
    unit.set_words(4596, [231])
    unit.set_bytes(200, struct.pack(">Q", 2**53 + 1))
    return {1: unit}


def machine_text(rig, signals=SIGNALS):
    return f'[sources.plc]\nurl = "{rig.endpoint.url}"\ntimeout = "300ms"\n{signals}'


def configure(folder, text):
    (folder / "machines").mkdir(exist_ok=True)
    (folder / "gateway.toml").write_text(f'name = "hall"\ndata_dir = "{folder / "data"}"\n')
    (folder / "machines/meter.toml").write_text(text)
    return ["--config", folder]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_machine_shows_each_value_and_a_likely_wrong_order(make_rig, tmp_path, transport):
    rig = make_rig(transport, meter())
    shown = probe("meter", *configure(tmp_path, machine_text(rig)))
    assert "0000 4368" in shown
    assert 'voltage: 2.4e-41 is implausible; order = "cdab" gives 232.0' in shown
    assert " 23.1" in shown
    assert str(2**53 + 1) in shown


def test_bad_signals_are_null_in_strict_json_and_fail_the_probe(make_rig, tmp_path):
    rig = make_rig("tcp", meter())
    rig.units[1].set_words(100, [0x7FC0, 0])
    rig.units[1].refused = {4596: 2}
    shown = probe("--json", *configure(tmp_path, machine_text(rig)), code=1)
    [source] = json.loads(shown, parse_constant=pytest.fail)["sources"]
    voltage, temperature, energy = source["signals"]
    assert (voltage["value"], voltage["words"]) == (None, [0x7FC0, 0])
    assert "exception 02" in temperature["problem"]
    assert "off by one: address = 4595" in temperature["hints"][0]
    assert energy["value"] == 2**53 + 1


def test_a_bare_range_shows_raw_words_and_every_decoding(make_rig):
    rig = make_rig("tcp", meter())
    rig.units[1].refused = {105: 2}
    shown = probe(rig.server.url, "--address", "100-105")
    assert "0x4368" in shown
    assert "holding 105: exception 02" in shown
    assert '100 as float32 abcd: 2.4e-41 is implausible; order = "cdab" gives 232.0' in shown
    first = json.loads(probe(rig.server.url, "--address", "0x64", "--json"))["addresses"][0]
    assert sum(len(orders) for orders in first["decodings"].values()) == 2 * 2 + 6 * 4
    assert first["decodings"]["uint32"] == {
        "abcd": 0x4368,
        "badc": 0x6843,
        "cdab": 0x43680000,
        "dcba": 0x68430000,
    }


@pytest.mark.parametrize("spelling", ["--reference=44597", "--register=4597", "--address=4596"])
def test_the_three_spellings_reach_one_register(make_rig, tmp_path, spelling):
    rig = make_rig("tcp", meter())
    for target in ([rig.server.url], ["meter", *configure(tmp_path, machine_text(rig))]):
        [found] = json.loads(probe(*target, spelling, "--count", 1, "--json"))["addresses"]
        assert (found["address"], found["raw"]) == (4596, 231)


def test_coils_are_shown_as_bits(make_rig):
    rig = make_rig("tcp", meter())
    rig.units[1].set_words(1, [1], "coil")
    rows = [row.split() for row in probe(rig.server.url, "--reference=00001-00002").splitlines()]
    assert rows[1:3] == [["0", "00001", "0"], ["1", "00002", "1"]]


def test_a_device_that_is_not_there_says_why(make_rig):
    assert "refused" in probe(f"modbus-tcp://127.0.0.1:{free_port()}", code=1)
    url = make_rig("tcp").server.url
    assert "unit 9: no reply within 50 ms" in probe(url, "--unit=9", "--timeout=50ms", code=1)


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        (["--address", "x"], "not a number"),
        (["--address", "9-1"], "lowest first"),
        (["--address", "0-5000"], "1 to 1000"),
        (["--address", "65536"], "65535"),
        (["--count", "0"], "1 to 1000"),
        (["--address", "1", "--register", "1"], "only one"),
        (["--reference", "30001", "--table", "holding"], "one table"),
        (["--baudrate", "19200"], "--baudrate does not apply"),
    ],
)
def test_mistaken_options_are_refused_before_anything_is_sent(make_rig, options, saying):
    rig = make_rig("tcp")
    assert saying in probe(rig.server.url, *options, code=2)
    assert rig.server.connections == 0


def test_a_misspelt_machine_is_offered_the_right_name(make_rig, tmp_path):
    config = configure(tmp_path, machine_text(make_rig("tcp")))
    assert 'did you mean "meter"' in probe("metre", *config, code=2)


def test_a_port_that_another_program_holds_is_left_alone(make_rig, tmp_path):
    rig = make_rig("rtu")
    with serial.Serial(rig.endpoint.device, exclusive=True):
        assert "Stop that program" in probe(*configure(tmp_path, machine_text(rig)), code=1)
    assert rig.server.requests == 0


@pytest.mark.parametrize("transport", RTU_TRANSPORTS)
def test_it_never_talks_over_the_daemon_and_shows_its_readings(make_rig, tmp_path, transport):
    rig = make_rig(transport, meter())
    with Daemon(tmp_path / "gateway", {"meter": machine_text(rig)}) as daemon:

        def from_daemon():
            return daemon.run("probe", "meter", check=False).stdout

        wait_until(lambda: rig.server.requests >= 3)
        shown = wait_until(lambda: " 23.1" in (shown := from_daemon()) and shown)
        assert "The daemon holds this bus" in shown
        assert 'order = "cdab" gives 232.0' in shown

        url = rig.endpoint.url
        for spelling in (url, url.replace("rtu-tcp", "tcp")):
            assert "systemctl stop offnorm" in probe(spelling, "--address", 700, code=1)

        daemon.write_machine("meter", machine_text(rig).replace("= 100", "= 700"))
        assert "systemctl reload offnorm" in from_daemon()
    assert {asked.address for asked in rig.server.asked} == {100, 200, 4596}


def test_mqtt_shows_topics_fields_and_configured_values(tmp_path):
    with Mosquitto(tmp_path) as broker:
        payload = '{"rms": {"x": 2.5}, "ts": 1798747232, "\\u001b[2J": "on"}'
        broker.publish("sensors/pump", payload, retain=True)
        broker.publish("other", "7", retain=True)
        shown = probe(broker.url, "--listen", "1s", "--topic", "sensors/#")
        assert all(part in shown for part in ["sensors/pump", "rms.x", "2.5", "fits time_field"])
        assert "other" not in shown
        assert "\x1b" not in shown

        signal = '[signals.vibration]\ntopic = "sensors/pump"\nfield = "rms.x"\nscale = 2\n'
        config = configure(tmp_path, f'[sources.radio]\nurl = "{broker.url}"\n{signal}')
        [source] = json.loads(probe("--listen", "1s", "--json", *config))["sources"]
        assert source["signals"][0]["value"] == 5
        assert source["heard"]["topics"][0]["topic"] == "sensors/pump"
