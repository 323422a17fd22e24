"""The labelled tables and series, read from the data folder."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

AWS_PREFIX = "realAWSCloudwatch/"
MACHINE = "realKnownCause/machine_temperature_system_failure.csv"


@dataclass(frozen=True)
class Table:
    name: str
    rows: np.ndarray
    anomalous: np.ndarray
    published: float


@dataclass(frozen=True)
class Series:
    values: np.ndarray
    windows: list[slice]

    @property
    def anomalous(self) -> np.ndarray:
        mask = np.zeros(len(self.values), dtype=bool)
        for window in self.windows:
            mask[window] = True
        return mask


def load_tables(folder: Path) -> list[Table]:
    published = json.loads((folder / "tabular/published.json").read_text())
    tables = []
    for name, figure in published.items():
        cells = np.loadtxt(folder / f"tabular/{name}.csv", delimiter=",", skiprows=1)
        tables.append(Table(name, cells[:, :-1], cells[:, -1] == 1, figure))
    return tables


def load_nab(folder: Path) -> tuple[list[Series], Series]:
    """The AWS series, and the machine's temperature."""
    nab = folder / "labelled/nab"
    labels = json.loads((nab / "labels.json").read_text())["series"]

    def load(name: str) -> Series:
        values = np.loadtxt(nab / name, delimiter=",", skiprows=1, usecols=1)
        return Series(values, [slice(first, last + 1) for first, last in labels[name]["events"]])

    return [load(name) for name in sorted(labels) if name.startswith(AWS_PREFIX)], load(MACHINE)


def load_wtm_reference(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """A series, and the forecasts that the authors' function gives for it."""
    cells = np.genfromtxt(folder / "wtm-reference.csv", delimiter=",", skip_header=1)
    return cells[:, 0], cells[:, 1]
