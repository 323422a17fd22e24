"""Hours and weeks of the daemon's own engine and stores, on a clock that does not wait."""

import os
import time
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from benchmarks.gateway import aged, meter
from benchmarks.gateway.plant import NOISE, SIGNALS, common_load, healthy, machine_files
from offnorm.config.load import load_gateway
from offnorm.config.settings import Gateway, Machine, Signal
from offnorm.daemon.recorder import Recorder
from offnorm.store.history import AlarmHistory
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from offnorm_drivers.block import Block
from tests.support.clock import VirtualClock
from tests.support.daemon import Daemon


def live_through(recorder, clock, length, step, rows_for):
    for _ in range(length // step):
        times = np.arange(clock.time + SECOND, clock.time + step + 1, SECOND)
        clock.time += step
        for name in recorder.engine.monitors:
            recorder.ingest(Block.from_rows(name, times, rows_for(times).astype(float)))
        recorder.engine.advance(clock.time)
        recorder.work()
        recorder.commit_alarms()


def flash(folder):
    """Two hours of 1,000 signals, so that retention deletes and baselines are saved."""
    config = Daemon(folder, machine_files([502] * 10)).config
    aged.age(config)
    gateway, clock = load_gateway(config), VirtualClock(round(time.time() * SECOND))
    random, step = np.random.default_rng(5), gateway.storage.commit_every_ms

    def rows_for(times):
        return healthy(random, len(times), common_load(times / SECOND))

    with closing(Recorder(gateway, clock)) as recorder:
        live_through(recorder, clock, 10 * MINUTE, step, rows_for)
        os.sync()
        before, stored = meter.bytes_written(os.getpid()), recorder.buffer.stored
        live_through(recorder, clock, 2 * HOUR, step, rows_for)
        written, readings = (
            meter.bytes_written_since(os.getpid(), before),
            recorder.buffer.stored - stored,
        )
    assert readings == 2 * 3600 * 10 * SIGNALS
    return {"bytes_written_per_reading": round(written / readings, 1)}


def month(folder):
    """20 signals at 1 Hz with a fault each day, under the default retention of 14 days."""
    signals = tuple(Signal(name=f"signal_{n}", period_ms=SECOND) for n in range(20))
    gateway = Gateway(name="g", data_dir=folder, machines=(Machine(name="m", signals=signals),))
    gateway = replace(gateway, storage=replace(gateway.storage, commit_every_ms=5 * MINUTE))
    clock, random, by_day = VirtualClock(20_000 * DAY), np.random.default_rng(6), {}

    def rows_for(times):
        rows = healthy(random, len(times))[:, :20]
        faulty = (times > 20_002 * DAY) & (times % DAY < 10 * MINUTE)
        rows[faulty, times[0] // DAY % 20] += 30 * NOISE[times[0] // DAY % 20]
        return rows

    with closing(Recorder(gateway, clock)) as recorder:
        for day in range(1, 31):
            live_through(recorder, clock, DAY, 5 * MINUTE, rows_for)
            if day % 5 == 0:
                disk = sum(file.stat().st_size for file in folder.iterdir())
                by_day[day] = {
                    "rss_mib": meter.rss_mib(os.getpid()),
                    "disk_mib": round(disk / 2**20),
                }
    with AlarmHistory(folder) as history:
        return {"by_day": by_day, "alarms": len(history.alarms())}
