"""False alarms over real seasons: python -m benchmarks.detection.seasons CSV[:CONDITION,...] ...

Each file is presumed healthy, and has ISO times and then a column for each signal. A stretch of it
begins every quarter of a year.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.detection.sets import Series
from offnorm.times import DAY

LEARNED, APART, SHORTEST, LONGEST, YEAR = (days * DAY for days in (14, 90, 150, 380, 365))


def stretches(series: Series) -> Iterator[Series]:
    for first in range(series.times[0], series.times[-1] - SHORTEST, APART):
        rows = slice(*series.times.searchsorted([first, first + LONGEST]))
        yield Series(series.names, series.times[rows], series.values[rows])


def alarms(series: Series, conditions: list[str]) -> list[range]:
    learn_rows = int(series.times.searchsorted(series.times[0] + LEARNED))
    return series.active(series.events(learn_rows, conditions))


def tally(healthy: Iterable[Series], conditions: list[str]) -> str:
    """Table cells: the years watched, the false alarms, and the share of time with one standing."""
    watched = count = stood = 0
    for series in healthy:
        standing = np.zeros(len(series.times), np.bool_)
        for rows in alarms(series, conditions):
            standing[rows], count = True, count + 1
        watched += np.ptp(series.times) - LEARNED
        stood += np.diff(series.times)[standing[:-1]].sum()
    return f"{watched / YEAR:.1f} | {count} | {stood / watched:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    print("| Series | Told | Years | False alarms | Standing |\n" + "|---" * 5 + "|")
    for file in parser.parse_args().files:
        name, _, told = file.partition(":")
        cells = tally(stretches(Series.read(Path(name))), told.split(",") if told else [])
        print(f"| {Path(name).stem} | {told} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
