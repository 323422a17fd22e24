"""Field faults whose right result shows in alarms and status."""

import json

import pytest

from tests.modbus.rig import numbered_unit
from tests.support.daemon import Daemon
from tests.support.waiting import wait_until


def machine(url, unit_id=1, signal="address = 0"):
    source = f'url = "{url}"\nunit_id = {unit_id}\npoll = "200ms"\ntimeout = "200ms"'
    return f"[sources.plc]\n{source}\n[signals.level]\n{signal}\n"


def test_one_dead_unit_of_three_is_one_no_data_alarm_cleared_on_return(make_rig, tmp_path):
    rig = make_rig("rtu", {unit: numbered_unit(unit) for unit in (1, 2, 3)})
    rig.units[2].off = True
    signal = 'address = 0\nstale_after = "3s"'
    machines = {f"m{n}": machine(f"modbus-rtu://{rig.pair.near}", n, signal) for n in (1, 2, 3)}
    with Daemon(tmp_path / "gateway", machines) as daemon:
        wait_until(daemon.printed, "the alarm")
        rig.units[2].off = False
        wait_until(lambda: len(daemon.printed()) > 1, "its clear", timeout=60)
    assert [(e["machine"], e["kind"], e["event"]) for e in daemon.printed()] == [
        ("m2", "no_data", "raised"),
        ("m2", "no_data", "cleared"),
    ]


def test_a_closed_port_and_a_nan_show_in_a_degraded_strict_status(make_rig, tmp_path):
    rig = make_rig("tcp")
    rig.units[1].set_words(0, [0x7FC0, 0x0000])
    machines = {
        "nan": machine(rig.server.url, signal='address = 0\ntype = "float32"'),
        "portless": machine(f"modbus-rtu://{tmp_path}/absent"),
    }
    with Daemon(tmp_path / "gateway", machines) as daemon:

        def explained():
            shown = daemon.run("status", "--json", check=False).stdout
            return "not a finite number" in shown and f"{tmp_path}/absent" in shown and shown

        status = json.loads(wait_until(explained), parse_constant=pytest.fail)
    assert status["health"] == "degraded"
    assert status["machines"][0]["signals"][0]["value"] is None
