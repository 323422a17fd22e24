"""Counting a detector's flags against the labels."""

import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np


class Verdict(NamedTuple):
    """A detector's own flags and, if it ranks rows, a score that is higher for an anomaly."""

    flags: np.ndarray
    scores: np.ndarray | None = None

    def top(self, count: int) -> np.ndarray:
        """Flags for the `count` highest scores. Ties fall at random, not by place in the file."""
        shuffle = np.random.default_rng(0).permutation(len(self.scores))
        flags = np.zeros(len(self.scores), dtype=bool)
        flags[np.lexsort((shuffle, -self.scores))[:count]] = True
        return flags


@dataclass(frozen=True)
class Confusion:
    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @classmethod
    def of(cls, flags: np.ndarray, anomalous: np.ndarray) -> "Confusion":
        cells = flags & anomalous, flags & ~anomalous, ~flags & anomalous, ~flags & ~anomalous
        return cls(*(int(cell.sum()) for cell in cells))

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def sensitivity(self) -> float:
        return _share(self.tp, self.fn)

    @property
    def specificity(self) -> float:
        return _share(self.tn, self.fp)

    @property
    def ppv(self) -> float:
        return _share(self.tp, self.fp)

    @property
    def npv(self) -> float:
        return _share(self.tn, self.fn)

    @property
    def balanced(self) -> float:
        return (self.sensitivity + self.specificity) / 2

    @property
    def rates(self) -> list[float]:
        return [self.sensitivity, self.specificity, self.ppv, self.npv]


def _share(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else math.nan
