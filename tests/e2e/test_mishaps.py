"""Files that vanish or go back in time, and a gateway that moves. No alarm may be left standing."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from offnorm.alarms.orders import Order
from offnorm.control import give_order
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.e2e.plant import LEVEL, story, tank, uplink
from tests.faults.rig import RiggedDaemon
from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import EVENTS, retained

RAISED, CLEARED = ("limit", "raised"), ("limit", "cleared")


class Site(ExitStack):
    """A tank that is over its limit."""

    def __init__(self, folder, make_daemon=Daemon):
        super().__init__()
        self.unit = Unit()
        self.unit.set(LEVEL, 80)
        self.machine = tank(self.enter_context(Server({1: self.unit}, "tcp")).url)
        self.broker = self.enter_context(Mosquitto(folder))
        self.heard = self.broker.record(EVENTS)
        self.daemon = make_daemon(folder, {"tank": self.machine}, uplink(self.broker.url))
        self.push(self.daemon)

    def start(self):
        self.daemon.start()
        self.wait_for(RAISED)
        return self.daemon

    def events(self, machine="tank", gateway="+"):
        events = self.heard.json(f"offnorm/{gateway}/{machine}/event")
        return list({event["id"]: event for event in events}.values())

    def wait_for(self, *steps, **where):
        wait_until(lambda: story(self.events(**where)) == list(steps), steps)

    def notice(self):
        return wait_until(lambda: self.events("_gateway"), "a gateway alarm")[0]["message"]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.mark.parametrize("broken", ["machines/tank.toml", "gateway.toml"])
def test_a_kill_after_a_refused_reload_leaves_the_last_good_config_running(site, broken):
    daemon = site.start()
    path = daemon.config / broken
    good = path.read_text()
    path.write_text(good + "[oops")
    daemon.reload()
    daemon.kill()
    site.unit.set(LEVEL, 10)
    daemon.start()
    site.wait_for(RAISED, CLEARED)
    assert "refused" in daemon.status().alarms[0].message
    path.write_text(good)
    daemon.reload()
    site.wait_for(("gateway", "raised"), ("gateway", "cleared"), machine="_gateway")
    daemon.stop()
    path.write_text(good + "[oops")
    assert daemon.run("run", check=False).returncode == 2


@pytest.mark.parametrize("then", ["stop", "wait"])
def test_a_folder_that_is_deleted_under_the_daemon_loses_no_alarm(site, then):
    daemon = site.start()
    shutil.rmtree(daemon.data_dir)
    if then == "stop":
        daemon.stop()
        daemon.start()
    site.unit.set(LEVEL, 10)
    site.wait_for(RAISED, CLEARED)
    wait_until(lambda: (status := daemon.status()) and status.health == "ok")
    assert [event.id for event in daemon.committed()] == [event["id"] for event in site.events()]


def test_a_folder_that_is_lost_while_stopped_is_made_up_for_from_the_broker(site):
    daemon = site.start()
    daemon.stop()
    shutil.rmtree(daemon.data_dir)
    site.unit.set(LEVEL, 10)
    daemon.start()
    site.wait_for(RAISED, CLEARED)
    raised, cleared = site.events()
    assert (cleared["alarm"], cleared["seq"]) == (raised["alarm"], 2)
    assert "lost or restored" in site.notice()


def test_a_folder_that_is_mounted_late_takes_over_from_its_stand_in(site, tmp_path):
    daemon, disk = site.start(), tmp_path / "disk"
    daemon.stop()
    away = daemon.data_dir.rename(tmp_path / "away")
    daemon.data_dir.symlink_to(disk)
    site.unit.set(LEVEL, 10)
    daemon.start()
    assert "cannot be used" in site.notice()
    away.rename(disk)
    site.wait_for(RAISED, CLEARED)
    site.wait_for(("gateway", "raised"), ("gateway", "cleared"), machine="_gateway")
    assert daemon.status().health == "ok"


def test_alarms_pass_while_the_folder_is_read_only_and_are_kept_afterwards(tmp_path):
    with Site(tmp_path, RiggedDaemon) as site:
        daemon = site.start()

        def remount(mode):
            command = [*daemon.disk.enter, "mount", "-o", f"remount,{mode}", daemon.disk.path]
            subprocess.run(command, check=True)

        daemon.stop()
        remount("ro")
        site.unit.set(LEVEL, 10)
        daemon.start(wait=False)
        site.wait_for(RAISED, CLEARED)
        assert "read-only" in site.notice()
        remount("rw")
        site.wait_for(("gateway", "raised"), ("gateway", "cleared"), machine="_gateway")
        daemon.stop()
        assert [e.id for e in daemon.committed("tank")] == [e["id"] for e in site.events()]


def test_alarms_pass_when_even_the_reserve_is_spent(tmp_path):
    with Site(tmp_path, RiggedDaemon) as site:
        daemon = site.start()
        daemon.disk.fill()  # first, or the daemon may make itself another reserve
        (daemon.data_dir / "reserve").unlink()
        daemon.disk.fill()
        for number in range(1000):
            order = Order(id=str(number), action="test-alarm", by="x" * 5000, machine="tank")
            if "restart may undo" in give_order(daemon.data_dir, order).message:
                break
            daemon.disk.fill()
        wait_until(lambda: story(site.events()).count(("test", "raised")) == number + 1, "alarms")
        wait_until(lambda: "cannot be used" in str(site.events("_gateway")), "the stand-in")
        daemon.disk.free()
        wait_until(daemon.status, "the return to the folder")
        daemon.stop()
        assert {e["id"] for e in site.events()} <= {e.id for e in daemon.committed("tank")}


def test_a_renamed_gateway_clears_its_old_name(site):
    daemon = site.start()
    daemon.stop()
    daemon.name = "hall-b"
    daemon.write_gateway(uplink(site.broker.url))
    daemon.start()
    site.wait_for(RAISED, CLEARED, RAISED)
    assert [event["gateway"] for event in site.events()] == ["hall-a", "hall-a", "hall-b"]
    assert retained(site.broker, "offnorm/hall-a/#") == {}


def test_a_twin_raises_an_alarm_and_withdraws_none(site, tmp_path):
    site.start()
    calm = site.machine.replace("high = 70", "high = 90")
    with Daemon(tmp_path / "twin", {"tank": calm}, uplink(site.broker.url)) as twin:
        wait_until(lambda: len(site.events("_gateway")) == 2, "an alarm from each")
        assert "also named" in site.notice()
        twin.stop()
    wait_until(lambda: ("gateway", "cleared") in story(site.events("_gateway")))
    assert story(site.events()) == [RAISED]


def test_a_renamed_clone_leaves_its_original_alone(site, tmp_path):
    original = site.start()
    original.stop()
    clone = Daemon(tmp_path / "clone", {"tank": site.machine}, uplink(site.broker.url), "hall-b")
    shutil.copytree(original.data_dir, clone.data_dir)
    original.start()
    wait_until(lambda: original.status().uplink.connected)
    site.enter_context(clone)
    site.wait_for(RAISED, gateway="hall-b")
    assert "-old " in site.broker.log()
    assert [event["event"] for event in site.events(gateway="hall-a")] == ["raised"]


def test_an_alarm_moves_with_the_gateway_to_another_broker_and_back(site, tmp_path):
    daemon = site.start()
    other = site.enter_context(Mosquitto(tmp_path))
    there = other.record(EVENTS)
    daemon.write_gateway(uplink(other.url))
    daemon.reload()
    site.wait_for(RAISED, CLEARED)
    wait_until(lambda: story(there.json()) == [RAISED] and not retained(site.broker))
    daemon.write_gateway(uplink(site.broker.url))
    daemon.reload()
    site.wait_for(RAISED, CLEARED, RAISED)
    wait_until(lambda: story(there.json()) == [RAISED, CLEARED])


def test_another_address_of_the_same_broker_withdraws_nothing(site):
    daemon = site.start()
    daemon.write_gateway(uplink(f"mqtt://127.0.0.1:{site.broker.open_port}"))
    daemon.reload()
    wait_until(lambda: "-old disconnected" in site.broker.log(), "the look at the old address")
    assert story(site.events()) == [RAISED]
    assert b"above its high limit" in retained(site.broker)["offnorm/hall-a/tank/state"]


def test_an_operators_name_stays_text_in_the_log(site):
    daemon = site.start()
    by = "ana\nERROR forged \x1b[2J"
    give_order(daemon.data_dir, Order(id="1", action="test-alarm", by=by, machine="tank"))
    assert "forged" in daemon.log()
    assert "\x1b" not in daemon.log()
    assert "\nERROR" not in daemon.log()
