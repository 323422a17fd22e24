"""The daemon under the conditions that systemd and a gateway set."""

import os
import re
import resource
import subprocess

import pytest

from offnorm.config.sources import MAX_ENDPOINTS
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.config.folders import ConfigFolder
from tests.e2e.plant import LEVEL, story, tank, uplink
from tests.support.daemon import OFFNORM, Daemon, offnorm, patched
from tests.support.mosquitto import Mosquitto
from tests.support.serial import SerialPair
from tests.support.waiting import free_port, wait_until


@pytest.fixture
def flooded_tank():
    unit = Unit()
    unit.set(LEVEL, 80)
    with Server({1: unit}, "tcp") as server:
        yield {"tank": tank(server.url)}


def test_a_reload_fails_whenever_the_old_config_stays(tmp_path, flooded_tank):
    with Daemon(tmp_path, flooded_tank) as daemon:
        settings = daemon.config / "gateway.toml"
        good, env = settings.read_text(), os.environ | {"MAINPID": str(daemon.process.pid)}
        for bad, cause in {
            good.replace("hall-a", "hall-b"): "name: a change needs a restart",
            good.replace('/data"', '/elsewhere"'): "No daemon is running",
            good + "[storage]\nkep = 1": "storage.kep",
            "name = ": "not valid TOML",
        }.items():
            settings.write_text(bad)
            refused = offnorm("reload", "--config", daemon.config, check=False, env=env)
            assert (refused.returncode > 0, cause in refused.stderr) == (True, True)
            wait_until(lambda: story(daemon.printed())[-1:] == [("gateway", "raised")])
            settings.write_text(good)
            daemon.run("reload")
            assert not daemon.json("status")["alarms"]
        daemon.write_machine("second", flooded_tank["tank"])
        daemon.run("reload")
        assert len(daemon.json("status")["machines"]) == 2


def test_every_line_for_the_journal_has_its_priority(tmp_path, flooded_tank):
    unreachable = uplink(f"mqtt://127.0.0.1:{free_port()}")
    with Daemon(tmp_path, flooded_tank, unreachable, env={"JOURNAL_STREAM": "8:1"}) as daemon:
        daemon.write_machine("tank", flooded_tank["tank"] + "hihg = 1\n")
        daemon.reload()
        wait_until(lambda: "unreachable" in daemon.log())
    assert all(re.match(r"<\d>", line) for line in daemon.log().splitlines())
    for priority, text in (6, "watching"), (4, "unreachable"), (3, "hihg"):
        assert re.search(f"(?m)^<{priority}>.*{text}", daemon.log())


@pytest.mark.parametrize("key", ["password_file", "ca_file"])
@pytest.mark.parametrize("others_loaded", [False, True])
def test_a_missing_credential_is_named_and_watching_goes_on(
    tmp_path, flooded_tank, key, others_loaded
):
    login = uplink(f"mqtts://u@127.0.0.1:{free_port()}") + f'{key} = "credential:secret"\n'
    env = {"CREDENTIALS_DIRECTORY": str(tmp_path)} if others_loaded else {}
    with Daemon(tmp_path, flooded_tank, login, env=env) as daemon:
        wait_until(lambda: [event.kind for event in daemon.committed()] == ["limit"])
        assert "add LoadCredential=secret" in daemon.run("status").stdout


def test_ports_and_brokers_work_beyond_1024_open_files(tmp_path):
    crowded = (
        "import os, resource\n"
        "most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most))\n"
        "from offnorm.daemon import service\n"
        "run = service.run\n"
        "service.run = lambda *given: [os.dup(2) for _ in range(1100)] and run(*given)"
    )
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 1200
    unit = Unit()
    unit.set(LEVEL, 80)
    with (
        SerialPair(tmp_path) as pair,
        Server({1: unit}, "rtu", device=pair.far),
        Mosquitto(tmp_path) as broker,
    ):
        heard = broker.record("offnorm/+/tank/event")
        daemon = Daemon(tmp_path, {"tank": tank(f"modbus-rtu://{pair.near}")}, uplink(broker.url))
        try:
            daemon.start(command=patched(crowded))
            wait_until(lambda: ("limit", "raised") in story(heard.json()))
        finally:
            daemon.kill()


def test_check_refuses_more_endpoints_than_the_unit_allows(tmp_path):
    def machine(endpoints):
        return "".join(
            f'[sources.s{n}]\nurl = "modbus-tcp://127.0.0.1:{n + 1}"\n'
            f'[signals.x{n}]\nsource = "s{n}"\naddress = 0\n'
            for n in range(endpoints)
        )

    folder = ConfigFolder(tmp_path).machine(machine(MAX_ENDPOINTS)).machine(machine(9), "shared")
    assert len(folder.load().machines) == 2
    assert "serves at most 1000" in folder.machine(machine(MAX_ENDPOINTS + 1)).problems()


@pytest.mark.parametrize(
    ("locked", "command"),
    [
        ("machines/pump-1.toml", "check"),
        ("machines", "check"),
        ("templates", "check"),
        ("tls", "check"),
        ("secrets", "check"),
        (".", "status"),
        ("data", "alarms"),
    ],
)
def test_a_denial_is_not_taken_for_absence(tmp_path, locked, command):
    folder = ConfigFolder(tmp_path / "config").write("tls/key", "").write("data/state.db", "")
    folder.write("templates/pump.toml", (folder.path / "machines/pump-1.toml").read_text())
    folder.write("secrets/password", "")
    login = 'password_file = "secrets/password"' if locked == "secrets" else 'ca_file = "tls/key"'
    folder.machine('template = "pump"').gateway(
        f'data_dir = "data"\n{uplink("mqtts://u@h")}{login}'
    )
    (tmp_path / "sitecustomize.py").write_text(  # what Python 3.14 does
        "import os.path as p\nfrom pathlib import Path\n"
        "Path.exists, Path.is_file, Path.is_dir = p.exists, p.isfile, p.isdir"
    )
    (folder.path / locked).chmod(0)
    try:
        said = subprocess.run(  # in a namespace where not even root may read it
            ["unshare", "--user", OFFNORM, command, "--config", folder.path],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
            check=False,
        ).stderr
    finally:
        (folder.path / locked).chmod(0o700)
    assert "permission denied" in said.lower()
    assert "Traceback" not in said
