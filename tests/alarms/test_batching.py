"""A replay predicts the field only if events do not depend on how readings are batched."""

import numpy as np
import pytest

from offnorm.config.settings import Gateway, Limits, Running
from offnorm.engine.engine import Engine
from offnorm_drivers.block import Block
from tests.alarms.rig import START, Rig, learning, machine, signal

MACHINE = machine(
    signal("a", period_ms=None, limits=Limits(high=52.2, low=40)),
    signal("b", period_ms=None, limits=Limits(high=60, only_running=True)),
    signal("speed", period_ms=None),
    detection=learning(900, running=Running(signal="speed", above=10, settle_ms=20_000)),
)


def history(seed):
    random = np.random.default_rng(seed)
    gaps = random.choice([1000, 3000, 7000, 90_000], 1500, p=[0.7, 0.2, 0.095, 0.005])
    rows = random.normal(50, 1, (1500, 3))
    rows[random.random(rows.shape) < 0.05] = np.nan
    rows[900:960, 1] += 40
    rows[1100:1150, 0] = np.nan
    rows[1300:1340, 1:] = 90, 0
    return START + np.cumsum(gaps), rows


def replay(times, rows, page):
    engine = Engine(Gateway(name="g", machines=(MACHINE,)), START, "first")
    for at in range(0, len(times), page):
        engine.ingest(Block.from_rows("m", times[at : at + page], rows[at : at + page]))
        engine.advance(int(times[at : at + page][-1]), punctual=True)
    engine.finish()
    return engine.take_events()


@pytest.mark.parametrize("seed", range(3))
def test_page_size_changes_no_event(seed):
    whole = replay(*history(seed), page=10_000)
    assert {event.kind for event in whole} >= {"anomaly", "limit", "no_data"}
    assert replay(*history(seed), page=1) == whole
    assert replay(*history(seed), page=37) == whole


def test_live_running_reaches_the_same_decisions():
    times, rows = history(0)
    rig = Rig(MACHINE)
    for gap, row in zip(np.diff(times, prepend=START), rows, strict=True):
        rig.feed([row], period=gap / 1000)

    def decisions(events):
        return sorted((e.kind, e.since, e.event, e.message) for e in events)

    assert decisions(rig.events) == decisions(replay(times, rows, page=10_000))
