"""Wear that a late season cancels, or sways further than, is raised all the same."""

import numpy as np
import pytest

from offnorm.times import DAY, HOUR
from tests.learned.rig import MONDAY, Watch, block, judge, machine, names, raised, row_of, story
from tests.learned.test_inertia import drifts_of_outlet, hall, mains
from tests.learned.test_weather import LEARNED


def worn(rows, days, sizes):
    rows[:, -1] += np.interp(np.arange(len(rows)) / 24, days, sizes)
    return rows


def test_wear_that_the_season_cancels_is_raised_and_stands_through_restarts():
    rows = worn(hall(135, 300), [60, 105], [0, 8])
    assert drifts_of_outlet(rows, told=True) == [("raised", "drift")]


def test_hidden_wear_is_told_by_its_own_size_and_clears_after_the_repair():
    rows = worn(mains(150, seed=0), [50, 90, 120, 135], [0, 6, 6, 0])
    events = judge(rows, HOUR, LEARNED, conditions=("s0",))
    assert story(events) == [("raised", "drift"), ("cleared", "drift")]
    first, wear = events[0], 6 * (row_of(events[0].time, DAY) - 50) / 40
    assert "drifted up" in first.message
    assert "like past weather" in first.message
    assert wear / 2 < first.signals[0].value - first.signals[0].expected < wear
    assert row_of(events[-1].time, DAY) > 130


def test_hidden_wear_that_was_accepted_is_not_raised_again():
    rows = worn(mains(130, seed=0), [40, 70], [0, 6])
    watch = Watch(machine(2, 14 * DAY, conditions=("s0",)))
    (drift,) = raised(watch.feed(block(rows[: 90 * 24], HOUR)))
    watch.order("accept", alarm=drift.alarm)
    watch.restart()
    assert watch.feed(block(rows[90 * 24 :], HOUR, MONDAY + 90 * DAY)) == []


@pytest.mark.parametrize(("seed", "wear"), [(2, 8), (3, -8)])
def test_a_load_that_keeps_its_set_levels_is_not_named_for_its_followers_drift(seed, wear):
    rows = worn(hall(90, 3, seed)[: 60 * 24], [25, 70], [0, wear])
    found = raised(judge(rows, HOUR, LEARNED))
    assert [names(one) for one in found if one.kind == "drift"] == [["s2"]]


@pytest.mark.parametrize("repaired", [True, False])
def test_a_step_stands_through_a_late_season_only_while_it_is_there(repaired):
    rows = worn(mains(70, seed=2), [41.99, 42, 50, 60], [0, -2.5, -2.5, -2.5 * (not repaired)])
    events = story(judge(rows, HOUR, LEARNED))
    assert events == [("raised", "anomaly")] + [("cleared", "anomaly")] * repaired
