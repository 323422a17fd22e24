"""No value may land on the wrong signal, whatever comes back and whenever."""

import itertools
import time

import pytest

from offnorm_drivers.modbus import line
from offnorm_drivers.simulator.faults import FAULTS, JUNK, rtu_frame
from tests.modbus.rig import RTU_TRANSPORTS, TIMEOUT, TRANSPORTS
from tests.support.waiting import wait_until

HARMLESS_ON_RTU = {"junk", "stray", "dribble", "echo", "resent", "doubled"}
REASONS = {
    "late": "no reply within 300 ms",
    "short": "0 data bytes instead of 2",
    "long": "data bytes instead of",
    "wrong_function": "function 4 instead of 3",
    "wrong_unit": "unit 2 instead of 1",
    "busy": "exception 06 (device busy)",
}


def spoil_one_reply(rig, fault, delay=0.0):
    """The polls that had a bad reading because of it."""

    def spoil():
        since = len(rig.blocks)
        rig.server.misbehave(fault, delay)
        wait_until(lambda: not rig.server.faults_waiting)
        rig.wait_good(count=3)
        return [block for block in rig.blocks[since:] if block.problems]

    return rig.stalls.undisturbed(spoil)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_each_spoilt_reply_costs_one_poll_at_most_and_gives_no_false_value(make_rig, transport):
    rig = make_rig(transport)
    driver = rig.start()
    rig.wait_good()
    # A long reply passes for an unasked one, after which a fault could land on a fence unseen.
    for fault in sorted(FAULTS, key=lambda fault: fault == "long"):
        lost = spoil_one_reply(rig, fault, 1.5 * TIMEOUT if fault == "late" else 0)
        assert rig.wrong_values() == [], fault
        assert len(lost) <= (0 if transport != "tcp" and fault in HARMLESS_ON_RTU else 1), fault
        if fault in REASONS:
            assert REASONS[fault] in "".join(lost[0].problems.values())
    assert driver.alive()


@pytest.mark.parametrize("transport", RTU_TRANSPORTS)
def test_the_bus_is_kept_quiet_after_a_timeout(make_rig, transport):
    rig = make_rig(transport)
    rig.start(rig.device(timeout_ms=150, quiet_ms=450))
    rig.wait_good()
    spoil_one_reply(rig, "drop")
    assert max(b.at - a.at for a, b in itertools.pairwise(list(rig.server.asked))) > 0.5


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_reply_later_than_the_quiet_period_does_not_shift_the_rest(make_rig, transport):
    rig = make_rig(transport)
    rig.start(rig.device(quiet_ms=50))
    rig.wait_good()
    rig.server.misbehave("late", 1.5 * TIMEOUT)
    assert spoil_one_reply(rig, "late", 1.1 * TIMEOUT)
    assert rig.wrong_values() == []


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_doubled_replies_are_named_and_counted(make_rig, transport):
    rig = make_rig(transport)
    driver = rig.start()
    rig.wait_good()
    for gap in (0, 0.002, 0.01, 0.05, 0.01):
        spoil_one_reply(rig, "doubled", gap)
    [health] = driver.health()
    assert "replies come twice" in health.warnings[0]
    assert health.counts["doubled_replies"] >= 3
    assert rig.wrong_values() == []


def test_a_connection_that_is_silently_forgotten_costs_no_poll(make_rig):
    rig = make_rig("tcp")
    rig.server.forgets_after = 0.25
    rig.start(rig.device(poll_ms=700))
    rig.wait_good(count=4)
    assert not any(block.problems for block in rig.blocks)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_stray_frames_between_polls_cost_nothing(make_rig, transport):
    rig = make_rig(transport)
    rig.start(rig.device(poll_ms=400, timeout_ms=1500))
    rig.wait_good()
    forged_reply = rtu_frame(1, bytes.fromhex("03 02 DEAD"))
    rig.server.inject(rtu_frame(0, bytes.fromhex("06 0001 0002")) + forged_reply + JUNK)
    rig.wait_good()
    assert rig.wrong_values() == []
    assert not any(block.problems for block in rig.blocks)


@pytest.mark.parametrize("transport", RTU_TRANSPORTS)
@pytest.mark.parametrize("new_process", [False, True], ids=["reload", "restart"])
def test_a_reply_to_the_previous_driver_is_not_taken_by_the_next(make_rig, transport, new_process):
    rig = make_rig(transport)
    first = rig.start(rig.device("old", [500], timeout_ms=600))
    rig.wait_good("old")
    rig.server.misbehave("late", 0.9)
    wait_until(lambda: not rig.server.faults_waiting)
    first.stop()
    delivered = len(rig.of("old"))
    if new_process:
        line._lines.clear()
    rig.start(rig.device("new", timeout_ms=600))
    rig.wait_good("new", count=3)
    assert rig.wrong_values() == []
    assert len(rig.of("old")) == delivered


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_timeouts_hold_while_the_wall_clock_steps(make_rig, transport, monkeypatch):
    rig = make_rig(transport)
    rig.start()
    rig.wait_good()
    for step in (8 * 3600, -3600):
        steps = itertools.count(2e9, step)
        monkeypatch.setattr(time, "time", steps.__next__)
        assert spoil_one_reply(rig, "late", 0.05) == []
    assert len(spoil_one_reply(rig, "drop")) == 1
    assert rig.wrong_values() == []
