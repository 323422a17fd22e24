import random
from datetime import timedelta

import pytest

from tests.history.samples import CLEAN, START, column, ms, stamped, table

HEADER, *BODY = table()


def at_seconds(seconds):
    return stamped(f"{START + timedelta(seconds=second):%F %T}" for second in seconds)


def seconds_of(found):
    return [(time - ms(START)) // 1000 for time in found.times("x")]


def test_newest_first(read):
    found = read([HEADER, *reversed(BODY)])
    assert found.readings == CLEAN
    assert "newest first" in found.notes


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_rows_are_sorted(read, seed):
    header, *rows = lines = column(range(300))
    found = read([header, *random.Random(seed).sample(rows, len(rows))])
    assert found.readings == read(lines).readings
    assert "sorted" in found.notes


@pytest.mark.parametrize("parts", ["bac", "acb", "cba", "bca"])
def test_parts_joined_in_the_wrong_order_are_sorted(read, parts):
    header, *rows = lines = column(range(300), step=1)
    joined = [row for part in parts for row in rows[100 * "abc".index(part) :][:100]]
    assert read([header, *joined]).readings == read(lines).readings


def test_a_clock_that_steps_back_keeps_the_order_of_the_file(read):
    found = read(at_seconds([*range(100), *range(60, 120)]))
    assert found.values("x") == list(range(160))
    assert seconds_of(found) == [*range(100), *[99] * 40, *range(100, 120)]
    assert "Time steps back in 39 rows (first at line 102)" in found.notes


def test_repeated_times_are_all_kept(read):
    found = read(at_seconds([0, 1, *[2] * 30, 3]))
    assert found.values("x") == list(range(33))
    assert "Time repeats in 29 rows" in found.notes


@pytest.mark.parametrize("leap", [3600, -3600, 86_400])
def test_a_wild_time_is_judged_in_its_place(read, leap):
    found = read(at_seconds([*range(50), 50 + leap, *range(51, 100)]))
    assert found.values("x") == list(range(100))
    assert seconds_of(found) == [*range(50), 49, *range(51, 100)]
    assert "Wild time in 1 row (line 52)" in found.notes


@pytest.mark.parametrize("row", [0, 50, 99])
@pytest.mark.parametrize("days", [-19_786, -10, 10, 30_000])
def test_a_row_from_another_era_is_skipped(read, row, days):
    seconds = list(range(100))
    seconds[row] += days * 86_400
    found = read(at_seconds(seconds))
    assert seconds_of(found) == [second for second in range(100) if second != row]
    assert f"Skipped 1 row (line {row + 2}): dated far" in found.notes


def test_rows_after_a_long_stop_are_kept(read):
    seconds = [*range(500), *range(5 * 86_400, 5 * 86_400 + 3)]
    found = read(at_seconds(seconds))
    assert seconds_of(found) == seconds
    assert "The longest gap is 5d, before line 502" in found.notes
