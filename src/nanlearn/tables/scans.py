"""The encoded array's layout, and single passes over it where NumPy would take several."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nanlearn.core.chunks import row_slices
from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.gaps import (
    ABOVE_TAG,
    BELOW_TAG,
    DISCARDED,
    KIND_SHIFT,
    N_KINDS,
    SIGNATURE,
    SIGNATURE_SHIFT,
)
from nanlearn.core.jit import for_kernels, kernel
from nanlearn.core.threads import thread_map

_PART_CELLS = 2**20
"""A scan of fewer is over before a thread has started."""

Columns = Floats | Sequence[Floats | pa.Array | pa.ChunkedArray]
"""d columns of n numbers each, apart or as a (d, n) array of floats. A null is a gap."""


def side_by_side(columns: Columns) -> Floats:
    """(n, d), for kernels. Columns that are apart are joined in chunks that stay in the cache."""
    if isinstance(columns, np.ndarray):
        return for_kernels(columns.T)
    values = np.empty((len(columns[0]), len(columns)))

    def fill(part: slice) -> None:
        values[part] = np.array([np.asarray(column[part]) for column in columns], np.float64).T

    thread_map(fill, row_slices(*values.shape))
    return values


def summarise(values: Floats) -> Floats:
    """(5, d): each column's NaNs, discarded cells and bounded cells, and its least and greatest value."""
    values = for_kernels(values)
    return _summarise(values, values.view(np.int64))


def surprises(values: Floats, bounds: Floats, watched: Bools) -> tuple[int, int, int]:
    """Counts the values outside `bounds`, (2, d), the gaps in `watched` columns, and the bounded cells."""
    if values.size <= _PART_CELLS:
        return _surprises(values, bounds, watched)
    parts = row_slices(len(values), values.shape[1], _PART_CELLS)
    return tuple(np.sum(thread_map(lambda part: _surprises(values[part], bounds, watched), parts), axis=0))


@kernel
def _summarise(values: Floats, bits: Ints) -> Floats:
    summary = np.zeros((5, values.shape[1]))
    gaps, discarded, bounded, low, high = summary[0], summary[1], summary[2], summary[3], summary[4]
    low[:], high[:] = np.inf, -np.inf
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x, tag = values[i, j], bits[i, j]
            gaps[j] += x != x
            discarded[j] += (tag >> SIGNATURE_SHIFT == SIGNATURE) & (
                tag >> KIND_SHIFT & N_KINDS - 1 == DISCARDED
            )
            bounded[j] += (tag >> KIND_SHIFT == BELOW_TAG) | (tag >> KIND_SHIFT == ABOVE_TAG)
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    return summary


@kernel
def _surprises(values: Floats, bounds: Floats, watched: Bools) -> tuple[int, int, int]:
    outside = gaps = bounded = 0
    low, high, bits = bounds[0], bounds[1], values.view(np.int64)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x = values[i, j]
            outside += (x < low[j]) | (x > high[j])
            gaps += (x != x) & watched[j]
            bounded += (bits[i, j] >> KIND_SHIFT == BELOW_TAG) | (bits[i, j] >> KIND_SHIFT == ABOVE_TAG)
    return outside, gaps, bounded
