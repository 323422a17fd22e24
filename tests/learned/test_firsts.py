"""What a machine first does after its learning period: raised, and then learned."""

import numpy as np
import pytest

from offnorm.config.settings import Running
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from tests.learned.rig import (
    MONDAY,
    ONCE,
    Watch,
    block,
    cleared,
    judge,
    machine,
    names,
    noise,
    raised,
    row_of,
    story,
    wander,
)
from tests.learned.test_load import DAY_ROWS, FAULT, PERIOD, PUMP, lagged, pump, watch_pump

BUSY = 0.9, 0.95, 1.0


def after_a_day(rows, told=False):
    return Watch(machine(PUMP, DAY, conditions=("speed",) * told)).feed(block(rows, PERIOD))


def cut_off(rows):
    rows[rows[:, 0] < 100, :4] = 0
    return rows


@pytest.mark.parametrize("told", [True, False])
def test_the_first_stop_is_raised_at_most_once_and_is_never_stuck(told):
    rows = cut_off(np.vstack([pump(0, 2, speeds=BUSY), pump(1, 10, speeds=(*BUSY, 0))]))
    events = after_a_day(rows, told)
    assert story(events) in (ONCE, ONCE * (not told))
    assert all("first stop" in one.message for one in cleared(events))


def test_a_stop_that_is_longer_than_any_before_is_learned_too():
    rows = pump(0, 9, speeds=BUSY)
    for start, length in [(200, 15), (500, 15), *((day * DAY_ROWS, 70) for day in (2, 3, 4, 7))]:
        rows[start : start + length, :4] = 0
    rows[:, 4] = noise(len(rows))[:, 0]
    assert story(after_a_day(rows)) in ([], ONCE)


@pytest.mark.parametrize("lead", [15, 25])
def test_a_large_fault_just_before_a_familiar_stop_stands_through_that_and_later_ones(lead):
    rows = cut_off(pump(0, 8))
    stopped = rows[:, 0] == 0
    stops = np.flatnonzero(stopped[1:] & ~stopped[:-1]) + 1
    onset = stops[stops > 4 * DAY_ROWS][0] - lead
    rows[onset:, 3] += 6 * ~stopped[onset:]
    assert story(after_a_day(rows)) == ONCE[:1]


def test_a_lower_stage_is_learned_once_it_has_come_twice():
    rows = np.vstack([pump(0, 2, speeds=BUSY), pump(1, 10, speeds=(*BUSY, *BUSY, 0.4))])
    events = after_a_day(rows)
    assert story(events) == ONCE * 2
    assert ["another stage" in one.message for one in cleared(events)] == [False, True]


def test_a_fault_of_two_signals_that_comes_and_goes_with_the_load_is_never_learned():
    rows = pump(0, 12)
    rows[3 * DAY_ROWS :, 2:4] *= 2.5
    events = after_a_day(rows)
    assert events[-1].event != "cleared"
    assert not any("taken for" in one.message for one in events)


def test_a_bit_and_a_code_that_leave_zero_together_are_no_start():
    rows = pump(0, 6)
    rows[:, 3:] = 0
    for day in (2, 4):
        rows[day * DAY_ROWS :][:90, 3:] = 1, 17
    events = after_a_day(rows)
    assert story(events) == ONCE * 2
    assert not any("taken for" in one.message for one in events)


def test_two_signals_at_zero_are_no_stop_while_the_conditions_say_that_it_runs():
    rows = pump(0, 6, speeds=BUSY)
    for day in (2, 4):
        rows[day * DAY_ROWS :][:60, 1:3] = 0
    events = [one for one in after_a_day(rows, told=True) if one.kind == "anomaly"]
    assert story(events) == ONCE * 2
    assert not any("taken for" in one.message for one in events)


def test_one_signal_that_falls_to_zero_is_raised_each_time():
    rows = pump(0, 8, speeds=BUSY)
    for day in (2, 3, 4):
        rows[day * DAY_ROWS :][:60, 1] = 0
    assert [names(one) for one in raised(after_a_day(rows))] == [["flow"]] * 3


@pytest.mark.parametrize("told", [True, False])
def test_a_machine_that_stood_still_while_learning_is_learned_afresh(told):
    shifts = pump(0, 14)
    shifts[np.arange(len(shifts)) % DAY_ROWS > 400] = 0, 0, 0, 0, 20
    shifts[:, 4] = 20 + lagged(shifts[:, 2], 10) + (noise(len(shifts))[:, 0] - 50) / 5
    rows = cut_off(np.vstack([pump(1, 2, speeds=(0,)), shifts]))
    rows[14 * DAY_ROWS :, 1] *= 0.7
    events = after_a_day(rows, told)
    assert story(events) == [*ONCE, ONCE[0]]
    assert "first start" in cleared(events)[0].message
    assert row_of(raised(events)[1].time, PERIOD) >= 14 * DAY_ROWS


@pytest.mark.parametrize("told", [True, False])
def test_a_valve_is_raised_once_in_its_first_autumn_and_is_still_watched(told):
    count, period = 300 * 48, 30 * MINUTE
    days = np.arange(count) / 48
    outdoor = 12 + 12 * np.cos(2 * np.pi * days / 365) + 3 * np.sin(2 * np.pi * days)
    outdoor += wander(count, 100, 1)
    rows = np.column_stack([outdoor, 12 + lagged(outdoor, 4) / 2, (4 * (14 - outdoor)).clip(0)])
    rows[:, :2] += (noise(count, 2) - 50) / 10
    rows[295 * 48 :, 2] = 250 + noise(5 * 48)[:, 0]
    watch, winter = Watch(machine(3, 14 * DAY, conditions=("s0",) * told)), 150 * 48
    events = watch.feed(block(rows[:winter].round(1), period))
    assert story(events) == ONCE
    assert "first season" in events[-1].message
    assert watch.states() == ["watching"] * 3

    (fault,) = raised(watch.feed(block(rows[winter:].round(1), period, MONDAY + 150 * DAY)))
    assert (names(fault), row_of(fault.time, period) // 48) == (["s2"], 295)


@pytest.mark.parametrize("told", [True, False])
def test_a_leak_that_begins_at_a_new_load_and_does_not_ebb_stands(told):
    rows = pump(0, 14, later=1.3)
    rows[:, 4] = (5 + (noise(len(rows))[:, 0] - 50) / 3) * (np.arange(len(rows)) > FAULT.start + 99)
    events = watch_pump(told, [*PUMP[:4], "leak"]).feed(block(rows, PERIOD))
    (leak,) = {one.alarm for one in events if "leak" in names(one)}
    assert leak not in [one.alarm for one in cleared(events)]


def test_a_bit_that_is_set_at_a_load_never_seen_is_raised_each_time():
    rows = pump(0, 14, later=1.3)
    rows[:, 4] = 0
    rows[FAULT][60:90, 4] = rows[12 * DAY_ROWS :][:30, 4] = 1
    events = raised(watch_pump(True, [*PUMP[:4], "leak"]).feed(block(rows, PERIOD)))
    assert [names(one) for one in events] == [["leak"]] * 2


def test_a_higher_stage_is_learned_once_it_has_come_twice():
    calm = 0.4, 0.45, 0.5
    rows = np.vstack([pump(0, 2, speeds=calm), pump(1, 10, speeds=(*calm, *calm, 1.0))])
    events = after_a_day(rows)
    assert story(events) == ONCE * 2
    assert ["another stage" in one.message for one in cleared(events)] == [False, True]


def ground(days, scatter, turns=True):
    """The weather, and a smooth signal that its last hours do not explain."""
    day = np.arange(days * 24) / 24
    outdoor = 10 + 3 * np.sin(2 * np.pi * day) + wander(len(day), 60, 3)
    level = 10 - 5 * np.cos(2 * np.pi * (day if turns else day.clip(max=180)) / 365)
    return np.column_stack([outdoor, level]) + (noise(len(day), 2) - 50) * scatter


@pytest.mark.parametrize(
    ("told", "scatter", "kind"),
    [(True, 0.3, "drift"), (False, 0.3, "drift"), (True, 0.1, "anomaly")],
)
def test_a_slow_season_is_raised_in_its_first_year_only(told, scatter, kind):
    events = judge(ground(560, scatter), HOUR, 14 * 24, conditions=("s0",) * told)
    assert story(events) == [("raised", kind), ("cleared", kind)]
    assert "season" in events[-1].message
    assert 200 < row_of(events[-1].time, HOUR) / 24 < 270


@pytest.mark.parametrize("scatter", [0.3, 0.02])
def test_wear_that_is_partly_repaired_is_no_season(scatter):
    rows = ground(320, scatter, turns=False)
    rows[220 * 24 :, 1] -= 4
    events = judge(rows, HOUR, 14 * 24, conditions=("s0",))
    assert events[0].alarm not in [one.alarm for one in cleared(events)]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(("has_stopped", "alarms"), [(False, 2), (True, 4)])
def test_what_goes_before_the_very_first_stop_is_a_shut_down_and_later_a_trip(
    told, has_stopped, alarms
):
    period, day = 10 * SECOND, 8640
    rows = noise(7 * day, 2) + np.array([1400, 0])
    rows[day // 2 : day // 2 + 600 * has_stopped] = 0
    for stop in (2 * day, 3 * day + day // 2, 5 * day):
        rows[stop - 12 : stop, 1] -= 30
        rows[stop : stop + 2000] = 0
    rows[-4000:-3500, 1] -= 20  # a lasting loss is raised all the same
    running = Running(signal="s0", above=100, settle_ms=MINUTE)
    events = judge(rows, period, day, running=running, conditions=("s0",) * told)
    assert story(events) == alarms * ONCE
