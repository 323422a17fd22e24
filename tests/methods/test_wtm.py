import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from offnorm import WTM
from offnorm.methods import wtm

LARGEST = np.finfo(float).max
seeds = st.integers(0, 2**32 - 1)


def walk(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).cumsum(axis=0)


def by_the_formula(history, block, spread):
    blocks = [history[start : start + block] for start in range(0, len(history), block)]
    weights = range(1, len(blocks) + 1)
    level = statistics.fmean(map(statistics.mean, blocks), weights)
    scatter = statistics.fmean(map(statistics.stdev, blocks), weights)
    sign = 1 if history[-1] > statistics.mean(blocks[-1]) else -1
    return level + sign * spread * scatter


@given(seeds, st.integers(1, 8), st.integers(2, 6), st.floats(0, 2))
def test_follows_the_formula(seed, blocks, block, spread):
    window = blocks * block
    x = walk(seed, window + 5).tolist()
    expected = [by_the_formula(x[t - window : t], block, spread) for t in range(window, len(x))]
    forecasts = WTM(window, block, spread).forecast(x)
    assert_allclose(forecasts, [np.nan] * window + expected, rtol=0, atol=1e-12)


def test_defaults_are_eight_blocks_of_five():
    x = walk(0, 41).tolist()
    assert WTM().forecast(x)[40] == pytest.approx(by_the_formula(x[:40], 5, 0.001), abs=1e-12)


def test_a_last_value_equal_to_its_block_mean_points_down():
    assert WTM(3, 3, spread=1).forecast([1, 3, 2, 0])[3] == 2 - 1


@given(seeds, st.lists(st.integers(0, 150), max_size=12))
def test_stream_equals_batch_however_it_is_fed(seed, cuts):
    x = walk(seed, 150)
    stream = WTM().stream()
    streamed = np.concatenate([stream.update(piece) for piece in np.split(x, sorted(cuts))])
    assert_array_equal(streamed, WTM().forecast(x))


def test_stream_predicts_each_value_before_it_arrives():
    x = walk(1, 60)
    stream = WTM().stream()
    predictions = []
    for value in x:
        predictions.append(stream.predict())
        stream.update(value)
    assert_array_equal(predictions, WTM().forecast(x))


def test_a_refused_update_leaves_the_stream_as_it_was():
    stream = WTM().stream()
    stream.update(walk(2, 50))
    before = stream.predict()
    with pytest.raises(ValueError, match="NaN"):
        stream.update([1.0, np.nan])
    assert stream.predict() == before


@given(seeds, st.integers(0, 1900), st.integers(0, 19))
def test_a_forecast_depends_on_its_own_window_alone(seed, start, column):
    table = walk(seed, 2000, 20)
    table[1000, 0] = 1e300  # sends one piece of the table down the careful path
    whole = wtm.forecast(table)
    alone = wtm.forecast(table[start : start + 100, column])
    assert_array_equal(alone[40:], whole[start + 40 : start + 100, column])


def test_a_gap_spoils_only_the_windows_that_hold_it():
    x = walk(3, 200)
    x[100] = np.nan
    assert np.flatnonzero(np.isnan(wtm.forecast(x))).tolist() == [*range(40), *range(101, 141)]


@pytest.mark.parametrize("level", [0.0, 0.1, -73.3, 1e-300, LARGEST])
def test_a_constant_is_forecast_exactly(level):
    assert_array_equal(WTM().forecast(np.full(50, level))[40:], level)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [2.0**-900, 2.0**600, 2.0**1023])
def test_extreme_units_change_no_digit(scale):
    x = np.random.default_rng(4).uniform(-1.9, 1.9, 100)
    assert_array_equal(WTM().forecast(x * scale), WTM().forecast(x) * scale)


@pytest.mark.parametrize("length", [0, 1, 40])
def test_a_short_series_is_all_warm_up(length):
    assert_array_equal(WTM().forecast(np.arange(length)), np.full(length, np.nan), strict=True)


def test_takes_a_column_and_narrow_integers():
    x = np.random.default_rng(5).integers(0, 255, 60, dtype=np.uint8)
    assert_array_equal(WTM().forecast(x[:, None]), WTM().forecast(x.astype(float)))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1, 2, np.nan], "NaN or a missing value at index 2"),
        ([1, None], "missing value at index 1"),
        (np.ma.masked_equal([1, -999, 3], -999), "missing value at index 1"),
        ([-np.inf, 1], "infinity at index 0"),
        (np.zeros((50, 2)), r"not shape \(50, 2\)"),
        (np.zeros((1, 50)), r"not shape \(1, 50\)"),
        (3.0, r"not shape \(\)"),
        (["on", "off"], "real numbers"),
        ([1j], "real numbers"),
        ([[1], [2, 3]], "real numbers"),
    ],
)
def test_bad_input_names_its_fault(x, message):
    with pytest.raises(ValueError, match=message):
        WTM().forecast(x)


@pytest.mark.parametrize(
    ("name", "value"),
    [("window", 42), ("window", 0), ("block", 1), ("spread", -1), ("spread", np.nan)],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        WTM(**{name: value})
