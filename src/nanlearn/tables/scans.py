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
_RUN_CELLS = 256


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
    runs = _summarise(for_kernels(values)).reshape(5, -1, values.shape[1])
    return np.vstack([runs[:3].sum(axis=1), runs[3].min(axis=0), runs[4].max(axis=0)])


def surprises(values: Floats, bounds: Floats, watched: Bools) -> tuple[int, int, int]:
    """Counts the values outside `bounds`, (2, d), the gaps in `watched` columns, and the bounded cells."""
    if values.size <= _PART_CELLS:
        return _surprises(values, bounds, watched)
    parts = row_slices(len(values), values.shape[1], _PART_CELLS)
    return tuple(np.sum(thread_map(lambda part: _surprises(values[part], bounds, watched), parts), axis=0))


@kernel
def _run_length(values: Floats) -> int:
    """The cells of a few whole rows. Scans take such a run as one row, since a short loop is slow."""
    return values.shape[1] * max(min(len(values), _RUN_CELLS // values.shape[1]), 1)


@kernel
def _summarise(values: Floats) -> Floats:
    """Of each place in a run."""
    cells, run = values.ravel(), _run_length(values)
    summary = np.zeros((5, run))
    gaps, discarded, bounded, low, high = summary[0], summary[1], summary[2], summary[3], summary[4]
    low[:], high[:] = np.inf, -np.inf
    for first in range(0, len(cells), run):
        some = cells[first : first + run]
        bits = some.view(np.int64)
        for t in range(len(some)):
            x, tag = some[t], bits[t]
            gaps[t] += x != x
            discarded[t] += (tag >> SIGNATURE_SHIFT == SIGNATURE) & (
                tag >> KIND_SHIFT & N_KINDS - 1 == DISCARDED
            )
            bounded[t] += is_bounded(tag)
            low[t] = x if x < low[t] else low[t]
            high[t] = x if x > high[t] else high[t]
    return summary


@kernel
def _surprises(values: Floats, bounds: Floats, watched: Bools) -> tuple[int, int, int]:
    outside = gaps = bounded = 0
    cells, width, run = values.ravel(), values.shape[1], _run_length(values)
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
