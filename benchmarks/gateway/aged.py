"""A data folder as it is after some days: learned baselines and a buffer at its size limit."""

import sqlite3
import time
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from benchmarks.gateway.plant import common_load, healthy
from offnorm.config.load import load_gateway
from offnorm.engine.engine import Engine
from offnorm.store.buffer_writer import BufferWriter
from offnorm.store.state import Checkpoint, StateStore
from offnorm.times import DAY, HOUR, SECOND
from offnorm_drivers.block import Block


def age(config_dir, load=common_load, ago=0, refit_after=None):
    gateway = load_gateway(config_dir)
    gateway.data_dir.mkdir(exist_ok=True)
    now = round(time.time() * SECOND) - ago
    learn(gateway, now, _fill_buffer(gateway, now), load, refit_after)


def learn(gateway, now, last_chunk, load=common_load, refit_after=None):
    # The machines are alike, so one learns for all. A baseline has its full size after two days.
    first, random = gateway.machines[0], np.random.default_rng(2)
    engine = Engine(replace(gateway, machines=(first,)), now - 2 * DAY, "aged")
    for start in range(now - 2 * DAY, now, HOUR):
        times = np.arange(start, start + HOUR, SECOND)
        rows = healthy(random, len(times), load(times / SECOND)).astype(float)
        engine.ingest(Block.from_rows(first.name, times, rows))
        engine.finish()
    monitor = engine.monitors[first.name]
    if refit_after:
        _bring_refit_forward(monitor._learned._checks, refit_after)
    checkpoint = Checkpoint(last_chunk, *monitor.save(now))
    with closing(StateStore(gateway.data_dir)) as state:
        state.commit(checkpoints=[(machine.name, checkpoint) for machine in gateway.machines])


def _bring_refit_forward(checks, after):
    """As if the last fit were a day old. The next takes all samples, which are near their most."""
    sampling = checks.relations.samples.state
    sampling.committed, sampling.ripe = (sampling.age - DAY, 0), sampling.filled
    checks.room[:] = after / SECOND


def _fill_buffer(gateway, now):
    """A packed chunk of each machine, copied with earlier times until retention has to delete."""
    random, period = np.random.default_rng(3), 160 * SECOND
    with closing(BufferWriter(gateway.data_dir, gateway.storage)) as buffer:
        buffer.configure(gateway.machines, gateway.storage)
        for machine in gateway.machines:
            times = np.arange(now - period, now, SECOND)
            rows = healthy(random, len(times)).astype(float)
            buffer.add(Block.from_rows(machine.name, times, rows))
        buffer.commit(0)
    with closing(sqlite3.connect(gateway.data_dir / "readings.db")) as db, db:
        db.execute("PRAGMA journal_mode = OFF")
        rows = db.execute("SELECT layout, band, first, last, body FROM chunks").fetchall()
        db.execute("DELETE FROM chunks")
        earlier = gateway.storage.max_bytes // sum(len(row[-1]) for row in rows) * period
        full = (gateway.storage.max_bytes - 8 * 2**20) // 4096
        while db.execute("PRAGMA page_count").fetchone()[0] < full:
            earlier -= period
            db.executemany(
                "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, 0, ?)",
                [
                    (layout, kind, first - earlier, last - earlier, body)
                    for layout, kind, first, last, body in rows
                ],
            )
        return db.execute("SELECT max(id) FROM chunks").fetchone()[0]
