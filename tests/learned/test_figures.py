"""The figures in an alarm's message agree with each other, whatever the fault."""

import re
from functools import cache

import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.times import HOUR, MINUTE
from tests.learned import test_load
from tests.learned.rig import Watch, block, judge, machine, noise, wander
from tests.learned.test_load import FAULT, lagged, pump, watch_pump

N = r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)"
PARTS = {
    "value": rf"(?: is| to| has been about| by) {N}",
    "bound": rf"its bound of {N}",
    "usual": rf"(?:shows(?: at most| at least)?|where about|from|stayed at) {N}(?: to {N})?",
}
PERIOD, ROWS, LEARNED = 5 * MINUTE, 3600, 600
SEEDS = 0, 1, 2, 5, 8, 21, 35, 51
UP, DOWN = "rose|jumped|high|up|most", "fell|dropped|low|down|least"


def mill(seed):
    """No reading is below 0. The feed idles, jumps and reaches new loads, and four faults come
    as steps, ramps or noise."""
    rng = np.random.default_rng(seed)
    feed = np.repeat(rng.choice([0, 0.5, 0.7, 1], ROWS), rng.integers(6, 90, ROWS))[:ROWS]
    feed *= (1 + wander(ROWS, 10, 0.08, seed)) * np.linspace(1, 1.3, ROWS)
    shapes = [300 * feed, 160 * feed**2, 1.63 - 0.02 * feed, 25 + 20 * lagged(feed, 8), 4 * feed]
    rows = np.array(shapes).T
    rows += (noise(ROWS, 5, seed) - 50) * [2, 1, 0.002, 0.2, 0.05] * (rows > 0)
    for start in range(800, ROWS, 700):
        shape = rng.choice([np.ones(200), np.linspace(0, 1, 200), rng.normal(0, 0.3, 200)])
        size = rng.choice([-1, 1]) * rng.uniform(0.05, 0.6)
        rows[start : start + 200, rng.integers(1, 5)] *= 1 + size * shape
    return rows.clip(0)


@cache
def said(seed):
    watch = Watch(machine(5, LEARNED * PERIOD, conditions=("s0",) * (seed % 2)))
    events = watch.feed(block(mill(seed), PERIOD))
    return [one for one in events if one.event != "cleared" and one.kind != "stuck"]


def figures(message):
    """The value, and what it is held against: the bound, and the ends of what is usual."""
    found = (re.search(part, message) for part in PARTS.values())
    return [[float(text) for text in one.groups() if text] if one else [] for one in found]


def check(message):
    values, bounds, usual = figures(message)
    assert not re.search(r"\b(nan|inf)\b", message)
    for value in values if usual else ():
        side = np.sign(value - usual[0])
        assert side, message
        order = [*usual[:: int(side)], *bounds, value]
        assert (side * np.diff(order) > 0).all(), message
        assert not re.search(rf"\b({DOWN if side > 0 else UP})\b", message)
    assert bounds != values or not bounds, message


@pytest.mark.parametrize("seed", SEEDS)
def test_the_usual_range_the_bound_and_the_value_are_in_order(seed):
    assert said(seed)
    for event in said(seed):
        check(event.message)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_usual_range_is_one_that_the_signal_can_show_in_its_own_digits(seed):
    for event in said(seed):
        for end in figures(event.message)[2]:
            assert end >= 0, event.message
            assert end == float(f"{end:.4g}"), event.message


def test_a_signal_that_idles_at_0_is_not_said_to_go_below_it():
    rows = pump(speeds=(0.5, 0.7, 1, 0), later=1e-9).clip(0)
    rows[FAULT.start + 100 : FAULT.stop, 1] += 30
    found = watch_pump(True).feed(block(rows, test_load.PERIOD))[0]
    assert re.match(r"flow .* usually shows at most \d", found.message)


def test_a_fit_that_once_erred_far_to_one_side_does_not_give_that_as_usual():
    rows = pump(later=0.5)
    rows[3000:3004, 1] -= 100
    rows[FAULT.start + 100 : FAULT.stop, 1] += 40
    found = watch_pump(True).feed(block(rows, test_load.PERIOD))[0]
    check(found.message)
    assert re.match(r"flow is 10\d.* usually shows at most 6\d", found.message)


@pytest.mark.parametrize("seed", range(3))
def test_a_drift_and_its_bound_do_not_read_alike(seed):
    rows = 0.1 * noise(2500, seed=seed) + 45
    rows[500:, 0] += np.linspace(0, 0.8, 2000)
    drifts = [one for one in judge(rows, HOUR, 400) if one.kind == "drift"]
    assert drifts
    for event in drifts:
        check(event.message)
        shift, allowed = re.search(f"by {N} .* allow {N}", event.evidence["reasons"][0]).groups()
        assert float(shift) > float(allowed)


def test_an_angle_just_short_of_a_turn_keeps_its_digits():
    rows = 0.02 * (noise(2000) - 50) - 0.3
    rows[0] = 0.1
    rows[1500:] -= 1.2
    (found,) = judge(rows % 360, signals=[Signal(name="heading", wraps_at=360)])
    (value,), (bound,), _ = figures(found.message)
    assert value == pytest.approx(358.5, abs=0.1)
    assert bound == pytest.approx(found.evidence["onsets"][0]["low"], abs=0.1)
