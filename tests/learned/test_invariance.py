"""What must not change an event: batching, restarts, bad readings, units, gaps and the clock."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from offnorm.config.settings import Running, Signal
from offnorm.engine.learned import LearnedChecks
from offnorm.times import DAY, HOUR, MINUTE, SECOND, parse_time
from offnorm_drivers.block import Block
from tests.learned.rig import (
    MONDAY,
    ONCE,
    Watch,
    block,
    judge,
    last_band,
    machine,
    names,
    noise,
    raised,
    row_of,
    story,
    wander,
)

PERIOD = 10 * MINUTE
EVENTFUL = machine(
    [*(f"s{index}" for index in range(7)), Signal(name="count", counter=True)],
    learn=3 * DAY,
    running=Running(signal="s0", above=20, settle_ms=3 * PERIOD),
)


def eventful(seed):
    """A month with every kind of finding, stops, gaps, dropouts and a source of its own pace."""
    rng = np.random.default_rng(seed)
    rows = noise(4600, 8, seed) + 2 * np.sin(np.arange(4600) * 2 * np.pi / 144)[:, None]
    rows[:, 5:7] += wander(4600, 12, 30, seed)[:, None]
    rows[700:760, 0] = 0
    rows[1200:1300, 1] += 25
    rows[1203:1400, 2] -= 25
    rows[1700:2000, 3] = rows[1700, 3]
    rows[2000:, 4] += np.linspace(0, 9, 2600)
    rows[2600, 1] += 300
    rows[2900:3000, 6] += 40
    rows[3300:3400, 7] += 30
    rows[:, 7] = rows[:, 7].cumsum()
    rows[rng.random(rows.shape) < 0.02] = np.nan
    table = block(rows, PERIOD)
    times = table.times + (table.signals == 2) * rng.integers(0, PERIOD // 10, len(table)) * 10
    times[times > MONDAY + 21 * DAY] += 5 * HOUR
    return Block("rig", times, table.signals, table.values).take(times.argsort(kind="stable"))


def essence(events):
    return [(one.event, one.kind, one.time, one.since, names(one)) for one in events]


@cache
def events_of(seed):
    return Watch(EVENTFUL).feed(eventful(seed))


def test_the_eventful_month_has_every_kind_of_event():
    events = events_of(0)
    found = {(one.event, one.kind) for one in events}
    assert found >= {("raised", "anomaly"), ("updated", "anomaly"), ("cleared", "anomaly")}
    assert found >= {("raised", "stuck"), ("cleared", "stuck"), ("raised", "drift")}
    assert any(onset["load"] for one in events for onset in one.evidence["onsets"])


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize(("seed", "pieces"), [(0, 5), (4, 60)])
def test_batching_and_restarts_change_nothing(seed, pieces, told):
    watched = replace(EVENTFUL, detection=replace(EVENTFUL.detection, conditions=("s5",) * told))
    readings, whole, parts = eventful(seed), [], []
    expected = Watch(watched, observer=whole.append).feed(readings)
    # Half the cuts fall just around events, where there is most to lose.
    rng = np.random.default_rng(seed)
    near = rng.choice([parse_time(one.time) for one in expected], pieces)
    near += rng.integers(-9, 9, pieces) * PERIOD
    cuts = readings.times.searchsorted(np.sort([*rng.choice(readings.times, pieces), *near]))
    events, watch = [], Watch(watched, observer=parts.append)
    for start, stop in pairwise([0, *cuts, len(readings)]):
        events += watch.feed(readings.take(slice(start, stop)))
        watch.restart()
    assert essence(events) == essence(expected)
    assert [one.message for one in events] == [one.message for one in expected]
    np.testing.assert_allclose(last_band(parts, 8), last_band(whole, 8), rtol=1e-6)


def test_no_event_depends_on_a_later_reading():
    readings = eventful(3)
    whole = Watch(EVENTFUL).feed(readings)
    for event in raised(whole)[:3]:
        known = readings.take(readings.times <= parse_time(event.time))
        assert essence(Watch(EVENTFUL).feed(known)) == essence(
            o for o in whole if o.time <= event.time
        )


def test_a_bad_reading_is_an_absent_one_and_order_within_a_poll_is_free():
    readings = eventful(1)
    good = readings.take(~np.isnan(readings.values))
    reversed_polls = good.take(np.lexsort((-good.signals, good.times)))
    assert essence(Watch(EVENTFUL).feed(reversed_polls)) == essence(Watch(EVENTFUL).feed(readings))


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (-3.7, 0), (1.8, 1e7)])
def test_rescaling_changes_no_event(scale, offset):
    readings = eventful(2)
    measured = (readings.signals > 0) & (readings.signals < 7)
    values = np.where(measured, readings.values * scale + offset, readings.values)
    rescaled = Block("rig", readings.times, readings.signals, values)
    assert essence(Watch(EVENTFUL).feed(rescaled)) == essence(events_of(2))


def test_gaps_and_irregular_arrival_are_no_anomaly():
    rng = np.random.default_rng(0)
    waits = rng.exponential(MINUTE, 30_000)
    waits[rng.integers(4000, 30_000, 25)] = rng.uniform(HOUR, 12 * HOUR, 25)
    times = MONDAY + waits.cumsum().astype(np.int64)
    rows = noise(len(times), 3) + 30 * np.sin(2 * np.pi * times / DAY)[:, None]
    assert Watch(machine(3, learn=DAY)).feed(Block.from_rows("rig", times, rows)) == []


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR, -9 * HOUR, MONDAY])
def test_a_clock_step_raises_nothing_and_keeps_the_baseline(step):
    rows = noise(16 * 1440) + 20 * np.sin(np.arange(16 * 1440) * 2 * np.pi / 1440)[:, None]
    rows[11 * 1440 + 200 : 11 * 1440 + 300] += 15
    start = 0 if step == MONDAY else MONDAY
    watch = Watch(machine(learn=DAY), start)
    assert watch.feed(block(rows[: 11 * 1440], MINUTE, start)) == []
    watch.engine.clock_stepped(step, watch.now + step)
    events = watch.feed(block(rows[11 * 1440 :], MINUTE, start + 11 * DAY + step))
    assert story(events) == ONCE
    assert 200 <= (parse_time(events[0].time) - start - step - 11 * DAY) // MINUTE < 210


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR, 56 * 365 * DAY])
def test_a_clock_step_does_not_end_learning(step):
    watch = Watch(machine(learn=HOUR))
    watch.feed(block(noise(600)))
    watch.engine.clock_stepped(step, watch.now + step)
    watch.feed(block(noise(2800), start=MONDAY + 600 * SECOND + step))
    assert watch.states() == ["learning"]
    watch.feed(block(noise(300), start=MONDAY + step + 3400 * SECOND))
    assert watch.states() == ["watching"]


def test_a_cut_cable_does_not_clear_an_alarm():
    rows = noise(9000)
    rows[2000:] += 15
    rows[2100:8000] = np.nan
    assert story(judge(rows)) == ONCE[:1]


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(("before", "after"), [(SECOND, MINUTE), (MINUTE, SECOND)])
def test_a_new_polling_period_raises_nothing_and_watching_goes_on(before, after, declared):
    def readings(period, start, stop):
        times = np.arange(start, stop, period)
        level = wander(60 * 3600, 600, 3)[times // SECOND] + 50 * (times > 40 * HOUR)
        return Block.from_rows("rig", MONDAY + times, (noise(len(times)) + 5 * level[:, None]) / 5)

    def watched(period):
        return machine(learn=DAY, period_ms=period if declared else None)

    watch = Watch(watched(before))
    assert watch.feed(readings(before, 0, 35 * HOUR)) == []
    watch.restart(watched(after))
    (found,) = raised(watch.feed(readings(after, 35 * HOUR, 42 * HOUR)))
    assert row_of(found.time, HOUR) == 40


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    odd=st.lists(st.floats(), min_size=1, max_size=5),
    waits=st.lists(st.sampled_from([0, 1, SECOND, DAY, 40 * DAY]), min_size=1, max_size=4),
    kind=st.sampled_from([{}, {"counter": True}, {"conditions": ("s1",)}, {"cycle": "s1"}]),
)
@pytest.mark.filterwarnings("error")
def test_any_readings_give_finite_findings(odd, waits, kind):
    rows = noise(600, 2)
    rows[300:500, 0] = np.resize(odd, 200)
    rows[:150, 1] = np.resize(odd, 150)
    readings = Block.from_rows("rig", np.resize(waits, 600).cumsum(), rows)
    seen = []
    checks = LearnedChecks(machine(2, learn=1, **kind), None, {}, 0, seen.append)
    for found in checks.judge(readings, np.ones(len(readings), bool)):
        numbers = [number for s in found.signals for number in (s.value, s.expected or 0)]
        traces = [number for trace in found.evidence["trace"].values() for number in trace]
        assert np.isfinite([*numbers, *traces]).all()
        assert found.since <= found.at
    assert not any(np.isinf([one.low, one.high]).any() for one in seen)


def test_a_reload_keeps_unchanged_signals_and_their_alarms():
    rows = noise(4000, 3)
    rows[1500:, 0] += 20
    rows[2500:, 1] += 20
    watch = Watch(machine([Signal(name=name, meaning="1") for name in "abc"]))
    kept, lost = raised(watch.feed(block(rows, MINUTE)))
    signals = [Signal(name="new"), Signal(name="b", meaning="2"), Signal(name="a", meaning="1")]
    watch.restart(machine(signals))
    assert [(one.event, one.alarm) for one in watch.events()] == [("cleared", lost.alarm)]
    events = watch.feed(block(noise(15, 3), MINUTE, MONDAY + 4000 * MINUTE))
    assert (events, watch.states()) == ([], ["learning", "learning", "watching"])
    events = watch.feed(block(noise(300, 3), MINUTE, MONDAY + 4015 * MINUTE))
    assert [(one.event, one.alarm) for one in events] == [("cleared", kept.alarm)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"some text that is no snapshot",
        lambda data: data[:5],
        lambda data: data[:-1],
        lambda data: b"\xff" + data[1:],
        lambda data: data[:6] + b"\x01" + data[7:],
        lambda data: data[:3000] + bytes([data[3000] ^ 1]) + data[3001:],
    ],
)
def test_damaged_baselines_are_refused(damage):
    watch = Watch(machine())
    watch.feed(block(noise(2000)))
    with pytest.raises(ValueError, match="saved baselines"):
        LearnedChecks(machine(), damage(watch.saved().learned), {}, 0, None)
