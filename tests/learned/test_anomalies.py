"""Faults that are raised once and cleared once, and what must not be raised."""

import numpy as np
import pytest

from offnorm.checks.anomaly import confirmation
from offnorm.config.settings import Running, Signal
from offnorm.times import DAY, HOUR, MINUTE, SECOND, parse_time
from offnorm_drivers.block import Block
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

DAY_ROWS = 1440


def daily_load(days, signals=1, size=10):
    wave = size * np.sin(2 * np.pi * np.arange(days * DAY_ROWS) / DAY_ROWS)
    return noise(days * DAY_ROWS, signals) + wave[:, None]


def bearing(period, hours, seed=0):
    """In tenths of a degree, with a daily swing of 2 K and an hourly wander of 0.5 K."""
    seconds = np.arange(0, hours * 3600, period // SECOND)
    level = (
        62
        + 2 * np.sin(2 * np.pi * seconds / 86400)
        + wander(hours * 3600, 3600, 0.5, seed)[seconds]
    )
    return seconds, level + 0.02 * (noise(len(seconds), seed=seed)[:, 0] - 50)


@pytest.mark.parametrize("seed", range(3))
def test_a_climbing_bearing_is_one_alarm_at_every_polling_rate(seed):
    onset, repair, delays = 30 * 3600, 33 * 3600, []
    for period in (MINUTE, 10 * SECOND, SECOND):
        seconds, level = bearing(period, 37, seed)
        level += 15 * ((seconds - onset) / 1800).clip(0, 1) * (seconds < repair)
        events = judge(level.round(1)[:, None], period, DAY // period)
        assert story(events) == ONCE
        delays.append(row_of(raised(events)[0].time) - onset)
        assert repair < row_of(cleared(events)[0].time) < repair + 1.5 * 3600
    assert 0 < min(delays) <= max(delays) < 1800
    assert max(delays[1:]) <= delays[0] + 240  # faster is no slower, but for one span


def test_the_climb_is_raised_and_the_repair_clears_it():
    rows = 22 + 0.15 * (noise(14_000) - 50) + wander(14_000, 180, 0.4)[:, None]
    rows[10_000:11_080, 0] += 5.5 * (np.arange(1080) / 180).clip(0, 1)
    events = judge(rows, 10 * SECOND, 8640)
    assert story(events) == ONCE
    assert 10_000 < row_of(raised(events)[0].time, 10 * SECOND) < 10_200
    assert 11_080 < row_of(cleared(events)[0].time, 10 * SECOND) < 11_500


@pytest.mark.parametrize("seed", range(5))
def test_a_step_is_raised_and_cleared_once_after_few_learned_readings(seed):
    rows = noise(900, 3, seed)
    rows[300:500, 1] += 12
    events = judge(rows, period=20, learn_rows=120)
    assert story(events) == ONCE
    assert 300 < row_of(events[0].time, 20) < 330
    assert 500 < row_of(events[-1].time, 20) < 650


def test_nothing_is_raised_while_learning():
    rows = noise(1500)
    rows[500:600] += 50
    assert judge(rows) == []


def test_a_fault_that_returns_each_day_alarms_each_day():
    rows = daily_load(14)
    for day in range(8, 14):
        rows[day * DAY_ROWS + 700 : day * DAY_ROWS + 760] += 10
    assert story(judge(rows, MINUTE, DAY_ROWS)) == 6 * ONCE


def test_a_long_fault_of_the_first_week_is_raised_again():
    rows = noise(12 * DAY_ROWS)
    for day in (2, 5, 10):
        rows[day * DAY_ROWS + 600 : day * DAY_ROWS + 900] += 12
    assert story(judge(rows, MINUTE, DAY_ROWS)) == 3 * ONCE


def test_a_lasting_fault_stands_until_relearned():
    rows = noise(30_000)
    rows[2000:] += 10
    watch = Watch(machine())
    assert story(watch.feed(block(rows[:25_000], MINUTE))) == ONCE[:1]
    assert story(watch.order("relearn", machine="rig")) == ONCE[1:]
    assert watch.states() == ["learning"]
    assert watch.feed(block(rows[25_000:], MINUTE, MONDAY + 25_000 * MINUTE)) == []
    assert watch.states() == ["watching"]


def test_relearning_one_signal_leaves_the_incident_to_the_other():
    rows = noise(2000, 2)
    rows[1500:] += 20
    watch = Watch(machine(2))
    watch.feed(block(rows))
    assert watch.order("relearn", machine="rig", signals=("s0",)) == []
    assert watch.states() == ["learning", "watching"]
    assert story(watch.order("relearn", machine="rig", signals=("s1",))) == ONCE[1:]


def test_a_step_within_the_daily_range_outlasts_the_forecast():
    rows = daily_load(4, size=30)
    start = 2 * DAY_ROWS + 980  # into the trough, where the load is level for hours
    rows[start : start + 200] += 20
    events = judge(rows, MINUTE, DAY_ROWS)
    assert story(events) == ONCE
    assert 200 < row_of(events[-1].time, MINUTE) - start < 320


def test_a_step_stands_while_the_load_carries_the_level_back():
    rows = daily_load(2, size=15)
    start = DAY_ROWS + 620
    rows[start : start + 300] += 12
    events = judge(rows, MINUTE, DAY_ROWS)
    assert story(events) == ONCE
    assert 300 < row_of(events[-1].time, MINUTE) - start < 420


def test_a_shift_that_never_starts_is_wrong_for_the_time_of_day():
    hour = np.arange(12 * DAY_ROWS) / 60 % 24
    load = np.interp(hour, [5, 6, 20, 21], [0, 40, 40, 0])
    load[11 * DAY_ROWS :] = 0
    (found,) = raised(judge(noise(len(load), 4) + load[:, None], MINUTE, DAY_ROWS))
    assert 5 < row_of(found.time, MINUTE) / 60 % 24 < 9
    assert "at this time of day it usually shows" in found.message


@pytest.mark.parametrize("period", [SECOND, MINUTE])
@pytest.mark.parametrize("seed", range(3))
def test_noise_that_grows_fourfold_is_one_alarm_while_it_lasts(period, seed):
    rows = noise(14_000, seed=seed)
    rows[4000:12_000] = 50 + 4 * (rows[4000:12_000] - 50)
    events = judge(rows, period, 3000)
    assert story(events) == ONCE
    assert row_of(events[0].time, period) < 4500
    assert row_of(events[-1].time, period) > 12_000


def test_nine_rare_spikes_are_nine_alarms():
    rows = noise(90 * 96)
    onsets = [row for row in range(1500, len(rows)) if row % 864 == 700]
    for row in onsets:
        rows[row : row + 2] += 30
    events = judge(rows, 15 * MINUTE, 96)
    assert [row_of(one.time, 15 * MINUTE) for one in raised(events)] == onsets
    assert len(onsets) == 9


@pytest.mark.parametrize("declared", [True, False])
def test_faults_in_short_runs_are_each_raised_and_cleared(declared):
    """Runs, or a sensor's bursts, of 40 readings an hour."""
    rows = noise(150 * 41, 2)
    rows[40::41, 0] = 0 if declared else rows[40::41, 0]
    for run in (60, 90, 120):
        rows[run * 41 : (run + 5) * 41, 1] += 15
    times = MONDAY + np.arange(len(rows)) // 41 * HOUR + np.arange(len(rows)) % 41 * SECOND
    running = Running(signal="s0", above=20) if declared else None
    watch = Watch(machine(2, learn=30 * MINUTE, running=running))
    assert story(watch.feed(block(rows).from_rows("rig", times, rows))) == 3 * ONCE


@pytest.mark.parametrize("column", [0, 1])
def test_a_standing_alarm_hides_no_new_fault(column):
    rows = noise(5000, 2)
    rows[1500:, 0] += 15
    rows[3000:, column] += 40
    first, second = raised(judge(rows, MINUTE))
    assert names(second) == [f"s{column}"]
    assert 3000 <= row_of(second.time, MINUTE) < 3010
    assert first.alarm != second.alarm


def test_a_second_step_is_raised_though_the_first_began_with_a_spike():
    rows = noise(4000)
    rows[1500:] += 12
    rows[1500] += 200
    rows[3000:] += 40
    assert [row_of(one.time, MINUTE) // 100 for one in raised(judge(rows, MINUTE))] == [15, 30]


def test_a_new_fault_clears_by_itself():
    rows = noise(5000, 2)
    rows[1500:, 0] += 15
    rows[3000:3200, 1] += 15
    events = judge(rows, MINUTE)
    assert [one.alarm for one in cleared(events)] == [raised(events)[1].alarm]


def test_fifty_signals_within_ten_seconds_are_one_incident():
    rows = noise(2500, 50)
    for column in range(50):
        rows[1500 + (0 if column == 17 else 1 + column % 9) : 1800, column] += 30
    events = judge(rows)
    assert story(events) == ONCE
    assert len(events) <= 5
    assert names(events[0]) == ["s17"]
    assert max(len(names(one)) for one in events[:-1]) == 50
    assert names(events[1])[0] == "s17"


def test_updates_grow_rare():
    rows = noise(5000, 60)
    for column in range(60):
        rows[1500 + 50 * column :, column] += 30
    events = judge(rows)
    assert len(raised(events)) == 1
    assert 5 < len(events) <= 12


def test_a_glitch_needs_far_more_evidence_than_a_sustained_change():
    def alarms(size, length):
        rows = noise(3000)
        rows[2000 : 2000 + length] += size
        return len(raised(judge(rows)))

    assert (alarms(5, 100), alarms(30, 1), alarms(30, 2), alarms(1000, 1)) == (1, 0, 0, 1)


def test_a_huge_glitch_does_not_blind_the_baseline():
    rows = noise(4000)
    rows[[0, 400]] = 3.4e38
    rows[3000:] += 10
    (found,) = raised(judge(rows))
    assert 3000 < row_of(found.time) < 3030


@pytest.mark.parametrize("period", [SECOND, 10 * SECOND, MINUTE])
def test_minutes_of_nonsense_while_learning_do_not_blind_the_baseline(period):
    rows, hour = noise(33 * HOUR // period), HOUR // period
    rows[10 * hour : 10 * hour + 5 * MINUTE // period] = 32767
    rows[30 * hour :] += 450
    (found,) = raised(judge(rows, period, 24 * hour))
    assert 30 * hour <= row_of(found.time, period) < 31.5 * hour


def test_one_count_is_no_anomaly():
    rows = np.full((20_000, 1), 230.0)
    rows[100:1000:50] += 1
    rows[15_000:] += 1
    assert [one for one in judge(rows) if one.kind == "anomaly"] == []
    rows[15_000:] += 4
    assert story(judge(rows)) == ONCE[:1]


@pytest.mark.parametrize(("before", "after", "alarms"), [(0, 1, 1), (230, 231, 0), (50, 80, 1)])
def test_a_signal_that_never_changed_is_judged_by_its_size(before, after, alarms):
    rows = np.full((4000, 1), float(before))
    rows[2000:] = after
    events = judge(rows)
    assert story(events) == ONCE[:1] * alarms
    for found in raised(events):
        assert f"until now it had stayed at {before}." in found.message
        assert "e-" not in found.evidence["reasons"][0]


@pytest.mark.parametrize("size", [1e35, 1e200])
def test_a_step_on_enormous_values_is_raised(size):
    rows = noise(3000)
    rows[2000:] += 30
    assert story(judge(rows * size)) == ONCE[:1]


def test_sensitivity_trades_misses_against_false_alarms():
    def caught(sensitivity):
        step = (np.arange(1400) >= 1200)[:, None]
        sizes = np.linspace(0.5, 4, 15)
        return sum(
            bool(judge(noise(1400) + size * step, sensitivity=sensitivity)) for size in sizes
        )

    assert 0 < caught("low") < caught("normal") < caught("high")


def test_nothing_is_raised_that_the_tree_has_not_proposed(monkeypatch):
    rows = noise(2000)
    rows[1500:] += 50
    assert story(judge(rows)) == ONCE[:1]
    monkeypatch.setattr(confirmation, "is_proposed", lambda _means: False)
    assert judge(rows) == []


def test_a_signal_can_be_left_out():
    rows = noise(2000, 2)
    rows[1500:] += 20
    events = judge(rows, signals=[Signal(name="a", detect=False), Signal(name="b")])
    assert [names(one) for one in events] == [["b"]]


@pytest.mark.parametrize(("step", "alarms"), [(0, 0), (12, 1)])
def test_a_step_on_a_young_smooth_cycle_is_raised(step, alarms):
    rows = np.arange(1200)[:, None]
    cycle = 5 * np.sin(rows / 30) + 0.3 * noise(1200) + step * (rows > 600)
    assert len(raised(judge(cycle, MINUTE, learn_rows=300))) == alarms


def test_a_fault_on_a_lone_duty_cycle_need_not_be_as_large_as_on_to_off():
    on = np.repeat(np.arange(200) % 2, np.random.default_rng(0).integers(20, 90, 200))
    rows = on[:, None] * (50 + noise(len(on)))
    assert judge(rows, MINUTE, 3 * DAY_ROWS) == []
    rows[8000:] += 12 * on[8000:, None]
    assert story(judge(rows, MINUTE, 3 * DAY_ROWS)) == ONCE[:1]


def test_an_angle_wanders_through_north_and_later_turns():
    heading = 355 + wander(9000, 60, 6) + noise(9000)[:, 0] - 50
    heading[7000:] += 90
    (found,) = raised(judge((heading % 360)[:, None], MINUTE, 3000, wraps_at=360))
    assert 7000 <= row_of(found.time, MINUTE) < 7020
    assert 60 < found.signals[0].value < 110


@pytest.mark.parametrize("seed", range(4))
def test_a_slight_lasting_shift_stands_and_is_told_in_the_figures_of_its_means(seed):
    rows = noise(6 * 1440, seed=seed)
    rows[4 * 1440 :] += 1.5
    events = judge(rows, MINUTE, 3 * 1440)
    assert story(events) == [("raised", "anomaly")]
    assert "has been about" in events[0].message


@pytest.mark.parametrize("before", [0, 2])
def test_an_onset_never_lies_in_a_gap(before):
    rows, resumed = noise(5200), 5000
    rows[resumed - before :] += 5.5
    times = MONDAY + MINUTE * (np.arange(len(rows)) + 600 * (np.arange(len(rows)) >= resumed))
    watch = Watch(machine(1, 4000 * MINUTE))
    (alarm,) = raised(watch.feed(Block.from_rows("rig", times, rows)))
    assert abs(parse_time(alarm.since) - times[resumed - before]) <= MINUTE
