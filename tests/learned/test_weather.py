"""Plants that follow the seasons: what the weather brings is learned, and faults are not."""

from functools import cache

import numpy as np
import pytest

from offnorm.checks.anomaly.seasons import Seasons
from offnorm.checks.expected import selection
from offnorm.checks.spell import Spell, Tie
from offnorm.times import DAY, HOUR
from tests.learned.rig import (
    MONDAY,
    ONCE,
    Watch,
    block,
    cleared,
    judge,
    machine,
    names,
    noise,
    raised,
    row_of,
    story,
    wander,
)
from tests.learned.test_load import lagged

LEARNED = 14 * 24


def outdoors(days, seed=0):
    """By the hour, from the height of summer."""
    day = np.arange(days * 24) / 24
    year = 10 * np.cos(2 * np.pi * day / 365)
    return 13 + year - 4 * np.cos(2 * np.pi * day) + wander(len(day), 60, 2.5, seed)


def cooler(days, seed=0):
    """Its fan runs flat out until the air is cold."""
    air = outdoors(days, seed)
    fan = (100 - 5 * (9 - lagged(air, 1))).clip(20, 100)
    return np.column_stack([air, fan]) + (noise(len(air), 2, seed) - 50) * [0.1, 0.5]


def watch_cooler(told):
    return Watch(machine(["air", "fan"], 14 * DAY, conditions=("air",) * told))


@pytest.mark.parametrize(("told", "seed"), [(True, 0), (True, 1), (True, 6), (False, 0)])
def test_a_fan_that_first_slows_in_autumn_is_learned_and_still_watched(told, seed):
    rows = cooler(340, seed)
    rows[330 * 24 :, 1] -= 95
    *autumn, fault = [
        one for one in watch_cooler(told).feed(block(rows, HOUR)) if one.event != "updated"
    ]
    assert story(autumn) in (ONCE, ONCE * 2)
    assert "first season" in autumn[-1].message
    assert row_of(autumn[-1].time, HOUR) - row_of(autumn[-2].time, HOUR) < 7 * 24
    assert (fault.event, names(fault)) == ("raised", ["fan"])
    assert 330 <= row_of(fault.time, HOUR) / 24 < 332


@cache
def healthy_autumn(told):
    return watch_cooler(told).feed(block(cooler(140), HOUR))


def after_the_lesson(told):
    """A healthy cooler's rows, and the row at which its first spell is learned."""
    taught = next(one for one in cleared(healthy_autumn(told)) if "first season" in one.message)
    return cooler(140), row_of(taught.time, HOUR)


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("days_later", [8, 16])
def test_a_fault_in_the_weeks_after_a_first_spell_is_raised_and_stands(told, days_later):
    rows, taught = after_the_lesson(told)
    onset = taught + days_later * 24
    rows[onset:, 1] -= 70
    *_, last = [one for one in watch_cooler(told).feed(block(rows, HOUR)) if one.event != "updated"]
    assert (last.event, last.kind) == ("raised", "anomaly")
    assert onset <= row_of(last.time, HOUR) < onset + 24


@pytest.mark.parametrize(("told", "gap"), [(True, 0), (False, 0), (False, 48)])
def test_a_fault_that_a_cold_spell_excuses_is_raised_when_the_weather_has_passed(told, gap):
    rows, taught = after_the_lesson(told)
    onset = taught + 8 * 24
    rows[onset:, 0] = 16 - 4 * np.cos(2 * np.pi * np.arange(onset, len(rows)) / 24)
    rows[onset : onset + 48, 0] -= 22 * np.sin(np.pi * np.arange(48) / 48)
    rows[onset:, 1] = 100 - 2 * (np.arange(len(rows) - onset) - 6).clip(0, 30)
    rows[onset:] += (noise(len(rows) - onset, 2) - 50) * [0.1, 0.5]
    watch, coldest = watch_cooler(told), onset + 36
    early = raised(watch.feed(block(rows[:coldest], HOUR)))
    assert not [one for one in early if row_of(one.time, HOUR) >= onset and "fan" in names(one)]
    assert ("load never seen" if told else "in rare weather") in watch.statuses()[1].reason
    watch.restart()
    rows[coldest : coldest + gap, 1] = np.nan
    late = watch.feed(block(rows[coldest:], HOUR, MONDAY + coldest * HOUR))
    assert (
        row_of(next(one for one in late if "fan" in names(one)).time, HOUR) < onset + 96 + 2 * gap
    )
    assert not any("fan" in names(one) for one in cleared(late))


def test_an_excused_signal_is_not_held_for_as_long_as_the_clock_went_back():
    seasons, calm = Seasons(1), np.array([False])
    seasons.back_at[0] = MONDAY
    assert not len(seasons.take_back(MONDAY - HOUR, calm))
    assert seasons.take_back(MONDAY - 30 * DAY, calm).tolist() == [0]


def test_a_season_is_fitted_so_that_a_small_fault_shows_in_the_first_winter():
    rows = cooler(230)
    rows[220 * 24 :, 1] -= 15
    _, fault, *_ = raised(watch_cooler(True).feed(block(rows, HOUR)))
    assert 220 <= row_of(fault.time, HOUR) / 24 < 226


@pytest.mark.parametrize(("hours", "passed"), [(12, True), (1, False)])
def test_what_falls_back_at_once_was_repaired_and_is_no_spell(hours, passed):
    cold = np.interp(np.arange(36), [0, 16, 20, 32], [1, 8, 8, 0])
    excess = np.interp(np.arange(36), [0, 16, 25.5 - hours / 2, 25.5 + hours / 2], [1, 8, 8, 0])
    spell = Spell(0, {"air": Tie(-1, 0)}, 1)
    for air, offset in zip(-cold, excess.round(), strict=True):
        spell.look(offset, {"air": air}, HOUR)
    assert spell.has_passed() == passed


def test_a_restart_does_not_change_what_a_spell_teaches():
    rows, watch, events = cooler(140), watch_cooler(True), []
    whole = healthy_autumn(True)
    middle = sum(row_of(one[0].time, HOUR) for one in (raised(whole), cleared(whole))) // 2
    for part in (slice(0, middle), slice(middle, None)):
        events += watch.feed(block(rows[part], HOUR, MONDAY + part.start * HOUR))
        watch.restart()
    assert "first season" in cleared(whole)[0].message
    assert [(one.time, one.message) for one in cleared(events)] == [
        (one.time, one.message) for one in cleared(whole)
    ]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("ramp", [1, 18])
def test_a_fault_that_begins_on_the_coldest_night_is_raised_again_when_it_returns(told, ramp):
    rows = cooler(60)
    rows[:, 1] = 100 + (noise(len(rows))[:, 0] - 50) / 2
    coldest = 25 * 24 + rows[25 * 24 : 40 * 24, 0].argmin()
    for onset in (coldest - 2, 52 * 24):
        rows[onset : onset + 72, 1] -= 20 * (np.arange(1, 73) / ramp).clip(max=1)
    events = watch_cooler(told).feed(block(rows, HOUR))
    assert story([one for one in events if names(one) == ["fan"]]) == ONCE * 2
    assert not any("season" in one.message for one in events)


def test_a_fault_that_shows_only_on_warm_days_is_no_season_once_such_days_were_healthy():
    air = outdoors(110, seed=3) - 10 * np.cos(2 * np.pi * np.arange(110 * 24) / 24 / 365)
    short = 4 * (lagged(air, 1) - np.quantile(air, 0.92)).clip(0) * (np.arange(len(air)) > 50 * 24)
    rows = np.column_stack([air, 40 + air / 2 + short]) + (noise(len(air), 2) - 50) * [0.1, 0.4]
    events = judge(rows, HOUR, LEARNED, conditions=("s0",))
    assert len(raised(events)) > 1
    assert not any("season" in one.message for one in events)


def test_a_thermostat_that_follows_the_air_by_hours_is_fitted_from_its_spells():
    air = outdoors(200, seed=3)
    fan = (100 - 5 * (8 - lagged(air, 8))).clip(20, 100)
    rows = np.column_stack([air, fan]) + (noise(len(air), 2) - 50) * [0.1, 0.4]
    events = watch_cooler(True).feed(block(rows, HOUR))
    assert story(events) in (ONCE, ONCE * 2)
    assert "first season" in cleared(events)[0].message


@pytest.mark.parametrize("told", [True, False])
def test_a_valve_that_first_opens_on_cold_nights_is_learned_where_nothing_has_a_relation(told):
    air = np.interp(np.arange(100 * 144) / 6, np.arange(100 * 24), outdoors(100))
    valve = 6 * (11 - air).clip(0) * (1 + (noise(len(air))[:, 0] - 50) / 20)
    rows = np.column_stack([air + (noise(len(air), seed=1)[:, 0] - 50) / 10, valve])
    events = watch_cooler(told).feed(block(rows, HOUR // 6))
    assert 1 <= len([one for one in raised(events) if "fan" in names(one)]) <= 3


def test_a_cold_front_that_the_air_itself_shows_is_learned_when_it_has_passed():
    events = judge(cooler(200)[:, :1], HOUR, LEARNED)
    assert story(events) == ONCE * 2


def room(days, seed):
    """It follows the weather by a week, and learns in two calm ones."""
    day = np.arange(days * 24) / 24
    fronts = wander(len(day), 100, 5, seed) * np.where(day < 14, 0.1, 1)
    air = 10 * np.sin(2 * np.pi * day / 365) + fronts
    return (15 + 0.4 * lagged(air, 150))[:, None] + 0.05 * (noise(len(day), 1, seed) - 50)


@pytest.mark.parametrize("seed", range(2))
def test_a_standing_change_that_sways_as_the_weather_does_is_let_go(seed):
    events = judge(room(300, seed), HOUR, LEARNED)
    assert len(raised(events)) == len(cleared(events))
    assert any("as the weather does" in one.message for one in cleared(events))
    assert row_of(events[-1].time, HOUR) < 90 * 24


def test_a_small_drift_that_wilder_weather_has_outgrown_is_not_raised_again_in_a_calm():
    day = np.arange(85 * 24) / 24
    wild = np.interp(day, [35, 60, 65, 75], [0, 1, 1, 0]) * wander(len(day), 24, 3, 1)
    level = 6 * np.sin(2 * np.pi * day) + 3 * ((day - 15) / 15).clip(0, 1) + wild
    events = judge(level[:, None] + noise(len(day)) / 20, HOUR, LEARNED)
    assert [event for event, kind in story(events) if kind == "drift"] == ["raised", "cleared"]
    assert "as the weather does" in cleared(events)[0].message


def test_a_season_that_all_partners_share_is_let_go_without_conditions():
    heat = room(70, 0)[:, 0] + 2 * np.sin(2 * np.pi * np.arange(70 * 24) / 24)
    rows = np.outer(heat, [1, 2, 3]) + noise(len(heat), 3) / 20
    events = judge(rows, HOUR, LEARNED)
    assert len(raised(events)) == len(cleared(events)) > 0
    assert "as the weather does" in cleared(events)[-1].message


@pytest.mark.parametrize("seed", range(3))
def test_wear_on_a_signal_that_wanders_is_raised_and_stands(seed):
    day = np.arange(300 * 24) / 24
    level = wander(len(day), 6, 1, seed) + 15 * ((day - 30) / 180).clip(0, 1)
    events = judge(level[:, None] + noise(len(day), 1, seed) / 3, HOUR, LEARNED)
    assert [event for event, kind in story(events) if kind == "drift"] == ["raised"]


def test_samples_that_lack_a_signal_at_a_new_load_do_not_bend_its_fit():
    load = np.append(np.random.default_rng(0).uniform(-1, 1, 390), np.linspace(3, 4, 10))
    terms = np.column_stack([load, *((load - knot).clip(0) for knot in np.linspace(-1, 1, 20))])
    power = np.where(load < 2, 5 * load + (noise(400)[:, 0] - 50) / 10, np.nan)
    chosen, weights, intercept, _ = selection.fit(terms, power[:, None], np.ones((1, 21)), 16)
    assert terms[-1, chosen[0]] @ weights[0] + intercept[0] == pytest.approx(20, abs=1)


def test_samples_that_lack_another_signal_at_a_new_load_are_no_outliers():
    load = np.append(np.random.default_rng(0).uniform(-1, 1, 390), np.linspace(3, 4, 10))
    terms = np.column_stack([load, (load - 2).clip(0)])
    both = np.column_stack([5 * load + 3 * terms[:, 1], np.where(load < 2, load, np.nan)])
    order = np.random.default_rng(0).permutation(400)
    both += (noise(400, 2) - 50) / 10
    chosen, weights, intercept, _ = selection.fit(terms[order], both[order], np.ones((2, 2)), 2)
    assert terms[-1, chosen[0]] @ weights[0] + intercept[0] == pytest.approx(26, abs=1)
