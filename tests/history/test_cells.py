"""Cells that are read many at once mean what each would mean alone."""

import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offnorm.history.cells import Cells, distinct
from offnorm.history.stamps import NO_DAY, StampReader
from offnorm.history.text import TextFile

CELL = st.text('ab ;"ü', max_size=4) | st.text("ab ;", max_size=3).map('"{}"'.format)
STAMP = st.from_regex(
    r"(2024-03-0[12]T|3/1/24 |20240301 ?)(0?[09]|12|2[345])[:.]?[056]?[09]"
    r"([:.]?[056]?[01]([.,:][0-9]{1,4})?)?(Z| PM|\+01:[03]0)?",
    fullmatch=True,
)


@given(st.lists(st.lists(CELL, max_size=4).map(";".join), min_size=1))
def test_rows_are_those_of_the_csv_module(lines):
    text = "\n".join(lines) + "\n"
    pages = TextFile(io.BytesIO(text.encode()), "utf-8").pages(";", 1)
    wanted = csv.reader(io.StringIO(text), delimiter=";", skipinitialspace=True)
    assert [row for page in pages for _, row in page.rows(1)] == [row or [""] for row in wanted]


@given(st.lists(st.text("a\0", max_size=10) | st.text("ab", min_size=9, max_size=9), min_size=1))
def test_alike_cells_are_found_and_no_others(texts):
    firsts, kinds = distinct([Cells.of(texts).chars()])
    assert firsts.tolist() == [texts.index(text) for text in dict.fromkeys(texts)]
    assert [texts[at] for at in firsts[kinds]] == texts


def test_long_cells_that_differ_only_at_their_ends_are_not_alike():
    _, kinds = distinct([Cells.of(["a" * 500 + "1", "a" * 500 + "2"]).chars()])
    assert kinds.tolist() == [0, 1]


def stamps_in(texts):
    reader, lines = StampReader(None), np.arange(len(texts))
    days, clocks = reader.read({0: Cells.of(texts)}, 0, lambda columns: columns[0], lines)
    return [
        day != NO_DAY and (reader.days[day].text, reader.days[day].zone, clock)
        for day, clock in zip(days, clocks, strict=True)
    ]


@given(STAMP, st.lists(st.tuples(st.integers(8, 24), st.sampled_from("01569"))))
def test_a_time_means_the_same_among_any_neighbours(first, changes):
    texts = [first, *(first[:at] + digit + first[at + 1 :] for at, digit in changes)]
    assert stamps_in(texts) == [stamps_in([text])[0] for text in texts]


def test_the_day_of_a_date_is_not_taken_for_minutes():
    assert stamps_in(["2024-03-11", "2024-03-12"]) == [("2024-03-11", "", 0), ("2024-03-12", "", 0)]
