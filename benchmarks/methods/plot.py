"""One picture of the main comparisons."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.methods.comparisons import Errors, Results
from benchmarks.methods.data import Series
from benchmarks.methods.scores import Confusion
from offnorm import UVMGTree

OURS, BASELINE, FLAG = "#1f6fb2", "#a8adb3", "#c8372d"


def draw(
    path: Path, tables: Results, aws: Results, forecasters: dict[str, Errors], machine: Series
) -> None:
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=[3, 2])
    left, middle, right = top.subplots(1, 3)
    _bars(
        left,
        "Tables: mean balanced accuracy\n(higher is better; line: chance)",
        {name: np.mean([one.balanced for one in each]) for name, each in tables.own.items()},
        best_is_high=True,
    )
    left.axvline(0.5, color="black", linewidth=0.8, linestyle=":")
    totals = {name: sum(each, Confusion()) for name, each in aws.matched.items()}
    _bars(
        middle,
        "AWS: PPV with equally many flags\n(higher is better; line: chance)",
        {name: total.ppv for name, total in totals.items()},
        best_is_high=True,
    )
    middle.axvline(_labelled_share(totals["UVMGTree"]), color="black", linewidth=0.8, linestyle=":")
    _bars(
        right,
        "AWS: mean forecast MSE\n(lower is better)",
        {name: errors.mse.mean() for name, errors in forecasters.items()},
        best_is_high=False,
    )
    _example(bottom.subplots(), machine)
    figure.savefig(path, dpi=90)


def _labelled_share(total: Confusion) -> float:
    return (total.tp + total.fn) / (total.tp + total.fn + total.fp + total.tn)


def _bars(axes: Axes, title: str, figures: dict[str, float], *, best_is_high: bool) -> None:
    names = sorted(figures, key=figures.get, reverse=not best_is_high)
    colours = [
        OURS if name.startswith(("MGTree", "UVMGTree", "WTM")) else BASELINE for name in names
    ]
    bars = axes.barh(names, [figures[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
    axes.set_title(title, fontsize=10)
    axes.tick_params(labelsize=9)
    axes.margins(x=0.28)
    axes.spines[["top", "right"]].set_visible(False)


def _example(axes: Axes, machine: Series) -> None:
    flagged = np.flatnonzero(UVMGTree().fit_predict(machine.values) == -1)
    axes.plot(machine.values, color=OURS, linewidth=0.5, label="temperature")
    axes.plot(flagged, machine.values[flagged], ".", color=FLAG, markersize=3, label="flagged")
    for index, window in enumerate(machine.windows):
        label = None if index else "labelled window"
        axes.axvspan(window.start, window.stop, color="#f3d98b", zorder=0, label=label)
    axes.set_title("UVMGTree alone, with no confirmation, on NAB's machine series", fontsize=10)
    axes.set_xlabel("row")
    axes.margins(x=0)
    axes.legend(loc="lower center", ncols=3, frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
