import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.config.settings import Limits, Signal
from offnorm.signals.charts import Charts, Samples
from offnorm.web.buckets import Buckets, piece
from offnorm.web.closeups import Closeups
from offnorm.web.signals import captions
from offnorm_drivers.block import Block


def column(times, values):
    return Block.from_rows("pump", np.array(times, np.int64), np.array(values, float)[:, None])


def samples(times, values, flags=None):
    values = np.array(values, float)
    flags = np.isnan(values) if flags is None else flags
    return Samples(
        np.array(times), np.zeros(len(values), int), values, values, np.array(flags, int)
    )


readings = st.lists(
    st.tuples(st.integers(0, 10**5), st.integers(-9999, 9999) | st.just(math.nan)),
    min_size=1,
    unique_by=lambda reading: reading[0],
)


@given(readings, st.integers(1, 9), st.lists(st.integers(0, 10**5), max_size=4))
def test_each_reading_is_in_one_bucket_wherever_and_whenever_detail_is_asked(readings, page, foci):
    times, values = map(np.array, zip(*sorted(readings), strict=True))
    closeups = Closeups(widest=20_000)
    with mock.patch("offnorm.web.closeups.RECENT_SAMPLES", 3):
        for start in range(0, len(times), page):
            closeups.add(samples(times[start : start + page], values[start : start + page]))
            if foci:
                closeups.focus(0, foci.pop(), sharpness=1 + len(foci))
    drawn = piece(closeups.finish(), Buckets(), 0, paired=True)
    assert (drawn.first[1:] > drawn.last[:-1]).all()
    assert sum(drawn.good + drawn.bad) == len(times)
    for row, (first, last) in enumerate(zip(drawn.first, drawn.last, strict=True)):
        own = values[(times >= first) & (times <= last)]
        assert {first, last} <= set(times)
        np.testing.assert_array_equal(
            [drawn.min[row], drawn.max[row], drawn.opening[row], drawn.bad[row]],
            [np.fmin.reduce(own), np.fmax.reduce(own), own[0], np.isnan(own).sum()],
        )


@pytest.mark.parametrize(
    "values",
    [
        [1e9 + 0.25, 1e9 + 0.5, 1e9 + 1, 1e9 + 2],
        [1.5e-9, 2.5e-9, 0, -3e-9],
        [1234567, 7654321, 123456789012, 5],
        [20.1, 20.2, 20.3, 3e38],
        [5e-324, 1e308, -1e308, 0],
    ],
)
def test_shortening_numbers_keeps_what_tells_them_apart(values):
    buckets = Buckets()
    buckets.add(samples(range(4), values), 1)
    assert piece(buckets, Buckets(), 0, False).max == pytest.approx(values, rel=1e-13, abs=0)


def test_a_counter_is_drawn_as_its_rate_and_as_its_count_with_the_limit():
    counter = Signal(
        name="parts", units="pcs", counter=True, counter_wrap=1000, limits=Limits(high=9)
    )
    charts = Charts({0: counter})
    first = charts.readings(column([0, 2000, 4000], [980, 990, math.nan]))
    second = charts.readings(column([6000, 8000, 10_000, 12_000], [10, 110, 0, 4]))
    np.testing.assert_array_equal(first.low[first.charts == 1], [5, math.nan])
    assert second.times[second.charts == 1].tolist() == [6000, 8000, 12_000]
    assert second.low[second.charts == 1].tolist() == [5, 50, 2]
    assert second.low[second.charts == 0].tolist() == [10, 110, 0, 4]
    assert [(one.units, one.limits) for one in captions(counter)] == [
        ("pcs/s", {}),
        ("pcs", {"high": 9}),
    ]
