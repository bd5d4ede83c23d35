"""Columns that are probably not what they seem: identifiers, free text and numbers that code for a gap."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.data import Floats, Ints
from nanlearn.tables.names import label

_USUAL_CODE = re.compile(r"-?9+[6-9](\.9+)?|-?(77+|88+)|-[1789]|-?9\.9+")
_MOST_CODES = 3
"""Surveys use several codes side by side, such as 97, 98 and 99."""
_FREQUENT, _FREQUENT_SHARE, _VARIED = 5, 0.01, 10
_FEWEST_ROW_NUMBERS = 20
_IDENTIFIERS = ((10, 0.9), (25, 0.5))
"""Text is an identifier if its distinct values reach one of these counts, and that share of its cells."""
_SENTENCES, _SENTENCE_SHARE, _SENTENCE_SPACES = 50, 0.05, 5


def is_identifier(values: pa.Array, counts: Ints) -> bool:
    """Whether text, given its distinct values and their counts, repeats too little to learn from."""
    n_distinct, n_filled = np.count_nonzero(counts), counts.sum()
    if any(n_distinct >= max(least, share * n_filled) for least, share in _IDENTIFIERS):
        return True
    is_varied = n_distinct >= max(_SENTENCES, _SENTENCE_SHARE * n_filled)
    return bool(is_varied and pc.mean(pc.count_substring(values, " ")).as_py() >= _SENTENCE_SPACES)


def is_row_number(sample: Floats) -> bool:
    """Whether the cells are whole numbers that never repeat."""
    is_whole = len(sample) >= _FEWEST_ROW_NUMBERS and bool(np.all(sample == np.round(sample)))
    return is_whole and len(np.unique(sample)) == len(sample)


def suspected_codes(sample: Floats) -> list[float]:
    """Values at either end of a column that lie far from the rest, and are frequent or usual as codes."""
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    found = []
    for side in (1, -1):
        ends, times = values[::side], counts[::side]
        for k in range(min(_MOST_CODES, len(values) - 2), 0, -1):
            rest = ends[k:]
            distance, spread = abs(rest[0] - ends[k - 1]), abs(rest[-1] - rest[0])
            if all(_USUAL_CODE.fullmatch(label(value)) for value in ends[:k]):
                impossible = ends[k - 1] < 0 <= rest.min() and times[:k].sum() >= _FREQUENT
                suspect = distance > spread or (impossible and len(rest) >= _VARIED)
            else:
                is_frequent = times[0] >= max(_FREQUENT, _FREQUENT_SHARE * len(sample))
                suspect = k == 1 and is_frequent and len(rest) >= _VARIED and distance > 2 * spread
            if suspect:
                found += ends[:k].tolist()
                break
    return sorted(found)
