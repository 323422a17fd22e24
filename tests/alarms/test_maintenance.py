"""Shelves of single signals, machines out of service, and verdicts."""

import numpy as np
import pytest

from offnorm.config.settings import Codes, Detection, Gateway, Limits, Running
from offnorm.times import HOUR, MINUTE
from tests.alarms.rig import BAD, Rig, learning, machine, noise, signal

PAIR = machine(*(signal(name, limits=Limits(high=100), detect=False) for name in ("hours", "heat")))
PUMP = machine(
    signal("speed", detect=False, period_ms=10 * MINUTE),
    signal("flow", detect=False, period_ms=10 * MINUTE, limits=Limits(low=5)),
    detection=Detection(running=Running(signal="speed", above=100)),
)


def feed_slowly(rig, rows):
    for row in rows:
        rig.jump(599)
        rig.feed([row])


def test_a_shelved_hour_counter_hides_no_temperature():
    rig = Rig(PAIR)
    assert (
        "alarms about hours" in rig.order("shelve", signals=("hours",), duration_ms=MINUTE).message
    )
    rig.restart()
    rig.feed([(101, 101)] * 5)
    assert [(e.event, [s.name for s in e.signals]) for e in rig.events] == [("raised", ["heat"])]
    assert (rig.state().shelf, list(rig.state().shelved_signals)) == (None, ["hours"])
    rig.feed([(101, 101)] * 60)
    assert (rig.times("limit"), rig.events[1].signals[0].name) == ([3, 60], "hours")


def test_an_incident_is_shelved_only_while_all_of_its_signals_are():
    rig = Rig(PAIR)
    rig.feed([(101, 101)] * 5)
    rig.order("shelve", signals=("hours",), duration_ms=HOUR)
    assert rig.story("limit") == ["raised"]
    rig.feed([(101, 50)] * 5)
    rig.order("unshelve", signals=("hours",))
    assert rig.story("limit") == ["raised", "shelved", "unshelved"]


def test_each_shelf_ends_at_its_own_time():
    rig = Rig(PAIR)
    rig.order("shelve", duration_ms=1000)
    rig.order("shelve", signals=("hours",), duration_ms=HOUR)
    assert not rig.order("unshelve", signals=("heat",)).ok
    assert 'did you mean "heat"' in rig.order("shelve", signals=("haet",), duration_ms=1).message
    rig.wait(2)
    assert (rig.state().shelf, list(rig.state().shelved_signals)) == (None, ["hours"])
    rig.order("unshelve")
    assert rig.state().shelved_signals == {}


def test_a_three_week_overhaul_with_test_runs_raises_nothing():
    rig = Rig(PUMP)
    feed_slowly(rig, [(0, 0)] * 2)
    rig.order("out-of-service", reason="new impeller")
    assert rig.story("limit") == ["raised", "cleared"]
    for _ in range(21):
        feed_slowly(rig, [(1500, 2), (0, 0), (BAD, BAD)])
        rig.restart()
        rig.jump(86_400)
    assert len(rig.events) == 2
    rig.order("out-of-service")
    assert rig.state().out_of_service.reason == "new impeller"
    monitor = rig.engine.monitors["m"]
    assert (monitor.states().counts(), monitor.states().unwell()) == ({"stopped": 2}, [])

    rig.order("in-service")
    feed_slowly(rig, [(1500, 2)] * 2)
    assert [(e.kind, e.event) for e in rig.events[2:]] == [("limit", "raised")]
    assert rig.state().out_of_service is None


@pytest.mark.parametrize("rows", [[(1500, 9)] * 8, [(1500, 9), (0, 0), (0, 0)] * 7])
def test_a_machine_that_runs_while_out_of_service_is_an_alarm(rows):
    rig = Rig(PUMP)
    rig.order("out-of-service")
    feed_slowly(rig, rows[:4])
    rig.restart()
    assert rig.events == []
    feed_slowly(rig, rows[4:])
    assert [(e.kind, e.event) for e in rig.events] == [("out_of_service", "raised")]
    assert "offnorm in-service m" in rig.events[0].message
    rig.order("in-service")
    assert rig.story("out_of_service") == ["raised", "cleared"]


def test_nothing_is_learned_out_of_service():
    rig = Rig(machine(signal(stale_after_ms=HOUR), detection=learning(600)))
    rig.feed(noise(700))
    rig.order("out-of-service")
    rig.feed(noise(700, level=5))
    assert rig.events == []
    rig.order("in-service")
    rig.feed(noise(100, level=5))
    assert rig.story("anomaly") == ["raised"]


def test_a_fault_that_was_reported_once_during_the_work_is_raised_after_it():
    rig = Rig(machine(signal(codes=Codes(), period_ms=None, stale_after_ms=HOUR)))
    rig.order("out-of-service")
    rig.feed([7])
    rig.order("in-service")
    rig.wait(1)
    assert rig.story("code") == ["raised"]


def test_a_verdict_can_follow_the_acknowledgement_and_be_changed():
    rig = Rig(PAIR)
    rig.feed(np.full((3, 2), 101))
    for verdict in (None, "false", "false", "real"):
        assert rig.order("ack", alarm=rig.events[0].alarm, verdict=verdict).ok
    assert [event.verdict for event in rig.events[1:]] == [None, "false", "real"]
    assert rig.state().alarms[0].state == "active, acknowledged, found real"


def test_a_limit_that_begins_under_its_own_shelf_leaves_another_shelved_alarm_alone():
    rig = Rig(PAIR)
    rig.feed([(101, 0)] * 3)
    rig.order("shelve", signals=("hours",), duration_ms=HOUR)
    rig.order("shelve", signals=("heat",), duration_ms=MINUTE)
    rig.feed([(101, 101)] * 70)
    told = [(e.event, [s.name for s in e.signals]) for e in rig.events]
    assert told == [("raised", ["hours"]), ("shelved", ["hours"]), ("raised", ["heat"])]


def test_a_machine_with_nothing_to_learn_does_not_learn_from_the_buffer():
    assert "detect = false" in Rig(PAIR).order("relearn", last_ms=HOUR).message


def test_the_journal_ends_an_overhaul_when_the_machine_is_removed():
    rig = Rig(PAIR)
    rig.order("out-of-service")
    rig.engine.configure(Gateway(name="g", machines=()), rig.now)
    (entry,) = rig.engine.take_changes().journal
    assert (entry.order.action, entry.order.machine, entry.result.ok) == ("in-service", "m", True)
