"""The parts of the benchmark that need neither statsmodels nor torch."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.methods import averages
from benchmarks.methods.scores import Confusion, Verdict


def test_rates():
    flags = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0, 0], dtype=bool)
    anomalous = np.array([1, 0, 0, 1, 1, 1, 0, 0, 0, 0], dtype=bool)
    assert Confusion.of(flags, anomalous).rates == [1 / 4, 4 / 6, 1 / 3, 4 / 7]


def test_top_flags_the_highest_scores():
    scores = np.array([1.0, 9.0, 3.0, 7.0])
    assert Verdict(scores > 8, scores).top(2).tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("average", "expected"),
    [
        (partial(averages.weighted, window=2), 10),
        (partial(averages.rolling, window=2), 9),
        (partial(averages.exponential, window=3), 8.25),
        (averages.expanding, 7),
        (averages.last_value, 12),
    ],
)
def test_an_average_uses_only_the_past(average, expected):
    assert_allclose(average(np.array([3.0, 6, 12, 1000]))[3], expected)


def test_tuning_never_sees_the_scored_rows():
    values = np.zeros(400)
    good_early, good_late = np.repeat([0.0, 9], 200), np.repeat([1.0, 0], 200)
    assert_array_equal(averages.tuned(values, 200, [good_late, good_early]), good_early)
