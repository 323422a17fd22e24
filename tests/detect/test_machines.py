"""Stops, counters, frozen sensors, wear and healthy weeks."""

import numpy as np
import pytest

from benchmarks.detection_plants import LOADS, Plant
from offnorm.config.settings import Running, Signal
from offnorm.detect.detector import Detector
from offnorm.times import DAY, MINUTE, SECOND
from tests.detect.rig import MONDAY, block, judge, machine, names, noise, raised, row_of, story

RUNNING = Running(signal="s0", above=20, settle_ms=60 * SECOND)


@pytest.mark.parametrize("load", LOADS)
def test_a_healthy_machine_stays_quiet_for_a_month(load):
    assert Plant(1, load, period=MINUTE).raised() == []


@pytest.mark.parametrize("load", LOADS)
def test_the_first_weekend_costs_at_most_one_alarm(load):
    assert len(Plant(2, load, period=MINUTE, learn_days=1, days=24).raised()) <= 1


def test_a_weekend_that_alarmed_once_is_expected_the_next_week():
    weekend = np.arange(22 * 288) // 288 % 7 >= 5
    rows = noise(len(weekend), 3) - 30 * weekend[:, None]
    assert len(raised(judge(rows, 5 * MINUTE, 288))) == 1


def test_a_first_weekend_within_the_daily_range_is_one_alarm():
    days = np.arange(16 * 720) / 720
    load = 40 * np.sin(2 * np.pi * days) - 40 * (days % 7 >= 5)
    first, last = judge(noise(len(days)) + load[:, None], 2 * MINUTE, 720)
    assert (row_of(first.at, DAY), row_of(last.at, DAY)) == (5, 7)


def test_stopped_and_settling_time_is_neither_judged_nor_learned():
    rows = noise(6000, 2)
    for stop in (400, 2000, 3000):
        rows[stop : stop + 200] = 0
        rows[stop + 200 : stop + 260, 1] += 40
    rows[5000:, 1] += 12
    (found,) = judge(rows, running=RUNNING)
    assert 5000 < row_of(found.at) < 5010


@pytest.mark.parametrize(("after", "changes"), [(0, ["raised", "cleared"]), (15, ["raised"])])
def test_a_stop_neither_clears_nor_raises_again(after, changes):
    rows = noise(5000, 2)
    rows[2000:2500, 1] += 15
    rows[2500:3500] = 0
    rows[3500:, 1] += after
    findings = judge(rows, running=RUNNING)
    assert [found.change for found in findings] == changes
    assert not any(2500 <= row_of(found.at) < 3560 for found in findings)


def test_a_duty_cycle_seen_while_learning_is_normal():
    rng = np.random.default_rng(0)
    on = np.repeat(np.arange(400) % 2, rng.integers(60, 400, 400))
    rows = np.column_stack([on, on * noise(len(on))[:, 0], 40 * on + noise(len(on), seed=1)[:, 0]])
    assert judge(rows, learn_rows=10_000) == []


def test_a_long_rest_is_no_freeze_and_hides_none():
    rows = noise(12_000)
    rows[300:600] = rows[1200:1600] = rows[3000:9000] = 0
    rows[11_000:] = rows[11_000]
    (found,) = judge(rows, learn_rows=2000)
    assert (found.kind, row_of(found.since)) == ("stuck", 11_000)
    assert row_of(found.at) < 11_300


def test_a_live_signal_that_freezes_is_stuck_each_time():
    rows = noise(6000)
    rows[2000:3000], rows[4000:5000] = rows[2000], rows[4000]
    findings = judge(rows)
    assert story(findings) == [("raised", "stuck"), ("cleared", "stuck")] * 2
    assert row_of(findings[0].since) == 2000
    assert row_of(findings[0].at) < 2100
    assert 3000 < row_of(findings[1].at) < 3010


def test_signals_that_freeze_together_are_one_incident():
    rows = noise(3000, 10).round()
    rows[2000:] = rows[2000]
    findings = judge(rows)
    assert story(raised(findings)) == [("raised", "stuck")]
    assert len(names(findings[-1])) == 10


def test_a_jump_to_a_fixed_value_is_one_alarm():
    rows = noise(4000)
    rows[2000:3000] = 0
    assert story(judge(rows)) == [("raised", "anomaly"), ("cleared", "anomaly")]


def test_a_setpoint_is_never_stuck():
    ramped = np.interp(np.arange(50_000), [100, 300], [20, 80])
    assert judge(np.column_stack([np.full(50_000, 7.0), ramped])) == []


@pytest.mark.parametrize("wrap", [65536, None])
def test_a_counter_is_watched_as_a_rate_through_wrap_and_reset(wrap):
    rises = np.random.default_rng(0).poisson(400, 6000)
    rises[5000:] //= 2
    counts = rises.cumsum()
    counts[3000:] -= counts[3000]
    rows = (counts % 65536.0)[:, None]
    (found,) = judge(rows, 2 * SECOND, counter=True, counter_wrap=wrap, units="parts")
    assert 5000 < row_of(found.at, 2 * SECOND) < 5010
    assert found.signals[0].units == "parts/s"
    assert found.signals[0].expected == pytest.approx(200, rel=0.05)


def test_a_known_wrap_loses_no_reading():
    seen = []
    counts = np.arange(0, 300_000, 300)[:, None] % 1000.0
    Detector(machine(counter=True, counter_wrap=1000)).judge(block(counts), seen.append)
    assert seen[0].values.tolist() == [300] * 999


@pytest.mark.parametrize("begins", [0, 7, 14, 30])
def test_slow_wear_raises_drift_before_it_is_complete(begins):
    days = np.arange((begins + 21) * 288) / 288
    load = 5 * np.sin(2 * np.pi * days) - 3 * (days % 7 >= 5)
    rows = noise(len(days), 3) + load[:, None]
    rows[:, 1] += 6 * ((days - begins) / 21).clip(0, 1)
    (found,) = judge(rows, 5 * MINUTE, 7 * 288)
    assert (found.kind, names(found)) == ("drift", ["s1"])
    assert found.signals[0].value > found.signals[0].expected + 1.5


def test_drift_is_not_learned_away_and_clears_on_return():
    days = np.arange(120 * 288) / 288
    rows = noise(len(days)) + np.interp(days, [14, 35, 80, 101], [0, 6, 6, 0])[:, None]
    findings = [found for found in judge(rows, 5 * MINUTE, 288) if found.kind == "drift"]
    assert story(findings) == [("raised", "drift"), ("cleared", "drift")]
    assert findings[1].at > MONDAY + 95 * DAY


def test_a_baseline_spans_two_weeks_in_bounded_memory():
    period, per_day = MINUTE, 1440
    rows = noise(40 * per_day)
    for day in (2, 16, 39):
        rows[day * per_day + 1000 : day * per_day + 1100] += 10
    detector = Detector(machine(learn=3 * DAY))
    findings = detector.judge(block(rows, period))
    assert [row_of(found.at, DAY) for found in raised(findings)] == [39]
    assert len(detector.snapshot()) < 8192


def test_a_slow_signal_beside_a_fast_one_is_judged_by_its_own_readings():
    rows = noise(60_000, 2)
    rows[50_000:, 1] += 12
    rows[np.arange(60_000) % 60 > 0, 1] = np.nan
    signals = [Signal(name="fast"), Signal(name="slow")]
    table = block(rows)
    sparse = table.take(~np.isnan(table.values))
    (found,) = Detector(machine(signals)).judge(sparse)
    assert names(found) == ["slow"]
    assert 50_000 < row_of(found.at) < 50_600
