"""Limits that escalate, grow worse or are passed together."""

import json

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.checks.worsening import MOST_UPDATES
from offnorm.config.settings import Limits
from offnorm_drivers.modbus.settings import Endpoint, ModbusSource
from tests.alarms.rig import BAD, Rig, machine, signal
from tests.uplink.contract import RELEASED, validator


def limited(name="t", **limits):
    return signal(name, limits=Limits(**limits), detect=False)


def several(count, **settings):
    return Rig(machine(*(limited(f"s{n}", high=1) for n in range(count)), **settings))


def test_a_warning_escalates_and_falls_back_as_one_alarm():
    rig = Rig(machine(limited(warn_high=4.5, high=7.1)))
    rig.feed([4.6] * 5)
    rig.order("ack", alarm=rig.events[0].alarm)
    rig.restart()
    rig.feed([7.2] * 3)
    assert [(a.state, a.severity) for a in rig.state().alarms] == [("active", "critical")]
    rig.feed([5] * 5 + [2] * 5)
    assert [(e.event, e.severity) for e in rig.events] == [
        ("raised", "warning"),
        ("acknowledged", "warning"),
        ("updated", "critical"),
        ("updated", "warning"),
        ("cleared", "critical"),
    ]
    assert len({event.alarm for event in rig.events}) == 1
    assert rig.events[0].message == "t is 4.6, above its high warning limit of 4.5."
    assert rig.events[2].message == "t is 7.2, above its high limit of 7.1."


def test_a_fall_past_both_limits_is_raised_as_critical_at_once():
    rig = Rig(machine(limited(warn_low=3, low=2)))
    rig.feed([5, 1, 1, 1, 5, 5, 5])
    assert [(e.event, e.severity) for e in rig.events] == [
        ("raised", "critical"),
        ("cleared", "critical"),
    ]
    assert rig.times("limit") == [4, 7]


def test_a_value_that_grows_far_worse_is_told_within_a_minute():
    rig = Rig(machine(limited(high=7.1)))
    rig.feed([7.37] * 600)
    assert rig.story("limit") == ["raised"]
    rig.feed([35] + [30] * 59)
    (alarm,) = rig.state().alarms
    assert "the worst so far is 35" in alarm.message
    assert rig.events[-1].evidence["worst"] == {"t": 35}
    rig.restart()
    rig.feed([30] * 600)
    assert rig.story("limit") == ["raised", "updated"]


@pytest.mark.parametrize("seconds", [10, 100, 1800])
def test_a_rise_ends_with_the_value_that_it_reached(seconds):
    rig = Rig(machine(limited(high=7.1)))
    rig.feed([7.37] * 3 + [*np.linspace(7.37, 30, seconds)] + [30] * 60)
    assert rig.state().alarms[0].signals[0].value == pytest.approx(30, rel=0.08)


def test_a_value_that_never_stops_growing_is_told_a_bounded_number_of_times():
    rig = Rig(machine(limited(high=7.1)))
    rig.feed(np.geomspace(8, 1e12, 1500))
    assert rig.story("limit").count("updated") == MOST_UPDATES


@pytest.mark.parametrize("period_ms", [1000, None])
def test_a_value_that_eases_is_told_and_so_is_its_return(period_ms):
    settings = {"limits": Limits(high=7.1), "period_ms": period_ms, "stale_after_ms": 10**9}
    rig = Rig(machine(signal(detect=False, **settings)))
    for value, seconds in ((30, 10), (8, 70), (28, 30)):
        rig.feed([value] * (seconds if period_ms else 1))
        rig.wait(0 if period_ms else seconds)
        assert rig.state().alarms[0].signals[0].value == value
        rig.restart()
    assert rig.events[1].message == "t is 8, above its high limit of 7.1; the worst so far is 30."
    assert len(rig.events) == 3


def test_a_swinging_value_is_seldom_told_and_leaves_room_for_a_new_worst():
    rig = Rig(machine(limited(high=7.1)))
    rig.feed(([30] * 300 + [8] * 300) * 10)
    assert rig.story("limit").count("updated") == 4
    rig.feed([90] * 30)
    assert rig.state().alarms[0].signals[0].value == 90


def test_a_value_that_is_no_longer_the_latest_has_its_time():
    rig = Rig(machine(limited(high=7.1)))
    rig.feed([7.5] * 3 + [7.3] * 100)
    rig.order("ack", alarm=rig.events[0].alarm)
    raised, acknowledged = rig.events
    assert raised.time == raised.as_of == acknowledged.as_of != acknowledged.time
    assert rig.state().alarms[0].told.startswith(f"As of {raised.time}: t is 7.5, above")


def test_the_end_of_a_shelf_says_what_is_true_now():
    rig = Rig(machine(limited(high=7.1)))
    rig.order("shelve", duration_ms=60_000, limits=True)
    rig.feed([9.04] * 30 + [7.5] * 40)
    (raised,) = rig.events
    assert raised.message == "t is 7.5, above its high limit of 7.1; the worst so far is 9.04."


def test_fifty_limits_within_ten_seconds_are_one_incident_that_names_the_first_out():
    rig = several(50)
    starts = np.append(np.arange(49) // 5 + 1, 0)
    rig.feed([2 * (starts <= second) for second in range(20)])
    assert rig.story("limit") == ["raised"] + ["updated"] * 10
    assert rig.times("limit")[0] == 3
    (alarm,) = rig.state().alarms
    assert alarm.message.startswith("First out: s49 is 2, above its high limit of 1.")
    assert [value.name for value in alarm.signals] == [f"s{n}" for n in (49, *range(49))]

    rig.restart()
    rig.feed([[2] + [0] * 49] * 5)
    assert [value.name for value in rig.state().alarms[0].signals] == ["s0"]
    assert rig.state().alarms[0].message.startswith("First out was s49")
    rig.feed([[0] * 50] * 5)
    assert rig.story("limit").count("cleared") == 1
    assert (rig.events[-1].signals[0].name, len(rig.events[-1].signals)) == ("s49", 50)
    for event in rig.events:  # no new key is in use
        validator("event", RELEASED).validate(json.loads(msgspec.json.encode(event)))


def test_a_fast_flood_is_gathered_but_a_critical_limit_never_waits():
    mild = (signal(f"s{n}", limits=Limits(high=1), severity="warning") for n in range(49))
    rig = Rig(machine(*mild, limited("trip", high=1)))
    starts = np.append(np.arange(49), 20)
    rig.feed([2 * (starts <= step) for step in range(200)], period=0.01)
    assert [(e.severity, len(e.signals)) for e in rig.events] == [
        ("warning", 1),
        ("critical", 22),
        ("critical", 50),
    ]
    assert rig.times("limit") == [0.03, 0.23, 1.23]
    assert "trip is 2" in rig.events[1].message


def test_a_limit_that_is_passed_later_is_an_alarm_of_its_own():
    rig = several(2)
    rig.feed([(2, 0)] * 30 + [(2, 2)] * 3)
    assert rig.story("limit") == ["raised", "raised"]


@given(st.lists(st.tuples(st.sampled_from([0, 2, 9, BAD]), st.sampled_from([0, 2]), st.booleans())))
def test_the_state_shows_every_limit_that_is_passed_and_no_other(steps):
    rig = Rig(machine(limited("a", warn_high=1, high=5), limited("b", high=1)))
    last = 0
    for a, b, restart in [*steps, (0, 0, False)]:
        rig.feed([(a, b)] * 4)
        if restart:
            rig.restart()
        last = last if a is BAD else a
        limits = [alarm for alarm in rig.state().alarms if alarm.kind == "limit"]
        shown = sorted((v.name, v.expected) for alarm in limits for v in alarm.signals)
        assert shown == [("a", 5 if last > 5 else 1)] * (last > 0) + [("b", 1)] * (b > 0)
    assert rig.story("limit").count("raised") == rig.story("limit").count("cleared")


def test_a_critical_alarm_that_nobody_saw_is_listed_apart_from_the_active_ones():
    rig = Rig(machine(limited(high=1), signal("spare", detect=False)))
    rig.feed([(2, 0)] * 3 + [(0, 0)] * 3)
    rig.feed(([(0, BAD)] * 12 + [(0, 0)]) * 60)
    rig.restart()
    (listed,) = rig.state().unacknowledged
    assert (listed.alarm, listed.state, rig.state().alarms) == (rig.events[0].alarm, "cleared", ())
    rig.order("ack", alarm=listed.alarm)
    assert rig.state().unacknowledged == ()


def test_descriptions_go_with_every_alarm():
    described = signal(limits=Limits(high=1), description="Drive-end bearing")
    rig = Rig(machine(described, description="Cooling water pump"))
    rig.feed([2] * 3 + [BAD] * 12 + [0] * 3)
    assert {event.kind for event in rig.events} == {"limit", "no_data"}
    assert {(e.description, e.signals[0].description) for e in rig.events} == {
        ("Cooling water pump", "Drive-end bearing")
    }


def test_units_that_fall_silent_behind_one_converter_name_it():
    converter = Endpoint(transport="rtu-tcp", host="192.0.2.9", port=4001)
    units = {"m": 1, "m2": 2, "m3": 3, "m4": 4, "m5": 5}
    sources = {name: ModbusSource(endpoint=converter, unit_id=units[name]) for name in units}
    rig = Rig(*(machine(signal(source="bus"), name=n, sources={"bus": sources[n]}) for n in units))
    for _ in range(12):
        rig.engine.report_failing({("m2", "bus")})  # the others have not had their turn
        rig.wait(1)
    assert [(e.event, e.common_cause) for e in rig.events] == [("raised", converter.url)] * 5
    assert all(f"{converter.url} is lost, with all 5" in event.message for event in rig.events)
    for _ in range(65):
        rig.engine.report_failing({("m2", "bus")})
        rig.feed([1])
    assert rig.state("m2").alarms[0].common_cause is None


@pytest.mark.parametrize("period_ms", [1000, None])
def test_a_fallback_has_the_present_value_and_the_record_has_the_worst(period_ms):
    limits = Limits(warn_high=4.5, high=7.1)
    rig = Rig(machine(signal(limits=limits, detect=False, period_ms=period_ms)))
    for value in (30, 5, 1):
        rig.feed([value] * (5 if period_ms else 1))
        rig.wait(6)
    raised, fallen, _ = rig.events
    assert fallen.message.startswith("t is 5, above its high warning limit")
    (unseen,) = rig.state().unacknowledged
    assert (unseen.severity, unseen.message) == ("critical", raised.message)


def test_a_standing_limit_takes_on_an_edit_of_its_severity_and_action():
    rig = Rig(machine(limited(high=1)))
    rig.feed([2] * 5)
    rig.restart()
    rig.feed([2] * 5)
    rig.configure(machine(limited(high=1), severity="warning", action="Call the fitter."))
    rig.feed([2] * 5)
    assert [(e.event, e.severity, e.action) for e in rig.events] == [
        ("raised", "critical", None),
        ("updated", "warning", "Call the fitter."),
    ]
