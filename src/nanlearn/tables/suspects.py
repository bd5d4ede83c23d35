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
        return n_distinct >= 10
    if n_distinct < max(50, n_filled / 20):
        return False
    return pc.mean(pc.count_substring(values, " ")).as_py() >= 5  # Sentences


def is_row_number(sample: Floats) -> bool:
    """Whether cells are whole numbers that never repeat, though as measurements they would."""
    if len(sample) < 50 or not np.all(sample == np.round(sample)):
        return False
    ordered = np.sort(sample)
    # Among n draws from r values, about n^2 / 2r pairs are equal.
    crowded = len(sample) ** 2 > 20 * (ordered[-1] - ordered[0])
    same_length = ordered[0] >= 1e4 and len(label(ordered[0])) == len(label(ordered[-1]))
    return bool(np.all(np.diff(ordered) > 0) and (crowded or same_length or np.all(ordered == sample)))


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
