"""The real install.sh replaces a real daemon, while a stand-in plays systemd."""

import os
import shutil
import signal
import sysconfig
import zipfile
from pathlib import Path

import pytest

from offnorm.config.settings import GATEWAY_MACHINE
from offnorm.control import ask_status
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.e2e.plant import LEVEL, story, tank, uplink
from tests.install.bundles import CRASH, with_code
from tests.install.scratch import AS_ROOT, Scratch
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.contract import validator

pytestmark = pytest.mark.timeout(600)

RAISED, CLEARED = ("limit", "raised"), ("limit", "cleared")
CONVERTS = {"store/chunks.py": "\nMIGRATIONS.append(lambda db: None)\n"}
FAULTS = {
    "crashed": CRASH.format(True),
    "does not reach the broker": "Upstream.start = lambda *_: None",
    "raised an alarm": "DataFolder.problem = property(lambda _: 'no', lambda *_: None)",
    "cannot read tank-1": (
        "from offnorm_drivers.modbus import connection\n"
        "def _refuse(*_): raise connection.LineDownError('no')\n"
        "connection._open_socket = _refuse"
    ),
}


@pytest.fixture(scope="session")
def slim(bundle):
    """offnorm's own wheel is installed for real. To save minutes its dependencies are borrowed,
    and pip is unpacked, so that it need not be compiled at each run."""
    copy = with_code(bundle, bundle.with_name("slim"), {})
    (copy / "requirements.lock").unlink()
    (copy / "requirements.lock").touch()
    [pip] = copy.glob("wheels/pip-*.whl")
    with zipfile.ZipFile(pip) as packed:
        pip.unlink()
        packed.extractall(pip)
    return copy


@pytest.fixture(scope="session")
def borrowed(tmp_path_factory):
    """The path on which each version finds its dependencies, and a quicker compileall."""
    folder = tmp_path_factory.mktemp("compiled")
    shutil.copyfile(Path(__file__).with_name("caching_compileall.py"), folder / "compileall.py")
    return f"{folder}:{sysconfig.get_path('purelib')}"


@pytest.fixture
def units():
    return {1: Unit(), 2: Unit()}


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, persistence=True) as mosquitto:
        yield mosquitto


@pytest.fixture
def site(slim, borrowed, tmp_path, units, broker):
    site = Scratch(tmp_path / "root", PYTHONPATH=borrowed).with_a_service()
    site.install(slim)
    settings = f'name = "hall-a"\ndata_dir = "{tmp_path / "data"}"\n{uplink(broker.url)}'
    (site.config / "gateway.toml").write_text(settings)
    with Server(units, "tcp") as server:
        for unit in units:
            (site.config / f"machines/tank-{unit}.toml").write_text(tank(server.url, unit))
        site.systemctl("start")
        try:
            wait_until(lambda: status(site).health == "ok")
            yield site
        finally:
            site.systemctl("stop")
            print((site.root / "log").read_text())


def status(site):
    return ask_status(site.root.with_name("data"))


def set_level(site, units, unit, level):
    units[unit].set(LEVEL, level)
    wait_until(lambda: bool(status(site).machines[unit - 1].alarms) == (level > 70))


def await_trial(installer):
    assert any("is watched" in line for line in installer.stdout)


def test_only_a_version_that_works_replaces_the_running_one(site, slim, tmp_path):
    [old] = site.releases()
    with site.installer(slim, "--trial", "2") as installer:
        await_trial(installer)
        assert old in site.releases()
        if not AS_ROOT:  # fakeroot itself would not outlast it
            installer.send_signal(signal.SIGHUP)
        assert "The service is running it" in installer.stdout.read()
    [new] = site.releases()
    assert new != old
    assert not (tmp_path / "data/before-upgrade").exists()

    for cause, code in FAULTS.items():
        wait_until(lambda: status(site).health == "ok")
        spoiled = with_code(slim, tmp_path / cause, {"daemon/service.py": code})
        said = site.install(spoiled, "--trial", "1", succeeds=False)
        assert cause in said
        assert "The previous version stays in use" in said
        assert site.releases() == [new]
    assert site.json("status")["running"]


def test_what_would_keep_the_service_down_is_refused_while_it_runs(site, slim):
    pid, before = site.systemctl("show"), site.releases()
    (site.config / "machines/typo.toml").write_text("[signls]")
    assert "machines/typo.toml" in site.install(slim, succeeds=False)
    (site.config / "machines/typo.toml").unlink()

    (site.root / "home").mkdir()
    (site.root / "home/password").touch()
    with (site.config / "gateway.toml").open("a") as settings:
        settings.write(f'username = "u"\npassword_file = "{site.root}/home/password"\n')
    (drop_ins := site.root / "etc/systemd/system/offnorm.service.d").mkdir()
    (drop_ins / "override.conf").write_text("[Service]\nLoadCredential=ca:/etc/credstore/ca\n")
    (site.config / "machines/notes.md").touch(0o600)
    (site.config / "machines/tank-2.toml").chmod(0o600)
    said = site.install(slim, succeeds=False)
    assert "home/password: the service does not see /home" in said
    assert "/etc/credstore/ca is missing" in said
    assert said.count("may not read it") == (os.geteuid() == 0)  # fakeroot cannot change user
    assert (site.systemctl("show"), site.releases()) == (pid, before)


def test_a_rollback_loses_no_event_and_no_reading(site, slim, tmp_path, units, broker):
    heard = broker.record("offnorm/+/+/event", lasting=True)
    set_level(site, units, 1, 80)
    wait_until(heard.json)
    broker.stop()
    stored = set(site.offnorm("export", "tank-1").splitlines())
    crashing = {"daemon/service.py": CRASH.format("99 in block.values")}
    with site.installer(with_code(slim, tmp_path / "new", crashing), "--trial", "60") as installer:
        await_trial(installer)
        set_level(site, units, 1, 10)
        for level in (80, 10, 80):
            set_level(site, units, 2, level)
        units[1].set(LEVEL, 99)
        assert "rolled back" in installer.stdout.read()
    broker.start()
    for level in (99, 10):
        set_level(site, units, 1, level)
    set_level(site, units, 2, 10)

    def events(machine):
        return list({e["id"]: e for e in heard.json(f"offnorm/+/{machine}/event")}.values())

    for machine, alarms in {"tank-1": 2, "tank-2": 3}.items():
        wait_until(
            lambda m=machine, n=alarms: story(events(m)) == [RAISED, CLEARED] * n, timeout=90
        )
        assert [event["seq"] for event in events(machine)] == [*range(1, len(events(machine)) + 1)]
        for event in events(machine):
            validator("event").validate(event)
    assert events(GATEWAY_MACHINE) == []
    assert "upgrade was rolled back" in events("tank-2")[3]["message"]
    assert site.offnorm("alarms").count("cleared") == 5
    assert set(site.offnorm("export", "tank-1").splitlines()) > stored


def test_the_previous_version_is_kept_for_as_long_as_there_is_doubt(site, slim, tmp_path, broker):
    sensor = f'[sources.air]\nurl = "{broker.url}"\n[signals.t]\ntopic = "t"\n'
    (site.config / "machines/slow.toml").write_text(sensor)
    site.offnorm("reload")
    wait_until(lambda: broker.publish("t", "1") or status(site).health == "ok")
    [old], converting = site.releases(), with_code(slim, tmp_path / "new", CONVERTS)

    assert "Nothing has come from slow" in site.install(converting, "--trial", "1")
    assert len(site.releases()) == 2
    site.install(slim, "--roll-back")
    assert site.releases() == [old]
    assert (tmp_path / "data/failed-upgrade/readings.db").exists()
    assert site.json("status")["running"]

    for unit in (1, 2):  # so that neither version has any reading
        (site.config / f"machines/tank-{unit}.toml").unlink()
    site.systemctl("stop")
    assert "Nothing has come from slow" in site.install(converting, "--trial", "1")
    site.systemctl("stop")
    assert len(site.releases()) == 2
    site.install(slim, "--finish", "--trial", "1")
    [new] = site.releases()
    assert new != old
    assert site.json("status")["running"]
