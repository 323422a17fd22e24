"""A recipe's number is only a label."""

import numpy as np
import pytest

from offnorm.checks.expected.labels import labels_among
from offnorm.checks.expected.lags import CODES, SHAPES, Lags, shares
from offnorm.times import DAY, MINUTE
from tests.learned.rig import (
    MONDAY,
    ONCE,
    Watch,
    block,
    machine,
    names,
    noise,
    raised,
    row_of,
    story,
)
from tests.learned.test_load import DAY_ROWS, PERIOD, lagged

OVEN = ["recipe", "belt", "zone", "burner"]
HEAT = np.array([220, 170, 245, 195, 230, 160, 205, 185, 240, 175, 215, 190])
MASS = np.array([1, 1.6, 0.7, 1.2, 0.8, 1.5, 0.9, 1.4, 1.1, 1.3, 0.75, 1.45])


def oven(codes, days=10, seed=0, last_from=0):
    """The last of the recipes is first made on that day."""
    rng, count = np.random.default_rng(seed), days * DAY_ROWS
    recipe = np.repeat(rng.integers(len(codes), size=count // 45), 45)
    recipe[: last_from * DAY_ROWS] %= len(codes) - 1
    belt = np.repeat(rng.uniform(2, 4, count // 20), 20)
    rows = [np.array(codes)[recipe], belt, lagged(HEAT[recipe], 5), 30 + 7 * belt * MASS[recipe]]
    return np.array(rows).T + (noise(count, 4, seed) - 50) * [0, 0.01, 0.5, 0.4]


def watch_oven():
    return Watch(machine(OVEN, 5 * DAY, conditions=("recipe", "belt")))


@pytest.mark.parametrize("codes", [[1, 2, 3, 4], [1001, 1002, 1003, 2001], range(12)])
@pytest.mark.parametrize(("name", "offset"), [("zone", 10), ("burner", 7)])
def test_a_fault_that_looks_like_another_recipe_is_raised_whatever_the_codes(codes, name, offset):
    rows = oven(codes)
    rows[8 * DAY_ROWS :][:180, OVEN.index(name)] += offset
    events = watch_oven().feed(block(rows, PERIOD))
    assert story(events) == ONCE
    assert names(events[0]) == [name]
    assert 0 <= row_of(events[0].time, PERIOD) - 8 * DAY_ROWS < 90


@pytest.mark.parametrize("seed", range(2))
def test_a_new_recipe_whose_code_lies_among_the_others_is_learned_without_an_alarm(seed):
    rows = oven([1, 2, 4, 7, 3], days=28, seed=seed, last_from=16)
    rows[26 * DAY_ROWS :, 2] += 14 * (rows[26 * DAY_ROWS :, 0] == 3)
    (found,) = raised(watch_oven().feed(block(rows, PERIOD)))
    assert row_of(found.time, PERIOD) >= 26 * DAY_ROWS


@pytest.mark.parametrize(
    ("way", "is_label"), [("at random", True), ("in turn", True), ("up and down", False)]
)
def test_a_condition_that_goes_up_and_down_through_its_values_is_no_label(way, is_label):
    turns = np.arange(200)
    order = {
        "at random": np.random.default_rng(0).integers(12, size=len(turns)),
        "in turn": turns % 12,
        "up and down": np.abs(turns % 22 - 11),
    }[way].repeat(2)
    lags = np.zeros((len(order), 1, SHAPES, 1))
    lags[:, 0, CODES, 0] = order
    found = labels_among(np.column_stack([order, HEAT[order]]), lags, np.array([0]))
    assert bool(found) == is_label


def test_status_says_that_a_new_recipe_needs_more_evidence():
    rows, watch = oven([1, 2, 4, 7, 3], last_from=8), watch_oven()
    watch.feed(block(rows[: (rows[:, 0] == 3).argmax() + 20], PERIOD))
    assert "load never seen" in watch.statuses()[2].reason


def test_neither_a_restart_nor_batching_changes_what_a_recipe_explains():
    rows, watch, events = oven([1, 2, 3, 4]), watch_oven(), []
    rows[8 * DAY_ROWS :][:180, 2] += 10
    for start in range(0, len(rows), 577):
        events += watch.feed(block(rows[start : start + 577], PERIOD, MONDAY + start * PERIOD))
        watch.restart()
    whole = watch_oven().feed(block(rows, PERIOD))
    assert story(whole) == ONCE
    assert [(one.time, one.message) for one in events] == [(one.time, one.message) for one in whole]


def test_the_values_held_give_each_codes_lag_and_leave_out_a_mean_over_a_change():
    values = np.repeat([5.0, 6.5, 8, np.nan, 2], [40, 1, 25, 5, 10])
    shapes, waits = np.tile(values[:, None, None], CODES), np.full(len(values), MINUTE)
    codes, ages = Lags(SHAPES).follow(shapes, waits, MINUTE)[-1, CODES:]
    assert codes[:3].tolist() == [2, 8, 5]
    weights = shares(ages[None], np.array([20 * MINUTE]))[0, :2, 0]
    assert weights == pytest.approx([1 - np.exp(-0.5), np.exp(-0.5) - np.exp(-2)])


def test_a_recipe_is_suggested_and_not_the_heat_that_it_sets():
    watch = Watch(machine(OVEN, 5 * DAY))
    watch.feed(block(oven([101, 205, 310, 47], days=6), PERIOD))
    assert "recipe" in watch.engine.monitors["rig"].likely_conditions()
