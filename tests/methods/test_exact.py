from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from offnorm import MGTree
from offnorm.methods.exact import best_cut, cornered
from offnorm.methods.tree import Rules

any_floats = st.floats(allow_nan=False, allow_infinity=False)
depth_rules = st.sampled_from(["fixed", "delta", "fitted"])


@st.composite
def samples(draw):
    """Heavy-tailed values, from all distinct to nearly all tied."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    values = generator.standard_t(2, draw(st.integers(1, 400)))
    return (values * draw(st.sampled_from([0.3, 1, 10, 1e9]))).round()


def scatter(values):
    values = [Fraction(value) for value in values]
    return sum(value * value for value in values) - sum(values) ** 2 / len(values)


def cost(ordered, cut):
    return scatter(ordered[:cut]) + scatter(ordered[cut:])


@given(st.lists(any_floats | st.integers(-3, 3).map(float), min_size=2, max_size=20))
def test_the_cut_is_as_good_as_any_found_by_brute_force(values):
    ordered = np.sort(values)
    cut = best_cut(ordered)
    if len(set(values)) == 1:
        assert cut == 0
        return
    least = min(cost(ordered, other) for other in range(1, len(values)))
    assert cost(ordered, cut) - least <= scatter(ordered) / 10**11
    assert ordered[cut - 1] < ordered[cut]


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=7, unique=True))
def test_no_other_grouping_beats_the_cut(values):
    ordered = np.sort(np.array(values, dtype=float))
    sides = (np.arange(1, 2 ** (len(values) - 1))[:, None] >> np.arange(len(values))) & 1
    least = min(scatter(ordered[side == 0]) + scatter(ordered[side == 1]) for side in sides)
    assert cost(ordered, best_cut(ordered)) == least


@pytest.mark.parametrize("lower", [1, 16_383, 16_384, 16_385, 40_000, 49_999])
def test_a_large_node_is_cut_at_its_gap(lower):
    ordered = np.sort(np.random.default_rng(0).random(50_000))
    ordered[lower:] += 1000
    assert best_cut(ordered) == lower


@given(samples(), depth_rules, st.randoms(use_true_random=True))
def test_row_order_changes_nothing(values, depth_rule, random):
    order = random.sample(range(len(values)), len(values))
    tree = MGTree(depth_rule=depth_rule)
    assert_array_equal(
        tree.fit_predict(values[order, None]), tree.fit_predict(values[:, None])[order]
    )


@given(samples(), depth_rules, st.sampled_from([Rules().theta, (2,)]))
def test_the_plain_function_flags_what_the_estimator_does(values, depth_rule, theta):
    labels = MGTree(depth_rule=depth_rule, theta=theta).fit_predict(values[:, None])
    assert_array_equal(cornered(values, Rules(theta, depth_rule)), labels == -1)


@pytest.mark.filterwarnings("error")
@given(samples(), st.sampled_from([1e-300, 0.1, 3.7, 1e290]))
def test_units_change_nothing(values, scale):
    assert_array_equal(cornered(values * scale), cornered(values))


def test_small_steps_on_a_huge_offset_are_kept():
    values = np.random.default_rng(0).standard_t(2, 500).round()
    assert cornered(values).any()
    assert_array_equal(cornered(values + 1e15), cornered(values))


def test_differences_within_the_resolution_are_not_split():
    values = np.random.default_rng(0).standard_t(3, 500) * 1e-12
    values[7] = 1
    assert cornered(values).sum() > 1
    assert np.flatnonzero(cornered(values, resolution=1e-9)).tolist() == [7]


def test_no_values_give_an_empty_mask():
    assert cornered(np.empty(0)).shape == (0,)
