"""Whether intervals or sets hold the truth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.data import Bools, Floats


def cover(ranges: NDArray[Any], y: Floats, n_classes: int) -> tuple[Bools, Floats]:
    """For the `ranges` of `Model.with_ranges`: whether each holds its encoded target, and its size."""
    if n_classes:
        return ranges[np.arange(len(y)), y.astype(np.int64)] > 0, ranges.sum(axis=1)
    lower, upper = ranges.T
    return (lower <= y) & (y <= upper), upper - lower
