"""What keeps one person's values out of a model file."""

import math

import numpy as np

from nanlearn.core.data import Floats

FEWEST_ROWS = 5
"""A level, an indicator or a stored value must be shared by this many rows."""
FEWEST_ROWS_AMONG_MANY, MANY_LEVELS = 20, 64
"""A level needs more where its column has many, as it may then stand for a person."""
_ROWS_EACH = 20
_SOME_LEVELS, _ROWS_A_LEVEL = 20, 10
_STEPS = np.array([1.0, 2.0, 5.0])


def fewest_rows(n_rows: float) -> int:
    """`FEWEST_ROWS`, or fewer in a table so short that nothing would be left of it."""
    return max(math.ceil(min(n_rows / _ROWS_EACH, FEWEST_ROWS)), 1)


def are_many(n_levels: int, n_rows: float) -> bool:
    return n_levels > MANY_LEVELS or (n_levels >= _SOME_LEVELS and n_rows < _ROWS_A_LEVEL * n_levels)


def coarse_step(span: Floats) -> Floats:
    """The largest of 1, 2 and 5 times a power of ten that goes ten times into each span. NaN for none."""
    span = np.where((span > 0) & (span < np.inf), span, np.nan) / 10
    power = 10.0 ** np.floor(np.log10(span))
    return power * _STEPS[np.searchsorted(_STEPS[1:], span / power * (1 + 1e-9), "right")]


def rounded_outward(low: Floats, high: Floats) -> Floats:
    """(2, d): ranges widened to round ends. A range of one value stays as it is."""
    with np.errstate(over="ignore", invalid="ignore"):
        step = coarse_step(high - low)
        return np.array(
            [np.fmin(np.floor(low / step) * step, low), np.fmax(np.ceil(high / step) * step, high)]
        )
