"""The results as a Markdown page."""

import math
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.methods.comparisons import DEFAULT_TREE, Errors, Results
from benchmarks.methods.data import Series, Table
from benchmarks.methods.scores import Confusion
from benchmarks.methods.speed import HUGE, LARGE, SIZES, SMALL, Speed

COUNTS_AND_RATES = ["TP", "FP", "Sensitivity", "Specificity", "PPV", "NPV"]
TOLERANCE = 0.02


def heading(plot: str) -> list[str]:
    packages = ("numpy", "scikit-learn", "statsmodels", "torch")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return [
        "# The methods, measured",
        "Written by `python -m benchmarks.methods DATA`. [methods.md](methods.md#comparisons) "
        "gives the settings and the data, and says what the results mean.",
        f"One thread of {_processor()}; Python {platform.python_version()}, {versions}.",
        f"![The detectors and forecasters beside their baselines]({plot})",
    ]


def agreement_section(tables: list[Table], results: Results, wtm_difference: float) -> list[str]:
    ours = [confusion.balanced for confusion in results.own[DEFAULT_TREE]]
    rows = [
        [table.name, *table.rows.shape, f"{table.published:.2f}", figure, figure - table.published]
        for table, figure in zip(tables, ours, strict=True)
    ]
    close = sum(abs(row[-1]) <= TOLERANCE for row in rows)
    return [
        "## Agreement with the authors",
        f"WTM differs from the authors' forecasts by at most {wtm_difference:.1e}. Default "
        "MGTree's balanced accuracy, (sensitivity + specificity) / 2, is within "
        f"{TOLERANCE} of the published figure on {close} of {len(tables)} tables.",
        _table(["Table", "Rows", "Columns", "Published", "MGTree", "Difference"], rows),
    ]


def tables_section(tables: list[Table], results: Results) -> list[str]:
    headers = ["Detector", *COUNTS_AND_RATES, "Balanced accuracy"]
    by_table = (
        [table.name, *(each[index].balanced for each in results.own.values())]
        for index, table in enumerate(tables)
    )
    return [
        "## Detectors on the tables",
        "TP and FP are totals, and the rates are means over the tables. At their own thresholds:",
        _table(headers, _averaged(results.own)),
        "With each baseline flagging as many rows of a table as MGTree did:",
        _table(headers, _averaged(results.matched)),
        "Balanced accuracy by table, at their own thresholds:",
        _table(["Table", *results.own], by_table),
    ]


def series_section(title: str, group: list[Series], results: Results) -> list[str]:
    headers = ["Detector", *COUNTS_AND_RATES, "Windows hit"]
    whole = sum(results.own["UVMGTree"], Confusion())
    rows = whole.tp + whole.fp + whole.fn + whole.tn
    windows = sum(len(series.windows) for series in group)
    return [
        f"## Detectors on {title}",
        f"{rows:,} rows, counted together. {whole.tp + whole.fn:,} lie in the {windows} labelled "
        f"windows, so random flags would have a PPV of {(whole.tp + whole.fn) / rows:.3f}. "
        "At their own thresholds:",
        _table(headers, _pooled(results.own, results.windows_hit)),
        "With each baseline flagging as many rows of a series as UVMGTree did:",
        _table(headers, _pooled(results.matched, results.windows_hit_matched)),
    ]


def forecasters_section(aws: dict[str, Errors], machine: dict[str, Errors]) -> list[str]:
    wtm = aws["WTM"]
    headers = ["Forecaster", "AWS MSE", "AWS MAE", "Median MSE / WTM's", "Lower MSE than WTM"]
    rows = (
        [
            name,
            errors.mse.mean(),
            errors.mae.mean(),
            np.median(errors.mse / wtm.mse),
            f"{np.sum(errors.mse < wtm.mse)} of {len(wtm.mse)}",
            f"{machine[name].mse.mean():.4f}",
            f"{machine[name].mae.mean():.4f}",
        ]
        for name, errors in aws.items()
    )
    return [
        "## Forecasters",
        "One-step errors on the second half of each series, in units of the series' standard "
        "deviation. MSE and MAE are means over the AWS series, and the next two columns compare "
        "series by series.",
        _table([*headers, "Machine MSE", "Machine MAE"], rows),
    ]


def speed_section(speed: Speed) -> list[str]:
    forms = {"`MGTree().fit_predict`": speed.estimator, "`cornered`": speed.function}
    rows = [
        [
            name,
            *(f"{seconds[size] * 1000:.3g} ms" for size in SIZES),
            f"{speed.kmeans / seconds[SMALL]:.0f}",
            f"{seconds[HUGE] / seconds[LARGE]:.1f}",
        ]
        for name, seconds in forms.items()
    ]
    headers = ["Exact split", *(f"{size:,} points" for size in SIZES)]
    return [
        "## Speed in one dimension",
        "CPU time on absolute Student-t noise. The same procedure through scikit-learn's `KMeans` "
        f"with `n_init=10` takes {speed.kmeans * 1000:.0f} ms on {SMALL:,} points.",
        _table([*headers, "Times faster than KMeans", f"{HUGE:,} / {LARGE:,}"], rows),
    ]


def _averaged(results: dict[str, list[Confusion]]) -> Iterable[list]:
    for name, each in results.items():
        total = sum(each, Confusion())
        rates = np.nanmean([[*confusion.rates, confusion.balanced] for confusion in each], axis=0)
        yield [name, total.tp, total.fp, *rates]


def _pooled(results: dict[str, list[Confusion]], windows_hit: dict[str, int]) -> Iterable[list]:
    for name, each in results.items():
        total = sum(each, Confusion())
        yield [name, total.tp, total.fp, *total.rates, windows_hit[name]]


def _table(headers: Sequence[str], rows: Iterable[Sequence]) -> str:
    cells = [[_cell(value) for value in row] for row in rows]
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(cells, headers, "pipe", disable_numparse=True, colalign=alignment)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:z.3f}"
    return f"{value:,}"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, 'a CPU')} ({platform.machine()})"
