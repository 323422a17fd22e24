import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.config.settings import Limits, Signal
from offnorm.web.buckets import Buckets
from offnorm.web.signals import Rates, caption
from offnorm_drivers.block import Block


def column(times, values):
    return Block.from_rows("pump", np.array(times, np.int64), np.array(values, float)[:, None])


readings = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(-9999, 9999) | st.just(math.nan)), min_size=1
)


@given(readings, st.integers(1, 9))
def test_each_bucket_holds_the_extremes_of_its_readings_however_it_grew(readings, page):
    buckets = Buckets([0], 0, 1, 16)
    for start in range(0, len(readings), page):
        block = column(*zip(*readings[start : start + page], strict=True))
        buckets.reach(block.times.max())
        buckets.add_readings(block)
    piece = buckets.piece(0, "flow")
    groups = {}
    for time, value in sorted(readings, key=lambda reading: reading[0]):
        groups.setdefault(time // buckets.step, []).append((time, value))
    good = [[v for _, v in group if not math.isnan(v)] or [math.nan] for group in groups.values()]
    assert piece.first.tolist() == [group[0][0] for group in groups.values()]
    assert piece.last.tolist() == [group[-1][0] for group in groups.values()]
    np.testing.assert_array_equal(piece.min, [min(values) for values in good])
    np.testing.assert_array_equal(piece.max, [max(values) for values in good])
    assert sum(piece.bad) == sum(math.isnan(value) for _, value in readings)


def test_other_signals_and_times_are_ignored():
    buckets = Buckets([1], 1000, 1000, 2)
    rows = np.arange(16.0).reshape(4, 4)
    buckets.add_readings(Block.from_rows("pump", np.array([999, 1000, 2999, 3000]), rows))
    assert buckets.piece(1, "flow").max.tolist() == [5, 9]


@pytest.mark.parametrize(
    "values",
    [
        [1e9 + 0.25, 1e9 + 0.5, 1e9 + 1, 1e9 + 2],
        [1.5e-9, 2.5e-9, 0, -3e-9],
        [20.1, 20.2, 20.3, 3e38],
        [5e-324, 1e308, -1e308, 0],
    ],
)
def test_shortening_numbers_keeps_what_tells_them_apart(values):
    buckets = Buckets([0], 0, 1, 4)
    buckets.add_readings(column(range(4), values))
    assert buckets.piece(0, "flow").max == pytest.approx(values, rel=1e-13, abs=0)


def test_a_sampled_range_holds_for_a_while_only():
    buckets = Buckets([0], 0, 10, 6)
    buckets.add_readings(column([0, 20, 30, 40], [5] * 4))
    buckets.add_ranges(*map(np.array, ([10], [0], [4.0], [6.0], [3.0])))
    piece = buckets.piece(0, "flow", hold_ms=20)
    np.testing.assert_array_equal(piece.high, [math.nan, 6, 6, math.nan])
    assert sum(piece.candidates) == 3


def test_a_counter_is_drawn_as_its_rate_through_wrap_reset_and_bad_readings():
    counter = Signal(
        name="parts", units="pcs", counter=True, counter_wrap=1000, limits=Limits(high=9)
    )
    rates = Rates({0: counter})
    first = rates.apply(column([0, 2000, 4000], [980, 990, math.nan]))
    second = rates.apply(column([6000, 8000, 10_000, 12_000], [10, 110, 0, 4]))
    np.testing.assert_array_equal(first.values, [5, math.nan])
    assert second.times.tolist() == [6000, 8000, 12_000]
    assert second.values.tolist() == [5, 50, 2]
    assert (caption(counter).units, caption(counter).high) == ("pcs/s", None)
