"""Limits that hold only while running, through stops, and stops that cannot be believed."""

import numpy as np
import pytest

from offnorm.config.settings import Gateway, Limits, Running
from offnorm.engine.engine import Engine
from offnorm.times import HOUR, MINUTE, parse_time
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, START, Rig, learning, machine, signal

RUNNING = learning(10**7, running=Running(signal="speed", above=100))
PUMP = machine(
    signal("speed", period_ms=None),
    signal("pressure", limits=Limits(low=2, only_running=True), period_ms=None),
    detection=RUNNING,
)


def replay(watched, rows, period, page=10_000):
    """Gives (seconds, event) for all but no_data."""
    engine = Engine(Gateway(name="g", machines=(watched,)), START, "run")
    times = START + np.round(1000 * period * np.arange(len(rows))).astype(np.int64)
    for at in range(0, len(rows), page):
        engine.ingest(Block.from_rows("m", times[at : at + page], rows[at : at + page]))
        engine.advance(int(times[at : at + page][-1]))
    events = engine.take_changes().events
    return [((parse_time(e.time) - START) / 1000, e) for e in events if e.kind != "no_data"]


def pumping(shares, noise=3, seed=0):
    random = np.random.default_rng(seed)
    speed = shares * random.normal(1450, noise, len(shares))
    return np.column_stack([speed, random.normal(4 * shares**2, 0.03)])


COASTS = {
    "ramp": lambda t: np.clip(1 - t / 30, 0, 1),
    "long ramp": lambda t: np.clip(1 - t / 600, 0, 1),
    "inertia": lambda t: np.exp(-t.clip(0) / 120),
}


@pytest.mark.parametrize("noise", [0, 10])
@pytest.mark.parametrize("period", [0.5, 2, 10, 60])
@pytest.mark.parametrize("coast", COASTS)
def test_coasting_to_a_stop_raises_nothing(coast, period, noise):
    shares = COASTS[coast](np.arange(-620, 700, period))
    assert replay(PUMP, pumping(shares, noise), period) == []


def test_coasting_raises_nothing_where_the_speed_is_updated_less_often_than_polled():
    rows = pumping(COASTS["inertia"](np.arange(-100, 700)))
    rows[:, 0] = rows[::5, 0].repeat(5)
    assert replay(PUMP, rows, 1) == []


@pytest.mark.parametrize(("share", "noise"), [(1, 0), (1, 70), (0.8, 0), (0.8, 15)])
def test_a_loss_at_any_steady_speed_is_not_slowed(share, noise):
    rows = pumping(np.array([1.0] * 100 + [share] * 40), noise)
    rows[115:, 1] = 0.5
    assert [time for time, _ in replay(PUMP, rows, 1)] == [117]


def test_a_speed_that_settles_too_low_is_raised():
    shares = np.maximum(COASTS["ramp"](np.arange(-100, 60)), 0.5)
    [(time, _)] = replay(PUMP, pumping(shares), 1)
    assert 115 <= time <= 127


@pytest.mark.parametrize("page", [1, 7, 1000])
def test_a_loss_just_before_a_trip_is_raised_and_the_stop_clears_it(page):
    rows = pumping(COASTS["ramp"](np.arange(-100, 60)))
    rows[100:, 1] = 0.5
    (raised_at, _), (cleared_at, cleared) = replay(PUMP, rows, 1, page)
    assert (raised_at, cleared_at) == (102, 128)
    assert cleared.message.startswith("The machine has stopped")


def test_a_stop_clears_a_limit_whose_signal_says_nothing_more():
    rig = Rig(PUMP)
    rig.feed([(1450, 0.5)] * 5 + [(0, BAD)])
    assert rig.times("limit") == [3, 6]


def test_a_reload_while_coasting_raises_nothing():
    rig, rows = Rig(PUMP), pumping(COASTS["ramp"](np.arange(-20, 40)))
    rig.feed(rows[:35])
    rig.configure(machine(*PUMP.signals, detection=RUNNING, action="Call."))
    rig.feed(rows[35:])
    assert rig.events == []


def plant(*others):
    """Hours at a reading a minute, from (hours, speed, vibration, others...)."""
    limited = signal("vibration", limits=Limits(high=7.1, only_running=True), period_ms=MINUTE)
    rest = (signal(name, period_ms=MINUTE) for name in others)
    return machine(signal("speed", period_ms=MINUTE), limited, *rest, detection=RUNNING)


def spells(*spells):
    rows = np.concatenate([np.tile(row, (hours * 60, 1)) for hours, *row in spells]).astype(float)
    return rows * np.random.default_rng(0).normal(1, 0.02, rows.shape)


def story(events):
    return [(round(time / 3600), event.event) for time, event in events if event.kind == "stuck"]


@pytest.mark.parametrize("before", [[], [(3, 0, 0.1, 0)]])
@pytest.mark.parametrize("healthy_hours", [0, 5])
def test_a_stop_over_a_muted_limit_is_not_believed(before, healthy_hours):
    running, failed = (3, 1450, 2.5, 30), [(healthy_hours, 0, 2.5, 30), (4, 0, 12, 30)]
    rows = spells(running, *before, running, *failed, running)
    events = replay(plant("current"), rows, 60)
    ends = len(rows) // 60 - 3
    [(time, last_word)] = [(t, e) for t, e in events if "vibration is 1" in e.message]
    assert 0 < time - (ends - 4) * 3600 <= HOUR / 1000
    assert "not believable" in last_word.message
    assert last_word.severity == "warning"
    assert [change for _, change in story(events) if change != "updated"] == ["raised", "cleared"]
    assert story(events)[-1] == (ends, "cleared")
    assert replay(plant("current"), rows, 60, page=7) == events


def test_a_stop_that_looks_like_running_is_not_believed():
    running = (3, 1450, 2.5, 30)
    rows = spells(running, (3, 0, 0.1, 0), running, (3, 0, 2.5, 30), (2, 0, 0.1, 0))
    assert story(replay(plant("current"), rows, 60)) == [(10, "raised"), (12, "cleared")]


def test_a_limit_that_every_real_stop_passes_raises_nothing():
    """As a suction pressure that equalises."""
    assert replay(plant("current"), spells(*[(3, 1450, 2.5, 30), (3, 0, 12, 0)] * 3), 60) == []


@pytest.mark.parametrize("minutes", [8, 60, 600])
def test_what_warms_up_from_the_stop_on_raises_nothing(minutes):
    rows = spells(*[(3, 1450, 2.5), (12, 0, 1)] * 2)
    rows[rows[:, 0] == 0, 1] *= np.tile(20 - 17.5 * np.exp(-np.arange(720) / minutes), 2)
    rows[np.flatnonzero(rows[:, 0])[180:], 1] = 2.5
    assert replay(plant(), rows, 60) == []


def test_a_doubted_stop_survives_a_restart_and_can_be_accepted():
    rig = Rig(plant())
    rig.feed(spells((1, 1450, 2.5), (1, 0, 12)), period=60)
    rig.restart()
    rig.feed(spells((1, 0, 12)), period=60)
    assert rig.story("stuck") == ["raised"]
    rig.order("relearn", signals=("speed",))
    rig.feed(spells((1, 0, 12), (1, 1450, 2.5), (1, 0, 12)), period=60)
    assert rig.story("stuck") == ["raised", "cleared"]


@pytest.mark.parametrize("between", [(), ((1, 1450, 2.5),)])
def test_accepting_a_stop_can_be_undone(between):
    rig = Rig(plant())
    rig.feed(spells((1, 1450, 2.5), (1, 0, 12)), period=60)
    assert "as real" in rig.order("accept", alarm=rig.events[0].alarm).message
    rig.feed(spells((1, 0, 12), *between), period=60)
    assert rig.order("accept", alarm=rig.events[0].alarm, undo=True).ok
    rig.feed(spells((1, 0, 12)), period=60)
    assert rig.story("stuck") == ["raised", "acknowledged", "cleared", "raised"]


def test_a_standby_that_has_not_been_learned_is_told_as_such():
    rig = Rig(PUMP)
    rig.feed([(1450, 4)] * 5 + [(0, 0)])
    assert rig.engine.monitors["m"].states().counts() == {"stopped": 2}
    assert rig.engine.monitors["m"].states().learning_while_stopped() == 2


@pytest.mark.parametrize(("speed", "advised"), [(-1480, True), (-3, False), (1480, False)])
def test_status_points_out_a_drive_in_reverse(speed, advised):
    rig = Rig(PUMP)
    rig.feed([(speed, 4)])
    assert (
        "formula = 'abs(speed)'" in (rig.engine.monitors["m"].states().reversal() or "")
    ) == advised
