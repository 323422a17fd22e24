"""After `accept` the new and the old behaviour are normal, and `relearn` watches at once."""

import numpy as np
import pytest

from offnorm.alarms.orders import LocalOrder
from offnorm.teaching.lesson import learn
from offnorm.times import DAY, HOUR, MINUTE, parse_time
from tests.learned.rig import MONDAY, Watch, block, machine, names, noise, raised, wander
from tests.learned.test_load import DAY_ROWS, PERIOD, PUMP, pump


def steady(days):
    return noise(days * DAY_ROWS, 2)


def daily(days):
    count = days * DAY_ROWS
    swing = 2 * np.sin(2 * np.pi * np.arange(count) / DAY_ROWS) + wander(count, 30, 0.4)
    return np.column_stack([62 + swing + (noise(count)[:, 0] - 50) / 10, noise(count, seed=1)])


def pumped(days):
    return pump(1, days)


class Story:
    def __init__(self, make, signal, change, conditions=()):
        self.rows, self.signal, self.change, self.at = make(24), signal, change, 0
        self.watch = Watch(machine(PUMP if make is pumped else 2, DAY, conditions=conditions))

    def go(self, span, amount):
        """Gives the raises of a time with so much of the change."""
        rows = self.rows[self.at :][: span // PERIOD].copy()
        rows[:, self.signal] = self.change(rows[:, self.signal], amount)
        start, self.at = MONDAY + self.at * PERIOD, self.at + len(rows)
        return raised(self.watch.feed(block(rows, PERIOD, start)))

    def accept(self, wait=0):
        alarm = next(filter(None, (self.go(10 * MINUTE, 1) for _ in range(144))))[0].alarm
        assert self.go(wait, 1) == []
        self.watch.order("accept", alarm=alarm)
        self.watch.restart()
        return alarm


CHANGES = {
    "a step": (steady, 0, lambda values, amount: values + 10 * amount),
    "noise": (steady, 0, lambda values, amount: 50 + (values - 50) * (1 + 5 * amount**2)),
    "a step in a daily swing": (daily, 0, lambda values, amount: values + 7 * amount),
    "a share at every load": (pumped, 3, lambda values, amount: values * (1 + amount / 2)),
    "the same with conditions": (pumped, 1, lambda v, amount: v * (1 - amount / 5), ("speed",)),
    "an offset with conditions": (pumped, 4, lambda v, amount: v + 10 * amount, ("speed",)),
}


@pytest.mark.parametrize("wait", [0, 12 * HOUR])
@pytest.mark.parametrize("change", CHANGES)
def test_old_and_new_are_normal_and_worse_is_not(change, wait):
    story = Story(*CHANGES[change])
    assert story.go(9 * DAY, 0) == []
    alarm = story.accept(max(wait, HOUR * (change == "noise")))  # a few readings show no spread
    assert story.go(8 * DAY, 1) == []  # by now a drift would show
    assert [one for amount in (0, 1, 0.5, 0, 1) for one in story.go(8 * HOUR, amount)] == []
    worse = story.go(DAY, 2.2)
    assert names(worse[0]) == [story.watch.gateway.machines[0].signals[story.signal].name]
    story.go(2 * DAY, 1)
    story.watch.order("accept", alarm=alarm, undo=True)
    assert story.go(DAY, 1)


def test_a_spike_that_was_accepted_may_come_again():
    story = Story(*CHANGES["a step"])
    story.go(3 * DAY, 0)
    (spike,) = story.go(PERIOD, 3) + story.go(20 * PERIOD, 0)
    story.watch.order("accept", alarm=spike.alarm)
    assert story.go(DAY, 0) + story.go(PERIOD, 3) + story.go(DAY, 0) == []
    assert story.go(HOUR, 2)


def test_the_repair_of_an_accepted_drift_is_normal_and_more_drift_is_not():
    period, days = 10 * MINUTE, np.arange(120 * 144) / 144
    rows, watch = noise(len(days), 2), Watch(machine(2, DAY))
    rows[:, 0] += np.interp(
        days, [20, 50, 70, 70.01, 80, 80.01, 90, 120], [0, 4, 4, 0, 0, 4, 4, 14]
    )
    (drift,) = raised(watch.feed(block(rows[days < 58], period)))
    watch.order("accept", alarm=drift.alarm)
    watch.restart()
    (more,) = raised(watch.feed(block(rows[days >= 58], period, MONDAY + 58 * DAY)))
    assert more.kind == "drift"
    assert parse_time(more.time) > MONDAY + 90 * DAY


def test_a_twins_latest_readings_are_not_taken_for_the_machines_own():
    twin, own = pump(51, 3), pump(1, 3)
    twin[-200:] = twin[twin[:, 0].argmax()]
    watched = machine(PUMP, DAY, conditions=("speed",))
    lesson = learn(watched, [block(twin, PERIOD)], [], (), "a twin")
    watch = Watch(watched, MONDAY + 3 * DAY)
    order = LocalOrder(id="1", action="relearn", by="ana", machine="rig", lesson=lesson)
    assert watch.engine.command(order, watch.now).ok
    cold = np.flatnonzero(own[:, 4] < 25)[0]
    assert watch.feed(block(own[cold:], PERIOD, watch.now)) == []


def test_a_lesson_that_lacks_a_signal_still_brings_the_relations_of_the_rest():
    past, rows = pump(51, 5), pump(1, 2)
    past[:, 4], rows[DAY_ROWS // 4 :, 1] = np.nan, 0.8 * rows[DAY_ROWS // 4 :, 1]
    watched = machine(PUMP, DAY, conditions=("speed",))
    lesson = learn(watched, [block(past, PERIOD, MONDAY - 90 * DAY)], [], (), "a file")
    watch = Watch(watched)
    order = LocalOrder(id="1", action="relearn", by="ana", machine="rig", lesson=lesson)
    assert "Left as before" in watch.engine.command(order, watch.now).message
    assert [names(one) for one in raised(watch.feed(block(rows, PERIOD)))] == [["flow"]]


@pytest.mark.parametrize("conditions", [("speed",), ()])
def test_one_signal_from_a_lesson_brings_its_relation_and_leaves_the_others(conditions):
    story = Story(pumped, 3, lambda values, amount: values * amount, conditions)
    assert story.go(6 * DAY, 1) == []
    past = pump(51, 3) * [1, 0.8, 1, 1.6, 1]  # its flow is not to be learned
    watch, named = story.watch, ("vibration",)
    lesson = learn(
        watch.gateway.machines[0], [block(past, PERIOD, MONDAY - 90 * DAY)], [], named, "a file"
    )
    order = LocalOrder(
        id="1", action="relearn", by="ana", machine="rig", signals=named, lesson=lesson
    )
    assert watch.engine.command(order, watch.now).ok
    watch.restart()
    assert story.go(8 * HOUR, 1.6) == []
    assert [names(one) for one in story.go(DAY, 2.4)] == [["vibration"]]
    assert story.go(2 * DAY, 1.6) == []
    story.rows[:, 1] *= 0.8
    assert [names(one) for one in story.go(DAY, 1.6)] == [["flow"]]


def test_a_signal_that_learns_afresh_is_soon_judged_against_its_load_again():
    story = Story(pumped, 3, lambda values, amount: values * amount)
    assert story.go(6 * DAY, 1) == []
    assert story.go(DAY, 1.6)
    story.watch.order("relearn", machine="rig", signals=("vibration",))
    assert story.go(12 * DAY, 1.6) == []
    assert [names(one) for one in story.go(DAY, 2.2)] == [["vibration"]]
