"""What the daemon tells upstream and `status` of a stopped machine, and of unfit settings."""

from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner

from offnorm.cli import status
from offnorm.config.settings import Gateway, Running
from offnorm.daemon import overview
from offnorm.daemon.recorder import Recorder
from offnorm.times import DAY, HOUR, MINUTE
from offnorm.uplink.vitals import unwatched
from offnorm_drivers.block import Block
from tests.alarms.rig import START, learning, machine, signal
from tests.support.clock import VirtualClock

PERIOD = 10 * MINUTE


def pump(folder):
    signals = (signal(name, period_ms=PERIOD) for name in ("speed", "vibration"))
    detection = learning(24 * 3600, running=Running(signal="speed", above=100))
    return Gateway(name="g", data_dir=folder, machines=(machine(*signals, detection=detection),))


def feed(recorder, clock, rows):
    times = clock.time + PERIOD * np.arange(1, len(rows) + 1)
    clock.time = int(times[-1])
    recorder.engine.ingest(Block.from_rows("m", times, np.array(rows, float)))
    recorder.engine.advance(clock.time)


@pytest.mark.parametrize(("hours_a_week", "unlearned"), [(2, 2), (20, 0)])
def test_upstream_is_told_whether_a_standby_is_watched_yet(tmp_path, hours_a_week, unlearned):
    gateway, clock = pump(tmp_path), VirtualClock(START)
    runs = np.arange(0, 49 * DAY, PERIOD) % (7 * DAY) < hours_a_week * HOUR
    rows = runs[:, None] * np.random.default_rng(0).normal([1450, 2], [3, 0.05], (len(runs), 2))
    with closing(Recorder(gateway, clock)) as recorder:
        feed(recorder, clock, rows)
        vitals = overview.vitals(gateway, recorder, [], None)
    assert vitals.signals == {"m": {"stopped": 2}}
    assert unwatched(vitals, "m") == {"learning": unlearned, "stale": 0, "bad": 0}


@pytest.mark.parametrize(("speed", "advised"), [(-1480, True), (0, False)])
def test_status_prints_what_to_write_for_a_drive_in_reverse(tmp_path, monkeypatch, speed, advised):
    gateway, clock = pump(tmp_path), VirtualClock(START)
    with closing(Recorder(gateway, clock)) as recorder:
        feed(recorder, clock, [(speed, 2)])
        answer = overview.status(gateway, recorder, [], None, {}, clock.time)
    monkeypatch.setattr(status, "ask_status", lambda _: answer)
    (tmp_path / "gateway.toml").write_text('name = "g"')
    result = CliRunner().invoke(status.command, ["--config", str(tmp_path)])
    assert "m: 2 stopped" in result.output
    assert ("formula = 'abs(speed)'" in result.output) == advised


STEPS = np.arange(200)
WAVE = 50 + 40 * np.sin(STEPS / 3)


@pytest.mark.parametrize(
    ("values", "advised"),
    [
        pytest.param(WAVE, True, id="analogue"),
        pytest.param(WAVE.round(), True, id="whole register"),
        pytest.param(WAVE > 50, False, id="bit"),
        pytest.param(np.where(STEPS % 7, WAVE > 50, np.nan), False, id="bit with bad readings"),
        pytest.param(STEPS % 12, False, id="count that is reset"),
        pytest.param(7 * STEPS % 64, False, id="count that wraps"),
        pytest.param(STEPS / 1000, False, id="count in thousands"),
    ],
)
def test_status_points_out_a_cycle_that_is_no_count_or_bit(tmp_path, values, advised):
    watched = machine(signal("x", period_ms=PERIOD), detection=learning(24 * 3600, cycle="x"))
    gateway, clock = Gateway(name="g", data_dir=tmp_path, machines=(watched,)), VirtualClock(START)
    with closing(Recorder(gateway, clock)) as recorder:
        for value in values:
            feed(recorder, clock, [(value,)])
        (told,) = overview.status(gateway, recorder, [], None, {}, clock.time).machines
    assert "formula = 'x > 50'" in (told.advice or "") if advised else told.advice is None
