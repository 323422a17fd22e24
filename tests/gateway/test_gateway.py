"""One gateway's life under a real systemd. The tests are its steps, and run in order."""

import json
import time

import pytest

from offnorm.config.settings import GATEWAY_MACHINE
from offnorm.config.sources import MAX_ENDPOINTS
from tests.e2e.plant import LEVEL, story
from tests.gateway.conftest import FATAL
from tests.gateway.machine import SERIAL_PORT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(1800)

RAISED, CLEARED = ("limit", "raised"), ("limit", "cleared")
TANKS = {"tank-1": 1, "tank-2": 2}
SETTINGS = "/etc/offnorm/gateway.toml"
DROP_IN = "/etc/systemd/system/offnorm.service.d/override.conf"
# The plant's consumer, whose lasting session misses nothing while the broker restarts.
SCADA = """[Unit]
PartOf=mosquitto.service
After=mosquitto.service
[Service]
ExecStart=mosquitto_sub -h 127.0.0.1 -c -i scada -q 1 -t offnorm/+/+/event
StandardOutput=append:/var/log/events
"""


def eventually(condition, what):
    return wait_until(lambda: condition() or time.sleep(2), what, timeout=600)


def status(gateway):
    return json.loads(gateway.run("offnorm status --json || true"))


def shown(gateway, name):
    return gateway.run(f"systemctl show --value --property {name} offnorm")


def heard(gateway, machine):
    """In order, and each once, as a consumer takes them."""
    events = (json.loads(line) for line in gateway.run("cat /var/log/events").splitlines())
    return list({event["id"]: event for event in events if event["machine"] == machine}.values())


def limits(events):
    return [step for step in story(events) if step[0] == "limit"]


def standing(gateway):
    machines = status(gateway)["machines"]
    return {m["name"] for m in machines if any(a["kind"] == "limit" for a in m["alarms"])}


def set_level(gateway, units, machine, level):
    units[TANKS[machine]].set(LEVEL, level)
    eventually(lambda: (machine in standing(gateway)) == (level > 70), f"{machine} at {level}")


def wait_well(gateway):
    eventually(lambda: status(gateway)["health"] == "ok", "health")


def wait_delivered(gateway):
    gateway.run("systemctl start mosquitto scada")
    wait_well(gateway)
    eventually(lambda: not status(gateway)["queued_events"], "the queue to empty")


def readings(gateway):
    return set(gateway.run("offnorm export tank-1").splitlines())


def commission(gateway, bundle, name):
    gateway.run(f"PIP_COMPILE=0 /media/{bundle}/install.sh")  # which saves 0.1.0 minutes
    source = f"modbus-rtu://{SERIAL_PORT}"
    gateway.run(
        f"offnorm init --name {name} --broker mqtt://127.0.0.1 --machine tank-1 --source {source}"
    )
    for machine, unit in TANKS.items():
        gateway.write(
            f"/etc/offnorm/machines/{machine}.toml",
            f'[sources.bus]\nurl = "{source}"\nunit_id = {unit}\npoll = "2s"\ntimeout = "5s"\n'
            '[signals.level]\naddress = 0\ntype = "float32"\nhigh = 70\n',
        )
    gateway.run("offnorm check && : >/var/log/events && systemctl enable --now offnorm")


def start_upgrade(gateway, bundle):
    """Returns once the new version is on trial."""
    gateway.run(f"(/media/{bundle}/install.sh --trial 120; echo exit $?) >/run/upgrade 2>&1 &")
    said = eventually(
        lambda: gateway.attempt("grep -E 'is watched|^exit' /run/upgrade")[1], "a trial"
    )
    assert "is watched" in said, gateway.run("cat /run/upgrade")


def releases(gateway):
    return gateway.run("ls /opt/offnorm/releases").split()


def test_a_bundle_installs_and_the_service_is_ready_once_started(gateway, units):
    assert gateway.attempt("ls /bin/kill")[0] != 0
    assert gateway.run("ls /sys/class/net") == "lo"
    gateway.write("/etc/systemd/system/scada.service", SCADA)
    gateway.run("systemctl start mosquitto scada")
    units[1].set(LEVEL, 12.5)
    commission(gateway, "new", "hall-a")
    assert status(gateway)["running"]
    assert int(gateway.run("du -s -B1 /opt/offnorm").split()[0]) < 130e6


def test_a_serial_port_is_read_from_inside_the_sandbox(gateway, units):
    wait_well(gateway)
    assert status(gateway)["machines"][0]["signals"][0]["value"] == 12.5
    set_level(gateway, units, "tank-1", 80)
    set_level(gateway, units, "tank-1", 10)
    eventually(lambda: limits(heard(gateway, "tank-1")) == [RAISED, CLEARED], "both events")


def test_a_reload_takes_a_good_config_and_fails_on_any_other(gateway):
    pid, before = shown(gateway, "MainPID"), status(gateway)["config_hash"]
    gateway.run("sed -i 's/high = 70/high = 71/' /etc/offnorm/machines/tank-2.toml")
    gateway.run(f"systemctl reload offnorm && cp {SETTINGS} /run/good.toml")
    assert status(gateway)["config_hash"] != before
    for edit in ("s/hall-a/hall-b/", "s/^name =/name/"):
        gateway.run(f"sed -i '{edit}' {SETTINGS}")
        assert gateway.attempt("systemctl reload offnorm")[0] != 0
        eventually(
            lambda: story(heard(gateway, GATEWAY_MACHINE))[-1:] == [("gateway", "raised")], "it"
        )
        gateway.run(f"cp /run/good.toml {SETTINGS} && systemctl reload offnorm")
        eventually(
            lambda: story(heard(gateway, GATEWAY_MACHINE))[-1] == ("gateway", "cleared"), "it"
        )
    assert shown(gateway, "MainPID") == pid
    warnings = gateway.run("journalctl -u offnorm -p warning")
    assert "name: a change needs a restart" in warnings
    assert "keeping the old config" in warnings
    assert "watching 2 signal(s)" not in warnings


def test_the_watchdog_replaces_a_hung_daemon(gateway):
    assert shown(gateway, "NRestarts") == "0"
    gateway.run(f"kill -STOP {shown(gateway, 'MainPID')}")
    eventually(lambda: shown(gateway, "NRestarts") == "1", "a restart")
    wait_well(gateway)
    assert "Watchdog timeout" in gateway.run("journalctl -u offnorm")


def test_a_power_cut_loses_no_queued_alarm(gateway, units):
    gateway.run("systemctl stop mosquitto && sync")
    for level in (80, 10, 80):
        set_level(gateway, units, "tank-2", level)
    gateway.cut_power()
    gateway.boot()
    assert status(gateway)["queued_events"] >= 3
    wait_delivered(gateway)
    set_level(gateway, units, "tank-2", 10)
    eventually(lambda: limits(heard(gateway, "tank-2")) == [RAISED, CLEARED] * 2, "all four")


def test_a_missing_credential_is_named_and_watching_goes_on(gateway):
    gateway.run(f"cp {SETTINGS} /run/good.toml")
    login = 'url = "mqtt://u@127.0.0.1"\npassword_file = "credential:uplink"\n'
    gateway.write(SETTINGS, f'name = "hall-a"\n[uplink]\n{login}')
    for drop_in in ("", "LoadCredential=uplink"):
        gateway.write(DROP_IN, f"[Service]\n{drop_in}\n")
        gateway.run("systemctl daemon-reload && systemctl restart offnorm")
        eventually(lambda: 'no credential "uplink"' in gateway.run("offnorm status"), "the cause")
        eventually(lambda: status(gateway)["counts"]["readings"], "readings")
    gateway.write("/etc/credstore/uplink", "secret")
    gateway.run("systemctl restart offnorm")
    wait_well(gateway)
    gateway.run(f"cp /run/good.toml {SETTINGS} && rm {DROP_IN} && systemctl daemon-reload")


def test_the_unit_allows_the_most_endpoints_that_check_does(gateway):
    closed_ports = "".join(
        f'sources.s{n} = {{ url = "modbus-tcp://127.0.0.1:{10_000 + n}", poll = "5m" }}\n'
        f'signals.x{n} = {{ source = "s{n}", address = 0 }}\n'
        for n in range(MAX_ENDPOINTS - 1)
    )
    gateway.write("/etc/offnorm/machines/many.toml", closed_ports)
    gateway.run("systemctl restart offnorm")
    eventually(lambda: (status(gateway)["uplink"] or {}).get("connected"), "the uplink")
    assert int(shown(gateway, "TasksCurrent")) > MAX_ENDPOINTS
    assert shown(gateway, "NRestarts") == "0"


def test_the_released_version_takes_its_place(gateway):
    gateway.run("systemctl disable --now offnorm")
    gateway.run("rm -r /opt/offnorm /usr/local/bin/offnorm /etc/offnorm /var/lib/offnorm")
    gateway.run("rm /etc/systemd/system/offnorm.service")
    commission(gateway, "released", "hall-c")
    wait_well(gateway)


def test_a_file_that_the_service_may_not_read_stops_an_upgrade_before_it_begins(gateway):
    pid, before = shown(gateway, "MainPID"), releases(gateway)
    gateway.run("chmod 600 /etc/offnorm/machines/tank-2.toml")
    code, said = gateway.attempt("/media/new/install.sh")
    assert (code, "tank-2.toml: the service may not read it" in said) == (1, True), said
    assert (shown(gateway, "MainPID"), releases(gateway)) == (pid, before)
    gateway.run("chmod 640 /etc/offnorm/machines/tank-2.toml")


def test_a_rollback_leaves_the_released_version_its_data_and_every_alarm(gateway, units):
    gateway.run("systemctl stop mosquitto")
    set_level(gateway, units, "tank-1", 80)
    before, stored = releases(gateway), readings(gateway)
    start_upgrade(gateway, "crashing")
    for level in (80, 10, 80):
        set_level(gateway, units, "tank-2", level)
    units[1].set(LEVEL, FATAL)
    eventually(lambda: "exit" in gateway.run("cat /run/upgrade"), "the rollback")
    assert gateway.run("cat /run/upgrade").endswith("rolled back.\nexit 1")
    assert releases(gateway) == before
    eventually(lambda: standing(gateway) == set(TANKS), "both alarms")
    assert readings(gateway) > stored
    assert "tank-2" in gateway.run("offnorm alarms --journal && offnorm alarms")
    wait_delivered(gateway)  # which also shows that no gateway alarm tells of lost baselines
    set_level(gateway, units, "tank-1", 10)
    set_level(gateway, units, "tank-2", 10)
    for machine, times in {"tank-1": 1, "tank-2": 3}.items():  # one was withdrawn and raised again
        eventually(
            lambda m=machine, n=times: limits(heard(gateway, m)) == [RAISED, CLEARED] * n, "all"
        )
        numbers = [event["seq"] for event in heard(gateway, machine)]
        assert numbers == list(range(1, len(numbers) + 1))


def test_an_upgrade_from_the_released_version_with_busybox_for_tools(gateway, units):
    set_level(gateway, units, "tank-1", 80)
    before, stored = releases(gateway), readings(gateway)
    gateway.run("mkdir /run/tools && busybox --install -s /run/tools")
    gateway.run("PATH=/run/tools:$PATH busybox sh /media/new/install.sh")
    [release] = releases(gateway)
    assert release not in before
    assert "before-upgrade" not in gateway.run("ls /var/lib/offnorm")
    assert readings(gateway) > stored
    set_level(gateway, units, "tank-1", 10)
    eventually(lambda: limits(heard(gateway, "tank-1")) == [RAISED, CLEARED] * 2, "one more alarm")
    assert heard(gateway, GATEWAY_MACHINE) == []


def test_an_upgrade_that_a_power_cut_interrupts_can_be_undone(gateway, units):
    before = releases(gateway)
    gateway.run("systemctl stop mosquitto")
    start_upgrade(gateway, "new")
    set_level(gateway, units, "tank-1", 80)
    gateway.cut_power()
    gateway.boot()
    assert status(gateway)["running"]
    gateway.run("/media/new/install.sh --roll-back")
    assert releases(gateway) == before
    eventually(lambda: standing(gateway) == {"tank-1"}, "the alarm to be raised again")
    wait_delivered(gateway)
    set_level(gateway, units, "tank-1", 10)
    eventually(lambda: limits(heard(gateway, "tank-1")) == [RAISED, CLEARED] * 4, "all")
    assert heard(gateway, GATEWAY_MACHINE) == []
