"""MGTree in one dimension, where 2-means has an exact answer and needs only numpy."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from offnorm.methods.tree import DEFAULT_RULES, Growth, Rules, Tree, among, grow_generations

Floats = NDArray[np.float64]

# Cuts this close in merit are equal and the lowest wins, so that rounding cannot choose.
_EQUAL_MERIT = 1 - 1e-12

# Large nodes are searched a piece at a time, so that the working arrays stay in the CPU's cache.
_PIECE = 16_384

# Up to here, comparing a value with every edge is quicker than a binary search.
_FEW_EDGES = 48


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
    trees, deciding, flagged = grow_exact(values, rules, resolution, whole=False)
    rows = np.arange(len(values))
    for generation, tree in enumerate(trees[: deciding + 1]):
        chosen = among(tree.leaves, flagged if generation == deciding else tree.kept)
        rows = rows[chosen[leaf_of_values(tree, values[rows])]]
    mask[rows] = True
    return mask


def grow_exact(values: Floats, rules: Rules, resolution: float, *, whole: bool) -> Growth:
    split = partial(best_cut, resolution=resolution)
    return grow_generations(np.sort(values), split, rules, whole=whole)


def leaf_of_values(tree: Tree, values: Floats) -> NDArray[np.intp]:
    """Index in `tree.leaves` of the leaf that holds each value. No cut parts equal values."""
    edges = tree.members[[leaf.start for leaf in tree.leaves[1:]]]
    if len(edges) > _FEW_EDGES:
        return edges.searchsorted(values, "right")
    passed = (values >= edges[:, np.newaxis]).view(np.uint8).sum(axis=0, dtype=np.uint8)
    return np.asarray(passed, dtype=np.intp)


def best_cut(ordered: Floats, resolution: float = 0.0) -> int:
    """Size of the lower cluster in the best 2-means split of sorted values; 0 if they are one."""
    low, high, size = float(ordered[0]), float(ordered[-1]), len(ordered)
    if high - low <= resolution:
        return 0
    if not 1e-100 < high - low < 1e100:
        return best_cut(np.ldexp(ordered, -math.frexp(max(-low, high))[1]))

    # With the mean taken off, a cut after k values removes size * sum(k)^2 / (k * (size - k)) from
    # the sum of squares. Taking off the median first keeps the digits of values far from zero.
    median = ordered[size // 2]
    mean = 0.0
    for start in range(0, size, _PIECE):
        mean += float(np.add.reduce(ordered[start : start + _PIECE] - median)) / size
    cut, best, carried = 0, -1.0, 0.0
    for start in range(0, size - 1, _PIECE):
        stop = min(start + _PIECE, size - 1)
        merit = ordered[start:stop] - median
        merit -= mean
        if start:
            merit[0] += carried
        carried = np.add.accumulate(merit, out=merit)[-1]
        merit *= merit
        below = np.arange(start + 1.0, stop + 1.0)
        below *= size - below
        merit /= below
        highest = float(merit[merit.argmax()])
        if highest * _EQUAL_MERIT > best:
            cut, best = start + 1 + int((merit >= highest * _EQUAL_MERIT).argmax()), highest
    if ordered[cut - 1] == ordered[cut]:  # only by rounding: the best cut never parts equal values
        return int(ordered.searchsorted(ordered[cut], "left" if ordered[cut] == high else "right"))
    return cut
