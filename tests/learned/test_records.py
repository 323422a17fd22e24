"""What passing events may teach the records, and what they may not."""

import numpy as np
import pytest

from offnorm.times import DAY, MINUTE
from tests.learned.rig import ONCE, judge, noise, raised, row_of, story, wander


@pytest.mark.parametrize("seed", range(2))
def test_upsets_that_were_learned_do_not_blind_a_relation_to_a_larger_fault(seed):
    period, day = 20 * MINUTE, 72
    count = 150 * day
    load = 8 + wander(count, 20, 2, seed)
    rows = np.column_stack([load, 10 * load]) + (noise(count, 2, seed) - 50) * [0.01, 1]
    rows[:, 1] += wander(count, day, 0.3, seed)
    rows[20 * day : 20 * day + 44, 1] += 20
    rows[25 * day : 29 * day, 1] += 3
    rows[130 * day : 137 * day, 1] -= 5
    (found,) = raised(judge(rows, period, 35 * day, conditions=("s0",)))
    assert 130 < row_of(found.time, DAY) < 136


def swells(height):
    """A wave of a day, which is higher on two days."""
    days = np.arange(7 * 288) / 288
    wave = 10 * np.sin(np.pi * days) ** 4 * np.where(np.isin(days // 1, [3, 5]), height, 1)
    wave[::97] += 40 * (days[::97] < 3)  # so that only its level can be out
    return noise(len(days)) + wave[:, None]


def test_a_swell_that_only_just_passed_its_bound_is_raised_once():
    assert story(judge(swells(2), 5 * MINUTE, 3 * 288)) == ONCE


def test_a_swell_that_went_far_is_raised_each_time():
    assert story(judge(swells(4), 5 * MINUTE, 3 * 288)) == 2 * ONCE
