"""Conditioning on mixtures of Gaussians, with one component in each SIMD lane.

Take a row with gaps m and recorded cells o, and a component with precision P. With the departure
d = x - mean and the pull g = P[m, o] d[o],

    C = inv(P[m, m]),    d[m] = -C g,    -2 log density = d[o]'P[o, o] d[o] - g'C g + log(|P[m, m]| / |P|).

Rows with many gaps seldom share a pattern, but a row's components always do.
"""

import math
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats, Ints
from nanlearn.core.jit import kernel
from nanlearn.core.simd import LANES, aligned_zeros, broadcast, load, store

_PIVOTS_A_LOG = 16
"""The product of this many stays in range."""
_LEAST_EXPONENT = -100.0
"""A smaller responsibility could make its products subnormal, which is slow."""


class Lanes(NamedTuple):
    """R mixtures, whose components fill G groups of lanes in all.

    peaks : (R, lanes of each), the log of the weight times the density at the mean. -inf in an idle lane.
    means : (G, D, LANES). precisions : (G, D, D, LANES).
    """

    peaks: Floats
    means: Floats
    precisions: Floats

    @classmethod
    def of(cls, weights: Floats, means: Floats, covariances: Floats) -> "Lanes":
        """From arrays of the shapes (R, K), (R, K, D) and (R, K, D, D)."""
        with np.errstate(divide="ignore"):
            peaks = np.log(weights) - np.linalg.slogdet(covariances)[1] / 2
        idle = np.full((len(peaks), -peaks.shape[1] % LANES), -np.inf)
        return cls(np.hstack([peaks, idle]), _into_lanes(means), _into_lanes(np.linalg.inv(covariances)))


class ComponentSums(NamedTuple):
    """For each lane, sums over rows of its part w of their weight: of w, w², w d and w (d d' + C)."""

    rows: Floats
    squared_rows: Floats
    total: Floats
    squares: Floats


def condition_rows(Z: Floats, lanes: Lanes, offsets: Ints | None = None) -> tuple[Floats, Floats]:
    """A copy of Z with its gaps filled, and each row's covariance block, flat.

    offsets : where each block begins, and the last ends. Without them no block is computed.
    """
    filled = np.array(Z, np.float64, order="C")
    offsets = np.zeros(1, np.int64) if offsets is None else offsets
    blocks = np.zeros(offsets[-1])
    _fill_rows(filled, _by_gap_count(filled), *lanes, offsets, blocks)
    return filled, blocks


def component_sums(Z: Floats, weight: Floats, lanes: Lanes) -> ComponentSums:
    """The E step."""
    rows, total, squares = _zeros((2, len(lanes.means), LANES)), *(_zeros(a.shape) for a in lanes[1:])
    _add_rows(np.ascontiguousarray(Z), weight, _by_gap_count(Z), *lanes, rows, total, squares)
    lower = _out_of_lanes(squares)
    symmetric = lower + np.tril(lower, -1).transpose(0, 2, 1)
    return ComponentSums(rows[0].ravel(), rows[1].ravel(), _out_of_lanes(total), symmetric)


def _by_gap_count(Z: Floats) -> Ints:
    """In this order loops keep their lengths from row to row, so the processor predicts their ends."""
    return np.argsort(np.isnan(Z).sum(axis=1, dtype=np.uint16), kind="stable")


def _zeros(shape: tuple[int, ...]) -> Floats:
    return aligned_zeros(math.prod(shape[:-1])).reshape(shape)


def _into_lanes(array: Floats) -> Floats:
    """Idle lanes repeat the last component."""
    count, shape = array.shape[1], array.shape[2:]
    padded = array[:, np.arange(count + -count % LANES).clip(max=count - 1)]
    lanes = _zeros((len(padded) * padded.shape[1] // LANES, *shape, LANES))
    np.moveaxis(lanes, -1, 1)[:] = padded.reshape(len(lanes), LANES, *shape)
    return lanes


def _out_of_lanes(lanes: Floats) -> Floats:
    return np.moveaxis(lanes, -1, 1).reshape(len(lanes) * LANES, *lanes.shape[1:-1])


@kernel
def _fill_rows(
    Z: Floats, order: Ints, peaks: Floats, means: Floats, precisions: Floats, offsets: Ints, blocks: Floats
) -> None:
    G, D, _ = means.shape
    columns, shares, points, factors, spare = _workspace(G, D)
    for r in order:
        k = _solve_row(Z[r], peaks, means, precisions, columns, shares, points, factors, spare)
        for i in range(k):
            total = broadcast(0.0)
            for g in range(G):
                at = (g * D + columns[i]) * LANES
                store(points, at, load(points, at) + load(means, at))
                total = total + load(shares, g * LANES) * load(points, at)
            store(spare, 0, total)
            Z[r, columns[i]] = _sum_of_lanes(spare)
        if not len(blocks):
            continue
        _invert(factors, G, k, spare)
        for i in range(k):
            for j in range(i + 1):
                total = broadcast(0.0)
                for g in range(G):
                    left = load(points, (g * D + columns[i]) * LANES) - broadcast(Z[r, columns[i]])
                    right = load(points, (g * D + columns[j]) * LANES) - broadcast(Z[r, columns[j]])
                    within = load(factors, ((g * k + i) * k + j) * LANES)
                    total = total + load(shares, g * LANES) * (within + left * right)
                store(spare, 0, total)
                blocks[offsets[r] + i * k + j] = blocks[offsets[r] + j * k + i] = _sum_of_lanes(spare)


@kernel
def _add_rows(
    Z: Floats,
    weight: Floats,
    order: Ints,
    peaks: Floats,
    means: Floats,
    precisions: Floats,
    rows: Floats,
    total: Floats,
    squares: Floats,
) -> None:
    """Adds only to the lower triangles of `squares`."""
    G, D, _ = means.shape
    columns, shares, departures, factors, spare = _workspace(G, D)
    for r in order:
        k = _solve_row(Z[r], peaks, means, precisions, columns, shares, departures, factors, spare)
        _invert(factors, G, k, spare)
        for g in range(G):
            w = load(shares, g * LANES) * broadcast(weight[r])
            store(rows, g * LANES, load(rows, g * LANES) + w)
            store(rows, (G + g) * LANES, load(rows, (G + g) * LANES) + w * w)
            for i in range(g * D, (g + 1) * D):
                weighted = w * load(departures, i * LANES)
                store(total, i * LANES, load(total, i * LANES) + weighted)
                for j in range(i - g * D + 1):
                    at = (i * D + j) * LANES
                    store(squares, at, load(squares, at) + weighted * load(departures, (g * D + j) * LANES))
            for i in range(k):
                for j in range(i + 1):
                    at = ((g * D + columns[i]) * D + columns[j]) * LANES
                    store(squares, at, load(squares, at) + w * load(factors, ((g * k + i) * k + j) * LANES))


@kernel
def _workspace(G: int, D: int) -> tuple[Ints, Floats, Floats, Floats, Floats]:
    """The arrays that `_solve_row` writes to."""
    shares = aligned_zeros(G).ravel()
    return np.empty(D, np.int64), shares, aligned_zeros(G * D), aligned_zeros(G * D * D), aligned_zeros(D + 1)


@kernel
def _solve_row(
    row: Floats,
    peaks: Floats,
    means: Floats,
    precisions: Floats,
    columns: Ints,
    shares: Floats,
    departures: Floats,
    factors: Floats,
    spare: Floats,
) -> int:
    """Condition a row on every component, and return its number of gaps, k.

    columns : receives the gaps, in order, and then the recorded columns.
    shares : receives the responsibilities. departures : receives each d, as (G, D) vectors.
    factors : receives P[m, m] = L diag(p) L', as (G, k, k) vectors: L below the diagonal, 1 / p on it and
        diag(p) L' above it.
    """
    G, D, _ = means.shape
    k, last = 0, D - 1
    for j in range(D):  # without a branch, which would be mispredicted
        columns[k] = columns[last] = j
        is_gap = np.isnan(row[j])
        k, last = k + is_gap, last - 1 + is_gap
    zero, one = broadcast(0.0), broadcast(1.0)
    for g in range(G):
        own, block, exponent, determinant = g * D, g * k * k, zero, one
        # `spare` takes d[o] and g, in the order of `columns`.
        for i in range(D - 1, -1, -1):
            column, pull = own + columns[np.uint64(i)], zero
            for j in range(D - 1, max(i, k - 1), -1):
                entry = load(precisions, (column * D + columns[np.uint64(j)]) * LANES)
                pull = pull + entry * load(spare, j * LANES)
            if i < k:
                store(spare, i * LANES, pull)
                continue
            d = broadcast(row[np.uint64(column - own)]) - load(means, column * LANES)
            store(spare, i * LANES, d)
            store(departures, column * LANES, d)
            diagonal = load(precisions, (column * D + column - own) * LANES)
            exponent = exponent + d * (diagonal * d + pull + pull)
        # Factorise, and replace g by inv(L) g.
        store(shares, g * LANES, load(peaks, g * LANES))
        for i in range(k):
            source = (own + columns[i]) * D
            pivot, pull = load(precisions, (source + columns[i]) * LANES), load(spare, i * LANES)
            for j in range(i):
                above, rest = block + j * k, load(precisions, (source + columns[np.uint64(j)]) * LANES)
                for t in range(j):
                    scaled = load(factors, (block + t * k + i) * LANES)
                    rest = rest - scaled * load(factors, (above + t) * LANES)
                entry = rest * load(factors, (above + j) * LANES)
                store(factors, (above + i) * LANES, rest)
                store(factors, (block + i * k + j) * LANES, entry)
                pivot, pull = pivot - entry * rest, pull - entry * load(spare, j * LANES)
            inverse = one / pivot
            store(factors, (block + i * k + i) * LANES, inverse)
            store(spare, i * LANES, pull)
            exponent, determinant = exponent - pull * pull * inverse, determinant * pivot
            if i == k - 1 or i % _PIVOTS_A_LOG == _PIVOTS_A_LOG - 1:
                store(spare, D * LANES, determinant)
                for lane in range(LANES):
                    shares[g * LANES + lane] -= math.log(spare[D, lane]) / 2
                determinant = one
        store(shares, g * LANES, load(shares, g * LANES) - broadcast(0.5) * exponent)
        # Substitute back, for d[m].
        for i in range(k - 1, -1, -1):
            d = zero - load(spare, i * LANES) * load(factors, (block + i * k + i) * LANES)
            for j in range(k - 1, i, -1):
                d = d - load(factors, (block + j * k + i) * LANES) * load(spare, j * LANES)
            store(spare, i * LANES, d)
            store(departures, (own + columns[i]) * LANES, d)
    _normalise(shares, len(peaks))
    return k


@kernel
def _normalise(shares: Floats, n_mixtures: int) -> None:
    """From log-densities to responsibilities, of which each mixture has an equal total."""
    size = len(shares) // n_mixtures
    for first in range(0, len(shares), size):
        largest, total = shares[first], 0.0
        for c in range(first, first + size):
            largest = max(largest, shares[c])
        for c in range(first, first + size):
            shares[c] = math.exp(max(shares[c] - largest, _LEAST_EXPONENT))
            total += shares[c]
        for c in range(first, first + size):
            shares[c] *= 1 / (total * n_mixtures)


@kernel
def _invert(factors: Floats, G: int, k: int, spare: Floats) -> None:
    """Replace the factors of each P[m, m] by its inverse, from the last row up (Takahashi's recurrence)."""
    for g in range(G):
        block = g * k * k
        for i in range(k - 1, -1, -1):
            for t in range(i + 1, k):
                store(spare, t * LANES, load(factors, (block + t * k + i) * LANES))
            diagonal = load(factors, (block + i * k + i) * LANES)
            for j in range(i + 1, k):
                entry = broadcast(0.0)
                for t in range(i + 1, k):
                    entry = entry - load(spare, t * LANES) * load(factors, (block + j * k + t) * LANES)
                store(factors, (block + j * k + i) * LANES, entry)
                store(factors, (block + i * k + j) * LANES, entry)
                diagonal = diagonal - load(spare, j * LANES) * entry
            store(factors, (block + i * k + i) * LANES, diagonal)


@kernel
def _sum_of_lanes(vectors: Floats) -> float:
    """Of the first vector."""
    total = 0.0
    for lane in range(LANES):
        total += vectors[0, lane]
    return total
