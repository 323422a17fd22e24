"""Machines judged against their load and their cycle."""

import re

import numpy as np
import pytest

from offnorm.config.settings import Running, Signal
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from offnorm_drivers.block import Block
from tests.learned.rig import (
    MONDAY,
    ONCE,
    Watch,
    block,
    cleared,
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

PUMP = [
    Signal(name="speed", units="rpm"),
    Signal(name="flow"),
    Signal(name="power"),
    Signal(name="vibration", units="mm/s"),
    Signal(name="heat"),
]
PERIOD, DAY_ROWS = 2 * MINUTE, 720
LEARNED, FAULT = 5 * DAY_ROWS, slice(7 * DAY_ROWS, 9 * DAY_ROWS)


def lagged(values, rows):
    weights = np.exp(-np.arange(8 * rows) / rows)
    padded = np.append(np.full(len(weights) - 1, values[0]), values)
    return np.convolve(padded, weights / weights.sum(), "valid")


def pump(seed=0, days=11, speeds=(0.5, 0.7, 0.85, 1.0, 0.0), later=None):
    rng, count = np.random.default_rng(seed), days * DAY_ROWS
    order = np.concatenate([rng.permutation(speeds) for _ in range(count // 30)])
    share = np.repeat(order, rng.integers(30, 120, len(order)))[:count]
    if later:
        share[FAULT] = later
    share = share * (1 + wander(count, 30, 0.02, seed))
    table = [
        3000 * share,
        120 * share,
        18 * share**3,
        2.8 * share**2,
        20 + 40 * lagged(share**2, 10),
    ]
    return np.array(table).T + (noise(count, 5, seed) - 50) * [3, 1, 0.1, 0.04, 0.3]


def watch_pump(told, signals=PUMP, **options):
    return Watch(machine(signals, LEARNED * PERIOD, conditions=("speed",) * told), **options)


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_changes_of_speed_raise_nothing(told, seed):
    assert watch_pump(told).feed(block(pump(seed), PERIOD)) == []


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(("name", "factor"), [("flow", 0.8), ("power", 1.2), ("vibration", 1.35)])
def test_a_fault_within_the_usual_range_is_one_alarm_through_idle_spells(told, name, factor):
    rows = pump()
    rows[FAULT, [signal.name for signal in PUMP].index(name)] *= factor
    events = watch_pump(told).feed(block(rows, PERIOD))
    assert story(events) == ONCE
    assert {one for event in events for one in names(event)} == {name}
    assert 0 < row_of(raised(events)[0].time, PERIOD) - FAULT.start < 200
    assert 0 < row_of(cleared(events)[0].time, PERIOD) - FAULT.stop < 400


def test_a_lesser_sign_of_a_repaired_fault_does_not_wait_for_its_own_load():
    rows = np.vstack([pump(days=9), pump(1, 2, speeds=(0.5, 0.7))])
    rows[FAULT, 1] *= 0.8
    rows[FAULT.start + 60 : FAULT.stop, 2] += 2 * (rows[FAULT, 0][60:] > 2800)
    events = watch_pump(True).feed(block(rows, PERIOD))
    assert names(events[-1]) == ["flow", "power"]
    assert story(events) == ONCE


def test_a_fault_that_has_paused_at_a_like_load_needs_a_longer_calm():
    rows = pump(speeds=(0.9, 1.0))
    shows = np.repeat([1, 0, 1, 0, 1], [400, 100, 20, 220, 20])
    rows[FAULT.start :][: len(shows), 3] += shows
    assert story(watch_pump(True).feed(block(rows, PERIOD))) == ONCE


def test_heat_is_expected_with_its_lag():
    rows = pump()
    rows[FAULT, 4] += 6
    (found,) = raised(watch_pump(True).feed(block(rows, PERIOD)))
    assert names(found) == ["heat"]


def test_the_words_and_the_band_follow_the_load():
    rows, seen = pump(later=0.85), []
    watch = watch_pump(True, observer=seen.append)
    watch.feed(block(rows[: FAULT.start + 100], PERIOD))
    low, high = last_band(seen, len(PUMP))
    assert np.isnan(low[0])
    assert 1.5 < low[3] < 2.0 < high[3] < 2.6
    rest = rows[FAULT.start + 100 : FAULT.stop]
    rest[:, 3] += 0.7 * (np.arange(len(rest)) / 300).clip(0, 1)
    (found,) = raised(watch.feed(block(rest, PERIOD, watch.now + PERIOD)))
    words = r"vibration .* mm/s.*; with speed at 2\d{3} rpm it usually shows [\d.]+ to [\d.]+\. "
    assert re.match(words, found.message)
    assert found.evidence["onsets"][0]["load"]["speed"] == pytest.approx(2550, rel=0.06)


def test_a_load_never_seen_needs_more_evidence_and_status_says_so():
    rows, watch = pump(later=1.2), watch_pump(True)
    assert watch.feed(block(rows[: FAULT.start + 100], PERIOD)) == []
    assert "a load never seen" in watch.statuses()[3].reason
    rest = rows[FAULT.start + 100 : FAULT.start + 300]
    rest[:, 3] *= 4
    assert names(raised(watch.feed(block(rest, PERIOD, watch.now + PERIOD)))[0]) == ["vibration"]


def test_watching_falls_back_while_a_condition_is_missing():
    rows, watch = pump(), watch_pump(True)
    rows[FAULT, 0] = np.nan
    assert watch.feed(block(rows[: FAULT.start + 300], PERIOD)) == []
    assert watch.statuses()[3].reason == "not judged against its load, for want of speed"
    rows[FAULT.start + 400 : FAULT.start + 500, 3] += 15
    events = watch.feed(block(rows[FAULT.start + 300 :], PERIOD, watch.now + PERIOD))
    assert story(events) == ONCE
    assert watch.statuses()[3].reason is None


def test_a_missing_condition_is_told_only_of_the_signals_that_follow_it():
    speed, vibration = pump()[:, [0, 3]].T
    recipe = np.random.default_rng(1).integers(0, 3, len(speed) // 80).repeat(80)
    recipe[FAULT] = 0
    melt = 150 + 20 * recipe + noise(len(speed), seed=2)[:, 0]
    rows, later = np.column_stack([speed, recipe, vibration, melt]), FAULT.start + 300
    rows[FAULT, 0] = np.nan
    signals = ["speed", "recipe", "vibration", "melt"]
    watch = Watch(machine(signals, LEARNED * PERIOD, conditions=("speed", "recipe")))
    assert watch.feed(block(rows[:later], PERIOD)) == []
    reasons = [status.reason for status in watch.statuses()[2:]]
    assert reasons == ["not judged against its load, for want of speed", None]
    rest = rows[later : later + 60] + np.array([0, 0, 0, 20])  # as is usual with another recipe
    assert names(raised(watch.feed(block(rest, PERIOD, watch.now + PERIOD)))[0]) == ["melt"]


@pytest.mark.parametrize("days", [(3, 5), (0, 15)])
def test_a_condition_that_was_out_for_days_explains_the_rest_once_it_is_back(days):
    rows = pump(days=22)
    changes = np.flatnonzero(np.abs(np.diff(rows[:, 0])) > 400) + 1
    rows[changes[changes >= days[0] * DAY_ROWS][0] * bool(days[0]) : days[1] * DAY_ROWS, 0] = np.nan
    rows[20 * DAY_ROWS :, 3] *= 1.35
    (found,) = raised(watch_pump(True).feed(block(rows, PERIOD)))
    assert "with speed at" in found.message
    assert row_of(found.time, PERIOD) >= 20 * DAY_ROWS


@pytest.mark.parametrize("told", [True, False])
def test_a_condition_that_fails_as_the_load_changes_blames_nothing(told):
    rows = pump(later=0.5)
    rows[FAULT.start + 200 : FAULT.stop] = pump(later=1.0)[FAULT.start + 200 : FAULT.stop]
    rows[FAULT.start + 200 :, 0] = np.nan
    assert watch_pump(told, PUMP[:4]).feed(block(rows[: FAULT.start + 230, :4], PERIOD)) == []


@pytest.mark.parametrize("off", [0, 900])
def test_a_condition_that_freezes_is_stuck_and_blames_no_other_signal(off):
    rows = pump(later=0.85)
    rows[FAULT, 0] = rows[FAULT.start, 0] - off
    events = watch_pump(True).feed(block(rows, PERIOD))
    assert [(one.kind, names(one)) for one in raised(events)] == [("stuck", ["speed"])]


def test_a_condition_that_is_polled_slowly_may_leap_between_its_readings():
    rows = pump(days=16)[:, :4]
    unread = np.arange(len(rows)) % 8 > 0
    unread[1 : 9 * DAY_ROWS] &= np.abs(np.diff(rows[: 9 * DAY_ROWS, 0])) < 400  # by luck, at first
    rows[unread, 0] = np.nan
    rows[14 * DAY_ROWS :, 3] *= 1.35
    (found,) = raised(watch_pump(True, PUMP[:4]).feed(block(rows, PERIOD)))
    assert names(found) == ["vibration"]
    assert 0 < row_of(found.time, PERIOD) - 14 * DAY_ROWS < 300


def test_nonsense_from_a_condition_does_not_linger_in_its_lags():
    rows = pump(later=0.85)
    rows[FAULT.start + 300 : FAULT.start + 303, 0] = 999_999
    rows[FAULT.start + 330 : FAULT.stop, 4] += 6
    (found,) = raised(watch_pump(True).feed(block(rows, PERIOD)))
    assert names(found) == ["heat"]
    assert 330 < row_of(found.time, PERIOD) - FAULT.start < 400


def test_a_stop_is_no_nonsense_however_steady_the_condition_is_while_running():
    count = 11 * DAY_ROWS
    stopped = np.arange(count) % 170 < 40
    inlet = np.where(stopped, 20, 80 + wander(count, 30, 0.3))
    rows = np.array([1500 * ~stopped, inlet, lagged(inlet, 20)]).T
    rows += (noise(count, 3) - 50) * [3, 0.05, 0.2]
    rows[FAULT, 2] -= 12 * (np.arange(count) % 170 < 100)[FAULT]  # it warms up too slowly
    running = Running(signal="s0", above=100, settle_ms=10 * MINUTE)
    found = raised(judge(rows, PERIOD, LEARNED, running=running, conditions=("s1",)))
    assert 0 <= row_of(found[0].time, PERIOD) - FAULT.start < 170


def test_a_recipe_that_is_sent_only_when_it_changes_explains_the_rest():
    rng = np.random.default_rng(0)
    recipe = np.repeat(np.resize([0, 2, 1, 2, 0, 1], 90), rng.integers(60, 200, 90))[
        : 11 * DAY_ROWS
    ]
    rows = np.array([[310, 195.0], [120, 230], [450, 210]])[recipe]
    rows[:, 1] += 0.5 * (noise(len(rows))[:, 0] - 50)
    rows[FAULT, 1] += np.where(recipe == 0, 15, -15)[FAULT]  # each looks like another recipe
    rows[1:, 0][np.diff(recipe) == 0] = np.nan
    table = block(rows, PERIOD)
    watch = Watch(machine(["recipe", "melt"], LEARNED * PERIOD, conditions=("recipe",)))
    events = watch.feed(table.take(~np.isnan(table.values)))
    assert story(events) == ONCE
    assert 0 <= row_of(events[0].time, PERIOD) - FAULT.start < 30


def test_replay_can_suggest_the_condition():
    watch = watch_pump(False)
    watch.feed(block(pump(), PERIOD))
    assert watch.engine.monitors["rig"].likely_conditions()[0] == "speed"


@pytest.mark.parametrize("told", [True, False])
def test_a_fault_on_the_first_saturday_of_a_machine_at_work_is_not_learned(told):
    rows = pump(2, days=12)
    for day in (4.5, 9):
        rows[int(day * DAY_ROWS) :][:DAY_ROWS, 1] *= 0.85
    events = Watch(machine(PUMP, DAY, conditions=("speed",) * told)).feed(block(rows, PERIOD))
    assert story(events) == 2 * ONCE
    assert [names(one) for one in raised(events)] == 2 * [["flow"]]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("wear", [0, 1])
def test_seasons_are_no_drift_and_wear_is(told, wear):
    days = np.arange(300 * 24) / 24
    outdoor = 10 - 11 * np.cos(2 * np.pi * days / 365) - 3 * np.cos(2 * np.pi * days)
    outdoor += wander(len(days), 60, 3)
    rows = np.array([outdoor, 35 + 0.9 * outdoor, 20 + outdoor + 0.02 * outdoor**2]).T
    rows += 0.3 * (noise(len(days), 3) - 50)
    rows[:, 1] += wear * 10 * ((days - 120) / 120).clip(0, 1)
    events = judge(rows, HOUR, 14 * 24, conditions=("s0",) * told)
    # Told the weather, it sees the wear as an anomaly, weeks before it would be drift.
    assert story(events) == [("raised", "anomaly" if told else "drift")] * wear
    assert all(names(one) == ["s1"] for one in events)


@pytest.mark.parametrize("told", [True, False])
def test_wear_is_not_learned_along_with_weather_that_sets_records(told):
    days = np.arange(200 * 24) / 24
    outdoor = 10 - 11 * np.cos(2 * np.pi * days / 365) - 3 * np.cos(2 * np.pi * days)
    outdoor += wander(len(days), 60, 3)
    rows = np.array([outdoor, 35 + 0.9 * outdoor, 20 + outdoor + 0.02 * outdoor**2]).T
    rows += 0.3 * (noise(len(days), 3) - 50)
    rows[:, 1] += wander(len(days), 30, 0.3, seed=9) + 8 * ((days - 100) / 40).clip(0, 1)
    events = judge(rows, HOUR, 14 * 24, conditions=("s0",) * told)
    assert story(events) == [("raised", "drift")]
    assert names(events[0]) == ["s1"]


@pytest.mark.parametrize("wear", [0, 4])
def test_small_wear_shows_once_the_weather_is_back_where_it_was_learned(wear):
    days = np.arange(380 * 24) / 24
    outdoor = 10 - 11 * np.cos(2 * np.pi * (days + 47) / 365) - 3 * np.cos(2 * np.pi * days)
    outdoor += wander(len(days), 60, 3, seed=1)
    rows = np.array([outdoor, 35 + 0.9 * outdoor]).T + 0.3 * (noise(len(days), 2) - 50)
    rows[:, 1] += wander(len(days), 30, 0.3, seed=10) + wear * ((days - 100) / 60).clip(0, 1)
    found = raised(judge(rows, HOUR, 14 * 24, conditions=("s0",)))
    assert [(one.kind, names(one)) for one in found[:1]] == [("drift", ["s1"])] * bool(wear)


def test_a_room_that_follows_the_weather_by_days_is_no_drift():
    days = np.arange(400 * 24) / 24
    outdoor = 10 - 10 * np.cos(2 * np.pi * days / 365) + wander(len(days), 60, 4, seed=1)
    room = 15 + 0.4 * lagged(outdoor, 150) + 0.05 * (noise(len(days))[:, 0] - 50)
    assert judge(room[:, None], HOUR, 14 * 24) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_level_may_stay_wherever_a_stop_finds_it_and_for_any_time(seed):
    rows = pump(seed, 14, speeds=(0.8, 0.9, 0.9, 1, 1, 0))
    rows[11 * DAY_ROWS : 12 * DAY_ROWS, 0] = 0
    speed = np.where(rows[:, 0] > 100, rows[:, 0], 0)
    roll = 1 + speed.cumsum() / 1e5 % 1
    rows = np.column_stack([speed, roll, (speed > 0) * 100 * roll, (speed > 0) * 50 / roll])
    rows += (rows > 0) * (noise(len(rows), 4, seed) - 50) * [1, 0.002, 0.5, 0.2]
    assert judge(rows, PERIOD, DAY_ROWS) == []


def test_a_new_mix_of_familiar_conditions_is_no_anomaly():
    rng, count = np.random.default_rng(0), 9 * DAY_ROWS
    heat = np.repeat(rng.uniform(1, 5, count // 40 + 1), 40)[:count]
    fans = np.where(heat > 3, 2.0, 1.0)
    fans[8 * DAY_ROWS :][: DAY_ROWS // 4] = 1
    heat[8 * DAY_ROWS :][: DAY_ROWS // 4] = 4.8
    basin = 15 + heat**2 / fans**2 + 0.1 * (noise(count)[:, 0] - 50)
    rows = np.array([heat, fans, basin]).T
    assert judge(rows, PERIOD, LEARNED, conditions=("s0", "s1")) == []


def test_a_machine_that_first_idles_after_a_day_of_learning_is_not_left_in_alarm():
    rows = np.vstack([pump(days=1, speeds=(0.7, 0.85, 1.0)), pump(seed=1, days=9)])
    rows[:, 2] = np.where(rows[:, 0] > 100, 30, 0) + 0.1 * (noise(len(rows))[:, 0] - 50)
    events = judge(rows, PERIOD, DAY_ROWS, conditions=("s0",))
    assert len(raised(events)) == len(cleared(events)) <= 1


def test_a_signal_that_hunts_at_a_steady_load_is_raised_whatever_its_spread():
    rows = pump(later=0.2)
    rows[FAULT, 1] += np.resize([25, -25], len(rows[FAULT]))
    (found,) = raised(watch_pump(told=True).feed(block(rows, PERIOD)))
    assert "flow has become erratic" in found.message


def test_a_better_fit_makes_no_noise_look_erratic():
    watch = Watch(machine(PUMP, DAY_ROWS * PERIOD, conditions=("speed",)))
    assert watch.feed(block(pump(days=45)[: 4 * DAY_ROWS], PERIOD)) == []


def test_a_gap_in_all_signals_leaves_the_relations_in_force():
    rows, watch = pump(), watch_pump(told=False)
    rows[8 * DAY_ROWS :, 1] *= 0.8
    watch.feed(block(rows[: 8 * DAY_ROWS], PERIOD))
    events = watch.feed(block(rows[8 * DAY_ROWS :][: DAY_ROWS // 3], PERIOD, MONDAY + 9 * DAY))
    assert [names(one) for one in raised(events)] == [["flow"]]


def test_a_fault_at_two_loads_is_not_cleared_by_a_load_between_them():
    rows = pump(later=0.7)
    start, hour = FAULT.start, DAY_ROWS // 24
    for hours, speed in ((0, 0.5), (2, 1.0), (20, 1.0)):
        spell = slice(start + hours * hour, start + (hours + 2) * hour)
        rows[spell] = pump(later=speed)[spell] + [0, 12, 0, 0, 0]
    events = Watch(machine(PUMP[:4], LEARNED * PERIOD, conditions=("speed",))).feed(
        block(rows[:, :4], PERIOD)
    )
    assert story(events) == ONCE


@pytest.mark.parametrize(("offset", "alarms"), [(2, 1), (12, 2)])
def test_a_slight_fault_may_hide_for_hours_and_a_plain_one_clears_sooner(offset, alarms):
    rows = pump(2)
    rows[FAULT, 4] += offset
    rows[FAULT][150:360, 4] -= offset  # for seven hours
    assert story(watch_pump(True).feed(block(rows, PERIOD))) == ONCE * alarms


@pytest.mark.parametrize("told", [True, False])
def test_a_signal_that_is_erratic_only_at_full_speed_is_one_alarm(told):
    rows = pump(1)
    rows[FAULT, 1] += 15 * (noise(2 * DAY_ROWS, seed=3)[:, 0] - 50) * (rows[FAULT, 0] > 2800)
    assert story(watch_pump(told).feed(block(rows, PERIOD))) == ONCE


def test_heat_that_comes_from_running_at_all_is_expected_with_its_lag():
    rows = pump(3)
    rows[:, 4] += 40 * lagged(rows[:, 1] > 10, 8)
    rows[:, 0] *= rows[:, 1] > 10
    rows[FAULT, 4] += 4
    events = watch_pump(True).feed(block(rows, PERIOD))
    assert story(events) == ONCE
    assert row_of(events[0].time, PERIOD) - FAULT.start < 60


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_signal_that_its_load_switches_is_quiet_while_that_hovers(told, seed):
    count = 12 * 1440
    breeze = 6 + wander(count, 150, 2.2, seed) + wander(count, 3, 0.3, seed)
    lull = np.interp(np.arange(count) - 10 * 1440, [-200, 0, 40, 240], [0, 1, 1, 0])
    breeze += lull * (3.5 + wander(count, 2, 0.4, seed) - breeze)
    working = lagged(breeze, 5) > 3.5
    rows = np.column_stack([breeze, 86 * ~working, working * breeze**3])
    rows += (noise(count, 3) - 50) * [0.05, 0.1, 2]
    assert judge(rows, MINUTE, 7 * 1440, conditions=("s0",) * told) == []


@pytest.mark.parametrize("seed", range(2, 5))
def test_a_day_of_learning_is_enough_for_a_burner_that_lights_late(seed):
    demand = lagged(np.repeat(pump(seed, 6)[:, 0].clip(0) / 3000, 3), 2)
    fire = lagged(demand, 4)
    oxygen = np.where(fire > 0.05, 2.5 + 4 * np.exp(-3 * fire), 20.9)
    rows = np.column_stack([demand, oxygen]) + (noise(len(fire), 2) - 50) * [0.004, 0.08]
    assert judge(rows, MINUTE, 1440, conditions=("s0",)) == []


def test_a_fault_under_a_load_that_never_rests_is_raised_at_its_onset():
    count, onset = 20_000, 19_007
    speed = 50 + 20 * np.sin(np.arange(count) / 13)
    rows = np.column_stack([speed, 2 * speed + 14 * (np.arange(count) >= onset)])
    (found,) = raised(judge(rows + (noise(count, 2) - 50) / 3, SECOND, 15_000, conditions=("s0",)))
    assert row_of(found.time) < onset + 120
    assert -15 <= row_of(found.since) - onset <= 0


def test_a_wide_machine_finds_its_relations():
    load = wander(2600, 20, 10)[:, None]
    rows = noise(2600, 200) + load * np.random.default_rng(1).uniform(1, 3, 200)
    rows[2200:, 150] += 25
    events = judge(rows, MINUTE, 1440)
    assert story(events) == ONCE[:1]
    assert names(events[-1]) == ["s150"]


def press(peak=1.0, hold=1.0, cooling=0):
    """A cycle of about 30 s. The fault begins after 600 of them."""
    rng, rows = np.random.default_rng(0), []
    for shot in range(700):
        p, h, c = (peak, hold, cooling) if shot >= 600 else (1, 1, 0)
        shape = [
            25,
            70 * p,
            140 * p,
            133 * p,
            *[80 * h] * 5,
            *[15] * 5,
            *[3] * (rng.integers(15, 17) + c),
        ]
        gain = rng.normal(1, 0.01)
        rows += [(rng.normal(value * gain, 0.5), shot) for value in shape]
    return np.array(rows)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({}, None),
        ({"peak": 0.8}, "The peak of pressure in each cycle"),
        ({"hold": 0.6}, "The mean of pressure over each cycle"),
        ({"cooling": 6}, "of a cycle of shots|rate of cycles of shots"),
    ],
)
def test_a_press_is_judged_by_its_cycle(fault, words):
    rows = press(**fault)
    events = judge(rows, learn_rows=15_000, signals=["pressure", "shots"], cycle="shots")
    assert story(events) == ONCE[:1] * bool(fault)
    if fault:
        assert 0 < row_of(events[0].time) - (rows[:, 1] < 600).sum() < 300
        assert any(re.search(words, o["reason"], re.I) for o in events[-1].evidence["onsets"])
        assert len(set(names(events[-1]))) == len(names(events[-1]))
        assert abs(row_of(events[0].since) - (rows[:, 1] < 600).sum()) < 15


@pytest.mark.parametrize("cycle", ["loaded", None])
def test_a_compressor_that_cycles_five_times_as_often_is_raised(cycle):
    seconds = np.arange(0, 3 * 86400, 10)
    lengths = 600 * (1 + wander(len(seconds), 360, 0.1)) / np.where(seconds < 60 * 3600, 1, 5)
    phase = (10 / lengths).cumsum() % 1
    pressure = np.interp(phase, [0, 0.4, 1], [6.5, 7.5, 6.5]) + 0.01 * (
        noise(len(phase))[:, 0] - 50
    )
    rows = np.column_stack([phase < 0.4, pressure])
    events = judge(rows, 10 * SECOND, 2 * DAY // (10 * SECOND), ["loaded", "pressure"], cycle=cycle)
    assert story(events) == ONCE[:1]
    assert 0 <= row_of(events[0].time, MINUTE) - 60 * 60 < 60
    if cycle:  # the pressure alone raises it too, but does not say what is wrong
        told = [one for one in events if re.search("(a cycle|cycles) of loaded", one.message)]
        assert told
        assert row_of(told[0].time, MINUTE) - 60 * 60 < 15


def test_a_compressor_that_stays_loaded_for_longer_is_raised_by_its_share():
    seconds = np.arange(0, 4 * 86400, 10)
    demand = 0.35 + wander(len(seconds), 360, 0.03) + 0.2 * (seconds > 80 * 3600)
    loaded = seconds / 600 % 1 < demand
    rows = np.column_stack([loaded, 8 + 50 * loaded, 60 + 15 * lagged(1.0 * loaded, 60)])
    rows[:, 1:] += 0.2 * (noise(len(rows), 2) - 50)
    signals = ["loaded", "amps", "oil"]
    events = judge(rows, 10 * SECOND, 2 * DAY // (10 * SECOND), signals, cycle="loaded")
    assert story(events) == ONCE[:1]
    assert row_of(events[0].time, HOUR) >= 80
    assert any("share of each cycle" in one["reason"] for one in events[-1].evidence["onsets"])


def test_cycles_do_not_depend_on_batching():
    readings = block(press(peak=0.8))
    watched = machine(["pressure", "shots"], 15_000 * SECOND, cycle="shots")
    watch, events = Watch(watched), []
    for start in range(0, len(readings), 2 * 347):
        events += watch.feed(Block.take(readings, slice(start, start + 2 * 347)))
        watch.restart()
    whole = Watch(watched, MONDAY).feed(readings)
    assert [(one.time, one.message) for one in events] == [(o.time, o.message) for o in whole] != []


def test_a_sensor_that_was_silent_for_days_is_judged_as_closely_afterwards():
    rows = pump(days=15)
    rows[2 * DAY_ROWS : 7 * DAY_ROWS, 3] = np.nan
    rows[13 * DAY_ROWS :, 3] *= 1.15
    watch = Watch(machine(PUMP, DAY, conditions=("speed",)))
    assert story(watch.feed(block(rows, PERIOD))) == ONCE[:1]
