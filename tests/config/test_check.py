import json
import os
import socket
import sqlite3

import pytest
from click.testing import CliRunner

from offnorm.cli.group import commands
from tests.config.folders import PLC, PUMP, SENSORS
from tests.support.daemon import offnorm

UPLINK = '[uplink]\nurl = "mqtts://scada.example"\n'


def check(folder, *options):
    return CliRunner().invoke(commands, ["check", "--config", str(folder.path), *options])


def warnings(folder):
    return json.loads(check(folder, "--json").stdout)["warnings"]


def floats(count):
    return "".join(f'[signals.s{i}]\naddress = {2 * i}\ntype = "float32"\n' for i in range(count))


def test_the_plan_shows_wire_addresses(folder):
    folder.gateway(UPLINK).machine(
        PLC + "[signals.volts]\nreference = 44597\nscale = 0.1\nlow = 200\nwarn_low = 210"
    )
    folder.machine(SENSORS + '[signals.rms]\ntopic = "fans/2"\nfield = "x"', "fan")
    result = check(folder)
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "holding 4596 volts 4596 44597 uint16 x0.1 low 200, warn_low 210" in rows
    assert "rms fans/2 x" in rows
    assert (result.exit_code, result.stderr) == (0, "")
    assert check(folder, "--quiet").output == ""


def test_json_lists_the_requests(folder):
    report = json.loads(check(folder.machine(PLC + floats(100)), "--json").stdout)
    requests = report["modbus"][0]["requests"]
    assert [(r["address"], r["count"]) for r in requests] == [(0, 124), (124, 76)]
    assert requests[1]["signals"][0]["point"]["address"] == 124
    assert (report["ok"], report["config_hash"]) == (True, folder.load().config_hash)


def test_a_bad_config_exits_2(folder):
    folder.machine(PUMP + 'type = "flaot32"\nhigh = nan')
    result = check(folder, "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout) == {"ok": False, "problems": result.stderr.splitlines()}
    assert len(result.stderr.splitlines()) == 2


def test_no_device_is_touched(folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        where = f"127.0.0.1:{server.getsockname()[1]}"
        folder.gateway(f'[uplink]\nurl = "mqtt://{where}"').machine(
            PUMP.replace("192.0.2.10", where)
        )
        assert check(folder).exit_code == 0
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_polls_that_cannot_fit_a_serial_bus(folder, tmp_path):
    (tmp_path / "tty").touch()
    bus = f'[sources.bus]\nurl = "modbus-rtu://{tmp_path}/tty"\n'
    assert warnings(folder.gateway(UPLINK).machine(bus + floats(100))) == []
    for unit in (2, 3):
        folder.machine(f"{bus}unit_id = {unit}\n{floats(100)}", f"pump-{unit}")
    result = check(folder)
    assert result.exit_code == 0
    assert "cannot fit" in result.stderr


@pytest.mark.parametrize(
    ("file", "content", "warning"),
    [
        ("gateway.toml", 'name = "a"', "no [uplink]"),
        ("gateway.toml", f'name = "a"\n{UPLINK}verify = false', "anyone can pose"),
        ("gateway.toml", f'name = "a"\n{UPLINK}version = "3.1.1"', "could be lost"),
        ("gateway.toml", f'name = "a"\n{UPLINK}ca_file = "gateway.toml"', "no PEM certificate"),
        (
            "gateway.toml",
            'name = "a"\n[uplink]\nurl = "mqtt://u@h"\npassword_file = "gateway.toml"',
            "unencrypted",
        ),
        ("pump-2.toml", PUMP, "move it to machines/"),
        ("machines/pump-2.toml", PUMP, "same values as pump-1"),
        ("machines/pump-2.toml", PUMP.replace("tcp://192.0.2.10", "rtu:///dev/no"), "no such port"),
        ("machines/pump-1.toml", PUMP.replace("= 100", "= 40101"), "use the key reference"),
        ("machines/pump-1.toml", f"{PUMP}low = -5", "low = -5 can never be passed"),
        ("machines/pump-1.toml", f"{PUMP}scale = 0.01\nhigh = 700", "from 0 to 655.35"),
        (
            "machines/pump-1.toml",
            f'{PUMP}bit = 2\n[detection]\nrunning = {{ signal = "speed", above = 1 }}',
            "running.above = 1 can never be passed",
        ),
        (
            "machines/pump-1.toml",
            f'{PUMP}[signals.on]\nformula = "speed > 100"\n'
            '[detection]\nrunning = { signal = "on", above = 1 }',
            "this formula reads from 0 to 1; write 0.5",
        ),
    ],
)
def test_warnings(folder, file, content, warning):
    [found] = warnings(folder.gateway(UPLINK).write(file, content))
    assert warning in found


@pytest.mark.parametrize("formula", ["speed > 100 and speed < 900", "speed > 3", "speed*2"])
def test_a_formula_in_place_of_a_name_is_shown_its_place(folder, formula):
    machine = folder.machine(f'{PUMP}[detection]\ncycle = "{formula}"')
    assert "give a formula a [signals.NAME] of its own" in check(machine).stderr


def test_a_misspelt_name_with_brackets_is_not_taken_for_a_formula(folder):
    signal = '[signals."Flow (l/s)"]\nformula = "speed / 9"\n'
    machine = folder.machine(f'{PUMP}{signal}[detection]\nconditions = ["flow (l/s)"]')
    assert 'did you mean "Flow (l/s)"?' in check(machine).stderr


@pytest.mark.parametrize(
    "line", ['cycle = "x"', 'conditions = ["x"]', 'running = { signal = "x", above = 1 }']
)
def test_a_signal_that_is_switched_off_is_not_called_unknown(folder, line):
    folder.machine(f"{PUMP}[signals.x]\nenabled = false\n[detection]\n{line}")
    assert '"x" has enabled = false' in check(folder).stderr


def test_a_terminal_without_unicode(folder):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    folder.machine(PUMP + 'units = "°C"')
    assert "is valid" in offnorm("check", "--config", folder.path, env=ascii_only).stdout


def test_limits_within_reach_are_not_warned_of(folder):
    signal = f'{PUMP}type = "int16"\nscale = -0.1\nlow = -5\nhigh = 3000'
    assert warnings(folder.gateway(UPLINK).machine(signal)) == []


@pytest.mark.parametrize("word", ["INT", "float"])
def test_a_width_is_never_guessed(folder, word):
    assert "write one of bit, int16" in check(folder.machine(f'{PUMP}type = "{word}"')).stderr


@pytest.mark.parametrize(("name", "warned"), [("P-101.A", 1), ("-1", 1), ("Kühler (2)", 0)])
def test_a_name_that_a_sparkplug_host_rejects(folder, name, warned):
    folder.gateway(UPLINK + '[uplink.sparkplug]\ngroup = "plant-1"\n').machine(PUMP)
    (file,) = (folder.path / "machines").iterdir()
    file.rename(file.with_name(f"{name}.toml"))
    assert sum("Ignition" in warning for warning in warnings(folder)) == warned


def test_two_connections_with_one_client_id(folder):
    own = 'client_id = "plant-7"\n'
    folder.gateway(f'{UPLINK}{own}[uplink.sparkplug]\ngroup = "a"\n{own}').machine(PUMP)
    assert any("evict each other" in warning for warning in warnings(folder))


def test_it_says_how_long_the_buffer_holds(folder):
    folder.machine(PLC + floats(10))
    assert "The buffer should hold 14d of readings, as keep asks\n" in check(folder).stdout
    folder.machine(PLC + floats(1000))
    assert "about 4d of readings, not the 14d of keep: max_size is" in check(folder).stdout
    assert json.loads(check(folder, "--json").stdout)["buffer"]["bound"] == "max_size"


def test_an_old_sqlite_is_refused_with_the_reason(folder, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    result = check(folder.machine(PLC + floats(1)))
    assert (result.exit_code, "needs SQLite 3.27 or newer" in result.stderr) == (2, True)


def test_codes_bits_and_a_formulas_limits_are_listed(folder):
    folder.machine(
        PLC
        + '[signals.code]\naddress = 0\ncodes = { 0 = "well", 0x2310 = "overcurrent" }\n'
        + "[signals.word]\naddress = 1\nok = [1]\n"
        + 'bits = { 5 = { text = "oil low", severity = "warning" } }\n'
        + '[signals.twice]\nformula = "code * 2"\nunits = "bar"\nwarn_high = 4\nhigh = 7\n'
    )
    shown, report = check(folder).stdout, json.loads(check(folder, "--json").stdout)
    assert "code alarms on overcurrent (code 0x2310), critical; any other code but 0," in shown
    assert "word alarms on oil low (bit 5), warning; any other set bit but 1, critical" in shown
    assert "twice = code * 2; bar; warn_high 4, high 7" in shown
    assert report["codes"][1]["faults"] == {"5": {"text": "oil low", "severity": "warning"}}
    assert report["formulas"][0]["high"] == 7


def test_the_detection_settings_are_told_back(folder):
    assert "pump-1: learn 1d; sensitivity normal; no conditions\n" in check(folder).stdout
    folder.machine(
        f"{PUMP}low = 5\nonly_running = true\n"
        '[signals.on]\nformula = "speed > 9"\nlow = 0.5\nonly_running = true\n'
        '[detection]\nconditions = ["speed"]\ncycle = "on"\n'
        'running = { signal = "speed", above = 100, settle = "2m" }'
    )
    shown, report = check(folder).stdout, json.loads(check(folder, "--json").stdout)
    assert (
        "conditions speed; a cycle each time on rises; running while speed is above 100; settle 2m"
    ) in shown
    assert "low 5, only while running" in shown
    assert "low 0.5, only while running" in shown
    assert report["detection"]["pump-1"]["conditions"] == ["speed"]
    assert report["formulas"][0]["only_running"]
    assert report["modbus"][0]["requests"][0]["signals"][0]["only_running"]
