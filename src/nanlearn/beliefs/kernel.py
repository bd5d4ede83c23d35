"""The conditioning kernel.

With precision P, a row whose gaps are m has the belief

    C = inv(P[m, m]),    a = mean[m] - C P[m, o] (x[o] - mean[o]).

C depends on the pattern alone. It is found once per pattern, many patterns at a time, and kept in one flat
array of k x k blocks.
"""

from typing import Any, NamedTuple

import numpy as np

from nanlearn.beliefs.patterns import find_patterns
from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.jit import kernel
from nanlearn.core.simd import LANES, aligned_zeros, broadcast, load, store

LARGEST_SWEPT = 200
"""Beyond this size eight blocks no longer fit in the cache, and LAPACK is faster."""
PANEL = 4
"""Pivots whose updates are applied in one pass over a block. `_sweep_lanes` is unrolled for four."""
_SMALL_TRIANGLE = 32


class Layout(NamedTuple):
    """Where each row's gaps and covariance block lie.

    Row i has the block `b = of_row[i]`, whose gaps are `columns[starts[b] : starts[b + 1]]` and whose
    numbers begin at `offsets[b]`.
    """

    of_row: Ints
    starts: Ints
    columns: Ints
    offsets: Ints


def lay_out(mask: Bools, *, shared: bool = True) -> Layout:
    """One block per pattern or, if not `shared`, per row."""
    if shared:
        patterns = find_patterns(mask)
        of_row, mask = patterns.of_row, patterns.masks
    else:
        of_row, mask = np.arange(len(mask)), np.ascontiguousarray(mask)
    starts, offsets = np.zeros(len(mask) + 1, np.int64), np.zeros(len(mask) + 1, np.int64)
    columns = np.empty(np.count_nonzero(mask) + 1, np.int64)
    _list_gaps(mask, starts, columns, offsets)
    return Layout(of_row, starts, columns[:-1], offsets)


def invert_blocks(precision: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """Each block's covariance, flat, and its log-determinant."""
    _, starts, columns, offsets = layout
    blocks, log_det = np.empty(offsets[-1]), np.zeros(len(starts) - 1)
    for b in _sweep(precision, starts, columns, offsets, blocks, log_det):
        gaps = columns[starts[b] : starts[b + 1]]
        whitener = inverse_triangle(np.linalg.cholesky(precision.take(gaps, 0).take(gaps, 1)))
        blocks[offsets[b] : offsets[b + 1]] = (whitener.T @ whitener).ravel()
        log_det[b] = 2 * np.log(whitener.diagonal()).sum()
    return blocks, log_det


def inverse_triangle(lower: Floats) -> Floats:
    """By halves. NumPy's inverse would not use the zeros, and SciPy is slow to import."""
    if len(lower) <= _SMALL_TRIANGLE:
        return np.linalg.inv(lower)
    half, inverse = len(lower) // 2, np.zeros(lower.shape)
    top = inverse[:half, :half] = inverse_triangle(lower[:half, :half])
    bottom = inverse[half:, half:] = inverse_triangle(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


def fill(Z: Floats, mean: Floats, precision: Floats, layout: Layout, blocks: Floats) -> Floats:
    """A copy of Z with the conditional means in its gaps."""
    filled = np.array(Z, np.float64, order="C")
    _fill(filled, mean, precision, *layout, blocks)
    return filled


@kernel
def _list_gaps(mask: Bools, starts: Ints, columns: Ints, offsets: Ints) -> None:
    """Writes without branching, and so needs one spare entry at the end of `columns`."""
    count = 0
    for b in range(len(mask)):
        for j in range(mask.shape[1]):
            columns[count] = j
            count += mask[b, j]
        size = count - starts[b]
        starts[b + 1], offsets[b + 1] = count, offsets[b] + size * size


@kernel
def _order_by_size(starts: Ints) -> tuple[Ints, Ints]:
    """A counting sort. Blocks of size k are `order[edges[k] : edges[k + 1]]`, and the last group has all
    those beyond `LARGEST_SWEPT`."""
    edges, order = np.zeros(LARGEST_SWEPT + 4, np.int64), np.empty(len(starts) - 1, np.int64)
    for b in range(len(order)):
        edges[min(starts[b + 1] - starts[b], LARGEST_SWEPT + 1) + 2] += 1
    for k in range(1, len(edges)):
        edges[k] += edges[k - 1]
    for b in range(len(order)):
        group = min(starts[b + 1] - starts[b], LARGEST_SWEPT + 1) + 1
        order[edges[group]] = b
        edges[group] += 1
    return order, edges


@kernel
def _sweep(
    precision: Floats, starts: Ints, columns: Ints, offsets: Ints, blocks: Floats, log_det: Floats
) -> Ints:
    """Invert blocks of equal size by the sweep operator, one per SIMD lane. Returns those too large to sweep.

    Indices are unsigned, which spares numba its check for negative ones.
    """
    order, edges = _order_by_size(starts)
    one, largest = np.uint64(1), LARGEST_SWEPT
    while largest and edges[largest] == edges[largest + 1]:
        largest -= 1
    A = aligned_zeros(largest * (largest + 1) // 2)
    panel, pivots = aligned_zeros(largest * PANEL), aligned_zeros(largest + PANEL)
    gaps, block = np.empty((largest, LANES), np.uint64), np.empty(LANES, np.uint64)
    for k in range(1, largest + 1):
        size = np.uint64(k)
        for first in range(edges[k], edges[k + 1], LANES):
            used = min(LANES, edges[k + 1] - first)
            for lane in range(LANES):
                b = order[first + min(lane, used - 1)]  # idle lanes repeat the last block
                block[lane] = offsets[b]
                for i in range(size):
                    gaps[i, lane] = columns[np.uint64(starts[b]) + i]
            cell = np.uint64(0)
            for i in range(size):
                for j in range(i + one):
                    for lane in range(LANES):
                        A[cell, lane] = precision[gaps[i, lane], gaps[j, lane]]
                    cell += one
            _sweep_lanes(A, k, panel, pivots)
            for i in range(size):
                for j in range(size):
                    cell = (max(i, j) * (max(i, j) + one) >> one) + min(i, j)
                    for lane in range(LANES):
                        blocks[block[lane] + i * size + j] = -A[cell, lane]
            for lane in range(used):
                product = 1.0
                for p in range(k):
                    product *= pivots[p, lane]
                    if p == k - 1 or not 1e-150 < product < 1e150:
                        log_det[order[first + lane]] += np.log(product)
                        product = 1.0
    return order[edges[LARGEST_SWEPT + 1] :]


@kernel
def _sweep_lanes(A: Floats, k: int, panel: Floats, pivots: Floats) -> None:
    """Replace symmetric matrices, stored as packed lower triangles, by minus their inverses.

    `pivots` receives the pivots' reciprocals. `panel` holds the pivot columns whose update is pending.
    """
    zero = broadcast(0.0)
    for first in range(0, k, PANEL):
        for i in range(k * PANEL):
            store(panel, i * LANES, zero)
        for p in range(first, min(first + PANEL, k)):
            a, b, c, _ = _scaled_row(panel, p, pivots, first)
            for i in range(k):
                cell, at = (max(i, p) * (max(i, p) + 1) // 2 + min(i, p)) * LANES, i * PANEL * LANES
                pending = a * load(panel, at) + b * load(panel, at + LANES) + c * load(panel, at + 2 * LANES)
                store(panel, at + (p - first) * LANES, load(A, cell) - pending)
                store(A, cell, zero)
            diagonal = (p * PANEL + p - first) * LANES
            store(pivots, p * LANES, broadcast(1.0) / load(panel, diagonal))
            # Clearing the pivot's row and column lets its rank-one update write them too.
            for at in range(p * PANEL * LANES, diagonal, LANES):
                store(panel, at, zero)
            store(panel, diagonal, broadcast(-1.0))
        cell = 0
        for i in range(k):
            a, b, c, d = _scaled_row(panel, i, pivots, first)
            for at in range(0, (i + 1) * PANEL * LANES, PANEL * LANES):
                rest = load(A, cell) - a * load(panel, at) - b * load(panel, at + LANES)
                store(A, cell, rest - c * load(panel, at + 2 * LANES) - d * load(panel, at + 3 * LANES))
                cell += LANES


@kernel
def _scaled_row(panel: Floats, i: int, pivots: Floats, first: int) -> tuple[Any, Any, Any, Any]:
    row, pivot = i * PANEL * LANES, first * LANES
    return (
        load(panel, row) * load(pivots, pivot),
        load(panel, row + LANES) * load(pivots, pivot + LANES),
        load(panel, row + 2 * LANES) * load(pivots, pivot + 2 * LANES),
        load(panel, row + 3 * LANES) * load(pivots, pivot + 3 * LANES),
    )


@kernel
def _fill(
    Z: Floats,
    mean: Floats,
    precision: Floats,
    of_row: Ints,
    starts: Ints,
    columns: Ints,
    offsets: Ints,
    blocks: Floats,
) -> None:
    n, d = Z.shape
    centred, gradient = np.empty(d), np.empty(d)
    for r in range(n):
        b = of_row[r]
        gaps, block = columns[starts[b] : starts[b + 1]], blocks[offsets[b] :]
        k = len(gaps)
        if k == 0:
            continue
        for j in range(d):
            centred[j] = 0.0 if np.isnan(Z[r, j]) else Z[r, j] - mean[j]
        for i in range(k):
            gap, total = np.uint64(gaps[i]), 0.0
            for j in range(d):
                total += precision[gap, j] * centred[j]
            gradient[i] = total
        for i in range(k):
            gap, total = np.uint64(gaps[i]), 0.0
            for j in range(k):
                total += block[np.uint64(i * k + j)] * gradient[j]
            Z[r, gap] = mean[gap] - total
