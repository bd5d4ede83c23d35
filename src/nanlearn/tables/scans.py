"""The encoded array's layout, and single passes over it where NumPy would take several."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nanlearn.core.chunks import row_slices
from nanlearn.core.data import Bools, Floats
from nanlearn.core.jit import kernel
from nanlearn.core.threads import thread_map

_PART_CELLS = 2**20
"""A scan of fewer is over before a thread has started."""

Columns = Floats | Sequence[Floats | pa.Array | pa.ChunkedArray]
"""d columns of n numbers each, apart or as a (d, n) array of floats. A null is a gap."""


def for_kernels(values: Floats) -> Floats:
    """The values in C order and writable, copied only if need be. numba compiles anew for any other kind."""
    return np.require(values, requirements=("C", "W"))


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
    """(3, d): each column's number of gaps, least value and greatest value."""
    gaps, low, high = np.stack(thread_map(_summarise, _parts(values)), axis=1)
    return np.array([gaps.sum(axis=0), low.min(axis=0), high.max(axis=0)])


def surprises(values: Floats, complete: Bools) -> tuple[int, int]:
    """The numbers of infinite cells, and of gaps in the columns marked `complete`."""
    if values.size <= _PART_CELLS:
        return _surprises(values, complete)
    infinite, unseen = np.sum(thread_map(lambda part: _surprises(part, complete), _parts(values)), axis=0)
    return infinite, unseen


def _parts(values: Floats) -> list[Floats]:
    return [values[part] for part in row_slices(len(values), values.shape[1], _PART_CELLS)]


@kernel
def _summarise(values: Floats) -> Floats:
    summary = np.empty((3, values.shape[1]))
    gaps, low, high = summary[0], summary[1], summary[2]
    for j in range(values.shape[1]):
        gaps[j], low[j], high[j] = 0.0, np.inf, -np.inf
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x = values[i, j]
            gaps[j] += x != x
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    return summary


@kernel
def _surprises(values: Floats, complete: Bools) -> tuple[int, int]:
    infinite = unseen = 0
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x = values[i, j]
            infinite += abs(x) == np.inf
            unseen += (x != x) & complete[j]
    return infinite, unseen
