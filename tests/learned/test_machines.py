"""Stops, counters, frozen sensors, wear and healthy weeks."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from benchmarks.detection.plants import LOADS, Plant
from offnorm.config.settings import Running, Signal
from offnorm.times import DAY, HOUR, MINUTE, SECOND, parse_time
from offnorm_drivers.block import Block
from tests.learned.rig import (
    MONDAY,
    ONCE,
    Watch,
    block,
    judge,
    machine,
    names,
    noise,
    raised,
    row_of,
    story,
)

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
    assert story(judge(rows, 5 * MINUTE, 288)) == ONCE


def test_a_first_weekend_within_the_daily_range_is_at_most_one_alarm():
    days = np.arange(16 * 720) / 720
    load = 40 * np.sin(2 * np.pi * days) - 40 * (days % 7 >= 5)
    assert story(judge(noise(len(days)) + load[:, None], 2 * MINUTE, 720)) in ([], ONCE)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Etc/GMT-1"])
def test_shift_work_raises_nothing_at_a_weekend_or_a_change_of_clocks(zone):
    start = parse_time("2025-03-03T00:00:00Z")
    local = [datetime.fromtimestamp(start / 1000 + 900 * i, ZoneInfo(zone)) for i in range(42 * 96)]
    working = np.array([[6 <= time.hour < 18 and time.weekday() < 5] for time in local])
    scatter = noise(len(local)) - 50
    rows = np.where(working, 80 + 3 * scatter, 12 + 0.6 * scatter)
    assert judge(rows, 15 * MINUTE, 96, start=start) == []


def test_three_recipes_raise_nothing():
    rng = np.random.default_rng(0)
    recipe = np.repeat(np.resize([0, 1, 2], 80), rng.integers(120, 500, 80))
    rows = np.array([[180, 40], [210, 55], [240, 45]])[recipe] + 0.5 * (noise(len(recipe), 2) - 50)
    assert judge(rows, MINUTE, 1440) == []


def test_stopped_and_settling_time_is_neither_judged_nor_learned():
    rows = noise(6000, 2)
    for stop in (400, 2000, 3000):
        rows[stop : stop + 200] = 0
        rows[stop + 200 : stop + 260, 1] += 40
    rows[5000:, 1] += 12
    (found,) = judge(rows, running=RUNNING)
    assert 5000 < row_of(found.time) < 5010


@pytest.mark.parametrize("coast", [5, 30, 300])
def test_the_way_down_to_a_stop_is_no_anomaly_but_a_lower_speed_that_stays_is(coast):
    share = np.ones(7000)
    for stop in (2000, 4000):
        share[stop : stop + 600] = (1 - np.arange(600) / coast).clip(0)
    share[6000:] = 0.9
    rows = noise(7000, 2) - 50 + np.column_stack([1450 * share, 100 * share**2])
    (found,) = raised(judge(rows, running=RUNNING))
    assert 6000 < row_of(found.time) < 6090


def test_states_follow_running_time():
    watch, start = Watch(machine(2, running=RUNNING)), MONDAY
    for level, length, state in [
        (0, 5000, "stopped"),
        (1, 30, "stopped"),
        (1, 900, "learning"),
        (1, 200, "watching"),
        (0, 1, "stopped"),
    ]:
        watch.feed(block(level * noise(length, 2), start=start))
        start += length * SECOND
        assert watch.states() == [state] * 2


@pytest.mark.parametrize(("after", "expected"), [(0, ONCE), (15, ONCE[:1])])
def test_a_stop_neither_clears_nor_raises_again(after, expected):
    rows = noise(5000, 2)
    rows[2000:2500, 1] += 15
    rows[2500:3500] = 0
    rows[3500:, 1] += after
    events = judge(rows, running=RUNNING)
    assert story(events) == expected
    assert not any(2500 <= row_of(one.time) < 3560 for one in events)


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
    assert row_of(found.time) < 11_300


def test_a_live_signal_that_freezes_is_stuck_each_time():
    rows = noise(6000)
    rows[2000:3000], rows[4000:5000] = rows[2000], rows[4000]
    events = judge(rows)
    assert story(events) == [("raised", "stuck"), ("cleared", "stuck")] * 2
    assert row_of(events[0].since) == 2000
    assert row_of(events[0].time) < 2100
    assert 3000 < row_of(events[1].time) < 3010


def test_signals_that_freeze_together_are_one_incident():
    rows = noise(3000, 10).round()
    rows[2000:] = rows[2000]
    events = judge(rows)
    assert story(events) == [("raised", "stuck")]
    assert len(names(events[-1])) == 10


def test_a_jump_to_a_fixed_value_is_one_alarm():
    rows = noise(4000)
    rows[2000:3000] = 0
    assert story(judge(rows)) == ONCE


def test_a_freeze_during_an_anomaly_joins_it_and_keeps_it_standing():
    rows = noise(5000, 2)
    rows[2000:2300, 0] += 20
    rows[2050:, 1] = rows[2050, 1]
    events = judge(rows, MINUTE)
    assert story(events) == ONCE[:1]
    assert events[-1].message.startswith("s1 has stayed at exactly")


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
    assert 5000 < row_of(found.time, 2 * SECOND) < 5010
    assert found.signals[0].units == "parts/s"
    assert found.signals[0].expected == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize("wrong", ["zero", "zeros", "minus two", "one less", "clock"])
def test_a_wrong_count_is_no_anomaly(wrong):
    counts = 40_000 + np.random.default_rng(0).normal(50, 3, 4000).cumsum().round()
    times = MONDAY + SECOND * np.arange(4000)
    if wrong == "minus two":
        counts[3000:] = (counts[3000:] - counts[3000] - 2) % 2**32
    elif wrong == "clock":
        times[3000:] += 2 * SECOND
    else:
        counts[3000 : 3004 if wrong == "zeros" else 3001] = (
            counts[2999] - 1 if "one" in wrong else 0
        )
    watch = Watch(machine(counter=True, counter_wrap=2**32))
    assert watch.feed(Block.from_rows("rig", times, counts[:, None])) == []


def test_a_meter_whose_float_grows_coarse_is_healthy_and_is_read_in_kilowatts():
    power = np.random.default_rng(0).normal(27, 0.3, 6 * 8640)
    power[5 * 8640 :] *= 2
    counts = (2**20 - 27 * 24 * 3.2 + power.cumsum() / 360).astype(np.float32).astype(float)
    (found,) = raised(judge(counts[:, None], 10 * SECOND, 8640, counter=True, units="kWh"))
    assert 0 < row_of(found.time, MINUTE) - 5 * 1440 < 60
    assert found.signals[0].units == "kW"
    assert found.signals[0].expected == pytest.approx(27, rel=0.1)


@pytest.mark.parametrize(("share", "words"), [(0.5, "past its bound"), (0, "stopped counting")])
def test_a_slow_count_of_parts_that_halves_or_stops_is_raised(share, words):
    speed = np.where(np.arange(30_000) < 24_000, 1, share) / np.random.default_rng(0).normal(
        30, 3, 30_000
    )
    events = judge(
        np.floor(speed.cumsum())[:, None], learn_rows=20_000, counter=True, units="parts"
    )
    (found,) = raised(events)
    assert 24_000 < row_of(found.time) < 26_000
    assert words in found.message
    assert "wiring" not in found.message


def test_a_count_from_two_to_the_sixty_is_exact():
    rises = np.random.default_rng(0).poisson(40, 3000)
    rises[2500:] //= 4
    counts = [2**60 + int(total) for total in rises.cumsum()]
    table = block(np.array(counts, float)[:, None])
    residues = np.array([count - int(float(count)) for count in counts], np.int16)
    readings = Block("rig", table.times, table.signals, table.values, residues)
    (found,) = raised(Watch(machine(counter=True)).feed(readings))
    assert 2500 < row_of(found.time) < 2530


def wearing(begins, days=21):
    time = np.arange((begins + days) * 288) / 288
    load = 5 * np.sin(2 * np.pi * time) - 3 * (time % 7 >= 5)
    rows = noise(len(time), 3) + load[:, None]
    rows[:, 1] += 6 * ((time - begins) / 21).clip(0, 1)
    return rows


@pytest.mark.parametrize("begins", [0, 7, 14, 30])
def test_slow_wear_raises_drift_before_it_is_complete(begins):
    (found,) = raised(judge(wearing(begins), 5 * MINUTE, 7 * 288))
    assert (found.kind, names(found)) == ("drift", ["s1"])
    assert found.signals[0].value > found.signals[0].expected + 1.5


def test_drift_is_found_beside_a_signal_whose_times_lag():
    watch, events = Watch(machine(3, learn=7 * DAY)), []
    table = block(wearing(14)[::4], 20 * MINUTE)
    times = table.times - 30 * SECOND * (table.signals == 2)
    for start in range(0, len(table), 3 * 18):
        part = slice(start, start + 3 * 18)
        watch.engine.ingest(
            Block("rig", times[part], table.signals[part], table.values[part]), table.times[part]
        )
        watch.engine.advance(int(table.times[part][-1]))
        events += raised(watch.events())
    assert [(one.kind, names(one)) for one in events] == [("drift", ["s1"])]


@pytest.mark.parametrize("seed", range(8, 12))
def test_wear_is_found_on_a_machine_whose_load_wanders(seed):
    def wear(days):
        return 6 * 2**0.5 * ((days - 14) / 21).clip(0, 1)

    events = Plant(seed, "wandering", 8, 5 * MINUTE, days=35, fault=wear).raised()
    assert [names(one) for one in events if one.kind == "drift"] == [["s7"]]


def test_drift_is_not_learned_away_and_clears_on_return():
    days = np.arange(120 * 288) / 288
    rows = noise(len(days)) + np.interp(days, [14, 35, 80, 101], [0, 6, 6, 0])[:, None]
    events = judge(rows, 5 * MINUTE, 288)
    assert story(events) == [("raised", "drift"), ("cleared", "drift")]
    assert row_of(events[-1].time, DAY) > 95


def test_a_baseline_forgets_in_bounded_memory():
    rows = noise(780 * 12)
    for day, size in ((2, 20), (30, 15), (775, 15)):
        rows[day * 12 : day * 12 + 10] += size
    watch = Watch(machine(learn=10 * DAY))
    watch.feed(block(rows[: 25 * 12], 2 * HOUR))
    size = len(watch.saved().learned)
    events = watch.feed(block(rows[25 * 12 :], 2 * HOUR, MONDAY + 25 * DAY))
    assert [row_of(one.time, DAY) for one in raised(events)] == [775]
    assert len(watch.saved().learned) < 1.1 * size


def test_a_slow_signal_beside_a_fast_one_is_judged_by_its_own_readings():
    rows = noise(60_000, 2)
    rows[50_000:, 1] += 12
    rows[np.arange(60_000) % 60 > 0, 1] = np.nan
    table = block(rows)
    watch = Watch(machine([Signal(name="fast"), Signal(name="slow")], learn=HOUR))
    (found,) = watch.feed(table.take(~np.isnan(table.values)))
    assert names(found) == ["slow"]
    assert 50_000 < row_of(found.time) < 50_600
