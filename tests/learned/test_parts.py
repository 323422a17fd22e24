"""For each part of the detector, readings that are judged rightly with it and wrongly without."""

import numpy as np
import pytest

from benchmarks.detection.parts import WITHOUT, changed
from offnorm.times import HOUR, MINUTE, SECOND
from tests.learned.rig import judge, noise, raised, wander
from tests.learned.test_load import FAULT, LEARNED, PERIOD, pump

pytestmark = pytest.mark.usefixtures("monkeypatch")  # so that no fit is shared

CASES = {}  # by part: how many alarms are right, and what gives the events


def case(part, alarms):
    def keep(scenario):
        CASES[part] = alarms, scenario
        return scenario

    return keep


def plus(rows, where, change):
    rows[where] += change
    return rows


@case("WTM's step test", 1)
def a_step_within_a_slow_swing():
    rows = noise(4400) + 60 * np.sin(np.arange(4400) / 200)[:, None]
    return judge(plus(rows, slice(3770, None), 25)[:3800], MINUTE, 3000)


@case("WTM's smoothness", 0)
def a_smooth_signal_learned_partway_through_a_swing():
    rows = wander(900, 100, 1, seed=9) + wander(900, 7, 0.02, seed=9)
    return judge(rows[:, None], SECOND, 300)


@case("Spike test", 1)
def one_reading():
    return judge(plus(noise(1600), 1500, 40), MINUTE)


@case("Level test", 1)
def a_slow_ramp():
    rows = noise(3400, 8)[:, 0] + wander(3400, 10, 3) + (np.arange(-3000, 400) / 10).clip(0, 30)
    return judge(rows[:, None], SECOND, 3000)


@case("Roughness test", 1)
def chatter_within_the_range():
    rows = noise(3200) + 40 * np.sin(np.arange(3200) / 100)[:, None]
    return judge(plus(rows, slice(3120, None), np.resize([10, 0, -10, 0], (80, 1))), MINUTE, 3000)


@case("Coarser scales", 1)
def a_shift_smaller_than_the_noise_spans():
    return judge(plus(noise(30_000), slice(25_000, None), 2), SECOND, 20_000)


@case("Load", 1)
def a_fault_within_the_range_of_the_load():
    rows = pump()
    rows[FAULT, 1] *= 0.8
    return judge(rows, PERIOD, LEARNED)


@case("Time of day", 1)
def a_shift_worked_at_night():
    hours = np.arange(20 * 48) / 2
    load = np.clip(2 - abs((hours + 12 * (hours >= 18 * 24)) % 24 - 12) / 4, 0, 1)
    return judge((noise(len(hours)) + 40 * load[:, None])[: 18 * 48 + 30], HOUR // 2, 7 * 48)


@case("Growth", 0)
def a_random_walk():
    steps = noise(6000, 2, seed=4) - 50
    return judge(steps.cumsum(axis=0) + noise(6000, 2), MINUTE)


@case("Youth", 0)
def little_learned():
    return judge(noise(400) + wander(400, 12, 3)[:, None], 5 * MINUTE, 110)


@case("Chances", 0)
def a_glitch_among_many_fast_signals():
    return judge(plus(noise(1600, 10), (1500, 3), 12))


@case("Floor for spiky signals", 0)
def three_usual_spikes_in_a_row():
    rows = plus(noise(2600), slice(0, None, 40), 60)
    return judge(plus(rows, slice(2501, 2504), 8), MINUTE, 2000)


@case("Not learning faults", 2)
def a_fault_that_returns():
    rows = plus(noise(3000), np.r_[1500:1600, 2500:2600], 15)
    return judge(rows, MINUTE)


@case("Waiting for a like load", 1)
def a_fault_that_idling_hides():
    rows = pump()
    rows[FAULT, 3] *= 1.35
    return judge(rows, PERIOD, LEARNED, conditions=("s0",))


@case("Longer calm after a relapse", 2)
def a_fault_that_keeps_coming_back():
    bursts = np.add.outer(1500 + 80 * np.arange(6), np.arange(10)).ravel()
    return judge(plus(noise(2500), bursts, 15), 10 * SECOND)


@pytest.mark.parametrize("part", sorted(WITHOUT.keys() - {"MGTree's proposal"}))  # test_anomalies
def test_a_part_that_is_lost_changes_the_alarms(part):
    alarms, scenario = CASES[part]
    assert len(raised(scenario())) == alarms
    with changed(WITHOUT[part]):
        assert len(raised(scenario())) != alarms
