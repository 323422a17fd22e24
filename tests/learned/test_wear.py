"""Wear that comes too slowly to beat any record."""

import numpy as np
import pytest

from offnorm.times import DAY, HOUR
from tests.learned.rig import (
    MONDAY,
    Watch,
    block,
    judge,
    machine,
    names,
    noise,
    raised,
    row_of,
    story,
    wander,
)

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


def test_a_reading_that_begins_to_flicker_by_a_count_is_no_wear():
    rows, wear = fan(0)
    flickers = np.random.default_rng(0).random(len(rows)) < 0.1 + wear
    rows[:, 2] = np.where(rows[:, 0] > 80, 30, 20) + flickers * (-1) ** np.arange(len(rows))
    assert watch_fan().feed(block(rows, PERIOD)) == []


def test_wear_shows_on_a_machine_that_works_one_shift_and_has_no_running_signal():
    rows, wear = fan(0, 70)
    day, hour = np.divmod(np.arange(len(rows)) / 2, 24)
    rows[:, 2] *= 1 - 0.15 * wear
    rows[(day % 7 > 4) | (hour < 1) | (hour >= 10)] = 0
    found = raised(watch_fan().feed(block(rows, PERIOD)))
    assert [(one.kind, names(one)) for one in found] == [("drift", ["s2"])]
    assert 5 < found[0].signals[0].value < found[0].signals[0].expected
