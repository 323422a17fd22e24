"""Devices that refuse, ignore, dawdle or are switched off."""

import itertools
import logging
import threading

import numpy as np
import pytest

from offnorm_drivers.modbus import driver as driver_module
from offnorm_drivers.modbus import poller
from offnorm_drivers.modbus.settings import FUNCTIONS, ModbusPoint
from tests.modbus.rig import PATIENT_MS, TRANSPORTS, numbered_unit
from tests.support.waiting import wait_until


def sizes_asked(rig, polls=3):
    """The sizes of requests from now on."""
    rig.server.asked.clear()
    since = len(rig.blocks)
    wait_until(lambda: len(rig.blocks) > since + polls)
    return {asked.size for asked in list(rig.server.asked)}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_all_four_tables_are_read_and_nothing_else_is_sent(make_rig, transport):
    rig = make_rig(transport)
    expected = {
        ModbusPoint(address=5, type="int64", order="dcba"): -(2**53) - 1,
        ModbusPoint(address=65532, table="input", type="float64", order="cdab"): 0.1,
        ModbusPoint(address=5, table="input", type="int16", scale=0.1): -23.1,
        ModbusPoint(address=6, table="input", type="bit", bit=9): 1,
        ModbusPoint(address=3, table="coil", type="bit"): 0,
        ModbusPoint(address=11, table="coil", type="bit"): 1,
        ModbusPoint(address=3, table="discrete", type="bit"): 1,
    }
    for point, value in expected.items():
        rig.units[1].set(point, value)
    rig.start(rig.device(points=list(expected)))
    block = rig.wait_good()
    assert block.values.tolist() == [float(value) for value in expected.values()]
    assert block.residues.tolist() == [-1, 0, 0, 0, 0, 0, 0]
    assert len(set(block.times)) == 1
    assert {asked.function for asked in list(rig.server.asked)} == set(FUNCTIONS.values())


@pytest.mark.parametrize(("transport", "code"), [("tcp", 2), ("rtu", 2), ("tcp", 3), ("tcp", 4)])
def test_a_refused_address_spoils_only_its_signal(make_rig, transport, code, caplog):
    caplog.set_level(logging.INFO)
    rig = make_rig(transport)
    rig.units[1].refused = {11: code}
    driver = rig.start(rig.device(addresses=[10, 11, 12], timeout_ms=PATIENT_MS))
    wait_until(lambda: len(rig.blocks) > 15)
    for block in list(rig.blocks):
        np.testing.assert_array_equal(block.values, [1010, np.nan, 1012])
        assert f"holding 11: exception 0{code}" in block.problems[1]
    assert driver.health()[0].problem is None
    assert sum(asked.address == 11 for asked in list(rig.server.asked)) < 15

    rig.units[1].refused = {}
    rig.wait_good(count=2)
    assert sizes_asked(rig) == {3}
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]


def test_a_refused_gap_is_left_out_and_tried_again_later(make_rig, monkeypatch):
    monkeypatch.setattr(poller, "REMERGE_S", 0.2)
    rig = make_rig("tcp")
    rig.units[1].refused = {4: 2}
    rig.start(rig.device(addresses=[0, 1, 7, 8], timeout_ms=PATIENT_MS))
    rig.wait_good(count=3)
    assert 2 in sizes_asked(rig)
    rig.units[1].refused = {}
    wait_until(lambda: sizes_asked(rig) == {9})
    assert not any(block.problems for block in rig.blocks)


@pytest.mark.parametrize(("configured", "largest"), [(10, 10), (125, 13)])
def test_a_small_request_limit_is_obeyed_or_found(make_rig, configured, largest):
    rig = make_rig("tcp")
    rig.units[1].max_registers = 16
    rig.start(rig.device(addresses=range(100), max_registers=configured, timeout_ms=PATIENT_MS))
    rig.wait_good()
    assert max(sizes_asked(rig)) == largest
    assert rig.wrong_values() == []


@pytest.mark.parametrize("transport", ["tcp", "rtu"])
def test_a_request_that_the_device_ignores_does_not_block_the_others(make_rig, transport):
    rig = make_rig(transport)
    rig.units[1].ignored = {0}
    rig.start(rig.device(timeout_ms=100))
    wait_until(lambda: sum(list(block.problems) == [0] for block in list(rig.blocks)) > 20)
    assert sum(asked.address == 0 for asked in list(rig.server.asked)) < 10
    assert rig.wrong_values() == []


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_unit_that_is_off_backs_off_while_the_others_go_on(make_rig, transport, caplog):
    caplog.set_level(logging.INFO)
    rig = make_rig(transport, {unit: numbered_unit(unit) for unit in (1, 2, 3)})
    rig.units[2].off = True
    devices = [rig.device(f"m{n}", unit_id=n, poll_ms=50, timeout_ms=100) for n in (1, 2, 3)]
    driver = rig.start(*devices)
    rig.wait_good("m3")
    since = len(rig.blocks)
    rig.wait_good("m1", count=30)
    assert len(rig.of("m3", since)) >= 25
    assert driver.health()[0].counts["skipped_polls"] < 20 + rig.stalls.seconds() / 0.05
    assert sum(asked.unit == 2 for asked in list(rig.server.asked)) < 10
    assert 2 <= len(rig.of("m2")) < 20
    assert all(np.isnan(block.values).all() for block in rig.of("m2"))
    assert driver.health()[1].problem == "unit 2: no reply within 100 ms"
    assert driver.alive()

    rig.units[2].off = False
    rig.wait_good("m2")
    assert rig.wrong_values() == []
    about_it = [record.levelname for record in caplog.records if "m2" in record.getMessage()]
    assert about_it == ["WARNING", "INFO"]
    assert not [record for record in caplog.records if record.name.startswith("pymodbus")]


def test_tries_of_a_dead_unit_cost_the_others_no_poll_if_the_timeout_fits(make_rig):
    rig = make_rig("rtu", {unit: numbered_unit(unit) for unit in (1, 3)})
    devices = [rig.device(f"m{n}", [0], unit_id=n, poll_ms=250, timeout_ms=250) for n in (1, 2, 3)]
    driver = rig.start(*devices)
    wait_until(lambda: driver.health()[1].counts["timeouts"] >= 2)
    rig.wait_good("m3")
    before = sum(health.counts["skipped_polls"] for health in driver.health()[::2])
    stalled = rig.stalls.seconds()
    wait_until(lambda: driver.health()[1].counts["timeouts"] >= 3)
    rig.wait_good("m3")
    skipped = sum(health.counts["skipped_polls"] for health in driver.health()[::2]) - before
    assert skipped <= 25 * (rig.stalls.seconds() - stalled)  # none, unless the computer is busy


def test_a_gateway_that_reports_its_unit_absent_is_backed_off_too(make_rig):
    rig = make_rig("tcp")
    rig.units[1].refused = {0: 11, 100: 11, 200: 11}
    rig.start()
    wait_until(lambda: len(rig.blocks) >= 3)
    asked = list(rig.server.asked)
    assert asked[2].at - asked[1].at > 0.5
    assert "no reply behind the gateway" in rig.blocks[0].problems[2]


def test_pauses_follow_connecting_and_each_request(make_rig):
    rig = make_rig("tcp")
    began = driver_module.monotonic()
    rig.start(rig.device(connect_pause_ms=200, request_pause_ms=40))
    rig.wait_good(count=2)
    times = [asked.at for asked in list(rig.server.asked)]
    assert times[0] - began >= 0.2
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.04


def test_polls_that_overrun_are_skipped_and_counted_not_made_up(make_rig):
    rig = make_rig("tcp")
    began = driver_module.monotonic()
    driver = rig.start(rig.device(poll_ms=10, request_pause_ms=15))
    rig.wait_good(count=10)
    [health] = driver.health()
    slots = (driver_module.monotonic() - began) / 0.01
    assert 25 <= health.counts["skipped_polls"] <= slots - health.counts["polls"] + 1
    assert "lengthen poll" in health.warnings[0]


@pytest.mark.parametrize("transport", ["tcp", "rtu-tcp"])
def test_a_server_that_is_down_at_start_or_later_is_picked_up(make_rig, transport):
    rig = make_rig(transport)
    rig.server.stop()
    driver = rig.start()
    for _ in range(2):
        rig.wait_bad(saying=f"cannot connect to 127.0.0.1:{rig.server.port}: Connection refused")
        assert driver.alive()
        rig.server.start()
        rig.wait_good()
        rig.server.stop()


def test_a_connection_closed_between_polls_costs_no_poll(make_rig):
    rig = make_rig("tcp")
    rig.start(rig.device(poll_ms=100, timeout_ms=PATIENT_MS))
    for _ in range(3):
        rig.wait_good()
        rig.server.reset_connections()
    rig.wait_good()
    assert rig.server.connections > 1
    assert not any(block.problems for block in rig.blocks)


def test_a_hung_worker_is_not_alive(make_rig, monkeypatch):
    monkeypatch.setattr(driver_module, "HUNG_AFTER_S", 0.2)
    release = threading.Event()
    driver = make_rig("tcp").start(deliver=lambda _: release.wait(60))
    wait_until(lambda: not driver.alive())
    release.set()
    wait_until(driver.alive)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_worker_is_not_alive(make_rig):
    driver = make_rig("tcp").start(deliver=lambda _: 1 / 0)
    wait_until(lambda: not driver.alive())
