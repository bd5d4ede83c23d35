"""Single passes over an encoded array, where NumPy would take several and a temporary for each."""

import numpy as np

from nanlearn.core.data import Bools, Floats
from nanlearn.core.jit import kernel


def for_kernels(values: Floats) -> Floats:
    """The values in C order and writable, copied only if need be. numba compiles anew for any other kind."""
    return np.require(values, requirements=("C", "W"))


@kernel
def summarise(values: Floats) -> Floats:
    """(3, d): each column's number of gaps, least value and greatest value."""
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
def surprises(values: Floats, complete: Bools) -> tuple[int, int]:
    """The numbers of infinite cells, and of gaps in the columns marked `complete`."""
    infinite = unseen = 0
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x = values[i, j]
            infinite += abs(x) == np.inf
            unseen += (x != x) & complete[j]
    return infinite, unseen
