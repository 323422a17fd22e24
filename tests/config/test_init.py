import socket

import pytest
from click.testing import CliRunner

from offnorm.cli.group import commands
from offnorm.config.load import load_gateway


def init(folder, *options):
    return CliRunner().invoke(commands, ["init", "--config", str(folder), *options])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_first_config_is_valid_and_keeps_its_data_beside_it(tmp_path):
    assert init(tmp_path / "new").exit_code == 0
    gateway = load_gateway(tmp_path / "new")
    assert gateway.name == socket.gethostname().partition(".")[0]
    assert gateway.data_dir == tmp_path / "new/data"
    assert ([machine.name for machine in gateway.machines], gateway.uplink) == (["pump-1"], None)


def test_options_fill_in_the_examples(tmp_path):
    name = 'Süd "1" \\1'
    init(
        tmp_path,
        "--name",
        name,
        "--broker",
        "mqtts://scada.example",
        "--machine",
        "a",
        "--source",
        "modbus-rtu:///dev/ttyS1",
    )
    init(tmp_path, "--machine", "b", "--source", "mqtt://sensors.example:1884")
    gateway = load_gateway(tmp_path)
    a, b = gateway.machines
    assert (gateway.name, gateway.uplink.broker.host) == (name, "scada.example")
    assert a.sources["plc"].endpoint.device == "/dev/ttyS1"
    assert (b.sources["wireless"].broker.port, b.signals[0].point.topic) == (1884, "sensors/b")


@pytest.mark.parametrize(
    ("options", "exit_code"),
    [([], 0), (["--name", "b"], 2), (["--broker", "mqtt://h"], 2), (["--machine", "pump-1"], 2)],
)
def test_nothing_is_overwritten(folder, options, exit_code):
    before = contents(folder.path)
    assert init(folder.path, *options).exit_code == exit_code
    assert contents(folder.path) == before


@pytest.mark.parametrize(
    "options",
    [
        ["--name", "a/b"],
        ["--machine", "../a"],
        ["--machine", ".a"],
        ["--machine", "_gateway"],
        ["--source", "192.0.2.10"],
        ["--broker", "mqtt://u:hunter2@h"],
    ],
)
def test_a_bad_option_writes_nothing(tmp_path, options):
    result = init(tmp_path, *options)
    assert (result.exit_code, contents(tmp_path)) == (2, {})
    assert options[0] in result.stderr
    assert "hunter2" not in result.output


def test_a_file_has_its_name_only_once_it_is_on_disk(folder, monkeypatch):
    def lose_power(_descriptor):
        raise OSError("the power is off")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lose_power)
        assert init(folder.path, "--machine", "fan").exit_code == 1
    assert [machine.name for machine in folder.load().machines] == ["pump-1"]
    assert init(folder.path, "--machine", "fan").exit_code == 0
    assert [path.name for path in folder.path.glob("machines/*fan*")] == ["fan.toml"]
