"""The encoded array's layout, and single passes over it where NumPy would take several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nanlearn.core.chunks import row_slices
from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.gaps import (
    DISCARDED,
    KIND_SHIFT,
    N_KINDS,
    SIGNATURE,
    SIGNATURE_SHIFT,
    is_bounded,
)
from nanlearn.core.jit import for_kernels, kernel
from nanlearn.core.threads import thread_map

_PART_CELLS = 2**20
"""A scan of fewer is over before a thread has started."""
_RUN_CELLS = 512


@dataclass(frozen=True)
class Lookup:
    """The column `values[positions]`, which is made only a slice at a time."""

    values: Floats
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> Floats:
        return self.values.take(self.positions[part])


Columns = Floats | Sequence[Floats | pa.Array | pa.ChunkedArray]
"""d columns of n numbers each, apart or as a (d, n) array of floats. A null is a gap."""


def side_by_side(columns: Columns | Sequence[Floats | Lookup]) -> Floats:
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
            bounded[j] += is_bounded(tag)
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    return summary


@kernel
def _surprises(values: Floats, bounds: Floats, watched: Bools) -> tuple[int, int, int]:
    """Takes several rows as one, since a short loop does not vectorise."""
    outside = gaps = bounded = 0
    cells, width = values.ravel(), values.shape[1]
    run = width * max(min(len(values), _RUN_CELLS // width), 1)
    low, high, is_watched = np.empty(run), np.empty(run), np.empty(run, np.int64)
    for t in range(run):
        low[t], high[t], is_watched[t] = bounds[0, t % width], bounds[1, t % width], watched[t % width]
    for first in range(0, len(cells), run):
        some = cells[first : first + run]
        bits = some.view(np.int64)
        for t in range(len(some)):
            x = some[t]
            outside += (x < low[t]) | (x > high[t])
            gaps += (x != x) & is_watched[t]
            bounded += is_bounded(bits[t])
    return outside, gaps, bounded
