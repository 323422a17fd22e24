import doctest
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_outlier_detector
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import offnorm
from offnorm import MGTree, UVMGTree
from offnorm.methods import estimators, forecaster

both = pytest.mark.parametrize("kind", [MGTree, UVMGTree])


def spiked_column():
    X = np.random.default_rng(0).normal(size=(300, 1))
    X[200] = 50
    return X


@estimator_checks.parametrize_with_checks([MGTree()])
def test_mgtree_passes_the_estimator_checks(estimator, check):
    check(estimator)


# scikit-learn skips an estimator of one series, because its other checks need several columns.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_estimators_overwrite_params,
        estimator_checks.check_estimators_fit_returns_self,
        estimator_checks.check_estimators_dtypes,
        estimator_checks.check_readonly_memmap_input,
        estimator_checks.check_fit_check_is_fitted,
        estimator_checks.check_complex_data,
        estimator_checks.check_estimator_sparse_matrix,
        estimator_checks.check_estimators_empty_data_messages,
        estimator_checks.check_estimators_pickle,
        estimator_checks.check_fit_idempotent,
        estimator_checks.check_fit_score_takes_y,
        estimator_checks.check_pipeline_consistency,
    ],
)
def test_uvmgtree_passes_the_estimator_checks_that_apply(check):
    check("UVMGTree", UVMGTree(window=4, block=2))


def test_the_two_share_their_tree_parameters():
    assert MGTree().get_params().items() <= UVMGTree().get_params().items()
    values = {name: object() for name in inspect.signature(UVMGTree).parameters}
    assert UVMGTree(**values).get_params() == values


@both
def test_works_in_a_pipeline(kind):
    pipeline = make_pipeline(StandardScaler(), kind())
    pipeline.set_params(**{f"{kind.__name__.lower()}__depths": 1})
    assert is_outlier_detector(pipeline)
    assert np.flatnonzero(clone(pipeline).fit_predict(spiked_column()) == -1).tolist() == [200]


@both
def test_a_pickle_keeps_the_fit_and_a_clone_drops_it(kind):
    fitted = kind(theta=[0.3, 10]).fit(spiked_column())
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).labels_, fitted.labels_)
    assert clone(fitted).get_params() == fitted.get_params()
    assert not hasattr(clone(fitted), "labels_")


def test_only_the_trees_load_scikit_learn():
    program = """
import sys
import offnorm
assert "numpy" not in sys.modules
import offnorm.methods.exact
offnorm.WTM().forecast(range(50))
assert not {"sklearn", "scipy", "pandas"} & set(sys.modules)
offnorm.MGTree
assert "sklearn" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_lazy_names_behave_like_any_others():
    assert {"WTM", "MGTree", "UVMGTree"} <= set(dir(offnorm))
    assert not hasattr(offnorm, "Forest")


@pytest.mark.parametrize("module", [estimators, forecaster])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


def test_the_manual_s_examples():
    page = Path(__file__).parents[2] / "docs/methods.md"
    text = page.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed
