"""What a valid config turns into."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from offnorm.config.load import load_data_dir, load_gateway, load_machine
from offnorm.config.settings import (
    Detection,
    Limits,
    Running,
    Sparkplug,
    Storage,
    UplinkSettings,
)
from offnorm.errors import InputError
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.modbus.settings import Endpoint, ModbusPoint, ModbusSource
from offnorm_drivers.mqtt.settings import MqttPoint, MqttSource
from tests.config.folders import EXAMPLES, PLC, PUMP, REPOSITORY, SENSORS, ConfigFolder


def test_examples_load():
    compressor, fan, pump = load_gateway(EXAMPLES).machines
    assert compressor.signals[0].point == MqttPoint(
        topic="sensors/compressor-1", field="rms.x", units="mm/s"
    )
    assert [signal.name for signal in fan.signals] == ["running", "current"]
    assert pump.signals[1].point == ModbusPoint(address=102, type="int16", scale=0.1)


def test_commented_out_examples_load_too(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "config")
    for path in copy.rglob("*.toml"):
        text = re.sub(r"(?m)^#(?=\S)", "", path.read_text("utf-8"))
        text = text.replace('"modbus-tcp://192.0.2.10:502"', '"modbus-rtu:///dev/ttyS1"')
        path.write_text(text, "utf-8")
        for name in re.findall(r'_file = "(.*?)"', text):
            (copy / name).parent.mkdir(exist_ok=True)
            (copy / name).touch()
    assert load_gateway(copy).uplink.sparkplug.group == "plant-1"


def test_the_reference_names_every_key():
    files = [*REPOSITORY.glob("agent/offnorm/config/*.py"), *REPOSITORY.glob("drivers/**/*.py")]
    source = "".join(path.read_text() for path in files)
    keys = set(re.findall(r'table\.(?:get|require)\(\s*"(\w+)"', source))
    reference = (REPOSITORY / "docs/config.md").read_text("utf-8")
    assert len(keys) > 50
    assert {key for key in keys if f"`{key}`" not in reference} == set()


def test_every_gateway_key(folder):
    for name in ("ca", "cert", "key", "password"):
        folder.write(f"tls/{name}", "")
    gateway = folder.gateway("""
        data_dir = "data"
        [uplink]
        url = "mqtts://scada.example"
        verify = false
        ca_file = "tls/ca"
        cert_file = "tls/cert"
        key_file = "tls/key"
        username = "hall"
        password_file = "tls/password"
        version = "3.1.1"
        keepalive = "2m"
        heartbeat = "5m"
        accept_orders = true
        sparkplug = { group = "plant 1", primary_host = "scada" }
        [storage]
        keep = "2d"
        max_size = "1.5GiB"
        min_free = "10 MB"
        commit_every = "500ms"
    """).load()
    tls = folder.path / "tls"
    assert gateway.data_dir == folder.path / "data"
    assert gateway.uplink == UplinkSettings(
        broker=Broker(
            host="scada.example",
            port=8883,
            tls=True,
            verify=False,
            ca_file=tls / "ca",
            cert_file=tls / "cert",
            key_file=tls / "key",
            username="hall",
            password_file=tls / "password",
            version="3.1.1",
            keepalive_s=120,
        ),
        heartbeat_ms=300_000,
        accept_orders=True,
        sparkplug=Sparkplug(group="plant 1", primary_host="scada"),
    )
    assert gateway.storage == Storage(
        keep_ms=172_800_000, max_bytes=3 * 2**29, min_free_bytes=10**7, commit_every_ms=500
    )


def test_every_machine_key(folder):
    folder.machine("""
        severity = "warning"
        action = '''Call
            maintenance'''
        [sources.bus]
        url = "modbus-rtu:///dev/ttyS1"
        baudrate = 19200
        parity = "E"
        bytesize = 8
        stopbits = 2
        unit_id = 9
        poll = "2s"
        timeout = "300ms"
        quiet = "3s"
        max_registers = 20
        max_gap = 0
        connect_pause = "4s"
        request_pause = "50ms"
        order = "cdab"
        [sources.air]
        url = "mqtt://sensors.example"
        max_age = "1m"
        [sources.unused]
        url = "mqtt://elsewhere.example"
        [detection]
        every = "5s"
        learn = "2d"
        sensitivity = "low"
        running = { signal = "a", above = 1.5, settle = "2m" }
        [signals.a]
        source = "bus"
        address = 7
        table = "input"
        type = "int32"
        scale = 0.5
        offset = -40
        sentinels = [-1, 0x7FFFFFFF]
        high = 9
        low = 1
        delay = "30s"
        deadband = 0.25
        only_running = true
        [signals.b]
        source = "air"
        topic = "t"
        field = "f"
        time_field = "ts"
        detect = false
        sensitivity = "high"
        stale_after = "1h"
        severity = "critical"
        action = "Stop it"
    """)
    machine = folder.load().machines[0]
    a, b = machine.signals
    assert (machine.severity, machine.action) == ("warning", "Call maintenance")
    assert machine.detection == Detection(
        every_ms=5000,
        learn_ms=172_800_000,
        running=Running(signal="a", above=1.5, settle_ms=120_000),
    )
    assert machine.sources == {
        "bus": ModbusSource(
            endpoint=Endpoint(
                transport="rtu", device="/dev/ttyS1", baudrate=19200, parity="even", stopbits=2
            ),
            unit_id=9,
            poll_ms=2000,
            timeout_ms=300,
            quiet_ms=3000,
            max_registers=20,
            max_gap=0,
            connect_pause_ms=4000,
            request_pause_ms=50,
        ),
        "air": MqttSource(broker=Broker(host="sensors.example"), max_age_ms=60_000),
    }
    assert a.point == ModbusPoint(
        address=7,
        table="input",
        type="int32",
        order="cdab",
        scale=0.5,
        offset=-40,
        sentinels=(-1, 2**31 - 1),
    )
    assert a.limits == Limits(high=9, low=1, delay_ms=30_000, deadband=0.25, only_running=True)
    assert (a.sensitivity, a.period_ms, a.detect) == ("low", 2000, True)
    assert b.point == MqttPoint(topic="t", field="f", time_field="ts")
    assert (b.sensitivity, b.period_ms, b.detect, b.limits) == ("high", None, False, None)
    assert (b.stale_after_ms, b.severity, b.action) == (3_600_000, "critical", "Stop it")


@pytest.mark.parametrize(
    ("keys", "table", "address"),
    [
        ("address = 4596", "holding", 4596),
        ("register = 4597", "holding", 4596),
        ("reference = 44597", "holding", 4596),
        ("reference = 404597", "holding", 4596),
        ("reference = 465536", "holding", 65535),
        ("reference = 30001", "input", 0),
        ("reference = 10005", "discrete", 4),
        ('reference = "00017"', "coil", 16),
        ("address = 44597", "holding", 44597),
        ('register = 0x10\ntable = "input"', "input", 15),
    ],
)
def test_address_spellings(folder, keys, table, address):
    point = folder.signal(keys).point
    assert (point.table, point.address) == (table, address)


@pytest.mark.parametrize(
    ("keys", "wrap"),
    [
        ("", 65536),
        ('type = "int32"\nscale = 0.5', 2**31),
        ('type = "float32"', None),
        ('type = "bcd32"', 10**8),
        ("exponent_address = 1", None),
        ("counter_wrap = 10000", 10000),
        ("counter_wrap = 0", None),
    ],
)
def test_a_counter_wraps_with_its_register(folder, keys, wrap):
    assert folder.signal(f"address = 0\ncounter = true\n{keys}").counter_wrap == wrap


def test_a_machine_overrides_its_template_key_by_key(folder):
    folder.write(
        "templates/pump.toml",
        '[sources.plc]\npoll = "5s"\n[signals.a]\nreference = 30001\nlow = 1\nhigh = 2\n'
        "[signals.b]\naddress = 1\n",
    )
    overrides = "[signals.a]\naddress = 9\nhigh = 3\n[signals.b]\nenabled = false\n"
    folder.machine(f'template = "pump"\n{PLC}{overrides}[signals.c]\naddress = 2')
    folder.machine(f'template = "pump.toml"\n{PLC}unit_id = 2', "pump-2")
    changed, plain = folder.load().machines
    assert [signal.name for signal in changed.signals] == ["a", "c"]
    assert changed.signals[0].point == ModbusPoint(address=9, table="input")
    assert changed.signals[0].limits == Limits(low=1, high=3)
    assert [signal.point.address for signal in plain.signals] == [0, 1]
    assert plain.signals[0].limits == Limits(low=1, high=2)
    assert plain.sources["plc"].poll_ms == 5000


def test_meaning_changes_with_what_the_numbers_mean(folder):
    signals = [
        folder.signal("address = 1"),
        folder.signal("address = 1", PLC + "unit_id = 2"),
        folder.signal("address = 2"),
        *(
            folder.signal(f"address = 1\n{key}")
            for key in (
                'table = "input"',
                'type = "int16"',
                'order = "badc"',
                "bit = 0",
                "exponent_address = 2",
                "exponent_address = 3",
                'type = "uint32"',
                "register_bytes = 4",
                "scale = 2",
                "offset = 1",
                "counter = true",
            )
        ),
        folder.signal('topic = "a"', SENSORS),
        folder.signal('topic = "b"', SENSORS),
        folder.signal('topic = "a"\nfield = "x"', SENSORS),
    ]
    assert len({signal.meaning for signal in signals}) == len(signals)


def test_meaning_survives_all_else_and_upgrades(folder):
    source = PLC.replace("plc", "renamed").replace(".10", ".10:502") + 'poll = "9s"'
    keys = 'reference = 40002\nscale = 1\nhigh = 5\nunits = "A"\nseverity = "warning"'
    plain, edited = folder.signal("address = 1"), folder.signal(keys, source)
    moved = folder.signal("address = 1", PLC.replace("192.0.2.10", "plc.example:503"))
    assert plain.meaning == edited.meaning == moved.meaning == "d35220620a3c2c29"
    assert plain.former_meaning == edited.former_meaning == "a02b0072f7b51d2f"


def test_hash_follows_settings_and_nothing_else(tmp_path, monkeypatch):
    def hashed(place, machine, password="one"):
        folder = ConfigFolder(tmp_path / place).write("password", password).machine(machine)
        login = 'username = "u"\npassword_file = "password"\nca_file = "credential:ca"'
        return folder.gateway(f'[uplink]\nurl = "mqtts://h"\n{login}').load().config_hash

    plain = hashed("a", PUMP)
    assert hashed("b", PUMP + "high = 1") != plain
    (tmp_path / "ca").touch()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert hashed("c", f'# remark\n{PUMP}type = "UINT16"', password="two") == plain


def test_systemd_credentials(folder, tmp_path, monkeypatch):
    folder.gateway('[uplink]\nurl = "mqtts://u@h"\npassword_file = "credential:uplink"')
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    outside = folder.load().uplink.broker.password_file
    assert outside == Path("/run/credentials/offnorm.service/uplink")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert folder.load().uplink.broker.password_file == tmp_path / "uplink"


def test_a_replay_needs_no_source_or_address(tmp_path):
    path = tmp_path / "my pump.toml"
    path.write_text(
        '[detection]\nrunning = { signal = "rpm", above = 1 }\n[signals."Flow m3/h"]\nhigh = 5\n'
    )
    machine = load_machine(path)
    assert (machine.name, machine.detection.running.signal) == ("my pump", "rpm")
    assert [(s.name, s.point, s.limits.high) for s in machine.signals] == [("Flow m3/h", None, 5)]
    path.write_text("[signals.flow]\nhihg = 5\n")
    with pytest.raises(InputError, match=r'my pump.toml: signals.flow.hihg: .* "high"'):
        load_machine(path)


def test_a_replay_finds_the_template():
    live = load_gateway(EXAMPLES).machines[1]
    assert load_machine(EXAMPLES / "machines/fan-1.toml") == live


def test_the_data_folder_is_found_while_the_rest_is_broken(folder, monkeypatch):
    folder.gateway('data_dir = "data"\n[uplink]\nurl = 5').machine("= broken")
    monkeypatch.chdir(folder.path.parent)
    assert load_data_dir(Path("config")) == ("hall-a", folder.path / "data")


def test_loading_imports_nothing_heavy():
    script = (
        "import sys, pathlib; from offnorm.config.load import load_gateway;"
        "load_gateway(pathlib.Path(sys.argv[1]));"
        "print(*{'numpy', 'paho', 'pymodbus', 'sqlite3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, EXAMPLES]).strip() == b""


@pytest.mark.parametrize("key", ["units", "action"])
@pytest.mark.parametrize("code", ["001B", "0000", "009B"])
def test_text_for_people_cannot_steer_a_terminal(folder, key, code):
    problems = folder.machine(f'{PUMP}{key} = "a\\u{code}[2J"').problems()
    assert f"signals.speed.{key}: the text holds the control character" in problems


def test_status_imports_no_driver():
    script = "import sys, offnorm.cli.status; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not re.search(r"offnorm_drivers\.(modbus|mqtt)|numpy", modules)
