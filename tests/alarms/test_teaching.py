"""`accept` and `relearn --like`, at the engine's boundary."""

import numpy as np
import pytest

from offnorm.alarms.orders import Lesson, LocalOrder
from offnorm.config.settings import Limits
from offnorm.times import MINUTE
from offnorm_drivers.block import Block
from tests.alarms.rig import Rig, learning, machine, noise, signal


@pytest.fixture
def rig():
    rig = Rig(machine(signal(limits=Limits(high=500)), detection=learning(600)))
    rig.feed(noise(700))
    return rig


def test_what_is_accepted_is_normal_too_and_worse_is_not(rig):
    rig.feed(noise(100, 70, 1))
    assert rig.order("accept", alarm=rig.events[0].alarm).ok
    assert rig.story("anomaly")[-2:] == ["acknowledged", "cleared"]
    assert rig.engine.monitors["m"].states().counts() == {"watching": 1}
    rig.restart()
    rig.events.clear()
    for seed, level in enumerate([70, 50, 70, 50, 70]):
        rig.feed(noise(200, level, seed + 2))
    assert rig.events == []
    rig.feed(noise(60, 95))
    assert rig.story("anomaly")[0] == "raised"


def test_an_acceptance_is_undone_alone_and_after_a_restart(rig):
    accepted = []
    for level in (70, 20):
        rig.feed(noise(100, level, level))
        accepted.append(rig.events[-1].alarm)
        rig.order("accept", alarm=accepted[-1])
    rig.restart()
    rig.events.clear()
    assert [rig.order("accept", alarm=accepted[1], undo=True).ok for _ in range(2)] == [True, False]
    rig.feed(noise(100, 70, 5))
    assert rig.events == []
    rig.feed(noise(100, 20, 6))
    assert rig.story("anomaly")[0] == "raised"


def test_only_a_standing_learned_alarm_can_be_accepted(rig):
    rig.feed(noise(30, 600))
    limit = next(event.alarm for event in rig.events if event.kind == "limit")
    assert "is not learned" in rig.order("accept", alarm=limit).message
    assert "No machine has an alarm" in rig.order("accept", alarm="nothing").message
    rig.feed(noise(10))
    assert "has cleared" in rig.order("accept", alarm=limit).message


def test_the_end_of_a_shelf_tells_what_a_new_bearing_shows(rig):
    rig.order("shelve", duration_ms=10 * MINUTE)
    rig.feed([*noise(200, 90), *noise(420, 20, 1)])
    assert rig.events[0].signals[0].value == pytest.approx(20, abs=5)


def test_a_twin_is_watched_at_once_by_the_signals_that_match():
    twin = machine(signal("a"), signal("b", units="bar"), name="twin", detection=learning(600))
    rig = Rig(twin)
    assert 'no machine "m"' in rig.order("relearn", like="twin").message
    rows = np.column_stack([noise(700), noise(700, seed=1)])
    rig.engine.ingest(Block.from_rows("twin", rig.now + 1000 * np.arange(700), rows))
    rig.jump(700)
    rig.configure(twin, machine(signal("b", units="kPa"), signal("a")))
    assert "may still be learning" in rig.order("relearn", machine="twin", like="m").message
    assert (
        "Left as before, since that gave no baseline: b."
        in rig.order("relearn", like="twin").message
    )
    rig.restart()
    rig.feed(np.column_stack([noise(100), noise(100, seed=2)]))
    assert rig.story("anomaly") == []
    rig.feed(np.column_stack([noise(60), noise(60, 90)]))
    assert rig.story("anomaly")[0] == "raised"
    assert rig.engine.monitors["m"].states().counts() == {"learning": 1, "watching": 1}


@pytest.mark.parametrize(("meaning", "cause"), [("", "damaged"), ("other", "reload it")])
def test_a_lesson_that_cannot_be_used_leaves_the_old_baseline(rig, meaning, cause):
    lesson = Lesson(baselines=b"x" * 100, meanings={"t": meaning}, origin="a.csv")
    order = LocalOrder(id="1", action="relearn", by="ana", machine="m", lesson=lesson)
    assert cause in rig.engine.command(order, rig.now).message
    rig.feed(noise(60, 90))
    assert rig.story("anomaly")[0] == "raised"


def test_a_signal_that_is_not_detected_cannot_be_relearned():
    rig = Rig(machine(signal("hours", detect=False), signal()))
    assert "nothing to learn of hours" in rig.order("relearn", signals=("hours",)).message
