"""Splitting a node with scikit-learn's clusterers. The daemon never imports this."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import AgglomerativeClustering, Birch, KMeans

from offnorm.methods.tree import Members, Split, Tree

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]
Clusterer = Callable[[Floats, np.random.RandomState | int], Labels]

# Ward linkage holds the distance between every two rows, twice: about 0.8 GB at this size.
AGGLOMERATIVE_MAX_ROWS = 10_000


def _kmeans(points: Floats, seed: np.random.RandomState | int) -> Labels:
    return np.asarray(KMeans(n_clusters=2, n_init=10, random_state=seed).fit_predict(points))


def _agglomerative(points: Floats, seed: np.random.RandomState | int) -> Labels:
    return np.asarray(AgglomerativeClustering(n_clusters=2).fit_predict(points))


def _birch(points: Floats, seed: np.random.RandomState | int) -> Labels:
    # Birch's threshold is a length. At half the node's own radius it means the same in any units,
    # and the node can never fit in a single subcluster.
    radius = np.sqrt(points.var(axis=0).sum())
    birch = Birch(threshold=radius / 2, n_clusters=None).fit(points)
    # Birch's own last step is agglomerative, at any size. Only the subclusters in use are grouped,
    # so that neither side is empty.
    used, subcluster = np.unique(birch.labels_, return_inverse=True)
    group = _agglomerative if len(used) <= AGGLOMERATIVE_MAX_ROWS else _kmeans
    return group(birch.subcluster_centers_[used], seed)[subcluster]


CLUSTERERS: dict[str, Clusterer] = {
    "kmeans": _kmeans,
    "agglomerative": _agglomerative,
    "birch": _birch,
}


def row_splitter(
    table: Floats, clusterer: str, seed: np.random.RandomState | int, resolution: float
) -> Split:
    """A split whose members are row numbers of `table`."""
    if clusterer == "agglomerative" and len(table) > AGGLOMERATIVE_MAX_ROWS:
        raise ValueError(
            f"Agglomerative splitting takes at most {AGGLOMERATIVE_MAX_ROWS:,} rows, because its "
            f"memory grows with their square, and there are {len(table):,}; use "
            'clusterer="kmeans" or "birch"'
        )

    def split(rows: Members) -> int:
        rows.sort()  # clusterers depend on row order, which earlier splits must not decide
        # Moving and resizing a node as a whole changes no cluster, and keeps its squares finite.
        points = table[rows] / 2
        points -= points[0].copy()
        extent = np.ptp(points, axis=0).max()
        if extent <= resolution / 2:
            return 0
        labels = CLUSTERERS[clusterer](np.ldexp(points, -np.frexp(extent)[1]), seed)
        first = labels == labels[0]
        rows[:] = np.concatenate([rows[first], rows[~first]])
        return int(first.sum())

    return split


def leaf_of_rows(tree: Tree) -> Labels:
    """Index in `tree.leaves` of the leaf that holds each of the tree's rows, taken in row order."""
    sizes = [leaf.stop - leaf.start for leaf in tree.leaves]
    return np.repeat(np.arange(len(sizes)), sizes)[tree.members.argsort()]
