"""How a fitted model takes a batch of rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.chunks import row_slices
from nanlearn.core.data import Rows
from nanlearn.core.errors import DataNotice
from nanlearn.core.threads import thread_map
from nanlearn.tables import Schema

# A quarter of a fit's chunk, as heads widen a row to hundreds of features.
_CHUNK_CELLS = 2**15


def by_chunks(function: Callable[[Rows], NDArray[Any]], rows: Rows) -> NDArray[Any]:
    """`function(rows)`, computed in chunks on threads, so that its temporaries stay small."""
    n_rows, width = rows.values.shape
    if n_rows == 1:
        return function(rows)
    if n_rows == 0:
        # No predictor has to cope with an empty batch: one row shows the answer's shape.
        return function(unknown_row(width))[:0]
    parts = row_slices(n_rows, width, _CHUNK_CELLS)
    return np.concatenate(thread_map(lambda part: function(rows[part]), parts))


def unknown_row(width: int) -> Rows:
    """One row of which nothing is known."""
    return Rows(np.zeros((1, width))).blank(np.ones(width, dtype=bool))


def notice_drift(schema: Schema, rows: Rows) -> None:
    """Say so when the batch's gaps are unlike training's, as the model would read meaning into them."""
    if len(rows) > 1 and (drifted := list(schema.drift(rows))):
        warnings.warn(
            f"The share of gaps in {drifted} differs markedly from training's. If they come from an outage "
            f"and say nothing about the rows, pass unavailable={drifted}.",
            DataNotice,
            stacklevel=2,
        )
