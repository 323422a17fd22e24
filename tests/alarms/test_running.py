"""Run state, as limits, the learned checks and status see it."""

import numpy as np
import pytest

from offnorm.config.settings import Limits, Running
from offnorm.signals.running import Phase, RunState
from offnorm.times import HOUR, MINUTE
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, START, Rig, learning, machine, noise, signal


def pump(settle_ms=10 * MINUTE, learn=86_400, period_ms=1000):
    flow = signal("flow", limits=Limits(low=5, only_running=True), period_ms=period_ms)
    running = Running(signal="speed", above=100, settle_ms=settle_ms)
    speed = signal("speed", period_ms=period_ms)
    return machine(speed, flow, detection=learning(learn, running=running))


def states(rig):
    return set(rig.engine.monitors["m"].states().counts())


def test_states_follow_running_time():
    rig = Rig(pump(settle_ms=MINUTE, learn=300))
    for level, length, state in [
        (0, 400, "stopped"),
        (30, 30, "stopped"),
        (30, 200, "learning"),
        (30, 400, "watching"),
        (0, 1, "stopped"),
    ]:
        rig.feed(level * np.column_stack([noise(length), noise(length, seed=1)]))
        assert states(rig) == {state}


@pytest.mark.parametrize("lags", [(240, 0), (0, 240), (240, 240)])
def test_settling_lasts_its_time_when_a_signal_lags(lags):
    run, heard = RunState(pump()), START + 1000 * np.arange(1200)
    block = Block.from_rows("m", heard, np.where(heard[:, None] < START + MINUTE, 0, [1500.0, 9]))
    stamps = block.times - 1000 * np.array(lags)[block.signals]
    phases = run.follow(Block("m", stamps, block.signals, block.values), block.times)
    settled = (phases == Phase.RUNNING) & (block.signals == 1)
    # Where only the flow lags, its readings of the first ten minutes are still to come.
    assert block.times[settled][0] == START + (15 if lags == (0, 240) else 11) * MINUTE


@pytest.mark.parametrize("step", [HOUR, -HOUR])
def test_settling_lasts_its_time_through_a_step_of_the_clock(step):
    rig = Rig(pump())
    rig.feed([(1500, 0)] * 30)
    rig.step_clock(step)
    rig.feed([(1500, 0)] * 570)
    assert (states(rig), rig.events) == ({"stopped"}, [])
    rig.feed([(1500, 0)] * 3)
    assert (states(rig), rig.story("limit")) == ({"learning"}, ["raised"])


@pytest.mark.parametrize("page", [1, 7, 1000])
def test_settling_lasts_its_time_through_a_step_in_a_history(page):
    times = START + 1000 * np.arange(700) + HOUR * (np.arange(700) >= 30)
    run, settling = RunState(pump()), 0
    for at in range(0, 700, page):
        block = Block.from_rows("m", times[at : at + page], np.full((700, 2), 1500.0)[at:][:page])
        settling += np.count_nonzero(run.follow(block, block.times) == Phase.SETTLING)
    assert settling == 2 * 600


@pytest.mark.parametrize(("downtime", "raised_after"), [(5, 3), (300, 603)])
def test_a_machine_settles_again_only_after_a_long_downtime(downtime, raised_after):
    rig = Rig(pump())
    rig.feed([(1500, 9)] * 700)
    rig.restart(downtime)
    rig.feed([(1500, 0)] * 610)
    assert rig.times("limit") == [700 + downtime + raised_after]


def test_a_polled_running_signal_must_be_heard_after_a_long_downtime():
    rig = Rig(pump(settle_ms=0))
    rig.feed([(1500, 9)] * 5)
    rig.restart(300)
    rig.feed([(BAD, 0)] * 8)
    assert rig.events == []


def test_a_running_signal_that_reports_on_change_is_remembered():
    rig = Rig(pump(settle_ms=0, period_ms=None))
    rig.feed([(1500, 9)])
    rig.restart(300)
    rig.feed([(BAD, 0)] * 3)
    assert rig.story("limit") == ["raised"]
