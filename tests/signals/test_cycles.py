"""Cycles of machines that also have a running signal."""

import numpy as np
import pytest

from offnorm.config.settings import Running
from offnorm.times import DAY, MINUTE
from tests.learned.rig import MONDAY, Watch, block, machine, raised, row_of

RUNNING = Running(signal="current", above=5)


def pump(lengths):
    """Its `on` bit and its current: it works for the first half of each cycle."""
    on = np.concatenate([np.arange(length) < length / 2 for length in lengths])
    return np.column_stack([on, on * np.random.default_rng(0).normal(40, 0.5, len(on))])


def watch(running=RUNNING):
    return Watch(machine(["on", "current"], DAY, running, cycle="on"))


@pytest.mark.parametrize("restart", [False, True])
def test_a_pump_that_stops_in_every_cycle_and_starts_five_times_as_often_is_raised(restart):
    healthy = pump(np.random.default_rng(1).integers(27, 34, 200))
    watched = watch()
    assert watched.feed(block(healthy, MINUTE)) == []
    if restart:
        watched.restart()
    later = block(pump([6] * 20), MINUTE, MONDAY + len(healthy) * MINUTE)
    (found,) = raised(watched.feed(later))
    assert "cycle" in found.message
    assert row_of(found.time, MINUTE) < len(healthy) + 40


def test_a_stop_that_is_no_part_of_the_cycle_makes_no_long_cycle():
    rows = pump(np.random.default_rng(1).integers(9, 12, 600))
    rows[:, 1] = np.random.default_rng(2).normal(40, 0.5, len(rows))
    for stop in range(3000, 5000, 300):
        rows[stop : stop + 200] = 0
    assert watch().feed(block(rows, MINUTE)) == []


@pytest.mark.parametrize(("length", "state"), [(10, "watching"), (60, "learning")])
def test_the_trigger_is_learning_until_enough_cycles_were_seen(length, state):
    watched = watch(running=None)
    watched.feed(block(pump([length] * (3000 // length)), MINUTE))
    assert watched.states() == [state, "watching"]
    assert ("its cycles" in (watched.statuses()[0].reason or "")) == (state == "learning")
