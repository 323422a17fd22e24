"""MGTree in one dimension, where 2-means has an exact answer and needs only numpy."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from offnorm.methods.tree import DEFAULT_RULES, Growth, Rules, grow_generations

Floats = NDArray[np.float64]

# Cuts this close in merit are equal and the lowest wins, so that rounding cannot choose.
_EQUAL_MERIT = 1 - 1e-12


def cornered(
    values: Floats, rules: Rules = DEFAULT_RULES, *, resolution: float = 0.0
) -> NDArray[np.bool_]:
    """Mask of the finite, one-dimensional `values` that MGTree flags. Nothing is validated.

    A node that spans no more than `resolution` counts as identical points.
    """
    mask = np.zeros(len(values), dtype=np.bool_)
    if not len(values):
        return mask
    values = np.asarray(values, dtype=np.float64)
    growth = grow_sorted(np.sort(values), rules, resolution, whole=False)
    ordered = growth.trees[growth.deciding].members
    for leaf in growth.flagged:
        # A leaf may span a gap where an earlier generation dropped points.
        inside = np.flatnonzero(
            (values >= ordered[leaf.start]) & (values <= ordered[leaf.stop - 1])
        )
        found = values[inside]
        if len(found) > leaf.stop - leaf.start:
            inside = inside[ordered[ordered.searchsorted(found)] == found]
        mask[inside] = True
    return mask


def grow_sorted(ordered: Floats, rules: Rules, resolution: float, *, whole: bool) -> Growth:
    return grow_generations(ordered, partial(best_cut, resolution=resolution), rules, whole=whole)


def best_cut(ordered: Floats, resolution: float = 0.0) -> int:
    """Size of the lower cluster in the best 2-means split of sorted values; 0 if they are one."""
    low, high, size = float(ordered[0]), float(ordered[-1]), len(ordered)
    if high - low <= resolution:
        return 0
    if not 1e-100 < high - low < 1e100:
        return best_cut(np.ldexp(ordered, -math.frexp(max(-low, high))[1]))

    # With the mean taken off, a cut after k values removes size * sum(k)^2 / (k * (size - k)) from
    # the sum of squares. Taking off the median first keeps the digits of values far from zero.
    sums = ordered - ordered[size // 2]
    sums -= sums.sum() / size
    merit = sums.cumsum(out=sums)[:-1]
    merit *= merit
    below = np.arange(1.0, size)
    merit /= below * below[::-1]
    cut = int((merit >= merit[merit.argmax()] * _EQUAL_MERIT).argmax()) + 1
    if ordered[cut - 1] == ordered[cut]:  # only by rounding: the best cut never parts equal values
        return int(ordered.searchsorted(ordered[cut], "left" if ordered[cut] == high else "right"))
    return cut
