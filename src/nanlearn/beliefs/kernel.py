"""The conditioning kernel.

With precision P, a row whose gaps are m has the belief

    C = inv(P[m, m]),    a = mean[m] - C P[m, o] (x[o] - mean[o]).

C depends on the pattern alone. It is found once per pattern, many patterns at a time, and kept in one flat
array of k x k blocks.
"""

from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.patterns import find_patterns
from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.jit import kernel

LANES = 32
"""Blocks of one size are swept together, the block's index innermost, so that the loops vectorise."""
LARGEST_SWEPT = 48
"""Beyond this size the lanes leave the cache, and LAPACK is faster."""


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
    sizes = starts[1:] - starts[:-1]
    by_size = np.minimum(sizes, LARGEST_SWEPT + 1).astype(np.uint8).argsort(kind="stable")
    swept = _sweep(precision, by_size, starts, columns, offsets, blocks, log_det)
    for b in by_size[swept:]:
        gaps = columns[starts[b] : starts[b + 1]]
        block = precision[np.ix_(gaps, gaps)]
        blocks[offsets[b] : offsets[b + 1]] = np.linalg.inv(block).ravel()
        log_det[b] = -2 * np.log(np.linalg.cholesky(block).diagonal()).sum()
    return blocks, log_det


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
def _sweep(
    precision: Floats,
    by_size: Ints,
    starts: Ints,
    columns: Ints,
    offsets: Ints,
    blocks: Floats,
    log_det: Floats,
) -> int:
    """Invert the blocks up to `LARGEST_SWEPT`, and return how many there were."""
    most = min(len(precision), LARGEST_SWEPT)
    A = np.empty((most * (most + 1) // 2, LANES))  # lower triangles, row after row
    column, scaled = np.empty((most, LANES)), np.empty((most, LANES))
    inverse, root_det = np.empty(LANES), np.empty(LANES)
    done = 0
    while done < len(by_size):
        k = starts[by_size[done] + 1] - starts[by_size[done]]
        if k > LARGEST_SWEPT:
            break
        lanes = 0
        while lanes < LANES and done + lanes < len(by_size):
            b = by_size[done + lanes]
            if starts[b + 1] - starts[b] != k:
                break
            gaps, at = columns[starts[b] :], np.uint64(0)
            for i in range(k):
                row = precision[gaps[i]]
                for j in range(i + 1):
                    A[at, lanes] = row[np.uint64(gaps[j])]
                    at += np.uint64(1)
            root_det[lanes] = 1.0
            lanes += 1

        for p in range(k):
            diagonal = p * (p + 3) // 2
            for lane in range(lanes):
                inverse[lane] = 1.0 / A[diagonal, lane]
                root_det[lane] *= np.sqrt(inverse[lane])
            # Clearing the pivot's row and column lets one rank-one update write them too.
            for i in range(k):
                cell = max(i, p) * (max(i, p) + 1) // 2 + min(i, p)
                for lane in range(lanes):
                    column[i, lane] = -1.0 if i == p else A[cell, lane]
                    scaled[i, lane] = column[i, lane] * inverse[lane]
                    A[cell, lane] = 0.0
            at = np.uint64(0)
            for i in range(k):
                for j in range(i + 1):
                    for lane in range(lanes):
                        A[at, lane] -= column[i, lane] * scaled[j, lane]
                    at += np.uint64(1)

        for lane in range(lanes):
            b = by_size[done + lane]
            block, at = blocks[offsets[b] :], np.uint64(0)
            for i in range(k):
                for j in range(i + 1):
                    block[np.uint64(i * k + j)] = block[np.uint64(j * k + i)] = -A[at, lane]
                    at += np.uint64(1)
            log_det[b] = 2 * np.log(root_det[lane])
        done += lanes
    return done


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
    centred, pull = np.empty(d), np.empty(d)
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
            pull[i] = total
        for i in range(k):
            gap, total = np.uint64(gaps[i]), 0.0
            for j in range(k):
                total += block[np.uint64(i * k + j)] * pull[j]
            Z[r, gap] = mean[gap] - total
