"""Weather that a signal takes up days or weeks late is no drift, and wear beside it is."""

import numpy as np
import pytest

from offnorm.checks.inertia import KEPT, LIKELY, SURE
from offnorm.checks.late_weather import follow_late
from offnorm.times import DAY, HOUR
from tests.learned.rig import (
    MONDAY,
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
from tests.learned.test_load import lagged
from tests.learned.test_weather import LEARNED, outdoors, watch_cooler


def means_of(hourly):
    return hourly.reshape(KEPT, -1).mean(axis=1)


def half_a_year(seed):
    """The air by the hour, and the means of a sensor's own wander."""
    air = outdoors(2 * KEPT, seed)
    return air, means_of(wander(len(air), 40, 0.5, seed + 100))


@pytest.mark.parametrize("hours", [50, 150, 400])
@pytest.mark.parametrize("seed", range(3))
def test_a_lag_is_found_beside_wear_passing_faults_and_gaps(hours, seed):
    air, own = half_a_year(seed)
    load = np.random.default_rng(seed).uniform(0, 30, KEPT)
    late = means_of(lagged(np.append(air[:240].mean(), air), hours)[1:]) / 2
    means = late + load + own + 9 * ((np.arange(KEPT) - 30) / 20).clip(0, 1)
    means[[20, 21, 70, 85]], means[55:59] = 200, np.nan
    found = follow_late(means, means_of(air), [load])
    assert found.evidence > SURE
    assert found.left[-3:].mean() - found.left[:7].mean() == pytest.approx(9, abs=3)


def test_wear_that_goes_the_way_of_the_season_is_seldom_taken_for_a_lag():
    rng, evidence = np.random.default_rng(0), []
    for seed in range(200):
        air, own = half_a_year(seed)
        since = ((np.arange(KEPT) - rng.uniform(7, 70)) / rng.uniform(8, 60)).clip(0)
        wear = [since, since.clip(max=1), since**2, -np.expm1(-since)][seed % 4]
        evidence.append(follow_late(own - 8 * wear / wear[-1], means_of(air)).evidence)
    assert np.mean(np.array(evidence) > np.mean(LIKELY)) < 0.08
    assert np.mean(np.array(evidence) > SURE) < 0.02


def test_wear_in_a_season_with_no_spells_is_not_taken_for_a_lag():
    day = 2 * np.arange(KEPT)
    air, own = -10 * np.cos(2 * np.pi * day / 365), half_a_year(0)[1]
    for length in range(15, KEPT, 8):
        means = own + (day - 20).clip(0) / 12
        assert follow_late(means[:length], air[:length]).evidence < np.mean(LIKELY)


def ground(days, gain, calm_days=0):
    """Its year is smooth, and it slowly takes up a part of each front."""
    day, air = np.arange(days * 24) / 24, outdoors(days)
    soil = 10 + 5 * np.cos(2 * np.pi * (day + 10) / 365) + wander(len(day), 30, 0.02, 5)
    fronts = wander(len(day), 60, 2.5)
    air, fronts = air - fronts * (day < calm_days), fronts * (day >= calm_days)
    soil += gain * lagged(np.append(0, fronts[1:]), 400)
    return np.column_stack([air, soil]) + (noise(len(day), 2) - 50) * [0.1, 0.05]


def test_a_smooth_season_that_the_weather_has_been_seen_to_hasten_is_no_drift():
    assert watch_cooler(told=True).feed(block(ground(130, 0.3), HOUR)) == []


@pytest.mark.parametrize(("told", "calm_days"), [(True, 70), (False, 0)])
def test_a_smooth_season_is_let_go_once_the_weather_is_seen_to_hasten_it(told, calm_days):
    rows, watch, events = ground(130, 0.3, calm_days), watch_cooler(told), []
    for start in range(0, len(rows), 20 * 24):
        events += watch.feed(block(rows[start : start + 20 * 24], HOUR, MONDAY + start * HOUR))
        watch.restart()
    events = [one for one in events if one.event != "updated" and "fan" in names(one)]
    (end,) = [one for one in cleared(events) if one.alarm == events[0].alarm]
    assert "the weather" in end.message
    assert row_of(end.time, DAY) <= max(calm_days, 30) + 42


@pytest.mark.parametrize("told", [True, False])
def test_the_same_course_is_wear_where_no_front_moves_it(told):
    events = watch_cooler(told).feed(block(ground(170, gain=0), HOUR))
    assert story([one for one in events if "fan" in names(one)])[-1][0] == "raised"


@pytest.mark.parametrize("wear", [0, 12])
def test_heat_that_partly_follows_the_weather_by_a_week_is_no_drift_and_its_wear_is(wear):
    air = outdoors(380, seed=2)
    bearing = 30 + 0.4 * lagged(air, 5) + 0.4 * lagged(air, 200) + wander(len(air), 30, 0.3, 7)
    bearing += wear * ((np.arange(len(air)) / 24 - 200) / 120).clip(0, 1)
    rows = np.column_stack([air, bearing]) + (noise(len(air), 2) - 50) / 10
    found = raised(judge(rows, HOUR, LEARNED, conditions=("s0",)))
    assert [row_of(one.time, HOUR) > 200 * 24 for one in found[:1]] == [True] * bool(wear)


def hall(days, hours, seed=0):
    """An outlet that a load rules, and a little of which follows the weather by some hours."""
    air, rng = outdoors(days, seed), np.random.default_rng(seed)
    load = np.repeat(rng.choice([0, 50, 75, 100], len(air)), rng.integers(1, 5, len(air)))
    load = load[: len(air)]
    outlet = 12 + 0.55 * load + 0.25 * lagged(air, 5) + 0.5 * lagged(air, hours)
    return np.column_stack([air, load, outlet]) + (noise(len(air), 3, seed) - 50) * [0.1, 0.4, 0.4]


def drifts_of_outlet(rows, told):
    watch, events = Watch(machine(3, 14 * DAY, conditions=("s0", "s1") * told)), []
    for start in range(0, len(rows), 50 * 24):
        events += watch.feed(block(rows[start : start + 50 * 24], HOUR, MONDAY + start * HOUR))
        watch.restart()
    return story([one for one in events if one.kind == "drift" and "s2" in names(one)])


@pytest.mark.parametrize(("told", "hours"), [(True, 70), (True, 500), (False, 150)])
def test_weather_that_a_close_follower_takes_up_days_later_is_no_drift(told, hours):
    assert drifts_of_outlet(hall(170 + hours // 5, hours), told) == []


@pytest.mark.parametrize("fault", [0, 6])
def test_an_anomaly_that_late_weather_raised_is_let_go_unless_a_fault_adds_to_it(fault):
    rows, day = hall(75, 70), np.arange(75 * 24) / 24
    warmer = 8 * ((day - 15) / 2).clip(0, 1) - wander(len(day), 60, 2.5) * (day < 14)
    rows[:, 0] += warmer
    rows[:, 2] += (
        lagged(warmer, 5) / 4 + lagged(warmer, 70) / 2 + fault * ((day - 20) / 5).clip(0, 1)
    )
    events = judge(rows, HOUR, LEARNED, conditions=("s0", "s1"))
    assert bool(cleared(events)) == (not fault)
    assert raised(events)
    assert all(row_of(one.time, DAY) <= 42 for one in cleared(events))


def mains(days, seed, front=0):
    """Water that follows the air only by 300 hours. A front comes on day 30, and stays."""
    air = outdoors(days, seed) + front * (np.arange(days * 24) >= 30 * 24)
    water = 0.6 * lagged(np.append(air[:240].mean(), air), 300)[1:]
    return np.column_stack([air, water]) + (noise(len(air), 2, seed) - 50) * [0.1, 0.05]


def test_a_front_that_moves_only_what_is_expected_is_no_step_that_holds_an_alarm():
    events = judge(mains(60, seed=1, front=-14), HOUR, LEARNED, conditions=("s0",))
    assert story(events) == [("raised", "anomaly"), ("cleared", "anomaly")]
    assert "the weather" in events[-1].message


@pytest.mark.parametrize("seed", [2, 4])
def test_a_jump_is_raised_where_the_conditions_explain_too_little_to_show_it(seed):
    rows = mains(45, seed)
    rows[42 * 24 :, 1] += 1.5
    found = raised(judge(rows, HOUR, LEARNED, conditions=("s0",)))
    assert [0 <= row_of(one.time, HOUR) - 42 * 24 < 8 for one in found] == [True]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_jump_that_comes_with_the_first_leap_of_a_condition_is_not_raised(seed):
    rows, day = mains(45, seed), np.arange(45 * 24) / 24
    flow = np.where(day < 42, 50 + 30 * np.cos(2 * np.pi * day / 7), 20)
    rows = np.column_stack([rows, flow + (noise(len(day), 1, seed + 9)[:, 0] - 50) / 10])
    rows[:, 1] += flow / 30
    assert judge(rows, HOUR, LEARNED, conditions=("s0", "s2")) == []


@pytest.mark.parametrize("wear", [7, -14])
def test_wear_shows_beside_weather_that_comes_days_later(wear):
    rows = hall(130, 70)
    rows[:, 2] += 2 * wear * ((np.arange(len(rows)) / 24 - 60) / 50).clip(0, 1)
    assert drifts_of_outlet(rows, told=True) == [("raised", "drift")]


@pytest.mark.parametrize("change", ["reorder", "relearn"])
def test_where_a_cause_began_is_forgotten_when_it_is_another_or_has_been_relearned(change):
    rows, watch = hall(30, 70), Watch(machine(3, 14 * DAY))
    watch.feed(block(rows, HOUR))
    history = inertia_of(watch).means[2].copy()
    assert not np.isnan(inertia_of(watch).origins.means[2, :, 0]).any()
    if change == "reorder":
        watch.restart(machine(["s1", "s0", "s2"], 14 * DAY))
    else:
        watch.order("relearn", machine="rig", signals=("s0",))
    assert np.isnan(inertia_of(watch).origins.means[2, :, 0]).all()
    np.testing.assert_array_equal(inertia_of(watch).means[2], history)


def inertia_of(watch):
    return watch.engine.monitors["rig"]._learned._checks.drift.inertia


def test_the_weeks_of_an_outage_stay_a_gap_among_the_means():
    rows, watch = hall(40, 70), Watch(machine(3, 14 * DAY))
    watch.feed(block(rows[: 20 * 24], HOUR))
    watch.feed(block(rows[32 * 24 :], HOUR, MONDAY + 32 * DAY))
    known = np.flatnonzero(~np.isnan(inertia_of(watch).means[0, 0]))
    assert sorted(set(np.diff(known))) in ([1, 6], [1, 7])


def test_signals_that_wear_one_after_the_other_do_not_pass_for_weather():
    day = np.arange(90 * 24)[:, None] / 24
    events = judge(noise(len(day), 3) + 8 * ((day - [30, 34, 38]) / 25).clip(0, 1), HOUR, LEARNED)
    assert "s0" in names(raised(events)[0])
    assert not cleared(events)


def slight_follower(days, seed, wear_days):
    """The air moves it by a thirtieth, and wear by 1 in so many days."""
    air = outdoors(days, seed)
    level = 10 + 0.03 * lagged(air, 12) + wander(len(air), 30, 0.05, seed + 50)
    level += (np.arange(len(air)) / 24 - 30).clip(0) / wear_days
    return np.column_stack([air, level]) + (noise(len(air), 2, seed) - 50) * [0.1, 0.05]


@pytest.mark.parametrize(("seed", "wear_days"), [(0, 40), (12, 40), (23, -40)])
def test_wear_is_not_let_go_for_sways_that_its_conditions_explain(seed, wear_days):
    events = judge(slight_follower(115, seed, wear_days), HOUR, LEARNED, conditions=("s0",))
    assert raised(events)
    assert not cleared(events)
