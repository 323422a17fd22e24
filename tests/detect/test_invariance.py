"""What must not change a finding: batching, restarts, bad readings, units, gaps and the clock."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from offnorm.config.settings import Running, Signal
from offnorm.detect.detector import Detector
from offnorm.detect.views import _medians
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from offnorm_drivers.block import Block
from tests.detect.rig import MONDAY, block, judge, machine, names, noise, row_of, story

PERIOD = 10 * MINUTE
EVENTFUL = machine(
    [*(Signal(name=f"s{index}") for index in range(5)), Signal(name="count", counter=True)],
    learn=2 * DAY,
    running=Running(signal="s0", above=20, settle_ms=3 * PERIOD),
)


def eventful(seed):
    """A month with every kind of finding, stops, gaps, dropouts and a source of its own pace."""
    rng = np.random.default_rng(seed)
    rows = noise(4600, 6, seed) + 2 * np.sin(np.arange(4600) * 2 * np.pi / 144)[:, None]
    rows[700:760, 0] = 0
    rows[1200:1300, 1] += 25
    rows[1203:1400, 2] -= 25
    rows[1700:2000, 3] = rows[1700, 3]
    rows[2000:, 4] += np.linspace(0, 9, 2600)
    rows[2600, 1] += 300
    rows[3300:3400, 5] += 30
    rows[:, 5] = rows[:, 5].cumsum()
    rows[rng.random(rows.shape) < 0.02] = np.nan
    table = block(rows, PERIOD)
    times = table.times + (table.signals == 2) * rng.integers(0, PERIOD, len(table))
    times[times > MONDAY + 21 * DAY] += 5 * HOUR
    return Block("rig", times, table.signals, table.values).take(times.argsort(kind="stable"))


def test_the_eventful_month_has_every_kind_of_finding():
    found = set(story(Detector(EVENTFUL).judge(eventful(0))))
    assert found >= {("raised", "anomaly"), ("updated", "anomaly"), ("cleared", "anomaly")}
    assert found >= {("raised", "stuck"), ("cleared", "stuck"), ("raised", "drift")}


@settings(max_examples=8, deadline=None)
@given(seed=st.integers(0, 1000), pieces=st.integers(2, 400))
def test_batching_and_restarts_change_nothing(seed, pieces):
    readings, whole = eventful(seed), Detector(EVENTFUL)
    expected = whole.judge(readings)
    # Half the cuts fall just around findings, where there is most to lose.
    rng = np.random.default_rng(seed)
    near = rng.choice([found.at for found in expected], pieces)
    near += rng.integers(-9, 9, pieces) * PERIOD
    cuts = readings.times.searchsorted(np.sort([*rng.choice(readings.times, pieces), *near]))
    findings, detector = [], Detector(EVENTFUL)
    for start, stop in pairwise([0, *cuts, len(readings)]):
        findings += detector.judge(readings.take(slice(start, stop)))
        saved, detector = detector.snapshot(), Detector(EVENTFUL)
        detector.restore(saved)
    assert findings == expected
    np.testing.assert_array_equal(detector.expectation(), whole.expectation())


def test_a_bad_reading_is_an_absent_one_and_order_within_a_poll_is_free():
    readings = eventful(1)
    good = readings.take(~np.isnan(readings.values))
    reversed_polls = good.take(np.lexsort((-good.signals, good.times)))
    assert Detector(EVENTFUL).judge(reversed_polls) == Detector(EVENTFUL).judge(readings)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (-3.7, 0), (1.8, 1e7)])
def test_rescaling_changes_no_event(scale, offset):
    def events(readings):
        return [(f.change, f.kind, f.at, names(f)) for f in Detector(EVENTFUL).judge(readings)]

    readings = eventful(2)
    measured = (readings.signals > 0) & (readings.signals < 5)
    values = np.where(measured, readings.values * scale + offset, readings.values)
    assert events(Block("rig", readings.times, readings.signals, values)) == events(readings)


def test_gaps_and_irregular_arrival_are_no_anomaly():
    rng = np.random.default_rng(0)
    waits = rng.exponential(MINUTE, 30_000)
    waits[rng.integers(4000, 30_000, 25)] = rng.uniform(HOUR, 12 * HOUR, 25)
    times = MONDAY + waits.cumsum().astype(np.int64)
    rows = noise(len(times), 3) + 30 * np.sin(2 * np.pi * times / DAY)[:, None]
    assert Detector(machine(3, learn=DAY)).judge(Block.from_rows("rig", times, rows)) == []


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR, -9 * HOUR, MONDAY])
def test_a_clock_step_raises_nothing_and_keeps_the_baseline(step):
    rows = noise(14 * 1440) + 20 * np.sin(np.arange(14 * 1440) * 2 * np.pi / 1440)[:, None]
    rows[9 * 1440 + 200 : 9 * 1440 + 300] += 15
    detector, start = Detector(machine(learn=DAY)), 0 if step == MONDAY else MONDAY
    assert detector.judge(block(rows[: 9 * 1440], MINUTE, start)) == []
    first, _ = detector.judge(block(rows[9 * 1440 :], MINUTE, start + 9 * DAY + step))
    assert 200 <= (first.at - start - step - 9 * DAY) // MINUTE < 210


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR, 56 * 365 * DAY])
def test_a_clock_step_does_not_end_learning(step):
    detector = Detector(machine(learn=HOUR))
    detector.judge(block(noise(600)))
    detector.judge(block(noise(2800), start=MONDAY + step))
    assert detector.states() == ["learning"]
    detector.judge(block(noise(300), start=MONDAY + step + 2800 * SECOND))
    assert detector.states() == ["watching"]


def test_a_cut_cable_does_not_clear_an_alarm():
    rows = noise(9000)
    rows[2000:] += 15
    rows[2100:8000] = np.nan
    assert story(judge(rows)) == [("raised", "anomaly")]


@settings(max_examples=15, deadline=None)
@given(
    odd=st.lists(st.floats(), min_size=1, max_size=5),
    waits=st.lists(st.sampled_from([0, 1, SECOND, DAY, 400 * DAY]), min_size=1, max_size=4),
    counter=st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_readings_give_finite_findings(odd, waits, counter):
    rows = noise(900, 2)
    rows[300:600, 0] = np.resize(odd, 300)
    rows[:150, 1] = np.resize(odd, 150)
    times = np.resize(waits, 900).cumsum()
    detector = Detector(machine(2, learn=1, counter=counter))
    for found in detector.judge(Block.from_rows("rig", times, rows), lambda _: None):
        numbers = [number for s in found.signals for number in (s.value, s.expected or 0)]
        traces = [number for trace in found.evidence["trace"].values() for number in trace]
        assert np.isfinite([*numbers, *traces]).all()
        assert found.since <= found.at
    assert not np.isinf(detector.expectation()).any()


@given(st.lists(st.integers(-5, 5), min_size=17, max_size=40), st.sampled_from([1, 2]))
def test_running_medians_agree_with_numpy(values, stride):
    expected = np.median(sliding_window_view(values, 8 * stride + 1)[:, ::stride], axis=1)
    assert _medians(np.array(values), len(expected), stride).tolist() == expected.tolist()


def test_a_reload_keeps_unchanged_signals_and_their_alarms():
    rows = noise(3000, 3)
    rows[1500:, 0] += 20
    rows[2000:, 1] += 20
    before = Detector(machine([Signal(name=name, meaning="1") for name in "abc"]))
    kept, _ = before.judge(block(rows))
    signals = [Signal(name="new"), Signal(name="b", meaning="2"), Signal(name="a", meaning="1")]
    after = Detector(machine(signals))
    after.restore(before.snapshot())
    assert after.states() == ["learning", "learning", "watching"]
    assert after.standing(0).keys() == {("anomaly", kept.key)}
    (cleared,) = after.judge(block(noise(200, 3), start=MONDAY + 3000 * SECOND))
    assert (cleared.change, cleared.key) == ("cleared", kept.key)
    assert row_of(cleared.at) > 3040


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"some text that is no snapshot",
        lambda data: data[:-1],
        lambda data: b"\xff" + data[1:],
        lambda data: data[:6] + b"\x01" + data[7:],
        lambda data: data[:3000] + bytes([data[3000] ^ 1]) + data[3001:],
    ],
)
def test_a_damaged_snapshot_is_refused_and_changes_nothing(damage):
    detector = Detector(machine())
    detector.judge(block(noise(2000)))
    saved = detector.snapshot()
    with pytest.raises(ValueError, match="saved baselines"):
        detector.restore(damage(saved))
    assert detector.snapshot() == saved
