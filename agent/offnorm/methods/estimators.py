"""MGTree and UVMGTree as scikit-learn outlier detectors. The daemon never imports this."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from offnorm.methods import wtm
from offnorm.methods.clusterers import CLUSTERERS, leaf_of_rows, row_splitter
from offnorm.methods.exact import grow_exact, leaf_of_values
from offnorm.methods.forecaster import WTM
from offnorm.methods.generations import Generation, LeafSummary
from offnorm.methods.series import as_series
from offnorm.methods.tree import DEFAULT_RULES, DepthRule, Growth, Rules, among, grow_generations

Floats = NDArray[np.float64]

# Forecast errors that differ by no more than this many steps of a float are the same error.
_ROUNDING_STEPS = 8


class _TreeDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """The parameters and fitted attributes that MGTree and UVMGTree share."""

    def __init__(
        self,
        clusterer: str = "auto",
        *,
        theta: float | Sequence[float] = DEFAULT_RULES.theta,
        depth_rule: DepthRule = DEFAULT_RULES.depth_rule,
        depths: int | Sequence[int] = DEFAULT_RULES.depths,
        delta: float = DEFAULT_RULES.delta,
        stop_share: float = DEFAULT_RULES.stop_share,
        max_generations: int = DEFAULT_RULES.max_generations,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.clusterer = clusterer
        self.theta = theta
        self.depth_rule = depth_rule
        self.depths = depths
        self.delta = delta
        self.stop_share = stop_share
        self.max_generations = max_generations
        self.random_state = random_state

    def fit_predict(self, X: ArrayLike, y: object = None) -> NDArray[np.int_]:
        """Fit, and return -1 for each anomaly and 1 for the rest, in input order."""
        return np.array(self.fit(X).labels_)

    def _fit_rows(self, table: Floats, first_row: int = 0, resolution: float = 0.0) -> None:
        """Grow the generations on `table[first_row:]`, and set the fitted attributes."""
        rules = self._rules()
        exact = self._splits_exactly(table.shape[1])
        rows = np.arange(first_row, len(table))
        if not len(rows):
            growth = Growth(trees=[], deciding=0, flagged=[])
        elif exact:
            growth = grow_exact(table[first_row:, 0], rules, resolution, whole=True)
        else:
            name = "kmeans" if self.clusterer == "auto" else self.clusterer
            split = row_splitter(table[first_row:], name, self._seed(), resolution)
            growth = grow_generations(rows - first_row, split, rules, whole=True)

        self._start_results(len(table))
        for number, tree in enumerate(growth.trees):
            leaf_index = leaf_of_values(tree, table[:, 0][rows]) if exact else leaf_of_rows(tree)
            leaves = tuple(
                LeafSummary(leaf.stop - leaf.start, leaf.depth, bool(kept))
                for leaf, kept in zip(tree.leaves, among(tree.leaves, tree.kept), strict=True)
            )
            generation = Generation(
                tree.theta, tree.deepest_kept, tree.splits, leaves, rows, leaf_index
            )
            self.generations_.append(generation)
            self.heights_.append(generation.height)
            if number == growth.deciding:
                self._flag(number, among(tree.leaves, growth.flagged))
            rows = generation.pool

    def _start_results(self, size: int) -> None:
        self.generations_: list[Generation] = []
        self.heights_: list[int] = []
        self.labels_ = np.ones(size, dtype=np.int_)
        self.cornered_generation_ = np.full(size, -1, dtype=np.int32)
        self.cornered_leaf_ = np.full(size, -1, dtype=np.int32)
        self.cornered_depth_ = np.full(size, -1, dtype=np.int32)

    def _flag(self, number: int, flagged_leaves: NDArray[np.bool_]) -> None:
        generation = self.generations_[number]
        flagged = flagged_leaves[generation.leaf_index]
        rows, leaf_index = generation.rows[flagged], generation.leaf_index[flagged]
        depths = np.array([leaf.depth for leaf in generation.leaves])
        self.labels_[rows] = -1
        self.cornered_generation_[rows] = number
        self.cornered_leaf_[rows] = leaf_index
        self.cornered_depth_[rows] = depths[leaf_index]

    def _rules(self) -> Rules:
        return Rules(
            _per_generation(self.theta),
            self.depth_rule,
            _per_generation(self.depths),
            self.delta,
            self.stop_share,
            self.max_generations,
        )

    def _splits_exactly(self, columns: int) -> bool:
        names = ("auto", "exact", *CLUSTERERS)
        if self.clusterer not in names:
            raise ValueError(f"clusterer must be one of {', '.join(names)}, not {self.clusterer!r}")
        if self.clusterer == "exact" and columns != 1:
            raise ValueError(f'clusterer="exact" takes one column, not {columns}; use "kmeans"')
        return self.clusterer in ("auto", "exact") and columns == 1

    def _seed(self) -> np.random.RandomState | int:
        # A number seeds every node alike, so that a node's split depends on its points alone.
        generator: np.random.RandomState = check_random_state(self.random_state)
        return self.random_state if isinstance(self.random_state, int | np.integer) else generator


def _per_generation(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | range | np.ndarray) else (value,)


class MGTree(_TreeDetector):
    """Multi-Generations Tree (Sarkar et al., doi 10.1007/s10489-022-03940-3).

    Splits the rows into two clusters again and again, pools the leaves near the root, and repeats
    on that pool until it is small. It judges the rows that it is fitted on, so it has `fit_predict`
    and no `predict`. Columns are not scaled.

    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> X[7] = 40
    >>> tree = MGTree().fit(X)
    >>> int(tree.labels_[7]), int(tree.cornered_depth_[7])
    (-1, 1)

    Parameters
    ----------
    clusterer : "auto", "exact", "kmeans", "agglomerative" or "birch"
        "auto" is "exact" for one column and "kmeans" for more. "agglomerative" refuses more than
        10,000 rows.
    theta : number, or one for each generation, the last serving all later ones
        A node is split while it holds more points than this: below 1 a share of the generation's
        input, otherwise a count.
    depth_rule : "fixed", "delta" or "fitted"
        Keep the leaves down to `depths`, to `delta` times the tree's height, or to the paper's
        fitted share of the height.
    depths : int, or one for each generation, the last serving all later ones
    delta : float
        Also serves the fitted rule for trees higher than 9.
    stop_share : float
        Stop once the pool holds at most this share of the rows.
    max_generations : int
    random_state : int, RandomState or None
        Seeds k-means.

    Attributes
    ----------
    labels_ : -1 for each anomaly, 1 for the rest.
    generations_ : list of Generation, each with its rows and leaves.
    heights_ : the height of each generation's tree.
    cornered_generation_, cornered_leaf_, cornered_depth_ : for each row, the index of the
        generation and of the leaf that flagged it, and that leaf's depth; -1 if it is normal.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the anomalies among the rows of a table of shape (rows, columns)."""
        if isinstance(X, np.ma.MaskedArray) and X.mask.any():  # scikit-learn drops the mask
            raise ValueError("The table contains masked values; drop or fill them first")
        # scikit-learn's quick test for infinities is a sum, which the largest floats overflow.
        with np.errstate(invalid="ignore"):
            table = validate_data(self, X, dtype=np.float64)
        self._fit_rows(table)
        return self


class UVMGTree(_TreeDetector):
    """MGTree on the absolute one-step errors of WTM, for one series in time order.

    The first `window` values have no forecast and are labelled 1. `window`, `block` and `spread`
    are WTM's. The other parameters and the attributes are MGTree's, with `forecast_` and `errors_`.

    >>> x = np.sin(np.arange(500) / 40) + np.random.default_rng(0).normal(0, 0.05, 500)
    >>> x[300] += 5
    >>> int(UVMGTree().fit_predict(x)[300])
    -1
    """

    def __init__(
        self,
        clusterer: str = "auto",
        *,
        window: int = wtm.WINDOW,
        block: int = wtm.BLOCK,
        spread: float = wtm.SPREAD,
        theta: float | Sequence[float] = DEFAULT_RULES.theta,
        depth_rule: DepthRule = DEFAULT_RULES.depth_rule,
        depths: int | Sequence[int] = DEFAULT_RULES.depths,
        delta: float = DEFAULT_RULES.delta,
        stop_share: float = DEFAULT_RULES.stop_share,
        max_generations: int = DEFAULT_RULES.max_generations,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            clusterer,
            theta=theta,
            depth_rule=depth_rule,
            depths=depths,
            delta=delta,
            stop_share=stop_share,
            max_generations=max_generations,
            random_state=random_state,
        )
        self.window = window
        self.block = block
        self.spread = spread

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the anomalies in a series of shape (n,) or (n, 1)."""
        model = WTM(self.window, self.block, self.spread)
        validate_data(self, X, ensure_2d=False, ensure_all_finite=False)
        series = as_series(X)
        with np.errstate(over="ignore"):
            forecast = model.forecast(series)
            errors = np.minimum(np.abs(series - forecast), np.finfo(np.float64).max)
        magnitude = np.quantile(np.abs(series), 0.9, method="lower")
        rounding = _ROUNDING_STEPS * np.finfo(np.float64).eps * magnitude
        self._fit_rows(errors[:, np.newaxis], model.window, float(rounding))
        self.forecast_, self.errors_, self.n_features_in_ = forecast, errors, 1
        if len(series) <= model.window:
            warnings.warn(
                f"Nothing was judged: the series has {len(series)} values, and the first "
                f"{model.window} only start the forecast",
                stacklevel=2,
            )
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags
