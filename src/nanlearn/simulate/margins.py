"""Monotone distortions of the columns, which change a table's look and not what it tells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError
from nanlearn.simulate.laws.base import ColumnMoments
from nanlearn.simulate.laws.gaussian import nonzero


@dataclass(frozen=True)
class Margins:
    """The table shows `forward(z)` for each standardised cell z. Gaps and y stay as they were.

    Parameters
    ----------
    forward, inverse : a strictly monotone function of arrays, and its inverse.
    columns : the positions of the columns to distort, by default all.
    """

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    columns: Sequence[int] | None = None

    @classmethod
    def skewed(cls, strength: float = 1.0, columns: Sequence[int] | None = None) -> "Margins":
        """exp(strength z): log-normal columns, as of incomes or lab results."""
        return cls._stretched(np.exp, np.log, strength, columns)

    @classmethod
    def heavy_tailed(cls, strength: float = 1.0, columns: Sequence[int] | None = None) -> "Margins":
        """sinh(strength z): symmetric, with long tails on both sides."""
        return cls._stretched(np.sinh, np.arcsinh, strength, columns)

    @classmethod
    def _stretched(
        cls, forward: np.ufunc, inverse: np.ufunc, strength: float, columns: Sequence[int] | None
    ) -> "Margins":
        if not strength > 0:
            raise InputError(f"The margins' strength is {strength}. Give a positive one, such as 1.")
        return cls(partial(_before, forward, strength), partial(_after, inverse, strength), columns)

    def distort(self, X: Floats, moments: ColumnMoments) -> Floats:
        chosen, mean, scale = self._standardisation(moments)
        distorted = X.copy()
        distorted[:, chosen] = self.forward((X[:, chosen] - mean) / scale)
        return distorted

    def restore(self, X: Floats, moments: ColumnMoments) -> Floats:
        chosen, mean, scale = self._standardisation(moments)
        restored = X.copy()
        with np.errstate(invalid="ignore", divide="ignore"):
            restored[:, chosen] = mean + scale * self.inverse(X[:, chosen])
        if np.any(np.isfinite(restored) != np.isfinite(X)):
            raise InputError("X holds values that these margins never give. Use rows from `sample`.")
        return restored

    def _standardisation(self, moments: ColumnMoments) -> tuple[list[int], Floats, Floats]:
        every = range(len(moments.mean))
        chosen = list(every if self.columns is None else self.columns)
        if not set(chosen) <= set(every):
            raise InputError(f"The margins name columns {chosen}. Choose among 0 to {every[-1]}.")
        return chosen, moments.mean[chosen], nonzero(np.sqrt(np.diag(moments.covariance)))[chosen]


def _before(function: np.ufunc, strength: float, z: Floats) -> Floats:
    return function(strength * z)


def _after(function: np.ufunc, strength: float, x: Floats) -> Floats:
    return function(x) / strength
