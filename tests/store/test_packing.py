"""Whoever reads cannot tell which commits have been packed."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from offnorm.config.settings import MEBIBYTE, Storage
from offnorm.store import packing
from offnorm.store.buffer import LATEST, BufferReader
from offnorm.store.chunks import Kind
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from offnorm_drivers.block import Block
from tests.alarms.rig import START, machine, signal
from tests.store.test_buffer import exported, store, writer
from tests.support.bands import steady_band


@pytest.fixture
def short_packs(monkeypatch):
    monkeypatch.setattr(packing, "PACK_COMMITS", 4)


def kinds(folder):
    with closing(sqlite3.connect(folder / "readings.db")) as db:
        return [kind for (kind,) in db.execute("SELECT band FROM chunks ORDER BY id")]


def poll(buffer, width, commits, since=0):
    """Scaled 16-bit readings with a count of noise, ten polls to a commit, and their bands."""
    random = np.random.default_rng(since)
    levels, divisors = random.uniform(0, 30_000, width), random.choice([1, 10, 100], width)
    for commit in range(since, since + commits):
        times = START + (10 * commit + np.arange(10)) * SECOND + random.integers(0, 20, 10)
        if commit % 6 == 0:
            low, high = random.normal([levels - 4, levels + 4], 0.1) / divisors
            buffer.add_ranges("m", steady_band(times[0], low, high))
        rows = np.rint(random.normal(levels, 1, (10, width))) / divisors
        store(buffer, times, rows, uptime=(commit + 1) * 10 * SECOND)


def names(width):
    return [f"s{n}" for n in range(width)]


@pytest.mark.parametrize(("width", "commits"), [(10, 2500), (100, 400)])
def test_the_whole_file_takes_little_for_a_scaled_reading(tmp_path, width, commits):
    with closing(writer(tmp_path, names(width))) as buffer:
        poll(buffer, width, commits)
    assert (tmp_path / "readings.db").stat().st_size < 1.2 * buffer.stored


@pytest.mark.usefixtures("short_packs")
def test_a_backlog_begins_at_its_commit_within_a_pack(tmp_path):
    buffer, ids = writer(tmp_path, "a"), []
    for commit in range(10):
        buffer.add_ranges("m", steady_band(commit, [0], [1]))
        if commit == 5:
            buffer.commit(0)
        store(buffer, [100 - commit], [[commit]])  # a step back in time ends a page
        ids.append(buffer.last_chunk)
    assert kinds(tmp_path) == [Kind.PACKED] * 2 + [Kind.FRESH] * 3
    with BufferReader(tmp_path) as reader:
        for done, through in enumerate(ids[:-1]):
            pages = reader.backlogs([machine(signal("a"))], {"m": through})["m"]
            assert [(*page.values, last) for page, last in pages] == [*enumerate(ids)][done + 1 :]
        assert reader.ranges("m", [0], 0, LATEST)["time"].tolist() == list(range(10))


@pytest.mark.usefixtures("short_packs")
def test_a_slow_reader_misses_nothing_that_is_packed_meanwhile(tmp_path):
    buffer, many = writer(tmp_path, "a"), packing.PACK_READINGS
    store(buffer, np.arange(many), np.ones((many, 1)))
    for time in range(many, many + 3):
        store(buffer, [time], [[2]])
    with BufferReader(tmp_path) as reader:
        pages = reader.blocks("m")
        first = next(pages)
        store(buffer, [many + 3], [[3]])
        assert kinds(tmp_path) == [Kind.PACKED] * 2
        assert Block.join([first, *pages]).values.sum() == many + 6


@pytest.mark.usefixtures("short_packs")
def test_a_damaged_commit_is_not_packed_and_takes_no_other_with_it(tmp_path):
    buffer = writer(tmp_path, "a")
    for time in range(8):
        store(buffer, [time], [[time]])
        with closing(sqlite3.connect(tmp_path / "readings.db")) as db, db:
            db.execute("UPDATE chunks SET body = zeroblob(length(body)) WHERE id = 2")
    assert exported(tmp_path)[1:] == list("0234567")
    assert Kind.PACKED in kinds(tmp_path)


@pytest.mark.usefixtures("short_packs")
def test_packing_keeps_no_reading_long_past_its_age(tmp_path):
    buffer = writer(tmp_path, "a", keep_ms=DAY)
    for hour in range(0, 40, 4):
        store(buffer, [hour * HOUR], [[hour]], uptime=hour * HOUR)
    assert exported(tmp_path)[1] == "12"


def test_many_machines_take_turns_and_all_are_packed(tmp_path):
    machines = [machine(signal("a"), name=f"m{n}") for n in range(40)]
    buffer, rows = writer(tmp_path), np.ones((1000, 1))
    buffer.configure(machines, Storage())
    for commit in range(20):
        for one in machines:
            buffer.add(Block.from_rows(one.name, 1000 * commit + np.arange(1000), rows))
        buffer.commit(0)
    assert kinds(tmp_path).count(Kind.PACKED) == 40
    with BufferReader(tmp_path) as reader:
        assert {sum(map(len, reader.blocks(one.name))) for one in machines} == {20_000}


def test_the_outlook_foretells_how_far_back_a_full_buffer_goes(tmp_path):
    buffer = writer(tmp_path, names(100), max_bytes=MEBIBYTE)
    poll(buffer, 100, 100)
    early = buffer.outlook()
    assert (early.bound, early.held_ms) == ("max_size", pytest.approx(1000 * SECOND, abs=MINUTE))
    poll(buffer, 100, 1500, since=100)
    with BufferReader(tmp_path) as reader:
        held = START + 16_000 * SECOND - next(reader.blocks("m")).times[0]
    assert held < 15_000 * SECOND
    assert buffer.outlook().held_ms == pytest.approx(held, abs=MINUTE)
    assert early.holds_ms == pytest.approx(held, rel=0.2)
