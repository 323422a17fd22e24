import numpy as np
import pytest

from offnorm.config.settings import Detection, Limits, Running
from tests.alarms.rig import BAD, Rig, machine, noise, signal


def rig_with(period=1, **limits):
    return Rig(machine(signal(limits=Limits(**limits), units="degC", period_ms=period * 1000)))


def test_the_third_reading_in_a_row_raises_while_still_learning():
    rig = rig_with(high=70)
    rig.feed([60, 71, 72, 60, 71, 72, 73, 74])
    assert rig.times("limit") == [7]
    (event,) = rig.events
    assert event.message == "t is 73 degC, above its high limit of 70 degC."
    assert (event.severity, event.signals[0].value, event.signals[0].expected) == (
        "critical",
        73,
        70,
    )
    assert event.since.endswith(":05.000Z")


def test_a_slow_signal_raises_five_seconds_after_one_reading():
    rig = rig_with(period=60, low=5)
    rig.feed([9, 4, 4], period=60)
    assert rig.times("limit") == [125]


def test_a_set_delay_replaces_the_count():
    rig = rig_with(high=70, delay_ms=30_000)
    rig.feed([80] * 30 + [60] + [80] * 31)
    assert rig.times("limit") == [62]


@pytest.mark.parametrize(("period", "story"), [(1, []), (10, ["raised", "cleared"])])
def test_hovering_at_the_limit_does_not_chatter(period, story):
    rig = rig_with(period, high=70)
    rig.feed([69.9, 70.1] * (1800 // period) + [68] * 10, period)
    assert rig.story("limit") == story


def test_the_deadband_holds_the_alarm():
    rig = rig_with(high=70, deadband=5)
    rig.feed([80] * 3 + [66] * 600)
    assert rig.state().alarms[0].message.startswith("t is 66 degC, back within its high limit")
    rig.feed([65] * 3)
    assert rig.story("limit") == ["raised", "updated", "cleared"]
    assert rig.events[0].alarm == rig.events[2].alarm


def test_a_normal_value_inside_the_default_deadband_clears_in_the_end():
    rig = rig_with(high=50.2)
    rig.feed([50.3] * 3 + [50.0] * 310 + [50.3] * 3)
    assert rig.story("limit") == ["raised", "cleared", "raised"]


def test_bad_readings_neither_confirm_nor_clear():
    rig = rig_with(high=70)
    rig.feed([60, 80] + [BAD] * 8 + [60])
    assert rig.story("limit") == []
    rig.feed([80, BAD, 80, BAD, 80] + [BAD] * 100)
    rig.wait(100)
    assert rig.story("limit") == ["raised"]


def test_crossing_from_high_to_low_is_two_alarms():
    rig = rig_with(high=70, low=10)
    rig.feed([80] * 3 + [0] * 3)
    assert rig.story("limit") == ["raised", "cleared", "raised"]


@pytest.mark.parametrize(("only_running", "raised_at"), [(False, 3), (True, 33)])
def test_a_stop_mutes_only_a_limit_that_asks(only_running, raised_at):
    running = Running(signal="speed", above=100, settle_ms=10_000)
    flow = signal("flow", limits=Limits(low=5, only_running=only_running))
    rig = Rig(machine(signal("speed"), flow, detection=Detection(running=running)))
    rig.feed([(0, 0)] * 20 + [(1500, 0)] * 20)
    assert rig.times("limit") == [raised_at]


def test_a_restart_neither_repeats_the_raise_nor_loses_the_clear():
    rig = rig_with(high=70)
    rig.feed([80] * 5)
    rig.restart()
    rig.feed([80] * 5)
    rig.restart()
    rig.feed([60] * 5)
    assert [(e.event, e.seq) for e in rig.events] == [("raised", 1), ("cleared", 2)]


def test_removing_the_limit_withdraws_its_alarm():
    rig = rig_with(high=70)
    rig.feed([80] * 5)
    rig.configure(machine(signal()))
    assert rig.story("limit") == ["raised", "cleared"]
    assert rig.events[1].message.startswith("Withdrawn")


def test_a_sensor_whose_clock_lags_is_neither_silent_nor_excused_its_delay():
    rig = rig_with(high=70)
    rig.feed([60] * 20 + [80] + [60] * 20, lag=120)
    assert rig.events == []
    rig.feed([80], lag=120)
    rig.wait(6)
    assert rig.times("limit") == [47]


def test_a_float32_reading_equal_to_the_limit_is_not_beyond_it():
    rig = rig_with(low=7.1)
    rig.feed([np.float32(7.1)] * 10)
    assert rig.events == []


def test_noise_around_a_limit_of_zero_does_not_chatter():
    rig = rig_with(high=0)
    rig.feed(noise(3600, level=0) / 10)
    assert 1 <= rig.story("limit").count("raised") <= 3


def test_a_contact_clears_as_soon_as_it_opens():
    rig = rig_with(high=0)
    rig.feed([1] * 3 + [0] * 3)
    assert rig.times("limit") == [3, 6]


def test_time_spent_bad_does_not_count_towards_the_delay():
    rig = rig_with(high=70, delay_ms=60_000)
    rig.feed([71] + [BAD] * 100 + [71] * 70)
    assert rig.times("limit") == [161]


def test_a_gated_limit_waits_for_the_running_signal_after_a_restart():
    flow = signal("flow", limits=Limits(low=5, only_running=True))
    running = Detection(running=Running(signal="speed", above=100))
    rig = Rig(machine(signal("speed"), flow, detection=running))
    rig.feed([(0, 0)] * 5)
    rig.restart()
    rig.feed([(BAD, 0)] * 8)
    assert rig.events == []


def test_an_alarm_never_quotes_a_limit_that_has_been_moved():
    rig = rig_with(high=70)
    rig.feed([99.5] * 5)
    rig.configure(machine(signal(limits=Limits(high=100, deadband=2))))
    rig.feed([99.5] * 5)
    assert rig.story("limit") == ["raised", "cleared"]


def on_change(**limits):
    return Rig(machine(signal(limits=Limits(**limits), period_ms=None, stale_after_ms=10**9)))


@pytest.mark.parametrize(
    ("values", "high"), [([0, 1] * 20 + [0], 0.5), ([60, 85, 58, 90, 62, 88, 61], 70)]
)
def test_a_sensor_that_reports_on_change_is_raised_and_cleared_each_time(values, high):
    rig = on_change(high=high)
    rig.feed(values, period=9)
    rig.wait(9)
    assert rig.story("limit") == ["raised", "cleared"] * (len(values) // 2)
    assert rig.times("limit")[:2] == [18 + 5, 27 + 5]


def test_a_last_report_inside_the_default_deadband_clears_in_the_end():
    rig = on_change(high=50.2)
    rig.feed([50.3, 50.0], period=9)
    rig.wait(400)
    assert rig.times("limit") == [9 + 5, 18 + 300]


def test_a_slow_noisy_sensor_at_its_limit_does_not_chatter():
    rig = on_change(high=0)
    rig.feed(noise(600, level=0), period=10)
    assert 1 <= rig.story("limit").count("raised") <= 5


@pytest.mark.parametrize("downtime", [0, 20])
def test_a_delay_outlasts_restarts_without_counting_the_time_down(downtime):
    rig = rig_with(high=70, delay_ms=100_000)
    for _ in range(3):
        rig.feed([80] * 30)
        rig.restart(downtime)
    rig.feed([80] * 30)
    assert rig.times("limit") == [101 + 3 * downtime]


@pytest.mark.parametrize(("downtime", "times"), [(20, [601]), (590, [631]), (86_400, [])])
def test_a_door_that_was_left_open_before_a_restart(downtime, times):
    rig = on_change(high=0.5, delay_ms=600_000)
    rig.feed([1])
    rig.wait(30)
    rig.restart(downtime)
    rig.wait(700)
    assert rig.times("limit") == times


def test_a_restart_just_after_a_change_puts_its_event_off_only_briefly():
    rig = on_change(high=0.5)
    rig.feed([1, 0], period=600)
    rig.restart(3)
    rig.wait(20)
    assert rig.times("limit") == [605, 1213]


def test_a_sensor_with_a_period_is_heard_before_its_delay_ends_in_a_downtime():
    rig = on_change(high=70, delay_ms=300_000)
    rig.feed([80] * 2, period=60)
    rig.restart(400)
    rig.feed([60] * 2, period=60)
    assert rig.events == []


def test_reloads_do_not_put_off_a_delay():
    rig = rig_with(high=70, delay_ms=30_000)
    for edit in range(10):
        rig.feed([80] * 4)
        rig.configure(machine(signal(limits=Limits(high=70, delay_ms=30_000), action=str(edit))))
    assert (rig.story("limit").count("raised"), rig.times("limit")[0]) == (1, 31)


def test_the_evidence_shows_the_rise():
    rig = rig_with(high=70)
    rig.feed([*range(40, 60), BAD, *range(60, 80)])
    assert rig.events[0].evidence["trace"] == {"t": list(range(54, 74))}
