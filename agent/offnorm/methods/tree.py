"""The Binary Anomaly Tree and MGTree's generations, for any way of splitting a node in two.

A tree is grown over a one-dimensional array of members, which are sorted values or row numbers,
and every node is a slice of that array.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Members = NDArray[Any]
DepthRule = Literal["fixed", "delta", "fitted"]

# Given two or more members, puts one cluster first and returns its size; 0 if they are identical.
Split = Callable[[Members], int]

FITTED_MAX_HEIGHT = 9


def is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


class Leaf(NamedTuple):
    start: int
    stop: int
    depth: int


@dataclass(frozen=True)
class Rules:
    """How generations are grown. In `theta` and `depths`, the last entry serves all later ones."""

    theta: tuple[float, ...] = (0.20, 0.15, 0.10, 0.05, 0.20)  # below 1 a share, else a count
    depth_rule: DepthRule = "fixed"
    depths: tuple[int, ...] = (4, 3)
    delta: float = 0.5
    stop_share: float = 0.20
    max_generations: int = 20

    def __post_init__(self) -> None:
        def require(name: str, valid: bool, wanted: str) -> None:
            if not valid:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

        require(
            "theta",
            bool(self.theta) and all(_is_share(one) or is_count(one, 1) for one in self.theta),
            "a share between 0 and 1 or a whole number of points, or one for each generation",
        )
        rules = get_args(DepthRule)
        require("depth_rule", self.depth_rule in rules, f"one of {', '.join(rules)}")
        require(
            "depths",
            bool(self.depths) and all(is_count(depth, 1) for depth in self.depths),
            "a whole number of at least 1, or one for each generation",
        )
        require("delta", _is_share(self.delta), "between 0 and 1")
        require("stop_share", _is_share(self.stop_share), "between 0 and 1")
        require("max_generations", is_count(self.max_generations, 1), "a whole number above 0")

    def largest_leaf(self, generation: int, size: int) -> int:
        theta = self.theta[min(generation, len(self.theta) - 1)]
        return max(1, int(theta * size if theta < 1 else theta))

    def fixed_depth(self, generation: int) -> int:
        return self.depths[min(generation, len(self.depths) - 1)]

    def deepest_kept(self, generation: int, height: int) -> int:
        if self.depth_rule == "fixed":
            return self.fixed_depth(generation)
        if self.depth_rule == "fitted" and height <= FITTED_MAX_HEIGHT:
            return int((1.199 - 0.124 * height) * height)
        return int(self.delta * height)


DEFAULT_RULES = Rules()


class Tree(NamedTuple):
    """One generation. `leaves` and `kept` are in the order of `members`."""

    members: Members
    theta: int
    leaves: list[Leaf]
    splits: int
    deepest_kept: int
    kept: list[Leaf]


class Growth(NamedTuple):
    """The generations, and the leaves of `trees[deciding]` that are flagged."""

    trees: list[Tree]
    deciding: int
    flagged: list[Leaf]


def grow_generations(members: Members, split: Split, rules: Rules, *, whole: bool) -> Growth:
    """Run MGTree. Unless `whole`, branches too deep to change the answer are left ungrown."""
    total = len(members)
    last_distinct_rule = max(len(rules.theta), len(rules.depths)) - 1
    trees: list[Tree] = []
    for generation in range(rules.max_generations):
        tree = _grow_generation(members, split, rules, generation, whole)
        trees.append(tree)
        pooled = _size(tree.kept)
        stalled = pooled == len(members) and generation >= last_distinct_rule
        if stalled or pooled <= rules.stop_share * total:
            break
        members = np.concatenate([members[leaf.start : leaf.stop] for leaf in tree.kept])

    deciding = len(trees) - 1 if trees[-1].kept else max(0, len(trees) - 2)
    if 2 * _size(trees[deciding].kept) <= total:
        return Growth(trees, deciding, trees[deciding].kept)
    # Anomalies are never the majority. In tiny or evenly spread data nearly every leaf is shallow,
    # and all that stands out is a lopsided first split, with a quarter or less on one side.
    apart = [leaf for leaf in trees[0].kept if leaf.depth == 1 and 4 * _size([leaf]) <= total]
    return Growth(trees, 0, apart)


def among(leaves: Sequence[Leaf], chosen: Sequence[Leaf]) -> NDArray[np.bool_]:
    """Which of `leaves` are in `chosen`."""
    wanted = set(chosen)
    return np.array([leaf in wanted for leaf in leaves])


def _grow_generation(
    members: Members, split: Split, rules: Rules, generation: int, whole: bool
) -> Tree:
    theta = rules.largest_leaf(generation, len(members))
    prune = not whole and rules.depth_rule == "fixed"
    depth_limit = rules.fixed_depth(generation) if prune else len(members)

    leaves = []
    splits = 0
    pending = [(0, len(members), 0)]
    while pending:
        start, stop, depth = pending.pop()
        divide = stop - start > (theta if depth else 1) and depth < depth_limit
        cut = split(members[start:stop]) if divide else 0
        if cut:
            splits += 1
            pending += [(start + cut, stop, depth + 1), (start, start + cut, depth + 1)]
        else:
            leaves.append(Leaf(start, stop, depth))

    deepest = rules.deepest_kept(generation, max(leaf.depth for leaf in leaves))
    # A leaf larger than theta is many identical points, which is as normal as data can be.
    kept = [leaf for leaf in leaves if leaf.depth <= deepest and leaf.stop - leaf.start <= theta]
    return Tree(members, theta, leaves, splits, deepest, kept)


def _size(leaves: Sequence[Leaf]) -> int:
    return sum(leaf.stop - leaf.start for leaf in leaves)
