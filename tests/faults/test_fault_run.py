import pytest

from benchmarks.faults import checks
from benchmarks.faults.checks import Evidence, violations
from benchmarks.faults.run import run_faults


@pytest.mark.timeout(400)
def test_a_short_fault_run_breaks_no_promise(tmp_path):
    evidence, dealt = run_faults(tmp_path, count=40, seed=1)
    assert dealt.total() == 40
    assert {name: found for name, found in violations(evidence).items() if found} == {}


def event(seq, what, alarm="a", **changes):
    about = {"machine": "pump", "kind": "limit", "signals": [{"name": "held"}], "message": ""}
    return {"id": f"e{seq}", "seq": seq, "event": what, "alarm": alarm, **about, **changes}


RAISED, CLEARED = event(1, "raised"), event(2, "cleared")
HELD, OTHER = ("pump", "held"), ("pump", "other")


def evidence(**changes):
    sound = {
        "committed": [RAISED, CLEARED],
        "received": [RAISED, CLEARED, RAISED],
        "served": {HELD: {1.0, 2.0}, OTHER: {3.0}},
        "stored": {HELD: [1.0], OTHER: [3.0]},
        "excursions": {HELD: 1},
    }
    return Evidence(**sound | changes)


def test_a_resend_and_a_reading_that_was_not_stored_are_no_violation():
    assert not any(violations(evidence()).values())


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        (checks.no_committed_event_lost, {"received": [RAISED]}),
        (checks.no_committed_event_lost, {"committed": [RAISED]}),
        (checks.no_committed_event_lost, {"committed": [], "received": []}),
        (checks.events_in_order_with_no_gap, {"received": [CLEARED, RAISED]}),
        (checks.events_in_order_with_no_gap, {"received": [RAISED, event(3, "cleared")]}),
        (checks.no_event_under_two_ids, {"received": [RAISED, event(1, "updated", id="x")]}),
        (checks.no_event_under_two_ids, {"received": [RAISED, event(2, "raised")]}),
        (checks.no_event_under_two_ids, {"received": [RAISED, event(2, "cleared", id="e1")]}),
        (checks.every_raise_cleared, {"received": [RAISED]}),
        (checks.every_raise_cleared, {"received": [RAISED, CLEARED, event(3, "cleared", "b")]}),
        (checks.each_excursion_raised_once, {"received": [RAISED, event(2, "raised", "b")]}),
        (checks.each_excursion_raised_once, {"excursions": {HELD: 2}}),
        (checks.only_served_values_stored, {"stored": {HELD: [1.0, 3.0], OTHER: [3.0]}}),
        (checks.only_served_values_stored, {"stored": {HELD: [1.0]}}),
        (checks.daemon_never_exited, {"exits": [1]}),
        (checks.healthy_in_the_end, {"problems": ["uplink: not connected"]}),
    ],
)
def test_each_check_can_fail(check, changes):
    assert violations(evidence(**changes))[check.__name__]
