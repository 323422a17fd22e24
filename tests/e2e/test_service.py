"""The daemon as systemd and an administrator meet it."""

import json
import socket
import sqlite3
import stat
from pathlib import Path

import pytest

from offnorm.alarms.orders import Order
from offnorm.control import give_order, socket_address
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.e2e.plant import LEVEL, states, story, tank, uplink
from tests.support.certificates import Authority
from tests.support.daemon import Daemon, patched
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import free_port, wait_until

RAISED, CLEARED = ("limit", "raised"), ("limit", "cleared")


@pytest.fixture
def unit():
    return Unit()


@pytest.fixture
def url(unit):
    with Server({1: unit}, "tcp") as server:
        yield server.url


@pytest.fixture
def systemd(tmp_path):
    name = f"offnorm-test-{tmp_path.name}-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        listener.settimeout(60)
        yield listener, {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "2000000"}


def test_unreachable_peers_never_stop_the_watchdog_and_are_logged_once(tmp_path, systemd):
    listener, env = systemd
    machines = {"tank": tank(f"modbus-tcp://127.0.0.1:{free_port()}")}
    with Daemon(tmp_path, machines, uplink(f"mqtt://127.0.0.1:{free_port()}"), env=env) as daemon:
        assert listener.recv(100) == b"READY=1"
        while not daemon.committed():
            assert listener.recv(100) == b"WATCHDOG=1"
        status = daemon.json("status")
        assert (status["health"], status["queued_events"]) == ("degraded", 1)
        assert "refused" in daemon.committed()[0].message
        daemon.stop()
        wait_until(lambda: listener.recv(100) == b"STOPPING=1")
        assert len(daemon.log().splitlines()) <= 6


def test_a_dead_worker_ends_the_daemon_so_that_systemd_restarts_it(tmp_path, url, systemd):
    listener, env = systemd
    daemon = Daemon(tmp_path, {"tank": tank(url)}, env=env)
    crash = "from offnorm.daemon.inbox import Inbox\nInbox.deliver = lambda *_: 1 / 0"
    daemon.start(command=patched(crash))
    try:
        assert daemon.process.wait(timeout=60) == 1
    finally:
        daemon.kill()
    assert "modbus worker has died" in daemon.log()
    assert listener.recv(100) == b"READY=1"


def test_the_daemon_does_not_import_the_heavy_libraries(tmp_path, url):
    daemon = Daemon(tmp_path, {"tank": tank(url)}, uplink(f"mqtt://127.0.0.1:{free_port()}"))
    report = "import atexit, sys\natexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    daemon.start(command=patched(report)).stop()
    imported = set(daemon.log().split())
    assert "numpy" in imported
    assert not imported & {"sklearn", "scipy", "pandas", "google.protobuf"}
    assert not imported & {"asyncio.tasks", "http.client", "dateutil.tz", "serial.serialutil"}


def test_a_slow_start_or_reload_is_not_taken_for_silence(tmp_path, url):
    slow = """
import time
from offnorm.engine.monitor import Monitor
make = Monitor.__init__
Monitor.__init__ = lambda *given: time.sleep(2.5) or make(*given)
"""

    def machine(poll):
        source = f'[sources.plc]\nurl = "{url}"\npoll = "{poll}"\n'
        return f'{source}[signals.level]\naddress = 0\nstale_after = "1s"\n'

    def has_read():
        return states(daemon) == {"tank/level": "learning"}

    daemon = Daemon(tmp_path, {"tank": machine("100ms")})
    try:
        daemon.start(command=patched(slow))
        wait_until(has_read)
        daemon.write_machine("tank", machine("150ms"))
        daemon.reload()
        daemon.stop()
    finally:
        daemon.kill()
    assert daemon.committed() == []


def test_openssl_is_loaded_only_once_tls_is_asked_for(tmp_path, url):
    def is_connected():
        return daemon.status().uplink.connected

    def has_openssl():
        return "libssl" in Path(f"/proc/{daemon.process.pid}/maps").read_text()

    authority = Authority(tmp_path)
    with Mosquitto(tmp_path, tls=authority) as broker:
        plain = uplink(f"mqtt://127.0.0.1:{broker.open_port}")
        with Daemon(tmp_path, {"tank": tank(url)}, plain) as daemon:
            wait_until(is_connected)
            assert not has_openssl()
            daemon.write_gateway(f'{uplink(broker.url)}ca_file = "{authority.ca_file}"\n')
            daemon.reload()
            wait_until(is_connected)
            assert has_openssl()


def test_a_second_daemon_is_refused_and_the_first_is_undisturbed(tmp_path, url):
    with Daemon(tmp_path, {"tank": tank(url)}) as daemon:
        second = daemon.run("run", check=False)
        assert (second.returncode, "already running" in second.stderr) == (1, True)
        assert daemon.json("status")["running"]


def test_a_daemon_that_is_down_never_looks_healthy(tmp_path, url, unit):
    unit.set(LEVEL, 80)
    with Daemon(tmp_path, {"tank": tank(url)}) as daemon:
        wait_until(daemon.printed)
    status = daemon.run("status", "--json", check=False)
    assert (status.returncode, json.loads(status.stdout)["health"]) == (1, "down")
    assert "above its high limit" in daemon.run("status", check=False).stdout
    assert "not running" in daemon.run("alarms").stderr
    assert "No daemon is running" in daemon.run("test-alarm", "tank", check=False).stderr


def test_state_replaced_by_text_is_set_aside_and_no_id_is_reused(tmp_path, url, unit):
    unit.set(LEVEL, 80)
    with Daemon(tmp_path, {"tank": tank(url)}) as daemon:
        wait_until(daemon.printed)
    (daemon.data_dir / "state.db").write_text("shopping list")
    with daemon:
        wait_until(lambda: len(daemon.printed()) == 3)
    first, notice, again = daemon.printed()
    assert (notice["kind"], "baselines are lost" in notice["message"]) == ("gateway", True)
    assert (first["id"] == again["id"], first["alarm"] == again["alarm"]) == (False, False)
    assert (daemon.data_dir / "state.db.damaged-1").read_text() == "shopping list"


@pytest.mark.parametrize("name", ["state.db", "readings.db"])
def test_data_from_a_newer_version_is_refused(tmp_path, url, name):
    daemon = Daemon(tmp_path, {"tank": tank(url)})
    daemon.start().stop()
    sqlite3.connect(daemon.data_dir / name).execute("PRAGMA user_version = 99").connection.close()
    refusal = daemon.run("run", check=False)
    assert refusal.returncode == 2
    assert f"{name} was written by a newer offnorm" in refusal.stderr


def test_a_bad_config_keeps_the_old_one_running_and_says_why(tmp_path, url, unit):
    with Daemon(tmp_path, {"tank": tank(url)}) as daemon:
        daemon.write_machine("tank", tank(url, more="hihg = 90\n"))
        daemon.reload()
        assert "hihg" in daemon.run("status").stdout
        unit.set(LEVEL, 80)
        wait_until(lambda: story(daemon.printed()) == [("gateway", "raised"), RAISED])
        daemon.write_machine("tank", tank(url, more="high = 90\n"))
        daemon.reload()
        wait_until(lambda: story(daemon.printed())[2:] == [CLEARED, ("gateway", "cleared")])


def test_a_reload_clears_a_removed_machine_upstream_and_keeps_the_rest(tmp_path, url, unit):
    unit.set(LEVEL, 80)
    with Mosquitto(tmp_path) as broker:
        heard = broker.record("offnorm/#")
        with Daemon(tmp_path, {"old": tank(url), "kept": tank(url)}, uplink(broker.url)) as daemon:
            wait_until(lambda: len(heard.json("offnorm/+/+/event")) == 2)
            (daemon.config / "machines/old.toml").rename(daemon.config / "machines/new.toml")
            daemon.reload()
            wait_until(lambda: heard.payloads("offnorm/+/old/state")[-1] == b"")
            wait_until(lambda: heard.json("offnorm/+/new/event"))
    stories = {
        name: story(heard.json(f"offnorm/+/{name}/event")) for name in ("old", "kept", "new")
    }
    assert stories == {"old": [RAISED, CLEARED], "kept": [RAISED], "new": [RAISED]}


def test_queued_events_outlast_reloads_and_reconnects(tmp_path, url):
    with Mosquitto(tmp_path) as broker, Link(broker.port) as link:
        heard = broker.record("offnorm/+/+/event")
        link.swallow()
        with Daemon(tmp_path, {"tank": tank(url)}, uplink(link.url)) as daemon:
            for number in range(100):
                order = Order(id=str(number), action="test-alarm", by="", machine="tank")
                assert give_order(daemon.data_dir, order).ok
            link.heal()
            link.drop_pubacks = True
            for turn in range(10):
                link.cut()
                daemon.write_gateway(uplink(link.url) + f'heartbeat = "{20 + turn}s"\n')
                daemon.reload()
            link.heal()
            link.cut()
            wait_until(lambda: len(daemon.committed()) == 200, "the test alarms to clear")
            sent = [event.id for event in daemon.committed()]
            wait_until(lambda: {event["id"] for event in heard.json()} == set(sent), timeout=90)
    assert list(dict.fromkeys(event["id"] for event in heard.json())) == sent


def test_operators_orders_reach_the_journal_and_a_shelf_outlasts_a_crash(tmp_path, url, unit):
    unit.set(LEVEL, 80)
    with Daemon(tmp_path, {"tank": tank(url)}) as daemon:
        alarm = wait_until(daemon.printed)[0]["alarm"]
        assert stat.S_IMODE((daemon.data_dir / "control.sock").stat().st_mode) == 0o660
        daemon.run("ack", alarm, "--by", "night shift", "--reason", "seen")
        daemon.run("shelve", "tank", "--for", "30m", "--limits")
        assert daemon.run("shelve", "tank", "--for", "8d", check=False).returncode == 2
    with daemon:
        assert "active, acknowledged, shelved" in daemon.run("alarms").stdout
        assert "shelved until" in daemon.run("status").stdout
        daemon.run("unshelve", "tank")
        daemon.run("relearn", "tank", "level")
        journal = daemon.json("alarms", "tank", "--journal")
        assert daemon.json("alarms", "--summary")["worst"][0]["signal"] == "level"
    assert [e["event"] for e in daemon.printed()] == [
        "raised",
        "acknowledged",
        "shelved",
        "unshelved",
    ]
    assert [entry["result"]["ok"] for entry in journal] == [True, True, False, True, True]
    assert journal[0]["order"]["by"].startswith("night shift (")


def test_junk_on_the_control_socket_is_refused_and_counted(tmp_path, url):
    with Daemon(tmp_path, {"tank": tank(url)}) as daemon:
        for junk in (b"hello", b'{"action": "ack"}', b'"\xff"', b"[" * 5000):
            with (
                socket_address(daemon.data_dir) as address,
                socket.socket(socket.AF_UNIX) as client,
            ):
                client.connect(address)
                client.sendall(junk + b"\n")
                assert not json.loads(client.recv(10_000))["ok"]
        assert daemon.json("status")["counts"]["local_orders_refused"] == 4
        assert daemon.json("alarms", "--journal") == []
