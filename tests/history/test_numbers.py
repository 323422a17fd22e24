import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.errors import InputError
from offnorm.history.cells import Cells
from offnorm.history.numbers import NumberColumn, NumberReader, Spelling
from tests.history.samples import column, table


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "-0,25", "1,5E3", ",5"], [1.5, -0.25, 1500, 0.5]),
        (["1.234,5", "1.234", "999"], [1234.5, 1234, 999]),
        (["1,234.5", "1,234", "1,234,567"], [1234.5, 1234, 1234567]),
        (["1\u00a0234,5", "1 234", "1'234,5"], [1234.5, 1234, 1234.5]),
        (["1,234", "0,234"], [1.234, 0.234]),
        (["\u22121.5", "1.5-", "(1.5)", "+1.5", "\uff11.5"], [-1.5, -1.5, -1.5, 1.5, 1.5]),
        (["+ 20.5", "-  1.25", "-"], [20.5, -1.25, None]),
        (["TRUE", "false"], [1, 0]),
        (["On", "Off", "Bad"], [1, 0, None]),
        (["21.5", "OFF", "ON"], [21.5, None, None]),
        (["1.5 kW", "2.5 kW", "3.5 MW", "310 W", "7 V"], [1.5, 2.5, 3500, 0.31, None]),
        (["950", "1.05 K", "1.2 K", "2 Mil"], [950, 1050, 1200, 2e6]),
        (["293 K", "294.5 K"], [293, 294.5]),
        (["40 s", "50 s", "1.5 min"], [40, 50, 90]),
        (["1", "2", "3", "404 Error", "1_0", "1.2.3"], [1, 2, 3, None, None, None]),
        (["7", "Bad", "I/O Timeout", "#DIV/0!", "NaN", "inf", "1e999"], [7, *[None] * 6]),
        (["7", "", " ", "8"], [7, 8]),
    ],
)
def test_cells(read, cells, values):
    assert read(column(cells)).values("x") == values


@pytest.mark.parametrize(("proof", "value"), [("0,5", 1234), ("0.5", 1.234)])
def test_the_last_row_may_settle_the_mark(read, proof, value):
    assert read(column(["1.234"] * 1200 + [proof])).values("x") == [value] * 1200 + [0.5]


def test_other_columns_settle_the_mark(read):
    assert set(read(table("time;a;b", "{t:%F %T};1.450;20,5")).values("a")) == {1450}


def test_a_point_is_decimal_between_commas(read):
    assert read(column(["1.450"], ",")).values("x") == [1.45]


def test_a_garbled_cell_does_not_unsettle_the_point(read):
    found = read(column(["1.25", "5.131", "1.402.123"], ","))
    assert found.values("x")[:2] == [1.25, 5.131]


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.45), (".", 1450)])
def test_an_open_mark_is_asked_for(read, decimal, value):
    lines = column(["980", "1,450"])
    with pytest.raises(InputError, match=r'line 3: "1,450" may hold .* --decimal comma'):
        read(lines)
    assert read(lines, decimal=decimal).values("x") == [980, value]


@pytest.mark.parametrize(("cell", "before"), [("I/O Timeout", [None] * 1200), ("", [])])
def test_a_column_may_begin_with_no_numbers(read, cell, before):
    found = read(column([cell] * 1200 + ["2,5"]))
    assert found.values("x") == [*before, 2.5]
    assert ('Bad readings: 1,200, such as "I/O Timeout"' in found.notes) == bool(before)


def test_a_number_among_remarks_makes_no_signal(read):
    lines = table("time,heat,note", "{t:%F %T},{heat},checked at {t:%H%M}")
    lines[5] = lines[5].partition("checked")[0] + "7"
    found = read(lines)
    assert list(found.units) == ["heat"]
    assert 'for want of numbers: "note"' in found.notes


def numbers_in(cells, decimal=None):
    zeros = np.zeros(len(cells), np.int64)
    reader = NumberReader([NumberColumn(Spelling(decimal))])
    return reader.read(Cells.of(cells), zeros, zeros)[0].tolist()


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_any_value_reads_back_exactly(values, mark):
    cells = [repr(value).replace(".", mark) for value in values]
    assert numbers_in(cells) == values


CELLS = st.text("0123456789.,-+e %()'_\n", max_size=8) | st.from_regex(
    r"-?[0-9]{1,18}[.,][0-9]{0,18}(e-?[0-9]{1,3})?", fullmatch=True
)


@given(st.lists(CELLS, min_size=1), st.sampled_from([None, ".", ","]))
def test_a_cell_means_the_same_among_any_neighbours(cells, decimal):
    alone = [NumberColumn(Spelling(decimal)).read(cell, 0, 0, 1) for cell in cells]
    # Twice, as the first cell with each kind of mark is read alone in any case.
    np.testing.assert_array_equal(numbers_in(cells * 2, decimal), alone * 2)
