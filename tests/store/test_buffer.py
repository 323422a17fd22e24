import io
import re
import shutil
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest

from offnorm.config.settings import MEBIBYTE, Machine, Signal, Storage
from offnorm.errors import InputError
from offnorm.export import write_csv
from offnorm.store.buffer import BufferReader
from offnorm.store.buffer_writer import BufferWriter
from offnorm.times import DAY, HOUR
from offnorm_drivers.block import Block
from offnorm_drivers.modbus.settings import ModbusPoint
from tests.alarms.rig import START, machine, signal
from tests.support.bands import steady_band


def writer(folder, names="ab", **storage):
    buffer = BufferWriter(folder, Storage(**storage))
    buffer.configure([machine(*map(signal, names))], Storage(**storage))
    return buffer


def store(buffer, times, rows, uptime=0):
    buffer.add(Block.from_rows("m", np.array(times), np.array(rows, float)))
    buffer.commit(uptime)


def exported(folder, **span):
    output = io.StringIO()
    with BufferReader(folder) as reader:
        write_csv([c.name for c in reader.columns("m")], reader.blocks("m", **span), output)
    header, *rows = output.getvalue().splitlines()
    return [header] + [row.partition(",")[2] for row in rows]


def test_export_is_exact_for_wide_integers_and_empty_where_bad(tmp_path):
    exact = [2**64 - 1, -(2**53) - 1]
    residues = np.array([n - int(float(n)) for n in exact], np.int16)
    buffer = writer(tmp_path)
    buffer.add(Block("m", np.array([1, 1]), np.arange(2), np.array(exact, float), residues))
    store(buffer, [2, 3, 3], [(2**32 - 1, 0.1), (np.nan, 1e300), (1, 2)])
    assert exported(tmp_path)[1:] == [f"{exact[0]},{exact[1]}", "4294967295,0.1", ",1e+300", "1,2"]


def test_export_keeps_formulas_as_text(tmp_path):
    store(writer(tmp_path, ["=1+1", "a,b"]), [1], [(-1, 2)])
    assert exported(tmp_path) == ['timestamp,\'=1+1,"a,b"', "-1,2"]


@pytest.mark.parametrize("name", ["a;=2+3;b", "a; @b", 'a;"+1', "a,-1", "a|=1"])
def test_no_way_of_splitting_a_name_gives_a_formula(tmp_path, name):
    store(writer(tmp_path, [name]), [1], [(1,)])
    cells = re.split("[;,|]", exported(tmp_path)[0])
    assert not any(cell.lstrip('" ').startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize(
    ("versions", "lines"),
    [
        ([("bar", 1), ("kPa", 100)], ["timestamp,p,p (bar)", ",0", "1,"]),
        ([("bar", 1), ("kPa", 100), ("bar", 1)], ["timestamp,p,p (kPa)", "0,", ",1", "2,"]),
        ([("", 1), ("", 100)], ["timestamp,p,p (earlier)", ",0", "1,"]),
        ([("", 1), ("bar", 1), ("bar", 1.02)], ["timestamp,p,p (earlier)", ",0", "1,", "2,"]),
        ([("", 1), ("bar", 1)], ["timestamp,p", "0", "1"]),
    ],
)
def test_readings_in_other_units_get_a_column_of_their_own(tmp_path, versions, lines):
    buffer = writer(tmp_path)
    for time, (units, scale) in enumerate(versions):
        pressure = Signal(name="p", units=units, point=ModbusPoint(address=0, scale=scale))
        buffer.configure([Machine(name="m", signals=(pressure,))], Storage())
        store(buffer, [time], [(time,)])
    assert exported(tmp_path) == lines
    with BufferReader(tmp_path) as reader:
        holder = lines[0].split(",")[1 + lines[1].split(",").index("0")]
        assert reader.names_at("m", 0) == {"p": holder}


def test_late_readings_are_merged_in_order_across_pages(tmp_path):
    buffer = writer(tmp_path, "a")
    for start in (0, 30_000, 15_001):
        times = np.arange(start, start + 30_000, 2)
        store(buffer, times, times[:, None])
    values = [int(row) for row in exported(tmp_path)[1:]]
    assert len(values) == 45_000
    assert values == sorted(values)
    assert exported(tmp_path, since=20_000, until=20_002)[1:] == ["20000", "20001", "20002"]


def test_values_stay_with_their_signal_when_the_config_changes(tmp_path):
    store(writer(tmp_path, "ab"), [1], [(1, 2)])
    buffer = writer(tmp_path, "cb")
    buffer.add_ranges("m", steady_band(2, [1, 2], [3, 4], [0, 5]))
    store(buffer, [2], [(3, 4)])
    assert exported(tmp_path) == ["timestamp,c,b,a", ",2,1", "3,4,"]
    with BufferReader(tmp_path) as reader:
        ranges = reader.ranges("m", [1, 2], 0, 9)
        [(backlog, _)] = reader.backlogs([machine(signal("b"))], {"m": 0})["m"]
    assert ranges[["time", "signal", "low", "high", "candidates"]].tolist() == [(2, 1, 2, 4, 5)]
    assert backlog.values.tolist() == [2, 4]


def test_age_is_running_time_so_no_clock_step_purges(tmp_path):
    buffer = writer(tmp_path, "a", keep_ms=DAY)
    store(buffer, [1000], [[1]], uptime=0)
    store(buffer, [START], [[2]], uptime=20 * HOUR)
    assert exported(tmp_path)[1:] == ["1", "2"]
    restarted = writer(tmp_path, "a", keep_ms=DAY)
    restarted.commit(0)
    store(restarted, [START + 1], [[3]], uptime=5 * HOUR)
    assert exported(tmp_path)[1:] == ["2", "3"]


def test_the_files_stay_within_their_bytes_and_shrink_to_a_lower_bound(tmp_path):
    random = np.random.default_rng(0)
    for run, most in enumerate((2 * MEBIBYTE, MEBIBYTE)):
        buffer = writer(tmp_path, max_bytes=most)
        for commit in range(run * 400, run * 400 + 400):
            store(buffer, np.arange(500) + commit * 500, random.normal(size=(500, 2)))
        assert most / 2 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= most
        with BufferReader(tmp_path) as reader:
            assert list(reader.blocks("m"))[-1].times[-1] == commit * 500 + 499
        buffer.close()


def test_nothing_is_written_into_the_last_free_space(tmp_path):
    buffer = writer(tmp_path, min_free_bytes=2**62)
    store(buffer, [1], [(1, 2)])
    assert (buffer.stored, buffer.dropped) == (0, 2)
    assert "nearly full" in buffer.problem


def test_a_damaged_file_is_set_aside_and_storing_resumes(tmp_path):
    (tmp_path / "readings.db").write_text("not a database " * 100)
    buffer = writer(tmp_path)
    store(buffer, [1], [(1, 2)])
    store(buffer, [2], [(3, 4)])
    assert buffer.set_aside_as.read_text().startswith("not a database")
    assert (buffer.problem, exported(tmp_path)[1:]) == (None, ["3,4"])


def test_a_damaged_chunk_gives_no_value(tmp_path):
    buffer = writer(tmp_path)
    store(buffer, [1], [(1, 2)])
    store(buffer, [2], [(3, 4)])
    with sqlite3.connect(tmp_path / "readings.db") as db:
        body = bytearray(db.execute("SELECT body FROM chunks WHERE id = 1").fetchone()[0])
        body[len(body) // 2] ^= 1
        db.execute("UPDATE chunks SET body = ? WHERE id = 1", [body])
    assert exported(tmp_path)[1:] == ["3,4"]


def test_a_newer_format_is_refused_untouched(tmp_path):
    path = tmp_path / "readings.db"
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    for use in (lambda: writer(tmp_path).commit(0), lambda: BufferReader(tmp_path)):
        with pytest.raises(InputError, match="newer offnorm"):
            use()
    assert path.read_bytes() == before


def test_a_deleted_file_is_started_again(tmp_path):
    buffer = writer(tmp_path)
    store(buffer, [1], [(1, 2)])
    (tmp_path / "readings.db").unlink()
    store(buffer, [2], [(3, 4)])
    assert exported(tmp_path)[1:] == ["3,4"]


def test_on_a_small_disk_the_buffer_stops_growing_before_it_causes_an_alarm(tmp_path, monkeypatch):
    def small_disk(_):
        used = sum(file.stat().st_size for file in tmp_path.iterdir())
        return SimpleNamespace(total=2 * MEBIBYTE, free=2 * MEBIBYTE - used)

    monkeypatch.setattr(shutil, "disk_usage", small_disk)
    buffer, random = writer(tmp_path), np.random.default_rng(0)
    for commit in range(400):
        store(buffer, np.arange(500) + commit * 500, random.normal(size=(500, 2)))
        assert buffer.problem is None
    assert 100 * 500 < len(exported(tmp_path)) < 300 * 500
