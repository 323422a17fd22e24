"""A load that the samples lack casts doubt on what it moves, for as long as that lasts."""

import numpy as np
import pytest

from offnorm.times import DAY, MINUTE, SECOND
from tests.learned.rig import Watch, block, judge, machine, names, noise, raised, row_of, wander
from tests.learned.test_load import lagged

DAY_ROWS = 1440
SPELL = slice(8 * DAY_ROWS, 8 * DAY_ROWS + 360)
CONDITIONS = "speed", "recipe"


def extruder(seed, speed_in_spell, lag=100):
    rng, count = np.random.default_rng(seed), 9 * DAY_ROWS
    speed = np.repeat(rng.uniform(60, 100, count // 60), 60)
    recipe = np.repeat(rng.integers(0, 3, count // 240), 240)
    speed[SPELL] = speed_in_spell
    table = [speed, recipe, 200 + 10 * recipe, 20 + lagged(speed**2 / 200, lag)]
    return np.array(table).T + (noise(count, 4, seed) - 50) * [0.1, 0, 0.5, 0.2]


def alarms(rows):
    signals = [*CONDITIONS, "melt", "gearbox"]
    return raised(judge(rows, MINUTE, 3 * DAY_ROWS, signals, conditions=CONDITIONS))


@pytest.mark.parametrize("speed", [30, 135])
def test_heat_that_is_left_of_a_new_load_raises_nothing(speed):
    assert [alarms(extruder(seed, speed)) for seed in range(3)] == [[]] * 3


def test_a_new_speed_does_not_hide_a_fault_in_what_only_the_recipe_moves():
    rows, onset = extruder(0, 120), SPELL.start + 60
    rows[onset : SPELL.stop, 2] += 10
    (found,) = alarms(rows)
    assert names(found) == ["melt"]
    assert 0 <= row_of(found.time, MINUTE) - onset < 30


def test_power_is_mostly_expected_at_once_though_few_samples_show_a_change_of_speed():
    period, errors = 30 * SECOND, []
    for seed in range(8):
        rng, count = np.random.default_rng(seed), 2 * DAY // period
        speed = np.repeat(rng.choice([0, 0.55, 0.7, 0.85, 1], 99), rng.integers(120, 720, 99))
        speed = speed[:count] * (1 + wander(count, 120, 0.03, seed))
        speed[-3:], speed[-200:-3] = speed.max(), np.median(speed[speed > 0]) * 0.8
        power = 18 * speed**3 * (1 + wander(count, 120, 0.008, seed + 50))
        rows = np.column_stack([speed, power]) + (noise(count, 2, seed) - 50) * [0.001, 0.08]
        watch = Watch(machine(2, DAY, conditions=("s0",)))
        watch.feed(block(rows[:-1], period))
        relations = watch.engine.monitors["rig"]._learned._checks.relations
        errors.append(abs(relations.expected[1] / power[-1] - 1))
    assert np.median(errors) < 0.02
