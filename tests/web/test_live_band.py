"""The band that the live page draws, held against what the daemon judged."""

from contextlib import closing

import numpy as np
import pytest

from offnorm.checks.judged import Judged
from offnorm.config.settings import Gateway, Running
from offnorm.daemon.bands import MOST_STRETCHES, Bands
from offnorm.daemon.recorder import Recorder
from offnorm.store.buffer import BufferReader
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from offnorm.web.stored import read_portion
from tests.learned.rig import MONDAY, Watch, block, machine
from tests.support.clock import VirtualClock
from tests.web.serving import store


def chart(folder, rig, since, until, step=SECOND):
    with BufferReader(folder) as buffer:
        portion = read_portion(buffer, "rig", rig.signals[:1], since, until, step)
    assert portion.until == until
    return portion.pieces[0][1]


@pytest.fixture(autouse=True)
def _whole_portions(monkeypatch):
    monkeypatch.setattr("offnorm.web.stored.READING_TIME_S", 600)


def test_under_a_quick_load_it_holds_the_healthy_readings_and_no_faulty_one(tmp_path):
    seconds, random = np.arange(DAY // SECOND + 1200) - DAY // SECOND, np.random.default_rng(0)
    speed = random.uniform(30, 70, len(seconds) // 20).repeat(20) * (abs(seconds - 400) > 10)
    flow = 2 * speed + random.normal(0, 0.1, len(speed)) + 25 * (seconds >= 810)
    rig = machine(["flow", "speed"], DAY, Running(signal="speed", above=1, settle_ms=0), ("speed",))
    readings = block(np.column_stack([flow, speed]), start=MONDAY - DAY + 250)
    clock, live = VirtualClock(MONDAY - DAY), 2 * DAY // SECOND
    with closing(Recorder(Gateway(name="g", data_dir=tmp_path, machines=(rig,)), clock)) as daemon:
        for start in [*range(0, live, 7200), *range(live, len(readings), 20)]:
            part = readings.take(slice(start, start + (7200 if start < live else 20)))
            clock.time = int(part.times[-1]) + 750
            daemon.ingest(part)
            daemon.advance()
            daemon.work()
            daemon.commit_alarms()
        daemon.commit_alarms(final=True)
    drawn = chart(tmp_path, rig, MONDAY, MONDAY + 20 * MINUTE)
    assert ((drawn.low < drawn.min) & (drawn.max < drawn.high))[1:380].all()
    assert np.isnan(drawn.low[391:410]).all()
    assert ((drawn.low < drawn.min) & (drawn.max < drawn.high))[430:790].all()
    assert (drawn.min > drawn.high)[830:].all()


@pytest.mark.parametrize("seed", range(8))
def test_each_reading_is_drawn_on_the_side_of_the_band_on_which_it_was(tmp_path, seed):
    random, count = np.random.default_rng(seed), 900
    times = MONDAY + random.choice([1, 2, 70], count, p=[0.9, 0.09, 0.01]).cumsum() * SECOND
    middle = 10.0 ** (seed % 4 * 2) + seed // 4 * random.normal(0, 30, count)
    errors = random.choice([-3, 0, 0, 3, np.nan], count // 9).repeat(9)
    values = middle + np.nan_to_num(errors) + random.uniform(-0.9, 0.9, count)
    low, high = middle - 1 + 0 * errors, middle + 1 + 0 * errors
    readings = block(values[:, None])
    readings.times[:], bands, tables = times, Bands(), []
    for part in np.split(np.arange(count), np.unique(random.integers(1, count, 60))):
        columns = times, readings.signals, values, low, high, errors > 0
        bands.add(Judged("rig", *(column[part] for column in columns)))
        tables.append(bands.take(int(times[part[-1]])))
    store(tmp_path, rig := machine(), [readings], [*tables, bands.take()])
    drawn = chart(tmp_path, rig, MONDAY, MONDAY + HOUR)
    np.testing.assert_array_equal(drawn.max > drawn.high, errors > 0)
    np.testing.assert_array_equal(drawn.min < drawn.low, errors < 0)
    np.testing.assert_array_equal(np.isnan(drawn.low), np.isnan(errors))
    assert not ((drawn.low > low + 0.01) | (drawn.high < high - 0.01)).any()
    assert drawn.candidates.sum() == (errors > 0).sum()
    if not seed // 4:
        np.testing.assert_allclose(drawn.high, high, atol=0.1)


@pytest.mark.parametrize("moves", [False, True])
def test_a_flickering_signal_takes_few_rows_and_has_no_band_rather_than_a_wrong_one(moves):
    bands, ticks = Bands(), np.arange(600)
    for second in range(60):
        middle, times = 10.0 * second * moves + 0 * ticks, MONDAY + second * SECOND + ticks
        values = middle + 2 * (ticks % 2)
        bands.add(Judged("rig", times, 0 * ticks, values, middle - 1, middle + 1, ticks < 0))
    rows = bands.take()
    assert len(rows) == MOST_STRETCHES - moves
    assert (rows["high"] - rows["low"] == 2).all()


@pytest.mark.parametrize("least", [0, -180])
def test_an_angle_is_in_its_band_however_it_counts_its_turn(least):
    angles, seen = (np.random.default_rng(0).normal(0, 3, (1500, 1))) % 360 + least, []
    Watch(machine(wraps_at=360), observer=seen.append).feed(block(angles))
    low, high = np.hstack([(one.low, one.high) for one in seen])[:, 1100:]
    assert ((low < angles[1100:, 0]) & (angles[1100:, 0] < high)).mean() > 0.95
