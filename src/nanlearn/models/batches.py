"""How a fitted model takes a batch of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.chunks import row_slices
from nanlearn.core.data import Rows
from nanlearn.core.jit import starts_interpreted
from nanlearn.core.threads import thread_map

# Smaller than a fit's chunk, as heads widen a row to hundreds of features, however narrow it is.
_CHUNK_CELLS, _NARROWEST = 2**16, 32


@starts_interpreted
def by_chunks(function: Callable[[Rows], NDArray[Any]], rows: Rows) -> NDArray[Any]:
    """`function(rows)`, computed in chunks on threads, so that its temporaries stay small."""
    n_rows, width = rows.values.shape
    if n_rows == 1:
        return function(rows)
    if n_rows == 0:
        # No predictor has to cope with an empty batch: one row shows the answer's shape.
        return function(Rows(np.zeros((1, width))).blank(np.ones(width, dtype=bool)))[:0]
    parts = row_slices(n_rows, max(width, _NARROWEST), _CHUNK_CELLS)
    return np.concatenate(thread_map(lambda part: function(rows[part]), parts))
