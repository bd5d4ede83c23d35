"""Weighted sums over a chunk of rows, which several fits start from."""

from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError
from nanlearn.core.jit import kernel


class Encoded(NamedTuple):
    """A chunk of roughly standardised rows, with NaN in their gaps."""

    Z: Floats
    weight: Floats


class Marginals(NamedTuple):
    """Weighted sums over all rows, and over each column's observed cells."""

    rows: float
    observed: Floats
    total: Floats
    squares: Floats

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.observed, 1e-300)

    @property
    def variance(self) -> Floats:
        """1 for a constant or empty column."""
        variance = self.squares / np.maximum(self.observed, 1e-300) - self.mean**2
        return np.where(variance > 1e-12, variance, 1.0)


def marginal_statistics(chunk: Encoded, origin: Floats | None = None) -> Marginals:
    """An `origin` among each column's values keeps the sums exact when they lie far from zero."""
    Z, weight = np.require(chunk.Z, np.float64, "C"), np.require(chunk.weight, np.float64, "C")
    observed, total, squares = np.zeros((3, Z.shape[1]))
    _add_observed(Z, weight, np.zeros(Z.shape[1]) if origin is None else origin, observed, total, squares)
    if not np.isfinite(squares).all():
        raise InputError("A column or the target has values beyond 1e150, too large to square. Rescale it.")
    return Marginals(weight.sum(), observed, total, squares)


def weighted_gram(rows: Floats, weight: Floats) -> Floats:
    """The sum of weight * row * row', by the symmetric BLAS product."""
    if not (weight == 1).all():
        rows = rows * np.sqrt(weight, dtype=rows.dtype)[:, None]
    return (rows.T.dot(rows)).astype(np.float64, copy=False)


@kernel
def _add_observed(
    Z: Floats, weight: Floats, origin: Floats, observed: Floats, total: Floats, squares: Floats
) -> None:
    """Two rows at a time, which halves the stores. An odd last row is paired with itself, at no weight."""
    for i in range(0, len(Z), 2):
        other = min(i + 1, len(Z) - 1)
        first, second = weight[i], weight[other] * (other > i)
        for j in range(Z.shape[1]):
            x, y = Z[i, j] - origin[j], Z[other, j] - origin[j]
            observed[j] += (first if x == x else 0.0) + (second if y == y else 0.0)
            x, y = x if x == x else 0.0, y if y == y else 0.0
            total[j] += first * x + second * y
            squares[j] += first * x * x + second * y * y
