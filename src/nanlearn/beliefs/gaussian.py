"""The multivariate normal model of X. Its beliefs are exact when cells are missing at random."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nanlearn.beliefs.blocks import BlockBelief
from nanlearn.beliefs.kernel import Layout, fill, inverse_triangle, invert_blocks, lay_out
from nanlearn.beliefs.ranges import has_ranges, truncate
from nanlearn.core.data import Bools, Floats


@dataclass(frozen=True)
class Gaussian:
    """mean : (D,). covariance : (D, D), positive definite."""

    mean: Floats
    covariance: Floats

    def __post_init__(self) -> None:
        if self.mean.ndim != 1 or self.covariance.shape != 2 * self.mean.shape:
            raise ValueError("A Gaussian's mean and covariance must have the shapes (D,) and (D, D).")

    @cached_property
    def root(self) -> Floats:
        """The lower Cholesky factor. Raises LinAlgError unless the covariance is positive definite."""
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def whitener(self) -> Floats:
        return inverse_triangle(self.root)

    @cached_property
    def precision(self) -> Floats:
        return self.whitener.T @ self.whitener

    @property
    def log_det(self) -> float:
        return float(2 * np.log(self.root.diagonal()).sum())

    def condition(self, Z: Floats, unavailable: Bools | None = None) -> BlockBelief:
        """The belief over the NaNs of Z. At random, it does not matter why a cell is missing."""
        is_truncated = has_ranges(Z)
        belief = self.condition_laid_out(Z, lay_out(np.isnan(Z), shared=not is_truncated))[0]
        if is_truncated:
            truncate(belief, Z)
        return belief

    def condition_laid_out(self, Z: Floats, layout: Layout) -> tuple[BlockBelief, Floats]:
        """The belief, and the log-determinant of each of its blocks."""
        if Z.shape[1:] != self.mean.shape:
            raise ValueError(f"Expected rows of {len(self.mean)} numbers, got the shape {Z.shape}.")
        blocks, log_det = invert_blocks(self.precision, layout)
        return BlockBelief(fill(Z, self.mean, self.precision, layout, blocks), layout, blocks), log_det

    def marginal(self, width: int) -> "Gaussian":
        """The distribution of the first `width` columns."""
        return Gaussian(self.mean[:width].copy(), self.covariance[:width, :width].copy())

    def regression(self, width: int) -> tuple[Floats, Floats]:
        """Slopes and intercepts of the later columns on the first `width`."""
        slopes = np.linalg.solve(self.covariance[:width, :width], self.covariance[:width, width:])
        return slopes, self.mean[width:] - self.mean[:width] @ slopes
