"""What a fitted MGTree shows of itself."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LeafSummary:
    size: int
    depth: int
    kept: bool  # pooled for the next generation


@dataclass(frozen=True, eq=False)
class Generation:
    """One Binary Anomaly Tree. Input row `rows[i]` ended in `leaves[leaf_index[i]]`."""

    theta: int
    deepest_kept: int
    n_splits: int
    leaves: tuple[LeafSummary, ...]
    rows: NDArray[np.intp] = field(repr=False)
    leaf_index: NDArray[np.intp] = field(repr=False)

    @property
    def height(self) -> int:
        return max(leaf.depth for leaf in self.leaves)

    @property
    def n_nodes(self) -> int:
        return self.n_splits + len(self.leaves)

    @property
    def pool(self) -> NDArray[np.intp]:
        """The input rows in the leaves that were kept."""
        kept = np.array([leaf.kept for leaf in self.leaves])
        return np.compress(kept[self.leaf_index], self.rows)

    def rows_in(self, leaf: int) -> NDArray[np.intp]:
        """The input rows in `leaves[leaf]`."""
        return np.compress(self.leaf_index == leaf, self.rows)
