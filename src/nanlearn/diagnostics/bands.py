"""Rows in bands by their number of gaps, so that full rows and sparse rows are scored apart."""

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints

MOST_BANDS, FEWEST_ROWS = 8, 50


def gap_bands(n_gaps: Ints, n_rows: Floats | None = None) -> list[Bools]:
    """Runs of gap counts, each closed as soon as it and the rest both have rows enough.

    n_rows : how many rows each entry stands for, if not one.
    Returns no band at all where one would hold every row.
    """
    rows_up_to = np.cumsum(np.bincount(n_gaps, n_rows))
    enough = max(FEWEST_ROWS, rows_up_to[-1] // (2 * MOST_BANDS))
    starts, closed = [0], 0
    for number, rows in enumerate(rows_up_to):
        if min(rows - closed, rows_up_to[-1] - rows) >= enough and len(starts) < MOST_BANDS:
            starts.append(number + 1)
            closed = rows
    band = np.searchsorted(starts, n_gaps, side="right") - 1
    return [band == k for k in range(len(starts))] if len(starts) > 1 else []
