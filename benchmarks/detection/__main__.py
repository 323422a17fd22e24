"""Tables for docs/detection-results.md: python -m benchmarks.detection TABLE SCORECARD.py SET...

Each SET is a folder with a labels.json. Written SET:told, the detector is told its conditions.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.detection.parts import WITHOUT, changed, shares
from benchmarks.detection.sets import LabelledSet, Result
from offnorm.checks.anomaly.proposal import is_proposed
from offnorm.checks.anomaly.scales import KEPT
from offnorm.config.settings import Sensitivity
from offnorm.times import DAY

Rows = Iterator[tuple[str, list[str]]]
FACTORS = 0.6, 1, 1.6
WINDOWS = 2000  # of each set and scale


def merit(result: Result) -> float:
    return result["standard"] / 100 if "standard" in result else result["f1"]


def cell(result: Result) -> str:
    score = f"{result['standard']}" if "standard" in result else f"{result['f1']:.2f}"
    counts = " / ".join(str(result[name]) for name in ("caught", "false", "repeats"))
    return f"{score} ({counts}), {result['standing']:.0%}"


def sensitivity(sets: list[LabelledSet], scorecard: Path) -> Rows:
    for setting in get_args(Sensitivity):
        yield setting, [cell(one.score(scorecard, one.events(sensitivity=setting))) for one in sets]


def ablation(sets: list[LabelledSet], scorecard: Path) -> Rows:
    for part, changes in {"Nothing": {}, **WITHOUT}.items():
        with changed(changes):
            yield part, [cell(one.score(scorecard, one.events())) for one in sets]


def left_out(sets: list[LabelledSet], scorecard: Path) -> Rows:
    """Each set with the margins that do best on the others."""
    results = {}
    for level, others in itertools.product(FACTORS, repeat=2):
        with changed(shares(others, level, others, others)):
            results[level, others] = [one.score(scorecard, one.events()) for one in sets]
    merits = np.array([[merit(result) for result in row] for row in results.values()])
    chosen = [list(results)[at] for at in (merits.sum(axis=1, keepdims=True) - merits).argmax(0)]
    yield "Defaults", [cell(result) for result in results[1, 1]]
    yield "Left out", [cell(results[factors][at]) for at, factors in enumerate(chosen)]
    yield "Its margins: level, others", [f"{level}, {others}" for level, others in chosen]
    yield "Worst of the nine", [f"{worst:.2f}" for worst in merits.min(axis=0)]


def later(sets: list[LabelledSet], scorecard: Path) -> Rows:
    """Learning begins some days into each series."""
    for days in (0, 10, 20, 35, 48):
        shifted = [one.later(round(days * DAY / one.period())) for one in sets]
        yield f"Day {days}", [cell(one.score(scorecard, one.events())) for one in shifted]


def proposals(sets: list[LabelledSet], scorecard: Path) -> Rows:
    """The share of healthy windows in which the tree corners a recent error."""
    for size in (1, 4):
        found = [[is_proposed(means) for means in healthy_windows(one, size)] for one in sets]
        yield f"Means of {size}", [f"{np.mean(flags):.0%}" for flags in found]


def healthy_windows(labelled: LabelledSet, size: int) -> Iterator[np.ndarray]:
    rng, length = np.random.default_rng(0), KEPT * size
    for name in rng.choice(list(labelled.series), WINDOWS):
        values, events = labelled.series[name].values, labelled.labels["series"][name]["events"]
        start = rng.integers(len(values) - length)
        if not any(start <= last and first < start + length for first, last, *_ in events):
            window = values[start : start + length, rng.integers(values.shape[1])]
            yield window.reshape(KEPT, size).mean(axis=1)


TABLES: dict[str, Callable[[list[LabelledSet], Path], Rows]] = {
    table.__name__: table for table in (sensitivity, ablation, left_out, later, proposals)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("scorecard", type=Path)
    parser.add_argument("sets", nargs="+")
    args = parser.parse_args()
    sets = [
        replace(LabelledSet.read(Path(name.removesuffix(":told"))), told=name.endswith(":told"))
        for name in args.sets
    ]
    names = [one.name + ", told" * one.told for one in sets]
    print(f"| | {' | '.join(names)} |\n" + "|---" * (len(sets) + 1) + "|")
    for label, cells in TABLES[args.table](sets, args.scorecard):
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
