import json

import msgspec
import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.detect import confirm
from offnorm.detect.detector import Detector
from offnorm.detect.incidents import MOST_UPDATES
from offnorm.detect.tuning import Tuning, View
from offnorm.times import MINUTE, SECOND
from tests.detect.rig import MONDAY, block, judge, machine, names, noise, raised, row_of, story

ONCE = [("raised", "anomaly"), ("cleared", "anomaly")]
DAY_ROWS = 1440


def daily_load(days, signals=1, size=10):
    wave = size * np.sin(2 * np.pi * np.arange(days * DAY_ROWS) / DAY_ROWS)
    return noise(days * DAY_ROWS, signals) + wave[:, None]


@pytest.mark.parametrize("seed", range(5))
def test_a_step_is_raised_and_cleared_once_after_few_learned_readings(seed):
    rows = noise(900, 3, seed)
    rows[300:500, 1] += 12
    first, last = findings = judge(rows, period=20, learn_rows=120)
    assert story(findings) == ONCE
    assert 300 < row_of(first.at, 20) < 330
    assert 500 < row_of(last.at, 20) < 650
    assert first.key == last.key


def test_nothing_is_raised_while_learning():
    rows = noise(1500)
    rows[500:600] += 50
    assert judge(rows) == []


def test_a_finding_explains_itself():
    rows = noise(2000)
    rows[1500:] += 20
    (found,) = judge(rows, units="bar")
    (signal,) = found.signals
    assert signal.value == rows[row_of(found.at), 0]
    assert signal.expected == pytest.approx(50, abs=1)
    assert row_of(found.since) == 1500
    assert found.message.startswith("s0 jumped to ")
    assert "bar where about" in found.message
    assert "MGTree singled out" in found.evidence["reasons"][-1]
    trace = found.evidence["trace"]["s0"]
    assert trace == pytest.approx(rows[: row_of(found.at) + 1, 0][-20:])
    assert len(json.dumps(msgspec.to_builtins(found), allow_nan=False)) < 1500


def test_a_fault_that_returns_each_day_alarms_each_day():
    rows = daily_load(14)
    for day in range(8, 14):
        rows[day * DAY_ROWS + 700 : day * DAY_ROWS + 760] += 10
    assert story(judge(rows, MINUTE, DAY_ROWS)) == 6 * ONCE


def test_a_lasting_fault_stands_until_relearned():
    rows = noise(60_000)
    rows[2000:] += 10
    detector = Detector(machine())
    (found,) = detector.judge(block(rows[:50_000], MINUTE))
    assert detector.standing(0).keys() == {("anomaly", found.key)}

    (cleared,) = detector.relearn([], 123)
    assert (cleared.change, cleared.key, cleared.at) == ("cleared", found.key, 123)
    assert (detector.standing(0).keys(), detector.states()) == (set(), ["learning"])
    assert detector.judge(block(rows[50_000:], MINUTE, MONDAY + 50_000 * MINUTE)) == []
    assert detector.states() == ["watching"]


def test_relearning_one_signal_leaves_the_incident_to_the_other():
    rows = noise(2000, 2)
    rows[1500:] += 20
    detector = Detector(machine(2))
    detector.judge(block(rows))
    assert detector.relearn(["s0"], 0) == []
    assert detector.states() == ["learning", "watching"]
    assert story(detector.relearn(["s1"], 0)) == [("cleared", "anomaly")]


def test_a_step_within_the_daily_range_outlasts_the_forecast():
    rows = daily_load(4, size=30)
    start = 2 * DAY_ROWS + 980  # into the trough, where the load is level for hours
    rows[start : start + 200] += 20
    _, cleared = judge(rows, MINUTE, DAY_ROWS)
    assert 200 < row_of(cleared.at, MINUTE) - start < 320


def test_a_step_stands_while_the_load_carries_the_level_back():
    rows = daily_load(2, size=15)
    start = DAY_ROWS + 620
    rows[start : start + 300] += 12
    _, cleared = judge(rows, MINUTE, DAY_ROWS)
    assert 300 < row_of(cleared.at, MINUTE) - start < 420


def test_a_shift_that_never_starts_is_wrong_for_the_time_of_day():
    hour = np.arange(11 * DAY_ROWS) / 60 % 24
    load = np.interp(hour, [5, 6, 20, 21], [0, 40, 40, 0])
    load[10 * DAY_ROWS :] = 0
    (found,) = raised(judge(noise(len(load), 4) + load[:, None], MINUTE, DAY_ROWS))
    assert 5 < row_of(found.at, MINUTE) / 60 % 24 < 9
    assert "usual at this time of day" in found.message


def test_more_noise_is_an_anomaly():
    rows = noise(3000)
    rows[2000:2400] = 50 + 6 * (rows[2000:2400] - 50)
    assert story(judge(rows)) == ONCE


@pytest.mark.parametrize("column", [0, 1])
def test_a_standing_alarm_hides_no_new_fault(column):
    rows = noise(5000, 2)
    rows[1500:, 0] += 15
    rows[3000:, column] += 40
    first, second = judge(rows)
    assert (second.change, names(second)) == ("raised", [f"s{column}"])
    assert 3000 <= row_of(second.at) < 3010
    assert first.key != second.key


def test_a_new_fault_clears_by_itself():
    rows = noise(5000, 2)
    rows[1500:, 0] += 15
    rows[3000:3200, 1] += 15
    _, second, cleared = judge(rows)
    assert (cleared.change, cleared.key) == ("cleared", second.key)


def test_fifty_signals_within_ten_seconds_are_one_incident():
    rows = noise(2500, 50)
    for column in range(50):
        rows[1500 + (0 if column == 17 else 1 + column % 9) : 1800, column] += 20
    findings = judge(rows)
    assert story(findings) == [ONCE[0], *[("updated", "anomaly")] * (len(findings) - 2), ONCE[1]]
    assert len(findings) <= 4
    assert names(findings[0]) == ["s17"]
    assert names(findings[-2])[0] == "s17"
    assert len(names(findings[-2])) == 50


def test_updates_are_bounded():
    rows = noise(5000, 60)
    for column in range(60):
        rows[1500 + 50 * column :, column] += 20
    findings = judge(rows)
    assert len(raised(findings)) == 1
    assert len(findings) == 1 + MOST_UPDATES


def test_a_glitch_needs_far_more_evidence_than_a_sustained_change():
    def alarms(size, length):
        rows = noise(3000)
        rows[2000 : 2000 + length] += size
        return len(raised(judge(rows)))

    assert (alarms(5, 100), alarms(30, 1), alarms(30, 2), alarms(500, 1)) == (1, 0, 0, 1)


def test_a_huge_glitch_does_not_blind_the_baseline():
    rows = noise(4000)
    rows[[0, 400]] = 3.4e38
    rows[3000:] += 8
    (found,) = judge(rows)
    assert 3000 < row_of(found.at) < 3030


def test_one_count_is_no_anomaly():
    rows = np.full((20_000, 1), 230.0)
    rows[100:1000:50] += 1
    rows[15_000:] += 1
    assert [found for found in judge(rows) if found.kind == "anomaly"] == []
    rows[15_000:] += 4
    assert story(judge(rows)) == ONCE[:1]


@pytest.mark.parametrize(("before", "after", "alarms"), [(0, 1, 1), (230, 231, 0), (50, 80, 1)])
def test_a_signal_that_never_changed_is_judged_by_its_size(before, after, alarms):
    rows = np.full((4000, 1), float(before))
    rows[2000:] = after
    assert story(judge(rows)) == ONCE[:1] * alarms


def test_sensitivity_trades_misses_against_false_alarms():
    rows = noise(1400, 1).repeat(12, axis=1)
    rows[1200:] += np.linspace(1, 5, 12)

    def caught(sensitivity):
        return sum(bool(judge(rows[:, [i]], sensitivity=sensitivity)) for i in range(12))

    assert 0 < caught("low") < caught("normal") < caught("high")


def test_two_signals_that_jump_together_need_less():
    def alarms(size, columns):
        rows = noise(1500).repeat(2, axis=1)
        rows[1200:, columns] += size
        tuning = Tuning(ignored=(View.LEVEL, View.SLOW_LEVEL))
        return bool(Detector(machine(2), tuning).judge(block(rows)))

    sizes = np.arange(2, 8, 0.25)
    assert sum(alarms(size, [0, 1]) for size in sizes) > sum(alarms(size, [0]) for size in sizes)


def test_a_change_that_the_tree_does_not_corner_needs_more(monkeypatch):
    def caught():
        rows = noise(1500)
        step = (np.arange(1500) >= 1200)[:, None]
        return sum(bool(judge(rows + size * step)) for size in np.arange(1.5, 4, 0.1))

    with_tree = caught()
    monkeypatch.setattr(confirm, "cornered", lambda errors, **_: np.zeros(len(errors), bool))
    assert 0 < caught() < with_tree


def test_a_signal_can_be_left_out():
    rows = noise(2000, 2)
    rows[1500:] += 20
    detector = Detector(machine([Signal(name="a", detect=False), Signal(name="b")]))
    assert [names(found) for found in detector.judge(block(rows))] == [["b"]]


def test_the_observer_and_the_expectation_show_the_range():
    rows = noise(2000, 2)
    rows[1500:, 0] += 20
    detector, seen = Detector(machine(2, learn=1000 * SECOND)), []
    assert np.isnan(detector.expectation()[0]).all()
    detector.judge(block(rows), seen.append)
    (judged,) = seen
    assert (judged.values == rows.ravel()).all()
    assert np.isnan(judged.low[:2000]).all()
    assert np.isfinite([judged.low[2000:], judged.expected[2000:], judged.high[2000:]]).all()
    assert (judged.values > judged.high)[3000::2].all()
    low, high, candidates = detector.expectation()
    assert ((low > 44) & (low < 49) & (high > 51) & (high < 56)).all()
    assert candidates.sum() == judged.candidate.sum() > 0


@pytest.mark.parametrize(("step", "alarms"), [(0, 0), (12, 1)])
def test_a_step_on_a_young_smooth_cycle_is_raised(step, alarms):
    rows = np.arange(1200)[:, None]
    cycle = 5 * np.sin(rows / 30) + 0.3 * noise(1200) + step * (rows > 600)
    assert len(raised(judge(cycle, learn_rows=300))) == alarms
