import numpy as np
import pytest

from offnorm.config.settings import Gateway
from offnorm.engine.engine import Engine
from offnorm.times import HOUR
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, START, Rig, machine, signal


def test_a_silent_source_is_one_alarm_cleared_on_return():
    rig = Rig(machine(*(signal(name) for name in "abcde")))
    rig.feed([[1] * 5] * 20)
    rig.wait(100)
    rig.feed([[1] * 5])
    assert rig.story("no_data") == ["raised", "cleared"]
    assert rig.times("no_data") == [30, 121]
    assert "a, b, c and 2 more" in rig.events[0].message


def test_one_bad_signal_raises_and_others_join_it():
    rig = Rig(machine(signal("a"), signal("b")))
    rig.feed([(1, 1)] * 5 + [(1, BAD)] * 20 + [(BAD, BAD)] * 20 + [(BAD, 1)] * 5 + [(1, 1)])
    assert [(e.event, [s.name for s in e.signals]) for e in rig.events] == [
        ("raised", ["b"]),
        ("updated", ["b", "a"]),
        ("updated", ["a"]),
        ("cleared", ["a"]),
    ]


def test_a_device_that_never_answers_raises_with_the_cause():
    rig = Rig(machine(signal(source="plc")))
    rig.engine.monitors["m"].report_source("plc", "connection refused")
    rig.wait(12)
    assert [event.message for event in rig.events] == [
        "No good reading of t for 10s: connection refused."
    ]
    assert rig.engine.monitors["m"].state_counts() == {"stale": 1}


@pytest.mark.parametrize(("problem", "raised_at"), [(None, 900), ("login refused", 30)])
def test_a_topic_that_never_speaks_raises(problem, raised_at):
    rig = Rig(machine(signal(source="air", period_ms=None)))
    rig.engine.monitors["m"].report_source("air", problem)
    rig.wait(1000)
    assert rig.times("no_data") == [raised_at]


def test_an_observed_period_sets_the_wait_and_survives_a_restart():
    rig = Rig(machine(signal(period_ms=None)))
    rig.feed([1] * 6, period=600)
    rig.restart()
    rig.wait(3100)
    assert rig.times("no_data") == [3600 + 5 * 600]


def test_outages_are_not_learned_as_the_period():
    rig = Rig(machine(signal(period_ms=None)))
    for _ in range(4):
        rig.feed([1] * 100)
        rig.wait(60)
    assert rig.story("no_data").count("raised") == 4


def test_random_arrival_is_not_silence():
    times = START + np.cumsum(np.random.default_rng(1).exponential(60_000, 20_000)).astype(np.int64)
    quiet = machine(signal(period_ms=None, detect=False))
    engine = Engine(Gateway(name="g", machines=(quiet,)), START, "run")
    engine.ingest(Block.from_rows("m", times, np.ones((len(times), 1))))
    engine.advance(int(times[-1]))
    assert engine.take_changes().events == []


def test_a_restart_during_silence_keeps_the_one_alarm():
    rig = Rig(machine(signal()))
    rig.wait(20)
    rig.restart()
    rig.wait(20)
    rig.feed([1])
    assert rig.story("no_data") == ["raised", "cleared"]


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR, 10_000 - START])
def test_a_clock_step_neither_causes_nor_hides_silence(step):
    rig = Rig(machine(signal()))
    rig.feed([1] * 5)
    rig.step_clock(step)
    rig.feed([1] * 20)
    rig.step_clock(-step)
    rig.wait(9)
    assert rig.events == []
    rig.wait(2)
    assert rig.story("no_data") == ["raised"]


def test_reporting_in_bursts_is_learned_as_a_rhythm():
    rig = Rig(machine(signal(period_ms=None)))
    for _ in range(30):
        rig.feed([1] * 30, period=0.1)
        rig.wait(57)
    assert max(rig.times("no_data")) < 5 * 60


def test_restarts_do_not_put_off_a_long_wait():
    rig = Rig(machine(signal(stale_after_ms=HOUR)))
    for _ in range(3):
        rig.wait(1500)
        rig.restart()
    assert rig.times("no_data") == [3600]


def test_a_removed_signal_leaves_the_alarm():
    rig = Rig(machine(signal("a"), signal("b")))
    rig.wait(11)
    rig.configure(machine(signal("a")))
    assert [(e.event, len(e.signals)) for e in rig.events] == [("raised", 2), ("updated", 1)]
