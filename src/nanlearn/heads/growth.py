"""Grow boosted trees, best leaf first, with thresholds drawn between each node's own rows.

A SIMD lane holds a feature, so one pass over a node tries four thresholds of each of sixteen features. That
needs no bins and no histograms, which are most of LightGBM's time on tables of a few thousand rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.data import Floats, Ints, Singles
from nanlearn.core.jit import kernel
from nanlearn.core.simd import SINGLE_LANES as LANES
from nanlearn.core.simd import broadcast, load, select, store
from nanlearn.heads.forest import Nodes
from nanlearn.heads.lanes import Lanes

Order = NDArray[np.uint32]

NOISE, NOISE_READ = 4096, 5 * LANES
"""A node starts at one of this many random numbers, and reads this many from there."""
SCANNED_ROWS = 8192
"""A larger node chooses its split on this many rows, whose sums single precision can hold."""
DRAWN_ROWS = 3
"""A threshold lies between rows that each have the largest residual of this many, where it is most needed."""
FEWEST_ROWS = 3
"""Of any leaf, whatever their curvature, so that no leaf stands for one row."""
LARGEST_STEP = 4.0
"""Where the curvature is small, a full Newton step overshoots."""


class Growth(NamedTuple):
    """leaves : the most of a tree. leaf_rows : the fewest of a leaf, at its parent's mean curvature.

    blocks : how many blocks of features a node tries. share : of their thresholds, those that it considers.
    penalty, smoothing : curvatures that pull a node's step toward zero, and toward its parent's.
    """

    leaves: int
    leaf_rows: int
    blocks: int
    share: float
    penalty: float
    smoothing: float
    rate: float


class Trees(NamedTuple):
    """As in `Forest`."""

    roots: Nodes
    feature: Nodes
    threshold: Singles
    children: Nodes
    value: Singles


@kernel
def grow_trees(
    X: Lanes, targets: Singles, growth: Growth, uniform: Singles, seed: int, trees: Trees, root: int
) -> int:
    """Fill `trees` from the node `root` on, for each score in turn, and return where they end.

    targets : (scores, n, 3): each row's weighted residual and curvature, then the sum of its steps. Each tree
        updates the first and the last.
    """
    order, spare = np.empty(targets.shape[1], np.uint32), np.empty(targets.shape[1], np.uint32)
    # Each node of a tree has a range of `order`, and a leaf has the gain of its best split.
    ranges, gains = np.empty((2 * growth.leaves, 2), np.int64), np.empty(2 * growth.leaves, np.float32)
    sums, lanes = np.empty((2 * growth.leaves, 3)), np.empty((3, LANES), np.float32)
    for tree in range(len(trees.roots)):
        own, trees.roots[tree] = targets[tree % len(targets)], root
        for i in range(len(order)):
            order[i] = i
        ranges[0, 0], ranges[0, 1], count, searched = 0, len(order), 1, 0
        while True:
            is_full = count + 1 >= 2 * growth.leaves
            for k in range(searched, count):
                node, start, stop, gains[k] = root + k, ranges[k, 0], ranges[k, 1], 0
                trees.children[node, 0] = trees.children[node, 1] = node
                if not is_full and stop - start >= 2 * growth.leaf_rows:
                    seed = _next(seed)
                    gains[k], lane, trees.threshold[node] = _best_split(
                        X.blocks, own, order, start, stop, growth, uniform, seed, lanes
                    )
                    trees.feature[node] = X.feature[lane]
            searched, k = count, _argmax(gains, count)
            if is_full or gains[k] <= 0:
                break
            X.gains[trees.feature[root + k]] += gains[k]
            node, start, stop, gains[k] = root + k, ranges[k, 0], ranges[k, 1], 0
            middle, trees.threshold[node] = _partition(
                X.columns[trees.feature[node]],
                trees.threshold[node],
                order,
                start,
                stop,
                spare,
                uniform[seed % NOISE],
            )
            if min(middle - start, stop - middle) >= FEWEST_ROWS:
                trees.children[node, 0], trees.children[node, 1] = root + count, root + count + 1
                ranges[count, 0], ranges[count, 1] = start, middle
                ranges[count + 1, 0], ranges[count + 1, 1], count = middle, stop, count + 2
        _take_steps(own, order, ranges, growth, trees, root, count, sums)
        root += count
    return root


@kernel
def _best_split(
    X: Singles,
    targets: Singles,
    order: Order,
    start: int,
    stop: int,
    growth: Growth,
    uniform: Singles,
    seed: int,
    lanes: Singles,
) -> tuple[float, int, float]:
    """The gain, the lane among all blocks', and the threshold. The gain is 0 if there is no split."""
    size, zero, share = stop - start, broadcast(np.float32(0)), broadcast(np.float32(growth.share))
    stride, block, best = 1 + size // SCANNED_ROWS, (seed >> 8) % len(X), (zero, zero, zero)
    for _ in range(growth.blocks):
        block, seed = block + 1 if block + 1 < len(X) else 0, _next(seed)
        first, at = block * X.shape[1], (seed >> 12) % NOISE
        p = load(X, LANES * (first + _drawn_row(targets, order, start, size, uniform, at + 4 * LANES)))
        q = load(X, LANES * (first + _drawn_row(targets, order, start, size, uniform, at + 4 * LANES + 4)))
        r = load(X, LANES * (first + _drawn_row(targets, order, start, size, uniform, at + 4 * LANES + 8)))
        s = load(X, LANES * (first + _drawn_row(targets, order, start, size, uniform, at + 4 * LANES + 12)))
        a, b = p + (q - p) * load(uniform, at), q + (r - q) * load(uniform, at + LANES)
        c, d = r + (s - r) * load(uniform, at + 2 * LANES), s + (p - s) * load(uniform, at + 3 * LANES)
        # Where the four rows tie, b and d split off the values below theirs, and a and c those above.
        b, d = _just_below(b), _just_below(d)
        total = over_a = over_b = over_c = over_d = (zero, zero)
        for i in range(start + (seed >> 8) % stride, stop, stride):
            row = order[np.uint64(i)]
            x, g, h = load(X, LANES * (first + row)), broadcast(targets[row, 0]), broadcast(targets[row, 1])
            total = total[0] + g, total[1] + h
            over_a, over_b = _add_if(x > a, over_a, g, h), _add_if(x > b, over_b, g, h)
            over_c, over_d = _add_if(x > c, over_c, g, h), _add_if(x > d, over_d, g, h)
        least = total[1] * broadcast(np.float32((growth.leaf_rows - 0.5) / size))
        node = total, least, broadcast(np.float32(growth.penalty)), broadcast(np.float32(block))
        at = (seed >> 3) % NOISE
        best = _better(best, node, a, over_a, share > load(uniform, at))
        best = _better(best, node, b, over_b, share > load(uniform, at + LANES))
        best = _better(best, node, c, over_c, share > load(uniform, at + 2 * LANES))
        best = _better(best, node, d, over_d, share > load(uniform, at + 3 * LANES))
    store(lanes, 0, best[0])
    store(lanes, LANES, best[1])
    store(lanes, 2 * LANES, best[2])
    lane = _argmax(lanes[0], LANES)
    return lanes[0, lane] * np.float32(stride), LANES * int(lanes[1, lane]) + lane, lanes[2, lane]


@kernel
def _drawn_row(targets: Singles, order: Order, start: int, size: int, uniform: Singles, at: int) -> int:
    row = order[start + int(uniform[at] * size)]
    for k in range(1, DRAWN_ROWS):
        other = order[start + int(uniform[at + k] * size)]
        row = other if abs(targets[other, 0]) > abs(targets[row, 0]) else row
    return row


@kernel
def _just_below(x: Singles) -> Singles:
    return x - (x * x + broadcast(np.float32(1))) * broadcast(np.float32(1e-7))


@kernel
def _add_if(mask: NDArray, sums: tuple, residual: Singles, curvature: Singles) -> tuple:
    return select(mask, sums[0] + residual, sums[0]), select(mask, sums[1] + curvature, sums[1])


@kernel
def _better(best: tuple, node: tuple, threshold: Singles, over: tuple, is_considered: NDArray) -> tuple:
    """Lane by lane, the gain, the block and the threshold of the better split."""
    ((G, H), least, penalty, block), (g, h) = node, over
    gain = g * g / (h + penalty) + (G - g) * (G - g) / (H - h + penalty) - G * G / (H + penalty)
    wins = is_considered & (gain > best[0]) & (h > least) & (H - h > least)
    return select(wins, gain, best[0]), select(wins, block, best[1]), select(wins, threshold, best[2])


@kernel
def _partition(
    column: Singles, threshold: float, order: Order, start: int, stop: int, spare: Order, chance: float
) -> tuple[int, np.float32]:
    """Put first the rows that are not above the threshold. Returns their end, and a new threshold.

    That is at random in the middle half of the margin. Exact midpoints could be solved for the rows' values.
    """
    far = np.float32(1e38)
    below, above, low, high = start, 0, -far, far
    for i in range(np.uint64(start), np.uint64(stop)):  # with no branch, as it would be mispredicted
        row = order[np.uint64(below)] = spare[np.uint64(above)] = order[i]
        x = column[row]
        is_above = int(x > threshold)
        below, above = below + 1 - is_above, above + is_above
        low, high = max(low, x if x <= threshold else -far), min(high, x if is_above else far)
    for i in range(above):
        order[np.uint64(below + i)] = spare[i]
    inside = np.float32(
        np.float64(low) + (np.float64(high) - np.float64(low)) * (0.25 + np.float64(chance) / 2)
    )
    return below, inside if inside < high else low


@kernel
def _take_steps(
    targets: Singles,
    order: Order,
    ranges: Ints,
    growth: Growth,
    trees: Trees,
    root: int,
    count: int,
    sums: Floats,
) -> None:
    """Give each leaf of the tree its Newton step, and update its rows. sums : residual, curvature, step."""
    for k in range(count - 1, -1, -1):
        left, g, h = trees.children[root + k, 0] - root, 0.0, 0.0
        if left == k:
            for i in range(np.uint64(ranges[k, 0]), np.uint64(ranges[k, 1])):
                g, h = g + np.float64(targets[order[i], 0]), h + np.float64(targets[order[i], 1])
        else:
            g, h = sums[left, 0] + sums[left + 1, 0], sums[left, 1] + sums[left + 1, 1]
        sums[k, 0], sums[k, 1], sums[k, 2] = g, h, 0.0
    for k in range(count):
        node, pull = root + k, growth.smoothing if k else 0.0
        step = (sums[k, 0] + pull * sums[k, 2]) / (sums[k, 1] + pull + growth.penalty)
        left, trees.value[node] = trees.children[node, 0] - root, 0
        if left != k:
            sums[left, 2] = sums[left + 1, 2] = step
            continue
        value = np.float32(growth.rate * min(max(step, -LARGEST_STEP), LARGEST_STEP))
        trees.feature[node], trees.threshold[node], trees.value[node] = 0, 0, value
        for i in range(np.uint64(ranges[k, 0]), np.uint64(ranges[k, 1])):
            targets[order[i], 0] -= value * targets[order[i], 1]
            targets[order[i], 2] += value


@kernel
def _argmax(numbers: Singles, count: int) -> int:
    best, highest = 0, numbers[0]
    for k in range(1, count):
        best, highest = (k, numbers[k]) if numbers[k] > highest else (best, highest)
    return best


@kernel
def _next(seed: int) -> int:
    """A linear congruential generator. It only picks where to read better random numbers."""
    return (seed * 1103515245 + 12345) & 0x7FFFFFFF
