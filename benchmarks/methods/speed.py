"""CPU time of the one-dimensional tree."""

import math
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from offnorm import MGTree
from offnorm.methods.exact import cornered

SIZES = SMALL, LARGE, HUGE = 4_000, 100_000, 1_000_000
ROUNDS = 9


@dataclass(frozen=True)
class Speed:
    """Seconds for one call. The dictionaries go by the number of points."""

    estimator: dict[int, float]
    function: dict[int, float]
    kmeans: float


def measure_speed() -> Speed:
    """On absolute heavy-tailed noise, which is what forecast errors look like."""
    noise = np.abs(np.random.default_rng(0).standard_t(4, size=(HUGE, 1)))
    timers = {"kmeans": _timer(partial(MGTree("kmeans").fit_predict, noise[:SMALL]), 1)}
    for size in SIZES:
        calls = min(50, HUGE // size)
        timers["estimator", size] = _timer(partial(MGTree().fit_predict, noise[:size]), calls)
        timers["function", size] = _timer(partial(cornered, noise[:size, 0]), calls)

    # Taking turns spreads a busy neighbour's effect over all of them.
    best = dict.fromkeys(timers, math.inf)
    for _ in range(ROUNDS):
        best = {key: min(best[key], timer()) for key, timer in timers.items()}
    return Speed(
        {size: best["estimator", size] for size in SIZES},
        {size: best["function", size] for size in SIZES},
        best["kmeans"],
    )


def _timer(call: Callable[[], object], calls: int) -> Callable[[], float]:
    return lambda: timeit.timeit(call, number=calls, timer=time.process_time) / calls
