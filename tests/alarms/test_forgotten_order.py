"""Machines with no running signal, at rest and at work while they are out of service."""

from itertools import accumulate

import numpy as np
import pytest

from offnorm.checks.forgotten_order import ForgottenOrder, SavedRunning
from offnorm.checks.run_signs import RunSigns, SavedSigns
from offnorm.config.settings import Detection, Running
from offnorm.times import HOUR, MINUTE
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, Rig, machine, signal

PERIOD = 10 * MINUTE
HOURS, DAYS = HOUR // PERIOD, 24 * HOUR // PERIOD
UNITS = {"speed": "rpm", "current": "A", "vibration": "mm/s", "flow": "m3/h", "wind": "km/h"}


def plant(on, seed, outdoors=15):
    """A value of each kind of signal for each element of `on`."""
    random, days = np.random.default_rng(seed), np.arange(len(on)) / DAYS

    def noise(size):
        return random.normal(0, size, len(on))

    def lag(series, steps):
        return np.array(list(accumulate(series, lambda old, new: old + (new - old) / steps)))

    ambient = (
        outdoors + 4 * np.sin(2 * np.pi * days) + lag(noise(40) * (days > 0), 2 * DAYS) - days / 4
    )
    load = on * np.repeat(random.uniform(0.7, 1, len(on)), 3 * HOURS)[: len(on)]
    return {
        "speed": 2950 * load,
        "current": 0.3 + 40 * load**3 + noise(0.1),
        "vibration": abs(0.04 + 3 * load + noise(0.03)),
        "flow": 120 * load + noise(0.4),
        "bearing": ambient + lag(50.0 * on, 3) + noise(0.1),
        "ambient": ambient + noise(0.1),
        "oil": 45 + noise(0.3),  # kept warm by a heater
        "level": 60 + 15 * np.sin(days * 2) + noise(0.3),
        "chilled": 24 - lag(19.0 * on, 3) + noise(0.1),
        "wind": 15 + noise(2),
        "stopped": 1.0 - on,
    }


def overhaul(names, spells, seed=0, units=True, **weather):
    """The order comes after the first spell. Each is whether it runs, and for how many readings."""
    names = names.split()
    settings = {"period_ms": PERIOD, "detect": False}
    rig = Rig(machine(*(signal(n, units=UNITS.get(n, "") * units, **settings) for n in names)))
    values = plant(np.repeat(*zip(*spells, strict=True)), seed, **weather)
    for at, row in enumerate(np.column_stack([values[name] for name in names])):
        if at == spells[0][1]:
            rig.order("out-of-service")
        if at == spells[0][1] + DAYS:
            rig.restart()
        rig.engine.ingest(Block.from_rows("m", np.array([rig.now]), row[None]))
        rig.jump(PERIOD // 1000)
    return rig


def hours_after(rig, readings):
    return [(time - readings * PERIOD / 1000) / 3600 for time in rig.times("out_of_service")]


@pytest.mark.parametrize(
    ("names", "units", "ran", "hours", "words"),
    [
        ("speed current vibration flow bearing ambient stopped", True, 1, 1, "to have run"),
        ("speed oil level ambient", False, 1, 8, "switched on"),
        ("current ambient oil", False, 0, 8, "switched on"),
        ("vibration bearing", True, 0, 8, "switched on"),
    ],
)
def test_three_weeks_at_rest_raise_nothing_and_the_return_to_work_does(
    names, units, ran, hours, words
):
    rig = overhaul(names, [(ran, DAYS), (0, 21 * DAYS), (1, 12 * HOURS)], units=units)
    (delay,) = hours_after(rig, 22 * DAYS)
    assert hours <= delay <= hours + 2
    assert words in rig.events[0].message


def test_a_machine_that_never_stops_shows_it_by_its_shaft():
    rig = overhaul("speed oil level", [(1, DAYS), (1, 3 * HOURS), (0, 2 * HOURS)])
    assert (rig.story("out_of_service"), hours_after(rig, DAYS)) == (["raised", "cleared"], [1, 4])


def steady(units, before, *spells, **settings):
    """Each spell of the overhaul is a row that is held, and for how many hours."""
    signals = (
        signal(f"s{at}", units=one, period_ms=PERIOD, detect=False) for at, one in enumerate(units)
    )
    rig = Rig(machine(*signals, **settings))
    for at, (row, hours) in enumerate([(before, 6), *spells]):
        if at == 1:
            rig.answer = rig.order("out-of-service").message
        for _ in range(hours * HOURS):
            rig.engine.ingest(Block.from_rows("m", np.array([rig.now]), np.array([row], float)))
            rig.jump(PERIOD // 1000)
    return rig


@pytest.mark.parametrize(
    ("units", "idle"),
    [(["A", "kW"], [4.2, 1.8]), (["l/min", "mm/s", "A"], [6, 1.3, 9]), (["rpm", "V"], [12, 400])],
)
def test_a_standby_is_never_said_to_run(units, idle):
    rig = steady(units, idle, (idle, 29 * 24))
    assert hours_after(rig, 6 * HOURS) == [28 * 24]
    assert "have not shown whether it is in use" in rig.events[0].message


def test_power_that_returns_to_a_standing_shaft_raises_nothing():
    idle = [0, 4.2, 400, 3]
    assert steady(["rpm", "A", "V", "bar"], idle, ([0] * 4, 24), (idle, 48)).events == []


def test_an_isolated_machine_that_is_heard_again_at_work_is_an_alarm():
    rig = steady(["A", "°C"], [41, 62], ([BAD, BAD], 48), ([41, 62], 10))
    assert "switched on" in rig.events[0].message
    assert "No signal proves whether it runs" in rig.answer


def test_a_running_signal_that_is_never_read_again_does_not_mute_it_for_good():
    detection = Detection(running=Running(signal="s0", above=5))
    rig = steady(["Hz", "A"], [50, 41], ([BAD, 41], 29 * 24), detection=detection)
    assert hours_after(rig, 6 * HOURS) == [28 * 24]
    assert "1h in a day with s0 above 5, and a reminder after 28d" in rig.answer


@pytest.mark.parametrize(("names", "on"), [("bearing ambient oil level", 1), ("wind chilled", 0)])
def test_where_nothing_can_tell_a_reminder_comes_after_four_weeks_and_claims_nothing(names, on):
    rig = overhaul(names, [(1, DAYS), (on, 29 * DAYS)], outdoors=4)
    assert hours_after(rig, DAYS) == [28 * 24]
    assert "have not shown whether it is in use" in rig.events[0].message
    rig.order("out-of-service")
    rig.jump(3600)
    assert rig.story("out_of_service") == ["raised", "cleared"]


def test_a_machine_that_is_seen_to_rest_needs_no_reminder():
    assert overhaul("speed current bearing oil", [(1, DAYS), (0, 40 * DAYS)]).events == []


def test_a_machine_that_runs_far_more_gently_after_its_repair_is_not_taken_to_rest():
    rig = steady(["mm/s"], [30], ([0.05], 24), ([1.2], 29 * 24))
    assert rig.story("out_of_service") == ["raised"]


@pytest.mark.parametrize("minutes", [5, 10, 20])
def test_wide_noise_that_is_seldom_read_is_not_taken_for_a_switch(minutes):
    random = np.random.default_rng(5)
    signs = RunSigns(machine(*(signal(f"s{n}") for n in range(60))), SavedSigns())
    for at, row in enumerate(random.normal(np.linspace(0, 20, 60), 5, (30240 // minutes, 60))):
        signs.follow(at * minutes * MINUTE, row, out_of_service=True)
    assert {signs.sign(np.full(60, level)) for level in (0.1, 15.0)} == {"unsure"}


def test_an_alarm_raised_after_the_last_save_still_clears():
    (finding,) = ForgottenOrder("m", True, SavedRunning(), 0).advance(HOUR, "rests")
    assert finding.change == "cleared"
