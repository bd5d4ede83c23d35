"""Bagged trees with random thresholds and a vector in each leaf (Geurts, Ernst and Wehenkel, 2006).

An imputer needs a forest or two for every column, with out-of-bag predictions and an output for each level
of a category. LightGBM has neither, and scikit-learn's trees take ten times as long as these.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.data import Floats, Singles
from nanlearn.core.jit import kernel
from nanlearn.core.simd import LANES, broadcast, is_above, load, store
from nanlearn.core.threads import checkpoint

Nodes = NDArray[np.int32]

TREES_A_BATCH = 8
"""After each batch, the features that gained most are tried more often."""
IN_BAG = 1.3
"""A row of weight w is in a tree's bag with the chance 1 - exp(-IN_BAG w)."""
CANDIDATES = 4 * LANES
"""The splits tried at each node, a feature to a SIMD lane. A good feature gets several lanes."""
CLEARLY = 1 + 1e-9
"""Two features often part the rows alike. The first is chosen, not whichever rounding favours."""
GROUP_ROWS = 16
"""This many rows walk down a tree together, so that the processor overlaps their loads."""


@dataclass(frozen=True)
class BaggedTrees:
    """A row goes from a node to `child`, or to the node after that if its `feature` is above `threshold`.

    A leaf has the child `~k`, and its outputs are `leaves[k]`. Any other node's children come after it.
    """

    n_features: int
    roots: Nodes
    feature: Nodes
    threshold: Singles
    child: Nodes
    leaves: Singles

    def __post_init__(self) -> None:
        count = len(self.child)
        if {self.feature.shape, self.threshold.shape, self.child.shape} != {
            (count,)
        } or self.leaves.ndim != 2:
            raise ValueError("The trees' arrays do not agree.")
        is_split = (np.arange(count) < self.child) & (self.child < count - 1)
        is_leaf = (self.child < 0) & (~self.child < len(self.leaves))
        is_sound = (is_split | is_leaf) & (self.feature >= 0) & (self.feature < self.n_features)
        if not (is_sound.all() and self.roots.ndim == 1 and ((self.roots >= 0) & (self.roots < count)).all()):
            raise ValueError("The trees' nodes point out of bounds.")

    def predict(self, features: Floats) -> Floats:
        """(n, K): the sum of the trees."""
        if features.shape[1:] != (self.n_features,):
            raise ValueError(f"Expected rows of {self.n_features} features, got the shape {features.shape}.")
        totals = np.zeros((len(features), self.leaves.shape[1]))
        nodes = (self.feature, self.threshold, self.child, self.leaves)
        _add_leaves(np.ascontiguousarray(features, np.float32), self.roots, *nodes, totals)
        return totals


def weighted_sum(forests: Sequence[BaggedTrees], weights: Floats) -> BaggedTrees:
    """One forest that predicts it."""
    nodes, leaves = (
        np.cumsum([0, *map(len, part)]) for part in zip(*((f.child, f.leaves) for f in forests), strict=True)
    )
    parts = [
        (
            forest.roots + np.int32(nodes[k]),
            forest.feature,
            forest.threshold,
            forest.child + np.where(forest.child < 0, -leaves[k], nodes[k]).astype(np.int32),
            forest.leaves * np.float32(weights[k]),
        )
        for k, forest in enumerate(forests)
    ]
    return BaggedTrees(forests[0].n_features, *map(np.concatenate, zip(*parts, strict=True)))


def grow_trees(
    features: Floats, targets: Floats, weight: Floats, n_trees: int, leaf_rows: int, rng: np.random.Generator
) -> tuple[BaggedTrees, Floats]:
    """The trees for (n, K) targets, and each row's prediction by those that did not see it."""
    (n, width), targets = features.shape, np.ascontiguousarray(targets, np.float64)
    features = features.astype(np.float32).astype(np.float64)
    most_leaves = n_trees * (n // leaf_rows + 1)
    feature, child = np.zeros((2, 2 * most_leaves), np.int32)
    threshold = np.zeros(2 * most_leaves, np.float32)
    leaves = np.zeros((most_leaves, targets.shape[1]), np.float32)
    roots, used = np.zeros(n_trees, np.int32), np.zeros(2, np.int64)
    # The first batch goes by what a straight line would gain.
    gains = np.sum((features.T @ (targets - targets.mean(axis=0))) ** 2, axis=1)
    gains /= n * features.var(axis=0) + 1e-9
    totals, counts, chance = np.zeros(targets.shape), np.zeros(n), -np.expm1(-IN_BAG * weight)
    for first in range(0, n_trees, TREES_A_BATCH):
        checkpoint()
        merit = np.cumsum(np.cbrt(gains) + np.cbrt(gains).mean() / 8 + 1e-30)
        tried = np.searchsorted(merit, (rng.random() + np.arange(CANDIDATES)) / CANDIDATES * merit[-1])
        in_bag = rng.random((len(roots[first : first + TREES_A_BATCH]), n)) < chance
        _grow(
            (features.take(tried, axis=1), tried, targets, in_bag, rng.random(4099 + 2 * CANDIDATES)),
            leaf_rows,
            (roots[first:], feature, threshold, child, leaves, used),
            (gains, totals, counts),
        )
    nodes = (array[: used[0]].copy() for array in (feature, threshold, child))
    out_of_bag = np.where(counts[:, None] > 0, totals / np.maximum(counts, 1)[:, None], targets.mean(axis=0))
    return BaggedTrees(width, roots, *nodes, leaves[: used[1]] / np.float32(n_trees)), out_of_bag  # type: ignore[call-arg]


@kernel
def _grow(inputs: tuple, leaf_rows: int, trees: tuple, tallies: tuple) -> None:
    """Add a tree for each bag. X has the features that are `tried`, and `uniform` is read in a cycle."""
    X, tried, targets, in_bag, uniform = inputs
    roots, feature, threshold, child, leaves, used = trees
    gains, totals, counts = tallies
    n, n_outputs = targets.shape
    # A node's rows are a range of `order` among those in the bag, and another among those out of it.
    order, spare, stack = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty((n + 1, 5), np.int64)
    own, means, direction = np.empty(n), np.empty(n_outputs), np.empty(n_outputs)
    cuts, merits = np.empty(CANDIDATES), np.empty(CANDIDATES)
    turn = 0
    for tree in range(len(in_bag)):
        n_in, n_out = 0, 0
        for i in range(n):
            order[n_in if in_bag[tree, i] else n - 1 - n_out] = i
            n_in, n_out = n_in + in_bag[tree, i], n_out + (not in_bag[tree, i])
        roots[tree], depth = used[0], 1
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], stack[0, 4] = used[0], 0, n_in, n_in, n
        used[0] += 1
        while depth:
            depth -= 1
            node, start, stop = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            out_start, out_stop, size = stack[depth, 3], stack[depth, 4], stop - start
            for k in range(n_outputs):
                total = 0.0
                for i in range(np.uint64(start), np.uint64(stop)):
                    total += targets[order[i], k]
                means[k] = total / max(size, 1)
            best, merit = 0, 0.0
            if size >= 2 * leaf_rows:
                turn = (turn + 37) % (len(uniform) - 2 * CANDIDATES)
                # Several outputs are projected on the direction in which a random row stands out.
                anchor = order[start + int(uniform[turn] * size)]
                for k in range(n_outputs):
                    direction[k] = targets[anchor, k] - means[k] if n_outputs > 1 else 1.0
                for i in range(np.uint64(start), np.uint64(stop)):
                    own[i] = 0.0
                for k in range(n_outputs):
                    for i in range(np.uint64(start), np.uint64(stop)):
                        own[i] += (targets[order[i], k] - means[k]) * direction[k]
                for first in range(0, CANDIDATES, 2 * LANES):
                    a = b = count_a = count_b = total_a = total_b = broadcast(0.0)
                    for i in range(np.uint64(start), np.uint64(stop)):
                        at = order[i] * CANDIDATES + first
                        a, b = a + load(X, at), b + load(X, at + LANES)
                    # Between the node's mean and one of its rows: near the data, but no row's own value.
                    a, b = a / broadcast(size), b / broadcast(size)
                    at = order[start + int(uniform[turn + 1 + first] * size)] * CANDIDATES + first
                    a = a + (load(X, at) - a) * load(uniform, turn + first)
                    at = order[start + int(uniform[turn + 2 + first] * size)] * CANDIDATES + first
                    b = b + (load(X, at + LANES) - b) * load(uniform, turn + first + LANES)
                    for i in range(np.uint64(start), np.uint64(stop)):
                        at, value = order[i] * CANDIDATES + first, broadcast(own[i])
                        above_a, above_b = is_above(load(X, at), a), is_above(load(X, at + LANES), b)
                        count_a, total_a = count_a + above_a, total_a + above_a * value
                        count_b, total_b = count_b + above_b, total_b + above_b * value
                    store(cuts, first, a)
                    store(cuts, first + LANES, b)
                    store(merits, first, _gain(count_a, total_a, size, leaf_rows))
                    store(merits, first + LANES, _gain(count_b, total_b, size, leaf_rows))
                for lane in range(CANDIDATES):
                    best, merit = (lane, merits[lane]) if merits[lane] > merit * CLEARLY else (best, merit)
            if merit < 1e-12:
                child[node] = ~used[1]
                for k in range(n_outputs):
                    leaves[used[1], k] = means[k]
                for i in range(np.uint64(out_start), np.uint64(out_stop)):
                    counts[order[i]] += 1
                    for k in range(n_outputs):
                        totals[order[i], k] += means[k]
                used[1] += 1
                continue
            feature[node], threshold[node], child[node] = tried[best], cuts[best], used[0]
            gains[tried[best]] += merit
            middle = _partition(order, start, stop, X, best, threshold[node], spare)
            out_middle = _partition(order, out_start, out_stop, X, best, threshold[node], spare)
            for side in range(2):
                stack[depth, 0] = used[0]
                stack[depth, 1], stack[depth, 2] = (middle, stop) if side else (start, middle)
                stack[depth, 3], stack[depth, 4] = (out_middle, out_stop) if side else (out_start, out_middle)
                depth, used[0] = depth + 1, used[0] + 1


@kernel
def _gain(count: Floats, total: Floats, size: int, leaf_rows: int) -> Floats:
    """The fall in squared error, given the count and the centred total on one side of each split."""
    rest, fewest = broadcast(size) - count, broadcast(leaf_rows - 0.5)
    is_allowed = is_above(count, fewest) * is_above(rest, fewest)
    return is_allowed * total * total * broadcast(size) / (count * rest + broadcast(1e-9))


@kernel
def _partition(
    order: NDArray[np.uint32], start: int, stop: int, X: Floats, j: int, cut: float, spare: NDArray[np.uint32]
) -> int:
    """Put the rows that are not above `cut` first, and say where they end. A branch would be mispredicted."""
    below, above = start, 0
    for i in range(np.uint64(start), np.uint64(stop)):
        row = order[np.uint64(below)] = spare[np.uint64(above)] = order[i]
        goes_up = X[row, np.uint64(j)] > cut
        below, above = below + 1 - goes_up, above + goes_up
    for i in range(above):
        order[np.uint64(below + i)] = spare[i]
    return below


@kernel
def _add_leaves(
    X: Singles,
    roots: Nodes,
    feature: Nodes,
    threshold: Singles,
    child: Nodes,
    leaves: Singles,
    totals: Floats,
) -> None:
    at = np.empty(GROUP_ROWS, np.int32)
    for root in roots:
        for first in range(0, len(X), GROUP_ROWS):
            count, moving = min(GROUP_ROWS, len(X) - first), True
            at[:] = root
            while moving:
                moving = False
                for i in range(count):
                    node = np.uint32(at[i])
                    below = child[node] + (
                        X[np.uint64(first + i), np.uint32(feature[node])] > threshold[node]
                    )
                    at[i] = below if child[node] > 0 else at[i]
                    moving |= child[node] > 0
            for i in range(count):
                for k in range(leaves.shape[1]):
                    totals[first + i, k] += leaves[~child[at[i]], k]
