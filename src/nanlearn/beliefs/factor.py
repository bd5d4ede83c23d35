"""A factor model for wide tables: covariance W W' + diag(noise), whose belief costs D r^2 a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.anderson import Step, accelerate
from nanlearn.beliefs.belief import SingleGaussian
from nanlearn.beliefs.patterns import Patterns, find_patterns
from nanlearn.beliefs.ranges import are_ranged, has_ranges, range_ends
from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.gaps import with_fills
from nanlearn.core.jit import kernel
from nanlearn.core.samples import random_rows
from nanlearn.core.truncated import truncated_moments

MAX_RANK = 64
RANK_ROWS = 800
"""The rank and the starting point come from this many rows."""
TOLERANCE = 0.05
MAX_PASSES = 25
PRIOR_ROWS = 2.0
"""Pseudo-rows in which each column is pure noise."""


class _Posterior(NamedTuple):
    """The posterior of the factors z, given the observed cells of n rows in p patterns.

    factors : (n, r), its mean. information : (n, r), its precision times its mean. covariance : (p, r, r).
    observed : (p, D), 1 at an observed cell. zero_filled : (n, D), the rows.
    """

    factors: Floats
    information: Floats
    covariance: Floats
    patterns: Patterns
    observed: Floats
    zero_filled: Floats


@dataclass(frozen=True)
class Factor:
    """x = mean + loadings z + sqrt(noise) e, with z and e standard normal. loadings : (D, r)."""

    mean: Floats
    loadings: Floats
    noise: Floats

    @property
    def covariance(self) -> Floats:
        return self.loadings @ self.loadings.T + np.diag(self.noise)

    @cached_property
    def _cell_terms(self) -> Floats:
        """What each observed column adds to z's information vector, then to its precision's lower triangle,
        apart from the term that depends on the cell's value."""
        terms = np.hstack([-self.mean[:, None] * self.loadings, _outer_triangles(self.loadings)])
        return terms / self.noise[:, None]

    def posterior(self, Z: Floats) -> _Posterior:
        gaps, rank = np.isnan(Z), self.loadings.shape[1]
        patterns, zero_filled = find_patterns(gaps), with_fills(Z, 0.0)
        observed = (~patterns.masks).astype(float)
        offsets, precision = np.hsplit(observed @ self._cell_terms, [rank])
        covariance = np.linalg.inv(_from_triangles(precision, rank) + np.eye(rank))
        information = zero_filled @ (self.loadings / self.noise[:, None]) + offsets[patterns.of_row]
        factors = _row_products(covariance, patterns.of_row, information)
        return _Posterior(factors, information, covariance, patterns, observed, zero_filled)

    def condition(self, Z: Floats, unavailable: Bools | None = None) -> "FactorBelief":
        Z = self.with_range_means(Z)
        posterior = self.posterior(Z)
        filled = posterior.factors @ self.loadings.T
        filled += self.mean
        return FactorBelief(with_fills(Z, filled), posterior.patterns, posterior.covariance, self)

    def with_range_means(self, Z: Floats) -> Floats:
        """With each ranged gap as if recorded at its mean, given its range and the row's recorded cells.

        A truncated belief would need a noise of its own for each row.
        """
        if not has_ranges(Z):
            return Z
        (i, j), posterior, filled = np.nonzero(are_ranged(Z)), self.posterior(Z), Z.copy()
        loadings, covariances = self.loadings[j], posterior.covariance[posterior.patterns.of_row[i]]
        mean = self.mean[j] + np.sum(loadings * posterior.factors[i], axis=1)
        sd = np.sqrt(self.noise[j] + np.einsum("nr,nrs,ns->n", loadings, covariances, loadings))
        filled[i, j] = mean + sd * truncated_moments(*(range_ends(Z[i, j]) - mean) / sd)[1]
        return filled

    def marginal(self, width: int) -> "Factor":
        return Factor(self.mean[:width].copy(), self.loadings[:width].copy(), self.noise[:width].copy())

    def regression(self, width: int) -> tuple[Floats, Floats]:
        """Slopes and intercepts of the later columns on the first `width`."""
        weighted = self.loadings[:width] / self.noise[:width, None]
        precision = np.eye(weighted.shape[1]) + weighted.T @ self.loadings[:width]
        slopes = weighted @ np.linalg.solve(precision, self.loadings[width:].T)
        return slopes, self.mean[width:] - self.mean[:width] @ slopes


@dataclass(frozen=True)
class FactorBelief(SingleGaussian):
    """C = W[m] factor_covariance W[m]' + diag(noise[m]) over a row's gaps m, for each pattern."""

    patterns: Patterns
    factor_covariance: Floats
    model: Factor

    def variance_along(self, directions: Floats) -> Floats:
        projected = self._project(directions)
        shared = np.einsum("nrk,nrk->nk", projected, self.factor_covariance @ projected)
        unique = self.patterns.masks @ (self.model.noise[:, None] * directions**2)
        return (shared + unique)[self.patterns.of_row]

    def times(self, directions: Floats) -> Floats:
        shared = self.factor_covariance @ self._project(directions)
        return self._in_gaps(shared, self.model.noise[:, None] * directions)

    def deviations(self, noise: Floats) -> Floats:
        width, rank = self.model.loadings.shape
        unique = np.sqrt(self.model.noise)[:, None] * noise[:width]
        return self._in_gaps(np.linalg.cholesky(self.factor_covariance) @ noise[width : width + rank], unique)

    def draw(self, rng: np.random.Generator) -> Floats:
        unique = np.sqrt(self.model.noise) * rng.standard_normal(self.mean.shape)
        roots, of_row = np.linalg.cholesky(self.factor_covariance), self.patterns.of_row
        factors = _row_products(roots, of_row, rng.standard_normal((len(of_row), roots.shape[1])))
        return self.mean + (factors @ self.model.loadings.T + unique) * self.patterns.masks[of_row]

    def _project(self, directions: Floats) -> Floats:
        """W[m]' w[m] for each pattern and direction, (p, r, K)."""
        products = self.model.loadings[:, :, None] * directions[:, None, :]
        return np.tensordot(self.patterns.masks, products, 1)

    def _in_gaps(self, factors: Floats, unique: Floats) -> Floats:
        return ((self.model.loadings @ factors + unique) * self.patterns.masks[:, :, None])[
            self.patterns.of_row
        ]


class _Sums(NamedTuple):
    """With u = (1, z): sums of E[uu'] over all rows and by observed column, and sums of x E[u].

    log_likelihood_ratio : against the same model without its factors.
    """

    all_rows: Floats
    by_column: Floats
    cross: Floats
    log_likelihood_ratio: float


def fit_factor(chunks: Chunks[Encoded], start: Factor) -> Factor:
    """EM, from `initial_factor` or from an earlier fit."""
    chunks = chunks.map(_with_range_means, start)
    marginals, (width, rank) = chunks.sum(marginal_statistics), start.loadings.shape

    def pack(model: Factor) -> Floats:
        return np.column_stack([model.mean, np.log(model.noise), model.loadings]).ravel()

    def unpack(vector: Floats) -> Factor:
        table = vector.reshape(width, rank + 2)
        return Factor(table[:, 0].copy(), table[:, 2:].copy(), np.exp(table[:, 1]))

    def step(vector: Floats) -> Step:
        model = unpack(vector)
        sums = chunks.sum(_statistics, model)
        update = _solve(sums, marginals)
        moves = (update.loadings - model.loadings) ** 2 * (marginals.observed / update.noise)[:, None]
        quadratic = (marginals.variance + np.sum(model.loadings**2, axis=1)) / model.noise
        log_prior = -PRIOR_ROWS * np.sum(np.log(model.noise) + quadratic) / 2
        squares = marginals.squares + model.mean * (marginals.observed * model.mean - 2 * marginals.total)
        independent = -np.sum(marginals.observed * np.log(model.noise) + squares / model.noise) / 2
        objective = independent + sums.log_likelihood_ratio + log_prior
        return Step(objective, pack(update), float(np.sqrt(moves.mean())))

    return unpack(accelerate(step, pack(start), TOLERANCE, MAX_PASSES))


def initial_factor(Z: Floats) -> Factor:
    """Principal components of the zero-filled rows: those above the Marchenko-Pastur edge of the noise."""
    Z = Z[random_rows(len(Z), RANK_ROWS)]
    marginals = marginal_statistics(Encoded(Z, np.ones(len(Z))))
    scale = np.sqrt(marginals.variance * np.maximum(marginals.observed, 1))
    rows = np.nan_to_num((Z - marginals.mean) / scale)
    tall = len(rows) > rows.shape[1]
    eigenvalues, axes = np.linalg.eigh(rows.T @ rows if tall else rows @ rows.T)
    eigenvalues, axes = np.maximum(eigenvalues[::-1], 0), axes[:, ::-1]

    aspect = min(rows.shape) / max(rows.shape)
    rank = 0
    for _ in range(10):  # the noise level and the rank depend on each other
        noise_edge = eigenvalues[rank:].mean() * (1 + np.sqrt(aspect)) ** 2
        rank = int(np.clip(np.sum(eigenvalues > 1.1 * noise_edge), 0, min(MAX_RANK, len(eigenvalues) - 1)))
    rank = max(rank, 1)
    components = axes[:, :rank] * np.sqrt(eigenvalues[:rank]) if tall else rows.T @ axes[:, :rank]
    unexplained = np.clip(1 - np.sum(components**2, axis=1), 0.1, 1)
    loadings = components * np.sqrt(marginals.variance)[:, None]
    return Factor(marginals.mean, loadings, unexplained * marginals.variance)


def _with_range_means(chunk: Encoded, model: Factor) -> Encoded:
    return Encoded(model.with_range_means(chunk.Z), chunk.weight)


def _statistics(chunk: Encoded, model: Factor) -> _Sums:
    factors, information, covariance, patterns, observed, zero_filled = model.posterior(chunk.Z)
    u, weight = np.column_stack([np.ones(len(factors)), factors]), chunk.weight
    rows, columns = np.tril_indices(u.shape[1])
    order, starts = patterns.rows_by_pattern()
    second_moments = np.add.reduceat((_outer_triangles(u) * weight[:, None])[order], starts[:-1])
    pattern_weight = np.bincount(patterns.of_row, weight)
    second_moments += pattern_weight[:, None] * np.pad(covariance, ((0, 0), (1, 0), (1, 0)))[:, rows, columns]

    log_det = pattern_weight @ np.linalg.slogdet(covariance)[1]
    explained = weight @ np.sum(information * factors, axis=1) + log_det
    cross = zero_filled.T @ (u * weight[:, None])
    return _Sums(second_moments.sum(axis=0), observed.T @ second_moments, cross, float(explained) / 2)


def _solve(sums: _Sums, marginals: Marginals) -> Factor:
    size = sums.cross.shape[1]
    grams = _from_triangles(sums.by_column, size) + np.diag([1e-9] + [PRIOR_ROWS] * (size - 1))
    fits = np.linalg.solve(grams, sums.cross[:, :, None])[:, :, 0]
    unexplained = np.maximum(marginals.squares - np.sum(fits * sums.cross, axis=1), 0)
    noise = (unexplained + PRIOR_ROWS * marginals.variance) / (marginals.observed + PRIOR_ROWS)

    # Standardising z again (parameter expansion) speeds up EM's convergence.
    moments = _from_triangles(sums.all_rows[None], size)[0] / marginals.rows
    centre = moments[0, 1:]
    variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(centre, centre))
    root = axes * np.sqrt(variances) @ axes.T
    return Factor(fits[:, 0] + fits[:, 1:] @ centre, fits[:, 1:] @ root, noise)


@kernel
def _row_products(matrices: Floats, of_row: Ints, vectors: Floats) -> Floats:
    """`matrices[of_row] @ vectors`, row by row, without a copy of its matrix for each."""
    products = np.empty(vectors.shape)
    for r, b in enumerate(of_row):
        for i in range(vectors.shape[1]):
            total = 0.0
            for j in range(vectors.shape[1]):
                total += matrices[b, i, j] * vectors[r, j]
            products[r, i] = total
    return products


def _outer_triangles(vectors: Floats) -> Floats:
    rows, columns = np.tril_indices(vectors.shape[1])
    return vectors.take(rows, axis=1) * vectors.take(columns, axis=1)


def _from_triangles(triangles: Floats, size: int) -> Floats:
    low, high = np.minimum.outer(range(size), range(size)), np.maximum.outer(range(size), range(size))
    return triangles.take(high * (high + 1) // 2 + low, axis=1)
