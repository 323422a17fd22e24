"""Wear that comes too slowly to beat any record."""

import numpy as np
import pytest

from offnorm.times import DAY, HOUR, MINUTE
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

PERIOD, DAY_ROWS = HOUR // 2, 48


def fan(seed, days=60):
    """Its speed, vibration and power, and wear that grows from day 20 to day 50."""
    rng, count = np.random.default_rng(seed), days * DAY_ROWS
    share = np.repeat(rng.choice([0.5, 0.7, 0.85, 1], count), rng.integers(4, 16, count))[:count]
    rows = np.array([100 * share, 4 * share**2 + wander(count, 60, 0.05, seed), 30 * share**3]).T
    rows += (noise(count, 3, seed) - 50) * [0.3, 0.08, 0.2]
    return rows, ((np.arange(count) / DAY_ROWS - 20) / 30).clip(0, 1)


def hunting(seed, days, repair=None):
    rows, wear = fan(seed, days)
    wear[(repair or days) * DAY_ROWS :] = 0
    rows[:, 2] += 2 * wear * np.sin(2.3 * np.arange(len(rows)))
    return rows


def watch_fan(told=True):
    return Watch(machine(3, 7 * DAY, conditions=("s0",) * told))


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("seed", [1, 2])
def test_wear_that_grows_with_the_load_is_drift(told, seed):
    rows, wear = fan(seed)
    rows[:, 1] += wear * (rows[:, 0] / 100) ** 2
    found = raised(judge(rows, PERIOD, 7 * DAY_ROWS, conditions=("s0",) * told))
    assert [(one.kind, names(one)) for one in found] == [("drift", ["s1"])]


@pytest.mark.parametrize("told", [True, False])
def test_a_drift_between_two_signals_names_both_unless_one_is_a_condition(told):
    rows, wear = fan(1)
    rows[:, 2] += (4 - 2 * told) * wear
    events = judge(rows[:, ::2], PERIOD, 7 * DAY_ROWS, conditions=("s0",) * told)
    message = next(one.message for one in raised(events) if one.kind == "drift")
    assert ("s0" in message, "s1" in message) == (not told, True)


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_hunting_that_grows_over_a_month_stands_until_its_repair(told, seed):
    events = watch_fan(told).feed(block(hunting(seed, 90, repair=70), PERIOD))
    assert story(events) == [("raised", "drift"), ("cleared", "drift")]
    assert events[0].message.startswith("s2 has slowly become erratic")
    assert row_of(events[0].time, DAY) < 60
    assert row_of(events[-1].time, DAY) > 70


def test_slow_hunting_stands_through_a_restart_and_can_be_accepted():
    rows, watch = hunting(0, 90), watch_fan()
    assert story(watch.feed(block(rows[: 60 * DAY_ROWS], PERIOD))) == [("raised", "drift")]
    watch.restart()
    assert not story(
        watch.feed(block(rows[60 * DAY_ROWS : 65 * DAY_ROWS], PERIOD, MONDAY + 60 * DAY))
    )
    assert story(watch.order("accept", alarm="rig-run-1"))[-1] == ("cleared", "drift")
    assert not watch.feed(block(rows[65 * DAY_ROWS :], PERIOD, MONDAY + 65 * DAY))


def lone_signal(kind, period, days=50):
    """One that no load explains, and wear that grows from day 15 to day 40."""
    day = np.arange(days * DAY // period) * period / DAY
    level = noise(len(day))[:, 0] + (10 * np.sin(2 * np.pi * day) if kind == "daily" else 0)
    at_work = (day % 1 < 0.4) & (day % 7 < 5) if kind == "one shift" else 1
    return level * at_work, ((day - 15) / 25).clip(0, 1) * at_work


@pytest.mark.parametrize("kind", ["steady", "daily", "one shift"])
def test_noise_that_grows_fivefold_over_weeks_is_drift_without_any_load(kind):
    level, wear = lone_signal(kind, 5 * MINUTE)
    rows = level + 5 * wear * (noise(len(level), seed=1)[:, 0] - 50)
    events = judge(rows[:, None], 5 * MINUTE, 7 * 288)
    assert story(events) == [("raised", "drift")]
    assert "has slowly become erratic" in events[0].message


def test_hunting_that_grows_over_weeks_is_drift_though_each_reading_hardly_moves():
    level, wear = lone_signal("daily", MINUTE)
    rows = level + 8 * wear * np.sin(np.arange(len(level)) / 6)
    events = judge(rows[:, None], MINUTE, 7 * 1440)
    assert story(events) == [("raised", "drift")]
    assert "it typically swings by" in events[0].message


def switching_with_hunting(size, seed=1):
    """By the minute. `size` is that of the hunting, which the steps between levels exceed."""
    rng, minute = np.random.default_rng(seed), np.arange(len(size))
    levels = np.repeat(rng.choice([25, 35, 42, 50], 600), rng.integers(120, 480, 600))
    return (levels[: len(size)] - 50 + size * np.sin(minute / 3.7))[:, None] + noise(len(size))


def test_hunting_that_grows_on_a_switching_signal_is_drift_though_its_steps_are_larger():
    size = 8 * ((np.arange(45 * 1440) / 1440 - 15) / 25).clip(0, 1)
    assert story(judge(switching_with_hunting(size), MINUTE, 7 * 1440)) == [("raised", "drift")]


def test_hunting_that_a_peak_raised_stands_while_the_signal_is_at_a_lower_level():
    size = np.where(np.arange(12 * 1440) > 9 * 1440, 14.0, 0)
    rows = switching_with_hunting(size)
    rows[9 * 1440 + 1, 0] = 70
    assert story(judge(rows, MINUTE, 7 * 1440)) == [("raised", "anomaly")]


def test_noise_that_grows_with_the_sun_is_no_wear():
    day = np.arange(100 * 144) / 144
    power = (3 + day) * np.sin(2 * np.pi * day).clip(0) * np.exp(wander(len(day), 144, 0.3))
    rows = power * (1 + 0.03 * (noise(len(day))[:, 0] - 50))
    events = judge(rows[:, None], 10 * MINUTE, 14 * 144)
    assert not [one for one in events if "slowly become erratic" in one.message]


def test_a_burner_that_fires_ever_more_often_has_not_become_erratic():
    day = np.arange(90 * 720) / 720
    firings = np.cumsum(4 + 110 * ((day - 14) / 70).clip(0, 1) ** 2) / 720
    lit = np.zeros(len(day))
    lit[np.flatnonzero(np.diff(firings // 1))[:-1, None] + np.arange(5)] = 90
    rows = lagged(lit, 2) + noise(len(day))[:, 0]
    events = judge(rows[:, None], 2 * MINUTE, 14 * 720)
    assert not [one for one in events if "slowly become erratic" in one.message]


def test_a_reading_that_begins_to_flicker_by_a_count_is_no_wear():
    rows, wear = fan(0)
    flickers = np.random.default_rng(0).random(len(rows)) < 0.1 + wear
    rows[:, 2] = np.where(rows[:, 0] > 80, 30, 20) + flickers * (-1) ** np.arange(len(rows))
    assert watch_fan().feed(block(rows, PERIOD)) == []


def test_wear_that_shows_only_under_load_stands_through_a_week_of_little_work():
    rows, wear = fan(0, days=75)
    hour = np.arange(len(rows)) // 2
    at_work = hour % 12 < np.where(hour < 55 * 24, 9, 1)
    speed, scatter = rows[:, 0] * at_work, noise(len(rows), 3, 1) - 50
    rows = np.column_stack([speed, 20 + np.outer(speed, [0.3, 0.1, 0.2]) + scatter / 5])
    rows[:, 1] += 1.5 * wear * at_work
    events = judge(rows, PERIOD, 7 * DAY_ROWS, conditions=("s0",))
    assert [event for event, kind in story(events) if kind == "drift"] == ["raised"]


def test_wear_shows_on_a_machine_that_works_one_shift_and_has_no_running_signal():
    rows, wear = fan(0, 70)
    day, hour = np.divmod(np.arange(len(rows)) / 2, 24)
    rows[:, 2] *= 1 - 0.15 * wear
    rows[(day % 7 > 4) | (hour < 1) | (hour >= 10)] = 0
    found = raised(watch_fan().feed(block(rows, PERIOD)))
    assert [(one.kind, names(one)) for one in found] == [("drift", ["s2"])]
    assert 5 < found[0].signals[0].value < found[0].signals[0].expected


def test_a_fault_on_a_worn_signal_clears_at_its_repair_though_it_hid_the_wear_for_weeks():
    day = np.arange(85 * 24) / 24
    load = np.repeat(np.random.default_rng(0).uniform(40, 100, len(day) // 3), 3)
    heat = load / 2 + 3.5 * ((day - 22) / 30).clip(0, 1) + 25 * ((day > 60) & (day < 74))
    rows = np.column_stack([load, heat]) + (noise(len(day), 2) - 50) / 2
    events = [e for e in judge(rows, HOUR, 14 * 24, conditions=("s0",)) if e.kind == "anomaly"]
    assert [row_of(one.time, DAY) for one in raised(events)] == [60]
    assert 74 <= row_of(cleared(events)[0].time, DAY) < 82


@pytest.mark.parametrize("lost", ["to a stop", "to an alarm"])
def test_wear_shows_though_the_second_week_of_its_reference_was_lost(lost):
    day = np.arange(70 * 24) / 24
    rows = noise(len(day)) / 5 + 2 * ((day - 30) / 30).clip(0, 1)[:, None]
    rows[:, 0] += 4 * np.sin(2 * np.pi * day)
    rows[(day > 5) & (day < 15)] += np.nan if lost == "to a stop" else 60
    assert story(judge(rows, HOUR, 110))[-1] == ("raised", "drift")


@pytest.mark.parametrize(("seed", "onset"), [(4, 10), (7, 20)])
def test_wear_stands_though_a_poor_fit_takes_it_in_and_sways_with_the_weather(seed, onset):
    day = np.arange(100 * 24) / 24
    air = 15 + day / 8 + wander(len(day), 60, 3, seed)
    level = 10 + wander(len(day), 30, 0.05, 50) + (day - onset).clip(0) / 25
    rows = np.column_stack([air, level]) + (noise(len(day), 2) - 50) * [0.1, 0.05]
    events = judge(rows, HOUR, 14 * 24, conditions=("s0",))
    assert story(events) == [("raised", "drift")]


def test_drift_by_day_alone_does_not_come_and_go_as_days_and_nights_go_missing():
    hour = np.arange(40 * 24)
    by_day = (hour % 24 >= 12) * (20 + 3 * (hour / 24 - 16).clip(0, 10) / 10)
    rows = noise(len(hour)) / 5 + by_day[:, None]
    rows[(hour // 12 % 13 == 0) & (hour > 20 * 24)] = np.nan
    events = story(judge(rows, HOUR, 14 * 24))
    assert [event for event, kind in events if kind == "drift"] == ["raised"]
