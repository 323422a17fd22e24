import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from offnorm import MGTree
from offnorm.methods import clusterers

TABLE_CLUSTERERS = ["kmeans", "agglomerative", "birch"]
every_clusterer = pytest.mark.parametrize("clusterer", ["exact", *TABLE_CLUSTERERS])
seeds = st.integers(0, 2**32 - 1)
pytestmark = pytest.mark.filterwarnings("error")


def column(values):
    return np.array(values, dtype=float)[:, None]


def flagged(X, *args, **parameters):
    return np.flatnonzero(MGTree(*args, **parameters).fit_predict(X) == -1).tolist()


def planted(columns=3):
    X = np.random.default_rng(0).normal(size=(300, columns))
    X[[5, 150, 299]] += [[30], [-40], [50]]
    return X


def check_shape(generation):
    size, leaves = len(generation.rows), generation.leaves
    assert len(leaves) == generation.n_splits + 1
    assert generation.n_nodes == 2 * generation.n_splits + 1
    assert sum(2.0**-leaf.depth for leaf in leaves) == 1  # true only of a full binary tree
    assert np.bincount(generation.leaf_index).tolist() == [leaf.size for leaf in leaves]
    assert all(1 <= leaf.size <= generation.theta for leaf in leaves)
    if size > generation.theta:
        assert math.log2(size / generation.theta) <= generation.height <= size - generation.theta


@given(seeds, st.integers(2, 300), st.integers(1, 40))
def test_node_counts_and_height_bounds_in_one_dimension(seed, size, theta):
    X = np.random.default_rng(seed).standard_t(1, (size, 1))
    for generation in MGTree(theta=theta).fit(X).generations_:
        check_shape(generation)


@pytest.mark.parametrize("clusterer", TABLE_CLUSTERERS)
@settings(max_examples=8)
@given(seeds, st.integers(2, 50), st.integers(1, 4))
def test_node_counts_and_height_bounds_on_tables(clusterer, seed, size, columns):
    X = np.random.default_rng(seed).standard_t(2, (size, columns))
    for generation in MGTree(clusterer, max_generations=2).fit(X).generations_:
        check_shape(generation)


def test_both_height_bounds_are_reached():
    assert MGTree(theta=4).fit(column(range(64))).heights_[0] == math.log2(64 / 4)
    assert MGTree(theta=4).fit(column(10.0 ** np.arange(30))).heights_[0] == 30 - 4


@pytest.mark.parametrize("clusterer", TABLE_CLUSTERERS)
@pytest.mark.parametrize("scale", [1, 1e-200, 3e306])
def test_finds_planted_outliers_in_any_units(clusterer, scale):
    found = flagged(planted() * scale, clusterer)
    assert {5, 150, 299} <= set(found)
    assert len(found) <= 60


@pytest.mark.parametrize(("clusterer", "columns"), [("exact", 1), ("kmeans", 3)])
def test_a_fitted_tree_accounts_for_every_row(clusterer, columns):
    tree = MGTree(clusterer).fit(np.random.default_rng(0).standard_t(3, (300, columns)))
    assert len(tree.generations_) > 1
    assert_array_equal(tree.generations_[0].rows, np.arange(300))
    for earlier, later in pairwise(tree.generations_):
        assert_array_equal(later.rows, earlier.pool)
    assert_array_equal(np.flatnonzero(tree.labels_ == -1), tree.generations_[-1].pool)
    for row in np.flatnonzero(tree.labels_ == -1):
        generation = tree.generations_[tree.cornered_generation_[row]]
        leaf = tree.cornered_leaf_[row]
        assert row in generation.rows_in(leaf)
        assert generation.leaves[leaf].depth == tree.cornered_depth_[row]
    for where in (tree.cornered_generation_, tree.cornered_leaf_, tree.cornered_depth_):
        assert_array_equal(where == -1, tree.labels_ == 1)


def test_default_thetas_and_depths_by_generation():
    X = np.random.default_rng(0).standard_t(2, (20_000, 1))
    generations = MGTree(stop_share=1e-6).fit(X).generations_[:5]
    shares = [0.20, 0.15, 0.10, 0.05, 0.20]
    for generation, share, depth in zip(generations, shares, [4, 3, 3, 3, 3], strict=True):
        assert generation.theta == max(1, math.floor(share * len(generation.rows)))
        assert all(leaf.kept == (leaf.depth <= depth) for leaf in generation.leaves)


@pytest.mark.parametrize(
    ("parameters", "height", "deepest"),
    [
        ({"depths": 2}, 8, 2),
        ({"depth_rule": "delta"}, 7, 3),
        ({"depth_rule": "delta", "delta": 0.25}, 8, 2),
        ({"depth_rule": "fitted"}, 4, 2),
        ({"depth_rule": "fitted"}, 8, 1),
        ({"depth_rule": "fitted"}, 9, 0),
        ({"depth_rule": "fitted"}, 10, 5),
    ],
)
def test_depth_rules(parameters, height, deepest):
    # Each split peels off the largest value, so the leaf at depth d is the d-th largest.
    X = column([0] * 100 + [10.0**power for power in range(height)])
    assert MGTree(**parameters).fit(X).heights_[0] == height
    assert flagged(X, **parameters) == list(range(len(X) - deepest, len(X)))


def test_generations_stop_at_the_cap():
    assert len(MGTree().fit(planted(1)).generations_) > 1
    assert len(MGTree(max_generations=1).fit(planted(1)).generations_) == 1


def test_an_empty_later_pool_leaves_the_one_before_standing():
    tree = MGTree().fit(column([0] * 70 + [10] * 15 + [11] * 15))
    assert [len(generation.pool) for generation in tree.generations_] == [30, 0]
    assert tree.cornered_generation_.tolist() == [-1] * 70 + [0] * 30


@every_clusterer
@pytest.mark.parametrize(
    ("values", "anomalies"),
    [
        ([7], []),
        ([7, 8], []),
        ([1, 2, 3, 100], [3]),
        ([1.0, 1.1, 100, 1.2, 1.3], [2]),
        ([0.1] * 100, []),
        ([0, 1] * 50, []),
        ([5] * 99 + [6], [99]),
        ([0, 1, 2] * 33 + [50], [99]),
        ([-1.7e308] * 50 + [1.7e308], [50]),
    ],
)
def test_tiny_constant_tied_and_huge_inputs(clusterer, values, anomalies):
    assert flagged(column(values), clusterer) == anomalies


def test_evenly_spread_values_hold_no_anomaly():
    assert flagged(column(range(1000))) == []


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=60))
def test_never_flags_the_majority(values):
    assert len(flagged(column(values))) <= len(values) / 2


@pytest.mark.parametrize("clusterer", TABLE_CLUSTERERS)
def test_a_huge_constant_column_hides_nothing(clusterer):
    X = np.column_stack([np.full(300, 1e300), planted()])
    assert {5, 150, 299} <= set(flagged(X, clusterer))


def test_agglomerative_states_its_limit():
    assert flagged(np.zeros((10_000, 2)), "agglomerative") == []
    with pytest.raises(ValueError, match=r"at most 10,000 rows.*there are 10,001"):
        MGTree("agglomerative").fit(np.zeros((10_001, 2)))


def test_birch_is_not_held_to_that_limit(monkeypatch):
    real = clusterers.AgglomerativeClustering.fit

    def fit_within_limit(self, X, y=None):
        assert len(X) <= 20
        return real(self, X)

    monkeypatch.setattr(clusterers, "AGGLOMERATIVE_MAX_ROWS", 20)
    monkeypatch.setattr(clusterers.AgglomerativeClustering, "fit", fit_within_limit)
    assert {5, 150, 299} <= set(flagged(planted(30), "birch"))


def test_the_input_is_left_alone():
    for X in (planted(1), planted(3)):
        before = X.copy()
        MGTree().fit(X)
        assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1], [np.nan]], "NaN"),
        ([[1], [np.inf]], "infinity"),
        (np.ma.masked_equal([[1], [-999]], -999), "masked values"),
        ([1, 2, 3], "Expected 2D array"),
        (np.zeros((3, 3, 3)), "dim 3"),
        (np.zeros((0, 3)), "0 sample"),
    ],
)
def test_bad_input_names_its_fault(X, message):
    with pytest.raises(ValueError, match=message):
        MGTree().fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("clusterer", "ward"),
        ("clusterer", "exact"),
        ("theta", 0),
        ("theta", 1.0),
        ("theta", []),
        ("theta", "0.2"),
        ("depth_rule", "deep"),
        ("depths", [4, 0]),
        ("delta", 2),
        ("stop_share", np.nan),
        ("max_generations", 0),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        MGTree(**{name: value}).fit(planted())
