"""Readings that a broker or a logger has held up, and that arrive together."""

import itertools

import numpy as np
import pytest

from offnorm.config.settings import Codes, Detection, Formula, Limits, Running
from offnorm_drivers.block import ESTIMATED, Block, Delay
from offnorm_drivers.mqtt.settings import MqttPoint
from tests.alarms.rig import Rig, learning, machine, signal


def lone(name, **settings):
    return signal(name, period_ms=None, detect=False, stale_after_ms=86_400_000, **settings)


def formula(text, *inputs, **settings):
    return lone("f", formula=Formula(text=text, inputs=inputs), **settings)


def arrive(rig, *readings, untimed=False):
    """Each is how many seconds old it is, a signal's position and a value."""
    rig.wait(100)
    ages, signals, values = np.array(readings, float).T
    block = Block("m", rig.now - (1000 * ages).astype(int), signals.astype(np.intp), values)
    if untimed:
        block = block.marked(ESTIMATED).spread(Delay(rig.now - 90_000, 90_000))
    rig.engine.ingest(block, np.full(len(block), rig.now))
    rig.wait(30)
    return [event.event for event in rig.events]


HIGH = Limits(high=0.5)
WATCHES = {
    "a limit": [lone("x", limits=HIGH)],
    "a limit beside a formula": [lone("x", limits=HIGH), formula("x", "x")],
    "a formula's limit": [lone("x"), formula("x", "x", limits=HIGH)],
    "a code with a delay": [lone("x", codes=Codes(delay_ms=5000))],
}


@pytest.mark.parametrize("watch", WATCHES)
@pytest.mark.parametrize(
    ("readings", "story"),
    [
        ({60: 0, 0.2: 1}, ["raised"]),
        ({60: 1, 30: 0}, ["raised", "cleared"]),
        ({60: 1, 0.2: 0}, ["raised", "cleared"]),
        ({60: 1, 58: 0}, []),
        ({60: 1, 40: 0, 20: 1}, ["raised", "cleared", "raised"]),
        ({60: 1, 40: 0, 39: 1}, ["raised"]),
    ],
    ids=str,
)
def test_they_tell_the_same_story_as_if_they_had_come_on_time(watch, readings, story):
    rig = Rig(machine(*WATCHES[watch]))
    assert arrive(rig, *((age, 0, value) for age, value in readings.items())) == story


def test_each_excursion_that_is_over_is_raised_in_its_own_words():
    rig = Rig(machine(lone("x", limits=HIGH)))
    values = [7, 0, 8, 0, 9, 0, 0]
    arrive(rig, *((90 - 10 * at, 0, value) for at, value in enumerate(values)))
    told = [(event.event, event.signals[0].value) for event in rig.events]
    assert told == [pair for peak in (7, 8, 9) for pair in (("raised", peak), ("cleared", 0))]


@pytest.mark.parametrize(("age", "story"), [(110, ["raised", "cleared"]), (0, [])])
def test_a_delay_that_a_restart_interrupts_goes_by_a_queued_reading(age, story):
    """One that is on time may follow others that were lost."""
    rig = Rig(machine(*WATCHES["a limit"]))
    rig.feed([1])
    rig.restart(downtime=30)
    rig.engine.ingest(
        Block.from_rows("m", np.array([rig.now - 100 * age]), np.zeros((1, 1))), np.array([rig.now])
    )
    rig.wait(30)
    assert rig.story("limit") == story


def test_an_estimated_time_is_never_after_that_of_the_signals_next_reading():
    block = Block("m", np.array([80, 80, 81]), np.array([0, 1, 1]), np.zeros(3))
    spread = block.marked(ESTIMATED, np.s_[:2]).spread(Delay(70, 30))
    assert spread.times.tolist() == [85, 81, 81]


def test_a_formula_sees_no_values_side_by_side_that_never_were():
    pump, valve = 0, 1
    closed_in = formula("pump > valve", "pump", "valve", codes=Codes())
    rig = Rig(machine(lone("pump"), lone("valve"), closed_in))
    rig.feed([[1, 1]])
    assert arrive(rig, (0, pump, 0), (0, valve, 0), (0, valve, 1), untimed=True) == []


@pytest.mark.parametrize(
    ("pressures", "story"), [((9, 0), []), ((0, 0), ["raised", "cleared"])], ids=str
)
@pytest.mark.parametrize("runs_again", [False, True])
def test_each_is_judged_by_whether_the_machine_ran_then(pressures, story, runs_again):
    low = lone("pressure", limits=Limits(low=5, only_running=True))
    rig = Rig(machine(lone("on"), low, detection=Detection(running=Running(signal="on", above=0))))
    rig.feed([[1, 9]])
    running = [(age, 1, pressures[0]) for age in range(90, 80, -1)]
    stopped = [(70, 0, 0), *((age, 1, pressures[1]) for age in range(69, 60, -1))]
    again = [(30, 1, 9), (20, 0, 1)] * runs_again
    assert arrive(rig, *running, *stopped, *again) == story


def test_a_warning_and_its_limit_are_one_alarm_each_time():
    rig = Rig(machine(lone("x", limits=Limits(warn_high=1, high=2))))
    story = arrive(rig, (90, 0, 3), (70, 0, 0), (50, 0, 1.5), (40, 0, 3), (20, 0, 0), (2, 0, 0))
    assert [event for event in story if event != "updated"] == ["raised", "cleared"] * 2


def test_a_clock_that_lags_shortens_no_delay():
    rig = Rig(machine(*WATCHES["a limit"]))
    rig.feed([0, 1, 1, 0, 0], lag=30)
    rig.wait(30)
    assert rig.events == []


@pytest.mark.parametrize(("loss_s", "story"), [(0, []), (20, ["raised", "cleared"])])
def test_a_coast_down_is_no_alarm_but_a_loss_before_it_is(loss_s, story):
    low = lone("pressure", limits=Limits(low=7, only_running=True))
    running = Detection(running=Running(signal="speed", above=100))
    rig = Rig(machine(lone("speed"), low, detection=running))
    rig.feed([[1500, 9]] * 50)
    speeds = [1500] * 30 + list(range(1500, 0, -50)) + [0] * 10 + [1500] * 10
    readings = []
    for second, speed in enumerate(speeds):
        pressure = 0 if 30 - loss_s <= second < 30 else 9 * speed / 1500
        readings += (90 - second, 0, speed), (90 - second, 1, pressure)
    assert [event for event in arrive(rig, *readings) if event != "updated"] == story


@pytest.mark.parametrize(("vouched", "story"), [([0, 1], ["raised"]), ([0], [])])
@pytest.mark.parametrize("through_formula", [False, True])
def test_a_value_that_its_source_vouches_for_passes_a_limit_at_a_start(
    vouched, story, through_formula
):
    """A pressure that never comes up. Any other sensor may only be slow to report."""
    low = Limits(low=5, only_running=True)
    watched = [signal("pressure", period_ms=None, limits=None if through_formula else low)]
    watched += [formula("pressure", "pressure", limits=low)] * through_formula
    running = Detection(running=Running(signal="on", above=0, settle_ms=20_000))
    rig = Rig(machine(signal("on", period_ms=None), *watched, detection=running))
    rig.feed([[0, 0]])
    rig.engine.monitors["m"].report_source("", None, held=vouched)
    assert arrive(rig, (8, 0, 1)) == story
    rig.wait(60)
    assert rig.story("limit") == story


COUNTERS = {
    "a counter": [signal("x", period_ms=None, counter=True, point=MqttPoint(topic="t"))],
    "a formula that is one": [
        lone("x"),
        signal("f", period_ms=None, counter=True, formula=Formula(text="2 * x", inputs=("x",))),
    ],
    "a rate": [lone("x"), formula("rate(x)", "x", limits=Limits(low=9.5, high=10.5))],
}


@pytest.mark.parametrize(("length_ms", "events"), [(100_000, 0), (3_600_000, 2)])
def test_a_blip_in_a_full_queue_is_not_stretched_over_the_outage(length_ms, events):
    rig = Rig(machine(*WATCHES["a limit"]))
    rig.wait(3600)
    block = Block.from_rows("m", np.full(100, rig.now), np.eye(100)[:, [50]])
    rig.engine.ingest(
        block.marked(ESTIMATED).spread(Delay(rig.now - 3_600_000, length_ms)), block.times
    )
    rig.wait(30)
    assert len(rig.events) == events


@pytest.mark.parametrize("is_dated", [False, True])
def test_the_detector_judges_no_reading_of_unknown_date(is_dated):
    rig = Rig(machine(signal("x", period_ms=None, stale_after_ms=10**8), detection=learning(3000)))
    noise = np.random.default_rng(0).normal(size=700)
    rig.feed(noise[:600], period=10)
    rig.wait(1000)
    block = Block.from_rows("m", np.full(100, rig.now), noise[600:, None] + 50)
    rig.engine.ingest(
        block.marked(ESTIMATED).spread(Delay(rig.now - 10**6, 10**6, is_dated)), block.times
    )
    rig.wait(120)
    assert bool(rig.events) == is_dated


@pytest.mark.parametrize("watch", COUNTERS)
@pytest.mark.parametrize(("queued", "restarts"), [(1, False), (12, False), (12, True)])
def test_estimated_times_give_a_counter_no_false_rate(queued, restarts, watch):
    rig = Rig(machine(*COUNTERS[watch], detection=learning(3000)))
    noise = np.random.default_rng(0)
    counts = (100 * n + noise.normal(0, 0.3) for n in itertools.count())
    rig.feed(itertools.islice(counts, 600), period=10)
    since = rig.now
    rig.restart(downtime=10 * queued + 9)
    rig.engine.monitors["m"].hold(rig.stored[-1].take(np.s_[:1]), rig.now)
    rows = np.array([[next(counts)] for _ in range(queued)])
    block = (
        Block.from_rows("m", np.full(queued, rig.now), rows)
        .marked(ESTIMATED)
        .spread(Delay(since, rig.now - since))
    )
    rig.engine.ingest(block, np.full(queued, rig.now))
    if restarts:
        rig.restart()
    rig.feed([next(counts)], period=1)
    rig.feed(itertools.islice(counts, 50), period=10)
    assert rig.events == []
