"""Columns that are probably not what they seem: identifiers, free text and numbers that code for a gap."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.data import Floats, Ints
from nanlearn.tables.names import label

_USUAL_CODE = re.compile(r"-?9+[6-9](\.9+)?|-?(77+|88+)|-[1789]|-?9\.9+")


def is_identifier(values: pa.Array, counts: Ints) -> bool:
    """Whether text, given its distinct values and their counts, repeats too little to learn from."""
    n_distinct, n_filled = np.count_nonzero(counts), counts.sum()
    if n_distinct >= (0.9 if n_distinct < 25 else 0.5) * n_filled:
        return bool(n_distinct >= 10)
    if n_distinct < max(50, n_filled / 20):
        return False
    return pc.mean(pc.count_substring(values, " ")).as_py() >= 5  # Sentences


def is_row_number(sample: Floats) -> bool:
    """Whether the cells are whole numbers that never repeat."""
    is_whole = len(sample) >= 20 and bool(np.all(sample == np.round(sample)))
    return is_whole and len(np.unique(sample)) == len(sample)


def suspected_codes(sample: Floats) -> list[float]:
    """Values at either end of a column that lie far from the rest, and are frequent or usual as codes."""
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    found = []
    for side in (1, -1):
        ends, times = values[::side], counts[::side]
        # Surveys use several codes side by side, such as 97, 98 and 99.
        for k in range(min(3, len(values) - 2), 0, -1):
            rest = ends[k:]
            distance, spread = abs(rest[0] - ends[k - 1]), abs(rest[-1] - rest[0])
            if all(_USUAL_CODE.fullmatch(label(value)) for value in ends[:k]):
                impossible = ends[k - 1] < 0 <= rest.min() and len(rest) >= 10 and times[:k].sum() >= 5
                suspect = distance > spread or impossible
            else:
                suspect = k == 1 and times[0] >= max(5, len(sample) / 100) and len(rest) >= 10
                suspect = suspect and distance > 2 * spread
            if suspect:
                found += ends[:k].tolist()
                break
    return sorted(found)
