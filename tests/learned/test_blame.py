"""Without conditions, an alarm names the signal that broke a relation and not its partners."""

import numpy as np
import pytest

from tests.learned.rig import block, names, noise, raised, wander
from tests.learned.test_load import DAY_ROWS, FAULT, PERIOD, PUMP, pump, watch_pump

RAMP = np.linspace(0, 3, 2 * DAY_ROWS).clip(0, 1)


def named(rows, signals=PUMP):
    return [names(one) for one in raised(watch_pump(False, signals).feed(block(rows, PERIOD)))]


def pump_in_the_air(seed):
    rows = pump(seed)
    air = 15 + 3 * np.sin(2 * np.pi * np.arange(len(rows)) / DAY_ROWS) + wander(len(rows), 400, 1)
    rows[:, 4] += air
    return np.column_stack([rows, air + (noise(len(rows), 1, 9)[:, 0] - 50) / 20])


@pytest.mark.parametrize("seed", range(3))
def test_only_causes_are_suggested_as_conditions(seed):
    watch = watch_pump(False, [*PUMP, "air"])
    watch.feed(block(pump_in_the_air(seed)[: FAULT.start], PERIOD))
    assert watch.engine.monitors["rig"].likely_conditions() in (["speed"], ["speed", "air"])


@pytest.mark.parametrize("seed", range(3))
def test_the_weather_is_not_blamed_for_a_motor_that_runs_hot(seed):
    rows = pump_in_the_air(seed)
    rows[FAULT, 4] += 9 * RAMP
    assert named(rows, [*PUMP, "air"]) == [["heat"]]


@pytest.mark.parametrize("at", range(4))
def test_a_sensor_that_drifts_is_nearly_always_named_though_the_others_follow_it(at):
    right = 0
    for seed in range(4):
        rows = pump(seed, days=9)
        rows[FAULT, at] *= 1 - 0.15 * RAMP
        right += named(rows) == [[PUMP[at].name]]
    assert right >= 3


@pytest.mark.parametrize(("at", "seed"), [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1), (2, 3)])
def test_a_signal_that_hunts_with_the_load_is_one_alarm_in_its_own_name(at, seed):
    rows = pump(seed, days=9)
    rows[FAULT, at] *= 1 + 0.1 * np.sin(2.3 * np.arange(2 * DAY_ROWS))
    assert named(rows) == [[PUMP[at].name]]


@pytest.mark.parametrize("seed", [2, 3, 5])
def test_a_speed_at_one_of_its_set_values_is_not_blamed_for_a_belt_that_slips(seed):
    rng, count = np.random.default_rng(seed), 9 * DAY_ROWS
    share = np.repeat(rng.choice([0.5, 0.7, 1], count), rng.integers(30, 120, count))[:count]
    turning = share.copy()
    turning[FAULT] *= 1 - 0.1 * RAMP
    rows = np.array([3000 * share, 120 * turning, 18 * turning**3]).T
    rows += (noise(count, 3, seed) - 50) * [10, 0.3, 0.05]
    assert named(rows, PUMP[:3]) in ([["flow"]], [["power"]])


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("idling", [(0, 0, 0, 0, 0), (0, 0, 0.2, 0.2, 0)])
def test_a_first_fit_to_an_idling_machine_does_not_hide_a_later_fault(seed, idling):
    rows, idle = pump(seed, days=9), slice(55 * DAY_ROWS // 24)
    rows[idle] = pump(seed, days=9, speeds=np.array(idling, float))[idle]
    rows[FAULT, 2] *= 1 + 0.1 * RAMP
    assert named(rows) == [["power"]]
