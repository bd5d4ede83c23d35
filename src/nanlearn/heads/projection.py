"""A linear model plus any function of a few learned projections of the row, averaged over the belief.

The function is a sum of waves, as in `fourier`. In so few dimensions they can be sharp.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.core.data import Floats
from nanlearn.heads.draws import USUAL_DRAWS, Draws
from nanlearn.heads.head import ConditionedRows
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.waves import WaveSum, squares_of


@dataclass(frozen=True)
class ProjectionHead:
    """One score. projections : (D, q). frequencies : (q, F). coefficients : (D + 2 F, 1), slopes first."""

    base: LinearHead
    projections: Floats
    frequencies: Floats
    coefficients: Floats
    intercept: Floats
    draws: Draws = USUAL_DRAWS

    def scores(self, given: ConditionedRows) -> Floats:
        return self.base.averaging(given).apply(given.belief.average(self._sums)[:, None] + self.intercept)

    def _sums(self, belief: Belief) -> Floats:
        mean, covariance = _project(belief, self.projections)
        flat = covariance.reshape(len(mean), -1)
        return belief.mean @ self.slopes + self._wave_sum.at(mean.T, flat.T)

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        return given.once(self.scores), self.variance(given)

    def variance(self, given: ConditionedRows) -> Floats:
        """Over fixed draws of the projections and of the linear part."""
        mean, covariance = _project(given.belief, np.column_stack([self.projections, self.slopes]))
        size = mean.shape[1]
        jitter = 1e-9 * (1 + covariance.trace(axis1=1, axis2=2))[:, None, None] * np.eye(size)
        roots = np.linalg.cholesky(covariance + jitter).transpose(1, 0, 2).reshape(-1, size)
        draws = (mean.T.reshape(-1, 1) + roots @ self.draws.noise(size)).reshape(size, -1)
        values = draws[-1] + self._wave_sum.at(draws[:-1])
        return values.reshape(-1, self.draws.count).var(axis=1)

    def phases(self, belief: Belief) -> tuple[Floats, Floats]:
        """The means and the variances of the waves' phases, each (n, F)."""
        mean, covariance = _project(belief, self.projections)
        return mean @ self.frequencies, covariance.reshape(len(mean), -1) @ self.frequency_squares

    @property
    def slopes(self) -> Floats:
        return self.coefficients[: len(self.projections), 0]

    @property
    def amplitudes(self) -> Floats:
        return self.coefficients[len(self.projections) :, 0]

    @cached_property
    def _wave_sum(self) -> WaveSum:
        return WaveSum(self.frequencies, self.amplitudes)

    @cached_property
    def frequency_squares(self) -> Floats:
        return squares_of(self.frequencies)


def _project(belief: Belief, projections: Floats) -> tuple[Floats, Floats]:
    """The belief over the projections: means (n, q) and covariances (n, q, q)."""
    size = projections.shape[1]
    pairs, to_covariance = _polarisation(size)
    covariance = belief.variance_along(projections @ pairs) @ to_covariance
    return belief.mean @ projections, covariance.reshape(-1, size, size)


@cache
def _polarisation(size: int) -> tuple[Floats, Floats]:
    """The sum of each pair of axes, and the map from their variances to the flat covariance matrix."""
    first, second = np.triu_indices(size)
    pairs = np.eye(size)[:, first] + np.eye(size)[:, second]
    return pairs, np.linalg.pinv((pairs[:, None] * pairs).reshape(size * size, -1))
