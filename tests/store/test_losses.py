"""The buffer tells readings that it has lost from those that never were."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from offnorm.store import packing, retention
from offnorm.store.buffer import BufferReader
from offnorm.store.room import Disk
from offnorm.times import DAY, HOUR
from tests.store.test_buffer import store, writer


def losses(folder):
    with BufferReader(folder) as reader:
        return reader.losses("m", 0, 100 * DAY)


@pytest.mark.parametrize("seed", range(6))
def test_a_reading_is_either_kept_or_noted_as_lost(tmp_path, seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(packing, "PACK_COMMITS", 1 + seed % 3)
    monkeypatch.setattr(retention, "MOST_SPARED", 4)
    times, alarms = HOUR * np.arange(1, 200), HOUR * random.integers(1, 200, 12)
    for run in np.array_split(times, 3):
        with closing(writer(tmp_path, "a", keep_ms=2 * DAY)) as buffer:
            for alarm in alarms.tolist():
                buffer.retention.keep_around("m", alarm)
            for time in run.tolist():
                store(buffer, [time], [[1]], uptime=time - int(run[0]))
    with BufferReader(tmp_path) as reader:
        kept = np.isin(times, np.concatenate([page.times for page in reader.blocks("m")]))
    spans = losses(tmp_path)
    assert [any(first <= time <= last for first, last in spans) for time in times] == list(~kept)
    assert 1 < len(spans) <= 5


def test_what_a_full_disk_refused_is_lost_and_an_outage_is_not(tmp_path, monkeypatch):
    with closing(writer(tmp_path, "a")) as buffer:
        for time in (1, 2, 3, 4, 900):
            free = 0 if time in (2, 3) else 2**40
            monkeypatch.setattr(Disk, "under", lambda *_, free=free: Disk(free, 2**20))
            store(buffer, [time], [[1]])
    assert losses(tmp_path) == [(2, 3)]


def test_all_before_a_file_that_was_started_again_is_lost(tmp_path):
    with closing(writer(tmp_path, "a")) as buffer:
        store(buffer, [10], [[1]])
        assert losses(tmp_path) == []
        (tmp_path / "readings.db").unlink()
        store(buffer, [20], [[1]])
    assert losses(tmp_path) == [(0, 20)]


def test_what_went_before_losses_were_noted_is_lost(tmp_path):
    with closing(writer(tmp_path, "a")) as buffer:
        store(buffer, [10], [[1]])
        store(buffer, [20], [[1]])
    with closing(sqlite3.connect(tmp_path / "readings.db")) as db:
        db.executescript("DROP TABLE losses; DELETE FROM chunks WHERE first = 10")
    assert losses(tmp_path) == [(0, 20)]
    with closing(writer(tmp_path, "a")) as buffer:
        store(buffer, [30], [[1]])
    assert losses(tmp_path) == [(0, 20)]
