import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.alarms.orders import Order
from offnorm.alarms.summary import summarise
from offnorm.config.settings import Gateway, Limits
from offnorm.times import DAY, HOUR, MINUTE
from tests.alarms.rig import BAD, START, Rig, learning, machine, noise, signal

LIMITED = machine(signal(limits=Limits(high=70)))


def learned_rig():
    rig = Rig(machine(signal(limits=Limits(high=200)), detection=learning(600)))
    rig.feed(noise(700))
    return rig


def test_acknowledging_does_not_clear_and_survives_a_restart():
    rig = Rig(LIMITED)
    rig.feed([80] * 3)
    alarm = rig.events[0].alarm
    assert rig.order("ack", alarm=alarm, reason="seen").ok
    rig.restart()
    assert "already" in rig.order("ack", alarm=alarm).message
    assert rig.story("limit") == ["raised", "acknowledged"]
    assert (rig.events[1].by, rig.events[1].reason) == ("operator", "seen")
    assert [a.state for a in rig.engine.books["m"].state().alarms] == ["active, acknowledged"]


def test_a_cleared_alarm_can_still_be_acknowledged_once():
    rig = Rig(LIMITED)
    rig.feed([80] * 3 + [60] * 3)
    assert [rig.order("ack", alarm=rig.events[0].alarm).ok for _ in range(2)] == [True, False]
    assert rig.story("limit") == ["raised", "cleared", "acknowledged"]


def test_a_shelf_survives_a_restart_and_announces_what_is_still_active():
    rig = learned_rig()
    rig.order("shelve", duration_ms=30 * MINUTE)
    rig.feed(noise(600, level=90))
    rig.restart()
    assert rig.engine.books["m"].shelf().by == "operator"
    assert [alarm.shelved for alarm in rig.engine.books["m"].alarms()] == [True]
    rig.feed(noise(1300, level=90, seed=1))
    assert rig.story("anomaly") == ["raised"]
    assert rig.times("anomaly") == [700 + 1800]
    assert rig.engine.books["m"].shelf() is None


@pytest.mark.parametrize(("limits", "story"), [(False, ["raised", "cleared"]), (True, [])])
def test_a_shelf_covers_limits_only_when_asked(limits, story):
    rig = Rig(LIMITED)
    rig.order("shelve", duration_ms=HOUR, limits=limits)
    rig.feed([80] * 3 + [60] * 3 + [BAD] * 12)
    assert rig.story("limit") == story
    assert rig.story("no_data") == ["raised"]


def test_a_raise_that_was_sent_gets_its_clear_under_a_shelf():
    rig = Rig(LIMITED)
    rig.feed([80] * 3)
    rig.order("shelve", duration_ms=HOUR, limits=True)
    rig.feed([60] * 3)
    assert rig.story("limit") == ["raised", "shelved", "cleared"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_shelf_ends_even_if_the_clock_falls_back_to_1970(restart):
    rig = Rig(machine(signal(stale_after_ms=DAY)))
    rig.order("shelve", duration_ms=MINUTE)
    if restart:
        rig.now = 0
        rig.restart()
    else:
        rig.step_clock(-START)
    rig.wait(59)
    assert rig.engine.books["m"].shelf()
    rig.wait(1)
    assert not rig.engine.books["m"].shelf()


@pytest.mark.parametrize(
    ("action", "details", "cause"),
    [
        ("shelve", {"duration_ms": 8 * DAY}, "at most 7d"),
        ("shelve", {}, "needs a duration"),
        ("shelve", {"machine": "other", "duration_ms": 1}, 'no machine "other"'),
        ("ack", {"alarm": "nothing"}, 'No alarm "nothing"'),
        ("relearn", {"signals": ("x",)}, 'no signal "x"'),
    ],
)
def test_a_wrong_order_is_refused_and_changes_nothing(action, details, cause):
    rig = Rig(LIMITED)
    before = rig.engine.books["m"].state()
    result = rig.order(action, **details)
    assert not result.ok
    assert cause in result.message
    assert rig.engine.books["m"].state() == before


def test_a_test_alarm_clears_by_itself_even_across_a_restart():
    rig = Rig(LIMITED)
    rig.order("test-alarm")
    rig.restart()
    rig.feed([60] * 11)
    assert rig.story("test") == ["raised", "cleared"]


def test_a_cut_cable_does_not_clear_and_relearning_does():
    rig = learned_rig()
    rig.feed(noise(100, level=90))
    rig.feed([BAD] * 300)
    assert rig.story("anomaly") == ["raised"]
    rig.order("relearn")
    rig.feed(noise(800, level=90, seed=1))
    assert rig.story("anomaly") == ["raised", "cleared"]
    assert rig.engine.monitors["m"].states().counts() == {"watching": 1}


def test_a_signals_severity_and_action_come_before_its_machines():
    own = signal("a", limits=Limits(high=1), severity="advisory", action="Check the seal.")
    rig = Rig(machine(own, signal("b", limits=Limits(high=1)), severity="warning", action="Call."))
    rig.feed([(2, 0)] * 20 + [(2, 2)] * 3)
    assert [(e.severity, e.action) for e in rig.events] == [
        ("advisory", "Check the seal."),
        ("warning", "Call."),
    ]


def test_new_settings_keep_what_still_applies():
    def settings(meaning, *more):
        signals = *more, signal("kept"), signal("moved", meaning=meaning)
        return machine(*signals, detection=learning(600))

    rig = Rig(settings("address 1"))
    rig.feed(np.column_stack([noise(700), noise(700, seed=1)]))
    rig.feed(np.column_stack([noise(60, level=90), noise(60, seed=2)]))
    rig.configure(settings("address 2", signal("new")))
    rig.feed(np.column_stack([noise(60), noise(60, level=90), noise(60, level=-500)]))
    states = {s.name: s.state for s in rig.engine.monitors["m"].states().statuses()}
    assert states == {"new": "learning", "kept": "watching", "moved": "learning"}
    assert rig.story("anomaly") == ["raised"]


def test_a_removed_machines_alarms_clear_and_its_count_goes_on():
    rig = Rig(LIMITED)
    rig.feed([80] * 3)
    rig.configure()
    rig.restart()
    rig.configure(LIMITED)
    rig.feed([80] * 3)
    assert [(e.event, e.seq) for e in rig.events] == [("raised", 1), ("cleared", 2), ("raised", 3)]


@given(st.lists(st.sampled_from(["high", "normal", "bad", "shelve", "unshelve", "ack", "restart"])))
def test_every_alarm_sent_is_raised_once_and_cleared_once(steps):
    rig = Rig(LIMITED)
    for step in [*steps, "unshelve", "normal"]:
        if step == "restart":
            rig.restart()
        elif step in ("high", "normal", "bad"):
            rig.feed([{"high": 80, "normal": 60, "bad": BAD}[step]] * 6)
        else:
            alarm = rig.events[-1].alarm if rig.events else None
            rig.order(step, alarm=alarm, duration_ms=15_000, limits=True)
    assert [event.seq for event in rig.events] == list(range(1, len(rig.events) + 1))
    assert len({event.id for event in rig.events}) == len(rig.events)
    for alarm in {event.alarm for event in rig.events}:
        story = [event.event for event in rig.events if event.alarm == alarm]
        assert (story[0], story.count("raised"), story.count("cleared")) == ("raised", 1, 1)


def test_the_summary_finds_chatter_and_standing_alarms():
    rig = Rig(machine(signal("a", limits=Limits(high=1)), signal("b", limits=Limits(high=1))))
    rig.feed([(0, 2)] * 20 + ([(2, 2)] * 3 + [(0, 2)] * 3) * 4)
    rig.order("test-alarm")
    report = summarise(list(rig.alarms.values()), START, START + 2 * DAY)
    assert list(report.per_day.values()) == [5, 0, 0]
    assert [(o.signal, o.alarms) for o in report.worst] == [("a", 4), ("b", 1)]
    assert [o.signal for o in report.chattering] == ["a"]
    assert [alarm.signals[0].name for alarm in report.standing] == ["b"]


def test_an_alarm_that_spreads_must_be_acknowledged_again():
    rig = Rig(machine(signal("spare"), signal("speed")))
    rig.feed([(BAD, 1)] * 12)
    rig.order("ack", alarm=rig.events[0].alarm)
    rig.wait(12)
    assert rig.story("no_data") == ["raised", "acknowledged", "updated"]
    assert [alarm.state for alarm in rig.engine.books["m"].alarms()] == ["active"]


def test_boots_without_a_clock_do_not_renew_a_shelf():
    rig = Rig(machine(signal(stale_after_ms=DAY)))
    rig.order("shelve", duration_ms=7 * DAY)
    shelved = []
    for day in range(1, 9):
        rig.now = 0
        rig.restart()
        rig.step_clock(START + day * DAY)
        rig.wait(1)
        shelved.append(bool(rig.engine.books["m"].shelf()))
    assert shelved == [True] * 6 + [False] * 2


def test_a_renamed_gateway_announces_its_active_alarms_again():
    rig = Rig(LIMITED)
    rig.feed([80] * 3)
    rig.gateway = Gateway(name="h", machines=(LIMITED,))
    rig.restart()
    rig.feed([60] * 3)
    story = [(event.gateway, event.event) for event in rig.events]
    assert story == [("g", "raised"), ("h", "raised"), ("h", "cleared")]


def test_a_signal_that_is_not_detected_is_watched_at_once():
    rig = Rig(machine(signal(detect=False)))
    rig.feed([1])
    assert rig.engine.monitors["m"].states().counts() == {"watching": 1}


@pytest.mark.parametrize("signals", [("x" * 60_000,), tuple(map(str, range(9000))), ("t",) * 9000])
def test_an_order_takes_little_room_in_the_journal(signals):
    rig = Rig(LIMITED)
    rig.engine.command(Order(id="1", action="relearn", by="x", machine="m", signals=signals), START)
    assert len(msgspec.json.encode(rig.engine.take_changes().journal)) < 1000
