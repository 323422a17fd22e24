"""A replay predicts the field only if events do not depend on how readings are batched."""

from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from offnorm.config.settings import Gateway, Limits, Running
from offnorm.daemon.recorder import MOST_JUDGED, Recorder
from offnorm.engine.engine import Engine
from offnorm_drivers.block import Block
from tests.alarms.rig import START, learning, machine, signal
from tests.support.clock import VirtualClock

MACHINE = machine(
    signal("a", period_ms=None, limits=Limits(high=52.2, low=40)),
    signal("b", period_ms=None, limits=Limits(high=60, only_running=True)),
    signal("speed", period_ms=None),
    detection=learning(900, running=Running(signal="speed", above=10, settle_ms=20_000)),
)


def history(seed):
    random = np.random.default_rng(seed)
    gaps = random.choice([1000, 3000, 7000, 90_000], 1500, p=[0.7, 0.2, 0.095, 0.005])
    gaps += random.integers(0, 1000, 1500)
    rows = random.normal(50, 1, (1500, 3))
    rows[random.random(rows.shape) < 0.05] = np.nan
    rows[900:960, 1] += 40
    rows[1100:1150, 0] = np.nan
    rows[1300:1340, 1:] = 90, 0
    return START + np.cumsum(gaps), rows


def replay(times, rows, page, lags=(0, 0, 0)):
    engine = Engine(Gateway(name="g", machines=(MACHINE,)), START, "first")
    for at in range(0, len(times), page):
        block = Block.from_rows("m", times[at : at + page], rows[at : at + page])
        stamps = block.times - np.array(lags)[block.signals]
        engine.ingest(Block("m", stamps, block.signals, block.values), block.times)
        engine.advance(int(block.times[-1]))
    engine.finish()
    return engine.take_changes().events


@pytest.mark.parametrize("seed", range(3))
def test_page_size_changes_no_event(seed):
    whole = replay(*history(seed), page=10_000)
    assert {event.kind for event in whole} >= {"anomaly", "limit", "no_data"}
    assert replay(*history(seed), page=1) == whole
    assert replay(*history(seed), page=37) == whole


def test_page_size_changes_no_event_when_a_signal_lags():
    whole = replay(*history(0), page=10_000, lags=(0, 30_000, 0))
    assert {event.kind for event in whole} >= {"anomaly", "limit", "no_data"}
    assert replay(*history(0), page=3, lags=(0, 30_000, 0)) == whole


def test_the_daemon_gives_the_events_of_a_replay_at_the_same_times(tmp_path):
    times, rows = history(0)
    random, clock, events = np.random.default_rng(0), VirtualClock(START), []
    with closing(
        Recorder(Gateway(name="g", data_dir=tmp_path, machines=(MACHINE,)), clock)
    ) as live:

        def turn(time):
            clock.time = int(time)
            live.advance()
            events.extend(live.commit_alarms().events)

        for time, row in zip(times, rows, strict=True):
            turn(random.integers(clock.time, time))
            block = Block.from_rows("m", np.array([time]), row[None])
            live.ingest(block, block.times + 30)
            turn(time + random.integers(30, 200))

    def without_ids(events):
        return [replace(event, id="", alarm="") for event in events]

    assert without_ids(events) == without_ids(replay(times, rows, page=10_000))


def test_machines_that_wait_for_their_turn_get_the_same_events():
    times, rows = history(0)
    names = [f"m{number}" for number in range(MOST_JUDGED + 2)]
    plain = machine(signal(stale_after_ms=10**9), detection=learning(900))
    engine = Engine(Gateway(name="g", machines=[replace(plain, name=n) for n in names]), START, "r")
    for name in names:
        engine.ingest(Block.from_rows(name, times, rows[:, 1:2]))
    engine.advance(int(times[-1]), MOST_JUDGED)
    first = engine.take_changes().events
    assert engine.behind
    assert {event.machine for event in first} == set(names[:MOST_JUDGED])
    engine.advance(int(times[-1]) + 50, MOST_JUDGED + 2)
    rest = engine.take_changes().events
    assert [e.time for e in rest if e.machine == names[-1]] == [
        e.time for e in first if e.machine == names[0]
    ]
