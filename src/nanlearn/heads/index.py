"""A linear model plus any function of a few learned projections of the row, averaged over the belief.

The function is a sum of waves, as in `fourier`. In so few dimensions they can be sharp.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats, Singles
from nanlearn.heads.draws import N_DRAWS, even_noise
from nanlearn.heads.evidence import Evidence
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.waves import averaged_waves, wave_sums


class Projected(NamedTuple):
    """The belief over the projections: means (n, q), covariances (n, q, q), and C U, (n, D, q)."""

    mean: Floats
    covariance: Floats
    cross: Floats


@dataclass(frozen=True)
class IndexHead:
    """One score. projections : (D, q). frequencies : (q, F). coefficients : (D + 2 F, 1), slopes first."""

    base: LinearHead
    projections: Floats
    frequencies: Floats
    coefficients: Floats
    intercept: Floats

    def scores(self, evidence: Evidence) -> Floats:
        waves = self.waves(project(evidence, self.projections))
        undamped = (evidence.belief.mean @ self.slopes + waves @ self.amplitudes)[:, None] + self.intercept
        return undamped * self.base.damping(evidence)

    def assess(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return self.scores(evidence), self.variance(evidence)

    def variance(self, evidence: Evidence) -> Floats:
        """Over fixed draws of the projections and of the linear part."""
        mean, covariance, _ = project(evidence, np.column_stack([self.projections, self.slopes]))
        size = mean.shape[1]
        jitter = 1e-9 * (1 + covariance.trace(axis1=1, axis2=2))[:, None, None] * np.eye(size)
        roots = np.linalg.cholesky(covariance + jitter).transpose(1, 0, 2).reshape(-1, size)
        draws = (mean.T.reshape(-1, 1) + roots @ even_noise(size)).reshape(size, -1)
        values = draws[-1] + wave_sums(draws[:-1], self.frequencies, self.amplitudes)
        return values.reshape(-1, N_DRAWS).var(axis=1)

    def waves(self, projected: Projected, before: Floats | None = None) -> Singles:
        variances = projected.covariance.reshape(len(projected.mean), -1) @ self.frequency_squares
        return averaged_waves(projected.mean @ self.frequencies, variances, before)

    @property
    def slopes(self) -> Floats:
        return self.coefficients[: len(self.projections), 0]

    @property
    def amplitudes(self) -> Floats:
        return self.coefficients[len(self.projections) :, 0]

    @cached_property
    def frequency_squares(self) -> Floats:
        return (self.frequencies[:, None] * self.frequencies).reshape(-1, self.frequencies.shape[1])


def project(evidence: Evidence, projections: Floats) -> Projected:
    cross = evidence.belief.times(projections)
    return Projected(evidence.belief.mean @ projections, projections.T @ cross, cross)
