"""The real daemon's start after a crash that came just before its baselines were to be saved.

Each machine's daily fit of its relations falls in the hours that are judged again.
"""

import sqlite3
import time
from contextlib import ExitStack, closing

import numpy as np

from benchmarks.gateway import aged, meter
from benchmarks.gateway.live import ONE_CORE
from benchmarks.gateway.long_runs import live_through
from benchmarks.gateway.plant import healthy, machine_files
from offnorm.checks import saved
from offnorm.config.load import load_gateway
from offnorm.daemon.recorder import CHECKPOINT_MS, Recorder
from offnorm.engine.learned import Notes
from offnorm.times import SECOND
from tests.support.clock import VirtualClock
from tests.support.daemon import Daemon
from tests.support.waiting import wait_until


def measure(plant, broker, folder, seconds, conditions):
    files = machine_files(plant.ports, conditions=conditions)
    daemon = Daemon(folder, files, f'[uplink]\nurl = "{broker.url}"\n')
    with ExitStack() as running:
        running.callback(daemon.reboot)
        running.callback(daemon.kill)
        last_chunk = _run_until_killed(daemon.config, plant.load)
        fitted_to = _samples_fitted(daemon.data_dir)
        began = time.monotonic()
        pid = daemon.start(wait=False, command=ONE_CORE).process.pid
        # Each machine's baselines are saved as soon as it has caught up.
        wait_until(lambda: _saved_through(daemon.data_dir) >= last_chunk, "the catch-up", 300)
        figures = {
            "caught_up_s": round(time.monotonic() - began, 1),
            "cpu_s": round(meter.cpu_seconds(pid), 1),
        }
        figures["refits"] = int(np.not_equal(fitted_to, _samples_fitted(daemon.data_dir)).sum())
        time.sleep(seconds)  # what the catch-up leaves behind may add to a later peak
        status = daemon.status()
        figures["peak_rss_mib"] = meter.peak_rss_mib(pid)
        daemon.stop()
    counts = [source.counts for machine in status.machines for source in machine.sources]
    return figures | {
        "missed_polls": sum(count["skipped_polls"] + count["failed_polls"] for count in counts),
        "false_events": len(daemon.committed()),
    }


def _run_until_killed(config, load):
    """Gives the last chunk of readings."""
    clock = VirtualClock(round(time.time() * SECOND) - CHECKPOINT_MS)
    aged.age(config, load, ago=CHECKPOINT_MS, refit_after=CHECKPOINT_MS // 2)
    gateway, random = load_gateway(config), np.random.default_rng(7)

    def rows_for(times):
        return healthy(random, len(times), load(times / SECOND))

    with closing(Recorder(gateway, clock)) as recorder:  # closing saves nothing
        live_through(recorder, clock, CHECKPOINT_MS, gateway.storage.commit_every_ms, rows_for)
        return recorder.buffer.last_chunk


def _saved_through(data_dir):
    return min(_of_baselines(data_dir, "through"))


def _samples_fitted(data_dir):
    parts = (saved.unpack(detector)[1:] for detector in _of_baselines(data_dir, "detector"))
    return [saved.decode(*part, Notes)[0].sampling.kept for part in parts]


def _of_baselines(data_dir, column):
    with closing(sqlite3.connect(f"file:{data_dir}/state.db?mode=ro", uri=True)) as db:
        return [row[0] for row in db.execute(f"SELECT {column} FROM baselines ORDER BY machine")]
