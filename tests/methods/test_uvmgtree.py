import numpy as np
import pytest
from numpy.testing import assert_array_equal

from offnorm import WTM, MGTree, UVMGTree

pytestmark = pytest.mark.filterwarnings("error")


def wave_with_spike():
    x = 10 * np.sin(np.arange(1500) / 200) + np.random.default_rng(0).normal(0, 0.1, 1500)
    x[940] += 8  # well inside the wave's own range
    return x


@pytest.mark.parametrize("clusterer", ["auto", "kmeans", "agglomerative", "birch"])
def test_is_mgtree_on_the_errors_of_wtm(clusterer):
    x = wave_with_spike()[700:1100]
    errors = np.abs(x - WTM(20, 4, 0.5).forecast(x))
    tree = UVMGTree(clusterer, window=20, block=4, spread=0.5, depths=3).fit(x)
    assert_array_equal(tree.errors_, errors)
    assert_array_equal(tree.labels_[:20], 1)
    assert_array_equal(
        tree.labels_[20:], MGTree(clusterer, depths=3).fit_predict(errors[20:, None])
    )
    assert_array_equal(tree.generations_[0].rows, np.arange(20, 400))


@pytest.mark.parametrize("scale", [1, 1e-300, 1e307])
def test_finds_a_spike_within_the_usual_range(scale):
    x = wave_with_spike() * scale
    assert x.min() < x[940] < x.max()
    tree = UVMGTree().fit(x)
    assert tree.labels_[940] == -1
    assert np.flatnonzero(tree.cornered_depth_ == 1).tolist() == [940]


def test_a_jump_across_the_whole_range_of_floats_is_found():
    x = np.full(500, -1.7e308)
    x[300] = 1.7e308
    assert UVMGTree().fit_predict(x)[300] == -1


@pytest.mark.parametrize(
    "x",
    [np.full(500, 0.1), np.arange(2000) * 0.1, 1e6 - np.arange(2000) / 3, np.tile([0.1, 0.7], 300)],
    ids=["constant", "ramp", "falling ramp", "alternating"],
)
@pytest.mark.parametrize("clusterer", ["auto", "kmeans"])
def test_rounding_is_no_anomaly(x, clusterer):
    assert_array_equal(UVMGTree(clusterer).fit_predict(x), 1)


def test_a_blip_on_a_constant_flags_only_itself_and_its_echo():
    x = np.full(1000, 20.0)
    x[500] = 21
    flagged = np.flatnonzero(UVMGTree().fit_predict(x) == -1)
    assert flagged[0] == 500
    assert flagged[-1] <= 540


def test_a_series_within_the_warm_up_says_that_nothing_was_judged():
    with pytest.warns(UserWarning, match="Nothing was judged"):
        labels = UVMGTree().fit_predict(np.arange(40))
    assert labels.tolist() == [1] * 40
    assert UVMGTree().fit_predict(np.arange(41)).tolist() == [1] * 41


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([], "0 sample"),
        ([1, np.nan], "NaN or a missing value at index 1"),
        ([np.inf], "infinity at index 0"),
        (np.zeros((100, 2)), "one series"),
    ],
)
def test_bad_input_names_its_fault(x, message):
    with pytest.raises(ValueError, match=message):
        UVMGTree().fit(x)
