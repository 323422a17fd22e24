import numpy as np
import pytest

from offnorm.config.settings import Detection, Gateway, Running
from offnorm.engine.engine import Engine
from offnorm.times import DAY, HOUR, MINUTE, parse_time
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, START, Rig, machine, signal


def test_a_silent_source_is_one_alarm_cleared_on_return():
    rig = Rig(machine(*(signal(name) for name in "abcde")))
    rig.feed([[1] * 5] * 20)
    rig.wait(100)
    rig.feed([[1] * 5])
    assert rig.story("no_data") == ["raised", "cleared"]
    assert rig.times("no_data") == [30, 121]
    assert "a, b, c and 2 more" in rig.events[0].message


def test_one_bad_signal_raises_and_others_join_it():
    rig = Rig(machine(signal("a"), signal("b")))
    rig.feed([(1, 1)] * 5 + [(1, BAD)] * 20 + [(BAD, BAD)] * 20 + [(BAD, 1)] * 5 + [(1, 1)])
    assert [(e.event, [s.name for s in e.signals]) for e in rig.events] == [
        ("raised", ["b"]),
        ("updated", ["b", "a"]),
        ("updated", ["a"]),
        ("cleared", ["a"]),
    ]


def test_a_device_that_never_answers_raises_with_the_cause():
    rig = Rig(machine(signal(source="plc")))
    rig.engine.monitors["m"].report_source("plc", "connection refused")
    rig.wait(12)
    assert [event.message for event in rig.events] == [
        "No good reading of t for 10s: connection refused."
    ]
    assert rig.engine.monitors["m"].states().counts() == {"stale": 1}


@pytest.mark.parametrize(("problem", "raised_at"), [(None, 900), ("login refused", 30)])
def test_a_topic_that_never_speaks_raises(problem, raised_at):
    rig = Rig(machine(signal(source="air", period_ms=None)))
    rig.engine.monitors["m"].report_source("air", problem)
    rig.wait(1000)
    assert rig.times("no_data") == [raised_at]


def test_an_observed_period_sets_the_wait_and_survives_a_restart():
    rig = Rig(machine(signal(period_ms=None)))
    rig.feed([1] * 6, period=600)
    rig.restart()
    rig.wait(3100)
    assert rig.times("no_data") == [3600 + 5 * 600]


def test_outages_are_not_learned_as_the_period():
    rig = Rig(machine(signal(period_ms=None)))
    for _ in range(4):
        rig.feed([1] * 100)
        rig.wait(60)
    assert rig.story("no_data").count("raised") == 4


def test_random_arrival_is_not_silence():
    times = START + np.cumsum(np.random.default_rng(1).exponential(60_000, 20_000)).astype(np.int64)
    quiet = machine(signal(period_ms=None, detect=False))
    engine = Engine(Gateway(name="g", machines=(quiet,)), START, "run")
    engine.ingest(Block.from_rows("m", times, np.ones((len(times), 1))))
    engine.advance(int(times[-1]))
    assert engine.take_changes().events == []


def test_a_restart_during_silence_keeps_the_one_alarm():
    rig = Rig(machine(signal()))
    rig.wait(20)
    rig.restart()
    rig.wait(20)
    rig.feed([1])
    assert rig.story("no_data") == ["raised", "cleared"]


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR, 10_000 - START])
def test_a_clock_step_neither_causes_nor_hides_silence(step):
    rig = Rig(machine(signal()))
    rig.feed([1] * 5)
    rig.step_clock(step)
    rig.feed([1] * 20)
    rig.step_clock(-step)
    rig.wait(9)
    assert rig.events == []
    rig.wait(2)
    assert rig.story("no_data") == ["raised"]


def test_reporting_in_bursts_is_learned_as_a_rhythm():
    rig = Rig(machine(signal(period_ms=None)))
    for _ in range(30):
        rig.feed([1] * 30, period=0.1)
        rig.wait(57)
    assert max(rig.times("no_data")) < 5 * 60


def test_restarts_do_not_put_off_a_long_wait():
    rig = Rig(machine(signal(stale_after_ms=HOUR)))
    for _ in range(3):
        rig.wait(1500)
        rig.restart()
    assert rig.times("no_data") == [3600]


def test_a_removed_signal_leaves_the_alarm():
    rig = Rig(machine(signal("a"), signal("b")))
    rig.wait(11)
    rig.configure(machine(signal("a")))
    assert [(e.event, len(e.signals)) for e in rig.events] == [("raised", 2), ("updated", 1)]


def silences(times, page=10_000):
    quiet = machine(signal(period_ms=None, detect=False))
    engine = Engine(Gateway(name="g", machines=(quiet,)), START, "run")
    for at in range(0, len(times), page):
        some = START + np.array(times[at : at + page])
        engine.ingest(Block.from_rows("m", some, np.ones((len(some), 1))))
        engine.advance(int(some[-1]))
    return [parse_time(e.time) - START for e in engine.take_changes().events if e.event == "raised"]


def busy_by_day(days, heartbeat, share=0.5):
    """Reports in some of the minutes from 8:00 to 17:00, and after `heartbeat` without one."""
    times, random = [8 * HOUR], np.random.default_rng(0)
    for time in range(8 * HOUR + MINUTE, days * DAY, MINUTE):
        changed = 8 * HOUR <= time % DAY < 17 * HOUR and random.random() < share
        if changed or time - times[-1] >= heartbeat:
            times.append(time)
    return [time - 8 * HOUR for time in times]


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_heartbeat_is_known_after_its_first_night(share):
    times = busy_by_day(14, HOUR, share)
    assert max(silences(times)) < 12 * HOUR
    assert silences(times, page=3) == silences(times)


def test_a_sensor_with_a_heartbeat_is_still_missed():
    times = busy_by_day(4, HOUR)
    assert silences([*times, times[-1] + DAY])[-1] - times[-1] <= 5 * HOUR


@pytest.mark.parametrize(("share", "alarms"), [(0.5, 2), (1, 6)])
def test_quiet_nights_are_learned_only_of_a_sensor_with_no_period(share, alarms):
    assert len(silences(busy_by_day(7, DAY, share))) == alarms


def test_a_heartbeat_is_remembered_through_a_restart():
    rig = Rig(machine(signal(period_ms=None)))
    rig.feed([1] * 3, period=1200)
    rig.feed([1] * 100, period=6)
    rig.events.clear()
    rig.restart()
    rig.feed([1] * 2, period=1200)
    assert rig.events == []


@pytest.mark.parametrize(("period_ms", "raised_at"), [(1000, 30), (None, 30)])
def test_reloads_do_not_put_off_no_data(period_ms, raised_at):
    rig = Rig(machine(signal(period_ms=period_ms)))
    rig.feed([1] * 20)
    for edit in range(10):
        rig.wait(4)
        rig.configure(machine(signal(period_ms=period_ms, action=str(edit))))
    assert rig.times("no_data") == [raised_at]


def test_a_reload_keeps_a_value_that_has_only_just_returned():
    rig = Rig(machine(signal(stale_after_ms=20_000)))
    rig.feed([7], period=30.5)
    rig.configure(machine(signal(stale_after_ms=20_000, detect=False)))
    rig.wait(2)
    (status,) = rig.engine.monitors["m"].states().statuses()
    assert (rig.story("no_data"), status.state, status.value) == (
        ["raised", "cleared"],
        "watching",
        7,
    )


def test_a_sensor_that_has_gone_quiet_shows_its_age():
    rig = Rig(machine(signal(period_ms=None)))
    rig.feed([1] * 3)
    rig.wait(240)
    (status,) = rig.engine.monitors["m"].states().statuses()
    assert status.reason == "still learning; last good reading 4m ago"


def test_a_sensor_that_sends_bad_readings_is_not_called_unheard():
    rig = Rig(machine(signal(period_ms=None)))
    rig.feed([1] * 3 + [BAD] * 56)
    (status,) = rig.engine.monitors["m"].states().statuses()
    assert status.state == "bad"
    assert status.reason.endswith("last good reading 56s ago")


def test_the_alarm_gives_the_cause_that_the_source_knows():
    rig = Rig(machine(signal(source="air", period_ms=None)))
    rig.feed([1] * 20)
    rig.engine.monitors["m"].report_source("air", None, {0: "the sensor's clock says 1970"})
    rig.wait(12)
    assert rig.events[0].message == "No good reading of t for 10s: the sensor's clock says 1970."


def test_a_value_that_its_source_vouches_for_is_silent_only_once_it_does_not():
    rig = Rig(machine(signal(source="air", period_ms=None)))
    rig.feed([1])
    rig.engine.monitors["m"].report_source("air", None, held={0})
    rig.wait(1999)
    rig.engine.monitors["m"].report_source("air", None, {0: "its node has died"})
    rig.wait(60)
    assert rig.times("no_data") == [2030]


def inverter():
    running = Running(signal="power", above=10, sleep_ms=600_000)
    signals = signal("power", source="inverter"), signal("sun", source="mast")
    return Rig(machine(*signals, detection=Detection(running=running)))


def test_a_machine_may_sleep_after_a_stop_but_not_for_too_long():
    rig = inverter()
    rig.feed([(500, 1)] * 5 + [(0, 1)] * 5 + [(BAD, 1)] * 300)
    rig.restart()
    rig.feed([(BAD, 1)] * 200)
    monitor = rig.engine.monitors["m"]
    assert (monitor.states().counts(), monitor.states().unwell()) == ({"stopped": 2}, [])
    assert (monitor.is_asleep("inverter"), monitor.is_asleep("mast")) == (True, False)
    rig.feed([(500, 1)] * 5 + [(0, 1)] * 5 + [(BAD, 1)] * 700)
    assert rig.times("no_data") == [520 + 600]
    assert "may sleep for only 10m" in rig.events[0].message
    assert monitor.states().unwell() == ["power"]


@pytest.mark.parametrize(("last", "then"), [((500, 1), (BAD, 1)), ((0, 1), (0, BAD))])
def test_sleep_excuses_neither_a_running_machine_nor_another_source(last, then):
    rig = inverter()
    rig.feed([last] * 5 + [then] * 20)
    assert rig.times("no_data") == [15]
