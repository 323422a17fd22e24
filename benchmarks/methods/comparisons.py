"""Running every detector and forecaster on the data."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from benchmarks.methods import averages
from benchmarks.methods.data import Series, Table
from benchmarks.methods.detectors import BASELINES, CLUSTERERS, mgtree
from benchmarks.methods.lstm import lstm
from benchmarks.methods.sarima import sarima
from benchmarks.methods.scores import Confusion, Verdict
from offnorm import WTM, UVMGTree
from offnorm.methods.clusterers import AGGLOMERATIVE_MAX_ROWS
from offnorm.methods.wtm import WINDOW

# Wraps a slow function, to keep its results between runs if the user asked for that.
Cache = Callable[[Callable], Callable]

DEFAULT_TREE = "MGTree, k-means"
AVERAGES = {
    "Weighted moving average": averages.weighted,
    "Exponentially weighted average": averages.exponential,
    "Rolling mean": averages.rolling,
}


@dataclass
class Results:
    """By detector: at its own threshold, and when allowed as many flags as the tree raised."""

    own: dict[str, list[Confusion]] = field(default_factory=lambda: defaultdict(list))
    matched: dict[str, list[Confusion]] = field(default_factory=lambda: defaultdict(list))
    windows_hit: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    windows_hit_matched: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add(
        self, verdicts: dict[str, Verdict], tree: str, anomalous: np.ndarray, windows: list[slice]
    ) -> None:
        budget = int(verdicts[tree].flags.sum())
        for name, verdict in verdicts.items():
            self.own[name].append(Confusion.of(verdict.flags, anomalous))
            self.windows_hit[name] += sum(verdict.flags[window].any() for window in windows)
            if name == tree or verdict.scores is not None:
                flags = verdict.flags if name == tree else verdict.top(budget)
                self.matched[name].append(Confusion.of(flags, anomalous))
                self.windows_hit_matched[name] += sum(flags[window].any() for window in windows)


@dataclass(frozen=True)
class Errors:
    """One forecaster's errors, an element per series, in that series' standard deviations."""

    mse: np.ndarray
    mae: np.ndarray


def compare_on_tables(tables: list[Table], cache: Cache) -> Results:
    results = Results()
    for table in tables:
        verdicts = _trees(table.rows)
        verdicts |= {name: cache(detect)(table.rows) for name, detect in BASELINES.items()}
        results.add(verdicts, DEFAULT_TREE, table.anomalous, [])
    return results


def compare_on_series(group: list[Series], cache: Cache) -> Results:
    """Every detector is scored on the rows after WTM's warm-up."""
    results = Results()
    for series in group:
        model = UVMGTree().fit(series.values)
        values, errors = series.values[WINDOW:, None], model.errors_[WINDOW:, None]
        verdicts = {"UVMGTree": Verdict(model.labels_[WINDOW:] == -1)}
        for rule, label in {"delta": "δ = 0.5", "fitted": "fitted δ"}.items():
            labels = UVMGTree(depth_rule=rule).fit_predict(series.values)
            verdicts[f"UVMGTree, {label}"] = Verdict(labels[WINDOW:] == -1)
        verdicts["MGTree, exact"] = mgtree(values, "exact")
        verdicts |= _trees(values)
        for name, detect in BASELINES.items():
            verdicts[name] = cache(detect)(values)
            verdicts[f"{name} on WTM errors"] = cache(detect)(errors)
        verdicts["SARIMA"] = cache(sarima)(series.values, WINDOW)
        windows = [slice(max(0, w.start - WINDOW), w.stop - WINDOW) for w in series.windows]
        results.add(verdicts, "UVMGTree", series.anomalous[WINDOW:], windows)
    return results


def compare_forecasters(group: list[Series], cache: Cache) -> dict[str, Errors]:
    """Tuning and training use the first half of a series, and scoring the second."""
    errors = defaultdict(list)
    for series in group:
        values, half = series.values, len(series.values) // 2
        for name, forecast in _forecasts(values, half, cache).items():
            errors[name].append((values - forecast)[half:] / values.std())
    return {
        name: Errors(
            np.array([np.mean(error**2) for error in each]),
            np.array([np.mean(np.abs(error)) for error in each]),
        )
        for name, each in errors.items()
    }


def _trees(rows: np.ndarray) -> dict[str, Verdict]:
    return {
        f"MGTree, {label}": mgtree(rows, clusterer)
        for clusterer, label in CLUSTERERS.items()
        if clusterer != "agglomerative" or len(rows) <= AGGLOMERATIVE_MAX_ROWS
    }


def _forecasts(values: np.ndarray, half: int, cache: Cache) -> dict[str, np.ndarray]:
    forecasts = {"WTM": WTM().forecast(values)}
    forecasts |= {name: average(values, WINDOW) for name, average in AVERAGES.items()}
    forecasts["Expanding mean"] = averages.expanding(values)
    forecasts["Last value"] = averages.last_value(values)
    choices = (model.forecast(values) for model in averages.wtm_choices())
    forecasts["WTM, tuned"] = averages.tuned(values, half, choices)
    for name, average in AVERAGES.items():
        choices = (average(values, window) for window in [1, *averages.WINDOWS])
        forecasts[f"{name}, tuned"] = averages.tuned(values, half, choices)
    forecasts["Vanilla LSTM"] = cache(lstm)(values, half, layers=1)
    forecasts["Stacked LSTM"] = cache(lstm)(values, half, layers=2)
    return forecasts
