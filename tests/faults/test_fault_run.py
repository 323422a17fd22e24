import pytest

from benchmarks.faults import checks
from benchmarks.faults.checks import Evidence, violations
from benchmarks.faults.run import run_faults
from benchmarks.faults.virtual import run as virtual
from offnorm.daemon import recorder
from offnorm.daemon.stakes import Stakes
from offnorm.store import buffer_writer


def broken(evidence):
    return {name: found for name, found in violations(evidence).items() if found}


@pytest.mark.timeout(400)
def test_one_of_each_fault_against_the_real_daemon_breaks_no_promise(tmp_path):
    evidence, dealt = run_faults(tmp_path, count=30, seed=1)
    assert dealt.total() == 30
    assert broken(evidence) == {}


def test_a_virtual_run_breaks_no_promise_and_replays_exactly(tmp_path_factory):
    (first, _), (again, _) = (
        virtual.run_faults(tmp_path_factory.mktemp("run"), 56, 2) for _ in "12"
    )
    assert broken(first) == {}
    assert first == again


@pytest.mark.parametrize(
    ("fault", "flaw", "check"),
    [
        ("power cut just after", (Stakes, "afford_sync", lambda *_: False), "each_change_answered"),
        ("state.db deleted", (recorder, "square", lambda *_: None), "each_loss_reported"),
        ("down until", (buffer_writer, "UNDATED", 0), "only_served_values_stored"),
    ],
)
def test_a_virtual_run_catches_a_flaw_that_is_put_in(tmp_path, monkeypatch, fault, flaw, check):
    monkeypatch.setattr(*flaw)
    monkeypatch.setattr(virtual, "SETTLE_S", 150)  # a broken run waits it out
    assert check in broken(virtual.run_faults(tmp_path, 2, 2, only=fault)[0])


def event(seq, what, alarm="a", **changes):
    about = {"machine": "pump", "kind": "limit", "signals": [{"name": "held"}], "message": ""}
    about["time"] = seq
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
        (checks.no_message_stored_twice, {"stored": {("meter", "number"): [1.0, 2.0, 1.0]}}),
        (checks.events_in_order_with_no_gap, {"received": [CLEARED, RAISED], "refusals": 1}),
        (checks.queues_spread_out, {"numbered_times": {1: 5, 2: 5, 3: 5}}),
        (checks.each_loss_reported, {"losses": 1}),
        (checks.daemon_never_exited, {"exits": [1]}),
        (checks.healthy_in_the_end, {"problems": ["uplink: not connected"]}),
    ],
)
def test_each_check_can_fail(check, changes):
    assert violations(evidence(**changes))[check.__name__]
