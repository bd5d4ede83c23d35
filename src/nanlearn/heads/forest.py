"""Trees as flat arrays, and the kernels that apply them to rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.data import Bools, Floats, Singles
from nanlearn.core.jit import kernel
from nanlearn.core.simd import SINGLE_LANES as LANES
from nanlearn.core.simd import aligned_singles, broadcast, load, select, store

Nodes = NDArray[np.int32]

TILE_ROWS = 8 * LANES
"""This many rows stay in registers while every split of a tree is applied to them."""
TINY = 1e-30
"""Stands for a value of 0, whose neighbours some processors take to be 0 too."""
MOST_WALKED = 16
"""So few rows, such as one row's draws, follow their own paths instead."""


class Features:
    """Rows for forests to read. values : (n, features)."""

    def __init__(self, values: Singles) -> None:
        self.values = np.ascontiguousarray(values, np.float32)

    @cached_property
    def tiled(self) -> Singles:
        """(tiles, features, TILE_ROWS), padded with zeros."""
        tiled = aligned_singles(-(-len(self.values) // TILE_ROWS), self.values.shape[1], TILE_ROWS)
        _transpose(self.values, tiled)
        return tiled


class _Splits(NamedTuple):
    """The splits alone, tree after tree, each after its parent.

    A row holds the value of the leftmost leaf that it can still reach, so only a step right changes it. No
    two leaves of a tree have one value, so that also says which node the row is at.

    ends : of each tree's splits. first : the value of each tree's leftmost leaf.
    columns : the feature that each split reads.
    numbers : (splits, 3): the threshold, the value of the rows to split, and that of those that go right.
    """

    ends: Nodes
    first: Singles
    columns: Nodes
    numbers: Singles


@dataclass(frozen=True)
class Forest:
    """Tree t starts at `roots[t]`, and adds to the score `t % n_scores`.

    A row goes to `children[node, 1]` if its feature is above the threshold, or is NaN and `gap_goes_right`.
    A leaf is its own child. Any other node's children come after it.
    """

    n_features: int
    n_scores: int
    roots: Nodes
    feature: Nodes
    threshold: Singles
    gap_goes_right: Bools
    children: Nodes
    value: Singles

    def __post_init__(self) -> None:
        count = len(self.feature)
        shapes = {array.shape for array in (self.feature, self.threshold, self.gap_goes_right, self.value)}
        if shapes != {(count,)} or self.children.shape != (count, 2) or self.roots.ndim != 1:
            raise ValueError("A forest's arrays do not agree.")
        bounds: list[tuple[Nodes, Any, int]] = [
            (self.roots, 0, count),
            (self.feature, 0, self.n_features),
            (self.children, np.arange(count)[:, None], count),
        ]
        is_inside = all(((low <= index) & (index < high)).all() for index, low, high in bounds)
        if self.n_scores < 1 or not is_inside or (np.diff(self.roots) <= 0).any():
            raise ValueError("A forest's nodes point out of bounds.")

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        starts = np.cumsum([0, *(len(forest.feature) for forest in forests[:-1])], dtype=np.int32)

        def arrays(name: str, *, shifted: bool = False) -> Any:
            parts = [getattr(forest, name) for forest in forests]
            return np.concatenate(list(map(np.add, parts, starts)) if shifted else parts)

        return cls(
            forests[0].n_features,
            forests[0].n_scores,
            arrays("roots", shifted=True),
            arrays("feature"),
            arrays("threshold"),
            arrays("gap_goes_right"),
            arrays("children", shifted=True),
            arrays("value"),
        )

    def scores(self, features: Features) -> Floats:
        values = features.values
        if values.shape[1:] != (self.n_features,):
            raise ValueError(f"Expected rows of {self.n_features} features, got the shape {values.shape}.")
        if len(values) <= MOST_WALKED:
            scores = np.zeros((len(values), self.n_scores))
            nodes = (self.feature, self.threshold, self.gap_goes_right, self.children, self._values)
            _walk(values, self.roots, nodes, scores)
            return scores
        if self._sends_gaps_right:  # Such a split reads a copy of its feature, in which NaN is infinite.
            features = Features(np.hstack([values, np.where(np.isnan(values), np.inf, values)]))
        scores = np.zeros((self.n_scores, len(features.tiled) * TILE_ROWS))
        _add_leaves(features.tiled, self._splits, scores)
        return scores.T[: len(values)]

    @cached_property
    def _sends_gaps_right(self) -> bool:
        return bool(self.gap_goes_right.any())

    @cached_property
    def _values(self) -> Singles:
        """Where leaves of one tree tie, all but one move by a few of their last bits."""
        leaves = np.flatnonzero(self.children[:, 0] == np.arange(len(self.children)))
        values = self.value.astype(np.float32)
        values[np.abs(values) < TINY] = TINY
        # As integers, the bits of single numbers of one sign rise with their size.
        bits = values.view(np.uint32)
        keys = np.searchsorted(self.roots, leaves, "right") << 32 | bits[leaves]
        order, ranks = np.argsort(keys, kind="stable"), np.arange(len(keys))
        bits[leaves[order]] = np.maximum.accumulate(keys[order] - ranks) + ranks
        return values

    @cached_property
    def _splits(self) -> _Splits:
        columns = self.feature + self.gap_goes_right * np.int32(self.n_features)
        return _Splits(*_list_splits(self.roots, columns, self.threshold, self.children, self._values))


@kernel
def _walk(X: Singles, roots: Nodes, nodes: tuple, scores: Floats) -> None:
    feature, threshold, gap_goes_right, children, value = nodes
    for tree in range(len(roots)):
        for i in range(len(X)):
            node = np.uint32(roots[tree])
            while children[node, 0] != node:
                x = X[i, np.uint32(feature[node])]
                is_right = x > threshold[node] if x == x else gap_goes_right[node]
                node = np.uint32(children[node, 1 if is_right else 0])
            scores[i, tree % scores.shape[1]] += value[node]


@kernel
def _transpose(X: Singles, tiled: Singles) -> None:
    for first in range(0, len(X), LANES):  # a cache line of each column at a time
        tile, lane = tiled[first // TILE_ROWS], first % TILE_ROWS
        for j in range(X.shape[1]):
            for i in range(min(LANES, len(X) - first)):
                tile[j, np.uint64(lane + i)] = X[np.uint64(first + i), j]


@kernel
def _list_splits(roots: Nodes, feature: Nodes, threshold: Singles, children: Nodes, value: Singles) -> tuple:
    leftmost, count = np.arange(len(children)), 0
    for node in range(len(children) - 1, -1, -1):
        leftmost[node], count = leftmost[children[node, 0]], count + (children[node, 0] != node)
    ends, first = np.empty(len(roots), np.int32), np.empty(len(roots), np.float32)
    columns, numbers, k = np.zeros(count, np.int32), np.zeros((count, 3), np.float32), 0
    for tree in range(len(roots)):
        root = roots[tree]
        for node in range(root, roots[tree + 1] if tree + 1 < len(roots) else len(children)):
            if children[node, 0] != node:
                columns[k], numbers[k, 0] = feature[node], threshold[node]
                numbers[k, 1], numbers[k, 2] = value[leftmost[node]], value[leftmost[children[node, 1]]]
                k += 1
        ends[tree], first[tree] = k, value[leftmost[root]]
    return ends, first, columns, numbers


@kernel
def _add_leaves(tiled: Singles, splits: _Splits, scores: Floats) -> None:
    """Apply every split to every row. With SIMD that is quicker than following each row's own path."""
    ends, first, columns, numbers = splits
    values = np.empty(TILE_ROWS, np.float32)
    for tile in range(len(tiled)):
        start, score = np.uint64(0), 0
        for tree in range(len(ends)):
            root = broadcast(first[tree])
            upper = lower = root, root, root, root
            for k in range(start, np.uint64(ends[tree])):
                at = (tile * tiled.shape[1] + columns[k]) * TILE_ROWS
                split = broadcast(numbers[k, 0]), broadcast(numbers[k, 1]), broadcast(numbers[k, 2])
                upper, lower = _steps(upper, tiled, at, split), _steps(lower, tiled, at + 4 * LANES, split)
            for k, rows in enumerate(upper + lower):
                store(values, k * LANES, rows)
            for i in range(TILE_ROWS):
                scores[np.uint64(score), np.uint64(tile * TILE_ROWS + i)] += values[i]
            start, score = np.uint64(ends[tree]), score + 1 if score + 1 < len(scores) else 0


@kernel
def _steps(rows: tuple, tiled: Singles, at: int, split: tuple) -> tuple:
    return (
        _step(rows[0], load(tiled, at), split),
        _step(rows[1], load(tiled, at + LANES), split),
        _step(rows[2], load(tiled, at + 2 * LANES), split),
        _step(rows[3], load(tiled, at + 3 * LANES), split),
    )


@kernel
def _step(values: Singles, x: Singles, split: tuple) -> Singles:
    threshold, here, right = split
    return select((values == here) & (x > threshold), right, values)
