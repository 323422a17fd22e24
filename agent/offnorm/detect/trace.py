"""What the detector made of each reading, for reports and charts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Judged:
    """Parallel arrays with an element per judged reading, each signal's in the order taken."""

    machine: str
    times: NDArray[np.int64]
    signals: NDArray[np.intp]
    values: NDArray[np.float64]  # a counter's rate per second
    expected: NDArray[np.float64]  # this and the range are NaN while there is no expectation
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    candidate: NDArray[np.bool_]  # cornered by the tree
